package transform_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/format/formats"
	"millrace/connectors/mapping"
	"millrace/internal/testbed"
)

// The test goes through a Mapper, which tells Program.Check what the format and the envelope give.
func TestAnEditThatCanNeverApplyIsRefused(t *testing.T) {
	csv := mapping.Options{Format: "csv", FormatOptions: mapping.FormatOptions{Columns: []string{"id", "Email"}}}
	proto := mapping.Options{Format: "protobuf", FormatOptions: mapping.FormatOptions{
		Schema: `syntax = "proto3"; message T { message H { string no = 1; } H head = 1; }`, Message: "T",
	}}
	for _, c := range []struct {
		options     mapping.Options
		edits, want string
	}{
		{edits: "drop user.*", want: "wildcards"},
		{edits: "mask $..email", want: "wildcards"},
		{edits: "drop 'email'", want: "double quotes"},
		{edits: "drop /user/email", want: "neither a name"},
		{edits: "drop items[].email", want: "neither a name"},
		{edits: `drop ["a","b"]`, want: "without brackets"},
		{edits: "drop a;b", want: "plain spaces"},
		{edits: "drop a\u00a0b", want: "plain spaces"},
		{options: mapping.Options{Envelope: formats.EnvelopeDebezium}, edits: "mask after.email", want: "start at the row"},
		{options: mapping.Options{Envelope: formats.EnvelopeDebezium}, edits: "mask $['after'].email payload.email"},
		{options: mapping.Options{Envelope: formats.EnvelopeDebezium}, edits: "mask _deleted", want: "live row"},
		{edits: "mask _key", want: "filled from the record"},
		{edits: "flatten _; drop context.ip", want: "write context_ip"},
		{edits: "rename email mail; mask email", want: `reshape.1 has renamed it to "mail"`},
		{edits: "drop user; keep user.id", want: "reshape.1 has dropped it"},
		{edits: "wrap line; drop email", want: "only the fields line"},
		{options: csv, edits: "drop emial", want: "only the fields id, Email"},
		{options: proto, edits: "drop tail.no", want: "only the fields head"},
		{options: csv, edits: "set part partition; mask email part"},
		{options: proto, edits: "drop head_no head.no"},
		{edits: "flatten .; drop context.ip $.a[:].b"},
		{edits: "rename a b b a; drop a"},
	} {
		c.options.Reshape = numbered(c.edits)
		mapper, err := mapping.New(c.options)
		testbed.Must(t, err)
		err = errors.Join(mapper.CheckReshape()...)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.edits, err, c.want)
		}
	}
}
