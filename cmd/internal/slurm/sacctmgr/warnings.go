package sacctmgr

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// warnings returns what is likely amiss in a change that has been made. None of it is refused, since a site may be on its
// way to what it wants.
func (d *draft) warnings(ctx context.Context, changes *rpc.AccountChanges) (warnings []string) {
	for _, name := range d.unknownTres(ctx, changes.Put) {
		warnings = append(warnings, fmt.Sprintf("the cluster has no %s yet, so a limit on it holds no job back; see sacctmgr show tres", name))
	}
	for _, partition := range d.config.GetPartitions() {
		old, now := d.before.qos[partition.Qos], d.qos[partition.Qos]
		switch {
		case old != nil && now == nil:
			warnings = append(warnings, fmt.Sprintf("partition %s names QOS %s, and no longer has its limits", partition.Name, partition.Qos))
		case now != nil && now.UsageFactorThousandths != nil && (old == nil || getUsageFactor(old) != getUsageFactor(now)):
			warnings = append(warnings, fmt.Sprintf("the UsageFactor of %[2]s applies only to jobs that have that QOS themselves; what the others in partition %[1]s cost is set by its billing", partition.Name, partition.Qos))
		}
	}
	for _, grant := range changes.Put.Grants {
		if all := d.pickGrants(request{accounts: []string{grant.Account}}); all[len(all)-1] == grant && !grant.EndTime.AsTime().After(d.now) {
			warnings = append(warnings, fmt.Sprintf("every grant of account %s has ended, so its jobs are refused", grant.Account))
		}
	}
	return append(warnings, d.unusableDefaults()...)
}

// unusableDefaults warns if the change has left some associations with a default QOS that they may not use.
func (d *draft) unusableDefaults() []string {
	if !d.config.GetEnforceAssociations() {
		return nil
	}
	unusable := func(l line) string {
		name := l.inherited((*rpc.Terms).GetDefaultQos)
		if l.association == nil || l.association.User == "root" || slices.Contains(strings.Split(l.allowedQos(), ","), name) {
			return ""
		}
		return name
	}
	before := &draft{index: d.before}
	found := slices.DeleteFunc(d.lines(), func(l line) bool {
		if unusable(l) == "" {
			return true
		}
		old := d.before.associations[memberOf(l.association)]
		return old != nil && unusable(before.lineOf(d.before.accounts[old.Account], old)) == unusable(l)
	})
	if len(found) == 0 {
		return nil
	}
	first, others := found[0], ""
	if len(found) > 1 {
		others = fmt.Sprintf("; so it is for %d more", len(found)-1)
	}
	return []string{fmt.Sprintf("user %s in account %s may not use their default QOS, %s, so their jobs are refused unless they name another%s",
		first.association.User, first.association.Account, unusable(first), others)}
}
