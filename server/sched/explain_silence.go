package sched

import (
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
)

// ExplainRun says which of a running job's nodes have gone silent, and what becomes of it. Usually
// there is nothing to say.
func ExplainRun(view *fsm.State, job *fsm.Job) (sentences []string) {
	attempt := job.LastAttempt()
	if dropped := attempt.DroppedNodes(); len(dropped) > 0 {
		sentences = append(sentences, sentence("It has shrunk, and given up %s", hostlist.Compress(dropped)))
	}
	if lost := slices.DeleteFunc(slices.Clone(attempt.GetLostNodes()), attempt.HasDropped); len(lost) > 0 {
		sentences = append(sentences, sentence("It goes on without %s, which failed (--no-kill)", hostlist.Compress(lost)))
	}
	var nodes []string
	for _, allocation := range attempt.GetAllocations() {
		if view.Assignment(allocation.Node, job.Id) != nil {
			nodes = append(nodes, allocation.Node)
		}
	}
	return slices.Concat(sentences, explainKeeping(view, job), explainSilence(view, nodes))
}

// explainFence says how it stands with cutting the power of a silent node, if the site would.
func explainFence(view *fsm.State, node *fsm.Node) string {
	switch {
	case node.FenceFailure() != "":
		return sentence("The fence program failed for %s: %s", node.Name, node.FenceFailure())
	case node.LostTime == 0 && view.Config().FenceProgram != "" && view.RunsResumingJob(node.Name):
		return sentence("The power of %s is not cut: its agent said that it would stop, or the leader has yet to lose it or never had a session with it", node.Name)
	case !view.WantsFence(node):
		return ""
	case node.Fence.GetOpen():
		return sentence("The fence program has been cutting the power of %s since %s", node.Name, utc(node.Fence.Time))
	}
	if obstacle := view.FenceObstacle(node); obstacle != "" {
		return sentence("The power of %s is not cut, because %s", node.Name, obstacle)
	}
	return sentence("The power of %s will be cut once the leader is sure that it reaches the other nodes, and not this one", node.Name)
}

// explainSilence says what it takes to release the jobs of those of some nodes that do not respond.
func explainSilence(view *fsm.State, nodes []string) (sentences []string) {
	var watched, stranded []string
	var witnesses []string // of the stranded, and silent themselves
	for _, name := range nodes {
		node := view.Node(name)
		if len(view.Assignments(name)) == 0 || node.Responding || node.GivenUp != nil {
			continue
		}
		if len(sentences) < mostListed {
			if text := explainFence(view, node); text != "" {
				sentences = append(sentences, text)
			}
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
