package reconcile

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// A program fails on a dead GPU at once, long before the next health check would find that. So when the script of a job with
// auto_resume has failed or stalled, each of its nodes runs the check before it reports the attempt's end.

// mayBeNodesFault reports whether an attempt has ended here in a way that calls for that.
func (e *entry) mayBeNodesFault() bool {
	if !e.ended() || !e.assignment.GetAutoResume() {
		return false
	}
	switch r := e.report; r.GetEnding() {
	case peer.Ending_ENDING_EXITED:
		return r.GetExitCode()+r.GetExitSignal() != 0
	case peer.Ending_ENDING_STALLED:
		return true
	case peer.Ending_ENDING_STOPPED:
		outcome := e.assignment.GetStop().GetOutcome()
		return outcome == rpc.JobState_JOB_STATE_FAILED || outcome == rpc.JobState_JOB_STATE_REQUEUED
	default:
		return false
	}
}

// Undiagnosed returns the attempts whose reports wait for a health check.
func (n *Node) Undiagnosed() []wire.Key { return slices.Collect(maps.Keys(n.attempts.undiagnosed)) }

// Diagnosed takes the result of a check that began while these attempts waited. If it gave a reason for which jobs must leave the
// node, they are reported as lost with it.
func (n *Node) Diagnosed(attempts []wire.Key, sickness string) {
	for _, key := range attempts {
		if !n.attempts.undiagnosed[key] {
			continue
		}
		e := n.attempts.touch(key, false)
		e.diagnosed = true
		if sickness != "" {
			e.report = proto.CloneOf(e.report)
			e.report.Ending, e.report.Detail, e.report.LostNode = peer.Ending_ENDING_LOST, wire.Detail(sickness), ""
		}
	}
}
