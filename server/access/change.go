package access

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const notPermitted = rpc.Problem_PROBLEM_NOT_PERMITTED

// mostDelegated is the part of a bound of the catalog that coordinators may fill, so that operators still have room.
func mostDelegated(bound int) int { return bound / 10 * 9 }

// CheckChange refuses a change to the accounts of a state that goes beyond what the caller coordinates. The rights must
// be those of that state. Of the accounts that the change adds, used has those whose names are in the history.
func (r *Rights) CheckChange(view *fsm.State, changes *rpc.AccountChanges, used map[string]bool) *rpc.Failure {
	if failure := r.checkReach(changes); failure != nil {
		return failure
	}
	c := &change{Rights: r, view: view, used: used, AccountChanges: changes, placed: map[string]*rpc.Account{}}
	for _, account := range changes.GetPut().GetAccounts() {
		c.placed[account.Name] = account
	}
	// Whether the change fits together is asked only of one that stays within the caller's accounts, since the answer
	// may name others.
	if failure := c.checkPlaces(); failure != nil {
		return failure
	}
	var failure *rpc.Failure
	c.after, failure = r.catalog.Change(changes)
	if failure != nil {
		return failure
	}
	for _, check := range []func() *rpc.Failure{c.checkAccounts, c.checkAssociations, c.checkShares, c.checkDefaults, c.checkGrants, c.checkSize} {
		if failure := check(); failure != nil {
			return failure
		}
	}
	return nil
}

// checkReach refuses the kinds of thing that no coordinator changes. That includes any that this package does not know.
func (r *Rights) checkReach(changes *rpc.AccountChanges) *rpc.Failure {
	refuse := func(field, what string) *rpc.Failure {
		return notPermitted.Refuse(field, "%s takes an operator, and %s acts only as a coordinator", what, r.caller.Name)
	}
	if proto.Size(changes.GetResetUsage()) > 0 {
		return refuse("changes.reset_usage", "RawUsage=0 also lowers the fairshare usage of the accounts above, so it")
	}
	if name := otherField(changes, "put", "delete", "reset_usage"); name != "" {
		return refuse("changes."+name, name)
	}
	for _, part := range []*rpc.Accounts{changes.GetPut(), changes.GetDelete()} {
		if len(part.GetQos()) > 0 {
			return refuse("changes", "a change to QOS "+part.Qos[0].Name)
		}
		if name := otherField(part, "accounts", "associations", "grants"); name != "" {
			return refuse("changes", "a change to "+name)
		}
	}
	return nil
}

// otherField returns the name of a field that is set in a message and is none of these, or "".
func otherField(m proto.Message, known ...protoreflect.Name) (other string) {
	m.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		if !slices.Contains(known, field.Name()) {
			other = string(field.Name())
		}
		return other == ""
	})
	return other
}

// change is one change by a coordinator, while it is checked. Its Rights have the catalog before it.
type change struct {
	*Rights
	*rpc.AccountChanges
	view   *fsm.State
	used   map[string]bool
	placed map[string]*rpc.Account // those that are put
	after  *accounts.Catalog
}

// topAfter returns the highest account that the caller coordinates at or above an account once the change is made.
func (c *change) topAfter(name string) string {
	for range limits.AccountDepth {
		account := c.placed[name]
		if account == nil || c.catalog.Account(name) != nil {
			return c.topOf(name) // A move never leaves that account.
		}
		name = account.Parent
	}
	return ""
}

func (c *change) outside(field, place, account string) *rpc.Failure {
	return notPermitted.Refuse(field, "%s: %s does not coordinate account %.64s", place, c.caller.Name, account)
}

func (c *change) ownTop(field, account, what string) *rpc.Failure {
	return notPermitted.Refuse(field, "account %s: %s coordinates it, and so cannot %s; ask an operator, or a coordinator of an account above it",
		account, c.caller.Name, what)
}

// checkPlaces refuses whatever is, or would be, outside the caller's accounts.
func (c *change) checkPlaces() *rpc.Failure {
	for _, account := range c.GetPut().GetAccounts() {
		if failure := c.checkPlace(account); failure != nil {
			return failure
		}
	}
	for _, account := range c.GetDelete().GetAccounts() {
		if failure := c.checkBelowTop("changes.delete.accounts", account.Name, "delete it"); failure != nil {
			return failure
		}
		if c.placed[account.Name] != nil {
			return notPermitted.Refuse("changes.delete.accounts", "account %s: a coordinator deletes it and adds it again in two changes", account.Name)
		}
	}
	for _, a := range slices.Concat(c.GetPut().GetAssociations(), c.GetDelete().GetAssociations()) {
		if c.topAfter(a.Account) == "" {
			return c.outside("changes", placeOf(a), a.Account)
		}
	}
	for _, grant := range slices.Concat(c.GetPut().GetGrants(), c.GetDelete().GetGrants()) {
		if failure := c.checkBelowTop("changes", grant.Account, "change its grants"); failure != nil {
			return failure
		}
	}
	return nil
}

