package sched

import (
	"slices"
	"sync"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
)

// ExplainRun says which of a running job's nodes have gone silent, and what becomes of it. Usually
// there is nothing to say.
func ExplainRun(view *fsm.State, job *fsm.Job, now int64) (sentences []string) {
	if lost := job.LastAttempt().GetLostNodes(); len(lost) > 0 {
		sentences = append(sentences, sentence("It goes on without %s, which failed (--no-kill)", hostlist.Compress(lost)))
	}
	var nodes []string
	for _, allocation := range job.LastAttempt().GetAllocations() {
		if view.Assignment(allocation.Node, job.Id) != nil {
			nodes = append(nodes, allocation.Node)
		}
	}
	return slices.Concat(sentences, explainKeeping(view, job), explainSilence(view, nodes, now))
}

// explainFence says how it stands with cutting the power of a silent node, if the site would.
func explainFence(view *fsm.State, node *fsm.Node, obstacle func() string) string {
	switch {
	case node.FenceFailure() != "":
		return sentence("The fence program failed for %s: %s", node.Name, node.FenceFailure())
	case !view.WantsFence(node):
		return ""
	case node.Fence.GetOpen():
		return sentence("The fence program has been cutting the power of %s since %s", node.Name, utc(node.Fence.Time))
	case obstacle() != "":
		return sentence("No node's power is cut for now, because %s", obstacle())
	default:
		return sentence("The power of %s is about to be cut", node.Name)
	}
}

// explainSilence says what it takes to release the jobs of those of some nodes that do not respond.
func explainSilence(view *fsm.State, nodes []string, now int64) (sentences []string) {
	obstacle := sync.OnceValue(func() string { return view.FenceObstacle(now) })
	var watched, stranded []string
	var witnesses []string // of the stranded, and silent themselves
	for _, name := range nodes {
		node := view.Node(name)
		if len(view.Assignments(name)) == 0 || node.Responding || node.GivenUp != nil {
			continue
		}
		if text := explainFence(view, node, obstacle); text != "" && len(sentences) < mostListed && !slices.Contains(sentences, text) {
			sentences = append(sentences, text)
		}
		silent := view.SilentWitnesses(node)
		if len(node.Witnesses)-len(silent) > len(node.Witnesses)/2 {
			watched = append(watched, name)
		} else {
			stranded, witnesses = append(stranded, name), append(witnesses, silent...)
		}
	}
	silence := func(names []string) string {
		return agree(len(names), "Node ", "Nodes ") + hostlist.Compress(names) + agree(len(names), " does", " do") + " not respond"
	}
	if len(watched) > 0 {
		sentences = append(sentences, sentence("%s, and will be given up after a silence of a little over %s (node_timeout)",
			silence(watched), duration(fsm.Span(view.Config().NodeTimeout))))
	}
	if len(stranded) == 0 {
		return sentences
	}
	its, cause := agree(len(stranded), "its", "their"), agree(len(stranded), "it has", "they have")+" no witnesses"
	slices.SortFunc(witnesses, hostlist.Compare)
	if len(witnesses) > 0 {
		cause = "too many of " + its + " witnesses do not answer either (" + hostlist.Compress(slices.Compact(witnesses)) + ")"
	}
	return append(sentences,
		sentence("%s, and %s, so %s jobs may still run and are not requeued", silence(stranded), cause, its),
		"Once the power is known to be off, this releases them: scontrol update NodeName="+hostlist.Compress(stranded)+" State=DOWN PoweredOff=yes Reason=off")
}
