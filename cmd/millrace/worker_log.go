package main

import (
	"io"

	"github.com/hashicorp/go-hclog"
)

func newLog(f *workerFlags, out io.Writer) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: "millrace", Level: hclog.LevelFromString(f.logLevel), JSONFormat: f.logJSON, Output: out})
}
