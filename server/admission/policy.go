package admission

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// applyPolicy returns the job in each partition that the site's rules and access lists leave it, of which
// there is at least one, and whether a rule changed it.
func applyPolicy(view *fsm.State, r Request, asked *rpc.JobSpec, now int64) ([]variant, bool, *rpc.Failure) {
	set, failure := siteRules(view)
	if failure != nil {
		return nil, false, failure
	}
	run := ruleRun{view: view, owner: r.Owner, asked: asked, now: time.Unix(0, now)}
	settings := settingsOf(asked)
	if forbidsRequeue(view.Config(), asked) {
		settings.NoRequeue, run.changed = true, true
	}
	for i, partition := range asked.Partitions {
		qos := cmp.Or(asked.Qos, view.Accounts().Terms(r.Owner.Name, asked.Account, partition).DefaultQos)
		if i > 0 && qos != settings.Qos { // The owner has an association for one of the partitions.
			settings, run.changed = proto.CloneOf(settings), true
		}
		settings.Qos = qos
		run.variants = append(run.variants, variant{partition: partition, settings: settings})
	}
	for i := range set {
		run.apply(&set[i])
	}

	var admitted []variant
	first, needsAll := run.refusal, r.needsAllPartitions(view)
	if first != nil && needsAll {
		return nil, false, first
	}
	for _, v := range run.variants {
		if v.granted.Account && !v.granted.Qos && asked.Qos == "" {
			v.settings = proto.CloneOf(v.settings)
			v.settings.Qos = view.Accounts().Terms(r.Owner.Name, v.settings.Account, v.partition).DefaultQos
		}
		failure := checkVariant(view, r, v)
		if failure == nil && asked.AutoResume && v.settings.NoRequeue {
			failure = invalid.Refuse("spec.auto_resume", "--auto-resume runs the job again, which a rule of the site forbids in partition %s", v.partition)
		}
		if failure == nil {
			admitted = append(admitted, v)
		} else if needsAll && failure.Problem != rpc.Problem_PROBLEM_PARTITION_CLOSED {
			return nil, false, failure
		}
		first = cmp.Or(first, failure)
	}
	if len(admitted) == 0 {
		return nil, false, first
	}
	return capDefaultTimes(view, r.Owner, admitted), run.changed, nil
}

// checkVariant says why the owner may not use a partition with the settings that the job has there.
func checkVariant(view *fsm.State, r Request, v variant) *rpc.Failure {
	if failure := checkSettings(v.settings); failure != nil {
		return failure
	}
	if view.Config().EnforceAssociations {
		if failure := checkAssociation(view.Accounts(), r.Owner, v); failure != nil {
			return failure
		}
	}
	isNew := !slices.Contains(r.queuedIn(), v.partition)
	if failure := checkHost(view, view.Layout().Partition(v.partition), r); failure != nil && isNew {
		return failure
	}
	return checkAccess(view, view.Layout().Partition(v.partition), r.Owner, v.settings, isNew)
}

// fillInAccount gives a job its owner's default account. As in Slurm, a job may name its account and
// quality of service in any letter case.
func fillInAccount(catalog *accounts.Catalog, user string, spec *rpc.JobSpec) {
	if spec.Account != "" && catalog.Account(spec.Account) == nil {
		spec.Account = spelling(catalog.All.Accounts, spec.Account)
	}
	if spec.Qos != "" && catalog.Qos(spec.Qos) == nil {
		spec.Qos = spelling(catalog.All.Qos, spec.Qos)
	}
	for _, association := range catalog.AssociationsOf(user) {
		if association.Default && spec.Account == "" {
			spec.Account = association.Account
		}
	}
}

// spelling returns the first known name that differs from one only in letter case, or else that one.
func spelling[T interface{ GetName() string }](known []T, name string) string {
	for _, item := range known {
		if strings.EqualFold(item.GetName(), name) {
			return item.GetName()
		}
	}
	return name
}

func checkAssociation(catalog *accounts.Catalog, owner *rpc.User, v variant) *rpc.Failure {
	settings, granted := v.settings, v.granted
	terms := catalog.Terms(owner.Name, settings.Account, v.partition)
	allowed := terms.Qos
	associated := granted.Account || owner.Uid == 0 || catalog.AssociationIn(owner.Name, settings.Account, v.partition) != nil
	switch {
	case !associated && catalog.Association(owner.Name, settings.Account) != nil:
		return invalidAccount.Refuse("spec.account", "user %s is in account %s only for other partitions than %s", owner.Name, settings.Account, v.partition)
	case !associated && settings.Account == "":
		return invalidAccount.Refuse("spec.account", "user %s has no account", owner.Name)
	case !associated:
		return invalidAccount.Refuse("spec.account", "user %s is not in account %s", owner.Name, settings.Account)
	case catalog.Qos(settings.Qos) == nil:
		return invalidQos.Refuse("spec.qos", "there is no QOS %s", settings.Qos)
	case granted.Qos || owner.Uid == 0 || slices.Contains(allowed, settings.Qos):
		return nil
	case settings.Qos == terms.DefaultQos:
		return invalidQos.Refuse("spec.qos", "in account %s, user %s has the default QOS %s, but may use only QOS %s", settings.Account, owner.Name, settings.Qos, strings.Join(allowed, ", "))
	default:
		return invalidQos.Refuse("spec.qos", "in account %s, user %s may use only QOS %s", settings.Account, owner.Name, strings.Join(allowed, ", "))
	}
}

