package fsm

import "fmt"

// NodeState is a set of flags. As in Slurm, several may hold at once: a node can be drained and also not respond.
// The zero value is the state of a node that is configured but has never joined.
type NodeState uint32

// The flags. Each stands for fields of the Node record.
const (
	NodeJoined              NodeState = 1 << iota // its agent has connected at least once
	NodeResponding                                // the leader hears from it
	NodeGivenUp                                   // its attempts were ended without its word, and it has not returned
	NodeDown                                      // an operator, or a reboot's outcome, has set it down
	NodeDrained                                   // it finishes its jobs and takes no new ones
	NodeBackingOff                                // it takes no new jobs for some seconds, after failures
	NodeRebootRequested                           // it is to reboot once it is idle, or does so now
	NodeDrainingForReboot                         // it takes no new jobs until that is over
	NodeRebooting                                 // it has been told to reboot, and is not back
	NodePowerSaving                               // power saving applies to it
	NodePoweringDown                              // it is being put to sleep
	NodePoweredDown                               // it is asleep
	NodePoweringUp                                // it is being woken
	NodePowerDownRequested                        // it is to be put to sleep once it is idle
	NodeDrainingToPowerDown                       // it takes no new jobs until then
	NodePowerUpRequested                          // it is to be woken

	// NodeSleeping is the stages of power saving in which a node runs nothing, and is not expected to respond.
	NodeSleeping = NodePoweringDown | NodePoweredDown | NodePoweringUp

	rebootFlags       = NodeRebootRequested | NodeDrainingForReboot | NodeRebooting
	powerDownFlags    = NodePowerDownRequested | NodeDrainingToPowerDown
	powerRequestFlags = powerDownFlags | NodePowerUpRequested
)

// Has reports whether any of some flags is set.
func (s NodeState) Has(flags NodeState) bool { return s&flags != 0 }

// State returns the state of a node whose record may be nil.
func (n *Node) State() (state NodeState) {
	if n == nil {
		return 0
	}
	set := func(flag NodeState, holds bool) {
		if holds {
			state |= flag
		}
	}
	set(NodeJoined, n.Hello != nil)
	set(NodeResponding, n.Responding)
	set(NodeGivenUp, n.GivenUp != nil)
	set(NodeDown, n.Down != nil)
	set(NodeDrained, n.Drain != nil)
	set(NodeBackingOff, n.BackoffUntil != 0)
	set(NodeRebootRequested, n.Reboot != nil)
	set(NodeDrainingForReboot, n.Reboot.GetAsap() || n.Reboot.GetIssueTime() != nil)
	set(NodeRebooting, n.Reboot.GetIssueTime() != nil)
	if power := n.Power; power != nil {
		state |= NodePowerSaving
		set(NodePoweringDown, power.Stage == poweringDown)
		set(NodePoweredDown, power.Stage == poweredDown)
		set(NodePoweringUp, power.Stage == poweringUp)
		set(NodePowerDownRequested, power.Request == wantsDown || power.Request == wantsDownASAP)
		set(NodeDrainingToPowerDown, power.Request == wantsDownASAP)
		set(NodePowerUpRequested, power.Request == wantsUp)
	}
	return state
}

// InService reports whether the node, which may be nil, takes new jobs now.
func (n *Node) InService() bool {
	state := n.State()
	return state.Has(NodeResponding) && !state.Has(NodeDown|NodeDrained|NodeDrainingForReboot|NodeBackingOff|NodeSleeping|NodeDrainingToPowerDown)
}

// nodeMove is a kind of change to a node's state.
type nodeMove uint8

const (
	join nodeMove = iota
	regainContact
	loseContact
	giveUp
	dropFromCluster
	drain
	drainOnEvidence
	undrain
	setDown
	declareOff
	resume
	backOff
	endBackoff
	requestReboot
	cancelReboot
	issueReboot
	completeReboot
	abandonReboot
	completeRebootAsleep
	beginPowerSaving
	endPowerSaving
	requestPower
	beginPowerDown
	completePowerDown
	abandonPowerDown
	beginPowerUp
	completePowerUp
)

