package console_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
	"millrace/restapi/access"
)

// markup must only ever show as text. It also breaks a URL or a selector that it is pasted into.
const markup = `<img src=x onerror=alert(1)><b>'#?%&`

type fixture struct {
	*browser
	db     *chtest.DB
	kafka  *kafkatest.Fake
	worker *workertest.Worker
}

func newFixture(t *testing.T, partitions int, flags ...string) *fixture {
	findChromium(t)
	r := &fixture{db: chtest.NewDB(t), kafka: kafkatest.NewFake(t, 1)}
	r.db.Exec("CREATE TABLE events (id UInt64, note String) ENGINE MergeTree ORDER BY id " + chtest.Window)
	testbed.Must(t, r.kafka.CreateTopic(t.Context(), "events", partitions))
	r.worker = workertest.New(t, append(flags, "--kafka", r.kafka.Brokers())...)
	r.browser = newBrowser(t)
	r.do(chromedp.Navigate(r.worker.URL + "/ui"))
	return r
}

func (r *fixture) create(name, clickhouse string) {
	testbed.Must(r.t, r.worker.Create(r.t.Context(), name, map[string]string{
		"topics": "events", "clickhouse.url": clickhouse, "clickhouse.database": r.db.Name, "batch.max.ms": "50",
		"kafka.group": "console", "errors.deadletterqueue.topic.name": "letters",
	}))
}

func (r *fixture) wantRows(ids ...string) {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprint("the table holds ", ids), func() bool {
		return slices.Equal(r.db.Lines("SELECT id FROM events ORDER BY id"), ids)
	})
}

func TestAConnectorIsMadeInTheFormAndRunByKeyboard(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 2)
	const beyondFloat = "18446744073709551615"
	r.kafka.Send(t, "events", 0, fmt.Sprintf(`{"id": %s, "note": %q, %[2]q: 1}`, beyondFloat, markup))
	r.see(".headline", "No connectors yet")
	r.press("New connector")
	r.fill("name", markup)
	r.fill("clickhouse.url", r.db.URL)
	r.fill("clickhouse.database", r.db.Name)
	r.fill("topics", "evnts")
	r.see(".field .problem", "topic evnts does not exist")
	r.fill("topics", "events")
	r.see(".rows", beyondFloat, markup)
	r.see(".badge", "Ready")
	r.press("Create connector")
	r.see("h1", markup)
	r.wantRows(beyondFloat)
	r.press("Ignored fields")
	r.see("td", markup)
	r.press("Config")
	r.see("td", markup)
	r.press("Activity")
	r.see("td", "committed batch")

	r.press("Pause")
	r.see(".badge", "Paused")
	r.kafka.Send(t, "events", 1, `{"id": 1}`, `{"id": 2}`)
	r.see(".tile", "Lag", "\n2\n")
	r.press("Resume")
	r.wantRows("1", "2", beyondFloat)

	r.press("Edit")
	r.fill("clickhouse.table", "events")
	r.press("Save")
	r.press("Config")
	r.see("tr", "clickhouse.table", "events")
	r.press("Delete")
	r.see("dialog", markup)
	r.press("Delete")
	r.see(".headline", "No connectors yet")
}

func TestABadRecordIsExplainedSkippedAndReplayed(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 1)
	r.db.Exec("ALTER TABLE events ADD COLUMN size UInt8")
	r.create("events", r.db.URL)
	r.kafka.Send(t, "events", 0, `{"id": 1}`, fmt.Sprintf(`{"id": 2, "size": %q}`, markup), `{"id": 3}`)
	r.see(".headline", "1 of 1 connector needs attention", "offset 1", "<img", "skip the record")
	r.press("Open events")
	r.press("Skip what blocks events/0")
	r.see("dialog", "<img")
	r.do(chromedp.KeyEvent(kb.Enter))
	r.until("Enter alone cancels", `() => !document.querySelector('dialog').open`)
	r.press("Activity")
	r.see("table", "offset 1")
	r.wantRows("1")

	r.press("Partitions")
	r.press("Skip what blocks events/0")
	r.press("Skip")
	r.wantRows("1", "3")
	r.press("Dead letters")
	r.see(".code", markup)
	r.see(".tile", "Dead letters", "1", "waiting")
	r.db.Exec("ALTER TABLE events MODIFY COLUMN size String")
	r.press("Replay")
	r.see("dialog", "Replay the dead letters")
	r.press("Replay")
	r.wantRows("1", "2", "3")
	r.see(".tile", "Last replay: 1 loaded, 0 failed again")
	r.see(".card", "No dead letter waits")

	_, _, err := r.worker.Raw(t.Context(), "POST", "/v0/events?name="+url.QueryEscape("events"), []byte(markup))
	testbed.Must(t, err)
	r.press("Reload")
	r.see("tr", "sent over HTTP", markup)
}

