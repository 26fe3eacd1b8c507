package ops

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

type verifyReport struct {
	Index  uint64       `json:"index"`
	Equal  bool         `json:"equal"`
	Hashes []hashReport `json:"hashes"`
}

type hashReport struct {
	Controller     string `json:"controller"`
	Hash           string `json:"hash"`
	Error          string `json:"error"`
	MissingHistory uint64 `json:"missing_history"`
}

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare every controller's state at one index; fail unless all are the same and have the history",
		Args:  cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		response, err := cluster.VerifyState(cmd.Context(), new(rpc.VerifyStateRequest))
		if err != nil {
			return err
		}
		verdict := checkHashes(response.Hashes)
		report := verifyReport{Index: response.Index, Equal: verdict == nil}
		verdict = errors.Join(verdict, checkHistories(response.Hashes))
		for _, row := range response.Hashes {
			report.Hashes = append(report.Hashes, hashReport{row.Controller, row.Hash, row.Error, row.MissingHistory})
		}
		if *asJSON {
			return errors.Join(printJSON(cmd.OutOrStdout(), report), verdict)
		}
		table := newTable(cmd.OutOrStdout())
		fmt.Fprintf(table, "CONTROLLER\tSHA-256 OF THE STATE AT INDEX %d\n", report.Index)
		for _, row := range report.Hashes {
			fmt.Fprintf(table, "%s\t%s\n", row.Controller, cmp.Or(row.Hash, "none: "+row.Error))
		}
		return errors.Join(table.Flush(), verdict)
	}, client.WithPatience(adminPatience))
	return cmd
}

// checkHistories returns nil if no controller lacks a part of the history.
func checkHistories(rows []*rpc.StateHash) (verdict error) {
	for _, row := range rows {
		if row.MissingHistory > 0 {
			verdict = errors.Join(verdict, fmt.Errorf("the history of %s lacks %d finished jobs; quorate status shows whether it is catching up", row.Controller, row.MissingHistory))
		}
	}
	return verdict
}

// checkHashes returns nil if every controller gave the same hash.
func checkHashes(hashes []*rpc.StateHash) error {
	var first string
	var silent []string
	for _, row := range hashes {
		first = cmp.Or(first, row.Hash)
		if row.Hash == "" {
			silent = append(silent, row.Controller)
		} else if row.Hash != first {
			return errors.New("the controllers' states differ; take a backup, then replace each controller that the majority disagrees with")
		}
	}
	if len(silent) > 0 {
		return fmt.Errorf("%s could not be compared", strings.Join(silent, " and "))
	}
	return nil
}
