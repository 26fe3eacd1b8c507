package sacctmgr

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/rpc"
)

// conflictTries is how often a change is tried if someone else changes the accounts at the same time. A change that
// the user had to confirm is not tried again.
const conflictTries = 50

type command struct {
	*console.Console
	table.Rules
	json *slurmjson.Output

	immediate, quiet, readOnly, withAssociations bool
}

// New returns sacctmgr.
func New(c *console.Console) console.Command {
	s := &command{Console: c, json: slurmjson.NewOutput(c)}
	return console.Command{
		Usage:   "[OPTIONS] [COMMAND]",
		Summary: "Show and change accounts, who may use them, and qualities of service. Without a command, it reads commands from its input.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-i --immediate", getopt.Flag(&s.immediate), "make the change without asking"),
			getopt.New("-s --associations", getopt.Flag(&s.withAssociations), "the same as WithAssoc"),
			getopt.New("-Q --quiet", getopt.Flag(&s.quiet), "with -i, do not describe the change"),
			getopt.New("-r --readonly", getopt.Flag(&s.readOnly), "refuse any change"),
		}, s.Options(), s.json.Options(), c.Standard("-h --help")),
		Topics: []console.Topic{
			{Title: "Commands", Columns: []string{"Command", "Meaning"}, Rows: [][]string{
				{"show account|user|association|qos|grant|cluster|tres [NAMES] [where KEY=LIST...]", "also list; takes Format=FIELDS, WithAssoc, WithCoord, WithSubAccounts, OnlyDefaults, WOLimits, WOPLimits and Tree"},
				{"show event [KEY=LIST...]", "when nodes were out of service, and why; takes Start, End, All_Time, Event, Nodes, States, Reason, User, MinCPUs, MaxCPUs, CondFlags=Open and Format"},
				{"add account NAMES [Parent=NAME] [KEY=VALUE...]", "also create; takes Description and Organization"},
				{"add user NAMES Account=LIST [Partition=LIST] [DefaultAccount=NAME] [KEY=VALUE...]", "let users use accounts"},
				{"add qos NAMES [KEY=VALUE...]", "add qualities of service"},
				{"add grant [NAME] Account=LIST Hours=N [Start=TIME] End=TIME", "give accounts billing-hours for a time; takes Description"},
				{"modify account|user|qos|grant|cluster NAMES [where KEY=LIST...] set KEY=VALUE...", "also update; -1 removes a limit, lists and Hours take += and -=, and RawUsage=0 forgets past use"},
				{"delete account|user|qos|grant NAMES [where KEY=LIST...]", "also remove"},
				{"add|remove coordinator Account=LIST Names=LIST", "say who manages these accounts and those below them"},
				{"modify user NAMES set AdminLevel=None|Operator|Administrator", "give users rights over the whole cluster"},
				{"dump [CLUSTER] [File=PATH]", "write everything in Slurm's flat format, by default to CLUSTER.cfg"},
				{"load PATH", "add and change what such a file holds"},
			}},
			associationFields(nil).RuledTopic("Keys and fields of accounts and users"),
			qosFields().RuledTopic("Keys and fields of qualities of service"),
			eventFields("", nil).RuledTopic("Fields of events"),
			refusedTopic(),
		},
		CallFailed: "sacctmgr: error: ",
		Run:        s.run,
	}
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if len(line.Operands) == 0 {
		return s.Interact(ctx, New(s.Console), s.execute)
	}
	return s.execute(ctx, line.Operands)
}

func (s *command) execute(ctx context.Context, words []string) error {
	verb, args := words[0], words[1:]
	is := func(shortest int, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return notation.Abbreviates(verb, name, shortest) })
	}
	switch {
	case is(2, "show", "list") && isEvents(args):
		return s.showEvents(ctx, args[1:])
	case is(2, "show", "list"):
		return s.show(ctx, args)
	case is(2, "add", "create"):
		return s.edit(ctx, "add", args, (*draft).add)
	case is(1, "modify", "update"):
		return s.edit(ctx, "modify", args, (*draft).modify)
	case is(3, "delete", "remove"):
		return s.edit(ctx, "delete", args, (*draft).remove)
	case is(2, "dump"):
		return s.dump(ctx, args)
	case is(2, "load"):
		return s.load(ctx, args)
	case is(4, "quiet", "verbose") && len(args) == 0: // These are for a session.
		s.quiet = is(4, "quiet")
		return nil
	case is(2, "help"):
		return console.ErrHelp
	case is(4, "version"):
		return console.ErrVersion
	}
	if err := refuse(refusedCommands[:], verb); err != nil {
		return err
	}
	return console.Exit(1, "invalid keyword: "+verb, "The commands are show, add, modify, delete, dump and load")
}

func (s *command) edit(ctx context.Context, verb string, args []string, plan func(*draft, request) error) error {
	r, err := s.parseRequest(verb, args)
	if err != nil {
		return err
	}
	switch {
	case r.ofCoordinators:
		return s.editCoordinators(ctx, verb, r)
	case verb == "modify" && r.setsOnlyLevels():
		return s.change(ctx, func(d *draft) error { return d.modifyLevels(ctx, r) })
	}
	return s.change(ctx, func(d *draft) error { return plan(d, r) })
}

// change fetches the accounts, lets plan edit them, and commits the result.
func (s *command) change(ctx context.Context, plan func(*draft) error) error {
	if s.readOnly {
		return errors.New("nothing can be changed with --readonly")
	}
	for try := 1; ; try++ {
		d, err := s.fetch(ctx)
		if err != nil {
			return err
		}
		if err := plan(d); errors.Is(err, errNothing) {
			s.print(d.report)
			return errors.Join(err, console.Exit(1)) // if err holds an ExitError, that one wins
		} else if err != nil {
			return err
		}
		changes := d.changes()
		if changes == nil {
			if !s.immediate || !s.quiet {
				s.print(d.report)
			}
			return nil
		}
		if !s.immediate && !s.confirm(d.report) {
			return nil
		}
		_, err = d.cluster.ChangeAccounts(ctx, &rpc.ChangeAccountsRequest{Changes: changes, Revision: &d.revision})
		if s.immediate && try < conflictTries && rpc.FailureOf(err).GetProblem() == rpc.Problem_PROBLEM_CONFLICT {
			continue
		}
		if err == nil && s.immediate && !s.quiet {
			s.print(d.report)
		}
		if err == nil {
			for _, warning := range d.warnings(ctx, changes) {
				s.Notef("warning: %s", warning)
			}
		}
		return s.CallFailed(" Error with request: ", err)
	}
}

func (s *command) confirm(report []string) bool {
	s.print(report)
	fmt.Fprint(s.Out, "Would you like to commit changes?\n(N/y): ")
	if s.Out.Flush() == nil {
		answer, _ := bufio.NewReader(s.In).ReadString('\n') // a failed read counts as no
		if notation.Abbreviates(strings.TrimSpace(answer), "yes", 1) {
			return true
		}
	}
	fmt.Fprintln(s.Out, "\n Changes Discarded")
	return false
}

func (s *command) print(lines []string) {
	for _, line := range lines {
		fmt.Fprintln(s.Out, console.Printable(line))
	}
}
