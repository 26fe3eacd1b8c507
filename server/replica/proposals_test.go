package replica

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

func submission(uid uint32, size int) *fsm.Command {
	submit := &fsm.Submit{Script: &fsm.Blob{Content: make([]byte, size)}}
	return &fsm.Command{Actor: &fsm.Actor{Uid: uid}, Op: &fsm.Command_Submit{Submit: submit}}
}

func bulkStep(uid uint32) *fsm.Command {
	return &fsm.Command{Actor: &fsm.Actor{Uid: uid}, Op: &fsm.Command_ControlJobs{ControlJobs: new(fsm.ControlJobs)}}
}

// inFlight offers commands to a proposals, and keeps those that it admits until they are finished.
type inFlight struct {
	*proposals
	ctx context.Context

	mu       sync.Mutex
	commands []*fsm.Command
	done     []func()
}

func (f *inFlight) offer(cmd *fsm.Command, times int) {
	for range times {
		go func() {
			if done, err := f.admit(f.ctx, cmd, 0); err == nil {
				f.mu.Lock()
				defer f.mu.Unlock()
				f.commands, f.done = append(f.commands, cmd), append(f.done, done)
			}
		}()
	}
	synctest.Wait()
}

// finish ends the commands that are in flight, and lets others in.
func (f *inFlight) finish() {
	finished := f.done
	f.commands, f.done = nil, nil
	for _, done := range finished {
		done()
	}
	synctest.Wait()
}

func TestAFloodHasLittleInFlightAndOthersPassIt(t *testing.T) {
	steps := &fsm.ReportAttempts{Steps: []*rpc.Step{{Name: string(make([]byte, 300<<10))}}}
	for name, flood := range map[string]struct {
		cmd      *fsm.Command
		admitted int
	}{
		"small submissions":  {submission(1, 100), batchEntries},
		"scripts of 100 KiB": {submission(1, 100<<10), 10},
		"scripts of 4 MiB":   {submission(1, 4<<20), 1},
		"bulk steps":         {bulkStep(1), 4},
		"reports of steps":   {&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: steps}}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				f := &inFlight{proposals: newProposals(), ctx: ctx}
				f.offer(flood.cmd, 1024)
				f.offer(submission(2, 100), 1)
				f.offer(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}}, 1)
				if want := flood.admitted + 2; len(f.commands) != want {
					t.Errorf("%d commands are in flight, want %d", len(f.commands), want)
				}
				cancel()
				synctest.Wait()
				f.finish()
				if len(f.senders) > 0 || !f.shared.TryAcquire(sharedWindow) {
					t.Errorf("with nothing in flight, %d senders are known or the window is in use", len(f.senders))
				}
			})
		})
	}
}

func TestUsersTakeTurnsWhenTheSharedWindowIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &inFlight{proposals: newProposals(), ctx: t.Context()}
		for uid := range uint32(6) {
			f.offer(bulkStep(uid), 100)
		}
		late := submission(7, 100)
		f.offer(late, 1)
		if len(f.commands) != sharedWindow/stepWeight {
			t.Errorf("%d commands are in flight", len(f.commands))
		}
		f.finish()
		if !slices.Contains(f.commands, late) {
			t.Error("the last user to come is not in the second round")
		}
	})
}

func TestLargeCommandsTakeTurnsAndLeaveTheLogFreeHalfOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &inFlight{proposals: newProposals(), ctx: t.Context()}
		other := submission(2, 2<<20)
		f.offer(submission(1, 4<<20), 100)
		f.offer(other, 1)
		<-time.After(time.Second)
		f.finish()
		<-time.After(time.Second - 1)
		if synctest.Wait(); len(f.commands) != 0 {
			t.Fatal("a large command follows another without a rest")
		}
		<-time.After(1)
		if synctest.Wait(); !slices.Equal(f.commands, []*fsm.Command{other}) {
			t.Errorf("%d commands are in flight, want only the other user's", len(f.commands))
		}
	})
}
