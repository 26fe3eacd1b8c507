package sched

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// change updates a waiting job.
func (c *cluster) change(id uint64, edit func(*rpc.JobSpec)) {
	job := c.state.Job(id)
	update := &fsm.Update{JobId: id, State: job.State, Was: job.Spec(), Spec: job.Spec()}
	edit(update.Spec)
	c.apply(&fsm.Command{Op: &fsm.Command_UpdateJobs{UpdateJobs: &fsm.UpdateJobs{Updates: []*fsm.Update{update}}}})
}

func (c *cluster) cancel(id uint64) {
	control := &fsm.ControlJobs{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}, Verb: fsm.Verb_VERB_CANCEL}
	c.apply(&fsm.Command{Actor: &fsm.Actor{Name: "root", Admin: true}, Op: &fsm.Command_ControlJobs{ControlJobs: control}})
}

func (c *cluster) commit(schedule *fsm.Schedule) *fsm.Result {
	return c.attempt(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: schedule}})
}

func (c *cluster) runs(id uint64) bool {
	return c.state.Job(id).State == rpc.JobState_JOB_STATE_RUNNING
}

func TestUpdateDropsOnlyItsOwnStart(t *testing.T) {
	comment := func(spec *rpc.JobSpec) { spec.Comment = "changed" }
	resize := func(spec *rpc.JobSpec) { spec.Resources.CpusPerTask = 2 }
	for name, test := range map[string]struct {
		version, raisedTo uint32
		edit              func(*rpc.JobSpec)
		first, second     bool
	}{
		"comment":              {2, 2, comment, true, true},
		"size":                 {2, 2, resize, false, true},
		"at version 1":         {1, 1, comment, false, false},
		"planned at version 1": {1, 2, resize, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusterAt(t, test.version)
			c.join("node1", &rpc.Hardware{Cpus: 8, MemoryMb: 8000})
			first, _ := c.submit("alice", &rpc.JobSpec{Resources: minutes(10)}, false)
			second, _ := c.submit("bob", &rpc.JobSpec{Resources: minutes(10)}, false)
			schedule := Plan(c.state, c.now).Schedule
			if _, err := c.state.Encode(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: schedule}}); err != nil {
				t.Fatal(err)
			}
			c.apply(&fsm.Command{Op: &fsm.Command_RaiseVersion{RaiseVersion: &fsm.RaiseVersion{ClusterVersion: test.raisedTo}}})
			c.change(first, test.edit)
			c.commit(schedule)
			if c.runs(first) != test.first || c.runs(second) != test.second {
				t.Errorf("the updated job runs: %t; the other: %t", c.runs(first), c.runs(second))
			}
		})
	}
}

func TestUpdateDropsItsPreemption(t *testing.T) {
	c := newCluster(t)
	c.configure("partitions: [{name: low, preempt: requeue}, {name: high, tier: 2}]")
	c.join("node1", &rpc.Hardware{Cpus: 1, MemoryMb: 8000})
	victim, _ := c.submit("bob", &rpc.JobSpec{Partitions: []string{"low"}}, false)
	c.settle()
	id, _ := c.submit("alice", &rpc.JobSpec{Partitions: []string{"high"}}, false)
	schedule := Plan(c.state, c.now).Schedule
	c.change(id, func(spec *rpc.JobSpec) { spec.Partitions = []string{"low"} })
	if result := c.commit(schedule); len(schedule.Preemptions) != 1 || c.state.Job(victim).Run.Stop != nil {
		t.Errorf("%v gave %v", schedule, result)
	}
}

