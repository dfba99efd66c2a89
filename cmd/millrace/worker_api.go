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

	"millrace/internal/reload"
	"millrace/internal/tlsfiles"
	"millrace/restapi"
	"millrace/restapi/access"
	"millrace/restapi/client"
	"millrace/restapi/connections"
)

// apiServer is a worker's HTTP listener, with its limits, its logins and its client for other workers.
type apiServer struct {
	listener net.Listener
	limiter  *connections.Limiter
	// logins is nil without --auth-file.
	logins  func() *access.Logins
	peers   *client.Peers
	handler atomic.Pointer[http.Handler]
}

// listen opens the API's port. Connections and requests together may use the given bytes of memory.
func listen(f *workerFlags, memory int64, log hclog.Logger) (*apiServer, error) {
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil {
		return nil, fmt.Errorf("--listen %q is not HOST:PORT: %w", f.listen, err)
	}
	if !address.IP.IsLoopback() && !f.noAuth && f.authFile == "" {
		return nil, fmt.Errorf("--listen %s is open to other machines, and whoever reaches the API controls the cluster; "+
			"add --auth-file (see `millrace new-login`), or --no-auth if the network keeps others out", f.listen)
	}
	s := &apiServer{limiter: connections.NewLimiter(memory), peers: client.NewPeers(nil)}
	var loginsErr error
	if f.authFile != "" {
		s.logins, loginsErr = reload.File(log, "--auth-file", access.Parse, f.authFile)
	}
	files, tlsErr := tlsfiles.Load(log, "--tls", tlsfiles.Paths{Cert: f.tlsCert, Key: f.tlsKey, CA: f.tlsCA})
	if err := errors.Join(loginsErr, tlsErr); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.listener = s.limiter.Listen(listener)
	if f.tlsCert != "" {
		s.listener = tls.NewListener(s.listener, files.ServerConfig())
		s.peers = client.NewPeers(files.DialPeer)
	}
	return s, nil
}

// serve answers probes at once, and other requests after setHandler. It calls failed if the listener breaks.
func (s *apiServer) serve(log hclog.Logger, failed func()) (shutdown func() error) {
	s.setHandler(http.HandlerFunc(restapi.Starting))
	server := s.limiter.Server(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*s.handler.Load()).ServeHTTP(w, r)
	}))
	server.ErrorLog = log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(s.listener)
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

func (s *apiServer) setHandler(handler http.Handler) { s.handler.Store(&handler) }
