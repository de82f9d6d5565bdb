//go:build integration

package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

func TestConsole_TurnsAQueryIntoAJob(t *testing.T) {
	t.Parallel()
	dev, _ := testcluster.StartSecureDev(t)
	b := openBrowser(t, "https://"+dev.Addr)

	t.Log("it is behind the same tokens")
	b.visit("/")
	b.signIn("mantid_" + strings.Repeat("A", 52))
	b.expectText("[role=alert]", "not one of this installation's")
	b.takeScreenshot("sign-in")
	b.signIn(dev.WithToken(api.TokenRequest{Name: "on-call", Role: api.RoleSubmit}).Token() + " ")
	b.expectText("main", "No application is publishing")
	b.waitUntil(`!document.cookie.includes("mantid_")`)
	b.takeScreenshot("overview-empty")
	startApplication(t, dev.Installation, 2000)
	b.expectText("td", "notes")

	t.Log("the editor completes fields, and marks a mistake in place")
	b.sendShortcut("gq")
	b.expectText("h1", "Query")
	b.waitUntil(`document.readyState === "complete" && document.activeElement.id === "mql"`)
	b.takeScreenshot("query-empty")
	b.sendKeys("select service, laten")
	b.expectText("#offers", "latencyMs")
	b.takeScreenshot("query-completion")
	b.sendKeys(kb.Tab)
	b.waitUntil(`mql.value === "select service, latencyMs"`)
	b.sendKeys(", log_pat")
	b.expectText("#offers", "log_pattern(s)")
	b.fill("#mql", "select '😀' as a,\n  path where status >> 5")
	b.waitUntil(
		`document.querySelector(".mistaken")?.textContent.includes(">") && mql.ariaInvalid === "true" && mistake.textContent`)
	b.takeScreenshot("query-mistake")

	t.Log("markup stays text, and a long number keeps its digits")
	b.fill("#mql", "select * from notes")
	b.sendKeys(kb.Enter, chromedp.ModifierCtrl)
	b.expectText("#rows th", hostile)
	b.expectText("#rows td", hostile)
	b.expectText("#rows td", "12345678901234567891")
	b.expectNoInjectedMarkup()
	b.sendKeys(kb.Escape)
	b.expectText("#state", "Stopped")
	b.fill("#mql", "select staus")
	b.press("button", "Run")
	b.expectText("#notes", "there is `status`")
	b.takeScreenshot("query-nothing")

	t.Log("a window's rows keep their order, and its first are the ones shown")
	b.fill("#mql", "select latencyMs, count(*) as n window 1s group by latencyMs order by latencyMs")
	b.press("button", "Run")
	b.waitUntil(`(column => column.length === 100 && column[0] < 20 && column.every((ms, i) => !i || ms > column[i - 1]))(
		[...document.querySelectorAll("#rows td:nth-child(2)")].map(cell => Number(cell.textContent)))`)

	b.waitUntil(`(rows.focus(), true)`)
	b.sendKeys(kb.ArrowDown + kb.ArrowDown)
	b.waitUntil(
		`document.activeElement === document.querySelector("#rows tbody tr:nth-child(2).open") && pause.ariaPressed === "true"`)
	b.waitUntil(
		`(window.frozen ??= completeness.textContent + shown.textContent, window.ticks ??= new Set(), ticks.add(completeness.textContent).size > 3)`)
	b.press("button", "Stop")
	b.expectText("#completeness", "As of")
	b.press("button", "Resume")
	b.waitUntil(`!frozen.endsWith(shown.textContent) && pause.hidden`)

	t.Log("rows that nothing tells apart are not drawn as one line, and a mistake stops the query before it")
	b.fill("#mql", "select count(*) as n window 1s group by region")
	b.press("button", "Run")
	b.expectText("#chart", "Select the fields that they are grouped by")
	b.fill("#mql", "select >")
	b.press("button", "Run")
	b.expectText("#state", "Stopped")
	b.waitUntil(`!notes.innerText.includes("No event has been published")`)

	t.Log("a check that is answered late takes no focus, and starts no query that was called off")
	b.waitUntil(`(plain => (window.held = [], window.fetch = async (url, init) => {
		if (window.held && String(url).includes("/mql/parse")) await new Promise(release => held.push(release));
		if (String(url).includes("calledOff") && String(url).includes("/v1/query")) window.started = true;
		return plain(url, init);
	}, true))(fetch)`)
	b.fill("#mql", "select calledOff")
	b.press("button", "Run")
	b.sendKeys(kb.Escape)
	b.waitUntil(`(held.splice(0).forEach(release => release()), mistake.textContent === "")`)
	b.fill("#mql", "select <")
	b.press("button", "Run")
	b.fill("#mql", "select 1 +")
	b.waitUntil(`(share.focus(), held.splice(0).forEach(release => release()), mistake.textContent !== "")`)
	b.waitUntil(
		`(window.held?.forEach(release => release()), window.held = null, document.activeElement === share && !window.started)`)

	t.Log("a windowed query has a chart, a completeness line and a link")
	const query = "select service, count(*) as requests, p99(latencyMs) as p99\nwindow 1s where status < 500 and region = 'eu-west-1' or status >= 500 group by service"
	b.fill("#mql", query)
	b.press("button", "Run")
	b.waitUntil(`document.querySelector("#chart .s0")?.querySelectorAll("circle").length >= %s`,
		map[bool]int{false: 2, true: 25}[*screenshots != ""])
	b.expectText("#completeness", "1 of 1 publisher")
	b.takeScreenshot("query")
	link, err := evaluate[string](b, "location.href")
	testcluster.Must(t, err)
	elsewhere := testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<!doctype html><a href=%q>link</a>", link)
	}))
	b.do(chromedp.Navigate("http://" + strings.Replace(elsewhere, "127.0.0.1", "localhost", 1)))
	b.press("a", "link")
	b.waitUntil(`window.mql?.value === %s && state.textContent === "Idle"`, query)

	t.Log("saved, it is a job with stages, output, logs and a policy")
	b.press("button", "Save as a job")
	b.fill("[name=name]", api.DefaultSourceCluster)
	b.sendKeys(kb.Enter)
	b.expectText("dialog [role=alert]", "is named PublishSource already")
	b.takeScreenshot("query-save")
	b.fill("[name=name]", "Requests")
	b.sendKeys(kb.Enter)
	b.expectText("h1", "Requests-1")
	b.waitUntil(`/^[1-9]/.test(document.querySelector(".flow").innerText)`)
	b.takeScreenshot("job")
	b.press(".tabs a", "Output")
	b.waitUntil(`document.querySelector("#chart circle") && rows.innerText.includes("requests")`)
	b.takeScreenshot("job-output")
	b.press(".tabs a", "Scaling")
	b.fill("#stage-1 [name=cooldown]", "77") // which outlasts the use of another form
	b.fill("#stage-2 [name=workers]", "3")
	b.waitUntil(`document.querySelector("#stage-2 [name=pin]").checked = true`)
	b.press("#stage-2 button", "Scale")
	b.expectText("#decisions", "1 → 3")
	b.expectText("#stage-2 h2", "pinned")
	b.waitUntil(`[...document.querySelectorAll("#chart .mark title")].some(e => e.textContent.includes("1 to 3"))`)
	b.press("#stage-1 button", "Add a strategy")
	b.sendKeys("CPU" + kb.Enter)
	b.expectText("#stage-1 [role=alert]", "needs a threshold")
	b.fill("#stage-1 [name=below]", "20")
	b.fill("#stage-1 [name=above]", "70")
	b.fill("#stage-1 [name=min]", "9")
	b.press("#stage-1 button", "Set the policy")
	b.expectText("#stage-1 [role=alert]", "no fewer")
	b.takeScreenshot("job-scaling")
	b.takeNarrowScreenshot("job-scaling")
	b.fill("#stage-1 [name=max]", "12")
	b.fill("#stage-1 [name=mode]", "recommend")
	b.press("#stage-1 button", "Set the policy")
	b.expectText("#stage-1 h2", "recommending")
	job, err := dev.Client.Job(t.Context(), "Requests-1")
	testcluster.Must(t, err)
	if p := job.Stages[0].ScalingPolicy; p.Min != 9 || p.Max != 12 || p.CoolDownSecs != 77 || len(p.Strategies) != 2 ||
		p.Strategies["CPU"].ScaleUpAbovePct != 70 ||
		job.Metadata.User != "on-call" {
		t.Errorf("the policy is %+v, of a job by %q", p, job.Metadata.User)
	}

	t.Log("a form follows another's change until it is typed in, and then does not undo one")
	setMax := func(maximum int) {
		_, err := dev.Client.SetScalingPolicy(t.Context(), "Requests-1", 1,
			&api.ScalingPolicy{Max: maximum, RecommendOnly: true})
		testcluster.Must(t, err)
	}
	setMax(20)
	b.waitUntil(`document.querySelector("#stage-1 [name=max]").value === "20"`)
	b.fill("#stage-1 [name=cooldown]", "5")
	setMax(30)
	b.press("#stage-1 button", "Set the policy")
	b.expectText("#stage-1 [role=alert]", "has been changed since")
	b.press("#stage-1 button", "Set the policy")
	b.expectText("#toast", "The policy of stage 1 is set")
	b.fill("#stage-2 [name=workers]", "1")
	b.waitUntil(`!(document.querySelector("#stage-2 [name=pin]").checked = false)`)
	testcluster.Must(t,
		dev.Client.Scale(t.Context(), api.ScaleRequest{JobID: "Requests-1", Stage: 2, Workers: 2, Pin: true}))
	b.press("#stage-2 button", "Scale")
	b.expectText("#stage-2 [role=alert]", "the pin has been changed")
	b.press("#stage-2 button", "Scale")
	b.expectText("#decisions", "2 → 1")
	b.expectText("#stage-2 h2", "autoscaled")
	b.visit("/ui/jobs?search=Requests-1")
	b.expectText("td", "Requests-1")
	b.sendShortcut("go")
	b.expectText("h1", "Overview")
	b.sendShortcut("gj")
	b.expectText("td", "PublishSource-1")
	b.takeScreenshot("jobs")
	b.sendShortcut("go")
	b.expectText(".calm", "Nothing")
	b.takeScreenshot("overview")

	t.Log("a reader gets no controls, and a page says when it is stale")
	b.press("button", "Sign out")
	b.signIn(dev.WithToken(api.TokenRequest{Name: "reader", Role: api.RoleQuery, Clusters: []string{"Requests"}}).Token())
	b.expectText("header", "reader")
	b.visit("/ui/jobs/PublishSource-1")
	b.expectText("#failure", "leaves out the cluster")
	b.takeScreenshot("error")
	b.visit("/ui/jobs/Requests-1")
	b.waitUntil(`!document.querySelector("main button.danger")`)
	if status, err := evaluate[int](b,
		`fetch("Requests-1/stop", {method: "POST"}).then(r => r.status)`); status != http.StatusForbidden {
		t.Errorf("a reader's stop gave %d, %v", status, err)
	}
	dev.Stop()
	b.expectText("#stale", "does not answer")
	b.takeScreenshot("job-stale")
}
