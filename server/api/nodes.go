package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/access"
	"github.com/quorate/quorate/server/validate"
)

// ListNodes implements rpc.ClusterServiceServer.
func (s *Server) ListNodes(ctx context.Context, request *rpc.ListNodesRequest) (*rpc.ListNodesResponse, error) {
	start, err := pageStart(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	named, failure := nodeChoice(view, request.Nodes)
	if failure != nil {
		return nil, failure.Err()
	}
	var partitions []*layout.Partition
	for _, name := range slices.Compact(slices.Sorted(slices.Values(request.Partitions))) {
		partition, failure := validate.Partition(view, "partitions", name)
		if failure != nil {
			return nil, failure.Err()
		}
		partitions = append(partitions, partition)
	}

	response := &rpc.ListNodesResponse{Now: timestamppb.Now(), Cursor: cursorAt(view.LastEvent())}
	machines, reserved, size := view.Layout().Machines, reservedNodes(view, fsm.Nanos(response.Now)), 0
	rights := callOf(ctx).rights
	for at := start; at < uint64(len(machines)); at++ {
		machine := machines[at]
		if !rights.SeesNode(view, machine.Name) {
			continue
		}
		if !named(machine.Name) || len(partitions) > 0 && !slices.ContainsFunc(partitions, func(p *layout.Partition) bool { return p.Has(machine) }) {
			continue
		}
		if len(response.Nodes) >= pageSize(request.PageSize) || size >= pageBytes {
			response.NextPageToken = strconv.FormatUint(at, 10)
			break
		}
		node := describeNode(view, machine, reserved[machine.Name])
		node.Load = s.nodeLoad(machine.Name)
		if len(view.Assignments(machine.Name)) > 0 {
			node.LastBusyTime = response.Now
		}
		rights.RedactNode(view, node)
		response.Nodes, size = append(response.Nodes, node), size+proto.Size(node)
	}
	return response, nil
}

// nodeChoice reads a request's host list of nodes, which picks every node if it is empty.
func nodeChoice(view *fsm.State, list string) (func(node string) bool, *rpc.Failure) {
	names, failure := validate.Nodes(view, "nodes", list)
	named := make(map[string]bool, len(names))
	for _, name := range names {
		named[name] = true
	}
	return func(node string) bool { return len(named) == 0 || named[node] }, failure
}

// reservedNodes returns the reservation that has all of each node now, preferring one for maintenance.
func reservedNodes(view *fsm.State, now int64) map[string]*rpc.Reservation {
	reserved := map[string]*rpc.Reservation{}
	for reservation := range view.Reservations() {
		if fsm.Nanos(reservation.StartTime) > now || len(reservation.Cpus) > 0 {
			continue
		}
		names, _ := hostlist.Expand(reservation.Nodes) // it was checked when it was stored
		for _, name := range names {
			if !reserved[name].GetMaintenance() {
				reserved[name] = reservation
			}
		}
	}
	return reserved
}

func describeNode(view *fsm.State, machine *layout.Machine, reservation *rpc.Reservation) *rpc.Node {
	record := view.Node(machine.Name)
	node := &rpc.Node{
		Name: machine.Name, Hardware: machine.Hardware, Features: machine.Features, Weight: machine.Weight,
		Agent: record.GetHello().GetAgent(), Responding: record.GetResponding(),
		Reboot: record.GetReboot(), Drain: record.Draining(), Down: cmp.Or(record.GetDown(), record.GetGivenUp()),
		Reservation: reservation.GetName(), Maintenance: reservation.GetMaintenance(),
		BackoffEndTime: fsm.Timestamp(record.GetBackoffUntil()), Power: record.GetPower(), Notes: record.GetNotes(),
		LastBusyTime: fsm.Timestamp(cmp.Or(record.GetLastBusyTime(), record.GetJoinTime())),
	}
	// A witness that has been deleted or put to sleep stays on record until the node next connects, but is none any more.
	node.Witnesses = slices.DeleteFunc(slices.Clone(record.GetWitnesses()), func(name string) bool {
		return view.Node(name) == nil || !record.Responding && view.Node(name).Sleeping()
	})
	for _, partition := range view.Layout().Partitions {
		if partition.Has(machine) {
			node.Partitions = append(node.Partitions, partition.Name)
		}
	}
	for _, assignment := range view.Assignments(machine.Name) {
		node.Completing = node.Completing || view.Job(assignment.JobId).State == rpc.JobState_JOB_STATE_COMPLETING
	}
	load := view.Load(machine.Name)
	node.AllocatedCpus, node.AllocatedMemoryMb, node.AllocatedGpuIndexes = uint32(load.CPUs), uint64(load.MemoryMB), load.GPUs.Indexes()
	node.AllocatedGres = resource.HeldGres(machine.Hardware, load)
	return node
}

// UpdateNodes implements rpc.ClusterServiceServer.
func (s *Server) UpdateNodes(ctx context.Context, request *rpc.UpdateNodesRequest) (*rpc.UpdateNodesResponse, error) {
	c, action := callOf(ctx), request.Action
	names, failure := validate.Nodes(c.view(), "nodes", request.Nodes)
	takesOut := action != rpc.NodeAction_NODE_ACTION_RESUME && action != rpc.NodeAction_NODE_ACTION_UNDRAIN && !writesOnlyNotes(request)
	ownNode := c.hostOwner && slices.Equal(names, []string{c.node}) && (!takesOut || action == rpc.NodeAction_NODE_ACTION_DRAIN)
	if err := c.needOperator(scopeNodes); err != nil && !ownNode {
		return nil, err
	}
	c.administers = true
	if failure == nil {
		failure = checkNodeUpdate(request, len(names))
	}
	if failure != nil {
		return nil, failure.Err()
	}

	slices.SortFunc(names, hostlist.Compare)
	update := &fsm.UpdateNodes{
		Nodes: slices.Compact(names), Action: action, Reason: request.Reason, Asap: request.Asap, NextState: request.NextState, Notes: request.Notes,
	}
	result, err := c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_UpdateNodes{UpdateNodes: update}})
	if err != nil {
		return nil, err
	}
	s.log.Info("nodes were updated", "by", c.user.Name, "nodes", request.Nodes, "action", action, "reason", request.Reason)
	return &rpc.UpdateNodesResponse{SkippedNodes: result.SkippedNodes}, nil
}

