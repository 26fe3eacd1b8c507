package sacctmgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// fileArguments reads the File= and Cluster= of dump and load. A bare word is the value of bareKey.
func (s *command) fileArguments(args []string, bareKey string) (path string, err error) {
	for _, word := range args {
		a, assigns := parseAssignment(word)
		if strings.EqualFold(word, "clean") {
			return "", errors.New("clean is not supported: delete what the file lacks, then load it")
		}
		if !assigns {
			a = assignment{key: bareKey, value: word}
		}
		switch {
		case a.is("File", 1):
			path = a.value
		case !a.is("Cluster", 1):
			return "", fmt.Errorf("unknown option %s", word)
		default:
			if err := s.NameClusters(a.value); err != nil {
				return "", err
			}
		}
	}
	return path, nil
}

func (s *command) dump(ctx context.Context, args []string) error {
	path, err := s.fileArguments(args, "Cluster")
	if err != nil {
		return err
	}
	d, err := s.fetch(ctx)
	if err != nil {
		return err
	}
	return s.Files.WriteFile(cmp.Or(path, d.config.GetName()+".cfg"), []byte(strings.Join(d.flatten(), "\n")+"\n"), 0o666)
}

// flatten returns the lines of a dump. An account's line comes before any that names it as a parent.
func (d *draft) flatten() []string {
	var out []string
	for _, qos := range d.pickQos(request{}) {
		out = append(out, "QOS - "+quote(qos.GetName())+flattenSettings(qosSettings(), qos))
	}
	parent, defaults, settings := "", d.defaults(), termsSettings()
	for _, l := range d.lines() {
		account, user := l.account, l.association.GetUser()
		above, text := account.GetName(), "User - "+quote(user)+":DefaultAccount="+quote(defaults[user])
		if partition := l.association.GetPartition(); partition != "" {
			text += ":Partition=" + quote(partition)
		}
		if l.association == nil {
			above = account.GetParent()
			text = "Account - " + quote(account.GetName()) + ":Description=" + quote(account.GetDescription()) + ":Organization=" + quote(account.GetOrganization())
		}
		if above == "" {
			text = "Cluster - " + quote(d.config.GetName())
		} else if above != parent {
			out, parent = append(out, "Parent - "+quote(above)), above
		}
		out = append(out, text+flattenSettings(settings, l.terms()))
	}
	return out
}

func flattenSettings[T any](settings []setting[T], target T) (text string) {
	for _, s := range settings {
		name, value := s.names()[0], s.get(target)
		if s.partial || value == "" && name != "Description" { // a missing description would load as the name
			continue
		}
		if strings.Trim(value, "0123456789") != "" && value != "parent" {
			value = quote(value)
		}
		text += ":" + name + "=" + value
	}
	return text
}

// quote puts a value in quotes. The format has no escapes, so a value cannot hold both kinds.
func quote(value string) string {
	value = console.Printable(value)
	if !strings.Contains(value, "'") {
		return "'" + value + "'"
	}
	return `"` + strings.ReplaceAll(value, `"`, "'") + `"`
}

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
	return s.change(ctx, func(d *draft) error { return d.load(path, string(content)) })
}

// A loader applies the lines of a dump to a draft.
type loader struct {
	*draft
	parent   *rpc.Account
	defaults map[string]string
	entries  int
}

