package replica

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatPause is how long a message of raft's is not repeated. While a controller is away, raft
// complains at every heartbeat.
const repeatPause = 10 * time.Second

// logSink passes raft's messages to slog.
type logSink struct {
	log *slog.Logger

	mu   sync.Mutex
	last map[string]time.Time
}

func raftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&logSink{log: log.With("part", "raft"), last: map[string]time.Time{}})
	return logger
}

func (s *logSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	mapped := slog.LevelDebug
	switch level {
	case hclog.Info:
		mapped = slog.LevelInfo
	case hclog.Warn, hclog.Error:
		mapped = slog.LevelWarn
		if s.repeats(message) {
			return
		}
	}
	s.log.Log(context.Background(), mapped, message, args...)
}

func (s *logSink) repeats(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.last[message]) < repeatPause {
		return true
	}
	s.last[message] = time.Now()
	return false
}
