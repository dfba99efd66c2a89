// Package transport sends statements to ClickHouse over HTTP, and classifies the errors that come back.
//
// # What clickhouse-go does
//
// The driver builds the requests and decodes the results. Catalog queries, audits and dry runs use its Query, DDL
// uses Exec, and pipes use QueryFormat. The names in brackets below are files and functions of clickhouse-go v2.51.0.
//
// # Why inserts do not use it
//
// PrepareBatch boxes and copies every value, and has no place for a fence. InsertFormat takes an io.Reader, which
// could hold back the last byte, but it falls short in three ways:
//
//   - It parses the statement with regular expressions, which misread a quoted name that has a bracket or "=" in it,
//     and take 0.7 ms for 100 columns [batch.go extractInsertQueryComponents].
//   - It always puts the statement in the URL, and proxies refuse the long request line of a wide table
//     [conn_http_format.go insertFormat].
//   - It ignores the LZ4 option [conn_http_format.go insertFormat].
//
// So an insert is one plain HTTP POST (insert.go), compressed with ch-go's LZ4 writer.
//
// # What this package adds to the driver's requests
//
//   - It checks each reply before the driver sees it (roundtrip.go). The driver takes any HTTP 200 for success, follows
//     redirects, quotes a proxy's error page, which may echo the login, and reads an error code from the text if the
//     header has none [conn_http.go executeRequest; conn_http_errors.go newHTTPError, insertResponseError].
//   - It sets the login and owns the sockets. The driver takes TLS with an empty password for a certificate login, has
//     one login for a pool while each pipe may have its own, and keeps an idle socket for an hour, long after the
//     server has closed it [conn_http.go applyOptionsToRequest, createHTTPRoundTripper].
//   - It answers the driver's greeting without asking the server (driver.go). The driver sends a SELECT on each new
//     connection, and discards a connection after any error, so the checks around each insert would cost
//     extra round trips [conn_http.go dialHttp; clickhouse.go release].
//   - It hides the context's deadline from the driver, which would overwrite max_execution_time with it
//     [context.go queryOptions]. That setting bounds how long a pipe can run.
//   - It attaches the block to a dry run's query. The driver's external tables would hold three more copies of the
//     block, outside the memory budget [conn_http.go createRequestWithExternalTables].
package transport
