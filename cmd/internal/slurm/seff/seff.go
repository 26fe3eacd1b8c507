package seff

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// notFound is the exit status of Slurm's seff for an unknown job.
const notFound = 2

type command struct{ *console.Console }

// New returns seff.
func New(c *console.Console) console.Command {
	return console.Command{
		Usage:      "JOB[_TASK]",
		Summary:    "Say how much of its CPUs and memory a job used in its last attempt.",
		Options:    slices.Concat(getopt.Table{getopt.Ignore("-d --debug", "there is nothing more to report")}, c.Standard("-h --help")),
		CallFailed: "seff: error: ",
		Run:        command{c}.run,
	}
}

func (s command) run(ctx context.Context, line getopt.Line) error {
	if len(line.Operands) != 1 {
		return errors.New("name one job")
	}
	ref, err := notation.ParseJob(line.Operands[0])
	if err != nil {
		return err
	}
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	var runs []view.Run
	request := &rpc.ListHistoryRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, Steps: true, Brief: true}
	err = view.History(ctx, s.Console, view.NewStyle(s.Console), request, func(job view.Job, steps []*rpc.Step) {
		// An array's id is also the id of one of its tasks, and seff reports on that task.
		if job.GetId() == ref.GetId() || len(ref.GetTasks()) > 0 {
			runs = job.Runs(steps)
		}
	})
	if err != nil {
		return err
	}
	if runs == nil {
		return console.Exit(notFound, "Job not found.")
	}
	s.report(runs[len(runs)-1], config.GetConfig().GetName())
	return nil
}

func (s command) printf(format string, args ...any) {
	fmt.Fprintln(s.Out, console.Printable(fmt.Sprintf(format, args...)))
}

func (s command) report(r view.Run, cluster string) {
	s.printf("Job ID: %d", r.GetId())
	if r.GetArray() != nil {
		s.printf("Array Job ID: %s", r.Label())
	}
	s.printf("Cluster: %s", cluster)
	s.printf("User/Group: %s/%s", r.GetOwner().GetName(), r.GetOwner().GetGroup().GetName())
	code, _ := r.Exit()
	if r.End != nil {
		s.printf("State: %s (exit code %d)", r.State.Name(), code)
	} else {
		s.printf("State: %s", r.State.Name())
	}
	size := r.GetTotals()
	if size.GetCpus() <= 1 {
		s.printf("Cores: %d", size.GetCpus())
	} else {
		s.printf("Nodes: %d", size.GetNodes())
		s.printf("Cores per node: %d", size.GetCpus()/max(size.GetNodes(), 1))
	}
	if r.Attempt == nil {
		s.printf("Efficiency not available for jobs in the %s state.", r.State.Name())
		return
	}
	s.reportUse(r)
	if r.End == nil {
		s.printf("WARNING: Efficiency statistics may be misleading for %s jobs.", r.State.Name())
	}
}

func (s command) reportUse(r view.Run) {
	held := r.Allocated()
	user, system := view.CPUTime(r.Steps)
	end := r.Style.Now
	if r.End != nil {
		end = r.End.AsTime()
	}
	wall := end.Sub(r.Start.AsTime())
	s.printf("CPU Utilized: %s", notation.Long(user+system))
	coreSeconds, coreTime := wall.Seconds()*float64(held.GetCpus()), notation.Product(wall, held.GetCpus())
	if r.Resized() {
		coreSeconds, coreTime = float64(r.CPUSeconds()), notation.Seconds(r.CPUSeconds())
	}
	s.printf("CPU Efficiency: %.2f%% of %s core-walltime", percent((user+system).Seconds(), coreSeconds), coreTime)
	s.printf("Job Wall-clock time: %s", notation.Long(wall))
	bytes, estimate := r.MemoryUsed()
	used, note := float64(bytes)/(1<<20), ""
	if estimate {
		note = " (estimated maximum)"
	}
	s.printf("Memory Utilized: %s%s", size(used), note)
	most := float64(r.MostMemoryMB())
	s.printf("Memory Efficiency: %.2f%% of %s", percent(used, most), size(most))
}

func percent(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return 100 * part / whole
}

func size(mib float64) string {
	unit := "MGT"
	for ; mib >= 1024 && len(unit) > 1; unit = unit[1:] {
		mib /= 1024
	}
	return fmt.Sprintf("%.2f %cB", mib, unit[0])
}
