package ops

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

type refundReport struct {
	JobID          uint64    `json:"job_id"`
	Attempt        uint32    `json:"attempt"`
	Account        string    `json:"account"`
	User           string    `json:"user"`
	BillingSeconds uint64    `json:"billing_seconds"`
	Time           time.Time `json:"time"`
	By             string    `json:"by"`
	Reason         string    `json:"reason"`
}

func refundCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "refund {JOB... --reason TEXT | --list}", Short: "Give back what jobs were charged to their allocations"}
	reason := cmd.Flags().String("reason", "", "why, for the record")
	list := cmd.Flags().Bool("list", false, "list the refunds of the last two years instead")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("reason", "list")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
		if *list == (len(args) > 0) {
			return errors.New("name the jobs and give --reason, or give only --list")
		}
		if *list {
			response, err := cluster.ListRefunds(cmd.Context(), new(rpc.ListRefundsRequest))
			if err != nil {
				return err
			}
			return printRefunds(cmd.OutOrStdout(), response.Refunds, *asJSON)
		}
		jobs, err := notation.ParseJobs(strings.Join(args, ","))
		if err != nil {
			return err
		}
		response, err := cluster.RefundJobs(cmd.Context(), &rpc.RefundJobsRequest{Jobs: jobs, Reason: *reason})
		if err != nil {
			return err
		}
		return printRefunds(cmd.OutOrStdout(), response.Refunds, *asJSON)
	})
	return cmd
}

func printRefunds(out io.Writer, refunds []*rpc.Refund, asJSON bool) error {
	reports := []refundReport{}
	for _, r := range refunds {
		reports = append(reports, refundReport{r.JobId, r.Attempt, r.Account, r.User, r.BillingSeconds, r.Time.AsTime(), r.Actor, r.Reason})
	}
	if asJSON {
		return printJSON(out, reports)
	}
	table := newTable(out)
	fmt.Fprintln(table, "JOB\tATTEMPT\tACCOUNT\tUSER\tBILLING-HOURS\tTIME\tBY\tREASON")
	for _, r := range reports {
		fmt.Fprintf(table, "%d\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n", r.JobID, r.Attempt, console.Printable(r.Account), console.Printable(r.User),
			accounts.In(int64(r.BillingSeconds), time.Hour), r.Time.Local().Format(time.DateTime), console.Printable(r.By), console.Printable(r.Reason))
	}
	return table.Flush()
}