func (c *change) checkBelowTop(field, account, what string) *rpc.Failure {
	switch c.topAfter(account) {
	case "":
		return c.outside(field, fmt.Sprintf("account %.64s", account), account)
	case account:
		return c.ownTop(field, account, what)
	default:
		return nil
	}
}

func (c *change) checkPlace(account *rpc.Account) *rpc.Failure {
	const field = "changes.put.accounts"
	name, old := account.Name, c.catalog.Account(account.Name)
	place, top := "account "+name, c.topOf(name)
	switch {
	case old != nil && top == "":
		return c.outside(field, place, name)
	case old != nil && old.Parent == account.Parent:
		return nil
	case old != nil && top == name:
		return c.ownTop(field, name, "move it")
	}
	newTop := c.topAfter(account.Parent)
	switch {
	case newTop == "":
		return c.outside(field, place+" would be below "+account.Parent, account.Parent)
	case newTop == top:
		return nil
	case old != nil:
		return notPermitted.Refuse(field, "%s: a coordinator cannot move it out of account %s, since its usage would go with it", place, top)
	case c.used[name] || c.catalog.DeletedAccount(name) != nil || c.view.InUse(accounts.AccountLedger(name)).SubmittedJobs > 0:
		return notPermitted.Refuse(field, "%s: that name has been used outside account %s, and a coordinator cannot take over its past; choose another, or ask an operator", place, newTop)
	case namesAccount(c.view.Config(), name):
		return notPermitted.Refuse(field, "%s: the cluster document gives that name a meaning, so only an operator may add it", place)
	default:
		return nil
	}
}

func (c *change) checkAccounts() *rpc.Failure {
	const field = "changes.put.accounts"
	for _, put := range c.GetPut().GetAccounts() {
		account, old := c.after.Account(put.Name), c.catalog.Account(put.Name)
		if name := otherField(account, "name", "parent", "description", "organization", "terms", "coordinators"); name != "" {
			return notPermitted.Refuse(field, "account %s: a coordinator cannot set %s", account.Name, name)
		}
		top := c.topAfter(account.Name)
		if top == account.Name {
			if !sameTerms(old.Terms, account.Terms) {
				return c.ownTop(field+".terms", top, "change its own limits, shares or QOS")
			}
			continue
		}
		before := holdingOf(c.after, nil, account.Parent)
		if old != nil {
			before = holdingOf(c.catalog, old.Terms, old.Parent)
		}
		edit := termsEdit{field + ".terms", "account " + account.Name, old.GetTerms(), account.Terms, before, holdingOf(c.after, account.Terms, account.Parent)}
		if failure := edit.check("account "+top, ceilingOf(c.catalog, top), false); failure != nil {
			return failure
		}
	}
	return nil
}

// sameTerms takes an empty quota for an unset one.
func sameTerms(a, b *rpc.Terms) bool {
	set := func(terms *rpc.Terms) map[string]protoreflect.Value {
		found := map[string]protoreflect.Value{}
		eachTerm(terms.ProtoReflect(), "", func(path string, value protoreflect.Value) { found[path] = value })
		return found
	}
	return maps.EqualFunc(set(a), set(b), protoreflect.Value.Equal)
}

func placeOf(a *rpc.Association) string {
	place := fmt.Sprintf("user %.64s in account %.64s", a.User, a.Account)
	if a.Partition != "" {
		place += fmt.Sprintf(" and partition %.64s", a.Partition)
	}
	return place
}

// like returns a catalog's association with the same names as another, or nil.
func like(catalog *accounts.Catalog, a *rpc.Association) *rpc.Association {
	for _, other := range catalog.AssociationsOf(a.User) {
		if other.Account == a.Account && other.Partition == a.Partition {
			return other
		}
	}
	return nil
}

