package hooks

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/program"
	"github.com/quorate/quorate/server/replica"
)

// Runner runs the programs during one term.
type Runner struct {
	term     *replica.Term
	socket   string
	log      *slog.Logger
	failures rate.Sometimes

	runs             map[uint64]run // by job id, until the end is committed
	prologs, epilogs slots          // apart, so that a backlog of epilogs keeps no node idle
	ended            chan *fsm.HookReport
	programs         sync.WaitGroup
}

type run struct {
	uid    uint32
	epilog bool
	kill   context.CancelFunc
}

// slots counts the runs of one program, by uid.
type slots map[uint32]int

func (s slots) free() int {
	free := fsm.MostHooks
	for _, count := range s {
		free -= count
	}
	return free
}

func (s slots) release(uid uint32) {
	s[uid]--
	if s[uid] == 0 {
		delete(s, uid)
	}
}

// NewRunner returns the runner of a term. The programs are told of the controller's socket, which may be "".
func NewRunner(term *replica.Term, socket string, log *slog.Logger) *Runner {
	return &Runner{
		term: term, socket: socket, log: log, failures: rate.Sometimes{First: 100, Interval: time.Minute},
		runs: map[uint64]run{}, prologs: slots{}, epilogs: slots{}, ended: make(chan *fsm.HookReport, 2*fsm.MostHooks),
	}
}

// Run runs programs as they come due, until ctx ends.
func (r *Runner) Run(ctx context.Context) error {
	defer r.programs.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		view, changed := r.term.State()
		r.killUnwanted(view)
		r.startDue(ctx, view)
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case first := <-r.ended:
			if err := r.commit(ctx, first); err != nil {
				return err
			}
		}
	}
}

// killUnwanted kills the prologs of attempts that are being stopped.
func (r *Runner) killUnwanted(view *fsm.State) {
	for id, running := range r.runs {
		if job := view.Job(id); !running.epilog && (!job.AwaitsProlog() || job.Run.Stop != nil) {
			running.kill()
		}
	}
}

func (r *Runner) startDue(ctx context.Context, view *fsm.State) {
	for _, job := range slices.Concat(r.admit(r.prologs, view.DuePrologs()), r.admit(r.epilogs, view.DueEpilogs())) {
		r.start(ctx, view, job)
	}
}

// admit takes slots for as many jobs whose programs have not begun as it can, the oldest first, and returns those.
func (r *Runner) admit(taken slots, due iter.Seq[*fsm.Job]) (admitted []*fsm.Job) {
	free := taken.free()
	if free == 0 {
		return nil
	}
	older := func(a, b *fsm.Job) int {
		return cmp.Compare(fsm.Nanos(a.LastAttempt().StartTime), fsm.Nanos(b.LastAttempt().StartTime))
	}
	for _, job := range slices.SortedStableFunc(due, older) {
		if _, begun := r.runs[job.Id]; !begun && len(admitted) < free && taken[job.Owner.Uid] < fsm.MostHooksOfOneUser {
			taken[job.Owner.Uid]++
			admitted = append(admitted, job)
		}
	}
	return admitted
}

func (r *Runner) start(ctx context.Context, view *fsm.State, job *fsm.Job) {
	config, report := view.Config(), &fsm.HookReport{Id: job.AttemptID(), Epilog: job.AwaitsEpilog()}
	command := program.Command{Path: config.ControllerProlog, Timeout: config.PrologTimeout.AsDuration(), Environment: environment(view, job, r.socket)}
	if report.Epilog {
		command.Path, command.Timeout = config.ControllerEpilog, config.EpilogTimeout.AsDuration()
	}
	ctx, kill := context.WithCancel(ctx)
	r.runs[job.Id] = run{job.Owner.Uid, report.Epilog, kill}
	r.programs.Go(func() {
		defer kill()
		if command.Path != "" && (report.Epilog || job.Run.Stop == nil) { // The document may have dropped it meanwhile.
			report.Failure = command.Run(ctx)
		}
		if report.Failure != "" && ctx.Err() == nil {
			r.failures.Do(func() {
				r.log.Warn("a program of the site failed", "program", command.Path, "job", job.Id, "error", report.Failure)
			})
		}
		r.ended <- report
	})
}

// commit logs a report, and any others that are ready.
func (r *Runner) commit(ctx context.Context, first *fsm.HookReport) error {
	reports := []*fsm.HookReport{first}
	for len(r.ended) > 0 {
		reports = append(reports, <-r.ended)
	}
	if err := ctx.Err(); err != nil { // They may have been killed for that, which is no failure.
		return err
	}
	result, err := r.term.Propose(ctx, &fsm.Command{Op: &fsm.Command_ReportHooks{ReportHooks: &fsm.ReportHooks{Reports: reports}}})
	if err != nil {
		return err
	}
	for _, report := range reports {
		taken := r.prologs
		if report.Epilog {
			taken = r.epilogs
		}
		taken.release(r.runs[report.Id.JobId].uid)
		delete(r.runs, report.Id.JobId)
	}
	return result.Failure.Err()
}
