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
	// queueTimeout is how long a password waits for its check.
	queueTimeout = 5 * time.Second
	// cooldownFactor is how many times as long as a failed check took that the next one must wait.
	// So wrong passwords can use a tenth of one core at most.
	cooldownFactor = 9
)

// The errors of Identify.
var (
	ErrRefused = errors.New("give a valid login, as Basic or Bearer")
	ErrBusy    = errors.New("too many logins are waiting to be checked; try again")
)

// Logins holds the logins of one auth file.
type Logins struct {
	byName, byToken map[string]*entry
	// hashing lets one slow hash run at a time.
	hashing chan struct{}
}

type entry struct {
	Login
	// secretDigest is set once a caller has given the right secret. From then on no check needs bcrypt.
	secretDigest atomic.Pointer[string]
	// verifying gives a login one place in the queue for hashing, so that a flood of requests for one
	// name does not lock out the others.
	verifying chan struct{}
}

// Identify returns the login that a request carries.
func (ls *Logins) Identify(r *http.Request) (Login, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		if e := ls.byToken[digest(strings.TrimSpace(token))]; e != nil {
			return e.Login, nil
		}
	}
	name, secret, _ := r.BasicAuth()
	e := ls.byName[name]
	if e == nil {
		return Login{}, ErrRefused
	}
	if e.secretDigest.Load() == nil {
		if err := ls.verifyPassword(r.Context(), e, secret); err != nil {
			return Login{}, err
		}
	}
	if subtle.ConstantTimeCompare([]byte(*e.secretDigest.Load()), []byte(digest(secret))) != 1 {
		return Login{}, ErrRefused
	}
	return e.Login, nil
}

// verifyPassword checks a secret with bcrypt, and sets secretDigest if it is right. It also returns nil if
// another request has set that meanwhile, so the caller must still compare the digests.
func (ls *Logins) verifyPassword(ctx context.Context, e *entry, secret string) error {
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	if !acquire(ctx, e.verifying) {
		return ErrBusy
	}
	defer func() { <-e.verifying }()
	if e.secretDigest.Load() != nil {
		return nil
	}
	if !acquire(ctx, ls.hashing) {
		return ErrBusy
	}
	start := time.Now()
	if bcrypt.CompareHashAndPassword([]byte(e.Hash), []byte(secret)) != nil {
		time.AfterFunc(cooldownFactor*time.Since(start), func() { <-ls.hashing })
		return ErrRefused
	}
	<-ls.hashing
	e.secretDigest.Store(new(digest(secret)))
	return nil
}

func acquire(ctx context.Context, semaphore chan<- struct{}) bool {
	select {
	case semaphore <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
