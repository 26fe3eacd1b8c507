package sacctdump

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/validate"
)

// longestRow is the size of one row in bytes.
const longestRow = 1 << 20

// mostProblems is how many bad rows are named at once.
const mostProblems = 20

// Dump is the rows of one or more files.
type Dump struct {
	// Zone is that of times which name none.
	Zone *time.Location
	// TrustText takes a dump in which a user's text could pass for other rows.
	TrustText bool

	runs    []*run
	steps   []*step
	cluster string
}

// Read adds the rows of a file. An error names the file and the line of each bad row, up to mostProblems.
func (d *Dump) Read(name string, file io.Reader) error {
	var problems []error
	err := d.read(name, file, func(problem error) bool {
		problems = append(problems, problem)
		return len(problems) < mostProblems
	})
	return errors.Join(append(problems, err)...)
}

// read reports each bad row, for as long as report asks for more. It returns what else keeps it from reading on.
func (d *Dump) read(name string, file io.Reader, report func(error) bool) error {
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, longestRow)
	var h *header
	at, next := place{name, 0}, func() (string, bool) {
		more := lines.Scan()
		return strings.TrimPrefix(lines.Text(), "\uFEFF"), more
	}
	for line, more := next(); more; line, more = next() {
		at.line++
		begins := at
		if strings.TrimSpace(line) == "" {
			continue
		}
		if found := parseHeader(line); found != nil && !h.claims(line, found) { // Dumps may have been joined, each with its own.
			h = found
			err := h.check()
			if err == nil && !d.TrustText {
				err = h.checkText()
			}
			if err != nil {
				return at.errorf("%w", err)
			}
			continue
		}
		if h == nil {
			return at.errorf("%w", errNoHeader)
		}
		// A line break in a user's text leaves lines that are each too short for a row.
		text := line
		for h.lacksFields(text) && h.endsInFreeText(text) && len(text) < longestRow {
			rest, more := next()
			if !more || !h.lacksFields(rest) {
				break
			}
			text, at.line = text+"\n"+rest, at.line+1
		}
		if h.lacksFields(text) {
			text = line
		}
		if err := d.add(h, text, begins); err != nil && !report(begins.errorf("%w", err)) {
			return begins.errorf("the rest of the file was not checked")
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return place{name, at.line + 1}.errorf("the line is longer than %d bytes", longestRow)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case h == nil:
		return fmt.Errorf("%s is empty", name)
	}
	return nil
}

func (d *Dump) add(h *header, text string, at place) error {
	values, err := h.fields(text)
	if err != nil {
		return err
	}
	r := &row{header: h, values: values, zone: d.Zone}
	var added *record
	if raw, shown := r.ids(); raw.step != "" {
		d.steps = append(d.steps, r.step(at, raw))
		added = &d.steps[len(d.steps)-1].record
	} else {
		d.runs = append(d.runs, r.run(at, raw, shown))
		added = &d.runs[len(d.runs)-1].record
		if added.isFinal() && added.end == 0 && r.err == nil {
			return fmt.Errorf("the job is %s, but has no End", added.state.Name())
		}
	}
	cluster := r.label("cluster")
	d.cluster = cmp.Or(d.cluster, cluster)
	switch {
	case r.err != nil:
		return r.err
	case cluster != "" && cluster != d.cluster:
		return fmt.Errorf("the row is of cluster %s, and earlier ones are of %s; dump one with sacct --clusters", cluster, d.cluster)
	case added.end != 0 && added.end < added.start:
		return errors.New("its End is before its Start")
	}
	return nil
}

// job is the rows of one job, in order of time.
type job struct {
	runs  []*run
	steps []*step
}

func (j job) last() *run { return j.runs[len(j.runs)-1] }

// Jobs is the finished jobs of a dump, all of them valid.
type Jobs struct {
	// Unfinished counts the jobs that are left out because they waited or ran when the dump was made.
	Unfinished int
	// HighestID is that of any job or array, finished or not.
	HighestID uint64

	finished []job
	arrays   map[uint64][]*array // by id, which Slurm uses again once its ids have wrapped around
}

// array is what the tasks of one array have in common.
type array struct {
	*rpc.ArrayInfo // without its tasks
	first          job
}

