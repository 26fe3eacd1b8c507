package mail

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/directory"
)

const (
	// backlog is how many notices may wait for the program before more are dropped.
	backlog = 10_000
	// sendTimeout bounds one run of the program.
	sendTimeout = time.Minute
)

// Mailer sends notices while it runs.
type Mailer struct {
	queue atomic.Pointer[chan fsm.Notice]
	log   *slog.Logger
}

// New returns a mailer that is not running.
func New(log *slog.Logger) *Mailer { return &Mailer{log: log} }

// Notify queues notices if the mailer runs. It does not block.
func (m *Mailer) Notify(notices []fsm.Notice) {
	queue := m.queue.Load()
	if queue == nil {
		return
	}
	for i, notice := range notices {
		select {
		case *queue <- notice:
		default:
			m.log.Warn("the mail program does not keep up; dropping mail", "notices", len(notices)-i)
			return
		}
	}
}

// Run sends notices, one at a time, until ctx ends.
func (m *Mailer) Run(ctx context.Context, state func() (*fsm.State, <-chan struct{})) error {
	queue := make(chan fsm.Notice, backlog)
	m.queue.Store(&queue)
	defer m.queue.Store(nil)
	for {
		select {
		case <-ctx.Done():
			return nil
		case notice := <-queue:
			if view, _ := state(); view.Config().MailProgram != "" {
				m.send(ctx, view.Config(), notice)
			}
		}
	}
}

func (m *Mailer) send(ctx context.Context, config *rpc.Config, notice fsm.Notice) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	job := notice.Job
	subject := subjectOf(notice)
	// The addresses were checked at submission, and the subject is one printable line.
	addresses := strings.Split(cmp.Or(job.Spec().MailUser, job.Owner.Name), ",")
	cmd := exec.CommandContext(ctx, config.MailProgram, append([]string{"-s", subject}, addresses...)...)
	cmd.Stdin = strings.NewReader(fmt.Sprintf("%s\nCluster: %s\nFor more, run: quorate why %d\n", subject, config.Name, cmp.Or(notice.Array.GetId(), job.Id)))
	cmd.WaitDelay = time.Second
	directory.RunAsNobody(cmd)
	if output, err := cmd.CombinedOutput(); err != nil {
		m.log.Warn("the mail program failed", "job", job.Id, "error", err, "output", fmt.Sprintf("%.500s", output))
	}
}

// subjectOf returns a notice in one line.
func subjectOf(notice fsm.Notice) string {
	job, array := notice.Job, notice.Array
	subject := fmt.Sprintf("Job %s %s", job.Label(), strconv.Quote(job.Name))
	if array != nil {
		subject = fmt.Sprintf("Array %d %s", array.Id, strconv.Quote(job.Name))
	}
	switch attempt := job.CurrentAttempt(); {
	case notice.Event == rpc.MailEvent_MAIL_EVENT_BEGIN:
		return subject + " began"
	case notice.Event == rpc.MailEvent_MAIL_EVENT_REQUEUE:
		return subject + " was requeued"
	case notice.Event == rpc.MailEvent_MAIL_EVENT_INVALID_DEPEND:
		return subject + " has a dependency that can never be met"
	case array != nil:
		return fmt.Sprintf("%s ended: %d of %d tasks completed", subject, array.Count-array.Unsuccessful, array.Count)
	case attempt == nil:
		return subject + " ended as " + job.State.Name() + " before it began"
	default:
		took := attempt.EndTime.AsTime().Sub(attempt.StartTime.AsTime()).Round(time.Second)
		return fmt.Sprintf("%s ended as %s after %s, exit code %d:%d", subject, job.State.Name(), took, attempt.ExitCode, attempt.ExitSignal)
	}
}
