package main

import (
	"io"
	"slices"

	"github.com/hashicorp/go-hclog"

	"millrace/restapi"
)

func newLog(f *workerFlags, out io.Writer) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{
		Name: "millrace", Level: hclog.LevelFromString(f.logLevel), JSONFormat: f.logJSON, Output: out,
		SubloggerHook: func(log hclog.Logger) hclog.Logger { return discreetLog{log} },
	})
}

// discreetLog keeps what messages hold out of a connector's lines: more people read logs than are admins.
type discreetLog struct{ hclog.Logger }

func (d discreetLog) Log(level hclog.Level, message string, args ...any) {
	args = slices.Clone(args)
	for i, arg := range args {
		if text, ok := arg.(hclog.Quote); ok {
			args[i] = hclog.Quote(restapi.Withhold(string(text)))
		}
	}
	d.Logger.Log(level, message, args...)
}
