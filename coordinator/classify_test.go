package coordinator

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestAConnectionThatBreaksNamesTheNextStep(t *testing.T) {
	err := classify(status.Error(codes.Unavailable, "connection reset by peer"))
	if !errors.Is(err, ErrEtcd) || !strings.Contains(err.Error(), "check --etcd") {
		t.Errorf("got %v", err)
	}
}