// Jobs joins the rows that have been read, and checks each job as the cluster will.
func (d *Dump) Jobs(now time.Time) (*Jobs, error) {
	all := d.joinRuns()
	if err := d.attachSteps(all); err != nil {
		return nil, err
	}
	jobs := &Jobs{arrays: map[uint64][]*array{}}
	for _, j := range all {
		last := j.last()
		jobs.HighestID = max(jobs.HighestID, last.id, last.arrayID)
		if !last.isFinal() {
			jobs.Unfinished++
			continue
		}
		jobs.finished = append(jobs.finished, j)
		if last.tasks != nil {
			jobs.countTasks(j)
		}
	}
	var problems []error
	for _, j := range jobs.finished {
		if failure := validate.PastJob(jobs.build(j), now); failure != nil {
			problems = append(problems, j.last().errorf("job %d: %s", j.last().id, failure.Message))
		}
		if len(problems) == mostProblems {
			break
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return jobs, nil
}

// joinRuns groups the runs by job, in order of id. Of rows that overlapping dumps both have, it keeps the one that is further on.
func (d *Dump) joinRuns() (jobs []job) {
	slices.SortStableFunc(d.runs, func(a, b *run) int {
		if a.id != b.id {
			return cmp.Compare(a.id, b.id)
		}
		return cmp.Or(cmp.Compare(a.submit, b.submit), cmp.Compare(a.order(), b.order()), cmp.Compare(a.end, b.end))
	})
	for _, r := range d.runs {
		if len(jobs) == 0 || !r.follows(jobs[len(jobs)-1].last()) {
			jobs = append(jobs, job{runs: []*run{r}})
			continue
		}
		j := &jobs[len(jobs)-1]
		if last := j.last(); last.end == 0 || r.submit == last.submit && r.start == last.start {
			j.runs[len(j.runs)-1] = r
		} else if r.end != 0 || r.submit != last.submit || !last.isFinal() {
			j.runs = append(j.runs, r)
		}
	}
	return jobs
}

// order places a run among those that were submitted with it. One that still waited comes first.
func (r *run) order() int64 { return cmp.Or(r.start, r.end) }

// follows reports whether a run is of the same job as an earlier one. Slurm uses an id again once its ids have wrapped around.
func (r *run) follows(earlier *run) bool {
	return r.id == earlier.id && r.user == earlier.user && (earlier.end == 0 || r.submit-earlier.end <= int64(limits.RequeueGap/time.Second))
}

// attachSteps gives each step to the last job of its id that was submitted by its start.
func (d *Dump) attachSteps(jobs []job) error {
	slices.SortStableFunc(d.steps, func(a, b *step) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.start, b.start)) })
	for _, s := range d.steps {
		at, found := slices.BinarySearchFunc(jobs, s.id, func(j job, id uint64) int { return cmp.Compare(j.last().id, id) })
		if !found {
			return s.errorf("the step's job, %d, has no row", s.id)
		}
		for at+1 < len(jobs) && jobs[at+1].last().id == s.id && jobs[at+1].runs[0].submit <= s.start {
			at++
		}
		jobs[at].steps = append(jobs[at].steps, s)
	}
	return nil
}

// arrayOf returns the array of a job whose tasks have been counted, or nil.
func (js *Jobs) arrayOf(j job) *rpc.ArrayInfo {
	const gap = int64(limits.RequeueGap / time.Second)
	for _, a := range js.arrays[j.last().arrayID] {
		if a.first.last().user == j.last().user && a.first.runs[0].submit <= j.last().end+gap && j.runs[0].submit <= a.first.last().end+gap {
			return a.ArrayInfo
		}
	}
	return nil
}

func (js *Jobs) countTasks(j job) {
	r := j.last()
	tasks := r.tasks.Tasks
	first, last := tasks[0].First, tasks[len(tasks)-1].Last
	info := js.arrayOf(j)
	if info == nil {
		info = &rpc.ArrayInfo{Span: &rpc.TaskRange{First: first, Last: last, Step: 1}}
		js.arrays[r.arrayID] = append(js.arrays[r.arrayID], &array{info, j})
	}
	info.Count, info.Throttle = info.Count+taskset.Count(tasks), max(info.Throttle, r.tasks.Throttle)
	info.Span.First, info.Span.Last = min(info.Span.First, first), max(info.Span.Last, last)
}

// Len returns the number of finished jobs.
func (js *Jobs) Len() int { return len(js.finished) }

// All yields the finished jobs in order of id.
func (js *Jobs) All() iter.Seq[*rpc.JobHistory] {
	return func(yield func(*rpc.JobHistory) bool) {
		for _, j := range js.finished {
			if !yield(js.build(j)) {
				return
			}
		}
	}
}
