package transport

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	chgo "github.com/ClickHouse/clickhouse-go/v2"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

// maxURLStatement keeps a request line within the 8 KiB that proxies allow by default.
const maxURLStatement = 4 << 10

// A Fence is called just before the last byte of an insert. If it fails, the byte is not sent and nothing lands.
type Fence = func(context.Context) error

// NoFence lets every insert through.
func NoFence(context.Context) error { return nil }

// Insert is one INSERT request.
type Insert struct {
	Table dbname.Table
	Body  column.Body
	// SortBy names the columns by which the rows are sorted while they are sent. It may be empty.
	SortBy   []string
	Settings url.Values
	Fence    Fence
}

var formatName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Insert sends a block once. sent says that its last byte was released, so it may have landed even if err is set.
// When Insert returns, the fence will not be called and the body will not be read.
func (e *Endpoint) Insert(ctx context.Context, in Insert) (sent bool, err error) {
	body := in.Body
	if !formatName.MatchString(body.Format) {
		return false, fault.Setupf("%q is not the name of a ClickHouse format", body.Format)
	}
	select {
	case e.insertSlots <- struct{}{}:
		defer func() { <-e.insertSlots }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	params := in.Settings
	if e.Compress {
		params = withSetting(params, "decompress", "1")
	}
	statement := insertStatement(in.Table, body.Columns)
	withFormat := statement + " FORMAT " + body.Format
	fitsInURL := len(url.QueryEscape(withFormat)) <= maxURLStatement
	if !fitsInURL {
		body = body.After([]byte(withFormat + "\n"))
	}

	ctx, cancel := context.WithCancel(ctx)
	data := newUpload(ctx, body, in.SortBy, e.Compress, in.Fence)
	if fitsInURL {
		err = e.withDriver(ctx, request{reply: emptyReply}, params, func(ctx context.Context, conn chgo.Conn) error {
			return e.driverError(ctx, conn.InsertFormat(ctx, body.Format, statement, data))
		})
	} else {
		err = e.postWithoutDriver(ctx, params, data)
	}
	cancel()
	sent, fenceErr := data.end()
	switch {
	case fenceErr != nil:
		return false, fenceErr
	case err == nil && !sent:
		return false, fmt.Errorf("%w: it came before the block was sent", ErrBadReply)
	}
	return sent, err
}

// hideFromDriver escapes the characters of a quoted name that the driver would take for a column list or a SETTINGS
// clause. The server reads the escapes as the same characters.
var hideFromDriver = strings.NewReplacer("(", `\x28`, ")", `\x29`, "=", `\x3D`).Replace

func insertStatement(table dbname.Table, columns []column.Def) string {
	statement := "INSERT INTO " + hideFromDriver(sqltext.TableSQL(table))
	if len(columns) == 0 {
		return statement
	}
	names := sqltext.Join(columns, func(d column.Def) string { return sqltext.Identifier(d.Name) })
	return statement + " (" + hideFromDriver(names) + ")"
}

// postWithoutDriver sends an insert whose body begins with its statement, which the driver cannot do.
func (e *Endpoint) postWithoutDriver(ctx context.Context, params url.Values, body io.Reader) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.Address, body)
	if err != nil {
		return ErrNoAddress // The parser's error would quote the address.
	}
	req.URL.RawQuery = params.Encode()
	res, err := request{endpoint: e, reply: emptyReply}.send(req)
	if err != nil {
		return err
	}
	return res.Body.Close()
}
