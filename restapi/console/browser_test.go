// Package console_test drives the console in headless Chromium, against real workers.
package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"millrace/internal/testbed"
)

// browser is one tab. A script error, a breach of the page's policy or injected markup fails its test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testbed.Skip(t, "the console's tests need chromium on PATH")
	return ""
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range messages {
			if err != nil {
				return
			}
			// The browser logs each error reply of the API, and the tests cause some on purpose.
			if m.IsException() || m.Type == "error" && m.Source != "network" {
				t.Errorf("the browser reports: %s", m)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stop()
		<-read
	})
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Timeout)
	defer cancel()
	testbed.Must(b.t, chromedp.Do(ctx, steps...))
}

// eval calls a JavaScript function.
func eval[T any](b *browser, function string, args ...string) (T, error) {
	list, _ := json.Marshal(append([]string{}, args...))
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Timeout)
	defer cancel()
	call := fmt.Sprintf("(%s)(...%s)", function, list)
	return chromedp.Run(ctx, chromedp.Evaluate[T](call, chromedp.EvalAwaitPromise))
}

// until waits for a JavaScript function to return true.
func (b *browser) until(what, function string, args ...string) {
	b.t.Helper()
	testbed.EventuallyNil(b.t, what, func() error {
		if holds, err := eval[bool](b, function, args...); holds || err != nil {
			return err
		}
		text, _ := eval[string](b, `() => document.body.innerText.slice(0, 4000)`)
		return fmt.Errorf("the page says:\n%s", text)
	})
}

// see waits until an element shows all the texts, and checks that no text has become markup.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	const shows = `(selector, ...texts) => [...document.querySelectorAll(selector)]
		.some((e) => e.checkVisibility() && texts.every((text) => e.innerText.includes(text)))`
	b.until(fmt.Sprintf("%s shows %q", selector, texts), shows, append([]string{selector}, texts...)...)
	if n := b.count(`body :is(script, b, img:not([src="icon.svg"]))`); n > 0 {
		b.t.Fatalf("text became %d elements", n)
	}
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	n, err := eval[int](b, `(selector) => document.querySelectorAll(selector).length`, selector)
	testbed.Must(b.t, err)
	return n
}

// press uses the keyboard alone: Tab until the control with this label has the focus, then Enter.
func (b *browser) press(label string) {
	b.t.Helper()
	const named = `(e) => (e.ariaLabel ?? e.innerText) === label`
	const controls = `[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('a, button, summary')]`
	b.until("there is a control "+label, `(label) => `+controls+`.some(`+named+`)`, label)
	for range 100 {
		focused, err := eval[bool](b, `(label) => [document.activeElement].some(`+named+`)`, label)
		testbed.Must(b.t, err)
		if focused {
			b.do(chromedp.KeyEvent(kb.Enter))
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.t.Fatalf("Tab does not reach %s", label)
}

// fill types over what a field holds, and leaves it.
func (b *browser) fill(label, text string) {
	b.t.Helper()
	b.until("there is a field "+label, `(label) => {
		const field = [...document.querySelectorAll('label')]
			.find((l) => l.innerText.split('\n')[0] === label)?.control;
		field?.focus();
		field?.select();
		return Boolean(field);
	}`, label)
	b.do(chromedp.KeyEvent(kb.Backspace + text + kb.Tab))
}
