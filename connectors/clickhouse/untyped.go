package clickhouse

import (
	"context"

	"millrace/connectors/column"
)

// withoutHeader turns column.RowWise into RowBinaryWithDefaults, for servers that lack it.
func withoutHeader(body column.Body) column.Body {
	body.Format, body.Parts = "RowBinaryWithDefaults", body.Parts[1:]
	return body
}

// whileUnchanged makes the fence check the columns too, since the server cannot without a header.
func (c *Client) whileUnchanged(look TableState, fence func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		now, err := c.InspectNow(ctx, look.Table.Name)
		if err != nil {
			return err
		}
		if now.Table != look.Table || now.endpoint != look.endpoint {
			return ErrChanged
		}
		return fence(ctx)
	}
}
