package server

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/api"
	"github.com/quorate/quorate/server/fleet"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/hooks"
	"github.com/quorate/quorate/server/hosts"
	"github.com/quorate/quorate/server/mail"
	"github.com/quorate/quorate/server/members"
	"github.com/quorate/quorate/server/metrics"
	"github.com/quorate/quorate/server/replica"
	"github.com/quorate/quorate/server/sched"
)

const (
	// longestSleep bounds a wait for a time of day, since the clock may be set meanwhile.
	longestSleep = 10 * time.Second
	// fruitlessPause follows several passes whose decisions were all refused, so that a scheduler that disagrees with the
	// state machine cannot fill the log. A job that its owner changed meanwhile is no such disagreement.
	fruitlessPause, fruitlessPasses = 100 * time.Millisecond, 3
	// A slow pass that finds nothing to do is followed by a rest, in which changes gather. Otherwise each
	// submission to a large and full cluster would cost a look at every node.
	slowPass, restFactor, longestRest = 2 * time.Millisecond, 3, 100 * time.Millisecond
)

// leader is the parts of a controller that act only while it leads.
type leader struct {
	nodes          *fleet.Service
	hosts          *hosts.Service
	group          *members.Group
	recorder       *history.Recorder
	mailer         *mail.Mailer
	calls          *api.Server
	statistics     *api.Statistics
	meter          *metrics.Meter
	verifyInterval time.Duration
	socket         string
	log            *slog.Logger
}

// lead does a leader's work until its term ends.
func (l *leader) lead(ctx context.Context, term *replica.Term) error {
	if err := initCluster(ctx, term); err != nil {
		return err
	}
	duties, ctx := errgroup.WithContext(ctx)
	first, _ := term.State()
	l.statistics.BeginTerm(first)
	nodes, daemons := l.nodes.Begin(term), l.hosts.Begin(term)
	duties.Go(func() error { return l.mailer.Run(ctx, term.State) })
	duties.Go(func() error { return l.mailer.WatchTimeLimits(ctx, term.State) })
	duties.Go(func() error { return hooks.NewRunner(term, l.socket, l.log).Run(ctx) })
	duties.Go(func() error { return nodes.Run(ctx) })
	duties.Go(func() error { return daemons.Run(ctx) })
	duties.Go(func() error { return l.group.Promote(ctx) })
	duties.Go(func() error { return l.group.HandOverIfStalled(ctx) })
	duties.Go(func() error { return l.group.VerifyEvery(ctx, term, l.verifyInterval) })
	duties.Go(func() error { return l.schedule(ctx, term) })
	duties.Go(func() error { return l.recorder.Confirm(ctx, term) })
	duties.Go(func() error { return l.queueCronRuns(ctx, term) })
	duties.Go(func() error { return passTime(ctx, term) })

	term.Announce()
	l.log.Info("this controller leads", "term", term.Number)
	defer l.log.Info("this controller has stopped leading", "term", term.Number)
	return duties.Wait()
}

// initCluster commits a new cluster's first command, which sets its version and the defaults of its document.
func initCluster(ctx context.Context, term *replica.Term) error {
	if view, _ := term.State(); view.ClusterVersion() != 0 {
		return nil
	}
	defaults, err := config.Parse(nil)
	if err != nil {
		return err
	}
	beginning := &fsm.Init{ClusterVersion: fsm.Version, Config: defaults, Epoch: uint64(time.Now().UnixNano())}
	result, err := term.Propose(ctx, &fsm.Command{Op: &fsm.Command_Init{Init: beginning}})
	if err != nil {
		return err
	}
	return result.Failure.Err()
}

// schedule plans whenever the state has changed. A change during a pass or its commit leads to another pass.
func (l *leader) schedule(ctx context.Context, term *replica.Term) error {
	var planner sched.Planner
	fruitless := 0
	for ctx.Err() == nil {
		view, changed := term.State()
		began := time.Now()
		decisions := planner.Plan(view, began.UnixNano())
		l.statistics.CountPass(decisions, time.Since(began))
		l.meter.ObservePass(decisions.Schedule, time.Since(began))
		if decisions.Schedule == nil {
			fruitless = 0
			if took := time.Since(began); took > slowPass {
				time.Sleep(min(restFactor*took, longestRest))
			}
			sleep(ctx, changed, decisions.Wake)
			continue
		}
		result, err := term.Propose(ctx, &fsm.Command{Op: &fsm.Command_Schedule{Schedule: decisions.Schedule}})
		if err != nil {
			return err
		}
		planner.Applied(result)
		fruitless++
		if result.Jobs.GetChanged() > 0 || len(result.Jobs.GetFailures()) > 0 {
			fruitless = 0
		} else if fruitless >= fruitlessPasses {
			l.log.Warn("the scheduler's decisions keep being refused", "index", view.Index(), "cause", result.Failure.GetMessage())
			sleep(ctx, nil, time.Now().Add(fruitlessPause).UnixNano())
		}
	}
	return nil
}

// passTime commits a Tick whenever something in the state has come due.
func passTime(ctx context.Context, term *replica.Term) error {
	for ctx.Err() == nil {
		view, changed := term.State()
		if due := min(view.NextTick(), view.UsageSampleDue()); due > time.Now().UnixNano() {
			sleep(ctx, changed, due)
		} else if _, err := term.Propose(ctx, &fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}}); err != nil {
			return err
		}
	}
	return nil
}

// queueCronRuns gives crontab entries their next runs as the last ones finish.
func (l *leader) queueCronRuns(ctx context.Context, term *replica.Term) error {
	for ctx.Err() == nil {
		view, changed := term.State()
		due := int64(fsm.Never)
		if view.Config().AllowsScrontab() {
			due = view.NextCronQueueing()
		}
		if due > time.Now().UnixNano() {
			sleep(ctx, changed, due)
		} else if err := l.calls.QueueCronRuns(ctx, term, view); err != nil {
			return err
		}
	}
	return nil
}

// sleep waits for a change or a time, which may be fsm.Never.
func sleep(ctx context.Context, changed <-chan struct{}, until int64) {
	var alarm <-chan time.Time
	if until != fsm.Never {
		alarm = time.After(min(time.Until(time.Unix(0, until)), longestSleep))
	}
	select {
	case <-ctx.Done():
	case <-changed:
	case <-alarm:
	}
}
