package sacctdump

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

// A moment is a time in seconds since 1970, or zero for none. A local time in the hour before the clocks go back has two readings.
type moment struct{ early, late int64 }

// notBefore returns the first reading that is not before a time, or else the last.
func (m moment) notBefore(t int64) int64 {
	if m.early >= t {
		return m.early
	}
	return m.late
}

const localLayout = "2006-01-02T15:04:05"

// parseMoment reads a time as sacct writes it by default, with an offset from UTC, or in seconds since 1970.
func parseMoment(s string, zone *time.Location) (moment, error) {
	if s == "" || strings.EqualFold(s, "Unknown") || strings.EqualFold(s, "None") {
		return moment{}, nil
	}
	if seconds, err := strconv.ParseUint(s, 10, 33); err == nil {
		return moment{int64(seconds), int64(seconds)}, nil
	}
	s = strings.Replace(strings.ToUpper(s), " ", "T", 1)
	if wall, err := time.Parse(localLayout, s); err == nil {
		return readWallClock(wall.Unix(), zone), nil
	}
	for _, offset := range []string{"Z0700", "Z07:00"} {
		if t, err := time.Parse(localLayout+offset, s); err == nil {
			return moment{t.Unix(), t.Unix()}, nil
		}
	}
	return moment{}, errors.New("is not a time such as 2026-01-31T12:00:00, or in seconds since 1970")
}

// readWallClock returns the times at which a zone's clocks showed so many seconds since 1970.
func readWallClock(wall int64, zone *time.Location) moment {
	const day = 24 * 3600
	offsetAt := func(t int64) int64 {
		_, offset := time.Unix(t, 0).In(zone).Zone()
		return int64(offset)
	}
	m := moment{wall - offsetAt(wall-day), wall - offsetAt(wall+day)}
	switch {
	case m.late+offsetAt(m.late) != wall:
		m.late = m.early
	case m.early+offsetAt(m.early) != wall:
		m.early = m.late
	}
	return m
}

// parseDuration reads [DAYS-]HH:MM:SS, or MM:SS with or without a fraction.
func parseDuration(s string) (time.Duration, error) {
	if s == "" || strings.EqualFold(s, "INVALID") {
		return 0, nil
	}
	clock, fraction, _ := strings.Cut(s, ".")
	whole, err := units.ParseClock(clock)
	part, partErr := time.ParseDuration("0." + fraction + "s")
	if err != nil || partErr != nil || !strings.Contains(clock, ":") {
		return 0, errors.New("is not a length of time such as 1-02:03:04")
	}
	return whole + part, nil
}

// parseAmount reads a number such as 4, 1.50K or 16000M. A suffix is a power of 1024. Without one, the number is of so many units.
func parseAmount(s string, bareUnit float64) (float64, error) {
	if s == "" {
		return 0, nil
	}
	if power := strings.IndexByte("KMGTP", s[len(s)-1]&^0x20); power >= 0 {
		s, bareUnit = s[:len(s)-1], math.Pow(1024, float64(power+1))
	}
	n, err := strconv.ParseFloat(s, 64)
	if err != nil || !(n >= 0 && n*bareUnit < 1<<62) {
		return 0, errors.New("is not an amount such as 4 or 1.5G")
	}
	return n * bareUnit, nil
}

func parseCount(s string) (uint32, error) {
	n, err := parseAmount(s, 1)
	if err != nil || n > math.MaxUint32 {
		return 0, errors.New("is not a count")
	}
	return uint32(math.Round(n)), nil
}

const mebibyte = 1 << 20

// size is a list of trackable resources.
type size struct {
	nodes, cpus, gpus uint32
	memoryMB, billing uint64
	typedGPUs         []*rpc.Tres
	licenses          []*rpc.License
}

// parseSize reads a list such as billing=4,cpu=4,gres/gpu=2,mem=4000M,node=2. It passes over what Quorate does not record.
func parseSize(list string) (s size, err error) {
	var typed uint32
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		name, value, _ := strings.Cut(item, "=")
		if value == "" {
			return s, errors.New("is not a list such as cpu=4,mem=8G,node=1")
		}
		var count uint32
		switch kind := strings.ToLower(name); {
		case kind == "node":
			s.nodes, err = parseCount(value)
		case kind == "cpu":
			s.cpus, err = parseCount(value)
		case kind == "gres/gpu":
			s.gpus, err = parseCount(value)
		case kind == "billing":
			count, err = parseCount(value)
			s.billing = uint64(count)
		case kind == "mem":
			var bytes float64
			bytes, err = parseAmount(value, mebibyte)
			s.memoryMB = uint64(math.Round(bytes / mebibyte))
		case strings.HasPrefix(kind, "gres/gpu:"):
			count, err = parseCount(value)
			typed += count
			s.typedGPUs = append(s.typedGPUs, &rpc.Tres{Name: label("gres/gpu:" + name[len("gres/gpu:"):]), Count: uint64(count)})
		case strings.HasPrefix(kind, "license/"):
			count, err = parseCount(value)
			s.licenses = append(s.licenses, &rpc.License{Name: label(name[len("license/"):]), Count: count})
		}
		if err != nil {
			return s, errors.New("has a value for " + label(name) + " that " + err.Error())
		}
	}
	s.gpus = max(s.gpus, typed)
	return s, nil
}

// gpuType returns the type that all the GPUs have, or "".
func (s size) gpuType() string {
	if len(s.typedGPUs) != 1 || s.typedGPUs[0].Count != uint64(s.gpus) {
		return ""
	}
	return strings.TrimPrefix(s.typedGPUs[0].Name, "gres/gpu:")
}

const (
	running  = rpc.JobState_JOB_STATE_RUNNING
	requeued = rpc.JobState_JOB_STATE_REQUEUED
)

// otherStates has what stands for those of Slurm's states that Quorate lacks.
var otherStates = map[string]rpc.JobState{
	"BOOT_FAIL": rpc.JobState_JOB_STATE_NODE_FAIL, "LAUNCH_FAILED": rpc.JobState_JOB_STATE_FAILED, "RECONFIG_FAIL": rpc.JobState_JOB_STATE_FAILED,
	"RESIZING": requeued, "REQUEUE_HOLD": requeued, "REQUEUE_FED": requeued, "SPECIAL_EXIT": requeued, "REVOKED": requeued,
	"SUSPENDED": running, "STOPPED": running, "CONFIGURING": running, "SIGNALING": running, "STAGE_OUT": running, "POWER_UP_NODE": running,
	"RESV_DEL_HOLD": rpc.JobState_JOB_STATE_PENDING,
}

// parseState reads a state, and who cancelled the job if it says so.
func parseState(s string) (state rpc.JobState, cancelledBy *uint32, err error) {
	name, by, hasBy := strings.Cut(strings.ToUpper(s), " BY ")
	state = cmp.Or(otherStates[name], rpc.JobState(rpc.JobState_value["JOB_STATE_"+name]))
	uid, err := strconv.ParseInt(by, 10, 64)
	if state == rpc.JobState_JOB_STATE_UNSPECIFIED || hasBy && err != nil {
		return 0, nil, errors.New("is not a job's state")
	}
	if hasBy {
		cancelledBy = new(uint32(uid))
	}
	return state, cancelledBy, nil
}
