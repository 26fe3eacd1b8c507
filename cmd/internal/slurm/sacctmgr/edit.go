package sacctmgr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
)

var errAdminLevel = errors.New("administrators are named in the cluster document, and there are no operators or coordinators")

// nothing reports that a change found nothing to do.
func (b *book) nothing(message string) error {
	b.report = []string{message}
	return errNothing
}

// applyToLine makes assignments to an account or an association, and returns them as they now stand.
func (b *book) applyToLine(l line, assignments []assignment) (made []string, err error) {
	settings := termsSettings()
	for _, a := range assignments {
		isUser := l.association != nil
		switch {
		case !isUser && a.is("Description", 3):
			l.account.Description = a.value
		case !isUser && a.is("Organization", 1):
			l.account.Organization = a.value
		case !isUser && (a.is("Parent", 4) || a.is("ParentName", 7)):
			l.account.Parent = a.value
		case isUser && a.is("DefaultAccount", 8): // it belongs to the user, so the caller sets it
		case isUser && a.is("AdminLevel", 2):
			if !strings.EqualFold(a.value, "None") {
				return nil, errAdminLevel
			}
		default:
			inherits := (a.is("QOS", 3) || a.is("QosLevel", 4)) && a.relative()
			if inherits {
				l.terms().Qos = strings.Split(l.allowedQos(), ",")
			}
			s, err := assign(settings, absentFromTerms, l.terms(), a)
			if err != nil {
				return nil, err
			}
			if inherits && len(l.terms().GetQos()) == 0 {
				return nil, errors.New("no quality of service would be left")
			}
			if s.get != nil {
				made = append(made, fmt.Sprintf("  %-13s = %s", s.names()[0], s.get(l.terms())))
			}
		}
	}
	return made, nil
}

func applyToQos(qos *rpc.Qos, assignments []assignment) (made []string, err error) {
	settings := qosSettings()
	for _, a := range assignments {
		s, err := assign(settings, absentFromQos, qos, a)
		if err != nil {
			return nil, err
		}
		if s.get != nil && s.names()[0] != "Description" {
			made = append(made, fmt.Sprintf("  %-24s = %s", strings.TrimSuffix(s.names()[0], "DurationPerJob"), cmp.Or(s.get(qos), a.value)))
		}
	}
	return made, nil
}

// valueOf returns the last value that is assigned to a key.
func valueOf(assignments []assignment, key string, shortest int) (value string) {
	for _, a := range assignments {
		if a.is(key, shortest) {
			value = a.value
		}
	}
	return value
}

// setDefault makes one of a user's associations the default. The cluster unsets the one that was.
func (b *book) setDefault(user, account string) error {
	association := b.associations[member{user, account}]
	if association == nil {
		return fmt.Errorf("user %s has no association with account %s, so it cannot be the default", user, account)
	}
	association.Default = true
	return nil
}

func (b *book) add(r request) error {
	if slices.Contains(slices.Concat(r.accounts, r.users, r.qos), "") {
		return errors.New("a name is empty")
	}
	switch r.entity {
	case accountEntity:
		return b.addAccounts(r)
	case userEntity:
		return b.addUsers(r)
	case qosEntity:
		return b.addQos(r)
	case clusterEntity:
		return b.nothing(" This cluster " + b.config.GetName() + " already exists.  Not adding.")
	}
	return errors.New("add takes account, user or qos")
}

