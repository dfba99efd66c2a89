package transport

import (
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func (d *lazyDriver) isOpen() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.conn != nil
}

// usedClient returns a client whose driver is open.
func usedClient(t *testing.T) *Client {
	client := Open([]string{chtest.Shared(t).URL}, Login{}, nil)
	testbed.Must(t, client.Endpoints[0].Exec(t.Context(), "SELECT 1", nil))
	if !client.Endpoints[0].driver.isOpen() {
		t.Fatal("the driver is not kept between calls")
	}
	return client
}

func TestACallAfterCloseLeavesNoDriverOpen(t *testing.T) {
	client := usedClient(t)
	client.Close()
	defer client.Close()
	testbed.Must(t, client.Endpoints[0].Exec(t.Context(), "SELECT 1", nil))
	if client.Endpoints[0].driver.isOpen() {
		t.Error("the driver is open")
	}
}
