package scontrol

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
)

func (s *command) reboot(ctx context.Context, args []string) error {
	request := &rpc.UpdateNodesRequest{Action: rpc.NodeAction_NODE_ACTION_REBOOT}
	for _, arg := range args {
		key, value, assigns := strings.Cut(arg, "=")
		key = strings.ToLower(key)
		switch {
		case key == "asap" && !assigns:
			request.Asap = true
		case key == "reason" && assigns:
			if err := getopt.Text(&request.Reason)(strings.Trim(value, `"`)); err != nil {
				return err
			}
		case key == "nextstate" && assigns:
			request.NextState = rpc.RebootNextState(rpc.RebootNextState_value["REBOOT_NEXT_STATE_"+strings.ToUpper(value)])
			if request.NextState == 0 {
				return fmt.Errorf("nextstate is RESUME or DOWN, not %.40q", value)
			}
		case assigns || request.Nodes != "":
			return fmt.Errorf("reboot takes ASAP, nextstate=, reason= and one host list, not %.40q", arg)
		default:
			request.Nodes = arg
		}
	}
	if request.Nodes == "" {
		return errors.New("reboot needs a host list, or ALL")
	}
	return s.sendNodeUpdate(ctx, request)
}

func (s *command) cancelReboot(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("cancel_reboot takes one host list, or ALL")
	}
	return s.sendNodeUpdate(ctx, &rpc.UpdateNodesRequest{Action: rpc.NodeAction_NODE_ACTION_CANCEL_REBOOT, Nodes: args[0]})
}
