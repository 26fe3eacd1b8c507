package fsm

import (
	"fmt"
	"strings"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// nodeLifeStep takes the steps of a scenario that put nodes to sleep, wake them and delete them. It reports whether it knows the verb.
func (s *scenario) nodeLifeStep(verb string, args []string, options map[string]string) bool {
	switch verb {
	case "suspend": // NODES
		s.apply(&Command{Op: &Command_BeginPower{&BeginPower{Suspend: layout.Expand(args[0])}}})
	case "wake": // NODES
		s.apply(&Command{Op: &Command_BeginPower{&BeginPower{Resume: layout.Expand(args[0])}}})
	case "program": // NODES [failure=]: the site's program ends
		s.apply(endPowerOf(s.state, layout.Expand(args[0]), options["failure"]))
	case "power_down", "power_down_asap", "power_down_force", "power_up": // NODES
		change := &UpdateNodes{Nodes: layout.Expand(args[0]), Action: rpc.NodeAction(rpc.NodeAction_value["NODE_ACTION_"+strings.ToUpper(verb)])}
		s.apply(&Command{Actor: &Actor{Name: "root", Admin: true}, Op: &Command_UpdateNodes{change}})
	case "claim": // JOB NODES
		claim := &Claim{Partition: "batch"}
		for _, node := range layout.Expand(args[1]) {
			claim.Allocations = append(claim.Allocations, &rpc.Allocation{Node: node, Cpus: 1})
		}
		schedule := &Schedule{PlannedAt: s.state.Index(), Preemptions: []*Preemption{{JobId: s.job(args[0]).Id, Claim: claim}}}
		if s.apply(&Command{Op: &Command_Schedule{schedule}}).Jobs.Changed == 0 {
			fmt.Fprintln(&s.out, "not claimed")
		}
	case "remove": // NODES
		s.apply(deletionOf(s.state, layout.Expand(args[0])...))
	case "agent": // NODE SECOND: an agent that started then joins
		cmd := registration(args[0], "")
		cmd.GetRegisterNode().Hello.Agent = &rpc.AgentInfo{StartTime: Timestamp(int64(s.number(args[1])) * 1e9)}
		if s.apply(cmd).Failure == nil {
			fmt.Fprintln(&s.out, "epoch", s.state.Node(args[0]).Epoch)
		}
	case "set-aside": // NAME NODES [cpus=]: so many of each node
		r := &rpc.Reservation{Name: args[0], Nodes: args[1], StartTime: Timestamp(s.now), EndTime: Timestamp(2 * s.now), Maintenance: true}
		if cpus := s.number(options["cpus"]); cpus != 0 {
			r.Maintenance, r.Cpus = false, []*rpc.ReservedCpus{{Nodes: args[1], Cpus: cpus}}
		}
		s.apply(&Command{Op: &Command_PutReservation{&PutReservation{Reservation: r, IgnoreJobs: true}}})
	case "reserved-nodes":
		for r := range s.state.Reservations() {
			fmt.Fprintln(&s.out, r.Name, r.Nodes)
			for _, part := range r.Cpus {
				fmt.Fprintln(&s.out, " ", part.Cpus, "CPUs of", part.Nodes)
			}
		}
	case "witnesses": // NODE WITNESSES
		s.apply(&Command{Op: &Command_SetWitnesses{&SetWitnesses{Node: args[0], Witnesses: layout.Expand(args[1])}}})
	case "claims":
		for name, job := range s.state.Promised() {
			fmt.Fprintln(&s.out, job.Label(), "claims", name)
		}
	default:
		return false
	}
	return true
}

func endPowerOf(s *State, nodes []string, failure string) *Command {
	end := &EndPower{Nodes: nodes, Failure: failure}
	for _, name := range nodes {
		end.Runs = append(end.Runs, s.Node(name).GetPower().GetRun())
	}
	return &Command{Op: &Command_EndPower{end}}
}

func deletionOf(s *State, nodes ...string) *Command {
	return &Command{Op: &Command_DeleteNodes{&DeleteNodes{Nodes: nodes, Revision: s.header.ConfigRevision}}}
}

func describePower(node *Node) (words []string) {
	if node.Sleeping() {
		words = append(words, strings.TrimPrefix(node.Power.Stage.String(), "POWER_STAGE_"))
	}
	if request := node.Power.GetRequest(); request != noRequest {
		words = append(words, "request="+strings.TrimPrefix(request.String(), "POWER_REQUEST_"))
	}
	if node.Power.GetRun() != 0 {
		words = append(words, "program_due")
	}
	if node.Power.GetRun() != 0 && node.Power.ResumeFailed {
		words = append(words, "clean_up")
	}
	if failure := node.Power.GetFailure(); failure != "" {
		words = append(words, "failure="+failure)
	}
	return words
}

func randomNodeLifeCommand(t *rapid.T, s *State, actor *Actor, node string) *Command {
	nodes := []string{node}
	claim := &Claim{Partition: "batch", Allocations: []*rpc.Allocation{{Node: node, Cpus: 1}}}
	return pick(t,
		&Command{Op: &Command_BeginPower{&BeginPower{Suspend: nodes}}},
		&Command{Op: &Command_BeginPower{&BeginPower{Resume: nodes}}},
		endPowerOf(s, nodes, pick(t, "", "no luck")),
		&Command{Op: &Command_Schedule{&Schedule{PlannedAt: s.Index(), Preemptions: []*Preemption{{JobId: randomID(t, s), Claim: claim}}}}},
		&Command{Actor: actor, Op: &Command_UpdateNodes{&UpdateNodes{Nodes: nodes, Action: rpc.NodeAction_NODE_ACTION_POWER_DOWN + rpc.NodeAction(upTo(t, 3))}}},
		deletionOf(s, node))
}

// checkNodesExist fails unless the layout has every node that the scheduler would look up.
func checkNodesExist(t failer, s *State) {
	t.Helper()
	for name, job := range s.Promised() {
		if s.Layout().Machine(name) == nil {
			t.Fatalf("job %d is promised %s, which is no node", job.Id, name)
		}
	}
	for running := range s.Running() {
		for _, allocation := range running.Job.LastAttempt().Allocations {
			if s.Layout().Machine(allocation.Node) == nil {
				t.Fatalf("job %d runs on %s, which is no node", running.Job.Id, allocation.Node)
			}
		}
	}
	for _, machine := range s.Layout().Machines {
		if (machine.Power == nil) != (s.Node(machine.Name).GetPower() == nil) {
			t.Fatalf("the document and the record of %s disagree on whether power saving applies to it", machine.Name)
		}
	}
}
