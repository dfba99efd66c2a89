package coordinator

import (
	"errors"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestAConnectionThatBreaksNamesTheNextStep(t *testing.T) {
	err := classify(status.Error(codes.Unavailable, "connection reset by peer"))
	if !errors.Is(err, ErrEtcd) || !strings.Contains(err.Error(), "check --etcd") {
		t.Errorf("got %v", err)
	}
}

func TestAMessageThatIsTooLargeIsKnownByItsCode(t *testing.T) {
	for err, want := range map[error]error{
		status.Error(codes.ResourceExhausted, "in other words"):    errPermanent,
		status.Error(codes.Unavailable, "message larger than max"): ErrEtcd,
		rpctypes.ErrTooManyRequests:                                ErrEtcd,
		rpctypes.ErrGRPCRequestTooManyRequests:                     ErrEtcd,
	} {
		if got := classify(err); !errors.Is(got, want) {
			t.Errorf("%v: got %v, want %v", err, got, want)
		}
	}
}
