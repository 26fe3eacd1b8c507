package sched

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// epoch is when every test begins.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()

// failer is what *testing.T, *testing.B and *rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster is the real state machine on virtual time, with the test in the place of the leader and nodes.
type cluster struct {
	t     failer
	state *fsm.State
	now   int64
	uids  map[string]uint32
	// groups are the supplementary groups of whoever submits next.
	groups []*rpc.Group
}

func newCluster(t failer) *cluster { return newClusterAt(t, fsm.Version) }

func newClusterAt(t failer, version uint32) *cluster {
	c := &cluster{t: t, state: fsm.New(), now: epoch, uids: map[string]uint32{}}
	c.apply(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: version, Config: c.parse("")}}})
	return c
}

func (c *cluster) apply(cmd *fsm.Command) *fsm.Result {
	c.t.Helper()
	result := c.attempt(cmd)
	if result.Failure != nil {
		c.t.Fatalf("%v was refused: %s", cmd, result.Failure.Message)
	}
	return result
}

func (c *cluster) attempt(cmd *fsm.Command) *fsm.Result {
	cmd.Time = c.now
	result, _ := c.state.Apply(c.state.Index()+1, 1, cmd)
	return result
}

// fork returns a cluster that goes its own way, and leaves this one usable.
func (c *cluster) fork() *cluster {
	other := *c
	other.state, c.state = c.state.Fork(), c.state.Fork()
	return &other
}

func (c *cluster) parse(document string) *rpc.Config {
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		c.t.Fatalf("%v in:\n%s", err, document)
	}
	return parsed
}

func (c *cluster) configure(document string) {
	c.apply(&fsm.Command{Op: &fsm.Command_SetConfig{SetConfig: &fsm.SetConfig{Document: document, Config: c.parse(document)}}})
}

func (c *cluster) expand(list string) []string {
	names, err := hostlist.Expand(list)
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	return names
}

func (c *cluster) join(list string, hardware *rpc.Hardware) {
	for _, name := range c.expand(list) {
		c.apply(&fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: name, Hello: &peer.Hello{Hardware: hardware}}}})
	}
}

func (c *cluster) update(list string, action rpc.NodeAction, reason string) {
	c.apply(&fsm.Command{
		Actor: &fsm.Actor{Name: "root", Admin: true},
		Op:    &fsm.Command_UpdateNodes{UpdateNodes: &fsm.UpdateNodes{Nodes: c.expand(list), Action: action, Reason: reason}},
	})
}

// putAccounts takes an rpc.Accounts in text format.
func (c *cluster) putAccounts(text string) {
	accounts := new(rpc.Accounts)
	if err := prototext.Unmarshal([]byte(text), accounts); err != nil {
		c.t.Fatalf("%v in:\n%s", err, text)
	}
	c.apply(&fsm.Command{Op: &fsm.Command_ChangeAccounts{ChangeAccounts: &fsm.ChangeAccounts{Changes: &rpc.AccountChanges{Put: accounts}}}})
}

func (c *cluster) user(name string) *rpc.User {
	if c.uids[name] == 0 {
		c.uids[name] = uint32(1000 + len(c.uids))
	}
	return &rpc.User{Uid: c.uids[name], Name: name, Group: &rpc.Group{Name: "staff"}, Groups: c.groups}
}

var emptyBlob = &fsm.Blob{Hash: []byte{1}, Content: []byte{}}

// submit queues a job if Admit lets it in.
func (c *cluster) submit(user string, spec *rpc.JobSpec, hold bool) (uint64, *rpc.Failure) {
	if len(spec.Partitions) == 0 {
		spec.Partitions = []string{c.state.Layout().Partition("").Name}
	}
	spec.Qos = cmp.Or(spec.Qos, accounts.NormalQos)
	owner := c.user(user)
	if failure := Admit(c.state, spec, owner, c.now); failure != nil {
		return 0, failure
	}
	submit := &fsm.Submit{Spec: spec, Owner: owner, Script: emptyBlob, Environment: emptyBlob, Hold: hold}
	return c.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: submit}}).Id, nil
}

// plan applies one pass. The state machine checks capacity again, and must accept every decision.
func (c *cluster) plan() Decisions {
	c.t.Helper()
	decisions := Plan(c.state, c.now)
	if s := decisions.Schedule; s != nil {
		result := c.apply(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: s}})
		if want := len(s.Starts) + len(s.Preemptions) + len(s.DroppedClaims); int(result.Jobs.Changed) != want {
			c.t.Fatalf("only %d of %d decisions held: %v", result.Jobs.Changed, want, s)
		}
	}
	return decisions
}

// settle plans until there is nothing to do.
func (c *cluster) settle() {
	c.t.Helper()
	for range 1000 {
		if c.plan().Schedule == nil {
			return
		}
	}
	c.t.Fatalf("the scheduler never comes to rest")
}

// end has every node of a running job report its end.
func (c *cluster) end(job *fsm.Job, ending peer.Ending) {
	if job.Run.Stop != nil {
		ending = peer.Ending_ENDING_STOPPED
	}
	attempt := job.LastAttempt()
	for i, allocation := range attempt.Allocations {
		report := &peer.Report{
			Id: &peer.AttemptId{JobId: job.Id, Attempt: attempt.Number}, Phase: peer.Phase_PHASE_ENDED,
			Ending: ending, Ran: i == 0 && ending != peer.Ending_ENDING_LAUNCH_FAILED, Detail: "a test said so",
		}
		c.apply(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: allocation.Node, Reports: []*peer.Report{report}}}})
		ending = peer.Ending_ENDING_STOPPED
	}
}

// lackPath ends the attempt of a one-node job as the leader does when only other nodes have its path.
func (c *cluster) lackPath(job *fsm.Job) {
	attempt := job.LastAttempt()
	report := &peer.Report{
		Id: &peer.AttemptId{JobId: job.Id, Attempt: attempt.Number}, Phase: peer.Phase_PHASE_ENDED,
		Ending: peer.Ending_ENDING_LAUNCH_FAILED, LacksPath: true, Detail: "a test said so",
	}
	reports := &fsm.ReportAttempts{Node: attempt.Allocations[0].Node, Reports: []*peer.Report{report}}
	c.apply(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: reports}})
}

func (c *cluster) tick() {
	if history := c.state.History(); history.Confirmed < history.Index {
		c.apply(&fsm.Command{Op: &fsm.Command_ConfirmHistory{ConfirmHistory: &fsm.ConfirmHistory{Through: history.Index}}})
	}
	if c.state.NextTick() <= c.now {
		c.apply(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
	}
}

func (c *cluster) running() []fsm.Running { return slices.Collect(c.state.Running()) }

func (c *cluster) pending() (jobs []*fsm.Job) {
	for id := range c.state.NextJobID() {
		if job := c.state.Job(id); job.GetState() == rpc.JobState_JOB_STATE_PENDING {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// clock writes a time as the time since the test began.
func clock(at int64) string { return fmt.Sprint("+", duration(at-epoch)) }
