package sched

import (
	"cmp"
	"fmt"
	"slices"
)

// termsInWords says what the job asks of its nodes as a set, each in words that can follow "needs".
func (s *shape) termsInWords() (words []string) {
	t := s.terms
	if t == nil {
		return nil
	}
	if len(t.options) > 1 {
		var texts []string
		for _, option := range t.options {
			texts = append(texts, option.text)
		}
		words = append(words, "the same one of "+listed(texts)+" on all its nodes")
	}
	for _, counted := range t.counts {
		words = append(words, count(counted.nodes, "node")+" with "+counted.text)
	}
	if t.contiguous {
		words = append(words, "nodes that are contiguous")
	}
	if len(t.nodeCounts) > 1 {
		var numbers []string
		for _, nodes := range t.nodeCounts[:min(len(t.nodeCounts), mostListed)] {
			numbers = append(numbers, fmt.Sprint(nodes))
		}
		words = append(words, "a number of nodes among "+listedOf(numbers, len(t.nodeCounts)))
	}
	return words
}

// explainTerms says what a job asks of its nodes as a set.
func explainTerms(d *demand) (sentences []string) {
	if words := d.termsInWords(); words != nil {
		sentences = append(sentences, sentence("It needs %s", listed(words)))
	}
	if d.terms != nil && d.terms.instead != nil {
		sentences = append(sentences, sentence("Its nodes must all meet its constraint %.80q, or else all its preference %.80q",
			d.resources.Constraint, d.resources.PreferredFeatures))
	}
	return sentences
}

// termsShortfall says why offers do not suffice, if they would but for the job's terms. Otherwise it returns "".
func (s *shape) termsShortfall(offers []offer, switches int) string {
	if s.terms == nil {
		return ""
	}
	without := *s
	without.terms = nil
	if !without.suffice(offers, switches) {
		return ""
	}
	t, how := s.terms, search{need: s.need, choose: need.choose, switches: switches, unranked: true}
	without.terms = &setTerms{options: t.options, instead: t.instead}
	if without.pickOnTerms(offers, how) == nil {
		return s.optionsShortfall(offers)
	}
	without.terms.counts = t.counts
	if without.pickOnTerms(offers, how) == nil {
		return s.countsShortfall(offers)
	}
	without.terms.contiguous = t.contiguous
	if without.pickOnTerms(offers, how) == nil {
		return s.contiguousShortfall(offers, switches)
	}
	return "none of the numbers of nodes that it lists fits: " + s.capacity(sumOffers(offers))
}

func (s *shape) optionsShortfall(offers []offer) string {
	type room struct {
		text string
		tally
	}
	var rooms []room
	for _, option := range s.terms.options {
		rooms = append(rooms, room{cmp.Or(option.text, s.resources.Constraint), sumWithin(offers, option.set)})
	}
	for _, option := range s.terms.instead {
		rooms = append(rooms, room{cmp.Or(option.text, s.resources.PreferredFeatures), sumWithin(offers, option.set)})
	}
	slices.SortStableFunc(rooms, func(x, y room) int { return cmp.Or(cmp.Compare(y.required, x.required), cmp.Compare(y.nodes, x.nodes)) })
	if rooms[0].required < s.required {
		return "its nodes must all have the same features, and those that it names do not"
	}
	text := fmt.Sprintf("its nodes must all have the same features, and at best, with %.80s, %s", rooms[0].text, s.capacity(rooms[0].tally))
	if s.metBy(rooms[0].tally) {
		text += ", which are too small or too far apart"
	}
	return text
}

func (s *shape) countsShortfall(offers []offer) string {
	for _, counted := range s.terms.counts {
		if has := sumWithin(offers, counted.set).nodes; has < counted.nodes {
			return fmt.Sprintf("it needs %s with %.80s, and %d of those that fit %s that", count(counted.nodes, "node"), counted.text, has, agree(int(has), "has", "have"))
		}
	}
	if !requireForCounts(slices.Clone(offers), s.terms.counts) {
		return "the nodes that fit are too few for all its counts, since each node is for only one"
	}
	return fmt.Sprintf("no %s that it could have together both fill its counts and hold it", s.nodeRange())
}

func (s *shape) contiguousShortfall(offers []offer, switches int) string {
	line := lineUp(offers)
	var best [2]int
	sum := func(run [2]int) tally { return line.sums[run[1]].minus(line.sums[run[0]]) }
	for _, run := range line.runs() {
		if x, y := sum(run), sum(best); cmp.Or(cmp.Compare(x.required, y.required), cmp.Compare(x.nodes, y.nodes)) > 0 {
			best = run
		}
	}
	nodes := make([]int32, 0, best[1]-best[0])
	for _, o := range line.offers[best[0]:best[1]] {
		nodes = append(nodes, o.node)
	}
	switch {
	case line.bestWindow(search{need: s.need}, nil) != nil && switches > 0:
		return "no contiguous nodes that hold it are under few enough switches"
	case line.bestWindow(search{need: s.need}, nil) != nil:
		return "no contiguous nodes that hold it lie in one fabric and in few enough blocks"
	case s.metBy(sum(best)) || sum(best).required < s.required:
		return fmt.Sprintf("no %s in a row %s", s.nodeRange(), map[bool]string{true: "that fit include those that it names", false: "hold it"}[s.required > 1])
	}
	return fmt.Sprintf("its nodes must be contiguous, and in the longest row, %s, only %s", s.site.shortHostList(nodes), s.capacity(sum(best)))
}

// nodeRange returns "2 nodes" or "2 to 4 nodes".
func (s *shape) nodeRange() string {
	if s.minNodes == s.maxNodes {
		return count(s.minNodes, "node")
	}
	return fmt.Sprintf("%d to %d nodes", s.minNodes, s.maxNodes)
}
