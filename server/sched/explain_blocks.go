package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm"
)

// blockTerms says how the job's nodes must lie in blocks, in words that can follow "it", or returns "".
func (s *shape) blockTerms() string {
	switch {
	case !s.boundToBlocks() || s.segment == 1 && !s.spreadSegments && s.segmentGroup == 0:
		return ""
	case s.segment > 0:
		return "needs segments " + s.segmentTerms()
	}
	var unless string
	if nodes := s.nextBlockAt(s.minNodes); nodes <= s.maxNodes {
		unless = fmt.Sprintf(" unless it gets %d nodes or more", nodes)
	}
	switch limit := s.limitOn(s.minNodes); {
	case limit.blocks == 1:
		return "must lie within one block" + unless
	case limit.group == 0:
		return fmt.Sprintf("must lie within %d blocks%s", limit.blocks, unless)
	default:
		return fmt.Sprintf("must lie within %d blocks of one group of %d%s", limit.blocks, limit.group, unless)
	}
}

// segmentTerms says what the job's segments are, and how they must lie.
func (s *shape) segmentTerms() string {
	text := fmt.Sprintf("of %s, each within one block", count(s.segment, "node"))
	if s.spreadSegments {
		text += " that has no other"
	}
	switch {
	case s.segmentGroup == 1:
		text += ", and all in the same block"
	case s.segmentGroup > 1:
		text += fmt.Sprintf(", and all in one group of %d blocks", s.segmentGroup)
	}
	return text
}

// explainBlocks says what a job needs of blocks.
func explainBlocks(d *demand) string {
	var terms []string
	if text := d.blockTerms(); text != "" {
		terms = append(terms, text)
	}
	if d.exclusiveBlocks {
		terms = append(terms, "shares no block with another job")
	}
	if len(terms) == 0 {
		return ""
	}
	return sentence("It %s", listed(terms))
}

// blockShortfall says why offers do not suffice, if they would but for the blocks. Otherwise it returns "".
func (s *shape) blockShortfall(offers []offer, switches int) string {
	unbound := *s
	unbound.segment, unbound.blockLimit = 0, blockLimit{}
	if !s.boundToBlocks() || !unbound.suffice(offers, switches) {
		return ""
	}
	divided := s.site.blocks.divide(offers)
	var segments int64
	for _, b := range divided {
		if s.segment > 0 {
			segments += s.segmentsIn(b.nodes)
		}
	}
	slices.SortStableFunc(divided, func(x, y *blockOffers) int {
		return cmp.Or(cmp.Compare(y.required, x.required), cmp.Compare(s.partUnder(&y.branch), s.partUnder(&x.branch)))
	})
	var rooms []string
	for _, b := range divided[:min(len(divided), mostListed)] {
		rooms = append(rooms, s.roomIn(b))
	}
	where := listedOf(rooms, len(divided))
	switch wanted := int64(s.totals.Nodes) / max(1, s.segment); {
	case s.segment > 0 && segments < wanted:
		return fmt.Sprintf("the nodes that fit make only %d of its %s of %s, with %s", segments, count(wanted, "segment"), count(s.segment, "node"), where)
	case s.site.network.hasSwitches() && s.terms == nil && s.chooseInBlocks(offers, search{need: s.need, choose: need.choose}) != nil:
		return fmt.Sprintf("the blocks that could hold it are under switches too far apart, with %s", where)
	}
	return fmt.Sprintf("it %s, and those that fit are %s", s.blockTerms(), where)
}

// roomIn says what a block offers, such as "3 in rack1 (room for 24 tasks)".
func (s *shape) roomIn(b *blockOffers) string {
	name := "no block"
	if s.site.blocks.isReal(b.block) {
		name = s.site.blocks.names[b.block]
	}
	var notes []string
	if b.required > 0 {
		notes = append(notes, fmt.Sprint(b.required, " that it names"))
	}
	if s.tasks > s.minNodes {
		notes = append(notes, "room for "+count(b.tasks, "task"))
	}
	if s.gpus > 0 {
		notes = append(notes, "room for "+count(b.gpus, s.gpuNoun()))
	}
	if len(notes) == 0 {
		return fmt.Sprintf("%d in %s", b.nodes, name)
	}
	return fmt.Sprintf("%d in %s (%s)", b.nodes, name, listed(notes))
}

// blockTaker is a job that has a block to itself, or will.
type blockTaker struct {
	job        *fsm.Job
	start, end int64
	runs       bool
}

