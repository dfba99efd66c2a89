package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// ErrNoAddress says that the client has no address that it can use.
var ErrNoAddress = fault.Setupf("clickhouse.url must be an address such as http://localhost:8123")

// Login is how ClickHouse identifies the user.
type Login struct {
	User, Password string
	// Certificate makes ClickHouse identify the user by the TLS client certificate. No password is sent.
	Certificate bool
}

// Client holds the addresses of one server or of its replicas, and chooses between them. It is safe for concurrent use.
type Client struct {
	Endpoints []*Endpoint

	sockets *http.Transport
	// preferred is the index of the endpoint that is tried first. It changes only when that endpoint fails.
	preferred atomic.Int32
}

// Open returns a client without contacting any server.
func Open(addresses []string, login Login, tlsConfig *tls.Config) *Client {
	c := &Client{sockets: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: maxIdleConnections,
		// This is below the server's keep_alive_timeout, which is 10 s in older releases. An insert on a
		// connection that the server is closing would get no reply.
		IdleConnTimeout:    8 * time.Second,
		DisableCompression: true,
	}}
	for _, address := range addresses {
		c.Endpoints = append(c.Endpoints, newEndpoint(address, login, c.sockets))
	}
	return c
}

// Close drops the idle connections. Calls that are under way end with their contexts.
func (c *Client) Close() {
	for _, e := range c.Endpoints {
		e.driver.close()
	}
	c.sockets.CloseIdleConnections()
}

// Failover calls do with one endpoint after another, until it succeeds or fails in a way that another replica
// would too.
func (c *Client) Failover(ctx context.Context, do func(*Endpoint) error) error {
	if len(c.Endpoints) == 0 {
		return ErrNoAddress
	}
	var result error
	first := int(c.preferred.Load())
	for i := range c.Endpoints {
		at := (first + i) % len(c.Endpoints)
		err := do(c.Endpoints[at])
		if err == nil {
			c.preferred.Store(int32(at))
			return nil
		}
		replicaMayDoBetter := fault.KindOf(err) == fault.Transient || errors.Is(err, column.ErrNoTable)
		if ctx.Err() != nil || !replicaMayDoBetter {
			return err
		}
		// A table is reported as missing only if it is missing on every replica.
		if result == nil || errors.Is(result, column.ErrNoTable) {
			result = err
		}
	}
	return result
}

// Preferred returns the endpoint that Failover tries first.
func (c *Client) Preferred() *Endpoint { return c.Endpoints[c.preferred.Load()] }

// Prefer makes Failover start at e, which is one of the client's endpoints.
func (c *Client) Prefer(e *Endpoint) { c.preferred.Store(int32(slices.Index(c.Endpoints, e))) }

// Avoid makes Failover start at the next endpoint, if it would have started at e.
func (c *Client) Avoid(e *Endpoint) {
	if at := c.preferred.Load(); c.Endpoints[at] == e {
		c.preferred.CompareAndSwap(at, (at+1)%int32(len(c.Endpoints)))
	}
}
