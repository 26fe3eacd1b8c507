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

// Journal is what a dead keeper's journal holds.
type Journal struct {
	// Records holds the last record of each attempt. Those that are not finished still need their epilog.
	Records []*wire.Record
	// Damage is set if records may be missing.
	Damage error
}

// CleanUp reads a dead keeper's journal and makes sure that its jobs are dead too. If some process outlasts
// the timeout, it marks the unfinished attempts unkillable. It asks for the timeout again and again, since that may change.
func (h *Handle) CleanUp(ctx context.Context, timeout func() time.Duration) (Journal, error) {
	records, damage := readJournal(h.dir)
	unfinished := slices.DeleteFunc(slices.Clone(records), (*wire.Record).GetFinished)
	unkillable := false
	if len(unfinished) > 0 || damage != nil {
		begun := time.Now()
		unkillable = !h.dir.killJobs(func() bool { return ctx.Err() != nil || time.Since(begun) > timeout() })
	}
	for _, record := range unfinished {
		record.Report.Unkillable = record.Report.Unkillable || unkillable
		if record.Report.EndTime == nil {
			record.Report.EndTime = timestamppb.Now()
		}
	}
	return Journal{records, damage}, ctx.Err()
}

// killJobs kills a dead keeper's jobs, in case its watchdog is dead or stopped, and then the watchdog. It
// reports whether all were gone before it was told to give up.
func (dir directory) killJobs(giveUp func() bool) bool {
	pause := time.Millisecond
	for empty := 0; empty < 2; empty++ {
		watchdog, lockErr := dir.lockHolder(watchdogRole)
		found, err := proc.KillMarked(dir.id(), watchdog)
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
	_ = dir.cgroups().RemoveAll() // Discard tries again, and reports.
	return dir.killAndWait(watchdogRole, giveUp)
}

// killAndWait kills the process in a role, and reports whether it was dead before it was told to give up.
func (dir directory) killAndWait(r role, giveUp func() bool) bool {
	for ; !giveUp(); time.Sleep(time.Millisecond) {
		if found, err := dir.kill(r); !found && err == nil {
			return true
		}
	}
	return false
}

// PIDs returns the process ids of the live keepers of a data directory.
func PIDs(dataDir string) ([]int, error) {
	all, err := directories(dataDir)
	var pids []int
	for _, dir := range all {
		pid, lockErr := dir.lockHolder(keeperRole)
		err = errors.Join(err, lockErr)
		if pid != 0 {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// KillAll kills the keepers of a data directory, their jobs and their watchdogs. The keepers die
// first, so they record nothing.
func KillAll(dataDir string) error {
	all, err := directories(dataDir)
	begun := time.Now()
	giveUp := func() bool { return time.Since(begun) > 10*time.Second }
	for _, dir := range all {
		if !dir.killAndWait(keeperRole, giveUp) || !dir.killJobs(giveUp) {
			err = errors.Join(err, fmt.Errorf("some process of the keeper in %s does not die", dir))
		}
		_ = dir.removeLeftovers() // The next agent tries again, and reports.
	}
	return err
}
