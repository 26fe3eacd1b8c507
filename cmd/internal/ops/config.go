package ops

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

func configCommand() *cobra.Command {
	return group("config", "Check, apply or print the cluster document",
		configCheckCommand(), configApplyCommand(), configGetCommand())
}

// checkReport is what config check prints of a valid document.
type checkReport struct {
	Cluster          string         `json:"cluster"`
	Partitions       []string       `json:"partitions"`
	DefaultPartition string         `json:"default_partition"`
	Fabrics          []fabricReport `json:"fabrics"`
	Unwired          string         `json:"nodes_under_no_switch"`
}

type fabricReport struct {
	Root      string `json:"root"`
	Switches  int    `json:"switches"`
	NodeCount int    `json:"node_count"`
	Nodes     string `json:"nodes"`
}

func configCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a document, without a cluster, and list its fabrics",
		Args:  cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, meaning, err := readDocument(args[0], cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), newCheckReport(meaning))
		}
		return newCheckReport(meaning).print(cmd.OutOrStdout())
	}
	return cmd
}

func newCheckReport(meaning *rpc.Config) checkReport {
	report := checkReport{Cluster: meaning.Name, Fabrics: []fabricReport{}, Unwired: hostlist.Compress(config.Unwired(meaning))}
	for _, partition := range meaning.Partitions {
		report.Partitions = append(report.Partitions, partition.Name)
		if partition.Default {
			report.DefaultPartition = partition.Name
		}
	}
	for _, f := range config.Fabrics(meaning) {
		report.Fabrics = append(report.Fabrics, fabricReport{f.Root, f.Switches, len(f.Nodes), hostlist.Compress(f.Nodes)})
	}
	return report
}

func (r checkReport) print(out io.Writer) error {
	fmt.Fprintf(out, "The document is valid.\nCluster: %s\nPartitions:", r.Cluster)
	for _, name := range r.Partitions {
		if name == r.DefaultPartition {
			name += "*"
		}
		fmt.Fprint(out, " ", name)
	}
	fmt.Fprintln(out)
	table := newTable(out)
	if len(r.Fabrics) > 0 {
		fmt.Fprintln(table, "\nFABRIC\tSWITCHES\tNODES\tNODELIST")
	}
	for _, f := range r.Fabrics {
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\n", f.Root, f.Switches, f.NodeCount, f.Nodes)
	}
	return table.Flush()
}

func configApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Replace the cluster's document, and show the difference",
		Args:  cobra.ExactArgs(1),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only show the difference, and the waiting jobs that it would strand")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
		document, meaning, err := readDocument(args[0], cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		current, err := cluster.GetConfig(cmd.Context(), &rpc.GetConfigRequest{})
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		difference := diff.Diff(fmt.Sprint("revision ", current.Revision), unixLines([]byte(current.Document)), args[0], unixLines(document))
		if difference == nil {
			fmt.Fprintf(out, "No change from revision %d.\n", current.Revision)
			return nil
		}
		if len(bytes.TrimSpace(document)) == 0 {
			return fmt.Errorf("%s is empty; to reset every key to its default, apply a file that holds {}", args[0])
		}
		_, difference, _ = bytes.Cut(difference, []byte("\n")) // the first line is a diff command
		if _, err := out.Write(difference); err != nil {
			return err
		}
		warnOfUnknownNames(cmd, cluster, meaning)
		if err := previewConfig(cmd, cluster, document, *dryRun); err != nil || *dryRun {
			return err
		}
		// Naming the revision makes the call fail if someone else has applied a document since the difference was
		// shown.
		applied, err := cluster.ApplyConfig(cmd.Context(), &rpc.ApplyConfigRequest{Document: string(document), Revision: &current.Revision})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "Applied as revision %d.\n", applied.Revision)
		return nil
	})
	return cmd
}

func unixLines(text []byte) []byte {
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

func configGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get",
		Short: "Print the cluster's document as it was applied",
		Args:  cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print its revision and its meaning too, with every default filled in")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		current, err := cluster.GetConfig(cmd.Context(), &rpc.GetConfigRequest{})
		if err != nil {
			return err
		}
		if current.Partial && !*asJSON {
			return errors.New("the document names what private_data hides from you; --json prints the rest")
		}
		if !*asJSON {
			_, err := io.WriteString(cmd.OutOrStdout(), current.Document)
			return err
		}
		encoded, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(current)
		if err != nil {
			return err
		}
		return printJSON(cmd.OutOrStdout(), json.RawMessage(encoded))
	})
	return cmd
}

// readDocument reads and checks a cluster document, and warns of what is valid but likely a mistake.
// The path - is standard input.
func readDocument(path string, warnings io.Writer) ([]byte, *rpc.Config, error) {
	if path == "-" {
		path = "/dev/stdin"
	}
	document, err := config.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	meaning, err := config.Parse(document)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(bytes.TrimSpace(document)) == 0 {
		fmt.Fprintf(warnings, "quorate: warning: %s is empty, so every key has its default\n", path)
	}
	if unwired := config.Unwired(meaning); len(unwired) > 0 {
		fmt.Fprintf(warnings, "quorate: warning: these nodes are under no switch: %s\n", hostlist.Compress(unwired))
	}
	return document, meaning, nil
}
