package certs

import (
	"context"
	"log/slog"

	"go.uber.org/zap/zapcore"
)

// slogCore passes certmagic's warnings and errors to the gateway's log, and drops
// its narration of routine steps.
type slogCore struct{ log *slog.Logger }

func (slogCore) Enabled(level zapcore.Level) bool { return level >= zapcore.WarnLevel }

func (slogCore) Sync() error { return nil }

func (c slogCore) With(fields []zapcore.Field) zapcore.Core { return slogCore{c.with(fields)} }

func (c slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c slogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := slog.LevelError
	if entry.Level == zapcore.WarnLevel {
		level = slog.LevelWarn
	}
	c.with(fields).Log(context.Background(), level, entry.Message)
	return nil
}

func (c slogCore) with(fields []zapcore.Field) *slog.Logger {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(values)
	}
	log := c.log
	for key, value := range values.Fields {
		log = log.With(key, value)
	}
	return log
}
