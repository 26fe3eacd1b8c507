package view

import (
	"slices"
	"strconv"

	"github.com/quorate/quorate/rpc"
)

// Primary is the role of the leader.
const Primary = "primary"

// Controller is a controller in the role that Slurm would give it.
type Controller struct {
	*rpc.Controller
	Role string // Primary, backup, or backup1 and so on
	// Serves says that it answers, and takes part in the group.
	Serves bool
}

// Controllers returns the controllers with the leader first. If there is none, the first stands for the primary.
func Controllers(status *rpc.GetStatusResponse) []Controller {
	all := slices.Clone(status.GetControllers())
	if i := slices.IndexFunc(all, func(c *rpc.Controller) bool { return c.GetName() == status.GetLeader() }); i > 0 {
		all = slices.Concat(all[i:i+1], all[:i], all[i+1:])
	}
	controllers := make([]Controller, len(all))
	for i, controller := range all {
		role := "backup"
		if i == 0 {
			role = Primary
		} else if len(all) > 2 {
			role += strconv.Itoa(i)
		}
		controllers[i] = Controller{controller, role, controller.GetReachable() && !controller.GetWithdrawn()}
	}
	return controllers
}
