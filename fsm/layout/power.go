package layout

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

const defaultResumeTimeout = 10 * time.Minute

// PowerTerms is how power saving treats a node.
type PowerTerms struct {
	IdleTime       time.Duration // zero if only an operator puts it to sleep
	SuspendTimeout time.Duration // zero if the document gives none
	ResumeTimeout  time.Duration
}

// applyPower gives their terms to the machines that power saving applies to.
func (l *Layout) applyPower() {
	power := l.Config.GetPower()
	if power == nil {
		return
	}
	terms := PowerTerms{ResumeTimeout: defaultResumeTimeout}.amended(power.IdleTime, power.SuspendTimeout, power.ResumeTimeout)
	machines := l.Machines
	if power.Nodes != "" {
		machines = l.find(power.Nodes)
	}
	for _, machine := range machines {
		machine.Power = new(terms)
	}
	for _, group := range power.Groups {
		for _, machine := range l.find(group.Nodes) {
			if machine.Power != nil {
				*machine.Power = machine.Power.amended(group.IdleTime, group.SuspendTimeout, group.ResumeTimeout)
			}
		}
	}
	excluded := l.find(power.ExcludeNodes)
	for _, partition := range l.Partitions {
		if slices.Contains(power.ExcludePartitions, partition.Name) {
			excluded = append(excluded, partition.Machines...)
		}
	}
	for _, machine := range excluded {
		if machine.Power != nil {
			machine.Power.IdleTime = 0
		}
	}
}

func (t PowerTerms) amended(idleTime, suspendTimeout, resumeTimeout *durationpb.Duration) PowerTerms {
	return PowerTerms{
		IdleTime:       cmp.Or(idleTime.AsDuration(), t.IdleTime),
		SuspendTimeout: cmp.Or(suspendTimeout.AsDuration(), t.SuspendTimeout),
		ResumeTimeout:  cmp.Or(resumeTimeout.AsDuration(), t.ResumeTimeout),
	}
}

// find returns those of a host list's nodes that the layout has.
func (l *Layout) find(list string) (machines []*Machine) {
	for _, name := range Expand(list) {
		if machine := l.byName[name]; machine != nil {
			machines = append(machines, machine)
		}
	}
	return machines
}
