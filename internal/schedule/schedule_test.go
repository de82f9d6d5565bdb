package schedule

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
)

var monday = time.Date(2027, 2, 1, 12, 0, 0, 0, time.FixedZone("", 3600))

func TestCron_FollowsQuartz(t *testing.T) {
	for spec, expected := range map[string]string{
		"0 30 7 L * ?":         "Sun 2027-02-28 07:30:00",
		"0 0 9 ? * 2-6":        "Tue 2027-02-02 09:00:00",
		"0 0 9 ? * 6L":         "Fri 2027-02-26 09:00:00",
		" 0  0 9 ? * mon#2 ":   "Mon 2027-02-08 09:00:00",
		"0 0 9 14W * ?":        "Mon 2027-02-15 09:00:00",
		"0/5 * * * * ?":        "Mon 2027-02-01 12:00:05",
		"0 0 9 ? * 1 2028":     "Sun 2028-01-02 09:00:00",
		"0 0 22-2 ? * FRI-MON": "Mon 2027-02-01 22:00:00",
		"0 0 9 ? * 3/2":        "Tue 2027-02-02 09:00:00",
		"0 0 9 ? * 0":          "weekdays are 1",
		"0 0 9 30 * ?":         "Tue 2027-03-30 09:00:00",
		"0 0 9 29 2 ?":         "Tue 2028-02-29 09:00:00",
		"0 0 9 31 2 ?":         "never fires",
		"0 0 9 1 1 ? 2020":     "never fires",
		"*/5 * * * *":          "has 5 fields",
		"* * * * * ?":          "every second",
		"0 0 9 * * *":          "exactly one",
		"0 0 25 * * ?":         "write Quartz's",
	} {
		got := fmt.Sprint(Next(spec, monday).Format("Mon 2006-01-02 15:04:05 "), CheckCron(spec, monday))
		if !strings.Contains(got, expected) || expected[4] == '2' && !strings.HasSuffix(got, "<nil>") {
			t.Errorf("%q gave %s, expected %s", spec, got, expected)
		}
	}
}

func TestApplies_FollowsTheRulesWindow(t *testing.T) {
	for _, c := range []struct{ cron, length, expected string }{
		{"0 0 10 * * ?", "PT3H", "true Mon 13:00"},
		{"0 0 10 * * ?", "2h", "false Tue 10:00"},
		{"30 11 * * 1-5", "PT1H", "true Mon 12:30"},
		{"30 11 * * 0", "PT1H", "false Sun 11:30"},
		{"0 0 11 * * ?", "", "true Mon 00:00"},
		{"0 0 9 * * ?", "", "false Tue 09:00"},
	} {
		trigger := api.Trigger{Type: api.TriggerSchedule, Cron: c.cron, Duration: c.length}
		applies, until := Applies(trigger, monday.Add(-2*time.Hour), monday)
		if got := fmt.Sprint(applies, until.Format(" Mon 15:04")); got != c.expected || CheckTrigger(trigger, monday) != nil {
			t.Errorf("%+v gave %s and %v", c, got, CheckTrigger(trigger, monday))
		}
	}
}
