package access

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/bcrypt"
)

const (
	// queueTime is how long a password waits for its check.
	queueTime = 5 * time.Second
	// restFactor keeps wrong passwords to a tenth of one core.
	restFactor = 9
)

// The errors of Identify.
var (
	ErrRefused = errors.New("give a valid login, as Basic or Bearer")
	ErrBusy    = errors.New("too many logins are waiting to be checked; try again")
)

// Logins are those of one auth file.
type Logins struct {
	byName, byToken map[string]*entry
	// hashing lets one slow hash run at a time.
	hashing chan struct{}
}

type entry struct {
	Login
	// known is the digest of the secret, once that has been seen. From then on no check is slow.
	known atomic.Pointer[string]
	// turn gives a login one place in the queue, so that a flood on one name shuts out no other.
	turn chan struct{}
}

// Identify returns the login that a request carries.
func (ls *Logins) Identify(r *http.Request) (Login, error) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		if e := ls.byToken[digest(strings.TrimSpace(token))]; e != nil {
			return e.Login, nil
		}
	}
	name, secret, _ := r.BasicAuth()
	e := ls.byName[name]
	if e == nil {
		return Login{}, ErrRefused
	}
	if e.known.Load() == nil {
		if err := ls.learn(r.Context(), e, secret); err != nil {
			return Login{}, err
		}
	}
	if subtle.ConstantTimeCompare([]byte(*e.known.Load()), []byte(digest(secret))) != 1 {
		return Login{}, ErrRefused
	}
	return e.Login, nil
}

// learn returns nil once the entry's secret is known.
func (ls *Logins) learn(ctx context.Context, e *entry, secret string) error {
	ctx, cancel := context.WithTimeout(ctx, queueTime)
	defer cancel()
	if !enter(ctx, e.turn) {
		return ErrBusy
	}
	defer func() { <-e.turn }()
	if e.known.Load() != nil {
		return nil
	}
	if !enter(ctx, ls.hashing) {
		return ErrBusy
	}
	start := time.Now()
	if bcrypt.CompareHashAndPassword([]byte(e.Hash), []byte(secret)) != nil {
		time.AfterFunc(restFactor*time.Since(start), func() { <-ls.hashing })
		return ErrRefused
	}
	<-ls.hashing
	e.known.Store(new(digest(secret)))
	return nil
}

func enter(ctx context.Context, gate chan<- struct{}) bool {
	select {
	case gate <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
