package sim

import (
	"cmp"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// History is a part of a cluster's past, with its nodes and accounts as they are now.
type History struct {
	Jobs     []*rpc.Job
	Nodes    []*rpc.Node
	Accounts *rpc.Accounts
	Now      int64
	// Document describes the nodes if Nodes has none with CPUs.
	Document *rpc.Config
}

// Trace returns the jobs to replay, and how they really fared. A job arrives when it became eligible,
// and runs for as long as its last attempt did, or has so far. Jobs that never started are dropped.
func (h *History) Trace() (*Trace, *Result, error) {
	t := new(Trace)
	for _, node := range h.Nodes {
		t.nodes = appendNode(t.nodes, node.Name, node.Hardware)
	}
	if len(t.nodes) == 0 {
		t.nodes = withDescribed(nil, layout.Build(h.Document, func(func(string, *rpc.Hardware) bool) {}))
	}
	if len(t.nodes) == 0 {
		return nil, nil, errors.New("no node has joined, and the cluster document gives the CPUs of none")
	}
	for _, recorded := range h.Jobs {
		if len(recorded.Attempts) == 0 || recorded.State == rpc.JobState_JOB_STATE_PENDING {
			t.Dropped++
			continue
		}
		last := recorded.Attempts[len(recorded.Attempts)-1]
		start := fsm.Nanos(last.StartTime)
		t.jobs = append(t.jobs, job{
			submit: min(start, fsm.Nanos(cmp.Or(recorded.EligibleTime, recorded.SubmitTime))),
			run:    max(1, cmp.Or(fsm.Nanos(last.EndTime), h.Now)-start), recorded: recorded,
		})
	}
	if len(t.jobs) == 0 {
		return nil, nil, errors.New("no job ran in that time")
	}
	actual, err := t.actual()
	t.date = t.sort()
	t.accounts = withGrantsBy(h.Accounts, t.date)
	return t, actual, err
}

// withGrantsBy leaves out the grants of accounts that had none yet at a time. Their jobs needed none then, and would
// all wait for the first.
func withGrantsBy(accounts *rpc.Accounts, at int64) *rpc.Accounts {
	had := map[string]bool{}
	for _, grant := range accounts.GetGrants() {
		had[grant.Account] = had[grant.Account] || fsm.Nanos(grant.StartTime) <= at
	}
	accounts = table.Edit(accounts)
	accounts.Grants = slices.DeleteFunc(slices.Clone(accounts.Grants), func(grant *rpc.Grant) bool { return !had[grant.Account] })
	return accounts
}

// ampleMemory is what a node has, in MiB, if it has never joined and the document does not say.
const ampleMemory = 1 << 24

// appendNode adds a node to those of a replay, given what it offers. One whose CPUs are not known is left out.
func appendNode(nodes []*rpc.Node, name string, offered *rpc.Hardware) []*rpc.Node {
	if offered.GetCpus() == 0 {
		return nodes
	}
	// The replay applies the cluster document, which must not take out a second time what it keeps for the system.
	hardware := layout.Unreserved(offered)
	hardware.MemoryMb = cmp.Or(hardware.MemoryMb, ampleMemory)
	return append(nodes, &rpc.Node{Name: name, Hardware: hardware})
}

// withDescribed returns some nodes and the others that a document describes.
func withDescribed(nodes []*rpc.Node, described *layout.Layout) []*rpc.Node {
	has := map[string]bool{}
	for _, node := range nodes {
		has[node.Name] = true
	}
	nodes = slices.Clip(nodes)
	for _, machine := range described.Machines {
		if !has[machine.Name] {
			nodes = appendNode(nodes, machine.Name, machine.Hardware)
		}
	}
	return nodes
}

// actual measures what happened. The jobs' times must still be dates.
func (t *Trace) actual() (*Result, error) {
	m := newMeter(func() {})
	_, m.capacity = t.Size()
	var changes []sample
	for i := range t.jobs {
		j := &t.jobs[i]
		last := j.recorded.Attempts[len(j.recorded.Attempts)-1]
		start, cpus := fsm.Nanos(last.StartTime), resource.Sum(last.Allocations).CPUs
		m.finish(j, start-j.submit)
		changes = append(changes, sample{j.submit, 0, 1}, sample{start, cpus, -1}, sample{start + j.run, -cpus, 0})
	}
	slices.SortStableFunc(changes, func(a, b sample) int { return cmp.Compare(a.at, b.at) })
	var queued int
	for _, change := range changes {
		m.inUse, queued = m.inUse+change.inUse, queued+change.queued
		m.sample(change.at-changes[0].at, queued)
	}
	return m.result()
}

// recordedSpec keeps what the scheduler looks at, less what was tied to the job's own time. A job whose
// partitions are all gone goes to the default one.
func recordedSpec(recorded *rpc.Job, layout *layout.Layout) *rpc.JobSpec {
	was := recorded.Spec
	spec := &rpc.JobSpec{
		Partitions: slices.DeleteFunc(slices.Clone(was.Partitions), func(name string) bool { return layout.Partition(name) == nil }),
		Resources:  proto.CloneOf(was.Resources), Account: was.Account, Qos: was.Qos, Nice: was.Nice, NoRequeue: was.NoRequeue,
	}
	if len(spec.Partitions) == 0 {
		spec.Partitions = []string{layout.Partition("").Name}
	}
	spec.Resources.Deadline, spec.Resources.Reservation = nil, ""
	return spec
}
