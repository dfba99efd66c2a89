package transport

import (
	"net"
	"net/http"
	"net/url"
)

const (
	maxIdleConnections = 16
	// maxInserts bounds the inserts under way through one address. The memory budget is usually reached first.
	maxInserts = 256
)

// Endpoint is one address. A load balancer may hide several servers behind it.
type Endpoint struct {
	Address string
	// Compress makes inserts use LZ4. It is off for loopback addresses, where it would only cost both sides CPU.
	Compress bool

	login   Login
	sockets *http.Transport
	driver  *lazyDriver
	// insertSlots holds one element for each insert under way.
	insertSlots chan struct{}
}

func newEndpoint(address string, login Login, sockets *http.Transport) *Endpoint {
	e := &Endpoint{
		Address:     address,
		login:       login,
		sockets:     sockets,
		driver:      &lazyDriver{address: address},
		insertSlots: make(chan struct{}, maxInserts),
	}
	if u, err := url.Parse(address); err == nil {
		e.Compress = u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
	}
	return e
}

// WithLogin returns an endpoint for the same address that logs in as another user.
func (e *Endpoint) WithLogin(login Login) *Endpoint {
	other := *e
	other.login = login
	return &other
}

// WithoutKeepAlive returns an endpoint for the same address that opens a new connection for each request, so that
// a load balancer chooses a server each time.
func (e *Endpoint) WithoutKeepAlive() *Endpoint {
	other := *e
	other.sockets = e.sockets.Clone()
	other.sockets.DisableKeepAlives = true
	return &other
}

// CloseIdleConnections makes the next request open a new connection.
func (e *Endpoint) CloseIdleConnections() { e.sockets.CloseIdleConnections() }
