package access

import (
	"slices"
	"sync"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

// Caller is an authenticated user.
type Caller struct {
	UID  uint32
	Name string
	// Groups, if set, looks up all their groups. It is called only for a private reservation that names some.
	Groups func() []*rpc.Group
	// Node is the compute node that the caller is on, if any.
	Node string
	// HostOwner says that the caller is root, or as good as root, wherever they are.
	HostOwner bool
	// Within is, in order, the accounts that the caller's token is for. Empty means that it is not so limited.
	Within []string
}

// Rights is what one caller may see and manage in one state. It keeps only that state's accounts alive.
type Rights struct {
	caller  Caller
	catalog *accounts.Catalog
	level   rpc.AdminLevel
	// private is what is hidden from this caller.
	private []rpc.PrivateData

	coordinated func() []string
	joined      func() map[string]bool
}

// Of returns a caller's rights.
func Of(view *fsm.State, caller Caller) *Rights {
	catalog, config := view.Accounts(), view.Config()
	r := &Rights{caller: caller, catalog: catalog}
	switch {
	case caller.Node != "":
	case caller.HostOwner || slices.Contains(config.GetAdministrators(), caller.Name):
		r.level = rpc.AdminLevel_ADMIN_LEVEL_ADMINISTRATOR
	default:
		r.level = catalog.Level(caller.Name)
	}
	if !r.Operator() {
		r.private = config.GetPrivateData()
	}
	r.coordinated, r.joined = sync.OnceValue(r.findCoordinated), sync.OnceValue(r.findJoined)
	return r
}

// At returns the same caller's rights in a later state.
func (r *Rights) At(view *fsm.State) *Rights { return Of(view, r.caller) }

// Administrator reports whether the caller may do everything.
func (r *Rights) Administrator() bool {
	return r.level == rpc.AdminLevel_ADMIN_LEVEL_ADMINISTRATOR && len(r.caller.Within) == 0
}

// Operator reports whether the caller is an operator or an administrator.
func (r *Rights) Operator() bool {
	return r.level != rpc.AdminLevel_ADMIN_LEVEL_UNSPECIFIED && len(r.caller.Within) == 0
}

// Coordinated returns, in order, the accounts that the caller coordinates, without those that are merely below one.
func (r *Rights) Coordinated() []string { return r.coordinated() }

// Coordinates reports whether the caller coordinates an account, or one above it.
func (r *Rights) Coordinates(account string) bool { return r.topOf(account) != "" }

// CoordinatesAbove reports whether the caller coordinates an account above this one, and so may set its limits.
func (r *Rights) CoordinatesAbove(account string) bool {
	top := r.topOf(account)
	return top != "" && top != account
}

// topOf returns the highest account that the caller coordinates at or above an account, or "".
func (r *Rights) topOf(account string) string { return r.catalog.HighestOf(r.coordinated(), account) }

func (r *Rights) findCoordinated() []string {
	if r.caller.Node != "" {
		return nil
	}
	own, within := r.catalog.CoordinatedBy(r.caller.Name), r.caller.Within
	if len(within) == 0 {
		return own
	}
	if r.level != rpc.AdminLevel_ADMIN_LEVEL_UNSPECIFIED {
		own = []string{accounts.RootAccount}
	}
	both := slices.DeleteFunc(slices.Concat(own, within), func(name string) bool {
		return r.catalog.Account(name) == nil || r.catalog.HighestOf(own, name) == "" || r.catalog.HighestOf(within, name) == ""
	})
	slices.Sort(both)
	return slices.Compact(both)
}

// findJoined returns the accounts whose limits hold for the caller: those that they are in, and all above these.
// The value says whether they are in the account itself.
func (r *Rights) findJoined() map[string]bool {
	joined := map[string]bool{}
	for _, association := range r.catalog.AssociationsOf(r.caller.Name) {
		for name := range r.catalog.Lineage(association.Account) {
			joined[name] = joined[name] || name == association.Account
		}
	}
	return joined
}
