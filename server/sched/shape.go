package sched

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quorate/quorate/config/constraint"
	"github.com/quorate/quorate/config/suggest"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// shape is what a kind of job needs of a site. It never changes once it is compiled. A compiled shape has no
// lengths, and the memory of whichever job came first; see figures.go.
type shape struct {
	request
	lengths
	id        shapeID
	site      *site
	resources *rpc.Resources // whose own figures are some other job's
	figures   fsm.Figures
	partition *layout.Partition // nil if the configuration has dropped it
	pool      *pool             // nil if no nodes could run it
	kinds     []*node           // one of each size in the pool

	soleGPUType string  // that of all the pool's GPUs, if they have one
	partOfGPU   float64 // the least part of a GPU that its shards are on each node

	// refusal is set if no configured nodes could run it, and whyRefused has its words.
	// An unknown name is refused only at submission, since it
	// does no harm to a job whose excluded node or alternative feature has been removed since.
	refusal, unknownName *rpc.Failure

	constraint       *constraint.Condition
	batchConstraint  *constraint.Condition // of the node that runs its script, if it has one such
	preference       []featureOption       // nodes that it can do without
	countedNodes     int64                 // that the counts of its constraint ask for
	terms            *setTerms
	namedTasks       map[int32]int64 // the tasks of each named node, if it gives them
	named, failed    []int32
	lacking          []int32 // nodes that lack a path of its jobs
	excluded, within nodeSet
	listed           nodeSet         // if set, its node list is only what it may choose from, and it names no node
	reservedCPUs     map[int32]int64 // if set, all that it may have of each node, in its reservation of cores
	seats            []seats
	blockLimit       blockLimit
	segmentGroup     int // if set, its segments are all in one group of so many blocks

	totals *rpc.Totals
}

// seats is a number of seats of the licence in a row of the timeline.
type seats struct {
	name  string
	row   int32
	count int64
}

func (s seats) vector() resource.Vector {
	return resource.Vector{Counts: resource.Count(resource.License(s.name), s.count)}
}

func (s *site) compile(src shapeSource, reservation *rpc.Reservation) *shape {
	sh := &shape{site: s, resources: cmp.Or(src.resources, new(rpc.Resources)), figures: src.figures, totals: new(rpc.Totals)}
	sh.partition = s.Partition(src.partition)
	if sh.partition == nil {
		sh.refusal = rpc.Problem_PROBLEM_UNKNOWN_PARTITION.Refuse("spec.partitions", "there is no partition %s", src.partition)
		return sh
	}
	sh.failed, _ = s.find(src.failures.Nodes)
	sh.lacking, _ = s.find(src.failures.Lacking)
	if confinesToNodes(reservation) {
		nodes, _ := s.findList(reservation.Nodes)
		sh.within, sh.reservedCPUs = s.setOf(nodes), s.reservedCPUs(reservation)
	}
	// Every part is read even after a refusal, since listings show the size of a refused job too.
	for _, read := range []func() *rpc.Failure{sh.readNodeLists, sh.readBlocks, sh.readFeatures, sh.readRequest, sh.readGres, sh.readLicenses} {
		failure := read()
		if sh.refusal == nil {
			sh.refusal = failure
		}
	}
	if sh.refusal == nil {
		sh.refusal = sh.findPool()
	}
	return sh
}

func (s *shape) readNodeLists() *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_UNKNOWN_NODE
	if list := s.resources.ExcludedNodes; list != "" {
		nodes, unknown := s.site.findList(list)
		s.excluded = s.site.setOf(nodes)
		if unknown != "" {
			s.unknownName = problem.Refuse("spec.resources.excluded_nodes", "there is no node %s", unknown)
		}
	}
	const field = "spec.resources.required_nodes"
	var unknown string
	s.named, unknown = s.site.findList(s.resources.RequiredNodes)
	if unknown != "" {
		return problem.Refuse(field, "there is no node %s", unknown)
	}
	if most := max(s.resources.MinNodes, s.resources.MaxNodes); s.resources.SegmentNodes > 0 && most > 0 && len(s.named) > int(most) && len(s.resources.RequiredNodeTasks) == 0 {
		s.named, s.listed = nil, s.site.setOf(s.named)
	}
	if tasks := s.resources.RequiredNodeTasks; len(tasks) > 0 {
		s.namedTasks = map[int32]int64{}
		for i, name := range layout.Expand(s.resources.RequiredNodes) {
			s.namedTasks[int32(s.site.Machine(name).Index)] = capped(tasks[min(i, len(tasks)-1)]) // readRequest compares their lengths
		}
	}
	for _, node := range s.named {
		switch machine := s.site.Machines[node]; {
		case s.excluded.has(node):
			return problem.Refuse(field, "node %s is both required and excluded", machine.Name)
		case !s.partition.Has(machine):
			return rpc.Problem_PROBLEM_UNSATISFIABLE.Refuse(field, "node %s is not in partition %s", machine.Name, s.partition.Name)
		}
	}
	return nil
}

