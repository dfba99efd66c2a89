package fault

import (
	"errors"
	"fmt"
	"testing"
)

func TestPublicWithholdsPayloadAndNothingElse(t *testing.T) {
	bad := &Error{Kind: BadRecord, Column: "id", Err: errors.New(`"secret" is not a number`)}
	exception := &Payload{Safe: "Code: 6.", Err: errors.New("Code: 6. Cannot parse 'secret'")}
	const restored = "group g is at offset 7 of topic t partition 0: etcd was restored. Code: 6. column \"x\": stop it"
	for _, c := range []struct {
		err  error
		want string
	}{
		{Setupf(restored), restored},
		{fmt.Errorf("offset 7: %w", errors.New("connection refused")), "offset 7: connection refused"},
		{Badf("secret"), Withheld},
		{Errorf("offset %d: %w. Skip it", 7, bad), `offset 7: column "id": ` + Withheld + ". Skip it"},
		{Setupf("schema 3 does not fit (%v)", bad), `schema 3 does not fit (column "id": ` + Withheld + ")"},
		{
			Setupf("%w; fix the view", Errorf("ClickHouse at a: %w", exception)),
			"ClickHouse at a: Code: 6. " + Withheld + "; fix the view",
		},
		{fmt.Errorf("in the key: %w", exception), "Code: 6. " + Withheld},
		{errors.Join(errors.New("refused"), exception), "refused\nCode: 6. " + Withheld},
	} {
		if got := Public(c.err); got != c.want {
			t.Errorf("%v\n got %s\nwant %s", c.err, got, c.want)
		}
	}
}
