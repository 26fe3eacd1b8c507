package fsm

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc/peer"
)

// A failure alone does not show whether the node or the job is at fault. So a node only backs off at
// first, and is drained when the jobs that failed on it prove sound elsewhere.
const (
	// soundJobsToDrain is how many jobs must fail to launch on a node and then launch elsewhere.
	soundJobsToDrain = 2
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
	// verdictLife is how long a job elsewhere says something about its user's jobs.
	verdictLife = int64(time.Hour)
)

// weigh takes the evidence about a node from its report of an attempt's end.
func (t *txn) weigh(share *Share, report *peer.Report) {
	name, job := share.Allocation.Node, t.Job(share.JobId)
	if report.Ran && share.Phase == peer.Phase_PHASE_UNSPECIFIED && report.Ending != peer.Ending_ENDING_LOST {
		t.launched(share)
	}
	switch report.Ending {
	case peer.Ending_ENDING_PROLOG_FAILED, peer.Ending_ENDING_LAUNCH_FAILED:
		t.launchFailed(name, job, report)
	case peer.Ending_ENDING_EXITED, peer.Ending_ENDING_TIME_LIMIT:
		died := report.Ending == peer.Ending_ENDING_EXITED && report.ExitCode+report.ExitSignal != 0
		if share.First && job.Run.Stop == nil && len(job.Run.Signals) == 0 {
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
	node, uid := edit(t.Node(name)), job.Owner.Uid
	if node.Drain != nil {
		return
	}
	failure := &FailedLaunch{JobId: job.Id, Uid: uid, Detail: report.Detail, PathIsRare: report.PathIsRare}
	node.FailedLaunches = appendLatest(node.FailedLaunches, failure, maxFailedLaunches)
	node.LaunchFailureTime = t.now
	failsOthers := slices.ContainsFunc(node.FailedLaunches, func(launch *FailedLaunch) bool { return launch.Uid != uid })
	if !t.failsElsewhereToo(uid, name) || failsOthers {
		node.BackoffUntil = t.now + int64(min(time.Duration(len(node.FailedLaunches))*time.Second, maxLaunchBackoff))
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
	track := edit(lookup(&t.tracks, uid))
	if len(track.FailedNodes) < 2 && !slices.Contains(track.FailedNodes, node) {
		track.Uid, track.FailedNodes = uid, appendLatest(track.FailedNodes, node, 2)
		t.tracks.Set(uid, track)
	}
	return len(track.FailedNodes) == 2
}

// launched clears a node on which a launch succeeded. Once the script runs, it also shows the job to
// be sound, which counts against the nodes on which it failed.
func (t *txn) launched(share *Share) {
	node, job := t.Node(share.Allocation.Node), t.Job(share.JobId)
	if len(node.FailedLaunches) > 0 {
		node = edit(node)
		node.FailedLaunches = nil
		t.saveNode(node)
	}
	if !share.First {
		return
	}
	if len(job.Retry.GetLackingNodes()) > 0 { // By a later attempt, the nodes may have been mended.
		job = edit(job)
		job.editRetry().LackingNodes = nil
		t.save(job)
	}
	if track := lookup(&t.tracks, job.Owner.Uid); len(track.GetFailedNodes()) > 0 {
		t.tracks.Set(track.Uid, &Track{Uid: track.Uid, Verdicts: track.Verdicts})
	}
	// Where several nodes failed, something that they share may have been away for a moment. A node
	// is then judged only if it fails once more.
	suspects := job.Retry.GetFailedNodes()
	alone := len(suspects) == 1 && (node.LaunchFailureTime == 0 || node.LaunchFailureTime < t.now-sharedFault)
	for _, name := range suspects {
		if t.Node(name) == nil {
			continue // a restored job may have failed in another cluster
		}
		t.vindicate(job.Id, name)
		if alone {
			t.judgeLaunches(name)
		}
	}
}

func (t *txn) vindicate(job uint64, name string) {
	node := edit(t.Node(name))
	node.FailedLaunches = slices.Clone(node.FailedLaunches)
	for i, launch := range node.FailedLaunches {
		if launch.JobId == job {
			node.FailedLaunches[i] = edit(launch)
			node.FailedLaunches[i].LaunchedElsewhere = true
		}
	}
	t.saveNode(node)
}

// judgeLaunches drains a node that has failed enough sound jobs, and refunds all that it failed.
func (t *txn) judgeLaunches(name string) {
	node := edit(t.Node(name))
	evidence := node.FailedLaunches
	var sound []string
	var lastDetail string
	for _, launch := range evidence {
		if id := fmt.Sprint(launch.JobId); launch.LaunchedElsewhere && !slices.Contains(sound, id) {
			sound, lastDetail = append(sound, id), launch.Detail
		}
	}
	if len(sound) < soundJobsToDrain || mayBeLocalFiles(evidence) || !t.Config().Blame.GetLaunchFailures() {
		return
	}
	node.FailedLaunches = nil
	t.saveNode(node)
	t.drainFor(name, fmt.Sprintf("Launches fail: jobs %s failed here and then launched elsewhere: %s", strings.Join(sound, ", "), lastDetail))
	for _, launch := range evidence {
		t.refund(launch.JobId, name)
	}
}

// mayBeLocalFiles reports whether all the jobs that have launched elsewhere are one user's, and failed for paths
// that point to no missing mount. A directory in some nodes' /tmp must not drain the others.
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
func (t *txn) scriptEnded(name string, job *Job, sound bool) {
	if !t.Config().Blame.GetQuickDeaths() {
		return
	}
	track := &Track{Uid: job.Owner.Uid, Verdicts: []*Verdict{{Node: name, Sound: sound, Time: t.now}}}
	if other := t.verdictElsewhere(job.Owner.Uid, name); other != nil {
		track.Verdicts = append(track.Verdicts, other)
	}
	t.tracks.Set(track.Uid, track)

	node := t.Node(name)
	if !sound {
		node = edit(node)
		node.QuickDeaths = appendLatest(node.QuickDeaths, &QuickDeath{JobId: job.Id, Uid: job.Owner.Uid, User: job.Owner.Name}, maxQuickDeaths)
		if t.looksBad(node) {
			node.BackoffUntil = t.now + int64(len(node.QuickDeaths)-quickDeathsToDrain+1)*int64(time.Second)
		}
		t.saveNode(node)
		t.judgeQuickDeaths(node)
		return
	}
	if len(node.QuickDeaths) > 0 {
		node = edit(node)
		node.QuickDeaths = nil
		t.saveNode(node)
	}
	for _, suspect := range slices.Collect(t.suspects.all()) {
		t.judgeQuickDeaths(t.Node(suspect))
	}
}

// verdictElsewhere returns how the user's latest recent script on another node ended, or nil.
func (t *txn) verdictElsewhere(uid uint32, node string) *Verdict {
	for _, verdict := range lookup(&t.tracks, uid).GetVerdicts() {
		if verdict.Node != node && verdict.Time > t.now-verdictLife {
			return verdict
		}
	}
	return nil
}

// looksBad reports whether a run of quick deaths is reason to slow a node down, so that it does not
// swallow the queue while the evidence comes in. Jobs that die everywhere are no such reason.
func (t *txn) looksBad(node *Node) bool {
	if len(node.QuickDeaths) < quickDeathsToDrain {
		return false
	}
	telling := false
	for _, death := range node.QuickDeaths {
		verdict := t.verdictElsewhere(death.Uid, node.Name)
		if verdict != nil && !verdict.Sound {
			return false
		}
		telling = telling || verdict != nil || death.Uid != node.QuickDeaths[0].Uid
	}
	return telling
}

func (t *txn) judgeQuickDeaths(node *Node) {
	var jobs, users []string
	for _, death := range node.QuickDeaths {
		if t.verdictElsewhere(death.Uid, node.Name).GetSound() {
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
