package srun

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/slurm/broadcast"
	"github.com/quorate/quorate/rpc/peer"
)

// bcast is what --bcast and its kin ask for.
type bcast struct {
	broadcast.Options
	wanted      bool
	destination string
	source      broadcast.Source // set by openProgram
	libraries   int              // how many sendProgram has sent
}

func (b *bcast) options() getopt.Table {
	set := func(value string) error {
		b.wanted, b.destination, b.Force, b.Preserve = true, value, true, true
		return nil
	}
	return slices.Concat(
		getopt.Table{getopt.New("--bcast[=DEST] $SLURM_BCAST", set, "copy the program to each node and run the copy; DEST is a file, or a directory with a slash at its end")},
		b.Table("--compress[=lz4|none] $SLURM_COMPRESS", "--send-libs[=yes|no] $SLURM_SEND_LIBS", "--bcast-exclude=DIRS|NONE $SLURM_BCAST_EXCLUDE"))
}

// openProgram finds the program that --bcast sends: as a shell would, or else in the step's directory or in srun's own.
func (s *command) openProgram() error {
	if !s.bcast.wanted {
		return nil
	}
	if s.multiProg {
		return errors.New("--bcast sends one program, and cannot go with --multi-prog; send each with sbcast")
	}
	name := s.program[0]
	for _, candidate := range []string{name, path.Join(string(s.request.Spec.GetWorkDir()), name), "./" + name} {
		if found, err := exec.LookPath(candidate); err == nil || errors.Is(err, exec.ErrDot) {
			s.bcast.source, err = broadcast.Open(s.Console, found)
			return err
		}
	}
	return console.Exit(1, "srun: fatal: Can not execute "+name)
}

// copyOn returns the path of the program's copy on a node.
func (s *command) copyOn(job uint64, layout *peer.Layout, node string) string {
	name := s.bcast.destination
	if name == "" || strings.HasSuffix(name, "/") {
		name += fmt.Sprintf("slurm_bcast_%d.%d_%s", job, layout.GetStep(), node)
	}
	if path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(string(s.request.Spec.GetWorkDir()), "/") + "/" + name
}

// sendProgram copies the program to the step's nodes, if --bcast asks for that.
func (s *command) sendProgram(ctx context.Context, job allocation.Job, layout *peer.Layout) error {
	if !s.bcast.wanted {
		return nil
	}
	defer s.bcast.source.Close()
	transfer := broadcast.Transfer{
		Options: s.bcast.Options, Job: job, Nodes: layout.GetNodes(),
		Destination: func(node string) string { return s.copyOn(job.ID, layout, node) },
	}
	return allocation.UntilSignal(ctx, s.signals, func(ctx context.Context) (err error) {
		s.bcast.libraries, err = transfer.Send(ctx, s.Console, s.bcast.source)
		return s.CallFailed("srun: error: Unable to broadcast the program: ", err)
	})
}

// tasksOn returns what one node is to run. With --bcast, that is its own copy of the program.
func (h *hub) tasksOn(node string) *peer.Tasks {
	if !h.bcast.wanted {
		return h.tasks
	}
	tasks, program := peer.ShallowCopy(h.tasks), h.copyOn(h.job.ID, h.tasks.GetLayout(), node)
	tasks.Command = slices.Concat([][]byte{[]byte(program)}, tasks.GetCommand()[1:])
	if h.bcast.libraries > 0 { // Otherwise another user could make the directory.
		const prefix = "LD_LIBRARY_PATH="
		variable := prefix + program + broadcast.LibrarySuffix
		var inherited string
		for _, entry := range tasks.GetEnvironment() {
			if value, found := strings.CutPrefix(string(entry), prefix); found {
				inherited = value
			}
		}
		if inherited != "" {
			variable += ":" + inherited
		}
		tasks.Environment = append(slices.Clip(tasks.GetEnvironment()), []byte(variable))
	}
	return tasks
}