func (s *shape) readRequest() (failure *rpc.Failure) {
	s.request, failure = newRequest(s.resources, s.partition, s.site.Config.GetCpus(), len(s.named), s.countedNodes)
	s.useMemory(s.figures.MemoryMB)
	if failure == nil {
		failure = s.readSetTerms()
	}
	if failure == nil {
		s.addCPUsForMemory()
		s.requireOfEachNode(s.leastTasks, s.leastGPUs)
		s.totals = s.sum(s.minNodes, new(node))
	}
	return failure
}

func (s *shape) requireOfEachNode(tasks, gpus int64) {
	s.leastTasks = max(s.leastTasks, tasks)
	s.leastGPUs = s.gpusFor(s.leastTasks, gpus)
	s.leastCPUs = s.cpusFor(s.leastTasks, s.leastGPUs)
}

func didYouMean[V any](word string, known map[string]V) string {
	if nearest := suggest.Nearest(word, slices.Sorted(maps.Keys(known))); nearest != "" {
		return "; did you mean " + nearest + "?"
	}
	return ""
}

func (s *shape) readLicenses() *rpc.Failure {
	const problem, field = rpc.Problem_PROBLEM_INVALID_LICENSE, "spec.resources.licenses"
	for _, license := range s.resources.Licenses {
		row, known := s.site.licenses[license.Name]
		if !known {
			return problem.Refuse(field, "there is no licence %.80q%s", license.Name, didYouMean(license.Name, s.site.licenses))
		}
		i := slices.IndexFunc(s.seats, func(other seats) bool { return other.row == row })
		if i < 0 {
			i, s.seats = len(s.seats), append(s.seats, seats{name: license.Name, row: row})
		}
		s.seats[i].count += int64(license.Count)
		if exist := s.site.Config.Licenses[int(row)-len(s.site.nodes)].Count; s.seats[i].count > int64(exist) {
			return problem.Refuse(field, "the job needs %s of licence %s, which has %d", count(s.seats[i].count, "seat"), license.Name, exist)
		}
	}
	return nil
}

// tooFewNodes is the refusal of a shape for which the nodes are too few or too small. To put that into words takes
// a job's own figures, and a look at every node.
var tooFewNodes = rpc.Problem_PROBLEM_UNSATISFIABLE.Refuse("spec.resources", "no nodes could run the job")

// whyRefused returns why no configured nodes could run the shape, or nil.
func (s *shape) whyRefused() *rpc.Failure {
	if s.refusal != tooFewNodes {
		return s.refusal
	}
	trial := *s
	return trial.whyNever(trial.settleOffers())
}

// findPool works out which nodes could take part, and whether they are enough.
func (s *shape) findPool() *rpc.Failure {
	asked := s.request
	offers := s.settleOffers()
	if !s.suffice(offers, s.lastingSwitchLimit()) {
		s.request = asked
		return tooFewNodes
	}
	nodes := make([]int32, len(offers))
	for i, o := range offers {
		nodes[i] = o.node
	}
	slices.Sort(nodes)
	s.pool = &pool{queue: queueID{s.partition.Name, s.resources.Reservation}, nodes: nodes, set: s.site.setOf(nodes)}
	s.kinds, s.soleGPUType, s.partOfGPU = s.kindsOfNode(), s.findSoleGPUType(), s.findPartOfGPU()
	s.totals = s.leastSize(offers)
	s.settleBlockLimit(offers)
	return nil
}

// settleOffers returns the offers of the empty nodes, once it has required of each what the job's other nodes cannot hold.
func (s *shape) settleOffers() []offer {
	var candidates []int32
	if s.required == s.maxNodes {
		candidates = slices.Clone(s.named)
	} else {
		candidates = make([]int32, len(s.partition.Machines))
		for i, machine := range s.partition.Machines {
			candidates[i] = int32(machine.Index)
		}
	}
	candidates = slices.DeleteFunc(candidates, func(node int32) bool { return s.rulesOut(node) != noObstacle })
	offers := s.emptyOffers(candidates)
	mostTasks, mostGPUs := int64(1), int64(1)
	noteLargest := func() {
		for _, o := range offers {
			mostTasks, mostGPUs = max(mostTasks, int64(o.tasks)), max(mostGPUs, int64(o.gpus))
		}
	}
	require := func(tasks, gpus int64) {
		before := s.request
		s.requireOfEachNode(tasks, gpus)
		if s.request != before {
			offers = s.emptyOffers(candidates)
		}
	}
	// The GPUs come first, since more of them can bring more sockets, and so room for more tasks.
	noteLargest()
	require(0, s.gpus-(s.maxNodes-1)*mostGPUs)
	noteLargest()
	require(s.tasks-(s.maxNodes-1)*mostTasks, 0)
	return offers
}

// lastingSwitchLimit returns the most leaf switches that the job accepts however long it has waited,
// or zero for any number.
func (s *shape) lastingSwitchLimit() int {
	if s.resources.SwitchWait != nil {
		return 0
	}
	return int(s.resources.MaxSwitches)
}
