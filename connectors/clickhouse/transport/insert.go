package transport

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"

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
	// Statement, if set, is an INSERT ... SELECT that reads the block from BlockTable. Table and SortBy are then unused.
	Statement string
}

var formatName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Insert sends a block once. If sent is true, the last byte was released, so the block may have landed even if err is
// set. When Insert returns, the fence will not be called and the body will not be read.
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
	ctx, cancel := context.WithCancel(ctx)
	var data *upload
	if in.Statement == "" {
		var params url.Values
		data, params = e.plainUpload(ctx, in)
		err = e.postInsert(ctx, params, data, "")
	} else {
		form := newBlockForm(in.Statement, in.Settings, body.Parts)
		data = form.upload(ctx, in.Fence)
		err = e.postInsert(ctx, form.params, data, form.contentType)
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

// plainUpload returns the body and the URL's parameters for an INSERT ... FORMAT.
func (e *Endpoint) plainUpload(ctx context.Context, in Insert) (*upload, url.Values) {
	body := in.Body
	params := in.Settings
	if e.Compress {
		params = withSetting(params, "decompress", "1")
	}
	statement := insertStatement(in.Table, body)
	if len(url.QueryEscape(statement)) <= maxURLStatement {
		params = withSetting(params, "query", statement)
	} else {
		body = body.After([]byte(statement + "\n"))
	}
	return newUpload(ctx, body, in.SortBy, e.Compress, in.Fence), params
}

func insertStatement(table dbname.Table, body column.Body) string {
	statement := "INSERT INTO " + sqltext.TableName(table)
	if len(body.Columns) > 0 {
		statement += " (" + sqltext.Join(body.Columns, func(d column.Def) string { return sqltext.Identifier(d.Name) }) + ")"
	}
	return statement + " FORMAT " + body.Format
}

// postInsert does not use the driver. The package comment says why.
func (e *Endpoint) postInsert(ctx context.Context, params url.Values, body io.Reader, contentType string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.Address, body)
	if err != nil {
		return ErrNoAddress // The parser's error would quote the address.
	}
	req.URL.RawQuery = params.Encode()
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	res, err := request{endpoint: e, reply: emptyReply}.send(req)
	if err != nil {
		return err
	}
	return res.Body.Close()
}
