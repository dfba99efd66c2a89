package embedded

import (
	"github.com/hashicorp/go-hclog"
	"go.uber.org/zap/zapcore"
)

// logCore passes etcd's errors to the worker's log. The rest is routine, or advice about servers
// that listen, and shows only at the trace level.
type logCore struct{ log hclog.Logger }

func (c logCore) Enabled(level zapcore.Level) bool {
	return level >= zapcore.ErrorLevel || c.log.IsTrace()
}

func (c logCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

// Write keeps only the error of an entry's fields, because others can quote stored values.
func (c logCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := hclog.Trace
	// On a first start, etcd may fail to update its storage version because its first term is not on disk
	// yet. It tries again by itself, so that is no error for the user.
	if entry.Level >= zapcore.ErrorLevel && entry.Message != "failed to update storage version" {
		level = hclog.Error
	}
	var pairs []any
	for _, field := range fields {
		if field.Type == zapcore.ErrorType {
			pairs = append(pairs, field.Key, field.Interface)
		}
	}
	c.log.Log(level, entry.Message, pairs...)
	return nil
}

func (c logCore) With([]zapcore.Field) zapcore.Core { return c }

func (logCore) Sync() error { return nil }
