package fsm

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc"
)

// TestEveryCommandKeepsToTheTableOfNodeMoves finds every state that a node can reach, by giving each state every
// command. A change that the table does not list would panic.
func TestEveryCommandKeepsToTheTableOfNodeMoves(t *testing.T) {
	config := &rpc.Config{RebootProgram: "/reboot", RebootTimeout: Duration(int64(time.Minute)), Nodes: []*rpc.NodeConfig{{Names: "n1"}}}
	config.Power = &rpc.PowerConfig{IdleTime: Duration(int64(time.Minute))}
	var boots int
	commands := func(s *State) []*Command {
		boots++
		rebooted := registration("n1", "spool")
		rebooted.GetRegisterNode().Hello.BootId = fmt.Sprint(boots)
		all := []*Command{
			rebooted, registration("n1", "spool"),
			{Op: &Command_Tick{new(Tick)}},
			{Op: &Command_SetResponding{&SetResponding{Nodes: []string{"n1"}}}},
			{Op: &Command_SetResponding{&SetResponding{Nodes: []string{"n1"}, Responding: true}}},
			{Op: &Command_UpdateNodes{&UpdateNodes{Nodes: []string{"n1"}, Action: rpc.NodeAction_NODE_ACTION_DRAIN}}},
			{Op: &Command_BeginPower{&BeginPower{Suspend: []string{"n1"}}}},
			{Op: &Command_BeginPower{&BeginPower{Resume: []string{"n1"}}}},
			endPowerOf(s, []string{"n1"}, ""), endPowerOf(s, []string{"n1"}, "no luck"),
			{Op: &Command_SetConfig{&SetConfig{Config: config}}},
			{Op: &Command_SetConfig{&SetConfig{Config: &rpc.Config{RebootProgram: "/reboot", RebootTimeout: config.RebootTimeout, Nodes: config.Nodes}}}},
		}
		for _, action := range slices.Sorted(maps.Keys(moveOfAction)) {
			for variant := range 6 {
				if variant > 0 && action != rpc.NodeAction_NODE_ACTION_REBOOT {
					break
				}
				update := &UpdateNodes{Nodes: []string{"n1"}, Action: action, Asap: variant < 3, NextState: rpc.RebootNextState(variant % 3)}
				all = append(all, &Command{Actor: &Actor{Name: "root"}, Op: &Command_UpdateNodes{update}})
			}
		}
		return all
	}

	start := New()
	start.Apply(1, 1, &Command{Op: &Command_Init{&Init{ClusterVersion: Version, Config: config}}})
	type variant struct {
		state       NodeState
		next        rpc.RebootNextState
		due, failed bool // the site's program
	}
	seen, reached := map[variant]bool{}, NodeState(0)
	for queue := []*State{start}; len(queue) > 0; queue = queue[1:] {
		backingOff := &txn{State: queue[0].Fork()}
		node := backingOff.editNode("n1")
		backingOff.backOff(node, time.Second)
		backingOff.storeNode(node)
		successors := []*State{backingOff.State}
		for _, cmd := range commands(queue[0]) {
			s := queue[0].Fork()
			cmd.Time = int64(s.Index()) * int64(time.Hour)
			s.Apply(s.Index()+1, 1, cmd)
			successors = append(successors, s)
		}
		for _, s := range successors {
			state := s.Node("n1").State()
			if state.Has(NodeResponding) && (state.Has(NodeGivenUp) || !state.Has(NodeJoined)) {
				t.Fatalf("a node responds in state %#b", state)
			}
			power := s.Node("n1").GetPower()
			if key := (variant{state, s.Node("n1").GetReboot().GetNextState(), power.GetRun() != 0, power.GetFailure() != ""}); !seen[key] {
				seen[key], reached, queue = true, reached|state, append(queue, s)
			}
		}
	}
	if all := NodePowerUpRequested<<1 - 1; reached != all || len(seen) < 100 {
		t.Errorf("%d states were reached, with the flags %#b of %#b", len(seen), reached, all)
	}
}

func TestANodeMoveMayChangeOnlyItsOwnFlags(t *testing.T) {
	node := &Node{Name: "n1", Responding: true}
	if node.move(declareOff, func() { t.Error("a node that responds was declared off") }) {
		t.Error("a move that was ruled out is reported as made")
	}
	defer func() {
		if recover() == nil {
			t.Error("a drain was allowed to stop a node responding")
		}
	}()
	node.move(drain, func() { node.Responding = false })
}
