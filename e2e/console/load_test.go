//go:build integration

package console

import (
	"net/url"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// addJobs submits some, most of which wait for room.
func addJobs(t testing.TB, in *testcluster.Installation, n int) {
	def := testcluster.SourceDefinition(t, "Fleet", 1, nil)
	def.JobDefinition.SLAMin, def.JobDefinition.SLAMax = 0, 0
	_, err := in.Client.CreateCluster(t.Context(), def)
	testcluster.Must(t, err)
	for range n {
		_, err := in.Client.Submit(t.Context(), api.SubmitRequest{Name: "Fleet"})
		testcluster.Must(t, err)
	}
}

// What a page holds must not grow with the rate or the fleet.
func TestConsole_PagesStaySmallUnderLoad(t *testing.T) {
	dev := testcluster.StartDev(t)
	startApplication(t, dev.Installation, 10_000)
	b := openBrowser(t, "http://"+dev.Addr)
	b.visit("/ui/query?q=" + url.QueryEscape("select * from stream"))
	b.press("button", "Run")
	b.waitUntil(`Number(/of ([\d,]+) rows/.exec(shown.textContent)?.[1].replaceAll(",", "")) > 40000`)
	b.waitUntil(`document.querySelectorAll("#rows tr").length <= 101`)
	b.takeScreenshot("query-events")
	b.press("button", "Pause")
	b.expectText("button", "Resume")
	b.sendKeys(kb.Escape)

	addJobs(t, dev.Installation, 2000)
	b.visit("/ui/jobs")
	b.expectText(".pager", "1 to 100 of 2001")
	b.press("a", "Next")
	b.expectText(".pager", "101 to 200 of 2001")
	b.sendShortcut("/")
	b.waitUntil(`document.activeElement.name === "search"`)
	b.fill("[name=search]", "publish")
	b.sendKeys(kb.Enter)
	b.waitUntil(`document.querySelectorAll("tbody tr").length === 1`)
	b.visit("/ui")
	b.expectText(".tile", "2,001")
	b.waitUntil(
		`document.querySelectorAll(".note a").length <= 30 && /Fleet-\d+ and 1,\d+ others: 0 of 1 worker started/.test(document.body.innerText)`)
	b.takeScreenshot("overview-fleet")
}
