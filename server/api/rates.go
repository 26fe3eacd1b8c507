package api

import (
	"maps"
	"sync"

	"golang.org/x/time/rate"

	"github.com/quorate/quorate/rpc"
)

// sweepBuckets is the number of buckets past which those that are full, and so hold nothing, are dropped.
const sweepBuckets = 100_000

// rateLimiter keeps one user's loop from taking the leader's time from everyone else.
type rateLimiter struct {
	mu      sync.Mutex
	buckets map[bucket]*rate.Limiter
}

// bucket is whose calls count together. Each compute node's root is a user of its own, so that no
// node can use up what is the administrators'.
type bucket struct {
	uid    uint32
	node   string
	writes bool
	logged bool // it counts the calls that each leave a line in the log
}

func (r *rateLimiter) admit(config *rpc.RateLimitConfig, c *call, writes bool) *rpc.Failure {
	key, perSecond, kind := bucket{uid: c.user.Uid, writes: writes}, config.GetReads(), "reads"
	if writes {
		perSecond, kind = config.GetWrites(), "writes"
	}
	if !c.ownsJobs {
		key.uid, key.node = 0, c.node
	}
	if perSecond == 0 || r.limiter(key, perSecond).Allow() {
		return nil
	}
	return rpc.Problem_PROBLEM_TOO_FREQUENT.Refuse("", "%s is past the rate_limit of %d %s a second", c.user.Name, perSecond, kind)
}

// loggedPerSecond is how often a user who is no administrator may make a call that leaves a line in the leader's log.
const loggedPerSecond = 10

func (r *rateLimiter) admitLogged(c *call) *rpc.Failure {
	if c.admin || r.limiter(bucket{uid: c.user.Uid, logged: true}, loggedPerSecond).Allow() {
		return nil
	}
	return rpc.Problem_PROBLEM_TOO_FREQUENT.Refuse("", "%s may have tokens issued or revoked %d times a second", c.user.Name, loggedPerSecond)
}

func (r *rateLimiter) limiter(key bucket, perSecond uint32) *rate.Limiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	limiter := r.buckets[key]
	if limiter != nil && limiter.Limit() == rate.Limit(perSecond) {
		return limiter
	}
	if r.buckets == nil {
		r.buckets = map[bucket]*rate.Limiter{}
	} else if len(r.buckets) >= sweepBuckets {
		maps.DeleteFunc(r.buckets, func(_ bucket, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
	}
	r.buckets[key] = rate.NewLimiter(rate.Limit(perSecond), 2*int(perSecond))
	return r.buckets[key]
}
