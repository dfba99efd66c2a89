// Package reload keeps a value that is parsed from files up to date as the files change, so that certificates and
// logins can be rotated without a restart.
package reload

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
)

// maxAge is how long a value is used before its files are read again.
const maxAge = time.Second

type watched[T any] struct {
	flag  string
	paths []string
	parse func(contents [][]byte) (T, error)
	log   hclog.Logger

	mu       sync.Mutex
	lastRead time.Time
	// contents are the files from which value was parsed.
	contents [][]byte
	value    T
	// lastLogged is the last error that was logged, so that the same one is not logged every second.
	lastLogged string
}

// Files parses the given files, and returns a function that gives their latest good value. If they later fail to parse,
// the previous value stays, because a rotation may be only half done. Errors and the log name them by their flag.
func Files[T any](log hclog.Logger, flag string, parse func([][]byte) (T, error), paths ...string) (func() T, error) {
	w := &watched[T]{flag: flag, paths: paths, parse: parse, log: log}
	if err := w.load(); err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return w.current, nil
}

// File is Files for one file.
func File[T any](log hclog.Logger, flag string, parse func([]byte) (T, error), path string) (func() T, error) {
	return Files(log, flag, func(contents [][]byte) (T, error) { return parse(contents[0]) }, path)
}

func (w *watched[T]) current() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.lastRead) < maxAge {
		return w.value
	}
	err := w.load()
	switch {
	case err == nil:
		w.lastLogged = ""
	case err.Error() != w.lastLogged:
		w.lastLogged = err.Error()
		w.log.Error("a changed file cannot be used, so its earlier content stays in force", "flag", w.flag, "error", err)
	}
	return w.value
}

func (w *watched[T]) load() error {
	w.lastRead = time.Now()
	var contents [][]byte
	for _, path := range w.paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		contents = append(contents, content)
	}
	if slices.EqualFunc(contents, w.contents, bytes.Equal) {
		return nil
	}
	value, err := w.parse(contents)
	if err != nil {
		// A wrong encoding explains the failure better than the parser's own error does.
		for i, content := range contents {
			if encodingErr := connectors.CheckText(content); encodingErr != nil {
				return fmt.Errorf("%s: %w", w.paths[i], encodingErr)
			}
		}
		return err
	}
	if w.contents != nil {
		w.log.Info("read a changed file", "flag", w.flag)
	}
	w.contents = contents
	w.value = value
	return nil
}
