package connections_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"millrace/restapi/connections"
)

const limit = 4 << 20

// pipeListener is a listener without a network, so that time can be simulated.
type pipeListener chan net.Conn

func (p pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipeListener) Close() error   { close(p); return nil }
func (p pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

type fixture struct {
	t *testing.T
	*connections.Limiter
	listener pipeListener
}

func handle(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/read":
		if _, err := connections.ReadBody(r, r.Body, 2); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	case "/upload":
		connections.MayBeSlow(r)
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Minute))
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	case "/large":
		_, _ = w.Write(make([]byte, 200_000))
	case "/stream":
		_, _ = io.Copy(io.Discard, r.Body)
		for i := 0; i < 5 && r.Context().Err() == nil; i++ {
			fmt.Fprint(w, i)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(time.Minute)
		}
	case "/work":
		if connections.Busy(r) {
			w.Header().Set("Connection", "close")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		time.Sleep(time.Minute)
	}
}

func run(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		r := &fixture{t, connections.NewLimiter(limit), make(pipeListener, 1000)}
		server := r.Server(http.HandlerFunc(handle))
		go func() { _ = server.Serve(r.Listen(r.listener)) }()
		test(r)
		time.Sleep(10 * time.Minute)
		if used := r.Used(); used != 0 {
			t.Errorf("%d bytes are never given back", used)
		}
		_ = server.Close()
	})
}

// send starts a connection with some text, and reads nothing.
func (r *fixture) send(text string) net.Conn {
	ours, theirs := net.Pipe()
	r.listener <- theirs
	go func() { _, _ = io.WriteString(ours, text) }()
	return ours
}

func (r *fixture) reply(conn net.Conn) string {
	r.t.Helper()
	defer conn.Close()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func post(path string, length int, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", path, length, body)
}

func stalls() map[string]string {
	return map[string]string{
		"silent":            "",
		"half a header":     "GET / HTTP/1.1\r\nHost: a\r\n" + strings.Repeat("a: b\r\n", 8000),
		"half a body":       post("/read", 1<<20, strings.Repeat(" ", 200_000)),
		"a body left alone": post("/", 1000, "{"),
		"options":           "OPTIONS * HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\n",
		"half an upload":    post("/upload", 1000, "{"),
		"an unread reply":   post("/large", 0, ""),
	}
}

func TestStalledCallersAreBoundedAndLockNobodyOut(t *testing.T) {
	for name, text := range stalls() {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *fixture) {
				for range 300 {
					r.send(text)
				}
				start := time.Now()
				if got := r.reply(r.send(post("/read", 2, "{}"))); got != "200 " || time.Since(start) > 2*time.Second {
					r.t.Errorf("another request gives %q after %v", got, time.Since(start))
				}
				for range 50 {
					time.Sleep(100 * time.Millisecond)
					if r.Used() > limit {
						r.t.Fatalf("%d bytes are in use", r.Used())
					}
				}
			})
		})
	}
}

func TestAStalledCallerTimesOut(t *testing.T) {
	for name, text := range stalls() {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *fixture) {
				r.send(text)
				time.Sleep(5 * time.Second)
				if r.Used() == 0 {
					r.t.Error("it is closed though there is room")
				}
				time.Sleep(time.Minute + connections.ReplyTimeout)
				if r.Used() != 0 {
					r.t.Error("it is still open")
				}
			})
		})
	}
}

func TestSlowUploadsAndStreamsOutlastStalledOnes(t *testing.T) {
	run(t, func(r *fixture) {
		stream, upload := r.send(post("/stream", 2, "{}")), r.send(post("/upload", 40*2000, ""))
		streamed := make(chan string)
		go func() { streamed <- r.reply(stream) }()
		for range 40 {
			time.Sleep(time.Second)
			for range 10 {
				r.send(stalls()["half a body"])
			}
			_, _ = upload.Write(make([]byte, 2000))
		}
		if got := r.reply(upload); got != "200 80000" {
			r.t.Errorf("the upload gives %q", got)
		}
		if got := <-streamed; got != "200 01234" {
			r.t.Errorf("the stream gives %q", got)
		}
	})
}

func TestLongRequestsLeaveRoomForProbes(t *testing.T) {
	run(t, func(r *fixture) {
		for range 200 {
			conn := r.send(post("/work", 0, ""))
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			synctest.Wait()
		}
		if got := r.reply(r.send(post("/work", 0, ""))); got != "429 " {
			r.t.Errorf("one more gives %q", got)
		}
		if got := r.reply(r.send(post("/", 0, ""))); got != "200 " {
			r.t.Errorf("a probe gives %q", got)
		}
	})
}

func TestALargeHeaderIsRefused(t *testing.T) {
	run(t, func(r *fixture) {
		conn := r.send("GET / HTTP/1.1\r\nHost: a\r\nA: " + strings.Repeat("b", 2*connections.MaxHeaderBytes) + "\r\n\r\n")
		if got := r.reply(conn); !strings.HasPrefix(got, "431 ") {
			r.t.Errorf("got %q", got)
		}
	})
}
