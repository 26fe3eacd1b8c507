package sacctdump

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// place is where a row begins.
type place struct {
	file string
	line int
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", p.file, p.line, fmt.Errorf(format, args...))
}

// record is what the rows of runs and of steps have in common. Its times are seconds since 1970, or zero.
type record struct {
	place
	id                   uint64
	name, nodes          string
	state                rpc.JobState
	exitCode, exitSignal uint32
	submit, start, end   int64
	held                 size
	userTime, systemTime time.Duration
}

// isFinal reports whether the row's state is one in which a job can end.
func (r *record) isFinal() bool { return r.state.Finished() && r.state != requeued }

// run is one stay of a job in the queue, and the attempt that ended it if there was one.
type run struct {
	record
	arrayID                             uint64
	tasks                               *rpc.ArraySpec
	user, group                         string
	uid, gid                            uint32
	account, qos, partition, constraint string
	reservation, comment, workDir       string
	eligible                            int64
	limit                               time.Duration
	asked                               size
	cancelledBy                         *uint32
}

// step is a row whose id has a dot.
type step struct {
	record
	label          string // what follows the dot
	tasks          uint32
	maxRSS, sumRSS uint64
}

// row reads the fields of one row. It keeps its first error.
type row struct {
	*header
	values []string
	zone   *time.Location
	err    error
}

// text returns the value of the first of some columns that has one, and that column.
func (r *row) text(columns ...string) (value, name string) {
	for _, column := range columns {
		if at, has := r.places[column]; has {
			if value := strings.TrimSpace(r.values[at]); value != "" {
				return value, r.names[at]
			}
			name = cmp.Or(name, r.names[at])
		}
	}
	return "", name
}

// read parses the value of the first of some columns that has one.
func read[T any](r *row, parse func(string) (T, error), columns ...string) T {
	text, name := r.text(columns...)
	value, err := parse(text)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s %.60q %w", name, text, err)
	}
	return value
}

// label returns a text as the cluster can store it. The result shares no memory with the row, but with equal labels.
func label(s string) string {
	s = strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", ""), "\uFFFD")
	return unique.Make(strings.ToValidUTF8(s[:min(len(s), limits.Label)], "")).Value()
}

func (r *row) label(columns ...string) string {
	text, _ := r.text(columns...)
	return label(text)
}

func (r *row) moment(column string) moment {
	return read(r, func(s string) (moment, error) { return parseMoment(s, r.zone) }, column)
}

func (r *row) bytes(column string) uint64 {
	return uint64(read(r, func(s string) (float64, error) { return parseAmount(s, 1) }, column))
}

// jobID is the value of JobID or JobIDRaw.
type jobID struct {
	number uint64         // of the job, or of the array
	tasks  *rpc.ArraySpec // set for tasks of an array
	step   string
}

// parseID reads 7, 7_3, 7_[1-5%2] or 7+1, with or without a step.
func parseID(s string) (id jobID, err error) {
	if before, _, cut := strings.Cut(s, "..."); cut { // sacct shortens a long list of indexes, and the rest is lost
		s = before[:max(strings.LastIndexByte(before, ','), 0)] + "]"
	}
	s, id.step, _ = strings.Cut(s, ".")
	s, indexes, isTask := strings.Cut(s, "_")
	s, offset, isComponent := strings.Cut(s, "+")
	id.number, err = strconv.ParseUint(s, 10, 32)
	if isTask && err == nil {
		id.tasks, err = notation.ParseArray(indexes)
	}
	if isComponent && err == nil {
		var component uint64
		component, err = strconv.ParseUint(offset, 10, 16)
		id.number += component
	}
	if err != nil || id.number == 0 {
		return id, errors.New("is not a job's id")
	}
	return id, nil
}

// ids returns the row's own id, and the one that users know it by.
func (r *row) ids() (raw, shown jobID) {
	raw, shown = read(r, parseID, "jobidraw", "jobid"), read(r, parseID, "jobid", "jobidraw")
	if raw.tasks != nil && r.err == nil {
		r.err = errors.New("a task of an array has an id of its own, which is missing; add JobIDRaw to sacct's --format")
	}
	return raw, shown
}

func (r *row) record(at place, id uint64) (rec record, cancelledBy *uint32) {
	rec = record{place: at, id: id, name: r.label("jobname"), nodes: read(r, parseNodes, "nodelist"), held: read(r, parseSize, "alloctres")}
	rec.state = read(r, func(s string) (state rpc.JobState, err error) {
		state, cancelledBy, err = parseState(s)
		return state, err
	}, "state")
	exit := read(r, parseExit, "exitcode")
	rec.exitCode, rec.exitSignal = exit[0], exit[1]
	rec.submit, rec.start, rec.end = r.times()
	if nodes, _ := r.text("nodelist"); strings.EqualFold(nodes, noNodes) {
		rec.start = 0 // Older releases give a job that never started its end as its start.
	}

	rec.held.cpus = cmp.Or(rec.held.cpus, read(r, parseCount, "alloccpus", "ncpus"))
	rec.held.nodes = cmp.Or(rec.held.nodes, read(r, parseCount, "allocnodes", "nnodes"))
	rec.userTime, rec.systemTime = read(r, parseDuration, "usercpu"), read(r, parseDuration, "systemcpu")
	if total := read(r, parseDuration, "totalcpu"); rec.userTime == 0 {
		rec.userTime = max(total-rec.systemTime, 0)
	}
	return rec, cancelledBy
}

