package scontrol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

func (s *command) updateNodes(ctx context.Context, args []string) error {
	request, err := parseNodeUpdate(args)
	if err != nil {
		return err
	}
	return s.sendNodeUpdate(ctx, request)
}

func (s *command) sendNodeUpdate(ctx context.Context, request *rpc.UpdateNodesRequest) (err error) {
	if err := getopt.Text(new(string))(request.GetNodes()); err != nil {
		return err
	}
	request.Nodes, err = s.resolveNodes(ctx, request.GetNodes())
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	response, err := cluster.UpdateNodes(ctx, request)
	// As in Slurm, the other nodes have changed all the same, and UNDRAIN does not mind.
	switch skipped := response.GetSkippedNodes(); {
	case skipped == "" || request.Action == rpc.NodeAction_NODE_ACTION_UNDRAIN:
		return err
	case request.Action == rpc.NodeAction_NODE_ACTION_RESUME:
		return rpc.Problem_PROBLEM_INVALID_NODE_STATE.Refuse("", "the others are resumed, but there is no drain or down to lift from %s", skipped).Err()
	default:
		return rpc.Problem_PROBLEM_INVALID_NODE_STATE.Refuse("", "the other reboots are cancelled, but it is too late for %s", skipped).Err()
	}
}

func (s *command) deleteNodes(ctx context.Context, args []string) error {
	settings, err := parseSettings(args, []string{"NodeName"})
	if err != nil {
		return err
	}
	if len(settings) != 1 || settings[0].value == "" {
		return errors.New("the form is: scontrol delete NodeName=HOSTS")
	}
	err = s.deleteAndReport(ctx, settings[0].value)
	return s.CallFailed("delete_node NodeName="+console.Printable(settings[0].value)+": ", err)
}

func parseNodeUpdate(args []string) (*rpc.UpdateNodesRequest, error) {
	keys := []string{"NodeName", "State", "Reason", "PoweredOff", "Comment", "Extra", "InstanceId", "InstanceType"}
	settings, err := parseSettings(args, keys, refusedNodeKeys()...)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, setting := range settings {
		values[setting.key] = setting.value
	}
	request := &rpc.UpdateNodesRequest{Nodes: values["NodeName"], Reason: strings.Trim(values["Reason"], `"`), Notes: notesOf(values)}
	switch state := strings.ToUpper(values["State"]); state {
	case "DRAIN", "DRAINED", "DRAINING":
		request.Action = rpc.NodeAction_NODE_ACTION_DRAIN
	case "DOWN":
		request.Action = rpc.NodeAction_NODE_ACTION_DOWN
	case "RESUME", "IDLE":
		request.Action = rpc.NodeAction_NODE_ACTION_RESUME
	case "UNDRAIN":
		request.Action = rpc.NodeAction_NODE_ACTION_UNDRAIN
	case "POWER_DOWN", "POWER_DOWN_ASAP", "POWER_DOWN_FORCE", "POWER_UP":
		request.Action = rpc.NodeAction(rpc.NodeAction_value["NODE_ACTION_"+state])
	case "CANCEL_REBOOT":
		request.Action = rpc.NodeAction_NODE_ACTION_CANCEL_REBOOT
	case "FAIL", "FAILING":
		return nil, errors.New("State=" + state + " is not supported: DRAIN keeps new jobs off a node, and DOWN also requeues those that it has")
	case "FUTURE":
		return nil, errors.New("State=FUTURE is not supported: a node that the cluster document declares takes no jobs until it has joined")
	case "NORESP":
		return nil, errors.New("State=NoResp is not supported: the leader sees for itself whether a node responds")
	case "":
		if request.Notes == nil || request.Reason != "" {
			return nil, errors.New("an update of nodes needs a State; to change a Reason, give it with the State that the node has")
		}
	default:
		return nil, console.Exit(1, "Invalid input: State="+values["State"], "Request aborted",
			"Valid states are: DRAIN DOWN RESUME UNDRAIN POWER_DOWN POWER_DOWN_ASAP POWER_DOWN_FORCE POWER_UP CANCEL_REBOOT")
	}
	down := request.Action == rpc.NodeAction_NODE_ACTION_DOWN
	if request.Reason == "" && (down || request.Action == rpc.NodeAction_NODE_ACTION_DRAIN) {
		return nil, console.Exit(1, "You must specify a reason when DOWNING or DRAINING a node. Request denied")
	}
	off, given := values["PoweredOff"]
	switch {
	case !given, strings.EqualFold(off, "no"):
	case down && strings.EqualFold(off, "yes"):
		request.Action = rpc.NodeAction_NODE_ACTION_OFF
	default:
		return nil, errors.New("PoweredOff is yes or no, and goes with State=DOWN")
	}
	return request, nil
}

// notesOf returns the notes among the values of an update, or nil.
func notesOf(values map[string]string) *rpc.NodeNotes {
	given := func(key string) *string {
		if text, found := values[key]; found {
			return &text
		}
		return nil
	}
	notes := &rpc.NodeNotes{Comment: given("Comment"), Extra: given("Extra"), InstanceId: given("InstanceId"), InstanceType: given("InstanceType")}
	if proto.Size(notes) == 0 {
		return nil
	}
	return notes
}

// resolveNodes returns a host list as it is, unless it is the word ALL.
func (s *command) resolveNodes(ctx context.Context, list string) (string, error) {
	if !strings.EqualFold(list, "ALL") {
		return list, nil
	}
	nodes, err := view.Nodes(ctx, s.Console)
	return view.Names(nodes), err
}

// power is update NodeName with one of the states of power saving.
func (s *command) power(ctx context.Context, args []string) error {
	var words, settings []string
	for _, arg := range args {
		if strings.Contains(arg, "=") {
			settings = append(settings, arg)
		} else {
			words = append(words, arg)
		}
	}
	last := max(len(words)-1, 0)
	state := strings.ToUpper(strings.Join(words[:last], "_"))
	if !slices.Contains([]string{"UP", "DOWN", "DOWN_ASAP", "DOWN_FORCE"}, state) {
		return errors.New("the form is: scontrol power up HOSTS, or scontrol power down [asap|force] HOSTS [Reason=TEXT]")
	}
	return s.updateNodes(ctx, append(settings, "NodeName="+words[last], "State=POWER_"+state))
}

// printNodes prints a line for each node of one host list.
func (s *command) printNodes(ctx context.Context, args []string, line func(view.Node) string) error {
	if len(args) != 1 {
		return errors.New("name the nodes, in one host list")
	}
	names, err := s.expand(args[0])
	if err != nil {
		return err
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return s.CallFailed("slurm_load_node error: ", err)
	}
	nodes, err = pick(s, "Node", nodes, names...)
	for _, node := range nodes {
		fmt.Fprintln(s.Out, console.Printable(line(node)))
	}
	return err
}

func (s *command) getAddresses(ctx context.Context, args []string) error {
	return s.printNodes(ctx, args, func(node view.Node) string { return node.GetName() + ": " + view.OrNull(node.GetAgent().GetAddress()) })
}

func (s *command) getHost(ctx context.Context, args []string) error {
	return s.printNodes(ctx, args, view.Node.GetName)
}
