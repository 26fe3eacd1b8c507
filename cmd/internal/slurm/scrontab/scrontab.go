package scrontab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/limits"
)

const callFailed = "scrontab: error: "

type command struct {
	*console.Console
	cluster *client.Client
	user    string // empty for the caller

	edit, list, remove bool
}

// New returns scrontab.
func New(c *console.Console) console.Command {
	s := &command{Console: c}
	return console.Command{
		Usage:   "[-u USER] [FILE | - | -e | -l | -r]",
		Summary: "Set, list or remove a table of jobs that recur.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-e --edit", getopt.Flag(&s.edit), "edit the table with $VISUAL, $EDITOR or vi; the default on a terminal"),
			getopt.New("-l --list", getopt.Flag(&s.list), "print the table"),
			getopt.New("-r --remove", getopt.Flag(&s.remove), "remove the table, and cancel its jobs that have not started"),
			getopt.New("-u --user=USER", s.setUser, "this user's table: an administrator may list or remove it, and root may set it"),
		}, c.Standard("-h --help")),
		Topics:     []console.Topic{refusedTopic()},
		CallFailed: callFailed,
		Run:        s.run,
	}
}

// setUser refuses an empty name. An unset shell variable gives one, and it would mean the caller.
func (s *command) setUser(value string) error {
	if value == "" {
		return errors.New("the value is empty")
	}
	return getopt.Text(&s.user)(value)
}

func (s *command) run(ctx context.Context, line getopt.Line) (err error) {
	actions := len(line.Operands)
	for _, given := range []bool{s.edit, s.list, s.remove} {
		if given {
			actions++
		}
	}
	if actions > 1 {
		return errors.New("give only one of -e, -l, -r and a file")
	}
	s.cluster, err = s.Client(ctx)
	switch {
	case err != nil:
		return err
	case s.list:
		return s.print(ctx)
	case s.remove:
		_, err = s.cluster.SetCrontab(ctx, &rpc.SetCrontabRequest{User: s.user})
		return err
	case s.edit, actions == 0 && console.IsTerminal(s.In):
		return s.editUntilAccepted(ctx)
	case actions == 0, line.Operands[0] == "-":
		return s.install(ctx, "standard input", s.In, nil)
	}
	return s.installFile(ctx, line.Operands[0], nil)
}

func (s *command) print(ctx context.Context) error {
	table, err := s.cluster.GetCrontab(ctx, &rpc.GetCrontabRequest{User: s.user})
	if err != nil {
		return err
	}
	if len(table.GetText()) == 0 {
		owner, err := s.findOwner(ctx)
		if err != nil {
			return err
		}
		return console.Exit(1, "no crontab for "+owner.name)
	}
	fmt.Fprint(s.Out, s.Verbatim(string(table.GetText())))
	if err := s.Out.Flush(); err != nil {
		return err
	}
	for _, entry := range table.GetEntries() {
		if refusal := entry.GetRefusal(); refusal != nil {
			s.Notef("warning: line %d has no next run, and is tried again each minute: %s", entry.GetLine(), refusal.GetMessage())
		}
	}
	return nil
}

func (s *command) installFile(ctx context.Context, path string, revision *uint64) error {
	file, err := s.Files.Open(path)
	if err != nil {
		return s.Fail(1, "Unable to open file "+path, errors.Unwrap(err).Error())
	}
	defer file.Close()
	return s.install(ctx, path, file, revision)
}

// install replaces the table. If a revision is given, the table must still have that.
func (s *command) install(ctx context.Context, source string, input io.Reader, revision *uint64) error {
	text, err := readText(source, input)
	if err != nil {
		return err
	}
	owner, err := s.findOwner(ctx)
	if err != nil {
		return err
	}
	files := s.Files
	if s.user != "" && os.Geteuid() == 0 {
		s.Files = noFiles{files}
	}
	entries, err := s.parse(source, text, owner.home)
	s.Files = files
	if err != nil {
		return err
	}
	_, err = s.cluster.SetCrontab(ctx, &rpc.SetCrontabRequest{User: s.user, Text: []byte(text), Entries: entries, Revision: revision})
	return err
}

// noFiles keeps root from opening the paths that another user's table names.
type noFiles struct{ console.Files }

func (noFiles) Open(name string) (*os.File, error) {
	return nil, &os.PathError{Op: "open", Path: name, Err: errors.New("root reads no file for a table that is set with -u; list the nodes instead")}
}

// readText returns a table's text without what editors on Windows add.
func readText(source string, input io.Reader) (string, error) {
	content, err := io.ReadAll(io.LimitReader(input, 2*limits.CrontabText+1))
	if err != nil {
		return "", fmt.Errorf("%s cannot be read: %w", source, err)
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n")
	switch {
	case len(text) > limits.CrontabText || len(content) > 2*limits.CrontabText:
		return "", fmt.Errorf("%s is larger than the %d KiB that a crontab may be", source, limits.CrontabText>>10)
	case strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"):
		return "", fmt.Errorf("%s is in UTF-16 or UTF-32: save it as UTF-8", source)
	}
	return text, nil
}
