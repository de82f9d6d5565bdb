//go:build integration

package console

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestConsole_UpdatesAndRollsBackACluster(t *testing.T) {
	t.Parallel()
	cluster := testcluster.StartCluster(t, testcluster.Options{})
	b := openBrowser(t, "http://"+cluster.Masters[0].Addr)
	b.visit("/ui/jobs")
	b.expectText("main", "No job is running")
	b.takeScreenshot("jobs-empty")
	b.sendShortcut("gc")
	b.expectText("main", "There is no cluster")
	b.takeScreenshot("clusters-empty")
	cluster.CreateSource(api.DefaultSourceCluster, 1)
	upload := func(path string) {
		b.waitUntil(`document.readyState === "complete"`)
		b.do(chromedp.SetUploadFiles(chromedp.CSS("[data-upload]"), []string{path}))
	}

	t.Log("created from an upload")
	b.press("a", "New cluster")
	b.fill("[name=name]", "Words")
	notes := filepath.Join(t.TempDir(), "notes.txt")
	testcluster.Must(t, os.WriteFile(notes, []byte("no program"), 0o600))
	upload(notes)
	b.expectText("[role=alert]", "notes.txt")
	upload(testcluster.Build(t, "./examples/wordcount"))
	b.waitUntil(`document.querySelector("[name=artifact]").value.startsWith("sha256:")`)
	b.fill("[name=version]", "one")
	for _, p := range []api.Pair{{Name: "window", Value: "1s"}, {Name: "mantis.note", Value: hostile}, {Name: "mantis.token", Value: "hunter2"}} {
		b.press("button", "Add a parameter")
		b.sendKeys(p.Name)
		b.fill("[name=value]", p.Value)
	}
	b.press("button", "Add a stage")
	b.takeScreenshot("cluster-new")
	b.press("button", "Create")
	b.expectText("tr", "Words-1\tLaunched")
	b.expectText("dd", hostile)
	b.waitUntil(`!document.documentElement.outerHTML.includes("hunter2")`)
	testcluster.Must(
		t,
		cluster.Client.SetLabels(t.Context(),
			api.LabelsRequest{Name: "Words", Labels: []api.Pair{{Name: hostile, Value: "label"}}}),
	)
	b.expectText("dt", hostile)

	t.Log("updated, submitted, quickly updated and rolled back")
	b.press("a", "Update")
	b.fill("[name=version]", "stale")
	testcluster.Must(t, cluster.Client.SetSLA(t.Context(), api.SLARequest{Name: "Words", Min: 0, Max: 1}))
	b.press("button", "Store the version")
	b.expectText("[role=alert]", "has been changed since")
	b.fill("[name=cron]", "0 0 2 * * ?")
	b.press("button", "Store the version")
	b.expectText("[role=alert]", "keeps none live")
	b.fill("[name=cron]", "")
	b.fill("[name=version]", "two")
	b.fill("[name=workers]", "2")
	b.press("button", "Store the version")
	b.expectText("#versions tr", "two Latest")
	b.press("button", "Submit a job")
	b.takeScreenshot("cluster-submit")
	b.press("dialog button", "Submit")
	b.expectText("h1", "Words-2 Launched")
	b.waitUntil(`document.querySelectorAll("a[title='In Nomad']").length === 3`)
	for _, selector := range []string{"a[title='In Nomad']", "a[href*='/services/mantid-words']"} {
		href, err := evaluate[string](b, `document.querySelector(%s).href`, selector)
		testcluster.Must(t, err)
		if u, _ := url.Parse(href); !slices.Contains([]string{"http://" + cluster.Consul.Addr, cluster.Nomad.Addr},
			u.Scheme+"://"+u.Host) {
			t.Errorf("a link leads to %s", href)
		}
	}
	b.takeScreenshot("job-nomad")
	b.press(".crumb a", "Words")
	b.press("button", "Quick update")
	upload(testcluster.Build(t, "./examples/wordcount", "GOFLAGS=-ldflags=-s"))
	b.waitUntil(`document.querySelector("[name=artifact]").value.startsWith("sha256:")`)
	b.press("dialog button", "Update and submit")
	b.expectText("h1", "Words-3 Launched")
	b.press(".crumb a", "Words")
	b.expectText("h2", "Versions")
	b.acceptConfirmations()
	b.press("#versions tr:last-child button", "Roll back")
	b.expectText("#toast", "Live jobs: Words-4")
	b.takeScreenshot("cluster")
	c, err := cluster.Client.Cluster(t.Context(), "Words")
	testcluster.Must(t, err)
	if first, last := c.Versions[0], c.Latest(); last.ArtifactRef != first.ArtifactRef ||
		!slices.Equal(c.Versions[1].Parameters, first.Parameters) ||
		last.SchedulingInfo.Stages[1].NumberOfInstances != 1 ||
		api.Value(c.Labels, hostile) != "label" {
		t.Errorf("the cluster is %+v", c)
	}
	b.sendShortcut("gc")
	b.expectText("td", "Words")
	b.takeScreenshot("clusters")

	t.Log("a failure needs attention, and its log stays text")
	b.visit("/ui/clusters/Words")
	b.press("button", "Submit a job")
	b.fill("dialog .row:first-of-type [name=value]", hostile)
	b.press("dialog button", "Submit")
	b.expectText("h1", "Words-5 Failed")
	b.expectText("#messages", hostile)
	b.takeScreenshot("job-failed")
	b.press(".tabs a", "Logs")
	b.expectText("#log", hostile)
	b.takeScreenshot("job-logs")
	b.sendShortcut("go")
	b.expectText(".note", "Words-5: failed")
	b.expectText(".meters", "of 50 cores")
	b.takeScreenshot("overview-attention")
	b.visit("/ui/jobs/Words-4")
	b.press("button", "Stop")
	b.press("dialog button", "Stop the job")
	b.expectText("h1", "Words-4 Completed")
}

