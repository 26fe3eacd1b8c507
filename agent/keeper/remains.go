package keeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
)

// Journal is what a dead keeper left.
type Journal struct {
	// Records holds the last record of each attempt. Those that are not finished still need their epilog.
	Records []*wire.Record
	// Damage is set if records may be missing.
	Damage error
}

// CleanUp reads a dead keeper's journal and makes sure that its jobs are dead too. Once patience has run
// out, which is asked of the function as time goes on, it marks the unfinished attempts unkillable.
func (h *Handle) CleanUp(ctx context.Context, patience func() time.Duration) (Journal, error) {
	records, damage := readJournal(h.home)
	unfinished := slices.DeleteFunc(slices.Clone(records), (*wire.Record).GetFinished)
	unkillable := false
	if len(unfinished) > 0 || damage != nil {
		begun := time.Now()
		unkillable = !h.home.clear(func() bool { return ctx.Err() != nil || time.Since(begun) > patience() })
	}
	for _, record := range unfinished {
		record.Report.Unkillable = record.Report.Unkillable || unkillable
		if record.Report.EndTime == nil {
			record.Report.EndTime = timestamppb.Now()
		}
	}
	return Journal{records, damage}, ctx.Err()
}

// clear kills a dead keeper's jobs, in case its watchdog is dead or stopped, and then the watchdog. It
// reports whether all were gone before it was told to give up.
func (h home) clear(giveUp func() bool) bool {
	pause := time.Millisecond
	for empty := 0; empty < 2; empty++ {
		watchdog, lockErr := h.occupant(watchdogRole)
		found, err := proc.KillMarked(h.id(), watchdog)
		if found == 0 && err == nil && lockErr == nil {
			continue
		}
		if giveUp() {
			return false
		}
		empty = -1
		time.Sleep(pause)
		pause = min(2*pause, clockCheck)
	}
	_ = h.removeCgroups() // Discard tries again, and reports.
	return h.evict(watchdogRole, giveUp)
}

// evict kills the process in a role, and reports whether it was dead before it was told to give up.
func (h home) evict(r role, giveUp func() bool) bool {
	for ; !giveUp(); time.Sleep(time.Millisecond) {
		if found, err := h.kill(r); !found && err == nil {
			return true
		}
	}
	return false
}

// PIDs returns the process ids of the live keepers of a data directory.
func PIDs(dataDir string) ([]int, error) {
	all, err := homes(dataDir)
	var pids []int
	for _, h := range all {
		pid, lockErr := h.occupant(keeperRole)
		if err = errors.Join(err, lockErr); pid != 0 {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// KillAll kills the keepers of a data directory, their jobs and their watchdogs. The keepers die
// first, so they record nothing.
func KillAll(dataDir string) error {
	all, err := homes(dataDir)
	begun := time.Now()
	giveUp := func() bool { return time.Since(begun) > 10*time.Second }
	for _, h := range all {
		if !h.evict(keeperRole, giveUp) || !h.clear(giveUp) {
			err = errors.Join(err, fmt.Errorf("some process of the keeper in %s does not die", h))
		}
	}
	return err
}
