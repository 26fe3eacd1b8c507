package sbcast

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/slurm/broadcast"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/peer"
)

// failed is the exit status when no node has been asked to write.
const failed = 255

type command struct {
	*console.Console
	options broadcast.Options
	job     string
	nodes   []string
	verbose bool
}

// New returns sbcast.
func New(c *console.Console) console.Command {
	s := &command{Console: c}
	return console.Command{
		Usage:   "[OPTIONS] SOURCE DEST",
		Summary: "Copy a file to each node of a running job.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-j --jobid=JOB[.STEP] $SLURM_JOBID $SLURM_JOB_ID", getopt.Text(&s.job), "this job's nodes, or only those of one of its running steps"),
			getopt.New("-w --nodelist=HOSTS", getopt.Parsed(&s.nodes, hostlist.Expand), "only these of the job's nodes"),
			getopt.New("-f --force $SBCAST_FORCE", getopt.Flag(&s.options.Force), "replace DEST if it exists"),
			getopt.New("-p --preserve $SBCAST_PRESERVE", getopt.Flag(&s.options.Preserve), "keep the file's times; its permissions are always kept"),
			getopt.New("-t --timeout=SECONDS $SBCAST_TIMEOUT", getopt.Parsed(&s.options.Timeout, allocation.ParseSeconds), "give up if a node takes nothing for so long; by default 60"),
			getopt.New("-v --verbose", getopt.Flag(&s.verbose), "say what has been sent where"),
		}, s.options.Table(
			"-C --compress[=lz4|none] $SBCAST_COMPRESS", "--send-libs[=yes|no] $SBCAST_SEND_LIBS", "--exclude=DIRS|NONE $SBCAST_EXCLUDE",
		), getopt.Table{
			getopt.Ignore("-F --treewidth=N --fanout $SBCAST_FANOUT $SBCAST_TREE_WIDTH", fmt.Sprintf("the file goes straight to each node, %d at a time", view.FanOut)),
			getopt.Ignore("-s --size=SIZE $SBCAST_SIZE", "blocks are always of 32 KiB, and few are in memory at once"),
			getopt.Refuse("-Z --no-allocation", "a node writes a file only as part of a job; use scp or pdcp"),
		}, c.Standard("-h --help")),
		Run: s.run,
	}
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if len(line.Operands) != 2 {
		return console.Exit(1, fmt.Sprintf("Need two file names, have %d names", len(line.Operands)), `Try "sbcast --help" for more information`)
	}
	if s.job == "" {
		return errors.New("there is no job to send the file to: run this within one, or give --jobid")
	}
	destination, err := absolute(line.Operands[1])
	if err != nil {
		return err
	}
	source, err := broadcast.Open(s.Console, line.Operands[0])
	if err != nil {
		return s.Fail(failed, err.Error())
	}
	defer source.Close()
	transfer := broadcast.Transfer{Options: s.options, Destination: func(string) string { return destination }}
	transfer.Job, transfer.Nodes, err = s.locate(ctx)
	if exit, ok := errors.AsType[*console.ExitError](s.CallFailed(fmt.Sprintf("sbcast: error: Slurm job %s lookup error: ", s.job), err)); ok {
		return console.Exit(failed, exit.Lines...)
	} else if err != nil {
		return s.Fail(failed, err.Error())
	}
	if s.verbose {
		transfer.Sent = func(file broadcast.Source) {
			s.Notef("sent %s, of %d bytes, to %s", file.Name(), file.Info.Size(), hostlist.Compress(view.Each(transfer.Nodes, (*peer.Placement).GetNode)))
		}
	}
	_, err = transfer.Send(ctx, s.Console, source)
	if refusal, ok := errors.AsType[*broadcast.WriteError](err); ok {
		return s.Fail(int(refusal.Errno), refusal.Error())
	}
	return s.CallFailed("sbcast: error: ", err)
}

// absolute returns the path that DEST stands for on every node.
func absolute(destination string) (string, error) {
	if destination == "" || strings.HasSuffix(destination, "/") {
		return "", fmt.Errorf("DEST must name a file, and %q does not", destination)
	}
	if path.IsAbs(destination) {
		return destination, nil
	}
	dir, err := os.Getwd()
	return strings.TrimSuffix(dir, "/") + "/" + destination, err
}

// locate returns the job, and those of its nodes that get the file.
func (s *command) locate(ctx context.Context) (job allocation.Job, nodes []*peer.Placement, err error) {
	target, err := allocation.ParseTarget(s.job)
	if err != nil {
		return job, nil, err
	}
	job, err = target.Find(ctx, s.Console)
	if err != nil {
		return job, nil, err
	}
	if timeout := s.options.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%s has not answered for %v", job.First.Name, timeout))
		defer cancel()
	}
	nodes, err = job.Locate(ctx, target.Step)
	if err != nil && ctx.Err() != nil {
		return job, nil, context.Cause(ctx)
	}
	if err != nil || len(s.nodes) == 0 {
		return job, nodes, err
	}
	names := view.Each(nodes, (*peer.Placement).GetNode)
	for _, name := range s.nodes {
		if !slices.Contains(names, name) {
			return job, nil, fmt.Errorf("--nodelist has %s, but job %s runs on %s", name, notation.FormatJob(target.Job), hostlist.Compress(names))
		}
	}
	return job, slices.DeleteFunc(nodes, func(node *peer.Placement) bool { return !slices.Contains(s.nodes, node.GetNode()) }), nil
}
