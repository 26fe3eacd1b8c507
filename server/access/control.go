package access

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

// CheckWithin refuses a job outside the accounts that the caller's token is for, even if it is their user's own.
func (r *Rights) CheckWithin(job *fsm.Job) *rpc.Failure {
	if len(r.caller.Within) == 0 || r.Coordinates(job.ChargedAccount()) {
		return nil
	}
	return r.notWithin("", "job "+job.Label())
}

func (r *Rights) notWithin(field, what string) *rpc.Failure {
	return notPermitted.Refuse(field, "%s is outside what the token manages; it is for accounts %s", what, strings.Join(r.caller.Within, ", "))
}

// Confine changes the normalized filter of a command on jobs, so that it picks only those that CheckWithin passes. Apply
// knows nothing of tokens, and would let the user control all of their own. It refuses a filter that names another job.
func (r *Rights) Confine(view *fsm.State, filter *rpc.JobFilter) *rpc.Failure {
	if len(r.caller.Within) == 0 || r.Coordinates(accounts.RootAccount) {
		return nil
	}
	if len(filter.Jobs)+len(filter.Users)+len(filter.Accounts) == 0 {
		// Such a filter is for the caller's own jobs, which it would no longer be once it named accounts.
		filter.Users = []string{strconv.FormatUint(uint64(r.caller.UID), 10)}
	}
	within := map[string]bool{}
	for match := range view.Select(filter, 0) {
		if account := match.Job.ChargedAccount(); r.Coordinates(account) {
			within[account] = true
		} else if len(filter.Jobs) > 0 && r.SeesJob(match.Job) {
			return r.CheckWithin(match.Job)
		}
	}
	// An empty list would pick every account, so it has some even if no job matches.
	asked := filter.Accounts
	if len(asked) == 0 {
		asked = r.coordinated()
	}
	for _, account := range keep(asked, r.Coordinates) {
		within[account] = true
	}
	if len(within) == 0 {
		return r.notWithin("filter.accounts", "all that the filter picks")
	}
	filter.Accounts = slices.Sorted(maps.Keys(within))
	return nil
}
