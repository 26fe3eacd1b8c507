package sacctmgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
)

// editCoordinators is "add coordinator" and "remove coordinator".
func (s *command) editCoordinators(ctx context.Context, verb string, r request) error {
	switch {
	case verb == "modify":
		return errors.New("coordinators are added and removed, as in: add coordinator Account=LIST Names=LIST")
	case len(r.assignments)+len(r.parents)+len(r.defaults) > 0:
		return errors.New("a coordinator takes only Account=LIST and Names=LIST")
	case slices.Contains(slices.Concat(r.accounts, r.users), ""):
		return errors.New("a name is empty")
	case verb == "delete" && len(r.accounts)+len(r.users) > 0:
		return s.change(ctx, func(d *draft) error { return d.removeCoordinators(r) })
	case len(r.accounts) == 0 || len(r.users) == 0:
		return errors.New("name the accounts and their coordinators: Account=LIST Names=LIST")
	}
	return s.change(ctx, func(d *draft) error {
		if err := d.checkUsers(ctx, r.users); err != nil {
			return err
		}
		return d.addCoordinators(r)
	})
}

// checkUsers refuses names that neither the accounts nor the cluster's name service know. Rights under a misspelt name
// would go to whoever gets that name later.
func (d *draft) checkUsers(ctx context.Context, users []string) error {
	defaults := d.defaults()
	unknown := slices.DeleteFunc(slices.Clone(users), func(user string) bool { return defaults[user] != "" })
	if len(unknown) == 0 {
		return nil
	}
	_, err := d.cluster.CountJobs(ctx, &rpc.CountJobsRequest{Filter: &rpc.JobFilter{Users: unknown}})
	if failure := rpc.FailureOf(err); failure != nil {
		return errors.New(failure.GetMessage())
	}
	return err
}

func (d *draft) addCoordinators(r request) error {
	added := false
	for _, name := range r.accounts {
		account := d.accounts[name]
		if account == nil {
			return console.Exit(1, " This account '"+name+"' doesn't exist.", "        Contact your admin to add this account.")
		}
		for _, user := range r.users {
			added = addCoordinator(account, user) || added
		}
	}
	if !added {
		return d.nothing(" Nothing new added.")
	}
	d.reportNames(" Adding Coordinator User(s)", r.users)
	d.reportNames(" To Account(s) and all sub-accounts", r.accounts)
	return nil
}

// addCoordinator reports whether the user was not one before.
func addCoordinator(account *rpc.Account, user string) bool {
	at, found := slices.BinarySearch(account.Coordinators, user)
	if !found {
		account.Coordinators = slices.Insert(account.Coordinators, at, user)
	}
	return !found
}

func (d *draft) removeCoordinators(r request) error {
	d.reportf(" Removing Coordinators...")
	d.dropCoordinators(r.accounts, r.users)
	if len(d.report) > 1 {
		return nil
	}
	for _, name := range r.accounts {
		for _, user := range d.coordinatorsOf(name) {
			if matches(r.users, user) {
				return fmt.Errorf("%s coordinates account %s by way of an account above it, and can be removed only there", user, name)
			}
		}
	}
	return d.nothing(" Nothing deleted")
}

// dropCoordinators takes some users off some accounts. Either list may be empty for all.
func (d *draft) dropCoordinators(accounts, users []string) {
	for _, name := range slices.Sorted(maps.Keys(d.accounts)) {
		account := d.accounts[name]
		account.Coordinators = slices.DeleteFunc(account.Coordinators, func(user string) bool {
			picked := matches(accounts, name) && matches(users, user)
			if picked {
				d.reportf("  Coordinator %s of %s", user, name)
			}
			return picked
		})
	}
}

// dropRights is for "delete user". Users who leave an account no longer coordinate it, and those who are deleted
// outright lose their AdminLevel too.
func (d *draft) dropRights(r request) {
	if r.namesOnlyUsers() {
		d.dropCoordinators(nil, r.users)
		for _, user := range r.users {
			if d.levels[user] != nil {
				delete(d.levels, user)
				d.reportf("  AdminLevel of %s", user)
			}
		}
		return
	}
	isIn := func(x index, user, account string) bool {
		for _, a := range x.associations {
			if a.GetUser() == user && a.GetAccount() == account {
				return true
			}
		}
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(d.accounts)) {
		for _, user := range slices.Clone(d.accounts[name].GetCoordinators()) {
			if matches(r.users, user) && matches(r.accounts, name) && isIn(d.before, user, name) && !isIn(d.index, user, name) {
				d.dropCoordinators([]string{name}, []string{user})
			}
		}
	}
}

// namesOnlyUsers reports whether a request is about some users as such, rather than about some of their associations.
func (r request) namesOnlyUsers() bool {
	return r.entity == userEntity && len(r.users) > 0 && len(r.accounts)+len(r.parents)+len(r.defaults) == 0
}

// coordinatorsOf returns those who coordinate an account or one above it.
func (d *draft) coordinatorsOf(name string) (users []string) {
	for account := d.accounts[name]; account != nil; account = d.accounts[account.GetParent()] {
		users = append(users, account.GetCoordinators()...)
	}
	slices.Sort(users)
	return slices.Compact(users)
}

// coordinated returns the accounts that each user coordinates, with those below them.
func (d *draft) coordinated() map[string][]string {
	byUser := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(d.accounts)) {
		for _, user := range d.coordinatorsOf(name) {
			byUser[user] = append(byUser[user], name)
		}
	}
	return byUser
}

// unassociated returns a line for each user whom a request matches, and who has rights but no association.
func (d *draft) unassociated(r request) (lines []line) {
	if len(r.accounts)+len(r.parents)+len(r.defaults) > 0 {
		return nil
	}
	users := map[string]bool{}
	for user := range d.levels {
		users[user] = true
	}
	for _, account := range d.accounts {
		for _, user := range account.GetCoordinators() {
			users[user] = true
		}
	}
	for _, a := range d.associations {
		delete(users, a.GetUser())
	}
	for user := range users {
		if matches(r.users, user) {
			lines = append(lines, line{association: &rpc.Association{User: user, Terms: withDefaults(nil)}})
		}
	}
	return lines
}