// times returns when a row was submitted, started and ended. Of two readings it picks the one that fits the others.
func (r *row) times() (submit, start, end int64) {
	submitted, started, ended := r.moment("submit"), r.moment("start"), r.moment("end")
	elapsed := cmp.Or(int64(read(r, parseCount, "elapsedraw")), int64(read(r, parseDuration, "elapsed")/time.Second))
	start = started.notBefore(submitted.early)
	if ended.late-started.late == elapsed && ended.late-start != elapsed && ended.early-start != elapsed {
		start = started.late
	}
	end = ended.notBefore(cmp.Or(start, submitted.early))
	switch {
	case !r.hasAny("end"):
		end = cmp.Or(start, submitted.early) + elapsed
	case ended.late-start == elapsed:
		end = ended.late
	}
	// Slurm has rows that were submitted after they started, since a requeue changes that time.
	submit = cmp.Or(submitted.early, start, end)
	return min(submit, cmp.Or(start, end, submit)), start, end
}

const noNodes = "None assigned"

func parseNodes(list string) (string, error) {
	if strings.EqualFold(list, noNodes) {
		return "", nil
	}
	if _, err := hostlist.Expand(list); err != nil {
		return "", fmt.Errorf("is not a host list: %w", err)
	}
	return unique.Make(list).Value(), nil
}

func parseExit(s string) (exit [2]uint32, err error) {
	code, signal, _ := strings.Cut(s, ":")
	for i, text := range []string{code, signal} {
		exit[i], err = parseCount(text)
		if err != nil {
			return exit, errors.New("is not an exit status and a signal, such as 1:0")
		}
	}
	return exit, nil
}

func parseUnixID(s string) (uint32, error) {
	if s == "" {
		return limits.UnknownID, nil
	}
	id, err := strconv.ParseUint(s, 10, 32)
	if err != nil {
		return 0, errors.New("is not a number")
	}
	return uint32(id), nil
}

func parseLimit(s string) (time.Duration, error) {
	if s == "" || strings.EqualFold(s, "Partition_Limit") || strings.EqualFold(s, "INVALID") {
		return 0, nil
	}
	limit, err := notation.ParseExactLimit(s)
	if err != nil {
		return 0, errors.New("is not a time limit")
	}
	return min(limit, limits.Duration), nil
}

func (r *row) run(at place, raw, shown jobID) *run {
	j := &run{
		tasks: shown.tasks, user: r.label("user", "uid"), group: r.label("group", "gid"), uid: read(r, parseUnixID, "uid"), gid: read(r, parseUnixID, "gid"),
		account: r.label("account"), qos: r.label("qos"), partition: r.label("partition"), constraint: r.label("constraints"),
		reservation: r.label("reservation"), comment: r.label("comment"), workDir: r.label("workdir"),
		limit: read(r, parseLimit, "timelimit", "timelimitraw"), asked: read(r, parseSize, "reqtres"),
	}
	j.record, j.cancelledBy = r.record(at, raw.number)
	j.eligible = r.moment("eligible").notBefore(j.submit)
	if shown.tasks != nil {
		j.arrayID = shown.number
	}
	j.asked.cpus = cmp.Or(j.asked.cpus, read(r, parseCount, "reqcpus"), j.held.cpus)
	j.asked.nodes = cmp.Or(j.asked.nodes, read(r, parseCount, "reqnodes"), j.held.nodes)
	if !r.hasAny("alloctres") {
		j.held.memoryMB = read(r, j.held.parseMemory, "reqmem")
	}
	return j
}

// parseMemory reads ReqMem. Up to Slurm 20.11 it ends in c or n, and is for each CPU or node.
func (s size) parseMemory(text string) (uint64, error) {
	times := uint32(1)
	if each, perCPU := strings.CutSuffix(text, "c"); perCPU {
		text, times = each, s.cpus
	} else if each, perNode := strings.CutSuffix(text, "n"); perNode {
		text, times = each, max(s.nodes, 1)
	}
	bytes, err := parseAmount(strings.TrimSuffix(text, "?"), mebibyte)
	return uint64(math.Round(bytes/mebibyte)) * uint64(times), err
}

func (r *row) step(at place, id jobID) *step {
	s := &step{label: label(id.step), tasks: max(read(r, parseCount, "ntasks"), 1), maxRSS: r.bytes("maxrss")}
	s.record, _ = r.record(at, id.number)
	s.sumRSS = r.bytes("averss") * uint64(s.tasks)
	return s
}
