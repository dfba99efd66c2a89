// Package clickhouse inspects tables and inserts blocks so that a resend cannot repeat a row.
//
// A look reads a snapshot of the server's system tables (snapshot.go) and follows the target
// through its views and shards to every table that stores rows (route.go). All else is worked out
// from that: the columns (table.go), what makes a resend unsafe (preflight.go, lineage.go) and the
// witness.
package clickhouse

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/dbname"
)

// Options say how to reach ClickHouse and what to demand of its tables.
type Options struct {
	// URLs are the HTTP addresses of one server, or of replicas of the same tables.
	URLs []string
	// Database is the connector's own. Statements always name a table's database.
	Database       string
	User, Password string
	// CertificateLogin makes ClickHouse know the user by the client certificate in TLS.
	CertificateLogin bool
	TLS              *tls.Config
	// Settings go with each insert. They have passed CheckSetting.
	Settings map[string]string
	// ServerParses says that blocks hold whole messages, not columns that Millrace has encoded.
	ServerParses bool
	// AtLeastOnce accepts tables on which a resend may repeat rows.
	AtLeastOnce bool
	// Prepare lets a look run the ALTERs that preflight asks for.
	Prepare bool
	Servers *Servers
}

// Client is safe for concurrent use.
type Client struct {
	opts      Options
	transport *http.Transport
	endpoints []*endpoint
	// preferred indexes the endpoint that is tried first. It moves only when that one fails.
	preferred atomic.Int32

	mu      sync.Mutex
	targets map[dbname.Table]*target
}

// Open returns a client without contacting any server.
func Open(opts Options) *Client {
	c := &Client{opts: opts, targets: map[dbname.Table]*target{}, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:     opts.TLS,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 16,
		// Under the server's keep_alive_timeout, which is 10 s in older releases: an insert on a
		// connection that the server is closing would be left unanswered.
		IdleConnTimeout:    8 * time.Second,
		DisableCompression: true,
	}}
	for _, address := range opts.URLs {
		c.endpoints = append(c.endpoints, newEndpoint(address, &c.opts, c.transport))
	}
	return c
}

// Close drops the client's idle connections. Calls under way end with their contexts.
func (c *Client) Close() {
	for _, e := range c.endpoints {
		e.closeDriver()
	}
	c.transport.CloseIdleConnections()
}

// Ping checks the login, the version and the settings on the first server that answers.
func (c *Client) Ping(ctx context.Context) error {
	return c.failover(ctx, func(e *endpoint) error {
		// Reading the release costs five times as much. A look notices if it has changed.
		if known := e.release.Load(); known != nil {
			if err := e.trySettings(ctx, known.settings); !hasCode(err, codeUnknownSetting) {
				return err
			}
		}
		_, err := e.readRelease(ctx)
		return err
	})
}

// failover runs do on one endpoint after another, for as long as the next might do better.
func (c *Client) failover(ctx context.Context, do func(*endpoint) error) error {
	if len(c.endpoints) == 0 {
		return errNoAddress
	}
	var result error
	first := int(c.preferred.Load())
	for i := range c.endpoints {
		at := (first + i) % len(c.endpoints)
		err := do(c.endpoints[at])
		if err == nil {
			c.preferred.Store(int32(at))
		}
		if err == nil || ctx.Err() != nil || !isLocalTrouble(err) {
			return err
		}
		// A table is missing only if every replica says so.
		if result == nil || isNoTable(result) {
			result = err
		}
	}
	return result
}

// avoid makes the next look start at the endpoint after e.
func (c *Client) avoid(e *endpoint) {
	if at := c.preferred.Load(); c.endpoints[at] == e {
		c.preferred.CompareAndSwap(at, (at+1)%int32(len(c.endpoints)))
	}
}
