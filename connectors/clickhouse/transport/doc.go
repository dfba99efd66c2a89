// Package transport sends statements to ClickHouse over HTTP, and classifies the errors that come back.
//
// # What clickhouse-go does
//
// The driver builds the requests and decodes the results. Catalog queries, audits and dry runs use its Query, DDL
// uses Exec, pipes use QueryFormat, and inserts use InsertFormat. InsertFormat hands its io.Reader to net/http
// unchanged, so an Upload can hold back the last byte for the fence, and the column buffers are not copied.
// PrepareBatch is not used: it boxes and copies every value, and has no place for a fence.
//
// # What this package does itself
//
// The names in brackets are files and functions of clickhouse-go v2.51.0.
//
//   - It checks each reply before the driver sees it (roundtrip.go). The driver takes any HTTP 200 for success, follows
//     redirects, quotes a proxy's error page, which may echo the login, and reads an error code from the text if the
//     header has none [conn_http.go executeRequest; conn_http_errors.go newHTTPError, insertResponseError].
//   - It sets the login and owns the sockets. The driver takes TLS with an empty password for a certificate login, has
//     one login for a pool while each pipe may have its own, and keeps an idle socket for an hour, long after the
//     server has closed it [conn_http.go applyOptionsToRequest, createHTTPRoundTripper].
//   - It answers the driver's greeting without asking the server (driver.go). The driver sends a SELECT on each new
//     connection, and discards a connection after any error, so inserts would cost extra round trips
//     [conn_http.go dialHttp; clickhouse.go release].
//   - It hides the context's deadline from the driver, which would overwrite max_execution_time with it
//     [context.go queryOptions]. That setting bounds how late an insert can land, and how long a pipe can run.
//   - It escapes brackets and "=" in the names of an INSERT, which the driver parses with regular expressions
//     [batch.go extractInsertQueryComponents].
//   - It sends an INSERT without the driver if the statement is too long for a URL. The driver always puts the
//     statement there [conn_http_format.go insertFormat], and proxies refuse long request lines.
//   - It attaches the block to a dry run's query. The driver's external tables would hold three more copies of the
//     block, outside the memory budget [conn_http.go createRequestWithExternalTables].
//   - It compresses inserts with ch-go's LZ4 writer, because InsertFormat ignores the LZ4 option
//     [conn_http_format.go insertFormat].
package transport
