package sched

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
)

// NodesToSuspend returns the nodes that should be put to sleep now, those that have been due for longest first.
func NodesToSuspend(view *fsm.State, now int64) (names []string) {
	var due []*fsm.Node
	for node := range view.Nodes() {
		if view.SleepsAt(node) <= now {
			due = append(due, node)
		}
	}
	if len(due) == 0 {
		return nil
	}
	f := NewForecast(view, now)
	f.lock()
	defer f.mu.Unlock()
	slices.SortFunc(due, func(a, b *fsm.Node) int {
		return cmp.Or(cmp.Compare(view.SleepsAt(a), view.SleepsAt(b)), hostlist.Compare(a.Name, b.Name))
	})
	for _, node := range due {
		if f.whyStaysAwake(node) == "" {
			names = append(names, node.Name)
		}
	}
	return names
}

// whyStaysAwake says why an idle node is not put to sleep when that is due, or returns "".
func (f *Forecast) whyStaysAwake(record *fsm.Node) string {
	if f.neededAwake == nil {
		f.findNeededAwake()
	}
	p, state := f.pass, record.State()
	node := int32(p.site.Machine(record.Name).Index)
	if why := f.neededAwake[record.Name]; why != "" || state.Has(fsm.NodePowerDownRequested) {
		return why
	}
	terms := f.view.PowerTerms(record.Name)
	for _, b := range f.bookingsByNode[node] {
		if time.Duration(b.start-f.now) <= terms.SuspendTimeout+terms.ResumeTimeout {
			return fmt.Sprintf("job %s is to start on it %s", label(b.job), soon(b.start, f.now))
		}
	}
	if record.Sleeping() { // A program has failed for it. It is not awake, so nothing is gained by leaving it as it is.
		return ""
	}
	var reserved, maintenance bool
	for _, e := range p.time.rows[node].exclusions {
		if e.claimer != nil {
			return "it is set aside for job " + label(e.claimer)
		}
		if e.reservation != nil && e.from <= f.now && f.now < e.to {
			reserved, maintenance = true, maintenance || e.reservation.Maintenance
		}
	}
	holds := map[string]bool{
		"down": state.Has(fsm.NodeDown | fsm.NodeGivenUp), "drain": record.Draining() != nil, "not_responding": !record.Responding,
		"reserved": reserved, "maint": maintenance,
	}
	for _, word := range f.view.Config().Power.ExcludeStates {
		if holds[word] {
			return "its state, " + word + ", is among power's exclude_states"
		}
	}
	if p.spares.set.has(node) {
		return "it is a spare"
	}
	return f.keptIdle[record.Name]
}

// findNeededAwake works out which nodes not even an operator's request puts to sleep yet, and which ones keep_idle leaves awake.
func (f *Forecast) findNeededAwake() {
	f.neededAwake, f.keptIdle = map[string]string{}, map[string]string{}
	for name, job := range f.view.Promised() {
		f.neededAwake[name] = "it is kept for job " + label(job)
	}
	for witness, silent := range f.view.NeededWitnesses() {
		f.neededAwake[witness] = "it is a witness of " + silent + ", which has jobs and does not respond"
	}
	for _, group := range f.view.Config().Power.Groups {
		if group.KeepIdle == 0 {
			continue
		}
		// Those that are due last are kept, so that the same ones stay awake.
		idle := slices.DeleteFunc(layout.Expand(group.Nodes), func(name string) bool {
			node := f.view.Node(name)
			return !node.InService() || node.State().Has(fsm.NodePowerDownRequested) || len(f.view.Assignments(name)) > 0
		})
		slices.SortStableFunc(idle, func(a, b string) int {
			return cmp.Compare(f.view.SleepsAt(f.view.Node(b)), f.view.SleepsAt(f.view.Node(a)))
		})
		why := fmt.Sprintf("power's keep_idle leaves %s of its group awake", count(group.KeepIdle, "idle node"))
		for _, name := range idle[:min(len(idle), int(group.KeepIdle))] {
			f.keptIdle[name] = why
		}
	}
}
