package discovery

import (
	"fmt"
	"strings"
)

// DefaultInstallation is the id of an installation that was given none.
const DefaultInstallation = "mantid"

// ValidateInstallation checks an installation id. It has no hyphen, so that no installation's prefix on Nomad job ids
// begins another's.
func ValidateInstallation(id string) error {
	const alphabet, maxLength = "abcdefghijklmnopqrstuvwxyz0123456789_", 32
	if id == "" || len(id) > maxLength || strings.Trim(id, alphabet) != "" {
		return fmt.Errorf("installation id %q: use 1 to 32 lower-case letters, digits and underscores", id)
	}
	return nil
}