// nodeMoves holds every legal change of a node's state. A node may make a move if it has all the flags in needs, one
// of those in needsOne, and none of those in not. The move may then set and clear only the flags that it lists.
//
// A new stage in a node's life is a flag, the moves into and out of it, and that flag in the not of each move that it
// rules out. A node that is deleted has no record, and so no state (node_delete.go).
var nodeMoves = [...]struct{ needs, needsOne, not, sets, clears NodeState }{
	join: {sets: NodeJoined | NodeResponding, clears: NodeGivenUp},
	// A node that was given up must join again, which it does once it has heard that and has killed its jobs.
	regainContact:   {needs: NodeJoined, not: NodeGivenUp, sets: NodeResponding},
	loseContact:     {needs: NodeJoined, not: NodeGivenUp, clears: NodeResponding},
	giveUp:          {not: NodeSleeping, sets: NodeGivenUp, clears: NodeResponding},
	dropFromCluster: {clears: NodeResponding},

	drain:           {sets: NodeDrained},
	drainOnEvidence: {not: NodeDrained, sets: NodeDrained}, // The first reason stays.
	undrain:         {needsOne: NodeDrained | NodeDrainingForReboot | NodeDrainingToPowerDown, clears: NodeDrained | NodeBackingOff | rebootFlags | powerDownFlags},
	setDown:         {sets: NodeDown},
	declareOff:      {not: NodeResponding, sets: NodeDown},
	resume: {
		needsOne: NodeDown | NodeDrained | NodeDrainingForReboot | powerDownFlags, sets: NodePoweredDown,
		clears: NodeDown | NodeDrained | NodeBackingOff | rebootFlags | powerDownFlags | NodePoweringUp,
	},

	backOff:    {sets: NodeBackingOff},
	endBackoff: {clears: NodeBackingOff},

	requestReboot:        {sets: NodeRebootRequested | NodeDrainingForReboot, clears: NodeDrainingForReboot},
	cancelReboot:         {not: NodeRebooting, clears: rebootFlags},
	issueReboot:          {needs: NodeRebootRequested | NodeResponding, not: NodeRebooting, sets: NodeDrainingForReboot | NodeRebooting},
	completeReboot:       {needs: NodeRebooting, sets: NodeDown, clears: NodeDown | NodeDrained | NodeBackingOff | rebootFlags},
	abandonReboot:        {needs: NodeRebootRequested, sets: NodeDown, clears: rebootFlags},
	completeRebootAsleep: {needs: NodeRebootRequested, needsOne: NodeSleeping, sets: NodeDown, clears: NodeDown | NodeDrained | NodeBackingOff | rebootFlags},

	beginPowerSaving:  {not: NodePowerSaving, sets: NodePowerSaving | NodePoweredDown, clears: NodeGivenUp},
	endPowerSaving:    {clears: NodePowerSaving | NodeSleeping | powerRequestFlags},
	requestPower:      {needs: NodePowerSaving, sets: powerRequestFlags, clears: powerRequestFlags},
	beginPowerDown:    {needs: NodePowerSaving, not: NodePoweringDown | NodeRebooting, sets: NodePoweringDown, clears: NodeSleeping | NodeGivenUp | powerRequestFlags},
	completePowerDown: {needs: NodePoweringDown, sets: NodePoweredDown, clears: NodePoweringDown},
	abandonPowerDown:  {needs: NodePoweringDown | NodeResponding, clears: NodePoweringDown | NodePowerUpRequested | NodeDown},
	beginPowerUp:      {needs: NodePoweredDown, sets: NodePoweringUp, clears: NodePoweredDown | NodePowerUpRequested},
	// A node that joins while it powers down is about to go all the same.
	completePowerUp: {needsOne: NodePoweredDown | NodePoweringUp, clears: NodeSleeping | NodePowerUpRequested | NodeDown},
}

// may reports whether the node, which may be nil, is in a state from which it can make a move.
func (n *Node) may(move nodeMove) bool {
	rule, state := nodeMoves[move], n.State()
	return state&rule.needs == rule.needs && (rule.needsOne == 0 || state.Has(rule.needsOne)) && !state.Has(rule.not)
}

// move makes a move with an edited node, by calling a function that sets its fields. If the node's state rules the
// move out, it does nothing and reports false. Every change to the fields behind the flags goes through here.
func (n *Node) move(move nodeMove, change func()) bool {
	if !n.may(move) {
		return false
	}
	rule, before := nodeMoves[move], n.State()
	change()
	after := n.State()
	if after&^before&^rule.sets != 0 || before&^after&^rule.clears != 0 {
		panic(fmt.Sprintf("fsm: move %d may not take node %s from state %#b to %#b", move, n.Name, before, after))
	}
	return true
}
