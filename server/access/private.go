package access

import (
	"slices"
	"strconv"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// The values of private_data.
const (
	Accounts     = rpc.PrivateData_PRIVATE_DATA_ACCOUNTS
	Events       = rpc.PrivateData_PRIVATE_DATA_EVENTS
	Jobs         = rpc.PrivateData_PRIVATE_DATA_JOBS
	Nodes        = rpc.PrivateData_PRIVATE_DATA_NODES
	Partitions   = rpc.PrivateData_PRIVATE_DATA_PARTITIONS
	Reservations = rpc.PrivateData_PRIVATE_DATA_RESERVATIONS
	Usage        = rpc.PrivateData_PRIVATE_DATA_USAGE
	Users        = rpc.PrivateData_PRIVATE_DATA_USERS
)

// Hides reports whether any of these kinds of data is private, and the caller is no operator.
func (r *Rights) Hides(kinds ...rpc.PrivateData) bool {
	for _, kind := range r.private {
		if slices.Contains(kinds, kind) {
			return true
		}
	}
	return false
}

// SeesJob reports whether the caller may know of a job, present or past.
func (r *Rights) SeesJob(job *fsm.Job) bool { return !r.Hides(Jobs) || r.concerns(job) }

// SeesRecord reports whether the caller may read a job in the history, from which its owner's usage can be summed.
func (r *Rights) SeesRecord(job *fsm.Job) bool { return !r.Hides(Jobs, Usage) || r.concerns(job) }

// concerns reports whether a job is the caller's, or in an account that they coordinate. Root on a compute node
// is concerned with the jobs there, as a health check and admit-ssh are.
func (r *Rights) concerns(job *fsm.Job) bool {
	if job.Owner.Uid == r.caller.UID || r.Coordinates(job.ChargedAccount()) {
		return true
	}
	return r.isNodeRoot() && slices.ContainsFunc(job.CurrentAttempt().GetAllocations(), func(a *rpc.Allocation) bool { return a.Node == r.caller.Node })
}

func (r *Rights) isNodeRoot() bool { return r.caller.Node != "" && r.caller.HostOwner }

// Narrow returns a normalized filter that picks the same visible jobs, and is quicker to search by if others' are hidden.
func (r *Rights) Narrow(filter *rpc.JobFilter) *rpc.JobFilter {
	if !r.Hides(Jobs) || len(filter.GetUsers())+len(filter.GetJobs())+len(r.coordinated()) > 0 || r.isNodeRoot() {
		return filter
	}
	own := table.Edit(filter)
	own.Users = []string{strconv.FormatUint(uint64(r.caller.UID), 10)}
	return own
}

// SeesAccount reports whether the caller may know of an account, and of its limits.
func (r *Rights) SeesAccount(account string) bool {
	if !r.Hides(Accounts) || r.answersTo(account) {
		return true
	}
	return slices.ContainsFunc(r.coordinated(), func(top string) bool { return r.catalog.HighestOf([]string{account}, top) != "" })
}

// answersTo reports whether the caller coordinates an account, or is in it or in one below it.
func (r *Rights) answersTo(account string) bool {
	_, joined := r.joined()[account]
	return joined || r.Coordinates(account)
}

// SeesAssociation reports whether the caller may know that a user is in an account, and on what terms.
func (r *Rights) SeesAssociation(user, account string) bool {
	switch {
	case !r.Hides(Accounts, Users), user == r.caller.Name, r.Coordinates(account):
		return true
	default:
		return !r.Hides(Users) && r.joined()[account]
	}
}

// SeesUsage reports whether the caller may know what a user has used in an account, or has left there. With no user,
// it is about the account as a whole, which its members see.
func (r *Rights) SeesUsage(user, account string) bool {
	switch {
	case !r.Hides(Accounts, Users, Usage):
		return true
	case user == "":
		return r.answersTo(account) || !r.Hides(Usage) && r.SeesAccount(account)
	default:
		return user == r.caller.Name || r.Coordinates(account) || !r.Hides(Usage) && r.SeesAssociation(user, account)
	}
}

// RedactUse takes from the balance of a quality of service the use of the accounts and users that is private.
func (r *Rights) RedactUse(b *rpc.Balance) {
	b.ByAccount = slices.DeleteFunc(b.ByAccount, func(use *rpc.QuotaUse) bool { return !r.SeesUsage("", use.Name) })
	b.ByUser = slices.DeleteFunc(b.ByUser, func(use *rpc.QuotaUse) bool { return use.Uid != r.caller.UID && r.Hides(Jobs, Accounts, Users, Usage) })
}

// SeesRefund reports whether the caller may know that a job was refunded, and what it had cost.
func (r *Rights) SeesRefund(refund *rpc.Refund) bool {
	return !r.Hides(Jobs, Accounts, Users, Usage) || refund.User == r.caller.Name || r.Coordinates(refund.Account)
}

// SeesWhy reports whether the caller may read why a job waits, which tells of its owner's limits and usage.
func (r *Rights) SeesWhy(job *fsm.Job) bool {
	return r.SeesUsage(job.Owner.Name, job.ChargedAccount()) || r.concerns(job)
}

// SeesNode reports whether the caller may know a node's state. They need the addresses of their own jobs' nodes.
func (r *Rights) SeesNode(view *fsm.State, node string) bool {
	if !r.Hides(Nodes) || r.isNodeRoot() && node == r.caller.Node {
		return true
	}
	return slices.ContainsFunc(view.Assignments(node), func(a *fsm.Assignment) bool { return view.Job(a.JobId).Owner.Uid == r.caller.UID })
}

// SeesNodeEvents reports whether the caller may know when nodes went out of service, and why.
func (r *Rights) SeesNodeEvents() bool { return !r.Hides(Events, Nodes) }

// SeesReservation reports whether the caller may know of an advance reservation: they coordinate one of its accounts, or
// may use it with one of theirs, or with none if they are in none.
func (r *Rights) SeesReservation(reservation *rpc.Reservation) bool {
	if !r.Hides(Reservations) || slices.ContainsFunc(reservation.Accounts, r.Coordinates) {
		return true
	}
	user := &rpc.User{Uid: r.caller.UID, Name: r.caller.Name}
	if len(reservation.Groups) > 0 && r.caller.Groups != nil {
		user.Groups = r.caller.Groups()
	}
	associations := r.catalog.AssociationsOf(r.caller.Name)
	if len(associations) == 0 {
		return r.catalog.MayUse(reservation, user, "")
	}
	return slices.ContainsFunc(associations, func(a *rpc.Association) bool { return r.catalog.MayUse(reservation, user, a.Account) })
}

// SeesEvent reports whether the caller may be told of an event.
func (r *Rights) SeesEvent(view *fsm.State, event *rpc.Event) bool {
	change := event.GetJob()
	switch {
	case change == nil:
		return r.SeesNodeEvents()
	case !r.Hides(Jobs):
		return true
	}
	if job := view.Job(change.JobId); job != nil {
		return r.concerns(job)
	}
	return change.User == r.caller.Name || r.Coordinates(change.Account)
}
