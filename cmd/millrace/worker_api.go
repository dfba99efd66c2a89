package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/restapi"
	"millrace/restapi/access"
	"millrace/restapi/connections"
)

// endpoint is a worker's listener, with what guards it.
type endpoint struct {
	listener net.Listener
	limiter  *connections.Limiter
	// logins is nil without --auth-file.
	logins  func() *access.Logins
	peers   *restapi.Peers
	handler atomic.Pointer[http.Handler]
}

// listen gives connections and requests so many bytes of memory.
func listen(f *workerFlags, memory int64, log hclog.Logger) (*endpoint, error) {
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil {
		return nil, fmt.Errorf("--listen %q is not HOST:PORT: %w", f.listen, err)
	}
	if !address.IP.IsLoopback() && !f.noAuth && f.authFile == "" {
		return nil, fmt.Errorf("--listen %s is open to other machines, and whoever reaches the API controls the cluster; "+
			"add --auth-file (see `millrace new-login`), or --no-auth if the network keeps others out", f.listen)
	}
	e := &endpoint{limiter: connections.NewLimiter(memory), peers: restapi.NewPeers(nil)}
	if f.authFile != "" {
		e.logins, err = follow(log, "--auth-file", func(texts [][]byte) (*access.Logins, error) { return access.Parse(texts[0]) }, f.authFile)
	}
	files, tlsErr := followTLS(log, "--tls", f.tlsCert, f.tlsKey, f.tlsCA)
	if err = errors.Join(err, tlsErr); err != nil {
		return nil, err
	}
	if e.listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	e.listener = e.limiter.Listen(e.listener)
	if f.tlsCert != "" {
		e.listener, e.peers = tls.NewListener(e.listener, files.server()), restapi.NewPeers(files.dialPeer)
	}
	return e, nil
}

// serve answers probes at once, and the rest after open. It calls failed if the listener breaks.
func (e *endpoint) serve(log hclog.Logger, failed func()) (shutdown func() error) {
	e.open(http.HandlerFunc(restapi.Starting))
	server := e.limiter.Server(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*e.handler.Load()).ServeHTTP(w, r) }))
	server.ErrorLog = log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(e.listener)
		failed()
	}()
	return func() error {
		closing, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(closing)
		if err := <-served; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
}

func (e *endpoint) open(handler http.Handler) { e.handler.Store(&handler) }
