package sacctdump

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

var now = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

func readAll(zone *time.Location, files ...string) (*Jobs, error) {
	d := Dump{Zone: zone, TrustText: true}
	for _, text := range files {
		if err := d.Read("dump", strings.NewReader(text)); err != nil {
			return nil, err
		}
	}
	return d.Jobs(now)
}

func mustRead(t *testing.T, zone *time.Location, files ...string) []*rpc.JobHistory {
	t.Helper()
	jobs, err := readAll(zone, files...)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(jobs.All())
}

// sample is what Slurm 22.05 printed.
func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/slurm-22.05.txt")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func summary(past *rpc.JobHistory) string {
	job := past.Job
	text := fmt.Sprint(job.Id, " ", job.Spec.Name, " ", job.State.Name())
	if job.Array != nil {
		text += fmt.Sprintf(" %d_%s", job.Array.JobId, taskset.Format(job.Array.Tasks))
	}
	for _, a := range job.Attempts {
		text += fmt.Sprintf(" [%s %v", a.Outcome.Name(), a.EndTime.AsTime().Sub(a.StartTime.AsTime()))
		for _, held := range a.Allocations {
			text += fmt.Sprintf(" %s:%d:%d:%d", held.Node, held.Cpus, held.MemoryMb, len(held.GpuIndexes))
		}
		text += "]"
	}
	for _, step := range past.Steps {
		text += fmt.Sprintf(" %d.%d:%s:%d", step.Attempt, step.Number, step.Name, step.Usage.PeakMemoryBytes)
	}
	return text
}