// TestWithdrawnJobsKeepNoOtherWaiting has some users take back each start that is planned for them.
func TestWithdrawnJobsKeepNoOtherWaiting(t *testing.T) {
	for name, withdraw := range map[string]func(c *cluster, job *fsm.Job){
		"update": func(c *cluster, job *fsm.Job) {
			c.change(job.Id, func(spec *rpc.JobSpec) { spec.Resources.TimeLimit.Seconds++ })
		},
		"cancel": func(c *cluster, job *fsm.Job) {
			c.cancel(job.Id)
			c.mustSubmit(job.Owner.Name, minutes(10))
		},
	} {
		for _, users := range [][]string{{"alice"}, {"alice", "carol"}} {
			t.Run(fmt.Sprint(name, users), func(t *testing.T) {
				c := newCluster(t)
				c.join("node1", &rpc.Hardware{Cpus: 1, MemoryMb: 8000})
				for _, user := range users {
					c.mustSubmit(user, minutes(10))
				}
				last, _ := c.submit("bob", &rpc.JobSpec{Resources: minutes(10), Nice: 1000}, false)
				var planner Planner
				for passes := 0; !c.runs(last); passes++ {
					if passes > mostWithdrawals*len(users) {
						t.Fatalf("bob's job still waits after %d passes", passes)
					}
					schedule := planner.Plan(c.state, c.now).Schedule
					if id := schedule.Starts[0].JobId; id != last {
						withdraw(c, c.state.Job(id))
					}
					planner.Applied(c.commit(schedule))
				}
			})
		}
	}
}

func TestAbsentUserIsSeenAgainAtOnce(t *testing.T) {
	c := newCluster(t)
	c.join("node1", &rpc.Hardware{Cpus: 1, MemoryMb: 8000})
	id, _ := c.submit("alice", &rpc.JobSpec{Resources: minutes(10)}, false)
	var planner Planner
	for range mostWithdrawals {
		schedule := planner.Plan(c.state, c.now).Schedule
		c.change(id, func(spec *rpc.JobSpec) { spec.Nice++ })
		planner.Applied(c.commit(schedule))
	}
	if without := planner.Plan(c.state, c.now); without.Schedule != nil || without.Wake != c.now {
		t.Fatalf("the pass without alice gives %+v", without)
	}
	if c.commit(planner.Plan(c.state, c.now).Schedule); !c.runs(id) {
		t.Error("her job does not start in the next")
	}
}

// TestShapesOfOneUserTakeTurns gives each of a user's jobs its own shape, with a list as costly as 100,000 names.
func TestShapesOfOneUserTakeTurns(t *testing.T) {
	const jobs, affordable = 100, (userBudget+2*turnBudget)/100_000 + 3
	c := newCluster(t)
	c.configure("scheduler: {reservations: 0}")
	c.join("node[1-4]", &rpc.Hardware{Cpus: 2, MemoryMb: 8000})
	c.mustSubmit("resident", &rpc.Resources{MinNodes: 4})
	c.settle()
	submit := func(i int, cpus uint32) uint64 {
		c.now++
		id, _ := c.submit("alice", &rpc.JobSpec{Resources: &rpc.Resources{CpusPerTask: cpus, ExcludedNodes: "node1" + strings.Repeat(",", 100_000+i)}}, false)
		return id
	}
	for i := range jobs {
		submit(i, 2)
	}
	own := submit(jobs, 1)
	submitWithMemory := func(mb uint64) uint64 {
		c.now++
		id, _ := c.submit("alice", &rpc.JobSpec{Resources: &rpc.Resources{
			ExcludedNodes: "node1" + strings.Repeat(",", 100_000), Memory: &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: mb},
		}}, false)
		return id
	}
	submitWithMemory(8000) // It cannot start, and is of the newest job's class.
	for i := range 20 {
		submit(jobs+1+i, 2)
	}
	newest := submitWithMemory(100)
	other, _ := c.submit("bob", new(rpc.JobSpec), false)

	var planner Planner
	for passes := 1; ; passes++ {
		decisions := planner.Plan(c.state, c.now)
		if decisions.Groups > affordable+1 || passes > jobs {
			t.Fatalf("pass %d sees %d groups", passes, decisions.Groups)
		}
		if decisions.Schedule != nil {
			planner.Applied(c.commit(decisions.Schedule))
		} else if decisions.Wake > c.now {
			break
		}
		if !c.runs(other) || !c.runs(newest) {
			t.Fatal("the other user's job, or the user's newest, does not start in the first pass")
		}
	}
	if !c.runs(own) {
		t.Error("the planner rests, though a job in the middle of the user's queue fits")
	}
}

