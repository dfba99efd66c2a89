package chtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"millrace/internal/testbed"
)

// Always makes a fault last until Heal.
const Always = -1

// A Fault handles an insert in place of the server. It may pass the insert on to the server that it is given.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Proxy stands in front of a server's HTTP port and makes inserts go wrong. Other queries pass.
// An insert is a request whose URL holds an INSERT statement or a token.
type Proxy struct {
	URL string

	server   http.Handler
	inserts  atomic.Int64
	faulted  atomic.Int64
	underWay atomic.Int64

	mu    sync.Mutex
	fault Fault
	// faultsLeft is how many more inserts get the fault, or Always.
	faultsLeft int
	stripped   []string
}

// NewProxy starts a proxy to the server at the URL.
func NewProxy(t testing.TB, serverURL string) *Proxy {
	t.Helper()
	target, err := url.Parse(serverURL)
	testbed.Must(t, err)
	p := &Proxy{server: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}}
	front := httptest.NewServer(p)
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	p.URL = front.URL
	return p
}

// Inject applies the fault to the next n inserts, or Always. It replaces any earlier fault.
func (p *Proxy) Inject(n int, fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
	p.faultsLeft = n
}

// Heal lets inserts pass again.
func (p *Proxy) Heal() { p.Inject(0, nil) }

// Strip removes these query parameters from every insert from now on, whatever the fault.
func (p *Proxy) Strip(params ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stripped = params
}

// Inserts counts the inserts that have begun to arrive.
func (p *Proxy) Inserts() int { return int(p.inserts.Load()) }

// UnderWay counts the inserts that have begun to arrive and have not ended.
func (p *Proxy) UnderWay() int { return int(p.underWay.Load()) }

// Faulted counts the inserts that a fault has finished with.
func (p *Proxy) Faulted() int { return int(p.faulted.Load()) }

// ServeHTTP lets a test put the proxy behind a listener of its own, such as one with TLS.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	params := r.URL.Query()
	statement := strings.ToUpper(strings.TrimSpace(params.Get("query")))
	if !strings.HasPrefix(statement, "INSERT") && !params.Has("insert_deduplication_token") {
		// net/http closes a request's body when the reply begins. If the proxy were still forwarding the body then, the reply
		// would be cut short, so it reads the body first.
		query, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(query))
		p.server.ServeHTTP(w, r)
		return
	}
	p.inserts.Add(1)
	p.underWay.Add(1)
	defer p.underWay.Add(-1)
	p.mu.Lock()
	for _, name := range p.stripped {
		params.Del(name)
	}
	fault := p.fault
	due := p.faultsLeft != 0
	if p.faultsLeft > 0 {
		p.faultsLeft--
	}
	p.mu.Unlock()
	r.URL.RawQuery = params.Encode()
	if !due {
		p.server.ServeHTTP(w, r)
		return
	}
	defer p.faulted.Add(1)
	fault(w, r, p.server)
}

// CutReply lets the server finish the insert, and then closes the connection without a reply.
func CutReply(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// Swallow takes the whole insert and closes the connection without a reply. Nothing lands.
func Swallow(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

// Refuse takes the whole insert and answers with the status. With a code other than 0 the answer is
// that ClickHouse exception; otherwise it is a load balancer's. Nothing lands.
func Refuse(status, code int, message string) Fault {
	if code != 0 {
		message = fmt.Sprintf("Code: %d. DB::Exception: %s", code, message)
	}
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		if code != 0 {
			w.Header().Set("X-ClickHouse-Exception-Code", strconv.Itoa(code))
		}
		http.Error(w, message, status)
	}
}

// FailAfterInsert lets the server finish the insert, and then answers with an exception.
func FailAfterInsert(code int, message string) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		Refuse(http.StatusInternalServerError, code, message)(w, r, server)
	}
}

// A Gate holds inserts until it is opened. Its methods Hold and HoldReply are faults.
type Gate struct {
	opened context.Context
	open   context.CancelFunc
	held   atomic.Int64
}

// NewGate returns a closed gate, which opens by itself when the test ends.
func NewGate(t testing.TB) *Gate {
	opened, open := context.WithCancel(t.Context())
	return &Gate{opened: opened, open: open}
}

// Open lets all inserts go on.
func (g *Gate) Open() { g.open() }

// Held counts the inserts that have reached the gate.
func (g *Gate) Held() int { return int(g.held.Load()) }

func (g *Gate) wait() {
	g.held.Add(1)
	<-g.opened.Done()
}

// Hold takes the whole insert and passes it on once the gate opens, even if its sender has gone.
func (g *Gate) Hold(w http.ResponseWriter, r *http.Request, server http.Handler) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	g.wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), testbed.Timeout)
	defer cancel()
	late := r.WithContext(ctx)
	late.Body = io.NopCloser(bytes.NewReader(body))
	server.ServeHTTP(w, late)
}

// HoldReply lets the server finish the insert, and keeps the reply back until the gate opens.
func (g *Gate) HoldReply(w http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(heldReply{w, g}, r)
}

type heldReply struct {
	http.ResponseWriter
	gate *Gate
}

func (h heldReply) WriteHeader(status int) {
	if status >= http.StatusOK {
		h.gate.wait()
	}
	h.ResponseWriter.WriteHeader(status)
}
