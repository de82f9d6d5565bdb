package nomad

import (
	"cmp"
	"net/url"

	"github.com/mantid-io/mantid/api"
)

// Settings returns the scheduler's settings, with the defaults filled in.
func (s *Scheduler) Settings() api.Settings {
	return api.Settings{
		Installation: s.cfg.Installation, Driver: s.cfg.Driver, MHzPerCore: s.cfg.MHzPerCore,
		ArtifactURL: s.cfg.ArtifactURL, Platform: s.cfg.Platform, Secured: s.cfg.Secured,
	}
}

// AllocationPage returns the URL of an allocation in Nomad's UI. base is the UI's base URL, or empty for the API's
// address.
func (s *Scheduler) AllocationPage(base, id string) string {
	return cmp.Or(base, s.client.Address()) + "/ui/allocations/" + url.PathEscape(id)
}
