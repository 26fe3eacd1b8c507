package fsm

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc/peer"
)

// A failure alone does not show whether the node or the job is at fault. So a node only backs off at
// first, and is drained when the jobs that failed on it then launch elsewhere.
const (
	// healthyJobsToDrain is how many jobs must fail to launch on a node and then launch elsewhere.
	healthyJobsToDrain = 2
	// maxFailedLaunches bounds a node's evidence, and so the refunds.
	maxFailedLaunches = 1024
	// A node backs off for a second for each failed launch in a row, up to this.
	maxLaunchBackoff = 10 * time.Second
	// sharedFault is the time within which two nodes' failed launches may have one cause.
	sharedFault = int64(time.Minute)

	// quickDeath is the run time below which a failed script counts against its node.
	quickDeath = 10 * time.Second
	// It takes this many quick deaths in a row, of at least this many users, to drain a node.
	quickDeathsToDrain, usersToDrain = 5, 2
	// maxQuickDeaths bounds a node's evidence, and so its back-off of a second for each.
	maxQuickDeaths = 64
	// outcomeLife is how long a job elsewhere says something about its user's jobs.
	outcomeLife = int64(time.Hour)
)

// outcomeTable has how each user's latest launches and scripts went. It tells a bad node from a user whose jobs
// fail everywhere.
type outcomeTable struct {
	userOutcomes table.Map[uint32, *UserOutcomes] // by uid
}

func (t *outcomeTable) len() int { return t.userOutcomes.Len() }

func (t *outcomeTable) save(w *snapshotWriter) { writeAll(w, t.userOutcomes.Values()) }

func (t *outcomeTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, func(outcomes *UserOutcomes) { t.userOutcomes.Set(outcomes.Uid, outcomes) })
}

// backOff keeps new jobs off an edited node for a time.
func (t *txn) backOff(node *Node, pause time.Duration) {
	node.move(backOff, func() { node.BackoffUntil = t.now + int64(pause) })
}

// recordEvidence takes the evidence about a node from its report of an attempt's end.
func (t *txn) recordEvidence(assignment *Assignment, report *peer.Report) {
	name, job := assignment.Allocation.Node, t.Job(assignment.JobId)
	if report.Ran && assignment.Phase == peer.Phase_PHASE_UNSPECIFIED && report.Ending != peer.Ending_ENDING_LOST {
		t.launched(assignment)
	}
	switch report.Ending {
	case peer.Ending_ENDING_PROLOG_FAILED, peer.Ending_ENDING_LAUNCH_FAILED:
		t.launchFailed(name, job, report)
	case peer.Ending_ENDING_EXITED, peer.Ending_ENDING_TIME_LIMIT:
		died := report.Ending == peer.Ending_ENDING_EXITED && report.ExitCode+report.ExitSignal != 0
		if assignment.First && job.Run.Stop == nil && len(job.Run.Signals) == 0 {
			t.scriptEnded(name, job, !died || report.RunTime.AsDuration() >= quickDeath)
		}
	}
	if report.Unkillable {
		t.drainFor(name, fmt.Sprintf("A process of job %s could not be killed", job.Label()))
	}
	if report.EpilogFailure != "" && t.Config().Blame.GetEpilogFailure() {
		t.drainFor(name, fmt.Sprintf("Epilog failed for job %s: %s", job.Label(), report.EpilogFailure))
	}
}

func (t *txn) launchFailed(name string, job *Job, report *peer.Report) {
	node, uid := table.Edit(t.Node(name)), job.Owner.Uid
	if node.Drain != nil {
		return
	}
	failure := &FailedLaunch{JobId: job.Id, Uid: uid, Detail: report.Detail, PathIsRare: report.PathIsRare}
	node.FailedLaunches = table.AppendLatest(node.FailedLaunches, failure, maxFailedLaunches)
	node.LaunchFailureTime = t.now
	failsOthers := slices.ContainsFunc(node.FailedLaunches, func(launch *FailedLaunch) bool { return launch.Uid != uid })
	if !t.failsElsewhereToo(uid, name) || failsOthers {
		t.backOff(node, min(time.Duration(len(node.FailedLaunches))*time.Second, maxLaunchBackoff))
	}
	t.saveNode(node)
	if report.Ending == peer.Ending_ENDING_PROLOG_FAILED && t.Config().Blame.GetFirstPrologFailure() {
		t.drainFor(name, fmt.Sprintf("Prolog failed for job %s: %s", job.Label(), report.Detail))
	}
}

