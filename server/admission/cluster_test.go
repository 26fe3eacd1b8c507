package admission

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/sched"
)

var (
	staff = &rpc.Group{Gid: 100, Name: "staff"}
	alice = &rpc.User{Uid: 1001, Name: "alice", Group: staff, Groups: []*rpc.Group{staff}}
	noon  = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC).UnixNano()
)

// cluster is the real state machine and scheduler, with the test in the place of the leader and the nodes.
// It has node1 to node4, each with 8 CPUs, 16 GiB and 4 GPUs. Messages are written in protobuf's text format.
type cluster struct {
	*testing.T
	state *fsm.State
}

func newCluster(t *testing.T, document string) *cluster {
	return newClusterAt(t, fsm.Version, document)
}

func newClusterAt(t *testing.T, version uint32, document string) *cluster {
	c := &cluster{T: t, state: fsm.New()}
	c.must(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: version, Config: c.parse(document)}}})
	for i := range 4 {
		hello := &peer.Hello{Hardware: &rpc.Hardware{Cpus: 8, MemoryMb: 16384, GpuTypes: make([]string, 4)}}
		c.must(&fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: fmt.Sprint("node", i+1), Hello: hello}}})
	}
	return c
}

func (c *cluster) parse(document string) *rpc.Config {
	c.Helper()
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		c.Fatal(err)
	}
	return parsed
}

func read[M proto.Message](c *cluster, message M, text string) M {
	c.Helper()
	if err := prototext.Unmarshal([]byte(text), message); err != nil {
		c.Fatal(err)
	}
	return message
}

// apply passes a command through the log's encoding, which refuses what the cluster's version cannot hold.
func (c *cluster) apply(cmd *fsm.Command) *fsm.Result {
	c.Helper()
	cmd.Time = noon
	entry, err := c.state.Encode(cmd)
	if err != nil {
		c.Fatal(err)
	}
	cmd, err = fsm.Decode(entry)
	if err != nil {
		c.Fatal(err)
	}
	result, _ := c.state.Apply(c.state.Index()+1, 1, cmd)
	c.checkCounts()
	return result
}

// checkCounts compares what counts against quotas with what a controller finds that restores a snapshot.
func (c *cluster) checkCounts() {
	c.Helper()
	restored, err := fsm.Restore(bytes.NewReader(c.snapshot()))
	if err != nil {
		c.Fatal(err)
	}
	for match := range c.state.Select(nil, 0) {
		for _, scope := range c.state.Scopes(match.Job) {
			if got, want := c.state.InUse(scope), restored.InUse(scope); !got.Minus(want).IsZero() {
				c.Errorf("scope %q counts %+v, and after a snapshot %+v", scope, got, want)
			}
		}
	}
}

func (c *cluster) must(cmd *fsm.Command) *fsm.Result {
	c.Helper()
	result := c.apply(cmd)
	if result.Failure != nil {
		c.Fatal(result.Failure)
	}
	return result
}

func (c *cluster) configure(document string) {
	c.Helper()
	c.must(&fsm.Command{Op: &fsm.Command_SetConfig{SetConfig: &fsm.SetConfig{Config: c.parse(document)}}})
}

func (c *cluster) changeAccounts(changes string) {
	c.Helper()
	c.must(&fsm.Command{Op: &fsm.Command_ChangeAccounts{ChangeAccounts: &fsm.ChangeAccounts{Changes: read(c, new(rpc.AccountChanges), changes)}}})
}

func (c *cluster) snapshot() []byte {
	var buffer bytes.Buffer
	if err := c.state.Snapshot(&buffer); err != nil {
		c.Fatal(err)
	}
	return buffer.Bytes()
}

