package variables

import (
	"regexp"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/peer"
)

// Subject is what variables and file names describe: an attempt as one node sees it, and perhaps one of its tasks.
type Subject struct {
	Key    wire.Key
	Launch *peer.Launch
	Node   string
	GPUs   []*wire.Gpu // the job's, on this node

	// Only the agent knows these, so the scopes Step and Task cannot use them.
	Cluster     string
	Socket      string   // the path of the local daemon's socket
	Switches    []string // from the top of the node's fabric down to its leaf
	Block       string   // the node's, if it is in one
	CPUsPerCore uint32

	// Task is zero, unless the subject is a task of a step. Placed then says where each of the step's tasks on this node runs.
	Task   layout.Task
	Placed []placement.Task
	// ClientAddress is the IP address of the host of the step's srun.
	ClientAddress string

	hook string // "prolog" or "epilog", in the scopes Hook and TaskHook
}

func (s *Subject) spec() *rpc.JobSpec        { return s.Launch.GetSpec() }
func (s *Subject) resources() *rpc.Resources { return s.spec().GetResources() }
func (s *Subject) array() *rpc.ArrayInfo     { return s.Launch.GetArray() }
func (s *Subject) inArray() bool             { return s.array() != nil }

func (s *Subject) restarts() uint32 { return max(s.Key.Attempt, 1) - 1 }

func (s *Subject) shape() *peer.StepShape { return s.Task.Layout.GetShape() }

// usableCPUs returns how many CPUs the job's tasks may run on, on each of its nodes.
func (s *Subject) usableCPUs() (counts []uint32) {
	for i, allocation := range s.Launch.GetAllocations() {
		perCore := uint32(1)
		if i < len(s.Launch.GetHardware()) { // A leader of cluster version 1 sends none.
			perCore = cores.CPUsPerCore(s.Launch.GetHardware()[i])
		}
		counts = append(counts, cores.UsableCPUs(s.resources(), allocation, perCore))
	}
	return counts
}

// here returns what the job holds on this node.
func (s *Subject) here() *rpc.Allocation { return s.Launch.GetAllocation() }

// arrayIndex returns the index of a job that is part of an array.
func (s *Subject) arrayIndex() uint32 {
	if tasks := s.array().GetTasks(); len(tasks) > 0 {
		return tasks[0].GetFirst()
	}
	return 0
}

// requestsTasks reports whether the job says how many tasks it has.
func (s *Subject) requestsTasks() bool {
	return s.resources().GetTasks() > 0 || s.resources().GetTasksPerNode() > 0
}

// jobTasks returns the number of the job's tasks on all its nodes.
func (s *Subject) jobTasks() (tasks uint32) {
	for _, allocation := range s.Launch.GetAllocations() {
		tasks += allocation.GetTasks()
	}
	return tasks
}

// accountName matches the names that sacctmgr takes for an account.
var accountName = regexp.MustCompile(`^\w[\w.+@-]{0,63}$`)

// safeAccount returns the job's account if that is fit for a program that runs as root, and otherwise "". Where
// associations are not enforced, a job may give any text as its account.
func (s *Subject) safeAccount() string { return accountName.FindString(s.spec().GetAccount()) }