func (b *book) addAccounts(r request) error {
	var names, made []string
	parent := cmp.Or(valueOf(r.assignments, "Parent", 4), rootAccount)
	for _, name := range r.accounts {
		if b.accounts[name] != nil {
			continue
		}
		organization := name
		if parent != rootAccount {
			organization = parent
		}
		account := b.putAccount(&rpc.Account{Name: name, Parent: parent, Description: name, Organization: organization})
		var err error
		made, err = b.applyToLine(b.lineOf(account, nil), r.assignments)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	if names == nil {
		return b.nothing(" Nothing new added.")
	}
	b.sayNames(" Adding Account(s)", names)
	b.sayf(" Settings")
	b.sayf("  Description     = %s", cmp.Or(valueOf(r.assignments, "Description", 3), "Account Name"))
	b.sayf("  Organization    = %s", cmp.Or(valueOf(r.assignments, "Organization", 1), "Parent/Account Name"))
	b.sayf(" Associations")
	for _, name := range names {
		b.sayf("  A = %-10s C = %-10s", name, b.config.GetName())
	}
	if made != nil || parent != rootAccount {
		b.report = slices.Concat(b.report, []string{" Settings"}, made)
		b.sayf("  Parent        = %s", parent)
	}
	return nil
}

func (b *book) sayNames(heading string, names []string) {
	b.sayf("%s", heading)
	for _, name := range names {
		b.sayf("  %s", name)
	}
}

func (b *book) addUsers(r request) error {
	chosen := valueOf(r.assignments, "DefaultAccount", 8)
	if len(r.accounts) == 0 && chosen != "" {
		r.accounts = []string{chosen}
	}
	if len(r.accounts) == 0 {
		return errors.New("a user is added to an account: give Account=NAME")
	}
	var made []string
	defaults := b.defaults()
	for _, user := range r.users {
		for _, name := range r.accounts {
			if b.accounts[name] == nil {
				return errors.Join(b.nothing(" Nothing new added."),
					console.Exit(1, " This account '"+name+"' doesn't exist.", "        Contact your admin to add this account."))
			}
			if b.associations[member{user, name}] != nil {
				continue
			}
			association := b.putAssociation(&rpc.Association{User: user, Account: name})
			var err error
			made, err = b.applyToLine(b.lineOf(b.accounts[name], association), r.assignments)
			if err != nil {
				return err
			}
			b.sayf("  U = %-9s A = %-10s C = %-10s", user, name, b.config.GetName())
		}
		if err := b.setDefault(user, cmp.Or(chosen, defaults[user], r.accounts[0])); err != nil {
			return err
		}
	}
	if b.report == nil {
		return b.nothing(" Nothing new added.")
	}
	b.report = slices.Concat([]string{" Associations ="}, b.report, []string{" Non Default Settings"}, made)
	return nil
}

func (b *book) addQos(r request) error {
	var names, made []string
	for _, name := range r.qos {
		if b.qos[name] != nil {
			continue
		}
		var err error
		made, err = applyToQos(b.putQos(&rpc.Qos{Name: name, Description: name}), r.assignments)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	if names == nil {
		return b.nothing(" Nothing new added.")
	}
	b.sayNames(" Adding QOS(s)", names)
	b.sayf(" Settings")
	b.sayf("  Description    = %s", b.qos[names[0]].GetDescription())
	slices.Sort(made)
	b.report = append(b.report, made...)
	return nil
}

// targets returns the lines that modify or delete acts on. Some condition is needed.
func (b *book) targets(r request) ([]line, error) {
	if r.entity == clusterEntity {
		return b.lines()[:1], nil
	}
	if len(r.accounts)+len(r.users)+len(r.parents)+len(r.defaults) == 0 || r.entity != accountEntity && r.entity != userEntity {
		return nil, errors.New("name the accounts, users or qualities of service")
	}
	return slices.DeleteFunc(b.pick(r), func(l line) bool { return (l.association != nil) != (r.entity == userEntity) }), nil
}

func (b *book) sayLine(l line) {
	cluster := b.config.GetName()
	switch {
	case l.association != nil:
		b.sayf("  C = %-10s A = %-20s U = %-9s", cluster, l.account.GetName(), l.association.GetUser())
	case l.account.GetParent() != "":
		b.sayf("  C = %-10s A = %s of %s", cluster, l.account.GetName(), l.account.GetParent())
	default:
		b.sayf("  C = %-10s A = %s", cluster, l.account.GetName())
	}
}

func (b *book) modify(r request) error {
	if len(r.assignments) == 0 {
		return errors.New("nothing to set: write modify ENTITY NAME set KEY=VALUE")
	}
	if r.entity == qosEntity && len(r.qos) > 0 {
		b.sayf(" Modified qos...")
		for _, qos := range b.pickQos(r) {
			if _, err := applyToQos(qos, r.assignments); err != nil {
				return err
			}
			b.sayf("  %s", qos.GetName())
		}
	} else if err := b.modifyLines(r); err != nil {
		return err
	}
	if len(b.report) == 1 {
		return b.nothing(" Nothing modified")
	}
	return nil
}

func (b *book) modifyLines(r request) error {
	lines, err := b.targets(r)
	if err != nil {
		return err
	}
	b.sayf(" Modified %s associations...", strings.TrimSuffix(r.entity, "s"))
	for _, l := range lines {
		if _, err := b.applyToLine(l, r.assignments); err != nil {
			return err
		}
		if chosen := valueOf(r.assignments, "DefaultAccount", 8); chosen != "" && l.association != nil {
			if err := b.setDefault(l.association.GetUser(), chosen); err != nil {
				return err
			}
		}
		b.sayLine(l)
	}
	return nil
}

func (b *book) remove(r request) error {
	if r.entity == qosEntity && len(r.qos) > 0 {
		b.sayf(" Deleting QOS(s)...")
		for _, qos := range b.pickQos(r) {
			b.removeQos(qos.GetName())
		}
	} else if err := b.removeLines(r); err != nil {
		return err
	}
	if len(b.report) == 1 {
		return b.nothing(" Nothing deleted")
	}
	return nil
}

func (b *book) removeLines(r request) error {
	lines, err := b.targets(r)
	switch {
	case err != nil:
		return err
	case r.entity == clusterEntity:
		return errors.New("the cluster cannot be deleted")
	case r.entity == userEntity:
		b.sayf(" Deleting user associations...")
	default:
		b.sayf(" Deleting accounts...")
	}
	for _, l := range lines {
		name := l.account.GetName()
		if l.association == nil {
			delete(b.accounts, name) // the cluster removes its associations
			b.sayf("  %s", name)
		} else {
			delete(b.associations, member{l.association.GetUser(), name})
			b.sayf("  C = %-10s A = %-10s U = %-9s", b.config.GetName(), name, l.association.GetUser())
		}
	}
	return nil
}

// removeQos also takes the name out of every list. Where that would leave a list empty, and so grant
// whatever is inherited, the name stays and the cluster refuses the change.
func (b *book) removeQos(name string) {
	without := func(names []string) []string {
		return slices.DeleteFunc(names, func(other string) bool { return other == name })
	}
	delete(b.qos, name)
	for _, qos := range b.qos {
		qos.Preempt = without(qos.Preempt)
	}
	for _, l := range b.lines() {
		if terms := l.terms(); len(terms.GetQos()) > 1 {
			terms.Qos = without(terms.Qos)
		}
	}
	b.sayf("  %s", name)
}
