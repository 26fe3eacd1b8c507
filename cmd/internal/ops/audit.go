package ops

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

type auditEntryReport struct {
	Number  uint64    `json:"number"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Host    string    `json:"host"`
	Call    string    `json:"call"`
	Request string    `json:"request"`
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "List who did each administrative act, oldest first", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		reports := []auditEntryReport{}
		for request := new(rpc.ListActsRequest); ; {
			page, err := cluster.ListActs(cmd.Context(), request)
			if err != nil {
				return err
			}
			for _, entry := range page.Acts {
				reports = append(reports, auditEntryReport{entry.Number, entry.Time.AsTime(), entry.User, entry.Host, entry.Call, entry.Request})
			}
			request.PageToken = page.NextPageToken
			if request.PageToken == "" {
				break
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), reports)
		}
		table := newTable(cmd.OutOrStdout())
		fmt.Fprintln(table, "TIME\tUSER\tHOST\tCALL\tREQUEST")
		for _, r := range reports {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.Time.Local().Format(time.DateTime),
				console.Printable(cmp.Or(r.User, "-")), cmp.Or(r.Host, "-"), r.Call, console.Printable(r.Request))
		}
		return table.Flush()
	})
	return cmd
}
