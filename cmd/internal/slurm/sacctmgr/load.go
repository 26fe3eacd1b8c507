package sacctmgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/names"
)

func (s *command) load(ctx context.Context, args []string) error {
	path, err := s.fileArguments(args, "File")
	if err != nil {
		return err
	}
	if path == "" {
		return errors.New("name the file to load")
	}
	file, err := s.Files.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, limits.Message+1))
	if err != nil {
		return err
	}
	if len(content) > limits.Message {
		return fmt.Errorf("%s is larger than %d MiB", path, limits.Message>>20)
	}
	err = s.change(ctx, func(d *draft) error { return d.load(path, string(content)) })
	if refused, ok := errors.AsType[loadError](err); ok {
		return s.Fail(1, append(refused, "nothing was loaded")...)
	}
	return err
}

// loadError is all that is wrong with a file, in the order of its lines.
type loadError []string

func (e loadError) Error() string { return strings.Join(e, "\n") }

// A loader applies the lines of a dump to a draft. It goes on after a line that it cannot take, to find all such lines.
type loader struct {
	*draft
	parent   *rpc.Account
	line     int
	problems map[int][]string // by line
	entries  int

	// afterwards has the work that needs the whole file, since a line may name what a later one adds.
	afterwards []deferred
	grantLines map[*rpc.Grant]int
	defaulted  map[member]bool
}

type deferred struct {
	line int
	do   func() error
}

func (l *loader) fail(err error) {
	if err != nil {
		l.problems[l.line] = append(l.problems[l.line], err.Error())
	}
}

func (l *loader) later(do func() error) { l.afterwards = append(l.afterwards, deferred{l.line, do}) }

func (d *draft) load(path, content string) error {
	if strings.HasPrefix(content, "\xff\xfe") || strings.HasPrefix(content, "\xfe\xff") { // Every line of UTF-16 would be wrong.
		return loadError{path + ", line 1: the file must be UTF-8, with LF or CRLF line ends, and this is UTF-16"}
	}
	l := loader{draft: d, parent: d.accounts[rootAccount], problems: map[int][]string{}, grantLines: map[*rpc.Grant]int{}, defaulted: map[member]bool{}}
	d.reportf("For cluster %s", d.config.GetName())
	for text := range strings.SplitSeq(strings.TrimPrefix(content, "\uFEFF"), "\n") {
		l.line++
		l.read(strings.TrimSpace(text))
	}
	for _, work := range l.afterwards {
		l.line = work.line
		l.fail(work.do())
	}
	l.checkOverlaps()

	var refused loadError
	for _, line := range slices.Sorted(maps.Keys(l.problems)) {
		for _, problem := range l.problems[line] {
			refused = append(refused, fmt.Sprintf("%s, line %d: %s", path, line, problem))
		}
	}
	switch {
	case len(refused) > 0:
		return refused
	case l.entries == 0:
		return fmt.Errorf("%s holds no accounts, users or qualities of service", path)
	}
	l.reportChanges()
	return nil
}

func (l *loader) read(text string) {
	isComment := strings.HasPrefix(text, "#") && !strings.HasPrefix(text, ownMark)
	switch {
	case strings.Contains(text, "\r") || !isComment && !utf8.ValidString(text):
		l.fail(errors.New("the file must be UTF-8, with LF or CRLF line ends"))
		return
	case text == "" || isComment:
		return
	}
	e, problems := parseEntry(text)
	for _, problem := range problems {
		l.fail(problem)
	}
	if e.name == "" {
		return
	}
	l.entries++
	e.assignments = slices.DeleteFunc(e.assignments, func(a assignment) bool { // These are only labels.
		return a.is("DefaultWCKey", 8) || a.is("WCKeys", 5) || a.is("Classification", 5) || a.is("Comment", 7)
	})
	l.checkTexts(e)
	l.apply(e)
}

