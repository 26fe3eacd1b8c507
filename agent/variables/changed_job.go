package variables

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/hostlist"
)

// OfJobWithout returns the variables of OfJob that change once the job has given up some of its nodes.
func (s *Subject) OfJobWithout(nodes []string) List {
	dropped := make(map[string]bool, len(nodes))
	for _, name := range nodes {
		dropped[name] = true
	}
	shrunk := *s
	shrunk.Launch = proto.CloneOf(s.Launch)
	launch := shrunk.Launch
	launch.Allocations, launch.Hardware = nil, nil
	var kept []string
	for i, allocation := range s.Launch.GetAllocations() {
		if dropped[allocation.GetNode()] {
			continue
		}
		kept, launch.Allocations = append(kept, allocation.GetNode()), append(launch.Allocations, allocation)
		if i < len(s.Launch.GetHardware()) {
			launch.Hardware = append(launch.Hardware, s.Launch.GetHardware()[i])
		}
	}
	launch.Nodes = hostlist.Compress(kept)
	before := s.OfJob().Strings()
	return slices.DeleteFunc(shrunk.OfJob(), func(entry []byte) bool { return slices.Contains(before, string(entry)) })
}

// withMovedRanks returns an environment in which SLURM_ARBITRARY_NODELIST names the nodes that the job requires now. The
// variable has the node of each rank as it was submitted, and an update may have put others in the places of those.
func (s *Subject) withMovedRanks(environment List) List {
	const name = "SLURM_ARBITRARY_NODELIST"
	at := slices.IndexFunc(environment, func(entry []byte) bool { return bytes.HasPrefix(entry, []byte(name+"=")) })
	if at < 0 || len(s.resources().GetRequiredNodeTasks()) == 0 {
		return environment
	}
	required, _ := hostlist.Expand(s.resources().GetRequiredNodes())   // The cluster has checked it.
	ranks, _ := hostlist.Expand(string(environment[at][len(name)+1:])) // A list that is not valid has no ranks to move.
	places := map[string]int{}
	for _, node := range ranks {
		if _, seen := places[node]; !seen {
			places[node] = len(places)
		}
	}
	if len(places) != len(required) {
		return environment
	}
	for rank, node := range ranks {
		ranks[rank] = required[places[node]]
	}
	environment[at] = []byte(name + "=" + hostlist.Compress(ranks))
	return environment
}
