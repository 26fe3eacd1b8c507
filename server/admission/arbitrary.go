package admission

import (
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

const fieldRequiredNodes = "resources.required_nodes"

// moveArbitraryLayout follows a change of the required nodes of a job that says which node each task runs on. The new
// nodes take the places of the old ones, in order. The list may name each once, or once for each of its tasks.
func (r Request) moveArbitraryLayout(spec, old *rpc.JobSpec) *rpc.Failure {
	tasks := old.Resources.GetRequiredNodeTasks()
	if len(tasks) == 0 || !r.changes(fieldRequiredNodes) || spec.Resources.RequiredNodes == old.Resources.RequiredNodes {
		return nil
	}
	const problem = rpc.Problem_PROBLEM_INVALID_VALUE
	if spec.Allocation {
		return problem.Refuse(fieldRequiredNodes, "the job has --distribution=arbitrary, and its salloc or srun keeps the list of nodes that it was given; start that again")
	}
	listed, err := hostlist.Expand(spec.Resources.RequiredNodes)
	if err != nil {
		return rpc.Problem_PROBLEM_UNKNOWN_NODE.Refuse(fieldRequiredNodes, "%v", err)
	}
	var nodes []string
	var counts []uint32
	places := map[string]int{}
	for _, name := range listed {
		if _, seen := places[name]; !seen {
			places[name], nodes, counts = len(nodes), append(nodes, name), append(counts, 0)
		}
		counts[places[name]]++
	}
	if len(nodes) != len(tasks) || len(listed) > len(nodes) && !slices.Equal(counts, tasks) {
		return problem.Refuse(fieldRequiredNodes, "the job has --distribution=arbitrary on %.200s, so it needs one other node for each of those, which gets the same tasks",
			old.Resources.RequiredNodes)
	}
	spec.Resources.RequiredNodes = hostlist.Compress(nodes)
	return nil
}
