package restapi

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/gin-gonic/gin"

	"millrace/worker"
	"millrace/worker/api"
)

// Calls between workers carry the cluster's key, which only those who can read etcd know, and the
// id of the worker that they are meant for, since another may have come to have its address.
const (
	reportPath    = "/internal/report"
	orderPath     = "/internal/order"
	levelPath     = "/internal/level"
	peerKeyHeader = "X-Millrace-Key"
	peerIDHeader  = "X-Millrace-Worker"
)

// Peers calls other workers over HTTP.
type Peers struct {
	client *http.Client
	scheme string
}

// NewPeers returns a client that uses no proxy and follows no redirect, so the key goes nowhere
// else. With dialTLS, it calls over TLS.
func NewPeers(dialTLS func(ctx context.Context, network, address string) (net.Conn, error)) *Peers {
	p := &Peers{scheme: "http://", client: &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 4, IdleConnTimeout: time.Minute, DialTLSContext: dialTLS},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if dialTLS != nil {
		p.scheme = "https://"
	}
	return p
}

// Report asks a worker what it is doing.
func (p *Peers) Report(ctx context.Context, to worker.Peer, q worker.Query) (worker.Report, error) {
	return call[worker.Report](ctx, p, to, reportPath, q)
}

// Obey has a worker carry out an order.
func (p *Peers) Obey(ctx context.Context, to worker.Peer, o worker.Order) ([]worker.Move, error) {
	return call[[]worker.Move](ctx, p, to, orderPath, o)
}

func call[Out, In any](ctx context.Context, p *Peers, to worker.Peer, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.scheme+to.Address+path, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	request.Header.Set(peerKeyHeader, to.Key)
	request.Header.Set(peerIDHeader, url.QueryEscape(to.ID))
	response, err := p.client.Do(request)
	if err != nil {
		return out, fmt.Errorf("no answer from %s: %w", to.Address, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return out, json.NewDecoder(response.Body).Decode(&out)
	}
	refusal := &errorBody{response.StatusCode, to.Address + " answers " + response.Status}
	_ = json.NewDecoder(response.Body).Decode(refusal)
	return out, refusal
}

// checkPeer refuses a call that is not from a worker of this cluster, or not meant for this one.
func (s *server) checkPeer(c *gin.Context) error {
	state, _ := s.Worker.Cluster().State()
	if !state.Known() || subtle.ConstantTimeCompare([]byte(c.GetHeader(peerKeyHeader)), []byte(state.Identity.PeerKey)) != 1 {
		return &errorBody{http.StatusForbidden, "this route is for the workers of one cluster"}
	}
	if c.GetHeader(peerIDHeader) != url.QueryEscape(s.Worker.ID) {
		return api.Errorf(api.Unavailable, "worker %s answers at that address; give each worker its own --advertise", s.Worker.ID)
	}
	return nil
}

func (s *server) peerReport(c *gin.Context) error {
	q, err := readJSON[worker.Query](c)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, s.Worker.Report(q), nil)
}

func (s *server) peerOrder(c *gin.Context) error {
	o, err := readJSON[worker.Order](c)
	if err != nil {
		return err
	}
	moves, err := s.Worker.Obey(c.Request.Context(), o)
	return reply(c, http.StatusOK, moves, err)
}
