package clickhouse

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

var lookupFunction = regexp.MustCompile(`^(dict(Get|Has|IsIn)\w*|joinGet\w*)$`)

// lookups returns the calls with which the trial reads a dictionary or a Join table.
func (t trial) lookups() (calls []string) {
	sql := strings.Join(t.verdicts, ", ")
	for _, c := range t.columns() {
		sql += ", " + c.value.String()
	}
	sqltext.Parse(sql).Each(func(e sqltext.Expr) {
		for i, term := range e {
			if term.IsCall() && lookupFunction.MatchString(term.Text) {
				calls = append(calls, e[i:i+2].String())
			}
		}
	})
	return calls
}

// checkLookups returns the error of a dictionary that fails with the code of cause for a row of zeros
// too. A dictionary is loaded when it is first read, and can then fail as a bad value would.
func (l TableState) checkLookups(ctx context.Context, t trial, cause error) error {
	x, ok := errors.AsType[*exception](cause)
	calls := t.lookups()
	if !ok || len(calls) == 0 {
		return nil
	}
	zeros := sqltext.Join(t.columns(), func(c columnDef) string { return "materialize(" + c.filled("") + ") AS " + sqltext.Identifier(c.name) })
	for _, call := range calls {
		params := url.Values{}
		l.release.allowTypes(params, t.columns())
		_, err := l.endpoint.run(ctx, "SELECT "+call+" FROM (SELECT "+zeros+" FROM numbers(1))", params)
		if probe, refused := errors.AsType[*exception](err); err != nil && (!refused || probe.code == x.code) {
			return err
		}
	}
	return nil
}
