package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTheThrottleOfAPIVersions(t *testing.T) {
	body := kmsg.ApiVersionsResponse{
		Version: 3, ApiKeys: make([]kmsg.ApiVersionsResponseApiKey, 200), ThrottleMillis: 1500,
	}
	response := body.AppendTo(make([]byte, 8))
	if got := apiVersionsThrottle(response); got != 1500*time.Millisecond {
		t.Errorf("got %s", got)
	}
	for _, short := range [][]byte{nil, response[:11], response[:500], []byte(strings.Repeat("\xff", 30))} {
		if got := apiVersionsThrottle(short); got != 0 {
			t.Errorf("got %s from %d bytes", got, len(short))
		}
	}
}