func TestConsole_RunsAVersionWithItsOwnParameters(t *testing.T) {
	t.Parallel()
	dev := testcluster.StartDev(t)
	startApplication(t, dev.Installation, 100)
	dev.RunJob(api.MQLArtifact, "--name", "Q", "-p", "query=select id from notes", "-p", "log=true")
	c, err := dev.Client.Cluster(t.Context(), "Q")
	testcluster.Must(t, err)
	b := openBrowser(t, "http://"+dev.Addr)
	b.visit("/ui/jobs/Q-1/logs?worker=2/0")
	b.expectText("#log", "12345678901234567891")

	b.visit("/ui/clusters/Q/edit")
	b.fill(".row:first-of-type [name=value]", "select status")
	b.press("button", "Store the version")
	b.press("button", "Quick update")
	b.fill("[name=artifact]", api.MQLArtifact)
	b.press("dialog button", "Update and submit")
	b.expectText("#toast", "differs from its version in query")

	b.visit("/ui/clusters/Q")
	b.press("button", "Submit a job")
	b.waitUntil(
		`(e => (e.value = %s, e.dispatchEvent(new Event("change", {bubbles: true}))))(document.querySelector("[data-chooses]"))`,
		c.LatestVersion)
	b.press("dialog button", "Submit")
	b.expectText("h1", "Q-3")
	for _, args := range [][]string{{}, {"-p", "log=false"}} {
		if r := dev.Run("", append([]string{"job", "submit", "Q", "--version", c.LatestVersion}, args...)...); r.Code != 0 {
			t.Fatalf("%+v", r)
		}
	}
	for _, id := range []string{"Q-3", "Q-4", "Q-5"} {
		job, err := dev.Client.Job(t.Context(), id)
		if query := api.Value(job.Metadata.Parameters, "query"); err != nil || query != "select id from notes" {
			t.Errorf("%s, of the first version, runs %q (%v)", id, query, err)
		}
	}

	t.Log("the form follows new versions until it is typed in, and runs nothing but what it shows")
	b.visit("/ui/clusters/Q")
	addVersion := func(name string) {
		testcluster.Must(
			t,
			dev.Client.UpdateArtifact(t.Context(),
				api.UpdateArtifactRequest{Name: "Q", URL: api.MQLArtifact, Version: name, SkipSubmit: true}),
		)
	}
	addVersion("followed")
	b.waitUntil(`document.querySelector("[data-chooses]").value === "followed"`)
	b.press("button", "Submit a job")
	b.waitUntil(`(document.querySelectorAll(".chosen:not([hidden]) [data-remove]").forEach(e => e.click()), true)`)
	b.press("dialog button", "Submit")
	b.expectText("#submit [role=alert]", "cannot drop all")
	addVersion("missed")
	b.press("dialog button", "Add a parameter")
	b.sendKeys("query" + kb.Tab + "select a")
	b.press("dialog button", "Submit")
	b.expectText("#submit [role=alert]", "version missed has become the latest")
	b.press("dialog button", "Submit")
	b.expectText(".crumb", "version followed")
}
