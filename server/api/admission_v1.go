package api

import (
	"github.com/quorate/quorate/config/glob"
	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// refuseRequeueV1 is for cluster version 1, at which the log cannot hold verdicts and Apply checks no quota for
// a requeue. The leader refuses the whole request unless every finished job may go back as it is.
func refuseRequeueV1(view *fsm.State, verdicts []*fsm.Readmission, admitted []fsm.Match) *rpc.Failure {
	if len(verdicts) > 0 {
		job, failure := view.Job(verdicts[0].JobIds[0]), verdicts[0].Failure
		if failure == nil {
			failure = rpc.Problem_PROBLEM_NOT_REQUEUEABLE.Refuse("", "it would now be admitted with other settings; submit it again")
		}
		return failure.Problem.Refuse(failure.Field, "job %s: %s", job.Label(), failure.Message)
	}
	added := map[uint32]int64{}
	for _, match := range admitted {
		job := match.Job
		added[job.Owner.Uid] += int64(max(1, taskset.Count(match.Tasks)))
		if failure := view.CheckRoom(job.Owner, job.Shape, added[job.Owner.Uid]); failure != nil {
			return failure
		}
	}
	return nil
}

// refuseRulesV1 is for cluster version 1, whose controllers would refuse every job if a rule used a name that
// they do not know, and whose nodes would take a pattern of programs for the name of one.
func refuseRulesV1(parsed *rpc.Config) *rpc.Failure {
	if glob.IsPattern(parsed.Prolog + parsed.Epilog) {
		return rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse("document",
			"a pattern in prolog or epilog needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run")
	}
	set, _ := rules.Compile(parsed.SubmitRules) // parsing has checked them
	for _, name := range []string{"default_memory", "exclusive_blocks", "segment", "work_dir", "requeue"} {
		if set.Reads(name) {
			return rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse("document",
				"%s in a submit rule needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run", name)
		}
	}
	return nil
}