func expect(t *testing.T, jobs []*rpc.JobHistory, want ...string) {
	t.Helper()
	var got []string
	for _, job := range jobs {
		got = append(got, summary(job))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestADumpOfSlurm(t *testing.T) {
	jobs, err := readAll(time.UTC, sample(t))
	if err != nil || jobs.Unfinished != 2 || jobs.HighestID != 9 {
		t.Fatalf("%+v, %v", jobs, err)
	}
	all := slices.Collect(jobs.All())
	expect(t, all,
		"1 a|b FAILED [FAILED 3s node1:2:2000:1 node2:2:2000:1] 1.0:sleep:1437696 1.1:false:0",
		"2 arr CANCELLED 2_1-5",
		"3 req CANCELLED [REQUEUED 5s node1:1:1000:0]",
		"8 req2 CANCELLED",
		"9 interactive COMPLETED [COMPLETED 0s node1:1:1000:0] 1.0:true:0")
	first, requeued := all[0].Job, all[2].Job
	if a := first.Attempts[0]; a.BillingThousandths != 4000 || a.ExitCode != 1 || a.Usage.UserTime.AsDuration() != 21*time.Millisecond ||
		first.Spec.Allocation || first.Spec.Resources.Licenses[0].Count != 2 || first.Owner.Uid != 20001 {
		t.Errorf("job 1 is %v", first)
	}
	if requeued.Attempts[0].Cause != rpc.RequeueCause_REQUEUE_CAUSE_REQUEST || requeued.CancelledByUid == nil || !all[4].Job.Spec.Allocation {
		t.Errorf("jobs 3 and 9 are %v and %v", requeued, all[4])
	}
}

func TestVariantsOfADumpGiveTheSameJobs(t *testing.T) {
	text := sample(t)
	header, body, _ := strings.Cut(text, "\n")
	rows := strings.Split(strings.TrimSpace(body), "\n")
	slices.Reverse(rows)
	for name, files := range map[string][]string{
		"CRLF and a byte order mark": {"\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")},
		"blank lines":                {"\n" + strings.ReplaceAll(text, "\n", "\n \t\n")},
		"no last line break":         {strings.TrimSpace(text)},
		"lower case":                 {strings.ToLower(header) + "\n" + strings.ReplaceAll(body, "CANCELLED", "cancelled")},
		"--parsable":                 {strings.ReplaceAll(text, "\n", "|\n")},
		"--delimiter":                {strings.ReplaceAll(strings.ReplaceAll(text, "|", "\t"), "a\tb", "a|b")},
		"rows in another order":      {header + "\n" + strings.Join(rows, "\n")},
		"two files":                  {text, text},
		"joined":                     {text + text},
	} {
		if diff := cmp.Diff(mustRead(t, time.UTC, text), mustRead(t, time.UTC, files...), protocmp.Transform()); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestDelimitersAndLineBreaksInText(t *testing.T) {
	jobs := mustRead(t, time.UTC, `Constraints|Start|JobName|JobID|User|End|NCPUS|State
a|b|1000|x|7|y|1|ann|1060|2|COMPLETED
|1000|two
lines|2|ann|1060|2|TIMEOUT
`)
	expect(t, jobs, "1 x|7|y COMPLETED [COMPLETED 1m0s unknown1:2:0:0]", "2 two\nlines TIMEOUT [TIMEOUT 1m0s unknown1:2:0:0]")
	if got := jobs[0].Job.Spec.Resources.Constraint; got != "a|b" {
		t.Errorf("the constraint is %q", got)
	}
}

func TestRowsOfOneID(t *testing.T) {
	expect(t, mustRead(t, time.UTC, `JobID|JobIDRaw|User|Submit|Start|End|AllocTRES|NodeList|State
1|1|ann|100|100|Unknown|cpu=1|n1|RUNNING
1|1|ann|100|100|160|cpu=1|n1|PREEMPTED
1|1|ann|160|200|320|cpu=3,gres/gpu:a100=1|n[1-2]|COMPLETED
1|1|ann|9000000|9000000|9000001|cpu=1|n1|BOOT_FAIL
2|2|ann|100|100|160|cpu=1|n1|REQUEUED
4_[1-3,9,1...|4|ann|100|130|130|cpu=1|None assigned|CANCELLED by 5
`),
		"1  COMPLETED [PREEMPTED 1m0s n1:1:0:0] [COMPLETED 2m0s n1:2:0:1 n2:1:0:0]", "1  NODE_FAIL [NODE_FAIL 1s n1:1:0:0]", "4  CANCELLED 4_1-3,9")
}

func TestTimeZones(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Stockholm")
	if err != nil {
		t.Fatal(err)
	}
	for row, want := range map[string]string{
		"2026-01-01T12:00:00|2026-01-01T13:00:00|":            "11:00 12:00",
		"2026-01-01T12:00:00-0500|2026-01-01T18:00:00Z|":      "17:00 18:00",
		"2026-03-29T01:30:00|2026-03-29T03:30:00|":            "00:30 01:30",
		"2026-10-25T02:50:00|2026-10-25T02:10:00|":            "00:50 01:10",
		"2026-10-25T02:10:00|2026-10-25T02:20:00|01:10:00":    "00:10 01:20",
		"2026-10-25T02:10:00|2026-10-25T03:10:00|01:00:00":    "01:10 02:10",
		"2026-07-01 12:00:00+02:00|2026-07-01 13:00:00|60:00": "10:00 11:00",
	} {
		a := mustRead(t, zone, "JobID|User|NCPUS|State|Start|End|Elapsed\n1|ann|1|COMPLETED|"+row)[0].Job.Attempts[0]
		if got := a.StartTime.AsTime().Format("15:04 ") + a.EndTime.AsTime().Format("15:04"); got != want {
			t.Errorf("%s is %s in UTC, not %s", row, got, want)
		}
	}
}

func TestMalformedDumpsAreRefusedWithThePlace(t *testing.T) {
	const header, good = "JobID|User|Start|End|AllocTRES|NodeList|JobName|State\n", "1|ann|100|160|cpu=1|n1|x|COMPLETED\n"
	for text, want := range map[string]string{
		"":                                 "dump is empty",
		good:                               "dump:1: this is not the header",
		"JobID    State\n":                 "dump:1: this is not the header",
		"JobID|State\n":                    "dump:1: the header lacks User, Start, End, AllocTRES",
		header + good + "garbage\n" + good: "dump:3: the row has 1 fields, and the header has 8",
		header + "1|ann|100|160|cpu=1|n1|x\n" + good:             "dump:2: the row has 7 fields",
		header + "1|ann|5|100|160|cpu=1|n1|x|COMPLETED":          "dump:2: the row has 9 fields",
		header + "x|ann|100|160|cpu=1|n1|x|COMPLETED":            `dump:2: JobID "x" is not a job's id`,
		header + "1|ann|noon|160|cpu=1|n1|x|COMPLETED":           `dump:2: Start "noon" is not a time`,
		header + "1|ann|100|160|cpu=-1|n1|x|COMPLETED":           "dump:2: AllocTRES \"cpu=-1\" has a value for cpu that is not a count",
		header + "1|ann|100|160|cpu=1|n[1|x|COMPLETED":           `dump:2: NodeList "n[1" is not a host list`,
		header + "1|ann|100|160|cpu=1|n1|x|COMPLE":               `dump:2: State "COMPLE" is not`,
		header + "1|ann|100|60|cpu=1|n1|x|COMPLETED":             "dump:2: its End is before its Start",
		header + "1|ann|100|Unknown|cpu=1|n1|x|COMPLETED":        "dump:2: the job is COMPLETED, but has no End",
		header + "1_2|ann|100|160|cpu=1|n1|x|COMPLETED":          "add JobIDRaw",
		header + good + "2.0||100|160|cpu=1|n1|x|COMPLETED":      "dump:3: the step's job, 2, has no row",
		header + "1||100|160|cpu=1|n1|x|COMPLETED":               "dump:2: job 1: it has no user",
		header + "1|ann|100|4000000000|cpu=1|n1|x|COMPLETED":     "dump:2: job 1: it ends in the future",
		header + "1|ann|100|160|gres/gpu=65|n1|x|COMPLETED":      `dump:2: job 1: node "n1" cannot have held`,
		header + good + strings.Repeat("x", longestRow+1) + "\n": "dump:3: the line is longer",
	} {
		if _, err := readAll(time.UTC, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q: %v, not %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readAll(time.UTC, text); err != nil && !strings.HasPrefix(err.Error(), "dump") {
			t.Errorf("the error names no place: %v", err)
		}
	})
}

func TestTwoArraysOfOneID(t *testing.T) {
	jobs := mustRead(t, time.UTC, `JobID|JobIDRaw|User|Start|End|AllocCPUS|State
5_1|5|ann|2026-01-02T10:00:00|2026-01-02T11:00:00|1|COMPLETED
5_0|6|ann|2026-01-02T10:00:00|2026-01-02T11:00:00|1|COMPLETED
5_7|5|ann|2026-06-02T10:00:00|2026-06-02T11:00:00|1|COMPLETED
`)
	var counts []uint32
	for _, past := range jobs {
		counts = append(counts, past.Job.Array.Count)
	}
	if !slices.Equal(counts, []uint32{2, 1, 2}) {
		t.Errorf("the jobs' arrays have %v tasks", counts)
	}
}

func TestBadRowsAreNamedTogether(t *testing.T) {
	_, err := readAll(time.UTC, "JobID|User|Start|End|AllocTRES|NodeList|JobName|State\n"+strings.Repeat("1|ann|100|Unknown|cpu=1|n1|x|COMPLETED\n", 30))
	if err == nil || strings.Count(err.Error(), "has no End") != mostProblems || !strings.Contains(err.Error(), "dump:21: the rest") {
		t.Errorf("the error is %v", err)
	}
}
