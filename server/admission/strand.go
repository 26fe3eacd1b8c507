package admission

import (
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// Stranding is what a new cluster document would do to a waiting job. It has no reason if that is no harm.
type Stranding struct {
	Reason string
	// WouldStart says that the job would only be refused if it came to admission again, as when it is changed.
	WouldStart bool
}

// Change compares a state with the same state under another cluster document.
type Change struct {
	before, after *fsm.State
	now           int64
	// readsOwnFields says that a rule may tell jobs of one owner and shape apart.
	readsOwnFields bool
	verdicts       map[likeness]Stranding
}

// likeness is equal for jobs that share a verdict.
type likeness struct {
	owner *rpc.User
	shape *fsm.Shape
	spec  fsm.SpecKey
}

// NewChange returns the change from one state to another, at a time in nanoseconds since 1970.
func NewChange(before, after *fsm.State, now int64) *Change {
	c := &Change{before: before, after: after, now: now, verdicts: map[likeness]Stranding{}}
	for _, view := range []*fsm.State{before, after} {
		set, _ := siteRules(view)
		c.readsOwnFields = c.readsOwnFields || set.Reads("name", "comment", "work_dir")
	}
	return c
}

// Strands says what the change does to a waiting job, whose owner has these groups now. What is wrong with the
// job already is not the change's doing.
func (c *Change) Strands(job *fsm.Job, owner *rpc.User) Stranding {
	like := likeness{owner: job.Owner, shape: job.Shape}
	if c.readsOwnFields {
		like.spec = job.SpecKey()
	}
	verdict, known := c.verdicts[like]
	if !known {
		verdict = c.judge(job, owner)
		c.verdicts[like] = verdict
	}
	return verdict
}

func (c *Change) judge(job *fsm.Job, owner *rpc.User) Stranding {
	if reason := c.whyNeverStarts(c.after, job); reason != "" {
		if c.whyNeverStarts(c.before, job) != "" {
			return Stranding{}
		}
		return Stranding{Reason: reason}
	}
	request := Request{Owner: owner, Job: job}
	if _, failure := Admit(c.after, request, c.now); failure != nil {
		if _, already := Admit(c.before, request, c.now); already == nil {
			return Stranding{Reason: failure.Message, WouldStart: true}
		}
	}
	return Stranding{}
}

// whyNeverStarts judges a job as it is stored, which is how the scheduler sees it.
func (c *Change) whyNeverStarts(view *fsm.State, job *fsm.Job) string {
	spec := job.SpecForRules()
	spec.Partitions = slices.DeleteFunc(slices.Clone(spec.Partitions), func(name string) bool {
		p := view.Layout().Partition(name)
		return p != nil && (p.State == rpc.PartitionState_PARTITION_STATE_DOWN || p.State == rpc.PartitionState_PARTITION_STATE_INACTIVE)
	})
	if len(spec.Partitions) == 0 {
		return "partition " + job.Shape.Partitions[0] + " starts no jobs"
	}
	return sched.Readmit(view, spec, spec.Resources, job.Owner, c.now).GetMessage()
}
