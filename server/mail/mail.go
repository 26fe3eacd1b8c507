package mail

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/directory"
)

const (
	// backlog is how many of one user's notices may wait for the program before more are dropped.
	backlog = 10_000
	// sendTimeout bounds one run of the program.
	sendTimeout = time.Minute
)

// Mailer sends notices while it runs, taking their users in turn.
type Mailer struct {
	log *slog.Logger
	// A user can cause either of these warnings with every task of an array.
	drops, failures rate.Sometimes
	queued          chan struct{}

	mu    sync.Mutex
	queue *quota.Queue[uint32, fsm.Notice] // by uid; nil unless it runs
}

// New returns a mailer that is not running.
func New(log *slog.Logger) *Mailer {
	return &Mailer{
		log: log, drops: rate.Sometimes{Interval: time.Minute}, failures: rate.Sometimes{First: 100, Interval: time.Minute},
		queued: make(chan struct{}, 1),
	}
}

// Notify queues notices if the mailer runs. It does not block.
func (m *Mailer) Notify(notices []fsm.Notice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.queue == nil || len(notices) == 0 {
		return
	}
	for _, notice := range notices {
		if owner := notice.Job.Owner; m.queue.Len(owner.Uid) < backlog {
			m.queue.Put(owner.Uid, notice)
		} else {
			m.drops.Do(func() { m.log.Warn("the mail program does not keep up; dropping mail", "user", owner.Name) })
		}
	}
	select {
	case m.queued <- struct{}{}:
	default:
	}
}

// Run sends notices, one at a time, until ctx ends.
func (m *Mailer) Run(ctx context.Context, state func() (*fsm.State, <-chan struct{})) error {
	m.setQueue(new(quota.Queue[uint32, fsm.Notice]))
	defer m.setQueue(nil)
	for ctx.Err() == nil {
		notice, found := m.next()
		if !found {
			select {
			case <-ctx.Done():
			case <-m.queued:
			}
		} else if view, _ := state(); view.Config().MailProgram != "" {
			m.send(ctx, view.Config(), notice)
		}
	}
	return nil
}

func (m *Mailer) setQueue(queue *quota.Queue[uint32, fsm.Notice]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue = queue
}

func (m *Mailer) next() (fsm.Notice, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.queue.Take()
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
		m.failures.Do(func() {
			m.log.Warn("the mail program failed", "job", job.Id, "error", err, "output", fmt.Sprintf("%.500s", output))
		})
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
	case percentOf(notice.Event) > 0:
		return fmt.Sprintf("%s has used %d%% of its time limit of %s", subject, percentOf(notice.Event), attempt.GetTimeLimit().AsDuration())
	case array != nil:
		return fmt.Sprintf("%s ended: %d of %d tasks completed", subject, array.Count-array.Unsuccessful, array.Count)
	case attempt == nil:
		return subject + " ended as " + job.State.Name() + " before it began"
	default:
		took := attempt.EndTime.AsTime().Sub(attempt.StartTime.AsTime()).Round(time.Second)
		return fmt.Sprintf("%s ended as %s after %s, exit code %d:%d", subject, job.State.Name(), took, attempt.ExitCode, attempt.ExitSignal)
	}
}