func (l *loader) apply(e entry) {
	switch strings.ToLower(e.kind) {
	case "cluster", "machine":
		if e.name != l.config.GetName() {
			l.reportf(" The file is of cluster %s", e.name)
		}
		l.applyTerms(l.lineOf(l.accounts[rootAccount], nil), e.assignments)
	case "parent":
		if l.accounts[e.name] == nil {
			l.fail(fmt.Errorf("account %s must be added before it is a parent", e.name))
			l.putAccount(&rpc.Account{Name: e.name, Parent: rootAccount}) // so that the lines below it are judged on their own
		}
		l.parent = l.accounts[e.name]
	case "account", "project":
		account := l.putAccount(cmp.Or(l.accounts[e.name], &rpc.Account{Name: e.name, Description: e.name, Organization: e.name}))
		account.Parent = l.parent.GetName()
		l.checkName(e.name, names.Account())
		l.applyTerms(l.lineOf(account, nil), e.assignments)
		l.later(func() error { return l.checkLineage(account) })
	case "user":
		l.applyUser(e)
	case "rights":
		for _, a := range l.applyRights(e) {
			l.fail(fmt.Errorf("%.40s is neither AdminLevel nor Coordinator", a.key))
		}
	case "qos":
		qos := l.putQos(cmp.Or(l.qos[e.name], &rpc.Qos{Name: e.name, Description: e.name}))
		l.checkName(e.name, names.Account())
		l.applyEach(e.assignments, func(some []assignment) ([]string, error) { return applyToQos(qos, some) })
		l.needQos(qos.GetPreempt()...)
		l.later(func() error { return l.checkPreemption(qos) })
	case "grant":
		l.applyGrant(e)
	default:
		l.fail(fmt.Errorf("%.40q is not one of Cluster, Parent, Account, User, QOS, Rights and Grant", e.kind))
	}
}

// applyEach applies some assignments. If that fails, it tries each on its own, to name all that do.
func (l *loader) applyEach(assignments []assignment, apply func([]assignment) ([]string, error)) {
	if _, err := apply(assignments); err == nil {
		return
	}
	for one := range slices.Chunk(assignments, 1) {
		_, err := apply(one)
		l.fail(err)
	}
}

func (l *loader) applyTerms(to line, assignments []assignment) {
	l.applyEach(assignments, func(some []assignment) ([]string, error) { return l.applyToLine(to, some) })
	l.needQos(append(slices.Clone(to.terms().GetQos()), to.terms().GetDefaultQos())...)
}

// needQos adds the qualities of service that a line names and that the file does not define, as those of older releases of Slurm do not.
func (l *loader) needQos(named ...string) {
	for _, name := range named {
		if name == "" || l.qos[name] != nil {
			continue
		}
		l.checkName(name, names.Account())
		l.later(func() error {
			if l.qos[name] == nil {
				l.putQos(&rpc.Qos{Name: name, Description: name})
				l.reportf(" Adding QOS %s with no limits, since the file names it and does not define it", name)
			}
			return nil
		})
	}
}

func (l *loader) applyUser(e entry) {
	assignments := l.applyRights(e)
	association := &rpc.Association{User: e.name, Account: l.parent.GetName(), Partition: valueOf(assignments, "Partition", 4)}
	association = l.putAssociation(cmp.Or(l.associations[memberOf(association)], association))
	if partition := association.GetPartition(); partition != "" {
		l.checkName(partition, names.Account())
		if l.checkPartitions([]string{partition}) != nil {
			l.reportf(" Line %d is for partition %s, which the cluster does not have yet", l.line, partition)
		}
	}
	if chosen := (member{user: e.name, account: valueOf(assignments, "DefaultAccount", 8)}); chosen.account != "" && !l.defaulted[chosen] {
		l.defaulted[chosen] = true
		l.later(func() error { return l.setDefault(chosen.user, chosen.account) })
	}
	l.applyTerms(l.lineOf(l.parent, association), slices.DeleteFunc(assignments, func(a assignment) bool { return a.is("Partition", 4) }))
}

// applyRights applies a user's AdminLevel and Coordinator, and returns the other assignments.
func (l *loader) applyRights(e entry) (others []assignment) {
	l.checkName(e.name, names.User())
	for _, a := range e.assignments {
		switch {
		case isLevel(a) && l.alwaysAdministrator(e.name):
		case isLevel(a):
			l.fail(l.setLevel(e.name, a.value))
		case a.is("Coordinator", 5):
			for _, name := range a.items() {
				l.later(func() error {
					if l.accounts[name] == nil {
						return fmt.Errorf("%s would coordinate account %.80s, which does not exist", e.name, name)
					}
					addCoordinator(l.accounts[name], e.name)
					return nil
				})
			}
		default:
			others = append(others, a)
		}
	}
	return others
}

