package sched

import (
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/taskset"
)

// mostListed is how many examples a sentence gives.
const mostListed = 5

func sentence(format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	return strings.ToUpper(text[:1]) + text[1:] + "."
}

// count returns "1 node" or "2 nodes".
func count[N int | int64 | uint32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// label is fsm.Job.Label for a sentence, which has no room for all the ranges of an array.
func label(job *fsm.Job) string {
	if len(job.Tasks) <= mostListed {
		return job.Label()
	}
	return fmt.Sprintf("%d_[%s,...]", job.ArrayId, taskset.Format(job.Tasks[:mostListed]))
}

// agree picks the form of a verb that goes with a count.
func agree(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// listed returns "a, b and c", or the first few and how many more.
func listed(items []string) string { return listedOf(items, len(items)) }

// listedOf is listed for a total of which only the first mostListed need be given.
func listedOf(items []string, total int) string {
	if total > mostListed {
		items = append(items[:mostListed:mostListed], fmt.Sprint(total-mostListed, " more"))
	}
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// duration rounds down to seconds, so that a job of the length that a sentence gives does fit.
func duration(nanos int64) string {
	d := time.Duration(nanos)
	if d > time.Second {
		d = d.Truncate(time.Second)
	}
	return units.FormatDuration(d)
}

// roundToTimeLimit rounds a time limit down to what --time takes: minutes, unless it is less than one.
func roundToTimeLimit(nanos int64) int64 {
	if d := time.Duration(nanos); d >= time.Minute {
		return int64(d.Truncate(time.Minute))
	}
	return wholeSeconds(0, nanos)
}

func size(mib int64) string { return units.FormatMiB(uint64(max(0, mib))) }

// amount writes a count of a generic resource, such as 10G.
func amount(count int64) string { return units.FormatCount(uint64(max(0, count))) }

// soon returns "in 10m".
func soon(at, now int64) string {
	switch {
	case at >= horizon:
		return "when jobs without a time limit have ended"
	case at-now < int64(time.Second):
		return "in a moment"
	}
	return "in " + duration(at-now)
}

// when returns "in 10m (2026-01-02 15:04:05 UTC)". The reader's time zone is not known here.
func when(at, now int64) string {
	if at >= horizon || at-now < int64(time.Second) {
		return soon(at, now)
	}
	return fmt.Sprintf("%s (%s)", soon(at, now), utc(at))
}

func utc(at int64) string { return time.Unix(0, at).UTC().Format(time.DateTime) + " UTC" }
