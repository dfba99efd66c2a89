package testbed

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy forwards TCP connections, and lets a test disturb them.
type Proxy struct {
	Addr string

	target string
	ctx    context.Context
	delay  atomic.Int64
	silent atomic.Bool
	group  sync.WaitGroup

	mu   sync.Mutex
	link context.Context // connections last as long as the link that they were made on
	cut  context.CancelFunc
}

// NewProxy starts a proxy to the host:port.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", Addr(0))
	Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{Addr: listener.Addr().String(), target: target, ctx: ctx}
	p.link, p.cut = context.WithCancel(ctx)
	p.group.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.group.Go(func() { p.forward(client) })
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		p.group.Wait()
	})
	return p
}

// Cut closes all connections, and each new one, until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Silence keeps connections open but passes nothing on until Restore, like a network that drops packets.
func (p *Proxy) Silence() { p.silent.Store(true) }

// Delay holds up each piece of data, in both directions, until Restore.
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

func (p *Proxy) forward(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.link)
	p.mu.Unlock()
	defer cancel()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
		p.group.Go(func() {
			defer cancel()
			_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
				if err := p.holdUp(ctx); err != nil {
					return 0, err
				}
				return to.Write(data)
			}), from)
			_ = p.holdUp(ctx) // the news that one end has closed travels no faster than data
		})
	}
	<-ctx.Done()
}

func (p *Proxy) holdUp(ctx context.Context) error {
	for pause := time.Duration(p.delay.Load()); ; pause = 5 * time.Millisecond {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		if ctx.Err() != nil || !p.silent.Load() {
			return ctx.Err()
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