// noteLackingNode keeps an edited job off a node that lacks its path. The node's own evidence would not: any
// launch clears that, also one that does not need the path.
func (j *Job) noteLackingNode(name string) {
	retry := j.editRetry()
	if at, known := slices.BinarySearch(retry.LackingNodes, name); !known {
		retry.LackingNodes = slices.Insert(slices.Clone(retry.LackingNodes), at, name)
	}
}

// failsElsewhereToo notes a user's failed launch, and reports whether another node has also failed them
// since their last success. Such a user's jobs must not keep every node from everybody else's.
func (t *txn) failsElsewhereToo(uid uint32, node string) bool {
	outcomes := table.Edit(t.userOutcomes.Get(uid))
	if len(outcomes.FailedNodes) < 2 && !slices.Contains(outcomes.FailedNodes, node) {
		outcomes.Uid, outcomes.FailedNodes = uid, table.AppendLatest(outcomes.FailedNodes, node, 2)
		t.userOutcomes.Set(uid, outcomes)
	}
	return len(outcomes.FailedNodes) == 2
}

// launched clears a node on which a launch succeeded. Once the script runs, it also shows the job to
// be healthy, which counts against the nodes on which it failed.
func (t *txn) launched(assignment *Assignment) {
	node, job := t.Node(assignment.Allocation.Node), t.Job(assignment.JobId)
	if len(node.FailedLaunches) > 0 {
		node = table.Edit(node)
		node.FailedLaunches = nil
		t.saveNode(node)
	}
	if !assignment.First {
		return
	}
	if len(job.Retry.GetLackingNodes()) > 0 { // By a later attempt, the nodes may have been mended.
		job = job.edit()
		job.editRetry().LackingNodes = nil
		t.save(job)
	}
	if outcomes := t.userOutcomes.Get(job.Owner.Uid); len(outcomes.GetFailedNodes()) > 0 {
		t.userOutcomes.Set(outcomes.Uid, &UserOutcomes{Uid: outcomes.Uid, Scripts: outcomes.Scripts})
	}
	// Where several nodes failed, something that they share may have been away for a moment. A node
	// is then judged only if it fails once more.
	suspects := job.Retry.GetFailedNodes()
	alone := len(suspects) == 1 && (node.LaunchFailureTime == 0 || node.LaunchFailureTime < t.now-sharedFault)
	for _, name := range suspects {
		if t.Node(name) == nil {
			continue // a restored job may have failed in another cluster
		}
		t.markLaunchedElsewhere(job.Id, name)
		if alone {
			t.drainIfLaunchesFail(name)
		}
	}
}

func (t *txn) markLaunchedElsewhere(job uint64, name string) {
	node := table.Edit(t.Node(name))
	node.FailedLaunches = slices.Clone(node.FailedLaunches)
	for i, launch := range node.FailedLaunches {
		if launch.JobId == job {
			node.FailedLaunches[i] = table.Edit(launch)
			node.FailedLaunches[i].LaunchedElsewhere = true
		}
	}
	t.saveNode(node)
}

// drainIfLaunchesFail drains a node that has failed enough healthy jobs. The failures there no longer count against any job.
func (t *txn) drainIfLaunchesFail(name string) {
	node := table.Edit(t.Node(name))
	evidence := node.FailedLaunches
	var healthy []string
	var lastDetail string
	for _, launch := range evidence {
		if id := fmt.Sprint(launch.JobId); launch.LaunchedElsewhere && !slices.Contains(healthy, id) {
			healthy, lastDetail = append(healthy, id), launch.Detail
		}
	}
	if len(healthy) < healthyJobsToDrain || mayBeLocalFiles(evidence) || !t.Config().Blame.GetLaunchFailures() {
		return
	}
	node.FailedLaunches = nil
	t.saveNode(node)
	t.drainFor(name, fmt.Sprintf("Launches fail: jobs %s failed here and then launched elsewhere: %s", strings.Join(healthy, ", "), lastDetail))
	for _, launch := range evidence {
		t.refund(launch.JobId, name)
	}
}

