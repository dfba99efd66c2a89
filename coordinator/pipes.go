package coordinator

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Pipe is a published query.
type Pipe struct {
	// Connector names the connector whose ClickHouse runs the query.
	Connector string `json:"connector"`
	SQL       string `json:"sql"`
	// Defaults holds values as a caller would write them. Nil stands for NULL.
	Defaults map[string]*string `json:"defaults,omitempty"`
	// User, if set, replaces the connector's whole login. Password is as written.
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	// SentTo is a digest of the addresses for which a literal Password was given.
	SentTo string `json:"sent_to,omitempty"`
}

// PutPipe stores a pipe, and reports whether it is new.
func (c *Cluster) PutPipe(ctx context.Context, name string, pipe Pipe) (created bool, err error) {
	reply, err := c.commit(ctx, nil, put(c.stateKey(kindPipe, name), pipe, clientv3.WithPrevKV()), c.bumpRevisionOp())
	return err == nil && reply.Responses[0].GetResponsePut().PrevKv == nil, err
}

// DeletePipe deletes a pipe, and reports whether there was one.
func (c *Cluster) DeletePipe(ctx context.Context, name string) (found bool, err error) {
	reply, err := c.commit(ctx, nil, clientv3.OpDelete(c.stateKey(kindPipe, name)), c.bumpRevisionOp())
	return err == nil && reply.Responses[0].GetResponseDeleteRange().Deleted > 0, err
}
