package testbed

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/retry"
)

// Proxy forwards TCP connections, and lets a test disturb them.
type Proxy struct {
	Addr string

	ctx    context.Context
	stop   func()
	delay  atomic.Int64
	silent atomic.Bool
	group  sync.WaitGroup

	mu   sync.Mutex
	link context.Context // connections last as long as the link that they were made on
	cut  context.CancelFunc
}

// StartProxy starts a proxy to the host:port. With a config it speaks TLS to its clients.
func StartProxy(target string, config *tls.Config) (*Proxy, error) {
	listener, err := net.Listen("tcp", Addr(0))
	if err != nil {
		return nil, err
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{Addr: listener.Addr().String(), ctx: ctx, stop: func() {
		cancel()
		_ = listener.Close()
	}}
	p.link, p.cut = context.WithCancel(ctx)
	p.group.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.group.Go(func() { p.forward(client, target) })
		}
	})
	return p, nil
}

// NewProxy starts a proxy to the host:port for this test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := StartProxy(target, nil)
	Must(t, err)
	t.Cleanup(p.Close)
	return p
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.stop()
	p.group.Wait()
}

// Cut closes all connections, and each new one, until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Silence keeps connections open but passes nothing on until Restore, like a network that drops packets.
func (p *Proxy) Silence() { p.silent.Store(true) }

// Delay makes all data arrive later by a duration, in each direction, until Restore.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Restore ends Cut, Silence and Delay.
func (p *Proxy) Restore() {
	p.silent.Store(false)
	p.delay.Store(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.link.Err() != nil {
		p.link, p.cut = context.WithCancel(p.ctx)
	}
}

func (p *Proxy) forward(client net.Conn, target string) {
	defer client.Close()
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.link)
	p.mu.Unlock()
	defer cancel()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
		line := make(chan packet, packetsUnderWay)
		p.group.Go(func() { p.receive(ctx, from, line) })
		p.group.Go(func() {
			defer cancel()
			p.deliver(ctx, line, to)
		})
	}
	<-ctx.Done()
}

// packetsUnderWay is how many packets may be delayed at once. It is large so that a delay does not limit bandwidth.
const packetsUnderWay = 1024

// A packet without data means that its sender has closed the connection. The close is delayed like any data.
type packet struct {
	buffer *[64 << 10]byte
	size   int
	due    time.Time
}

var packetBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (p *Proxy) receive(ctx context.Context, from net.Conn, line chan<- packet) {
	defer close(line)
	for size := 1; size > 0; {
		buffer, _ := packetBuffers.Get().(*[64 << 10]byte)
		size, _ = from.Read(buffer[:])
		select {
		case line <- packet{buffer, size, time.Now().Add(time.Duration(p.delay.Load()))}:
		case <-ctx.Done():
			return
		}
	}
}

func (p *Proxy) deliver(ctx context.Context, line <-chan packet, to net.Conn) {
	for next := range line {
		for ctx.Err() == nil && (p.silent.Load() || time.Until(next.due) > 0) {
			_ = retry.Sleep(ctx, max(time.Until(next.due), time.Millisecond)) // The loop's condition checks ctx.
		}
		if ctx.Err() != nil || next.size == 0 {
			return
		}
		if _, err := to.Write(next.buffer[:next.size]); err != nil {
			return
		}
		packetBuffers.Put(next.buffer)
	}
}
