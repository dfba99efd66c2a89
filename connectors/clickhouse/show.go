package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
)

// Show returns a block's rows as the table would store them, each as a JSON object, and writes
// nothing. The block must have passed DryRun.
func (c *Client) Show(ctx context.Context, look TableState, body column.Body) ([]json.RawMessage, error) {
	root := look.survey.root
	trial := newTrial(body, []*node{root})
	stored := slices.DeleteFunc(slices.Clone(root.columns), func(c columnDef) bool { return c.kind == "ALIAS" || c.kind == "EPHEMERAL" })
	values := sqltext.Join(stored, func(c columnDef) string { return "ifNull(toJSONString(" + sqltext.Identifier(c.name) + "), 'null')" })
	query := look.newBlockQuery(trial, func(rows string) string {
		return fmt.Sprintf("SELECT CAST([%s], 'Array(String)') FROM %s "+
			"SETTINGS output_format_json_quote_denormals = 1, output_format_json_quote_64bit_integers = 0", values, rows)
	}, body)
	rows, err := query.run(ctx, body)
	if err != nil {
		return nil, err
	}
	shown := make([]json.RawMessage, len(rows))
	for i, row := range rows {
		if len(row) != len(stored) {
			return nil, errBadReply
		}
		for k, value := range row {
			name, _ := json.Marshal(stored[k].name)
			row[k] = string(name) + ":" + strings.ToValidUTF8(value, "\uFFFD")
		}
		shown[i] = json.RawMessage("{" + strings.Join(row, ",") + "}")
	}
	return shown, nil
}