func (d *draft) load(path, content string) error {
	l := loader{draft: d, parent: d.accounts[rootAccount], defaults: map[string]string{}}
	d.reportf("For cluster %s", d.config.GetName())
	for i, text := range strings.Split(strings.TrimPrefix(content, "\uFEFF"), "\n") {
		text = strings.TrimSpace(text)
		if text == "" || text[0] == '#' && !strings.Contains(text, "\r") {
			continue
		}
		if err := l.entry(text); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
	}
	if l.entries == 0 {
		return fmt.Errorf("%s holds no accounts, users or qualities of service", path)
	}
	for user, account := range l.defaults {
		if err := d.setDefault(user, account); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	d.addNamedQos()
	if put := d.changes().GetPut(); put != nil {
		d.reportf(" Adding or changing %d account(s), %d user association(s) and %d QOS", len(put.GetAccounts()), len(put.GetAssociations()), len(put.GetQos()))
	} else {
		d.reportf(" Nothing new added.")
	}
	return nil
}

// entry applies a line of the form Kind - 'name':Key=value:Key=value.
func (l *loader) entry(text string) error {
	kind, rest, found := strings.Cut(text, "-")
	parts, closed := splitEntry(rest)
	switch {
	case !utf8.ValidString(text) || strings.Contains(text, "\r"):
		return errors.New("the file must be UTF-8, with LF or CRLF line ends")
	case !found || parts[0] == "":
		return errors.New("a line has the form Kind - 'name':Key=value")
	case !closed:
		return errors.New("a quote is not closed")
	}
	name := parts[0]
	var assignments []assignment
	for _, part := range parts[1:] {
		a, assigns := cutAssignment(part)
		switch {
		case part == "":
		case !assigns:
			return fmt.Errorf("%.40q is not Key=value", part)
		case a.is("AdminLevel", 5) && name == "root":
		case a.is("Coordinator", 5):
			l.reportf(" Leaving out %s of %s: use add coordinator", part, name)
		case a.is("DefaultWCKey", 8), a.is("WCKeys", 5), a.is("Classification", 5): // these are only labels
		default:
			assignments = append(assignments, a)
		}
	}
	l.entries++
	return l.apply(strings.TrimSpace(kind), name, assignments)
}

func (l *loader) apply(kind, name string, assignments []assignment) (err error) {
	switch strings.ToLower(kind) {
	case "cluster", "machine":
		if name != l.config.GetName() {
			l.reportf(" The file is of cluster %s", name)
		}
		_, err = l.applyToLine(l.lineOf(l.accounts[rootAccount], nil), assignments)
	case "parent":
		l.parent = l.accounts[name]
		if l.parent == nil {
			return fmt.Errorf("account %s must be added before it is a parent", name)
		}
	case "account", "project":
		account := l.putAccount(cmp.Or(l.accounts[name], &rpc.Account{Name: name, Description: name, Organization: name}))
		account.Parent = l.parent.GetName()
		_, err = l.applyToLine(l.lineOf(account, nil), assignments)
	case "user":
		association := &rpc.Association{User: name, Account: l.parent.GetName(), Partition: valueOf(assignments, "Partition", 4)}
		association = l.putAssociation(cmp.Or(l.associations[memberOf(association)], association))
		assignments = slices.DeleteFunc(assignments, func(a assignment) bool { return a.is("Partition", 4) })
		if account := valueOf(assignments, "DefaultAccount", 8); account != "" {
			l.defaults[name] = account
		}
		_, err = l.applyToLine(l.lineOf(l.parent, association), assignments)
	case "qos":
		_, err = applyToQos(l.putQos(cmp.Or(l.qos[name], &rpc.Qos{Name: name, Description: name})), assignments)
	default:
		return fmt.Errorf("%.40q is not one of Cluster, Parent, Account, User and QOS", kind)
	}
	return err
}

// splitEntry splits at the colons outside quotes, and removes the quotes.
func splitEntry(text string) (parts []string, closed bool) {
	var part []rune
	var open rune
	for _, r := range text {
		switch {
		case open == 0 && r == ':':
			parts, part = append(parts, strings.TrimSpace(string(part))), nil
		case open == 0 && (r == '\'' || r == '"'):
			open = r
		case open != 0 && r == open:
			open = 0
		default:
			part = append(part, r)
		}
	}
	return append(parts, strings.TrimSpace(string(part))), open == 0
}

// addNamedQos adds the qualities of service that a dump names, since Slurm's dumps do not define them.
func (d *draft) addNamedQos() {
	for _, l := range d.lines() {
		for _, name := range append(slices.Clone(l.terms().GetQos()), l.terms().GetDefaultQos()) {
			if name != "" && d.qos[name] == nil {
				d.putQos(&rpc.Qos{Name: name, Description: name})
				d.reportf(" Adding QOS %s with no limits, since the file names it and does not define it", name)
			}
		}
	}
}
