package fsm

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

// Reports need the past of nodes and advance reservations. It is kept as periods, in each of which one of those stayed as
// it was. The state has the present ones. One that ends gets a history index, and goes to the history as a finished job does.

// endedPeriodsBytes bounds the ended periods in the state. While so many wait for the history, further ones are lost.
const endedPeriodsBytes = 16 << 20

// updatePeriods brings the periods up to date after a command that may have changed reservations, or nodes without saveNode.
func (t *txn) updatePeriods(cmd *Command) {
	if t.AtVersion1() {
		return
	}
	switch cmd.Op.(type) {
	case *Command_SetConfig, *Command_DeleteNodes, *Command_RaiseVersion, *Command_RestoreSnapshot:
		for _, name := range slices.Collect(t.nodePeriods.Keys()) {
			if t.Node(name) == nil {
				t.updateNodePeriod(name)
			}
		}
		for node := range t.Nodes() {
			t.updateNodePeriod(node.Name)
		}
		t.updateReservationPeriods()
	case *Command_PutReservation, *Command_DeleteReservation, *Command_Tick:
		t.updateReservationPeriods()
	}
}

// updateNodePeriod ends a node's period if that no longer describes it, and begins the next.
func (t *txn) updateNodePeriod(name string) {
	if t.AtVersion1() {
		return
	}
	old, present := t.nodePeriods.Get(name), t.describeForPeriod(t.Node(name))
	if proto.Equal(old.GetNode(), present) {
		return
	}
	at := max(t.now, Nanos(old.GetStartTime())) // A new leader's clock may be behind.
	if old != nil {
		t.nodePeriods.Delete(name)
		t.endPeriod(old, at)
	}
	if present != nil {
		t.header.Periods++
		t.header.FirstPeriodTime = cmp.Or(t.header.FirstPeriodTime, at)
		t.nodePeriods.Set(name, &rpc.Period{Number: t.header.Periods, StartTime: Timestamp(at), Subject: &rpc.Period_Node{Node: present}})
	}
}

// describeForPeriod returns how a node is now, or nil if it has no record.
func (t *txn) describeForPeriod(node *Node) *rpc.NodePeriod {
	if node == nil {
		return nil
	}
	if t.declared == nil || t.declared.Config != t.Config() {
		t.declared = layout.Build(t.Config(), func(func(string, *rpc.Hardware) bool) {})
	}
	offered := t.declared.Offer(node.Name, node.Hello.GetHardware())
	period := &rpc.NodePeriod{
		Name: node.Name, Size: &rpc.Totals{Nodes: 1, Cpus: offered.Cpus, MemoryMb: offered.MemoryMb, Gpus: uint32(len(offered.GpuTypes))},
		Conditions: node.conditions(),
	}
	// The mark has no time, so that a repeat of the same reason is no new period.
	switch mark := cmp.Or(node.Down, node.Draining(), node.GivenUp); {
	case mark != nil:
		period.Mark = &rpc.NodeMark{Reason: mark.Reason, Actor: mark.Actor, ActorUid: mark.ActorUid}
	case slices.Contains(period.Conditions, rpc.NodeCondition_NODE_CONDITION_POWERED_DOWN):
		period.Mark = &rpc.NodeMark{Reason: "Powered down"}
	case len(period.Conditions) > 0:
		period.Mark = &rpc.NodeMark{Reason: "Not responding"}
	}
	return period
}

// conditions returns what keeps the node out of service. A back-off lasts only seconds, and is left out.
func (n *Node) conditions() (conditions []rpc.NodeCondition) {
	state, asleep := n.State(), n.Power.GetStage() != rpc.PowerStage_POWER_STAGE_UNSPECIFIED
	note := func(condition rpc.NodeCondition, holds bool) {
		if holds {
			conditions = append(conditions, condition)
		}
	}
	note(rpc.NodeCondition_NODE_CONDITION_DOWN, state.Has(NodeDown) || state.Has(NodeGivenUp) && !asleep)
	note(rpc.NodeCondition_NODE_CONDITION_DRAINED, state.Has(NodeDrained|NodeDrainingForReboot))
	note(rpc.NodeCondition_NODE_CONDITION_NOT_RESPONDING, !state.Has(NodeResponding) && !asleep)
	note(rpc.NodeCondition_NODE_CONDITION_REBOOTING, state.Has(NodeRebooting))
	note(rpc.NodeCondition_NODE_CONDITION_POWERED_DOWN, asleep)
	return conditions
}

// updateReservationPeriods gives each reservation a period for as long as its record stays the same. No command need come
// when a reservation begins, so its period begins when it is made. A period that ends before its reservation has begun is dropped.
func (t *txn) updateReservationPeriods() {
	for _, period := range slices.Collect(t.reservationPeriods.Values()) {
		was := period.GetReservation()
		if proto.Equal(was, t.Reservation(was.Name)) {
			continue
		}
		t.reservationPeriods.Delete(was.Name)
		if t.now > Nanos(was.StartTime) {
			t.endPeriod(period, min(t.now, Nanos(was.EndTime)))
			t.recordMissedOccurrences(was)
		}
	}
	for reservation := range t.Reservations() {
		if t.reservationPeriods.Get(reservation.Name) == nil {
			t.reservationPeriods.Set(reservation.Name, t.newReservationPeriod(reservation, t.now))
		}
	}
}

func (t *txn) newReservationPeriod(reservation *rpc.Reservation, from int64) *rpc.Period {
	t.header.Periods++
	return &rpc.Period{Number: t.header.Periods, StartTime: Timestamp(from), Subject: &rpc.Period_Reservation{Reservation: reservation}}
}

// missedOccurrences bounds the periods that one command adds for a reservation. It is a week of hourly ones.
const missedOccurrences = 7 * 24

// recordMissedOccurrences gives a period to each later occurrence of a reservation that began while no command came.
func (t *txn) recordMissedOccurrences(was *rpc.Reservation) {
	for o := range recurrence.From(was, Nanos(was.EndTime), missedOccurrences) {
		if o.Start >= t.now {
			return
		}
		missed := table.Edit(was)
		missed.StartTime, missed.EndTime = o.Times()
		if present := t.Reservation(was.Name); proto.Equal(missed, present) {
			t.reservationPeriods.Set(was.Name, t.newReservationPeriod(present, o.Start))
		} else {
			t.endPeriod(t.newReservationPeriod(missed, o.Start), min(t.now, o.End))
		}
	}
}

// endPeriod sends a period on its way to the history, unless it has lasted no time.
func (t *txn) endPeriod(period *rpc.Period, at int64) {
	for t.endedPeriodBytes >= endedPeriodsBytes && t.oldestArchivedPeriod() != nil {
		t.purgeOldestPeriod()
	}
	if at <= Nanos(period.StartTime) || t.endedPeriodBytes >= endedPeriodsBytes {
		return
	}
	period = table.Edit(period)
	period.EndTime = Timestamp(at)
	t.header.HistoryIndex++
	t.storeEndedPeriod(&EndedPeriod{HistoryIndex: t.header.HistoryIndex, Period: period})
}