func (c *change) checkAssociations() *rpc.Failure {
	const field = "changes.put.associations"
	for _, put := range c.GetPut().GetAssociations() {
		a, old, top := like(c.after, put), like(c.catalog, put), c.topAfter(put.Account)
		if name := otherField(a, "user", "account", "partition", "default", "terms"); name != "" {
			return notPermitted.Refuse(field, "%s: a coordinator cannot set %s", placeOf(a), name)
		}
		edit := termsEdit{field + ".terms", placeOf(a), old.GetTerms(), a.GetTerms(), holdingOf(c.after, nil, put.Account), holdingOf(c.after, a.GetTerms(), put.Account)}
		if old != nil {
			edit.before = holdingOf(c.catalog, old.Terms, old.Account)
		}
		if failure := edit.check("account "+top, ceilingOf(c.catalog, top), false); failure != nil {
			return failure
		}
	}
	for _, a := range slices.Concat(c.GetPut().GetAssociations(), c.GetDelete().GetAssociations()) {
		if failure := c.checkOwn(a); failure != nil {
			return failure
		}
	}
	return nil
}

// termsEdit is a change to the terms of one account or association.
type termsEdit struct {
	field, place       string
	oldTerms, newTerms *rpc.Terms
	before, after      holding
}

// check refuses an edit that gives more than a ceiling has. It is that of whose.
func (e termsEdit) check(whose string, ceiling holding, replacesCeiling bool) *rpc.Failure {
	if path := changedUnknownTerm(e.oldTerms, e.newTerms); path != "" {
		return notPermitted.Refuse(e.field+"."+path, "%s: a coordinator cannot change %s", e.place, path)
	}
	if name := e.after.raisedPast(ceiling, e.before, replacesCeiling); name != "" {
		return notPermitted.Refuse(e.field, "%s would have %s, and a coordinator cannot go above the %s of %s",
			e.place, e.after.limits.describe(name), ceiling.limits.describe(name), whose)
	}
	if name := e.after.qosBeyond(ceiling, e.before); name != "" {
		return notPermitted.Refuse(e.field+".qos", "%s would have QOS %s, and a coordinator cannot hand out one that %s lacks", e.place, name, whose)
	}
	return nil
}

func defaultAccount(catalog *accounts.Catalog, user string) string {
	for _, a := range catalog.AssociationsOf(user) {
		if a.Default {
			return a.Account
		}
	}
	return ""
}

// checkDefaults lets a user's default account change only among the caller's accounts, or because the user has left it.
func (c *change) checkDefaults() *rpc.Failure {
	for _, a := range c.GetPut().GetAssociations() {
		old, now := defaultAccount(c.catalog, a.User), defaultAccount(c.after, a.User)
		left := !slices.ContainsFunc(c.after.AssociationsOf(a.User), func(other *rpc.Association) bool { return other.Account == old })
		if old != now && !left && (!c.Coordinates(old) || c.topAfter(now) == "") {
			return notPermitted.Refuse("changes.put.associations.default",
				"user %s: %s may change a default account only from and to accounts that they coordinate", a.User, c.caller.Name)
		}
	}
	return nil
}

// checkGrants refuses a grant of more hours than the caller's account, or one above it, has been granted for that time.
func (c *change) checkGrants() *rpc.Failure {
	if len(c.GetPut().GetGrants()) == 0 {
		return nil
	}
	byAccount := map[string][]*rpc.Grant{}
	for _, grant := range c.catalog.All.Grants {
		byAccount[grant.Account] = append(byAccount[grant.Account], grant)
	}
	for _, grant := range c.Put.Grants {
		for name := range c.catalog.Lineage(c.topAfter(grant.Account)) {
			var hours uint64
			for _, own := range byAccount[name] {
				if fsm.Nanos(own.StartTime) < fsm.Nanos(grant.EndTime) && fsm.Nanos(grant.StartTime) < fsm.Nanos(own.EndTime) {
					hours += own.Hours
				}
			}
			if len(byAccount[name]) > 0 && grant.Hours > hours {
				return notPermitted.Refuse("changes.put.grants.hours", "grant %s of account %s would have %d hours, and a coordinator cannot go above the %d that account %s has for that time",
					grant.Name, grant.Account, grant.Hours, hours, name)
			}
		}
	}
	return nil
}

func (c *change) checkSize() *rpc.Failure {
	size := func(catalog *accounts.Catalog) int {
		return len(catalog.All.Accounts) + len(catalog.All.Associations) + len(catalog.All.Qos) + len(catalog.All.Grants)
	}
	if now := size(c.after); now > mostDelegated(limits.Accounts) && now > size(c.catalog) {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("changes.put", "past %d accounts, associations, QOS and grants together, only an operator may add more", mostDelegated(limits.Accounts))
	}
	if now := c.after.Delegates(); now > mostDelegated(limits.Delegates) && now > c.catalog.Delegates() {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("changes.put", "past %d coordinators, only an operator may add more", mostDelegated(limits.Delegates))
	}
	return nil
}