func TestShapeCacheKeepsToItsBudget(t *testing.T) {
	c := newCluster(t)
	c.join("node[1-200]", &rpc.Hardware{Cpus: 2, MemoryMb: 8000})
	s := siteOf(c.state.Layout())
	cache, blanks := &s.shapeCache, strings.Repeat(" ", 4000)
	for i := range 2 * cacheBudget / (64 * len(blanks)) {
		s.compiled(sourceOf("batch", &rpc.Resources{ExcludedNodes: fmt.Sprint("node", 1+i%200), Constraint: blanks[i:]}), nil)
	}
	bytes, pools := 0, map[*pool]bool{}
	for _, shape := range cache.shapes {
		bytes += shape.bytes()
		if !pools[shape.pool] {
			pools[shape.pool], bytes = true, bytes+shape.pool.bytes()
		}
	}
	if bytes != cache.bytes || len(pools) != len(cache.pools) || bytes > cacheBudget || bytes < cacheBudget*9/10 || len(cache.shapes) == cache.compiled {
		t.Errorf("%d of %d shapes and %d of %d pools take %d bytes, and the cache counts %d", len(cache.shapes), cache.compiled, len(pools), len(cache.pools), bytes, cache.bytes)
	}
}

func TestScheduleStaysSmall(t *testing.T) {
	for name, nodesEach := range map[string]uint32{"starts": 1, "allocations": 100} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.join("node[1-100]", &rpc.Hardware{Cpus: 128, MemoryMb: 128_000})
			c.submit("alice", &rpc.JobSpec{Resources: &rpc.Resources{MinNodes: nodesEach}, Array: &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{First: 1, Last: 100_000, Step: 1}}}}, false)
			schedule := Plan(c.state, c.now).Schedule
			if starts := len(schedule.Starts); starts != min(maxStarts, maxAllocations/int(nodesEach)+1) || proto.Size(schedule) > 1<<20 {
				t.Errorf("%d starts take %d bytes", starts, proto.Size(schedule))
			}
		})
	}
}

func TestReservedStartsOfOneUserAreBounded(t *testing.T) {
	const nodes = 2048
	c := newCluster(t)
	c.join(fmt.Sprintf("node[1-%d]", nodes), &rpc.Hardware{Cpus: 1, MemoryMb: 1000})
	c.mustSubmit("resident", minutes(10))
	c.settle()
	wide := minutes(10)
	wide.MinNodes = nodes
	for range 40 {
		c.mustSubmit("alice", wide)
	}
	c.submit("bob", &rpc.JobSpec{Resources: wide, Nice: 1000}, false)
	starts := map[string]int{}
	for _, start := range NewForecast(c.state, c.now).ReservedStarts() {
		starts[start.User]++
	}
	if starts["alice"] != maxReservedNodes/nodes || starts["bob"] != 1 {
		t.Errorf("the reserved starts are %v", starts)
	}
}

func TestExplanationsStayShort(t *testing.T) {
	c := obstructedCluster(t, 8, "no-memory")
	var tasks []*rpc.TaskRange
	for i := range uint32(100) {
		tasks = append(tasks, &rpc.TaskRange{First: 1000 * i, Last: 1000*i + 1, Step: 1})
	}
	c.submit("bob", &rpc.JobSpec{Resources: &rpc.Resources{Exclusive: true}, Array: &rpc.ArraySpec{Tasks: tasks}}, false)
	last := c.submitOwn(0, 2000, ownFigures["memory"])
	f := NewForecast(c.state, c.now)
	node := f.ExplainNode("node1").Sentences
	if want := fmt.Sprintf("%d waiting jobs rank behind those.", 2001-mostWaiters); !slices.Contains(node, want) {
		t.Errorf("%q lacks %q", node, want)
	}
	for _, text := range slices.Concat(node, f.ExplainJob(last).Sentences, []string{f.Outlook(last, false).Detail}) {
		if len(text) > 400 {
			t.Errorf("%d bytes: %s", len(text), text)
		}
	}
}
