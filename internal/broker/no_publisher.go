package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/suggest"
)

// explainNoPublisher tells the user which part of sub excludes all of publishers: its application, instance or stream.
func explainNoPublisher(sub *subscription, publishers []api.Publisher) string {
	var apps, instances, streams []string
	for _, p := range publishers {
		apps = append(apps, p.App)
		if sub.App != "" && sub.App != p.App {
			continue
		}
		instances = append(instances, p.Instance)
		if sub.Instance == "" || sub.Instance == p.Instance {
			streams = append(streams, p.Streams...)
		}
	}
	switch {
	case len(apps) == 0:
		return "No publisher is connected."
	case len(instances) == 0:
		return formatMismatch("of application", sub.App, apps)
	case sub.Instance != "" && !slices.Contains(instances, sub.Instance):
		return formatMismatch("on instance", sub.Instance, instances)
	}
	return formatMismatch("on stream", sub.streams[0], streams)
}

// formatMismatch says that no publisher has the requested name, and suggests some of the available ones.
func formatMismatch(attribute, requested string, available []string) string {
	const maxListedNames = 5
	slices.Sort(available)
	available = slices.Compact(available)
	text := fmt.Sprintf("No publisher %s `%s`", attribute, requested)
	if nearest := suggest.Nearest(requested, available); nearest != "" || len(available) == 1 {
		return fmt.Sprintf("%s; there is `%s`.", text, cmp.Or(nearest, available[0]))
	}
	if len(available) > 1 {
		text += "; there are `" + strings.Join(available[:min(len(available), maxListedNames)], "`, `") + "`"
	}
	if len(available) > maxListedNames {
		text += fmt.Sprintf(" and %d more", len(available)-maxListedNames)
	}
	return text + "."
}
