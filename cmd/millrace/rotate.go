package main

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

// rereadTime is how old the reading of a certificate or of the auth file may be.
const rereadTime = time.Second

// rotating holds what some files say, and follows them as they change.
type rotating[T any] struct {
	flag  string
	paths []string
	parse func(texts [][]byte) (T, error)
	log   hclog.Logger

	mu    sync.Mutex
	read  time.Time
	texts [][]byte
	value T
	said  string
}

// follow returns a function that gives the files' latest good value. Files that do not parse may be
// halfway through a rotation, so the value before stays.
func follow[T any](log hclog.Logger, flag string, parse func([][]byte) (T, error), paths ...string) (func() T, error) {
	r := &rotating[T]{flag: flag, paths: paths, parse: parse, log: log}
	if err := r.load(); err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return r.current, nil
}

func (r *rotating[T]) current() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.read) < rereadTime {
		return r.value
	}
	if err := r.load(); err == nil {
		r.said = ""
	} else if err.Error() != r.said {
		r.said = err.Error()
		r.log.Error("a changed file cannot be used, so its earlier content stays in force", "flag", r.flag, "error", err)
	}
	return r.value
}

func (r *rotating[T]) load() (err error) {
	r.read = time.Now()
	texts := make([][]byte, len(r.paths))
	for i, path := range r.paths {
		if texts[i], err = os.ReadFile(path); err != nil {
			return err
		}
	}
	if slices.EqualFunc(texts, r.texts, bytes.Equal) {
		return nil
	}
	value, err := r.parse(texts)
	if err != nil {
		for i, text := range texts {
			if cause := connectors.CheckText(text); cause != nil {
				return fmt.Errorf("%s: %w", r.paths[i], cause)
			}
		}
		return err
	}
	if r.texts != nil {
		r.log.Info("read a changed file", "flag", r.flag)
	}
	r.texts, r.value = texts, value
	return nil
}
