package slurmjson

import (
	"math"
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// StatisticsResponse is the answer of sdiag.
type StatisticsResponse struct {
	Statistics Statistics `json:"statistics"`
	Envelope
}

// Statistics is the leader's work. Times that are not a Number are in microseconds. Each pass of the scheduler also backfills, so
// the main scheduler and the backfill scheduler have the same figures.
type Statistics struct {
	PartsPacked         int32  `json:"parts_packed"`
	RequestTime         Number `json:"req_time"`
	RequestTimeStart    Number `json:"req_time_start"`
	ServerThreadCount   int32  `json:"server_thread_count"`
	AgentQueueSize      int32  `json:"agent_queue_size"` // nodes fetch their own work
	AgentCount          int32  `json:"agent_count"`
	AgentThreadCount    int32  `json:"agent_thread_count"`
	DBDAgentQueueSize   int32  `json:"dbd_agent_queue_size"`
	GettimeofdayLatency int32  `json:"gettimeofday_latency"`

	CycleMax       int32 `json:"schedule_cycle_max"`
	CycleLast      int32 `json:"schedule_cycle_last"`
	CycleSum       int64 `json:"schedule_cycle_sum"`
	CycleTotal     int32 `json:"schedule_cycle_total"`
	CycleMean      int64 `json:"schedule_cycle_mean"`
	CycleMeanDepth int64 `json:"schedule_cycle_mean_depth"`
	CyclePerMinute int64 `json:"schedule_cycle_per_minute"`
	CycleDepth     int32 `json:"schedule_cycle_depth"`
	Exit           struct {
		EndJobQueue       int32 `json:"end_job_queue"`
		DefaultQueueDepth int32 `json:"default_queue_depth"`
		MaxJobStart       int32 `json:"max_job_start"`
		MaxRPCCount       int32 `json:"max_rpc_cnt"`
		MaxSchedTime      int32 `json:"max_sched_time"`
		Licenses          int32 `json:"licenses"`
	} `json:"schedule_exit"`
	QueueLength int32 `json:"schedule_queue_length"`

	JobsSubmitted int32  `json:"jobs_submitted"`
	JobsStarted   int32  `json:"jobs_started"`
	JobsCompleted int32  `json:"jobs_completed"`
	JobsCanceled  int32  `json:"jobs_canceled"`
	JobsFailed    int32  `json:"jobs_failed"`
	JobsPending   int32  `json:"jobs_pending"`
	JobsRunning   int32  `json:"jobs_running"`
	JobStatesTime Number `json:"job_states_ts"`

	BackfillStatistics

	CallsByType        []CallsOfType `json:"rpcs_by_message_type"`
	CallsByUser        []CallsOfUser `json:"rpcs_by_user"`
	PendingCalls       []struct{}    `json:"pending_rpcs"`
	PendingCallsByHost []struct{}    `json:"pending_rpcs_by_hostlist"`
}

// BackfillStatistics is the part of Statistics that Slurm has for its backfill scheduler.
type BackfillStatistics struct {
	BackfilledJobs       int32 `json:"bf_backfilled_jobs"`
	LastBackfilledJobs   int32 `json:"bf_last_backfilled_jobs"`
	BackfilledHetJobs    int32 `json:"bf_backfilled_het_jobs"`
	BackfillCycles       int32 `json:"bf_cycle_counter"`
	BackfillCycleMean    int64 `json:"bf_cycle_mean"`
	BackfillDepthMean    int64 `json:"bf_depth_mean"`
	BackfillDepthMeanTry int64 `json:"bf_depth_mean_try"`
	BackfillCycleSum     int64 `json:"bf_cycle_sum"`
	BackfillCycleLast    int32 `json:"bf_cycle_last"`
	BackfillCycleMax     int32 `json:"bf_cycle_max"`
	BackfillExit         struct {
		EndJobQueue   int32 `json:"end_job_queue"`
		MaxJobStart   int32 `json:"bf_max_job_start"`
		MaxJobTest    int32 `json:"bf_max_job_test"`
		MaxTime       int32 `json:"bf_max_time"`
		NodeSpaceSize int32 `json:"bf_node_space_size"`
		StateChanged  int32 `json:"state_changed"`
	} `json:"bf_exit"`
	BackfillLastDepth     int32  `json:"bf_last_depth"`
	BackfillLastDepthTry  int32  `json:"bf_last_depth_try"`
	BackfillDepthSum      int32  `json:"bf_depth_sum"`
	BackfillDepthTrySum   int32  `json:"bf_depth_try_sum"`
	BackfillQueueLength   int32  `json:"bf_queue_len"`
	BackfillQueueMean     int64  `json:"bf_queue_len_mean"`
	BackfillQueueSum      int32  `json:"bf_queue_len_sum"`
	BackfillTableSize     int32  `json:"bf_table_size"`
	BackfillTableSizeSum  int32  `json:"bf_table_size_sum"`
	BackfillTableSizeMean int64  `json:"bf_table_size_mean"`
	BackfillLastCycleTime Number `json:"bf_when_last_cycle"`
	BackfillActive        bool   `json:"bf_active"`
}

// CallsOfType counts the calls of one method.
type CallsOfType struct {
	TypeID      int32  `json:"type_id"`
	MessageType string `json:"message_type"`
	Count       int32  `json:"count"`
	Queued      int32  `json:"queued"`
	Dropped     int64  `json:"dropped"`
	CycleLast   int32  `json:"cycle_last"`
	CycleMax    int32  `json:"cycle_max"`
	TotalTime   int64  `json:"total_time"`
	AverageTime Number `json:"average_time"`
}

// CallsOfUser counts the calls of one user.
type CallsOfUser struct {
	UserID      uint32 `json:"user_id"`
	User        string `json:"user"`
	Count       int32  `json:"count"`
	TotalTime   int64  `json:"total_time"`
	AverageTime Number `json:"average_time"`
}

// saturated returns a count as far as 32 bits hold it, since a generated client refuses a whole answer for one that is larger.
func saturated[N int64 | uint64 | uint32](n N) int32 { return int32(min(n, math.MaxInt32)) }

// Statistics returns the leader's counts.
func (e *Encoder) Statistics(r *rpc.GetStatisticsResponse) *StatisticsResponse {
	passes := int64(max(r.GetPasses(), 1))
	seconds := max(r.GetNow().AsTime().Sub(r.GetStartTime().AsTime())/time.Second, 1)
	s := Statistics{
		PartsPacked: 1, RequestTime: Time(r.GetNow()), RequestTimeStart: Time(r.GetStartTime()),
		ServerThreadCount: saturated(r.GetCallsInFlight()), DBDAgentQueueSize: saturated(r.GetHistoryBacklog()),

		CycleMax: saturated(r.GetLongestPass().AsDuration().Microseconds()), CycleLast: saturated(r.GetLastPass().AsDuration().Microseconds()),
		CycleSum: r.GetTotalPassTime().AsDuration().Microseconds(), CycleTotal: saturated(r.GetPasses()),
		CycleMeanDepth: int64(r.GetGroupsConsidered()) / passes, CyclePerMinute: int64(r.GetPasses()) * 60 / int64(seconds),
		CycleDepth: saturated(r.GetGroupsConsidered()), QueueLength: saturated(r.GetLastGroups()),

		JobsSubmitted: saturated(r.GetJobsSubmitted()), JobsStarted: saturated(r.GetStarted()), JobsCompleted: saturated(r.GetJobsCompleted()),
		JobsCanceled: saturated(r.GetJobsCancelled()), JobsFailed: saturated(r.GetJobsFailed()),
		JobsPending: saturated(r.GetJobsPending()), JobsRunning: saturated(r.GetJobsRunning()), JobStatesTime: Time(r.GetNow()),
	}
	s.CycleMean = s.CycleSum / passes
	s.BackfillStatistics = BackfillStatistics{
		BackfilledJobs: saturated(r.GetBackfilledInTerm()), LastBackfilledJobs: saturated(r.GetBackfilled()),
		BackfillCycles: s.CycleTotal, BackfillCycleMean: s.CycleMean, BackfillCycleSum: s.CycleSum, BackfillCycleLast: s.CycleLast, BackfillCycleMax: s.CycleMax,
		BackfillDepthMean: s.CycleMeanDepth, BackfillDepthMeanTry: s.CycleMeanDepth, BackfillQueueMean: s.CycleMeanDepth,
		BackfillLastDepth: s.QueueLength, BackfillLastDepthTry: s.QueueLength, BackfillQueueLength: s.QueueLength,
		BackfillDepthSum: s.CycleDepth, BackfillDepthTrySum: s.CycleDepth, BackfillQueueSum: s.CycleDepth,
		BackfillLastCycleTime: Time(r.GetLastPassTime()),
	}
	s.CallsByType = view.Each(r.GetCallsByMethod(), func(c *rpc.CallCount) CallsOfType {
		total, average := callTimes(c)
		return CallsOfType{TypeID: saturated(c.GetId()), MessageType: c.GetName(), Count: saturated(c.GetCount()), TotalTime: total, AverageTime: average}
	})
	s.CallsByUser = view.Each(r.GetCallsByUser(), func(c *rpc.CallCount) CallsOfUser {
		total, average := callTimes(c)
		return CallsOfUser{UserID: c.GetId(), User: c.GetName(), Count: saturated(c.GetCount()), TotalTime: total, AverageTime: average}
	})
	return &StatisticsResponse{Statistics: s, Envelope: e.Envelope}
}

func callTimes(c *rpc.CallCount) (total int64, average Number) {
	total = c.GetTotalTime().AsDuration().Microseconds()
	return total, Set(total / int64(max(c.GetCount(), 1)))
}
