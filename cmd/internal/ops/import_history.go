package ops

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/sacctdump"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/limits"
)

// importBatchBytes is the size at which a batch of jobs ends.
const importBatchBytes = 1 << 20

// withHistoryImport gives the import command its option --history.
func withHistoryImport(cmd *cobra.Command) *cobra.Command {
	cmd.Use = "import {SLURM.CONF | --history FILE...}"
	cmd.Long += `

With --history, add the finished jobs of dumps of Slurm's accounting to this cluster's history
instead, and charge them to fairshare and to allocations. Jobs that it has already are passed
over. Make a dump on the Slurm cluster with:

  ` + strings.ReplaceAll(sacctdump.Command, "\n", "\n  ")
	cmd.Example += "\n  quorate import --history history.txt"
	history := cmd.Flags().Bool("history", false, "import the jobs in sacct dumps, which may be gzipped, or - for standard input")
	zone := cmd.Flags().String("time-zone", "Local", "with --history, read times that name no zone in `ZONE`, such as Europe/Stockholm")
	trust := cmd.Flags().Bool("trust-text", false, "with --history, take a dump in which a job's name could pass for another job's row")
	dryRun := cmd.Flags().Bool("dry-run", false, "with --history, check the files against the cluster, but import nothing")
	cmd.MarkFlagsMutuallyExclusive("history", "first-job-id")

	checkArgs, importConfig := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case *history:
			return nil
		case cmd.Flags().Changed("time-zone"):
			return errors.New("--time-zone goes with --history")
		case *trust:
			return errors.New("--trust-text goes with --history")
		case *dryRun:
			return errors.New("--dry-run goes with --history")
		}
		return checkArgs(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*history {
			return importConfig(cmd, args)
		}
		if len(args) == 0 {
			return errors.New("--history needs a file")
		}
		jobs, err := readDumps(args, *zone, *trust, cmd.InOrStdin())
		if err != nil {
			return fmt.Errorf("%w\nNothing was imported", err)
		}
		return importJobs(cmd.Context(), jobs, strings.Join(args, " "), *dryRun, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func readDumps(paths []string, zoneName string, trustText bool, stdin io.Reader) (*sacctdump.Jobs, error) {
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		return nil, fmt.Errorf("--time-zone: %w", err)
	}
	dump := sacctdump.Dump{Zone: zone, TrustText: trustText}
	for _, path := range paths {
		if err := readDump(&dump, path, stdin); err != nil {
			return nil, err
		}
	}
	return dump.Jobs(time.Now())
}

func readDump(dump *sacctdump.Dump, path string, from io.Reader) error {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		from = file
	}
	buffered := bufio.NewReader(from)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" { // Reading on meets any error again.
		return dump.Read(path, buffered)
	}
	unzipped, err := gzip.NewReader(buffered)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return dump.Read(path, unzipped)
}

func importJobs(ctx context.Context, jobs *sacctdump.Jobs, source string, dryRun bool, stdout, stderr io.Writer) error {
	cluster, err := client.New()
	if err != nil {
		return err
	}
	defer cluster.Close()
	survey, err := surveyImport(ctx, cluster, jobs)
	if err != nil {
		return err
	}
	if dryRun {
		survey.printDryRun(stdout, jobs)
		return nil
	}
	source = strings.ToValidUTF8(source[:min(len(source), limits.Label)], "")
	if _, err := cluster.ImportHistory(ctx, &rpc.ImportHistoryRequest{Source: source, HighestJobId: jobs.HighestID}); err != nil {
		return err
	}
	bar := newProgressBar(jobs.Len(), stderr)
	total, err := sendJobs(ctx, cluster, jobs, bar.step)
	bar.erase()
	if err != nil {
		return fmt.Errorf("%w\nThe import stopped after %d new jobs. Run it again for the rest; it adds no job twice", err, total.Added)
	}
	printImport(stdout, total, jobs.Unfinished)
	survey.printMissing(stdout)
	after, err := cluster.GetConfig(ctx, &rpc.GetConfigRequest{})
	if err != nil {
		return fmt.Errorf("the jobs are imported, but the next job's id could not be read: %w", err)
	}
	if jobs.HighestID >= survey.nextID || len(total.Renumbered) > 0 {
		fmt.Fprintf(stdout, "The next new job gets id %d; before the import it was %d.\n", after.GetNextJobId(), survey.nextID)
	}
	return nil
}

// sendJobs imports jobs in batches, and returns once a majority of the controllers has them on disk.
func sendJobs(ctx context.Context, cluster *client.Client, jobs *sacctdump.Jobs, progress func()) (*rpc.ImportHistoryResponse, error) {
	total := new(rpc.ImportHistoryResponse)
	var batch []*rpc.JobHistory
	var size int
	send := func() error {
		outcome, err := cluster.ImportHistory(ctx, &rpc.ImportHistoryRequest{Jobs: batch, HighestJobId: jobs.HighestID})
		total.Added, total.Extended = total.Added+outcome.GetAdded(), total.Extended+outcome.GetExtended()
		total.Known, total.Expired = total.Known+outcome.GetKnown(), total.Expired+outcome.GetExpired()
		total.Renumbered, batch, size = append(total.Renumbered, outcome.GetRenumbered()...), nil, 0
		return err
	}
	for job := range jobs.All() {
		batch, size = append(batch, job), size+proto.Size(job)
		progress()
		if len(batch) == limits.Batch || size >= importBatchBytes {
			if err := send(); err != nil {
				return total, err
			}
		}
	}
	if len(batch) > 0 {
		if err := send(); err != nil {
			return total, err
		}
	}
	return total, send() // An empty batch waits for the others.
}

func printImport(out io.Writer, total *rpc.ImportHistoryResponse, unfinished int) {
	fmt.Fprintf(out, "Imported jobs: %d\n", total.Added)
	for _, line := range []struct {
		what  string
		count int
	}{
		{"Here already", int(total.Known)},
		{"Here already, and given their other attempts", int(total.Extended)},
		{"Left out, since they had not finished (import a later dump for them)", unfinished},
		{"Left out, since they ended more than history_retention ago", int(total.Expired)},
	} {
		if line.count > 0 {
			fmt.Fprintf(out, "%s: %d\n", line.what, line.count)
		}
	}
	if len(total.Renumbered) > 0 {
		first := total.Renumbered[0]
		fmt.Fprintf(out, "Renumbered, since other jobs have their ids: %d, such as %d to %d\n", len(total.Renumbered), first.OldId, first.NewId)
	}
}
