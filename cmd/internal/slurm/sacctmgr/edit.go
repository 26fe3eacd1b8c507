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
		case a.is("Partition", 4):
			return nil, errors.New("an association's partition cannot be set: write add user NAME Account=NAME Partition=NAME")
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
	association := d.inAnyPartition[member{user: user, account: account}]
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
	case grantEntity:
		return d.addGrants(r)
	case clusterEntity:
		return d.nothing(" This cluster " + d.config.GetName() + " already exists.  Not adding.")
	}
	return errors.New("add takes account, user, qos or grant")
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
	if err := d.checkPartitions(r.partitions); err != nil {
		return err
	}
	if len(r.partitions) == 0 {
		r.partitions = []string{""}
	}
	var made []string
	defaults := d.defaults()
	for _, user := range r.users {
		for _, name := range r.accounts {
			if d.accounts[name] == nil {
				return errors.Join(d.nothing(" Nothing new added."),
					console.Exit(1, " This account '"+name+"' doesn't exist.", "        Contact your admin to add this account."))
			}
			for _, partition := range r.partitions {
				if d.associations[member{user, name, partition}] != nil {
					continue
				}
				association := d.putAssociation(&rpc.Association{User: user, Account: name, Partition: partition})
				var err error
				made, err = d.applyToLine(d.lineOf(d.accounts[name], association), r.assignments)
				if err != nil {
					return err
				}
				d.reportf("  U = %-9s A = %-10s C = %-10s%s", user, name, d.config.GetName(), partitionLabel(association))
			}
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

// checkPartitions refuses a name that is surely no partition's, since its association would hold no job back.
func (d *draft) checkPartitions(names []string) error {
	for _, name := range names {
		known := d.config.GetPartitions()
		if name != "" && len(known) > 0 && !slices.ContainsFunc(known, func(p *rpc.PartitionConfig) bool { return p.Name == name }) {
			return fmt.Errorf("there is no partition %.64s", name)
		}
	}
	return nil
}

func partitionLabel(a *rpc.Association) string {
	if a.GetPartition() == "" {
		return ""
	}
	return " P = " + a.GetPartition()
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
		d.reportf("  C = %-10s A = %-20s U = %-9s%s", cluster, l.account.GetName(), l.association.GetUser(), partitionLabel(l.association))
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
	resets, err := r.takeRawUsage()
	switch {
	case err != nil:
	case r.entity == grantEntity:
		err = d.changeGrants(r, " Modified grants...", func(g *rpc.Grant) error { return d.applyToGrant(g, r.assignments) })
	case r.entity == qosEntity && len(r.qos) > 0:
		err = d.modifyQos(r, resets)
	default:
		err = d.modifyLines(r, resets)
	}
	if err == nil && len(d.report) == 1 {
		return d.nothing(" Nothing modified")
	}
	return err
}

// takeRawUsage removes RawUsage=0 from the assignments, and reports whether it was there.
func (r *request) takeRawUsage() (resets bool, err error) {
	isRawUsage := func(a assignment) bool { return a.is("RawUsage", 7) }
	for _, a := range r.assignments {
		if isRawUsage(a) && (a.value != "0" || a.sign != "" || r.entity == grantEntity) {
			return false, errors.New("RawUsage can only be set to 0, for an account, a user or a QOS")
		}
		resets = resets || isRawUsage(a)
	}
	r.assignments = slices.DeleteFunc(slices.Clone(r.assignments), isRawUsage)
	return resets, nil
}

func (d *draft) modifyQos(r request, resets bool) error {
	d.reportf(" Modified qos...")
	for _, qos := range d.pickQos(r) {
		if _, err := applyToQos(qos, r.assignments); err != nil {
			return err
		}
		if resets {
			d.resets.Qos = append(d.resets.Qos, &rpc.Qos{Name: qos.Name})
		}
		d.reportf("  %s", qos.GetName())
	}
	return nil
}

func (d *draft) modifyLines(r request, resets bool) error {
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
		if a := l.association; resets && a != nil {
			d.resets.Associations = append(d.resets.Associations, &rpc.Association{User: a.User, Account: a.Account, Partition: a.Partition})
		} else if resets {
			d.resets.Accounts = append(d.resets.Accounts, &rpc.Account{Name: l.account.Name})
		}
		d.reportLine(l)
	}
	return nil
}

func (d *draft) remove(r request) error {
	var err error
	switch {
	case r.entity == grantEntity:
		err = d.changeGrants(r, " Deleting grants...", d.removeGrant)
	case r.entity == qosEntity && len(r.qos) > 0:
		d.reportf(" Deleting QOS(s)...")
		for _, qos := range d.pickQos(r) {
			d.removeQos(qos.GetName())
		}
	default:
		err = d.removeLines(r)
	}
	if err == nil && len(d.report) == 1 {
		return d.nothing(" Nothing deleted")
	}
	return err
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
			delete(d.associations, memberOf(l.association))
			d.reportf("  C = %-10s A = %-10s U = %-9s%s", d.config.GetName(), name, l.association.GetUser(), partitionLabel(l.association))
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
