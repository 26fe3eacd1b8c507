package sshare

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

const (
	defaultFormat = "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare"
	longFormat    = "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,GrpTRESMins,TRESRunMins"
)

type command struct {
	*console.Console
	table.Rules
	json            *slurmjson.Output
	cluster         string // its name, if a field needs it
	tree, format    string
	accounts, users []string

	everyone, usersOnly, long, listFields bool
}

// A row is one node of the tree.
type row struct {
	view.Share
	indent int
}

// New returns sshare.
func New(c *console.Console) console.Command {
	s := &command{Console: c, json: slurmjson.NewOutput(c)}
	return console.Command{
		Usage:   "[OPTIONS]",
		Summary: "Print a fairshare tree, with your own place in it.",
		Options: slices.Concat(getopt.Table{
			getopt.New("--tree=NAME", getopt.Text(&s.tree), "this tree, in place of default"),
			getopt.New("-a --all", getopt.Flag(&s.everyone), "every user"),
			getopt.New("-u --users=LIST", getopt.List(&s.users), "these users"),
			getopt.New("-A --accounts=LIST", getopt.List(&s.accounts), "only these accounts"),
			getopt.New("-U --Users", getopt.Flag(&s.usersOnly), "only the lines of users"),
			getopt.New("-o --format=FIELDS", getopt.Text(&s.format), "a list of NAME[%[-]WIDTH]"),
			getopt.New("-l --long", getopt.Flag(&s.long), "print more fields"),
			getopt.New("-e --helpformat", getopt.Flag(&s.listFields), "list the fields"),
			getopt.Ignore("-m --partition", "a user's associations with one account have one line"),
		}, s.Options(), s.json.Options(), c.Standard("--help")),
		Topics:     []console.Topic{s.fields().RuledTopic("Fields")},
		CallFailed: "sshare: error: Couldn't get shares from controller: ",
		Run:        s.run,
	}
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if err := console.NoOperands(line); err != nil {
		return err
	}
	switch {
	case s.listFields:
		fmt.Fprintln(s.Out, strings.Join(s.fields().Names(), " "))
		return nil
	case s.format == "" && s.long:
		s.format = longFormat
	case s.format == "":
		s.format = defaultFormat
	}
	layout, err := s.fields().Ruled(s.format)
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	if layout.Has("Cluster") {
		config, err := view.Config(ctx, s.Console)
		if err != nil {
			return err
		}
		s.cluster = config.GetConfig().GetName()
	}
	if len(s.users) == 0 && !s.everyone {
		me, err := cluster.GetCaller(ctx, new(rpc.GetCallerRequest))
		if err != nil {
			return err
		}
		s.users = []string{me.User.GetName()}
	}
	shares, err := view.Shares(ctx, s.Console, s.tree)
	if err != nil {
		return err
	}
	shares = slices.DeleteFunc(shares, func(share view.Share) bool { return !s.picks(share) })
	if s.json.Wanted() || strings.Contains(strings.ToUpper(s.format), "TRES") || strings.EqualFold(s.format, "all") {
		if err := view.AddBalances(ctx, s.Console, shares); err != nil {
			return err
		}
	}
	if s.json.Wanted() {
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Shares(shares), nil })
	}
	return layout.Print(s.Out, s.Rules, view.Each(shares, s.row))
}

func (s *command) picks(share view.Share) bool {
	switch {
	case share.User == "" && s.usersOnly:
		return false
	case share.User != "" && !s.everyone && !slices.Contains(s.users, share.User):
		return false
	}
	return len(s.accounts) == 0 || slices.Contains(s.accounts, share.Account)
}

func (s *command) row(share view.Share) row {
	if s.usersOnly {
		return row{Share: share}
	}
	return row{share, len(share.GetPath())}
}

func (s *command) fields() table.Set[row] {
	column := table.Column[row]
	fraction := func(f float64) string { return strconv.FormatFloat(f, 'f', 6, 64) }
	// below makes a field empty for the root of the tree, and leaf makes one empty for all but the leaves.
	below := func(get func(row) string) func(row) string {
		return func(r row) string {
			if len(r.GetPath()) == 0 {
				return ""
			}
			return get(r)
		}
	}
	leaf := func(get func(row) string) func(row) string {
		return func(r row) string {
			if r.GetRank() == 0 {
				return ""
			}
			return get(r)
		}
	}
	return table.Set[row]{Fields: append([]table.Field[row]{
		column("Account", -20, func(r row) string { return strings.Repeat(" ", r.indent) + r.Account }),
		column("Cluster", 10, func(row) string { return s.cluster }),
		column("User", 10, func(r row) string { return r.User }),
		column("RawShares", 10, below(func(r row) string {
			if r.GetSharesOfParent() {
				return "parent"
			}
			return strconv.Itoa(int(r.GetShares()))
		})),
		column("NormShares", 11, func(r row) string { return fraction(r.GetShareFraction()) }),
		column("RawUsage", 11, func(r row) string { return strconv.FormatFloat(r.GetUsage(), 'f', 0, 64) }).Whole(),
		column("NormUsage", 11, below(func(r row) string { return fraction(r.NormalizedUsage()) })),
		column("EffectvUsage", 13, func(r row) string { return fraction(r.GetUsageFraction()) }),
		column("FairShare", 10, leaf(func(r row) string { return fraction(r.GetFactor()) })),
		column("LevelFS", 10, below(func(r row) string {
			if level, finite := r.Level(); finite {
				return fraction(level)
			}
			return "inf"
		})),
		column("Rank", 6, leaf(func(r row) string { return strconv.Itoa(int(r.GetRank())) })),
		column("Kind", 9, row.GetKind),
		column("GrpTRESMins", 30, row.minuteLimits),
		column("GrpTRESRaw", 30, func(r row) string { return r.inMinutes(r.Balance.GetSpentSeconds()) }),
		column("TRESRunMins", 30, func(r row) string { return r.inMinutes(r.Balance.GetRunningSeconds()) }),
	}, table.Blanks[row]("ID:6 Partition:12")...)}
}