// mayBeLocalFiles reports whether all the jobs that have launched elsewhere are one user's, and failed for paths
// that point to no missing mount. Such a job may need a directory that exists only in some nodes' /tmp, which is
// no fault of the other nodes.
func mayBeLocalFiles(evidence []*FailedLaunch) bool {
	users := map[uint32]bool{}
	for _, launch := range evidence {
		if !launch.LaunchedElsewhere {
			continue
		}
		if !launch.PathIsRare {
			return false
		}
		users[launch.Uid] = true
	}
	return len(users) < usersToDrain
}

// scriptEnded notes whether a script died within seconds, for its node and for its user.
func (t *txn) scriptEnded(name string, job *Job, healthy bool) {
	if !t.Config().Blame.GetQuickDeaths() {
		return
	}
	outcomes := &UserOutcomes{Uid: job.Owner.Uid, Scripts: []*ScriptOutcome{{Node: name, Healthy: healthy, Time: t.now}}}
	if other := t.outcomeElsewhere(job.Owner.Uid, name); other != nil {
		outcomes.Scripts = append(outcomes.Scripts, other)
	}
	t.userOutcomes.Set(outcomes.Uid, outcomes)

	node := t.Node(name)
	if !healthy {
		node = table.Edit(node)
		node.QuickDeaths = table.AppendLatest(node.QuickDeaths, &QuickDeath{JobId: job.Id, Uid: job.Owner.Uid, User: job.Owner.Name}, maxQuickDeaths)
		if t.shouldBackOff(node) {
			t.backOff(node, time.Duration(len(node.QuickDeaths)-quickDeathsToDrain+1)*time.Second)
		}
		t.saveNode(node)
		t.drainIfJobsDie(node)
		return
	}
	if len(node.QuickDeaths) > 0 {
		node = table.Edit(node)
		node.QuickDeaths = nil
		t.saveNode(node)
	}
	for _, suspect := range slices.Collect(t.suspects.All()) {
		t.drainIfJobsDie(t.Node(suspect.name))
	}
}

// outcomeElsewhere returns how the user's latest recent script on another node ended, or nil.
func (t *txn) outcomeElsewhere(uid uint32, node string) *ScriptOutcome {
	for _, outcome := range t.userOutcomes.Get(uid).GetScripts() {
		if outcome.Node != node && outcome.Time > t.now-outcomeLife {
			return outcome
		}
	}
	return nil
}

// shouldBackOff reports whether a run of quick deaths is reason to slow a node down, so that it does not
// fail the whole queue before there is enough evidence to drain it. Jobs that die everywhere are no such reason.
func (t *txn) shouldBackOff(node *Node) bool {
	if len(node.QuickDeaths) < quickDeathsToDrain {
		return false
	}
	pointsToNode := false
	for _, death := range node.QuickDeaths {
		outcome := t.outcomeElsewhere(death.Uid, node.Name)
		if outcome != nil && !outcome.Healthy {
			return false
		}
		pointsToNode = pointsToNode || outcome != nil || death.Uid != node.QuickDeaths[0].Uid
	}
	return pointsToNode
}

func (t *txn) drainIfJobsDie(node *Node) {
	var jobs, users []string
	for _, death := range node.QuickDeaths {
		if t.outcomeElsewhere(death.Uid, node.Name).GetHealthy() {
			jobs = append(jobs, fmt.Sprint(death.JobId))
			if !slices.Contains(users, death.User) {
				users = append(users, death.User)
			}
		}
	}
	if len(jobs) >= quickDeathsToDrain && len(users) >= usersToDrain {
		t.drainFor(node.Name, fmt.Sprintf("Jobs die at once: %d in a row (the last: %s) of users %s, whose jobs succeed elsewhere",
			len(jobs), strings.Join(jobs[len(jobs)-quickDeathsToDrain:], ", "), strings.Join(users, ", ")))
	}
}
