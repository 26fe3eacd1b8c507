package view

import (
	"slices"

	"github.com/quorate/quorate/rpc"
)

// LevelNames are Slurm's names of the AdminLevels.
var LevelNames = [...]string{
	rpc.AdminLevel_ADMIN_LEVEL_UNSPECIFIED:   "None",
	rpc.AdminLevel_ADMIN_LEVEL_OPERATOR:      "Operator",
	rpc.AdminLevel_ADMIN_LEVEL_ADMINISTRATOR: "Administrator",
}

// AlwaysAdministrator reports whether a user is one whatever their AdminLevel.
func AlwaysAdministrator(config *rpc.Config, user string) bool {
	return user == "root" || slices.Contains(config.GetAdministrators(), user)
}

// LevelName returns the name of the level that holds for a user, given their own.
func LevelName(config *rpc.Config, user string, level rpc.AdminLevel) string {
	if AlwaysAdministrator(config, user) {
		level = rpc.AdminLevel_ADMIN_LEVEL_ADMINISTRATOR
	}
	return LevelNames[min(int(level), len(LevelNames)-1)]
}
