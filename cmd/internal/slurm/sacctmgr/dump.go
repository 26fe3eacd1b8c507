package sacctmgr

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

func (s *command) dump(ctx context.Context, args []string) error {
	path, err := s.fileArguments(args, "Cluster")
	if err != nil {
		return err
	}
	d, err := s.fetch(ctx)
	if err != nil {
		return err
	}
	if d.partial {
		s.Notef("warning: the dump lacks what private_data hides from you")
	}
	return s.Files.WriteFile(cmp.Or(path, d.config.GetName()+".cfg"), []byte(strings.Join(d.flatten(), "\n")+"\n"), 0o666)
}

// flatten returns the lines of a dump. An account's line comes before any that names it as a parent.
func (d *draft) flatten() []string {
	out := []string{"# Slurm skips the lines that begin with " + strings.TrimSpace(ownMark) + ", and Quorate's sacctmgr load reads them."}
	for _, qos := range d.pickQos(request{}) {
		out = append(out, entry{"QOS", qos.GetName(), assignmentsOf(qosSettings(), qos)}.ownLine())
	}
	parent, defaults, settings, rights := "", d.defaults(), termsSettings(), d.rights()
	for _, l := range d.lines() {
		e, above := entry{kind: "Account", name: l.account.GetName()}, l.account.GetParent()
		labels := []assignment{{key: "Description", value: l.account.GetDescription()}, {key: "Organization", value: l.account.GetOrganization()}}
		switch user := l.association.GetUser(); {
		case l.association != nil:
			e, above, labels = entry{kind: "User", name: user}, l.account.GetName(), nil
			e.assignments = append(given("Partition", l.association.GetPartition(), "DefaultAccount", defaults[user]), rights[user]...)
		case above == "":
			e = entry{kind: "Cluster", name: d.config.GetName()}
			labels = given("Description", l.account.GetDescription(), "Organization", l.account.GetOrganization())
		default:
			e.assignments = labels
		}
		if above != parent {
			out, parent = append(out, entry{kind: "Parent", name: above}.line()), above
		}
		e.assignments = slices.Concat(e.assignments, assignmentsOf(settings, l.terms()))
		out = append(out, e.line())
		if slices.ContainsFunc(labels, func(a assignment) bool { return above == "" || forSlurm(a.value) != a.value }) {
			out = append(out, entry{e.kind, e.name, labels}.ownLine())
		}
	}
	for _, user := range slices.Sorted(maps.Keys(rights)) {
		if defaults[user] == "" { // In Slurm, every user has an association.
			out = append(out, entry{"Rights", user, rights[user]}.ownLine())
		}
	}
	for _, grant := range d.pickGrants(request{}) {
		out = append(out, entryOfGrant(grant).ownLine())
	}
	return out
}

// given returns an assignment for each key, of keys and values in turn, that has a value.
func given(pairs ...string) (assignments []assignment) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			assignments = append(assignments, assignment{key: pair[0], value: pair[1]})
		}
	}
	return assignments
}

func assignmentsOf[T any](settings []setting[T], target T) (assignments []assignment) {
	for _, s := range settings {
		if name, value := s.names()[0], s.get(target); !s.partial && (value != "" || name == "Description") { // A missing one would load as the name.
			assignments = append(assignments, assignment{key: name, value: value})
		}
	}
	return assignments
}

// rights returns the AdminLevel and the Coordinator of each user who has either.
func (d *draft) rights() map[string][]assignment {
	coordinated := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(d.accounts)) {
		for _, user := range d.accounts[name].GetCoordinators() {
			coordinated[user] = append(coordinated[user], name)
		}
	}
	rights := map[string][]assignment{}
	for user, level := range d.levels {
		rights[user] = given("AdminLevel", view.LevelNames[min(int(level.GetLevel()), len(view.LevelNames)-1)])
	}
	for user, names := range coordinated {
		rights[user] = append(rights[user], given("Coordinator", strings.Join(names, ","))...)
	}
	return rights
}

// entryOfGrant gives the times in UTC, so that the file means the same wherever it is loaded.
func entryOfGrant(g *rpc.Grant) entry {
	return entry{"Grant", g.GetName(), given(
		"Account", g.GetAccount(), "Hours", strconv.FormatUint(g.GetHours(), 10), "Start", g.GetStartTime().AsTime().Format(time.RFC3339Nano),
		"End", g.GetEndTime().AsTime().Format(time.RFC3339Nano), "Description", g.GetDescription(),
	)}
}
