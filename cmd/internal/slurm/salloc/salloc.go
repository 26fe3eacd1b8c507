package salloc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/slurm/forward"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

type command struct {
	*console.Console
	options getopt.Table
	job     *joboptions.Parser
	display forward.Display

	immediate      time.Duration
	killSignal     uint32
	noShell, quiet bool
	bell           *bool // nil to ring after a long wait
}

const (
	allocationFailed = "salloc: error: Job submit/allocate failed: "
	longWait         = 10 * time.Second
)

// New returns salloc.
func New(c *console.Console) console.Command {
	s := &command{Console: c, job: joboptions.NewParser(c)}
	s.options = slices.Concat(allocation.Options(getopt.Table{
		getopt.New("-I --immediate[=SECONDS] $SALLOC_IMMEDIATE", getopt.Parsed(&s.immediate, allocation.ParseSeconds), "give up unless the job starts within one or so many seconds"),
		getopt.New("--no-shell", getopt.Flag(&s.noShell), "run nothing, and leave the job for srun --jobid until it is cancelled"),
		getopt.New("-K --kill-command[=SIGNAL] $SALLOC_KILL_CMD", s.setKillSignal, "what the command gets if the job ends first; by default HUP on a terminal, or else TERM"),
		getopt.New("-Q --quiet", getopt.Flag(&s.quiet), "print only errors"),
		getopt.New("-v --verbose $SALLOC_DEBUG", func(string) error { return nil }, "report the options"), // build counts its uses.
		getopt.New("--bell $SALLOC_BELL", s.setBell(true), "ring the terminal when the job starts; by default only after a wait of 10 s"),
		getopt.New("--no-bell $SALLOC_NO_BELL", s.setBell(false), "never ring it"),
		getopt.Refuse("--auto-resume[=0|1]", "only a batch job can run again; use sbatch"),
		getopt.Refuse("--stall-timeout=TIME", "only a batch job can run again; use sbatch"),
		s.display.Option(),
	}, s.job.SallocOptions(), "input", "output", "error", "open-mode", "export"), c.Standard("-h --help"))
	return console.Command{
		Usage:      "[OPTIONS] [COMMAND [ARGUMENTS...]]",
		Summary:    "Get a job, run a command or a shell on this host, and release the job when that ends.",
		Options:    s.options,
		InOrder:    true,
		BadUsage:   255,
		CallFailed: allocationFailed,
		Run: func(ctx context.Context, line getopt.Line) error {
			return allocation.WithExitStatus(c, allocationFailed, s.run(ctx, line))
		},
	}
}

func (s *command) setKillSignal(value string) (err error) {
	s.killSignal = 0
	if value != "" {
		s.killSignal, err = notation.ParseSignal(value)
	}
	return err
}

func (s *command) setBell(rings bool) getopt.Setter {
	return func(string) error {
		s.bell = &rings
		return nil
	}
}

// ring tells a user at a terminal that the job has started.
func (s *command) ring(waited time.Duration) {
	rings := waited > longWait
	if s.bell != nil {
		rings = *s.bell
	}
	if rings && term.IsTerminal(int(os.Stdout.Fd())) {
		fmt.Fprint(os.Stdout, "\a")
	}
}

func (s *command) infof(format string, args ...any) {
	if !s.quiet {
		s.Notef(format, args...)
	}
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	submission, err := s.build(line)
	if err != nil {
		return err
	}
	if err := s.display.Open(ctx, s.Console); err != nil {
		return err
	}
	// The command starts in the job's directory, and a relative path to it is looked for there.
	if err := os.Chdir(string(submission.Spec.GetWorkDir())); err != nil {
		return err
	}
	signals := allocation.Interrupts()
	defer signal.Stop(signals)
	submitted := time.Now()
	job, held, err := allocation.Obtain(ctx, s.Console, allocation.Submission{
		Spec: submission.Spec, Hold: submission.Hold, Within: s.immediate, Signals: signals,
		OnQueued: func(id uint64) {
			s.infof("Pending job allocation %d", id)
			s.infof("job %d queued and waiting for resources", id)
		},
	})
	if err != nil {
		return err
	}
	s.infof("Granted job allocation %d", job.ID)
	s.ring(time.Since(submitted))
	if s.noShell {
		return nil
	}
	if err := s.display.Forward(ctx, job, nil, signals); err != nil {
		held.Release(&peer.Exit{Code: 1})
		return err
	}

	exit, err := s.supervise(s.prepare(line.Operands, submission.Environment, held), job.ID, held, signals)
	if err != nil {
		s.Notef("error: %v", err)
	}
	signal.Stop(signals) // so that an interrupt ends a wait for a node that is lost
	s.infof("Relinquishing job allocation %d", job.ID)
	held.Release(exit)
	if status := allocation.Status(exit); status != 0 {
		return console.Exit(status)
	}
	return nil
}