var actionsWithReason = []rpc.NodeAction{rpc.NodeAction_NODE_ACTION_DRAIN, rpc.NodeAction_NODE_ACTION_DOWN, rpc.NodeAction_NODE_ACTION_OFF}

func writesOnlyNotes(request *rpc.UpdateNodesRequest) bool {
	return request.Notes != nil && request.Action == rpc.NodeAction_NODE_ACTION_UNSPECIFIED && request.Reason == ""
}

func checkNodeUpdate(request *rpc.UpdateNodesRequest, nodes int) *rpc.Failure {
	action := request.Action
	if failure := validate.Enum("action", action); failure != nil {
		return failure
	}
	if failure := validate.Label("reason", request.Reason); failure != nil {
		return failure
	}
	if nodes == 0 {
		return invalid.Refuse("nodes", "no node is named")
	}
	if action == rpc.NodeAction_NODE_ACTION_UNSPECIFIED && !writesOnlyNotes(request) {
		return invalid.Refuse("action", "no action is given")
	}
	notes := request.Notes
	for _, note := range [...]struct{ field, text string }{
		{"comment", notes.GetComment()}, {"extra", notes.GetExtra()}, {"instance_id", notes.GetInstanceId()}, {"instance_type", notes.GetInstanceType()},
	} {
		if failure := validate.Label("notes."+note.field, note.text); failure != nil {
			return failure
		}
	}
	if failure := validate.Enum("next_state", request.NextState); failure != nil {
		return failure
	}
	switch {
	case action == rpc.NodeAction_NODE_ACTION_REBOOT:
		return nil
	case request.Asap || request.NextState != rpc.RebootNextState_REBOOT_NEXT_STATE_UNSPECIFIED:
		return invalid.Refuse("action", "asap and next_state are for a reboot")
	case slices.Contains(actionsWithReason, action) && strings.TrimSpace(request.Reason) == "":
		return invalid.Refuse("reason", "taking a node out of service needs a reason")
	default:
		return nil
	}
}

// ExplainNodes implements rpc.ClusterServiceServer.
func (s *Server) ExplainNodes(ctx context.Context, request *rpc.ExplainNodesRequest) (*rpc.ExplainNodesResponse, error) {
	room, err := callOf(ctx).windowAt(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	rights := callOf(ctx).rights
	if rights.Hides(access.Nodes) {
		return nil, notPermitted.Refuse("", "the nodes are private here (private_data); ask why your job waits instead").Err()
	}
	names, failure := validate.Nodes(view, "nodes", request.Nodes)
	if failure != nil {
		return nil, failure.Err()
	}
	if len(names) == 0 {
		for _, machine := range view.Layout().Machines {
			if len(view.Assignments(machine.Name)) == 0 {
				names = append(names, machine.Name)
			}
		}
	}
	response, forecast := new(rpc.ExplainNodesResponse), s.forecasts.of(view)
	for _, name := range names[room.skip(len(names)):] {
		explanation := forecast.ExplainNode(name)
		rights.RedactNodeExplanation(view, explanation)
		if !room.admit(explanation) {
			break
		}
		response.Explanations = append(response.Explanations, explanation)
	}
	response.NextPageToken, err = room.nextToken()
	return response, err
}
