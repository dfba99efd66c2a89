package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"millrace/worker/api"
)

// Peers calls the other workers of a cluster. It is safe for concurrent use.
type Peers struct {
	http   *http.Client
	scheme string
}

// NewPeers returns a client that uses no proxy and follows no redirect, so that the cluster's key goes nowhere
// else. If dialTLS is not nil, it calls over TLS.
func NewPeers(dialTLS func(ctx context.Context, network, address string) (net.Conn, error)) *Peers {
	transport := &http.Transport{MaxIdleConnsPerHost: 4, IdleConnTimeout: time.Minute, DialTLSContext: dialTLS}
	p := &Peers{scheme: "http://", http: &http.Client{Transport: transport, CheckRedirect: refuseRedirect}}
	if dialTLS != nil {
		p.scheme = "https://"
	}
	return p
}

// Report returns what a worker is doing.
func (p *Peers) Report(ctx context.Context, to api.Peer, q api.Query) (api.Report, error) {
	return call[api.Report](ctx, p.clientFor(to), http.MethodPost, api.ReportPath, q)
}

// Execute has a worker execute a command.
func (p *Peers) Execute(ctx context.Context, to api.Peer, command api.Command) ([]api.Move, error) {
	return call[[]api.Move](ctx, p.clientFor(to), http.MethodPost, api.CommandPath, command)
}

// SetLogLevel sets a worker's log level.
func (p *Peers) SetLogLevel(ctx context.Context, to api.Peer, level string) error {
	_, err := call[api.Logger](ctx, p.clientFor(to), http.MethodPost, api.LevelPath, api.Logger{Level: level})
	return err
}

func (p *Peers) clientFor(to api.Peer) *Client {
	return &Client{
		url:  p.scheme + to.Address,
		http: p.http,
		setHeaders: func(request *http.Request) {
			request.Header.Set(api.PeerKeyHeader, to.Key)
			request.Header.Set(api.PeerIDHeader, url.QueryEscape(to.ID))
		},
		explain: func(err error) error { return explainPeerError(to, err) },
	}
}

// explainPeerError words an error for a connector's status, or for the caller whose command was forwarded. That
// caller gets the HTTP status that the other worker's address has answered with.
func explainPeerError(to api.Peer, err error) error {
	if noAnswer, ok := errors.AsType[*NoAnswerError](err); ok {
		return fmt.Errorf("no answer from %s: %w", to.Address, noAnswer.Err)
	}
	if notWorker, ok := errors.AsType[*NotWorkerError](err); ok {
		return api.NewHTTPError(notWorker.Code, to.Address+" answers "+notWorker.Status)
	}
	return err
}
