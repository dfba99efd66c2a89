package main

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"slices"
	"strings"

	"millrace/internal/bench/workload"
	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
)

// closers are called in reverse order.
type closers []func()

func (c *closers) add(closer func()) { *c = append(*c, closer) }

func (c *closers) close() {
	for _, closer := range slices.Backward(*c) {
		closer()
	}
}

// A network connects a worker to the servers through proxies. It has a broker of its own, because a broker tells its
// clients which address to connect to, and an etcd outside the worker.
type network struct {
	closers
	broker      *kafkatest.Broker
	kafka, etcd string
	// config holds the connector's keys for connecting through the proxies.
	config map[string]string
}

// startNetwork starts a network. The caller must close it even if there is an error.
func startNetwork(ctx context.Context, b *bench, shape workload.Network) (*network, error) {
	n := &network{config: map[string]string{}}
	if b.kafka != "" {
		return n, errors.New("only kfake can be put behind a proxy: leave out --kafka")
	}
	scheme, secure := "http://", (*tls.Config)(nil)
	if shape.TLS {
		certSource := httptest.NewTLSServer(nil) // Only its certificate for loopback is used.
		certSource.Close()
		ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certSource.Certificate().Raw}))
		scheme, secure, n.config["kafka.tls.ca"], n.config["clickhouse.tls.ca"] = "https://", certSource.TLS, ca, ca
	}
	etcd, err := etcdtest.Start(ctx, 1)
	if err != nil {
		return n, err
	}
	n.add(etcd.Members[0].Close)
	brokerAddr, err := testbed.FreeAddr()
	proxy := func(target string, config *tls.Config) string {
		p, proxyErr := testbed.StartProxy(target, config)
		if err = errors.Join(err, proxyErr); proxyErr != nil {
			return ""
		}
		n.add(p.Close)
		p.Delay(shape.RoundTrip / 2)
		return p.Addr
	}
	n.kafka, n.etcd = proxy(brokerAddr, secure), "http://"+proxy(etcd.Members[0].Addr, nil)
	n.config["clickhouse.url"] = scheme + proxy(strings.TrimPrefix(b.server.URL, "http://"), secure)
	if err != nil {
		return n, err
	}
	if n.broker, err = kafkatest.StartBrokerBehind(ctx, brokerAddr, n.kafka); err == nil {
		n.add(n.broker.Close)
	}
	return n, err
}
