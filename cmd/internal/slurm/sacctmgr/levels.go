package sacctmgr

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

func levelsByUser(all *rpc.Accounts) map[string]*rpc.UserLevel {
	levels := map[string]*rpc.UserLevel{}
	for _, level := range all.GetUserLevels() {
		levels[level.GetUser()] = level
	}
	return levels
}

// alwaysAdministrator reports whether a user is one whatever their AdminLevel.
func (d *draft) alwaysAdministrator(user string) bool {
	return view.AlwaysAdministrator(d.config, user)
}

// levelOf returns the name of the level that holds for a user.
func (d *draft) levelOf(user string) string {
	return view.LevelName(d.config, user, d.levels[user].GetLevel())
}

// setLevel gives a user the level of a name, which may be cut short.
func (d *draft) setLevel(user, name string) error {
	at := slices.IndexFunc(view.LevelNames[:], func(full string) bool { return notation.Abbreviates(name, full, 1) })
	switch level := rpc.AdminLevel(at); {
	case at < 0:
		return fmt.Errorf("AdminLevel=%.40s: the levels are %s", name, strings.Join(view.LevelNames[:], ", "))
	case d.alwaysAdministrator(user) && level == rpc.AdminLevel_ADMIN_LEVEL_ADMINISTRATOR:
	case d.alwaysAdministrator(user) && d.levels[user] == nil:
		return fmt.Errorf("AdminLevel=%s: %s would stay an administrator, as root and those in the cluster document's administrators do", name, user)
	case level == rpc.AdminLevel_ADMIN_LEVEL_UNSPECIFIED:
		delete(d.levels, user)
	default:
		d.levels[user] = &rpc.UserLevel{User: user, Level: level}
	}
	return nil
}

func isLevel(a assignment) bool { return a.is("AdminLevel", 2) }

// setsOnlyLevels reports whether a request is "modify user NAMES set AdminLevel=LEVEL".
func (r request) setsOnlyLevels() bool {
	return r.namesOnlyUsers() && len(r.assignments) == 1 && isLevel(r.assignments[0])
}

// modifyLevels is for such a request. Its users need no association, since many clusters keep none.
func (d *draft) modifyLevels(ctx context.Context, r request) error {
	var raised []string
	for _, user := range r.users {
		had := d.levels[user] != nil
		if err := d.setLevel(user, r.assignments[0].value); err != nil {
			return err
		}
		if !had && d.levels[user] != nil {
			raised = append(raised, user)
		}
	}
	d.reportNames(" Modified users...", r.users)
	return d.checkUsers(ctx, raised)
}

// rightsFields returns the fields that show a user's level, and who coordinates what.
func rightsFields(of *listing) []table.Field[line] {
	coordinated := sync.OnceValue(func() map[string][]string { return of.coordinated() })
	return []table.Field[line]{
		table.Column("AdminLevel=Admin", 9, func(l line) string {
			if l.association == nil {
				return ""
			}
			return of.levelOf(l.association.GetUser())
		}),
		table.Column("Coordinators=Coord Accounts", 20, func(l line) string {
			if of.ofUsers {
				return strings.Join(coordinated()[l.association.GetUser()], ",")
			}
			return strings.Join(of.coordinatorsOf(l.account.GetName()), ",")
		}),
	}
}
