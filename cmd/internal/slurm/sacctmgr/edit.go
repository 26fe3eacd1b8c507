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

// nothing reports that a change found nothing to do.
func (d *draft) nothing(message string) error {
	d.report = []string{message}
	return errNothing
}

// applyToLine applies assignments to an account or an association, and returns a line of the report for each.
func (d *draft) applyToLine(l line, assignments []assignment) (made []string, err error) {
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
		case isUser && isLevel(a):
			if err := d.setLevel(l.association.GetUser(), a.value); err != nil {
				return nil, err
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

// setDefault makes one of a user's associations the default. The cluster unsets the previous default.
func (d *draft) setDefault(user, account string) error {
	association := d.associations[member{user, account}]
	if association == nil {
		return fmt.Errorf("user %s has no association with account %s, so it cannot be the default", user, account)
	}
	association.Default = true
	return nil
}

func (d *draft) add(r request) error {
	if slices.Contains(slices.Concat(r.accounts, r.users, r.qos), "") {
		return errors.New("a name is empty")
	}
	switch r.entity {
	case accountEntity:
		return d.addAccounts(r)
	case userEntity:
		return d.addUsers(r)
	case qosEntity:
		return d.addQos(r)
	case clusterEntity:
		return d.nothing(" This cluster " + d.config.GetName() + " already exists.  Not adding.")
	}
	return errors.New("add takes account, user or qos")
}

func (d *draft) addAccounts(r request) error {
	var names, made []string
	parent := cmp.Or(valueOf(r.assignments, "Parent", 4), rootAccount)
	for _, name := range r.accounts {
		if d.accounts[name] != nil {
			continue
		}
		organization := name
		if parent != rootAccount {
			organization = parent
		}
		account := d.putAccount(&rpc.Account{Name: name, Parent: parent, Description: name, Organization: organization})
		var err error
		made, err = d.applyToLine(d.lineOf(account, nil), r.assignments)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	if names == nil {
		return d.nothing(" Nothing new added.")
	}
	d.reportNames(" Adding Account(s)", names)
	d.reportf(" Settings")
	d.reportf("  Description     = %s", cmp.Or(valueOf(r.assignments, "Description", 3), "Account Name"))
	d.reportf("  Organization    = %s", cmp.Or(valueOf(r.assignments, "Organization", 1), "Parent/Account Name"))
	d.reportf(" Associations")
	for _, name := range names {
		d.reportf("  A = %-10s C = %-10s", name, d.config.GetName())
	}
	if made != nil || parent != rootAccount {
		d.report = slices.Concat(d.report, []string{" Settings"}, made)
		d.reportf("  Parent        = %s", parent)
	}
	return nil
}

func (d *draft) reportNames(heading string, names []string) {
	d.reportf("%s", heading)
	for _, name := range names {
		d.reportf("  %s", name)
	}
}

func (d *draft) addUsers(r request) error {
	chosen := valueOf(r.assignments, "DefaultAccount", 8)
	if len(r.accounts) == 0 && chosen != "" {
		r.accounts = []string{chosen}
	}
	if len(r.accounts) == 0 {
		return errors.New("a user is added to an account: give Account=NAME")
	}
	var made []string
	defaults := d.defaults()
	for _, user := range r.users {
		for _, name := range r.accounts {
			if d.accounts[name] == nil {
				return errors.Join(d.nothing(" Nothing new added."),
					console.Exit(1, " This account '"+name+"' doesn't exist.", "        Contact your admin to add this account."))
			}
			if d.associations[member{user, name}] != nil {
				continue
			}
			association := d.putAssociation(&rpc.Association{User: user, Account: name})
			var err error
			made, err = d.applyToLine(d.lineOf(d.accounts[name], association), r.assignments)
			if err != nil {
				return err
			}
			d.reportf("  U = %-9s A = %-10s C = %-10s", user, name, d.config.GetName())
		}
		if chosen == "" && d.partial {
			continue // The user may have a default that is hidden. If not, the cluster picks one.
		}
		if err := d.setDefault(user, cmp.Or(chosen, defaults[user], r.accounts[0])); err != nil {
			return err
		}
	}
	if d.report == nil {
		return d.nothing(" Nothing new added.")
	}
	d.report = slices.Concat([]string{" Associations ="}, d.report, []string{" Non Default Settings"}, made)
	return nil
}

func (d *draft) addQos(r request) error {
	var names, made []string
	for _, name := range r.qos {
		if d.qos[name] != nil {
			continue
		}
		var err error
		made, err = applyToQos(d.putQos(&rpc.Qos{Name: name, Description: name}), r.assignments)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	if names == nil {
		return d.nothing(" Nothing new added.")
	}
	d.reportNames(" Adding QOS(s)", names)
	d.reportf(" Settings")
	d.reportf("  Description    = %s", d.qos[names[0]].GetDescription())
	slices.Sort(made)
	d.report = append(d.report, made...)
	return nil
}

// targets returns the lines that modify or delete applies to. It refuses a request that has no condition.
func (d *draft) targets(r request) ([]line, error) {
	if r.entity == clusterEntity {
		return d.lines()[:1], nil
	}
	if len(r.accounts)+len(r.users)+len(r.parents)+len(r.defaults) == 0 || r.entity != accountEntity && r.entity != userEntity {
		return nil, errors.New("name the accounts, users or qualities of service")
	}
	return slices.DeleteFunc(d.pick(r), func(l line) bool { return (l.association != nil) != (r.entity == userEntity) }), nil
}

func (d *draft) reportLine(l line) {
	cluster := d.config.GetName()
	switch {
	case l.association != nil:
		d.reportf("  C = %-10s A = %-20s U = %-9s", cluster, l.account.GetName(), l.association.GetUser())
	case l.account.GetParent() != "":
		d.reportf("  C = %-10s A = %s of %s", cluster, l.account.GetName(), l.account.GetParent())
	default:
		d.reportf("  C = %-10s A = %s", cluster, l.account.GetName())
	}
}

func (d *draft) modify(r request) error {
	if len(r.assignments) == 0 {
		return errors.New("nothing to set: write modify ENTITY NAME set KEY=VALUE")
	}
	if r.entity == qosEntity && len(r.qos) > 0 {
		d.reportf(" Modified qos...")
		for _, qos := range d.pickQos(r) {
			if _, err := applyToQos(qos, r.assignments); err != nil {
				return err
			}
			d.reportf("  %s", qos.GetName())
		}
	} else if err := d.modifyLines(r); err != nil {
		return err
	}
	if len(d.report) == 1 {
		return d.nothing(" Nothing modified")
	}
	return nil
}

func (d *draft) modifyLines(r request) error {
	lines, err := d.targets(r)
	if err != nil {
		return err
	}
	d.reportf(" Modified %s associations...", strings.TrimSuffix(r.entity, "s"))
	for _, l := range lines {
		if _, err := d.applyToLine(l, r.assignments); err != nil {
			return err
		}
		if chosen := valueOf(r.assignments, "DefaultAccount", 8); chosen != "" && l.association != nil {
			if err := d.setDefault(l.association.GetUser(), chosen); err != nil {
				return err
			}
		}
		d.reportLine(l)
	}
	return nil
}

func (d *draft) remove(r request) error {
	if r.entity == qosEntity && len(r.qos) > 0 {
		d.reportf(" Deleting QOS(s)...")
		for _, qos := range d.pickQos(r) {
			d.removeQos(qos.GetName())
		}
	} else if err := d.removeLines(r); err != nil {
		return err
	}
	if len(d.report) == 1 {
		return d.nothing(" Nothing deleted")
	}
	return nil
}

func (d *draft) removeLines(r request) error {
	lines, err := d.targets(r)
	switch {
	case err != nil:
		return err
	case r.entity == clusterEntity:
		return errors.New("the cluster cannot be deleted")
	case r.entity == userEntity:
		d.reportf(" Deleting user associations...")
	default:
		d.reportf(" Deleting accounts...")
	}
	for _, l := range lines {
		name := l.account.GetName()
		if l.association == nil {
			delete(d.accounts, name) // the cluster removes its associations
			d.reportf("  %s", name)
		} else {
			delete(d.associations, member{l.association.GetUser(), name})
			d.reportf("  C = %-10s A = %-10s U = %-9s", d.config.GetName(), name, l.association.GetUser())
		}
	}
	if r.entity == userEntity {
		d.dropRights(r)
	}
	return nil
}

// removeQos deletes qualities of service, and takes their names out of every list. An empty list would grant whatever
// is inherited, so the last name of a list stays, and the cluster then refuses the change.
func (d *draft) removeQos(name string) {
	without := func(names []string) []string {
		return slices.DeleteFunc(names, func(other string) bool { return other == name })
	}
	delete(d.qos, name)
	for _, qos := range d.qos {
		qos.Preempt = without(qos.Preempt)
	}
	for _, l := range d.lines() {
		if terms := l.terms(); len(terms.GetQos()) > 1 {
			terms.Qos = without(terms.Qos)
		}
	}
	d.reportf("  %s", name)
}