func TestABlockInDoubtIsResolved(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 1)
	proxy := chtest.NewProxy(t, r.db.URL)
	r.db.Exec("CREATE TABLE other AS events")
	r.create("events", proxy.URL)
	proxy.Inject(chtest.Always, chtest.Swallow)
	r.kafka.Send(t, "events", 0, `{"id": 1}`)
	r.see(".headline", "retrying")
	r.db.Exec("EXCHANGE TABLES events AND other")
	r.see(".headline", "in doubt")
	proxy.Heal()
	r.press("Open events")
	r.see(".code", "SELECT")
	r.see(".cause", `First: offset 0`)
	r.see(".advice", "If none is, choose resend-as-new")
	r.press("Resend as new")
	r.see("dialog", "cannot be undone")
	r.press("Resend as new")
	r.wantRows("1")
	r.press("Connectors")
	r.see(".headline.good")
}

func TestThePictureFollowsADrainAndOutagesAreNotShownAsFlow(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	etcd := etcdtest.NewCluster(t, 1)
	proxy := testbed.NewProxy(t, etcd.Members[0].Addr)
	r := newFixture(t, 6, "--etcd", "http://"+proxy.Addr, "--id", "a")
	workertest.New(t, "--etcd", etcd.URLs(), "--id", "b", "--kafka", r.kafka.Brokers())
	r.create("events", r.db.URL)
	onB := func(n int) {
		r.until(fmt.Sprint("b holds ", n),
			`(n) => document.querySelectorAll('.square[data-worker=b]').length == n`, strconv.Itoa(n))
	}
	r.press("Workers")
	onB(3)
	r.press("Drain a")
	onB(6)
	r.see("tr", "a\tb\t3")
	r.press("Drain b")
	r.see("dialog", "all loading will wait")
	r.press("Cancel")
	r.press("Undo drain of a")
	onB(3)
	r.press("Rebalance")
	r.see("#toast", "No move")

	r.press("Connectors")
	r.see(".headline.good")
	proxy.Cut()
	r.see(".notice", "etcd does not answer")
	r.worker.Kill()
	r.see(".notice", "No news from the cluster")
	if r.count(".headline") > 0 {
		t.Error("the page still shows a headline")
	}
}

func TestLoginsAndTheirRoles(t *testing.T) {
	t.Parallel()
	const password = "pässword: a long one"
	passwordHash, err := access.HashPassword(password)
	testbed.Must(t, err)
	token, tokenHash := access.NewToken()
	logins := filepath.Join(t.TempDir(), "logins.yaml")
	testbed.Must(t, os.WriteFile(logins, fmt.Appendf(nil,
		"[{name: ops, roles: [admin], hash: %q}, {name: viewer, roles: [read], hash: %q}]",
		passwordHash, tokenHash), 0o600))
	r := newFixture(t, 1, "--auth-file", logins)
	address, err := url.Parse(r.worker.URL)
	testbed.Must(t, err)
	address.User = url.UserPassword("ops", password)
	r.worker.URL = address.String()
	r.create("events", r.db.URL)
	r.kafka.Send(t, "events", 0, `{"id": "private"}`)

	r.fill("Password or token", "wrong")
	r.press("Log in")
	r.see("[role=alert]")
	r.fill("Password or token", token)
	r.press("Log in")
	r.press("Open events")
	r.see("table", "offset 0")
	r.see("header", "Read only")
	r.until("a reader sees no message and no button",
		`() => !document.body.innerText.includes('private') && !document.querySelector('main button')`)

	r.press("Log out")
	r.fill("Name", "ops")
	r.fill("Password or token", password)
	r.press("Log in")
	r.see(".notice", "private")
	r.press("Pause")
	r.see(".badge", "Paused")
}

// Drawing takes as long as the page has elements, so their number stands in for a timing.
func TestLargeClustersDrawFewElements(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := newFixture(t, 1)
	r.create("events", r.db.URL)
	r.see("td", "events")
	_, err := eval[bool](r.browser, `() => {
		const real = fetch;
		const times = (n, make) => Array.from({ length: n }, (_, i) => make(i));
		const grow = {
			overview: (o) => ({ ...o, connectors: times(1000, (i) =>
				({ ...o.connectors[0], name: i ? 'c' + i : 'events', partitions: 5,
					held: { [o.leader]: { events: times(5, Number) } } })) }),
			partitions: ([p]) => times(5000, (i) => ({ ...p, partition: i, lag: i })),
		};
		window.fetch = async (route, options) => {
			const reply = await (await real(route, options)).json();
			return Response.json(grow[route.split('/').pop()]?.(reply) ?? reply);
		};
		return true;
	}`)
	testbed.Must(t, err)
	few := func() {
		t.Helper()
		if n := r.count("*"); n > 2000 {
			t.Errorf("the page has %d elements", n)
		}
	}
	r.see(".pager", "1–25 of 1,000")
	few()
	r.press("Next")
	r.see(".pager", "26–50 of 1,000")
	// chromedp types the slash too, although the page has cancelled its key.
	r.do(chromedp.KeyEvent("/" + kb.Backspace + "events"))
	r.see("tbody tr:only-child", "events")
	r.press("events")
	r.see("tbody tr:first-child", "events/4999")
	few()
}
