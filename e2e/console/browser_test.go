//go:build integration

package console

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this `directory`")

// browser is one tab. A script's error, or anything that the page's policy blocks, fails the test.
type browser struct {
	t    testing.TB
	ctx  context.Context
	base string
}

func openBrowser(t testing.TB, base string) *browser {
	var program string
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if path, err := exec.LookPath(name); err == nil {
			program = path
		}
	}
	if program == "" {
		testcluster.Skip(t, "needs chromium on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.IgnoreCertErrors,
		chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err == nil &&
				(m.Type == chromedp.ConsoleException || m.Type == "error" && !strings.HasPrefix(m.Text, "Failed to load resource")) {
				t.Errorf("%s:%d: %s", m.URL, m.Line+1, m.Text)
			}
		}
	})
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // it is killed if it will not close
		cancel()
		release()
		listening.Wait()
	})
	return &browser{t, ctx, base}
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testcluster.WaitTimeout)
	defer cancel()
	testcluster.Must(b.t, chromedp.Do(ctx, actions...))
}

func evaluate[T any](b *browser, format string, args ...any) (T, error) {
	for i, arg := range args {
		args[i], _ = json.Marshal(arg)
	}
	ctx, cancel := context.WithTimeout(b.ctx, testcluster.WaitTimeout)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

// waitUntil waits for a script to be true. Its arguments are written as JSON.
func (b *browser) waitUntil(format string, args ...any) {
	b.t.Helper()
	testcluster.WaitUntil(b.t, fmt.Sprint(format, args), func() error {
		if ok, err := evaluate[bool](b, "Boolean("+format+")", append([]any{}, args...)...); err != nil || !ok {
			page, _ := evaluate[string](b, "document.body.innerText")
			return errors.Join(err, fmt.Errorf("the page has:\n%.3000s", page))
		}
		return nil
	})
}

func (b *browser) visit(path string) { b.t.Helper(); b.do(chromedp.Navigate(b.base + path)) }

// expectText waits for some visible element to have a text.
func (b *browser) expectText(selector, text string) {
	b.t.Helper()
	b.waitUntil(`[...document.querySelectorAll(%s)].some(e => e.checkVisibility() && e.innerText.includes(%s))`, selector,
		text)
}

// press focuses the first control that has a text, and presses Enter.
func (b *browser) press(selector, text string) {
	b.t.Helper()
	b.waitUntil(`(e => (e?.focus(), e && e === document.activeElement && document.readyState === "complete"))(
		[...document.querySelectorAll(%s)].find(e => e.checkVisibility() && !e.disabled && e.innerText.includes(%s)))`, selector, text)
	b.sendKeys(kb.Enter)
}

func (b *browser) sendKeys(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}

// sendShortcut types keys once the page listens for them.
func (b *browser) sendShortcut(keys string) {
	b.t.Helper()
	b.waitUntil(`document.readyState === "complete"`)
	b.sendKeys(keys)
}

// fill replaces the text of the last visible field that a selector finds, as pasting does.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.waitUntil(
		`(e => e && document.readyState === "complete" && (e.focus(), e.select ? (e.select(), document.execCommand("insertText", false, %[2]s)) : e.value = %[2]s, true))(
		[...document.querySelectorAll(%[1]s)].findLast(e => e.checkVisibility()))`,
		selector,
		text,
	)
}

// acceptConfirmations has the page's questions answered with yes.
func (b *browser) acceptConfirmations() { b.waitUntil(`window.confirm = () => true`) }

// expectNoInjectedMarkup checks that no markup from [hostile] has become an element.
func (b *browser) expectNoInjectedMarkup() {
	b.t.Helper()
	if n, err := evaluate[int](b, `document.querySelectorAll("main img, main marquee, main script").length`); n > 0 ||
		err != nil {
		b.t.Errorf("text has become %d elements (%v)", n, err)
	}
}

// takeScreenshot checks that a page fits its window, and saves its pictures if they were asked for.
func (b *browser) takeScreenshot(name string) {
	b.t.Helper()
	b.expectNoInjectedMarkup()
	b.waitUntil(`document.documentElement.scrollWidth <= innerWidth`)
	if *screenshots == "" {
		return
	}
	for _, theme := range []string{"dark", "light"} {
		b.waitUntil(`document.documentElement.dataset.theme = %s`, theme)
		imageData, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		testcluster.Must(b.t, err)
		testcluster.Must(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+theme+".png"), imageData, 0o644))
	}
}

// takeNarrowScreenshot is takeScreenshot on a phone's screen.
func (b *browser) takeNarrowScreenshot(name string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(390, 800))
	b.takeScreenshot(name + "-narrow")
	b.do(chromedp.EmulateReset())
}
