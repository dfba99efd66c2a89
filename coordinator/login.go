package coordinator

import (
	"context"
	"errors"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// Login keeps a user logged in to etcd. The client's own login sends the expired token along when it
// asks for a new one, which etcd 3.4 refuses, and it logs in again for each keep-alive.
type Login struct {
	user, password string
	// token is nil until the next request has logged in.
	token atomic.Pointer[string]
	// loggingIn lets one request log in at a time.
	loggingIn chan struct{}
}

// NewLogin returns a login that is made when it is first needed.
func NewLogin(user, password string) *Login {
	return &Login{user: user, password: password, loggingIn: make(chan struct{}, 1)}
}

// DialOptions make a client use the login. It must be given no user of its own.
func (l *Login) DialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(l.unary), grpc.WithChainStreamInterceptor(l.stream)}
}

// Check logs in, unless that has been done.
func (l *Login) Check(ctx context.Context, conn *grpc.ClientConn) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := l.current(ctx, conn)
	return rpctypes.Error(err)
}

// current returns the token, and logs in if there is none. It is empty if etcd requires no login.
func (l *Login) current(ctx context.Context, conn *grpc.ClientConn) (*string, error) {
	if token := l.token.Load(); token != nil {
		return token, nil
	}
	select {
	case l.loggingIn <- struct{}{}:
		defer func() { <-l.loggingIn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if token := l.token.Load(); token != nil {
		return token, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	login := &etcdserverpb.AuthenticateRequest{Name: l.user, Password: l.password}
	reply, err := etcdserverpb.NewAuthClient(conn).Authenticate(ctx, login, grpc.WaitForReady(true))
	if err != nil && !errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
		return nil, err
	}
	token := new(reply.GetToken())
	l.token.Store(token)
	return token, nil
}

func withToken(ctx context.Context, token *string) context.Context {
	if *token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token)
}

// isStaleToken reports whether a request would succeed with a new token. etcd has then done nothing.
func isStaleToken(err error) bool {
	err = rpctypes.Error(err)
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) ||
		errors.Is(err, rpctypes.ErrUserEmpty)
}

// dropIfStale forgets a token that etcd has rejected, so that the repeat of the request logs in again.
// It returns err.
func (l *Login) dropIfStale(token *string, err error) error {
	if isStaleToken(err) {
		l.token.CompareAndSwap(token, nil)
	}
	return err
}

func (l *Login) unary(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if _, logsIn := request.(*etcdserverpb.AuthenticateRequest); logsIn {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	token, err := l.current(ctx, conn)
	if err != nil {
		return err
	}
	return l.dropIfStale(token, invoke(withToken(ctx, token), method, request, reply, conn, options...))
}

func (l *Login) stream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	token, err := l.current(ctx, conn)
	if err != nil {
		return nil, err
	}
	stream, err := open(withToken(ctx, token), desc, conn, method, options...)
	if err != nil {
		return nil, l.dropIfStale(token, err)
	}
	return loginStream{ClientStream: stream, login: l, token: token}, nil
}

// loginStream notices a stale token in a keep-alive. A watch with a stale token gets no such error:
// etcd cancels it, Watch starts over with a read, and that read logs in again.
type loginStream struct {
	grpc.ClientStream
	login *Login
	token *string
}

func (s loginStream) RecvMsg(message any) error {
	return s.login.dropIfStale(s.token, s.ClientStream.RecvMsg(message))
}