// build returns the request for the job. It applies the options again, because the console's first pass did not
// tell variables from the command line.
func (s *command) build(line getopt.Line) (*rpc.SubmitJobRequest, error) {
	if len(line.Operands) > 0 && line.Operands[0] == joboptions.Component {
		return nil, joboptions.ErrHeterogeneous
	}
	if s.noShell && len(line.Operands) > 0 {
		return nil, errors.New("--no-shell runs no command")
	}
	if s.noShell && s.display.Wanted() {
		return nil, errors.New("--x11 lasts only while salloc runs, so it cannot go with --no-shell; give it to each srun")
	}
	s.job.Reset()
	inherited := s.options.FromEnvironment(s.LookupEnv)
	if err := s.job.Apply(inherited, line.Uses); err != nil {
		return nil, err
	}
	if uses := slices.Concat(inherited, line.Uses); allocation.Verbosity(uses) > 0 {
		allocation.ListOptions(s.Console, uses)
	}
	s.job.Options.DefaultName = "interactive"
	if s.noShell {
		s.job.Options.DefaultName = "no-shell"
	}
	s.job.Options.Spec.Detached = s.noShell
	return s.job.Build()
}

func (s *command) prepare(operands []string, inherited [][]byte, held *allocation.Held) *exec.Cmd {
	if len(operands) == 0 {
		operands = []string{cmp.Or(s.Getenv("SHELL"), "/bin/sh")}
	}
	cmd := exec.Command(operands[0], operands[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the user's PATH names the current directory, and a shell would honour that
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	for _, variable := range inherited {
		cmd.Env = append(cmd.Env, string(variable))
	}
	cmd.Env = append(cmd.Env, held.Environment...)
	return cmd
}

// supervise runs the command until it ends. If the job ends first, it signals the command.
func (s *command) supervise(cmd *exec.Cmd, id uint64, held *allocation.Held, signals <-chan os.Signal) (*peer.Exit, error) {
	if err := cmd.Start(); err != nil {
		return &peer.Exit{Code: 1}, err
	}
	killSignal := syscall.SIGTERM
	if term.IsTerminal(int(os.Stdin.Fd())) {
		killSignal = syscall.SIGHUP // an interactive shell ignores SIGTERM
	}
	killSignal = cmp.Or(syscall.Signal(s.killSignal), killSignal)
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	// Signalling fails only if the command has just ended.
	for news := held.Responses; ; {
		select {
		case received := <-signals:
			// A terminal sends SIGINT and SIGQUIT to the command by itself.
			if received == syscall.SIGTERM || received == syscall.SIGHUP {
				_ = cmd.Process.Signal(received)
			}
		case response, open := <-news:
			if message := response.GetMessage(); message != "" {
				s.Notef("%s", message)
			}
			if !open || response.GetEnding() != rpc.JobState_JOB_STATE_UNSPECIFIED {
				news = nil
				s.Notef("Job allocation %d has been revoked.", id)
				_ = cmd.Process.Signal(killSignal)
			}
		case err := <-ended:
			if cmd.ProcessState == nil {
				return &peer.Exit{Code: 1}, fmt.Errorf("wait for %s: %w", cmd.Path, err)
			}
			if wait, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
				return &peer.Exit{Signal: uint32(wait.Signal())}, nil
			}
			return &peer.Exit{Code: uint32(cmd.ProcessState.ExitCode())}, nil
		}
	}
}
