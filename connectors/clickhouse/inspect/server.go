package inspect

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/transport"
	"millrace/internal/dbname"
)

// Server is one address, with what has been learned about the server or servers behind it.
type Server struct {
	*transport.Endpoint

	opts Options
	// hasReplicas says that the connector has other addresses too.
	hasReplicas bool
	cache       *serverCache
	// preparer is shared by the servers of one client.
	preparer *preparer
}

// serverCacheLife is how long new clients reuse what an earlier one has learned.
const serverCacheLife = time.Minute

// Servers lets clients share what they learn about an address, which takes several times as many queries as reading a
// table. The zero value is ready to use, and nil shares nothing.
type Servers struct {
	mu     sync.Mutex
	caches map[string]*serverCache
}

// serverCache is what is known about one address, for one user with one set of settings.
type serverCache struct {
	created     time.Time
	release     atomic.Pointer[settings.Release]
	single      atomic.Pointer[singleServer]
	lastLookups atomic.Pointer[tableLookups]
}

// tableLookups is what reading one table needed. The next new table is probably of the same kind, so starting with the
// same lookups usually reads it in one query.
type tableLookups struct {
	name    dbname.Table
	lookups catalog.Lookups
}

func (s *Servers) cacheFor(address string, opts Options) *serverCache {
	if s == nil {
		return &serverCache{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.caches, func(_ string, c *serverCache) bool { return time.Since(c.created) > serverCacheLife })
	if s.caches == nil {
		s.caches = map[string]*serverCache{}
	}
	key := fmt.Sprintf("%q %q %q", address, opts.User, opts.Settings)
	if s.caches[key] == nil {
		s.caches[key] = &serverCache{created: time.Now()}
	}
	return s.caches[key]
}

// AtLeastOnce reports whether the connector accepts tables on which a resend may repeat rows.
func (s *Server) AtLeastOnce() bool { return s.opts.AtLeastOnce }

// ReadRelease queries the server's release, and caches it.
func (s *Server) ReadRelease(ctx context.Context) (*settings.Release, error) {
	release, err := settings.ReadRelease(ctx, s.Endpoint, s.opts.Settings)
	if err == nil {
		s.cache.release.Store(release)
	}
	return release, err
}

// CachedRelease returns the release that was read last, or nil.
func (s *Server) CachedRelease() *settings.Release { return s.cache.release.Load() }

// InvalidateRelease makes the next inspection read the release again.
func (s *Server) InvalidateRelease() { s.cache.release.Store(nil) }

// releaseFor returns the release of the given version. It queries the server only if the version has changed.
func (s *Server) releaseFor(ctx context.Context, version string) (*settings.Release, error) {
	if release := s.CachedRelease(); release != nil && release.Version == version {
		return release, nil
	}
	return s.ReadRelease(ctx)
}

// Ping checks the login, the version and the settings on the first server that answers.
func (in *Inspector) Ping(ctx context.Context) error {
	return in.Failover(ctx, func(s *Server) error {
		// Reading the release costs five times as much as trying its settings. Inspect notices if it has changed.
		if release := s.CachedRelease(); release != nil {
			err := settings.Try(ctx, s.Endpoint, release.Insert)
			if !transport.HasCode(err, transport.CodeUnknownSetting) {
				return err
			}
		}
		_, err := s.ReadRelease(ctx)
		return err
	})
}