// admit calls Admit, and checks that it is pure: it changes no argument, and gives the same answer again.
func (c *cluster) admit(r Request) (*rpc.JobSpec, *rpc.Failure) {
	c.Helper()
	state, given := c.snapshot(), proto.CloneOf(r.Spec)
	spec, failure := Admit(c.state, r, noon)
	again, failureAgain := Admit(c.state, r, noon)
	if !proto.Equal(spec, again) || !proto.Equal(failure, failureAgain) {
		c.Errorf("first {%v} {%v}, then {%v} {%v}", spec, failure, again, failureAgain)
	}
	if !bytes.Equal(state, c.snapshot()) || !proto.Equal(given, r.Spec) {
		c.Errorf("admitting {%v} changed the state or the request", given)
	}
	return spec, failure
}

func (c *cluster) request(text string) Request {
	c.Helper()
	return Request{Owner: alice, Spec: read(c, new(rpc.JobSpec), `work_dir: "/" `+text)}
}

func (c *cluster) trySubmit(r Request) (uint64, *rpc.Failure) {
	c.Helper()
	spec, failure := c.admit(r)
	if failure != nil {
		return 0, failure
	}
	empty := fsm.NewBlob(nil)
	result := c.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{Spec: spec, Owner: r.Owner, Script: empty, Environment: empty}}})
	return result.Id, result.Failure
}

func (c *cluster) submit(text string) uint64 {
	c.Helper()
	id, failure := c.trySubmit(c.request(text))
	if failure != nil {
		c.Fatalf("{%s} is refused: %s", text, failure.Message)
	}
	return id
}

// refusal submits a job, and returns why it is refused, or nil.
func (c *cluster) refusal(text string) *rpc.Failure {
	c.Helper()
	_, failure := c.trySubmit(c.request(text))
	return failure
}

func (c *cluster) update(id uint64, admin bool, text string, fields ...string) *rpc.Failure {
	c.Helper()
	job := c.state.Job(id)
	spec, failure := c.admit(Request{Owner: alice, Admin: admin, Job: job, Spec: read(c, new(rpc.JobSpec), text), Fields: fields})
	if failure != nil {
		return failure
	}
	update := &fsm.Update{JobId: id, State: job.State, Was: job.Spec(), Spec: spec, Fields: fields}
	return c.apply(&fsm.Command{Op: &fsm.Command_UpdateJobs{UpdateJobs: &fsm.UpdateJobs{Updates: []*fsm.Update{update}}}}).Failure
}

// plan starts all that can start. The state machine must accept every start.
func (c *cluster) plan() {
	c.Helper()
	for {
		schedule := sched.Plan(c.state, noon).Schedule
		if schedule == nil {
			return
		}
		result := c.must(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: schedule}})
		if int(result.Jobs.Changed) != len(schedule.Starts) {
			c.Fatalf("not all of {%v} held", schedule)
		}
	}
}

// end has a job of one node complete.
func (c *cluster) end(id uint64) {
	c.Helper()
	attempt := c.state.Job(id).LastAttempt()
	report := &peer.Report{Id: &peer.AttemptId{JobId: id, Attempt: attempt.Number}, Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_EXITED, Ran: true}
	c.must(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: attempt.Allocations[0].Node, Reports: []*peer.Report{report}}}})
}

// expectJob compares with "STATE PARTITIONS ACCOUNT". A running job has only the partition that it runs in.
func (c *cluster) expectJob(id uint64, want string) {
	c.Helper()
	job := c.state.Job(id)
	partitions := strings.Join(job.Shape.Partitions, ",")
	if job.Run != nil {
		partitions = job.LastAttempt().Partition
	}
	if got := strings.TrimSpace(fmt.Sprint(job.State.Name(), " ", partitions, " ", job.Shape.Account)); got != want {
		c.Errorf("job %d is %q, want %q", id, got, want)
	}
}

// expect checks that a failure's message holds some words or, for none, that there is no failure.
func (c *cluster) expect(failure *rpc.Failure, words string) {
	c.Helper()
	if (failure == nil) != (words == "") || !strings.Contains(failure.GetMessage(), words) {
		c.Errorf("got {%v}, want %q", failure, words)
	}
}
