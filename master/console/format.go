package console

import (
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/mql"
)

var functions = template.FuncMap{
	"jobURL": jobURL, "clusterURL": clusterURL, "amount": formatAmount, "size": formatSize, "ago": formatAge,
	"tone":    getStateClass,
	"count":   humanize.Grouped,
	"plural":  func(n int, noun string) string { return humanize.Quantity(int64(n), noun) },
	"total":   api.Total,
	"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	"instant": func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) },
	"short":   shortenArtifact, "keeps": describeSLA, "policyForm": buildPolicyForm, "pinBase": getPinBase,
	"reasons":   api.Reasons,
	"nearly":    func(x float64) float64 { return 0.95 * x },
	"float":     func(n int) float64 { return float64(n) },
	"plain":     func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) },
	"blankPair": func() api.Pair { return api.Pair{} },
	"json": func(v any) (string, error) {
		text, err := json.Marshal(v)
		return string(text), err
	},
	"queryURL": func(app, stream string) string {
		return Root + "/query?" + url.Values{"app": {app}, "q": {"select * from " + mql.Quote(stream)}}.Encode()
	},
}

func jobURL(id string) string       { return Root + "/jobs/" + url.PathEscape(id) }
func clusterURL(name string) string { return Root + "/clusters/" + url.PathEscape(name) }

// formatAmount keeps the decimals of a small number, so that a trickle of drops does not read as none.
func formatAmount(x float64) string {
	if math.Abs(x) < 100 && x != math.Trunc(x) {
		return strconv.FormatFloat(x, 'g', 2+int(max(math.Log10(math.Abs(x)), 0)), 64)
	}
	return humanize.Grouped(int64(math.Round(x)))
}

func formatSize(megabytes float64) string {
	if megabytes < 1024 {
		return formatAmount(megabytes) + " MB"
	}
	return formatAmount(megabytes/1024) + " GB"
}

func formatAge(ms int64) string {
	switch d := time.Since(time.UnixMilli(ms)); {
	case d < time.Minute:
		return fmt.Sprintf("%d s ago", max(int(d.Seconds()), 0))
	case d < time.Hour:
		return fmt.Sprintf("%d min ago", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h ago", int(d.Hours()))
	default:
		return fmt.Sprintf("%d days ago", int(d.Hours()/24))
	}
}

// getStateClass is the class that colours a state.
func getStateClass(state any) string {
	switch fmt.Sprint(state) {
	case string(api.JobLaunched), string(api.WorkerStarted), string(api.OutcomeScaled):
		return "good"
	case string(api.JobAccepted), string(api.WorkerStartInitiated), string(api.OutcomeRefused):
		return "warn"
	case string(api.JobFailed):
		return "bad"
	}
	return ""
}

// shortenArtifact abbreviates an upload's hash.
func shortenArtifact(artifact string) string {
	if strings.HasPrefix(artifact, "sha256:") {
		return fmt.Sprintf("%.19s", artifact)
	}
	return artifact
}

// describeSLA describes the jobs that an SLA keeps running.
func describeSLA(sla api.SLA) string {
	switch {
	case sla.CronSpec != nil:
		return "a job at " + *sla.CronSpec
	case sla.Max == 0:
		return "whatever is submitted"
	case sla.Min == sla.Max:
		return humanize.Quantity(int64(sla.Min), "job")
	}
	return fmt.Sprintf("%d to %s", sla.Min, humanize.Quantity(int64(sla.Max), "job"))
}
