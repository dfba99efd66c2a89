package chtest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"millrace/internal/retry"
)

// cached returns the path of a file or folder in the user's cache, which fetch makes on first use.
func cached(ctx context.Context, name string, fetch func(target string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "millrace")
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	// Test packages start side by side. One fetches, and the others wait for it.
	lock, err := os.Create(filepath.Join(cache, "lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	for syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
			return "", err
		}
	}
	target := filepath.Join(cache, name)
	if _, err := os.Stat(target); err == nil {
		return target, nil
	}
	return target, fetch(target)
}

// newScratch makes an empty folder beside the target, so that a finished download can be renamed into place.
func newScratch(target string) (string, error) {
	scratch := target + ".partial"
	return scratch, errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700))
}
