//go:build integration

package console

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func report(bench *testing.B, millis []float64) {
	slices.Sort(millis)
	bench.ReportMetric(0, "ns/op")
	bench.ReportMetric(millis[len(millis)/2], "p50-ms")
	bench.ReportMetric(millis[len(millis)*99/100], "p99-ms")
}

// BenchmarkTypingBesideAQuery times a key from when it is sent until the frame after it, while rows stream in.
func BenchmarkTypingBesideAQuery(bench *testing.B) {
	for _, rate := range []int{0, 1000, 10_000} {
		bench.Run(fmt.Sprint(rate, "-a-second"), func(bench *testing.B) {
			dev := testcluster.StartDev(bench)
			startApplication(bench, dev.Installation, rate)
			b := openBrowser(bench, "http://"+dev.Addr)
			b.visit("/ui/query?q=" + url.QueryEscape("select * from stream"))
			b.press("button", "Run")
			b.waitUntil(`state.textContent === "Live" && (%s === 0 || !rows.hidden)`, rate)
			b.waitUntil(
				`(mql.focus(), window.waits = [], addEventListener("keydown", e => requestAnimationFrame(() => setTimeout(() => waits.push(performance.now() - e.timeStamp)))), true)`)
			for bench.Loop() {
				b.sendKeys(" ")
				_, err := evaluate[bool](b,
					`new Promise(done => setTimeout(done, 20 + 40 * Math.random(), true))`) // a typist's pace
				testcluster.Must(bench, err)
			}
			waits, err := evaluate[[]float64](b, "waits")
			testcluster.Must(bench, err)
			b.waitUntil(`state.textContent === "Live" && !completeness.classList.contains("warn")`)
			report(bench, waits)
		})
	}
}

// BenchmarkPages times a page from its request until it has loaded. The first, which only says that there is no such
// page, is the floor.
func BenchmarkPages(bench *testing.B) {
	for _, jobs := range []int{200, 2000} {
		bench.Run(fmt.Sprint(jobs, "-jobs"), func(bench *testing.B) {
			dev := testcluster.StartDev(bench)
			addJobs(bench, dev.Installation, jobs)
			b := openBrowser(bench, "http://"+dev.Addr)
			for _, page := range []string{"nothing", "", "jobs", "jobs/Fleet-1", "jobs/Fleet-1/scaling", "clusters/Fleet", "query"} {
				bench.Run("ui-"+page, func(bench *testing.B) {
					var loads []float64
					for bench.Loop() {
						b.visit("/ui/" + page)
						load, err := evaluate[float64](b, `performance.getEntriesByType("navigation")[0].domComplete`)
						testcluster.Must(bench, err)
						loads = append(loads, load)
					}
					report(bench, loads)
				})
			}
		})
	}
}