// takersOf returns the jobs that have the block of a node to themselves at some time, in order.
func (f *Forecast) takersOf(node int32) []blockTaker {
	p, b := f.pass, f.pass.site.blocks
	if !b.has(node) {
		return nil
	}
	if f.takers != nil {
		return f.takers[b.blockOf[node]]
	}
	f.takers = make([][]blockTaker, b.count())
	note := func(taker blockTaker, holdings []holding) {
		if !p.time.takesBlocks(taker.job) {
			return
		}
		for _, h := range holdings {
			if block := b.blockOf[h.node]; b.isReal(block) && !slices.Contains(f.takers[block], taker) {
				f.takers[block] = append(f.takers[block], taker)
			}
		}
	}
	for _, m := range p.time.ends {
		note(blockTaker{m.job, p.now, m.at, true}, m.holdings)
	}
	for job := range f.view.Keeping() {
		if job.Resumes() && p.booked.jobs[job.Id].first == nil {
			note(blockTaker{job, p.now, job.KeepsUntil(), false}, p.site.holdings(job.Kept()))
		}
	}
	for _, booked := range p.booked.all {
		taker := blockTaker{booked.job, booked.start, booked.end, booked.kind == starting}
		if booked.kind != reserved {
			taker.start = p.now
		}
		note(taker, booked.holdings)
	}
	for _, takers := range f.takers {
		slices.SortStableFunc(takers, func(x, y blockTaker) int { return cmp.Compare(x.start, y.start) })
	}
	return f.takers[b.blockOf[node]]
}

// closedBlock says why a node's block is closed to a job that would run from now until an end.
func (f *Forecast) closedBlock(d *demand, node int32, end int64, ignored []*booking) finding {
	p := f.pass
	for _, taker := range f.takersOf(node) {
		switch {
		case taker.runs:
			return plain("is", "are", "in a block that job %s has to itself", label(taker.job))
		case taker.start < end && !slices.ContainsFunc(ignored, func(b *booking) bool { return b.job == taker.job }):
			return plain("is", "are", "in a block that is reserved for job %s alone", label(taker.job))
		}
	}
	if d.exclusiveBlocks && p.useOf(p.site.blocks.blockOf[node]).begun {
		return plain("is", "are", "in a block where other jobs run")
	}
	return plain("is", "are", "in a block that is reserved, in part, for others")
}

// explainBlock says how a node's block is used.
func (f *Forecast) explainBlock(node int32) (sentences []string) {
	p, b := f.pass, f.pass.site.blocks
	if !b.has(node) {
		return nil
	}
	idle, nodes := p.useOf(b.blockOf[node]).idle, len(b.members[b.blockOf[node]])
	sentences = append(sentences, sentence("It is in block %s, where %d of %s %s idle", b.nameOf(node), idle, count(nodes, "node"), agree(idle, "is", "are")))
	takers := f.takersOf(node)
	switch {
	case len(takers) == 0:
	case !takers[0].runs:
		sentences = append(sentences, sentence("The block is reserved for job %s, which shares it with no other, from %s", label(takers[0].job), f.moment(takers[0].start)))
	case takers[0].end >= horizon:
		sentences = append(sentences, sentence("Job %s has the block to itself, with no time limit", label(takers[0].job)))
	default:
		sentences = append(sentences, sentence("Job %s has the block to itself, and must end %s", label(takers[0].job), when(takers[0].end, p.now)))
	}
	return sentences
}

// moment returns a time in words that can follow "from".
func (f *Forecast) moment(at int64) string {
	switch {
	case at <= f.now:
		return "now on"
	case at >= horizon:
		return soon(at, f.now)
	}
	return utc(at)
}

// whyBlocksKeepOut returns why blocks keep the demand's jobs off a node that has room for a part of one, if they do.
func (f *Forecast) whyBlocksKeepOut(d *demand, node int32) (finding, bool) {
	p := f.pass
	switch {
	case p.admitsToBlock(d, node, p.now, p.now+1):
		return finding{}, false
	case p.time.blockIsTaken(node, p.now, p.now+1):
		return plain("is", "are", "kept out of its block"), true
	}
	return plain("needs", "need", "the whole of its block"), true
}

// blockNeed says what the job needs of blocks, in words that can follow "needs".
func (s *shape) blockNeed() string {
	if s.segment > 0 {
		return fmt.Sprintf("%s %s", count(int64(s.totals.Nodes)/s.segment, "segment"), s.segmentTerms())
	}
	return fmt.Sprintf("%s within %s", s.wants(), count(s.limitOn(s.minNodes).blocks, "block"))
}
