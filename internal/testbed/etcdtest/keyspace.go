package etcdtest

import (
	"os"
	"regexp"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/internal/testbed"
)

var leasedKey = regexp.MustCompile(`/(leader|members|owners)/`)

// Load stores a file whose lines each hold a key, a space and its value, and returns those. The
// keys that live under a worker's lease are given one.
func Load(t testing.TB, etcd *clientv3.Client, file string) (map[string]string, clientv3.LeaseID) {
	t.Helper()
	text, err := os.ReadFile(file)
	testbed.Must(t, err)
	lease, err := etcd.Grant(t.Context(), 3600)
	testbed.Must(t, err)
	values := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		var options []clientv3.OpOption
		if leasedKey.MatchString(key) {
			options = append(options, clientv3.WithLease(lease.ID))
		}
		_, err := etcd.Put(t.Context(), key, value, options...)
		testbed.Must(t, err)
		values[key] = value
	}
	return values, lease.ID
}