func checkAccess(view *fsm.State, p *layout.Partition, owner *rpc.User, settings *rpc.JobSettings, isNew bool) *rpc.Failure {
	catalog := view.Accounts()
	allowsGroup := func(group *rpc.Group) bool { return slices.Contains(p.AllowGroups, group.Name) }
	deniesAccount := func(account string) bool { return slices.Contains(p.DenyAccounts, account) }
	allowsAccount := func(account string) bool { return slices.Contains(p.AllowAccounts, account) }
	switch {
	case isNew && (p.State == rpc.PartitionState_PARTITION_STATE_DRAIN || p.State == rpc.PartitionState_PARTITION_STATE_INACTIVE):
		return rpc.Problem_PROBLEM_PARTITION_CLOSED.Refuse("spec.partitions", "partition %s takes no new jobs", p.Name)
	case len(p.AllowGroups) > 0 && owner.Uid != 0 && !slices.ContainsFunc(owner.Groups, allowsGroup):
		return notPermitted.Refuse("spec.partitions", "partition %s is only for members of %s", p.Name, listed(view, p.AllowGroups, "other groups"))
	case len(p.AllowAccounts) > 0 && !slices.ContainsFunc(slices.Collect(catalog.Lineage(settings.Account)), allowsAccount):
		return invalidAccount.Refuse("spec.account", "partition %s is only for accounts %s", p.Name,
			listed(view, p.AllowAccounts, "that it lists, and not for "+cmp.Or(settings.Account, accounts.RootAccount), rpc.PrivateData_PRIVATE_DATA_ACCOUNTS))
	case len(p.AllowQos) > 0 && !slices.Contains(p.AllowQos, settings.Qos):
		return invalidQos.Refuse("spec.qos", "partition %s is only for QOS %s", p.Name, listed(view, p.AllowQos, "that it lists, and not for "+settings.Qos))
	case len(p.DenyAccounts) > 0 && slices.ContainsFunc(slices.Collect(catalog.Lineage(settings.Account)), deniesAccount):
		return invalidAccount.Refuse("spec.account", "partition %s is closed to account %s", p.Name, settings.Account)
	case slices.Contains(p.DenyQos, settings.Qos):
		return invalidQos.Refuse("spec.qos", "partition %s is closed to QOS %s", p.Name, settings.Qos)
	default:
		return nil
	}
}

// listed words one of a partition's lists for a refusal. It gives other words if partitions, or what it names, are private.
func listed(view *fsm.State, names []string, otherwise string, kinds ...rpc.PrivateData) string {
	for _, kind := range view.Config().GetPrivateData() {
		if kind == rpc.PrivateData_PRIVATE_DATA_PARTITIONS || slices.Contains(kinds, kind) {
			return otherwise
		}
	}
	return strings.Join(names, ", ")
}

func checkHost(view *fsm.State, p *layout.Partition, r Request) *rpc.Failure {
	if p.AllowHosts == "" || r.Host == "" || slices.Contains(layout.Expand(p.AllowHosts), r.Host) {
		return nil
	}
	return notPermitted.Refuse("spec.partitions", "partition %s takes jobs only from %.200s, not from %s", p.Name,
		listed(view, []string{p.AllowHosts}, "other hosts", rpc.PrivateData_PRIVATE_DATA_NODES), r.Host)
}

// capDefaultTimes gives a job that names no time limit the longest that its account and quality of
// service allow, where a partition's default would be longer. Variants that were alike stay alike.
func capDefaultTimes(view *fsm.State, owner *rpc.User, variants []variant) []variant {
	for _, settings := range distinctSettings(variants) {
		if settings.TimeLimit != nil {
			continue
		}
		partitions := settings.Partitions
		settings.TimeLimit, settings.Partitions = cappedDefaultTime(view, owner, settings), nil
		for i := range variants {
			if slices.Contains(partitions, variants[i].partition) {
				variants[i].settings = settings
			}
		}
	}
	return variants
}

// cappedDefaultTime returns nil if the partitions' defaults are all allowed.
func cappedDefaultTime(view *fsm.State, owner *rpc.User, settings *rpc.JobSettings) *durationpb.Duration {
	allowed, shortest, longest := int64(fsm.Never), int64(fsm.Never), int64(0)
	for i, name := range settings.Partitions {
		here := int64(fsm.Never)
		for _, limit := range view.Limits(owner, settings.Account, settings.Qos, name) {
			here = min(here, cmp.Or(limit.WallTime, fsm.Never))
		}
		if i > 0 && here != allowed {
			return nil // The scheduler lowers the default in each partition to the limit there.
		}
		allowed = here
		p := view.Layout().Partition(name)
		limit := cmp.Or(fsm.Span(p.DefaultTime), fsm.Span(p.MaxTime), fsm.Never)
		shortest, longest = min(shortest, limit), max(longest, limit)
	}
	if allowed >= longest {
		return nil
	}
	return fsm.Duration(min(allowed, shortest))
}
