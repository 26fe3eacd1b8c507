package directory

import (
	"log/slog"
	"sync"
	"time"
)

// warningPause is the least time between two warnings. An outage fails every lookup.
const warningPause = time.Minute

// outageLog tells the operator when the name service fails, and when it is back.
type outageLog struct {
	log *slog.Logger

	mu       sync.Mutex
	warned   time.Time
	failures int // since the last warning
	down     bool
}

// note records that a lookup failed.
func (o *outageLog) note(key string, cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failures++
	if time.Since(o.warned) < warningPause {
		return
	}
	o.log.Warn("a lookup in the name service failed; while it is down, users whom this controller has not seen cannot submit jobs",
		"key", key, "cause", cause, "failures", o.failures)
	o.warned, o.failures, o.down = time.Now(), 0, true
}

// end records that a lookup has succeeded which failed before.
func (o *outageLog) end(key string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.down {
		o.log.Info("the name service answers again", "key", key)
		o.down = false
	}
}