func (l *loader) applyGrant(e entry) {
	grant := &rpc.Grant{Name: e.name, Account: valueOf(e.assignments, "Account", 3)}
	for _, a := range e.assignments {
		switch at, err := time.Parse(time.RFC3339, a.value); {
		case a.is("Account", 3):
		case a.is("Start", 5) && err == nil:
			grant.StartTime = timestamppb.New(at)
		case a.is("End", 3) && err == nil:
			grant.EndTime = timestamppb.New(at)
		default:
			l.fail(l.applyToGrant(grant, []assignment{a}))
		}
	}
	l.checkName(e.name, names.Account())
	if l.accounts[grant.Account] == nil || grant.StartTime == nil || !grant.StartTime.AsTime().Before(grant.EndTime.AsTime()) {
		l.fail(errors.New("a grant needs an Account that has been added, a Start, and an End after that"))
		return
	}
	l.grants[grantKey{grant.Account, grant.Name}], l.grantLines[grant] = grant, l.line
}

// reportChanges names those who gain rights, since a file from elsewhere may hold more of them than its reader knows.
func (l *loader) reportChanges() {
	changes := l.changes()
	if changes == nil {
		l.reportf(" Nothing new added.")
		return
	}
	put := changes.GetPut()
	slices.SortFunc(put.UserLevels, func(a, b *rpc.UserLevel) int { return cmp.Compare(a.GetUser(), b.GetUser()) })
	for _, level := range put.GetUserLevels() {
		l.reportf(" Giving %s the AdminLevel %s", level.GetUser(), l.levelOf(level.GetUser()))
	}
	l.reportReplaced(put)
	if grants := len(put.GetGrants()); grants > 0 {
		l.reportf(" Adding or changing %d grant(s)", grants)
	}
	l.reportf(" Adding or changing %d account(s), %d user association(s) and %d QOS", len(put.GetAccounts()), len(put.GetAssociations()), len(put.GetQos()))
}

// reportReplaced names each setting that the file changes in an account, an association or a QOS that exists.
func (l *loader) reportReplaced(put *rpc.Accounts) {
	var lines []string
	terms := func(what string, before, after *rpc.Terms) {
		lines = append(lines, replaced(what, termsSettings(), cmp.Or(before, new(rpc.Terms)), cmp.Or(after, new(rpc.Terms)))...)
	}
	for _, account := range put.GetAccounts() {
		if old := l.before.accounts[account.GetName()]; old != nil {
			terms("account "+account.GetName(), old.GetTerms(), account.GetTerms())
			if old.GetParent() != account.GetParent() {
				lines = append(lines, fmt.Sprintf(" Changing account %s: Parent from %q to %q", account.GetName(), old.GetParent(), account.GetParent()))
			}
		}
	}
	for _, association := range put.GetAssociations() {
		if old := l.before.associations[memberOf(association)]; old != nil {
			what := "user " + association.GetUser() + " in account " + association.GetAccount()
			if partition := association.GetPartition(); partition != "" {
				what += " and partition " + partition
			}
			terms(what, old.GetTerms(), association.GetTerms())
		}
	}
	for _, qos := range put.GetQos() {
		if old := l.before.qos[qos.GetName()]; old != nil {
			lines = append(lines, replaced("QOS "+qos.GetName(), qosSettings(), old, qos)...)
		}
	}
	slices.Sort(lines)
	l.report = append(l.report, lines...)
}

// replaced returns a line for each setting that differs between two versions of something.
func replaced[T any](what string, settings []setting[T], before, after T) (lines []string) {
	for _, s := range settings {
		if s.partial {
			continue
		}
		if from, to := s.get(before), s.get(after); from != to {
			lines = append(lines, fmt.Sprintf(" Changing %s: %s from %q to %q", what, s.names()[0], from, to))
		}
	}
	return lines
}
