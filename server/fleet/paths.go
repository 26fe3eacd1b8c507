package fleet

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/sched"
)

// When a job's path fails on a node, the path may be wrong, or the node may lack a mount. The leader holds
// that report back and asks a few other nodes to look at the path, which takes none of their resources, so
// busy nodes answer too. If they can use it, the report becomes that of a failed launch: the job is requeued,
// and the blame rules weigh the node. Otherwise the report stands, and nobody is blamed. Only the outcome is
// in the log. A node repeats its report to the next leader.

const (
	// nodesAsked is how many other nodes look at a path. If half of a cluster lacks it, one of so many
	// almost surely has it.
	nodesAsked = 8
	// pathChecksPerNode bounds the reports of one node that are looked into at once.
	pathChecksPerNode = 8
	// pathQueriesSince is the first cluster version whose agents answer a PathQuery.
	pathQueriesSince = 2
)

// holdFailedPaths takes a node's reports of failed paths out of its request. Each goes to the inbox later, once other
// nodes have checked its path. The delay is safe: such a report is its attempt's first, and Apply ignores it if a later one
// has been committed meanwhile.
func (f *Fleet) holdFailedPaths(ctx context.Context, s *nodeStream, request *peer.SessionRequest, inbox *inbox) {
	var rest []*peer.Report
	for _, report := range request.Reports {
		if report.FailedPath == nil {
			rest = append(rest, report)
			continue
		}
		view, _ := f.term.State()
		assigned := view.Assignment(s.node, report.Id.GetJobId())
		if assigned == nil || assigned.Phase != peer.Phase_PHASE_UNSPECIFIED {
			continue // It is a repeat, and the job may be running by now.
		}
		go func() {
			s.pathCheckSlots <- struct{}{}
			checked := f.checkFailedPath(ctx, view, s.node, report)
			<-s.pathCheckSlots
			inbox.put(ctx, &peer.SessionRequest{Reports: []*peer.Report{checked}})
		}()
	}
	request.Reports = rest
}

// checkFailedPath asks other nodes about the path in a report, and returns the report to commit in its place.
func (f *Fleet) checkFailedPath(ctx context.Context, view *fsm.State, node string, report *peer.Report) *peer.Report {
	path, job := report.FailedPath, view.Job(report.Id.JobId)
	report.FailedPath = nil
	others := nodesToAsk(view, job, node, report.Ending == peer.Ending_ENDING_REJECTED)
	if len(others) == 0 {
		return report
	}
	amend(report, f.paths.ask(ctx, others, job.Owner, path), !view.AtVersion1())
	return report
}

// nodesToAsk picks among the nodes that could take the place of one in a job. A job that the node rejected would
// otherwise fail, so nodes that are out of service count too: waiting for them is better. Any other job can run where it is,
// and is moved only for nodes that are in service.
func nodesToAsk(view *fsm.State, job *fsm.Job, node string, rejected bool) []string {
	eligible := func(other *fsm.Node) bool { return other != nil && (rejected || other.InService()) }
	others := slices.DeleteFunc(sched.NodesInstead(view, job, node, eligible), func(name string) bool {
		other := view.Node(name)
		return !other.Responding || other.GetHello().GetProgram().GetMaxClusterVersion() < pathQueriesSince
	})
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	return others[:min(len(others), nodesAsked)]
}

// amend makes a report that of a failed launch, if the other nodes' answers call for that. A rare path is one
// that some can use, though no mount seems to be missing. Such a report is amended only if mayMarkRare is set,
// since without the mark it would count against the node like any other failed launch.
func amend(report *peer.Report, answers tally, mayMarkRare bool) {
	rejected := report.Ending == peer.Ending_ENDING_REJECTED
	switch {
	case answers.showsMissingMount():
	case !rejected && answers.usable <= answers.unusable: // A job that most nodes would run without its directory may not need it.
		return
	case answers == tally{}: // All are silent, so nothing speaks against the job.
	case answers.usable > 0 && mayMarkRare:
		report.PathIsRare = true
	default:
		return
	}
	report.Phase, report.Ending = peer.Phase_PHASE_ENDED, peer.Ending_ENDING_LAUNCH_FAILED
	report.LacksPath = answers.usable > 0
}
