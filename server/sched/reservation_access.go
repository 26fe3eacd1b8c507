package sched

import (
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// admits reports whether a user's job of an account may run in an advance reservation, which may be nil.
func admits(view *fsm.State, r *rpc.Reservation, user *rpc.User, account string) bool {
	return r == nil || user.GetUid() == 0 || view.Accounts().MayUse(r, user, account)
}

// audience says whom a reservation is for, such as "group students in account physics".
func audience(r *rpc.Reservation) string {
	named := func(noun string, names []string) string {
		return agree(len(names), noun+" ", noun+"s ") + listed(names)
	}
	var people, except []string
	if len(r.Users) > 0 {
		people = append(people, listed(r.Users))
	}
	if len(r.Groups) > 0 {
		people = append(people, named("group", r.Groups))
	}
	text := strings.Join(people, " and ")
	switch {
	case len(r.Accounts) > 0 && text != "":
		text += " in " + named("account", r.Accounts)
	case len(r.Accounts) > 0:
		text = named("account", r.Accounts)
	case text == "" && len(r.DeniedUsers)+len(r.DeniedAccounts) > 0:
		text = "all"
	case text == "":
		return "maintenance"
	}
	if len(r.DeniedUsers) > 0 {
		except = append(except, listed(r.DeniedUsers))
	}
	if len(r.DeniedAccounts) > 0 {
		except = append(except, named("account", r.DeniedAccounts))
	}
	if len(except) > 0 {
		text += " except " + strings.Join(except, " and ")
	}
	return text
}
