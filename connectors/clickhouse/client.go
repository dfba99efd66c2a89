// Package clickhouse inserts blocks so that a resend cannot repeat a row, and creates and alters tables.
//
// Its Client is also the one way in which the rest of Millrace reaches ClickHouse. It delegates to these packages,
// each of which imports only those before it:
//
//	sqltext    quotes and tokenizes SQL
//	schema     parses a CREATE statement
//	transport  sends statements through clickhouse-go, and classifies errors
//	settings   chooses the settings of an insert, for the server's release
//	dedup      decides from two states of a table whether a resend would be deduplicated
//	catalog    reads the system tables into a graph of the tables that an insert reaches
//	inspect    checks that graph, and caches each table's state
//	throws     rewrites an expression to the conditions under which it throws
//	dryrun     tries a block on a table without writing it
//	offsets    counts rows by their Kafka offsets
//	indoubt    gathers evidence about a block that may have landed
//	overlap    finds other loaders of the same tables
//	query      runs the SELECT of a pipe
package clickhouse

import (
	"crypto/tls"

	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/transport"
)

// Options say how to reach ClickHouse, and what to demand of its tables.
type Options struct {
	// URLs are the HTTP addresses of one server, or of replicas of the same tables.
	URLs []string
	// Database is the connector's own. Millrace's statements always name the database of a table.
	Database       string
	User, Password string
	// CertificateLogin makes ClickHouse identify the user by the TLS client certificate.
	CertificateLogin bool
	TLS              *tls.Config
	// Settings go with each insert. They must have passed CheckSetting.
	Settings map[string]string
	// ServerParses says that blocks hold whole messages, not columns that Millrace has encoded.
	ServerParses bool
	// AtLeastOnce accepts tables on which a resend may repeat rows.
	AtLeastOnce bool
	// Prepare allows running the ALTERs that preflight asks for, and turning on block numbers.
	Prepare bool
	// Log, if set, gets the failures of Prepare that do not stop loading.
	Log func(message string)
	// Servers, if set, shares what is learned about an address with other clients.
	Servers *Servers
}

// Client is safe for concurrent use. It sends nothing unless one of its methods is called.
type Client struct {
	// The Inspector provides Ping, Preflight, Table, Refresh and the Inspect methods.
	*inspect.Inspector

	http     *transport.Client
	database string
	dryRuns  dryrun.Runner
}

// Open returns a client without contacting any server.
func Open(opts Options) *Client {
	login := transport.Login{User: opts.User, Password: opts.Password, Certificate: opts.CertificateLogin}
	client := transport.Open(opts.URLs, login, opts.TLS)
	inspector := inspect.New(client, inspect.Options{
		User:         opts.User,
		Settings:     opts.Settings,
		ServerParses: opts.ServerParses,
		AtLeastOnce:  opts.AtLeastOnce,
		Prepare:      opts.Prepare,
		Log:          opts.Log,
		Servers:      opts.Servers,
	})
	return &Client{Inspector: inspector, http: client, database: opts.Database}
}

// Close drops the client's idle connections. Calls that are under way end with their contexts.
func (c *Client) Close() { c.http.Close() }
