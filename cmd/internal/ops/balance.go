package ops

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// allowanceReport is one line of quorate balance. Its amounts are the resource times seconds.
type allowanceReport struct {
	Account   string `json:"account,omitempty"`
	User      string `json:"user,omitempty"`
	Partition string `json:"partition,omitempty"`
	Qos       string `json:"qos,omitempty"`
	Grant     string `json:"grant,omitempty"`
	Tres      string `json:"tres"`

	LimitSeconds     uint64 `json:"limit_seconds"`
	SpentSeconds     uint64 `json:"spent_seconds"`
	CommittedSeconds uint64 `json:"committed_seconds"`
	LeftSeconds      int64  `json:"left_seconds"`

	StartTime       time.Time `json:"start_time,omitzero"`
	EndTime         time.Time `json:"end_time,omitzero"`
	ResetTime       time.Time `json:"reset_time,omitzero"`
	HalfLifeSeconds int64     `json:"half_life_seconds,omitempty"`
}

func balanceCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "balance [ACCOUNT...]", Short: "Show what is left of your allocations, or of some accounts'"}
	user := cmd.Flags().String("user", "", "those that bear on this user's jobs")
	all := cmd.Flags().Bool("all", false, "those of every account, user and QOS")
	ended := cmd.Flags().Bool("ended", false, "also the grants that have ended")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("user", "all")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, names []string) error {
		request := &rpc.ListBalancesRequest{User: *user, Limited: len(names) == 0}
		if *user == "" && !*all && len(names) == 0 {
			me, err := cluster.GetCaller(cmd.Context(), new(rpc.GetCallerRequest))
			if err != nil {
				return err
			}
			request.User = me.User.GetName()
		}
		response, err := cluster.ListBalances(cmd.Context(), request)
		if err != nil {
			return err
		}
		for _, name := range names {
			if !slices.ContainsFunc(response.Balances, func(b *rpc.Balance) bool { return b.Account == name }) {
				return fmt.Errorf("there is no account %q whose balance you can see", name)
			}
		}
		reports, now := []allowanceReport{}, response.Now.AsTime()
		for _, balance := range response.Balances {
			if len(names) == 0 || slices.Contains(names, balance.Account) {
				reports = append(reports, allowancesOf(balance, now, *ended)...)
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), reports)
		}
		return printAllowances(cmd.OutOrStdout(), reports, now)
	})
	return cmd
}

// allowancesOf leaves out the grants that have ended, unless it is asked for them. An account's last grant always stays, since
// without it the account would seem to need none.
func allowancesOf(b *rpc.Balance, now time.Time, ended bool) (reports []allowanceReport) {
	for i, a := range b.Allowances {
		r := allowanceReport{
			Account: b.Account, User: b.User, Partition: b.Partition, Qos: b.Qos, Grant: a.Grant.GetName(), Tres: a.Tres,
			LimitSeconds: a.LimitSeconds, SpentSeconds: a.SpentSeconds, CommittedSeconds: a.CommittedSeconds, LeftSeconds: a.LeftSeconds,
			HalfLifeSeconds: a.HalfLife.GetSeconds(),
		}
		if a.ResetTime != nil {
			r.ResetTime = a.ResetTime.AsTime()
		}
		if a.Grant != nil {
			r.StartTime, r.EndTime = a.Grant.StartTime.AsTime(), a.Grant.EndTime.AsTime()
			if !r.EndTime.After(now) {
				r.LeftSeconds = min(0, r.LeftSeconds) // The rest has lapsed.
			}
		}
		if a.Grant == nil || ended || r.EndTime.After(now) || i == len(b.Allowances)-1 {
			reports = append(reports, r)
		}
	}
	return reports
}

func printAllowances(out io.Writer, reports []allowanceReport, now time.Time) error {
	if len(reports) == 0 {
		_, err := fmt.Fprintln(out, "There is no grant and no GrpTRESMins whose balance you can see.")
		return err
	}
	table := newTable(out)
	fmt.Fprintln(table, "WHOSE\tALLOCATION\tUNIT\tLIMIT\tSPENT\tSET ASIDE\tLEFT\tTERM")
	for _, r := range reports {
		allocation, unit, per := "GrpTRESMins", r.Tres+"-minutes", time.Minute
		if r.Grant != "" {
			allocation, unit, per = "grant "+r.Grant, r.Tres+"-hours", time.Hour
		}
		in := func(seconds uint64) string { return accounts.In(int64(seconds), per) }
		left := accounts.In(max(r.LeftSeconds, -r.LeftSeconds), per)
		if r.LeftSeconds < 0 {
			left = "-" + left
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.whose(), allocation, unit, in(r.LimitSeconds), in(r.SpentSeconds), in(r.CommittedSeconds), left, r.term(now))
	}
	return table.Flush()
}

func (r allowanceReport) whose() string {
	switch {
	case r.Qos != "":
		return "QOS " + r.Qos
	case r.User != "":
		return accounts.DescribeAssociation(&rpc.Association{User: r.User, Account: r.Account, Partition: r.Partition})
	}
	return "account " + r.Account
}

// term says when an allowance holds, or how it is renewed.
func (r allowanceReport) term(now time.Time) string {
	local := func(at time.Time) string { return at.Local().Format("2006-01-02T15:04") }
	decays := "spending halves every " + units.FormatDuration(time.Duration(r.HalfLifeSeconds)*time.Second)
	switch {
	case r.Grant != "" && r.StartTime.After(now):
		return "from " + local(r.StartTime) + " until " + local(r.EndTime)
	case r.Grant != "" && r.EndTime.After(now):
		return "until " + local(r.EndTime)
	case r.Grant != "":
		return "ended " + local(r.EndTime)
	case !r.ResetTime.IsZero() && r.HalfLifeSeconds > 0:
		return decays + "; reset " + local(r.ResetTime)
	case !r.ResetTime.IsZero():
		return "reset " + local(r.ResetTime)
	case r.HalfLifeSeconds > 0:
		return decays
	}
	return "never renewed"
}
