package api

import (
	"cmp"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// dailyHistoryMiB is the default of daily_history_per_user.
const dailyHistoryMiB = 1 << 10

// checkHistoryQuota refuses a new job, or a change to a large one, while the caller's jobs have added their quota to the history
// today. Only the leader asks, before anything is logged, so every controller stores the same and no record is cut.
// At cluster version 1 the history shares nothing between jobs, and the quota cannot be raised, so there is none.
func (s *Server) checkHistoryQuota(view *fsm.State, c *call) *rpc.Failure {
	return s.checkHistoryQuotaOf(view, c.user)
}

// checkHistoryQuotaOf is checkHistoryQuota for a job that no call submits.
func (s *Server) checkHistoryQuotaOf(view *fsm.State, user *rpc.User) *rpc.Failure {
	quota := cmp.Or(view.Config().GetDailyHistoryPerUser(), dailyHistoryMiB)
	used := s.history.Growth(user.Uid, time.Now()) >> 20
	if used < quota || view.AtVersion1() {
		return nil
	}
	return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("", "the jobs of %s have added %d MiB to the history today, and daily_history_per_user allows %d MiB; "+
		"the count begins again at 00:00 UTC", user.Name, used, quota)
}
