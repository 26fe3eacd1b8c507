package sim

import (
	"bytes"
	"compress/gzip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

func row(submit, run, cpus, limit int) string {
	return fmt.Sprintf("1 %d -1 %d %d -1 -1 %d %d -1 1 7 1 -1 1 -1 -1 -1\n", submit, run, cpus, cpus, limit)
}

// Of four CPUs, the first job takes three and the second needs all. The last two compete for the gap,
// which holds only one of them.
var smallTrace = "; MaxProcs: 4\n" + row(0, 100, 3, 100) + row(10, 100, 4, 100) + row(20, 80, 1, 80) + row(20, 30, 1, 30)

func read(t *testing.T, text string) *Trace {
	t.Helper()
	trace, err := Read(strings.NewReader(text), Machine{})
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func replayUnder(t *testing.T, trace *Trace, document string) *Result {
	t.Helper()
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	result, err := Replay(t.Context(), trace, parsed, func() {})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestPoliciesOnASmallTrace(t *testing.T) {
	// The waits are 0, 90, 0 and 180 s under easy; 0, 90, 180 and 0 s under sjbf; and under responsive,
	// where the third job also overtakes the second, 0, 120, 30 and 0 s.
	want := map[string]string{
		"easy":       "wait 1m7.5s, at most 3m0s, slowdown 2.725, use 0.880",
		"sjbf":       "wait 1m7.5s, at most 3m0s, slowdown 1.788, use 0.723",
		"responsive": "wait 37.5s, at most 2m0s, slowdown 1.394, use 0.880",
	}
	got := map[string]string{}
	for _, policy := range Policies() {
		r := replayUnder(t, read(t, smallTrace), policy.Document)
		got[policy.Name] = fmt.Sprintf("wait %v, at most %v, slowdown %.3f, use %.3f", r.MeanWait(), r.MaxWait, r.MeanBoundedSlowdown()+1e-9, r.Utilization)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestATraceReadsTheSameHoweverItWasSaved(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if _, err := io.WriteString(zipper, smallTrace); errors.Join(err, zipper.Close()) != nil {
		t.Fatal("cannot compress")
	}
	for name, text := range map[string]string{
		"gzip": zipped.String(), "BOM": "\ufeff" + smallTrace, "CRLF": strings.ReplaceAll(smallTrace, "\n", "\r\n\r\n"),
		"CR": strings.ReplaceAll(smallTrace, "\n", "\r"), "accents": "; Umeå, Ume\xe5\n" + smallTrace,
		"tabs": strings.ReplaceAll(smallTrace, " ", "\t"), "upper case": strings.ToUpper(smallTrace), "no last newline": strings.TrimSpace(smallTrace),
	} {
		if diff := cmp.Diff(read(t, smallTrace).jobs, read(t, text).jobs, cmp.AllowUnexported(job{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestRowsAreDroppedOrRefused(t *testing.T) {
	trace := read(t, smallTrace+row(-1, 1, 1, 1)+row(0, 0, 1, 1)+row(0, 1, -1, 1)+row(0, 1, 1, -1)+row(0, 1, 5, 1)+row(30, 900, 1, 60))
	if trace.Dropped != 5 || trace.Jobs() != 5 || trace.jobs[4].run != 60*second {
		t.Errorf("%d rows were dropped, and these kept: %+v", trace.Dropped, trace.jobs)
	}
	for text, want := range map[string]string{
		smallTrace + "1 2 3\n":                         "line 6: a row needs 18 fields",
		strings.Replace(smallTrace, " 80 ", " 8o ", 1): `line 4: field 4 is "8o"`,
		smallTrace + row(math.MaxInt64, 1, 1, 1):       "line 6: field 2",
		row(0, 1, 1, 1):                                "--cpus",
		"; MaxProcs: 4\n":                              "no rows",
	} {
		if _, err := Read(strings.NewReader(text), Machine{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, not %q", err, want)
		}
	}
}

func TestJobsThatAConfigurationRefusesAreCounted(t *testing.T) {
	r := replayUnder(t, read(t, smallTrace), "partitions: [{name: short, max_time: 90s}]")
	if r.Jobs != 2 || r.Refused != 2 || !strings.Contains(r.Refusal, "partition short allows at most") {
		t.Errorf("%d jobs ran, and %d were refused: %s", r.Jobs, r.Refused, r.Refusal)
	}
}

func TestSubmitRulesDoNotApplyAgain(t *testing.T) {
	trace := read(t, "; MaxProcs: 4\n"+row(0, 60, 4, 60))
	result := replayUnder(t, trace, `submit_rules: [{when: 'cpus > 2 && !("big" in groups)', reject: only for group big}]`)
	if result.Refused != 0 {
		t.Errorf("the job is refused: %s", result.Refusal)
	}
}

func TestAReplayWaitsForNoProgramOfTheController(t *testing.T) {
	trace := read(t, "; MaxProcs: 64\n"+strings.Repeat(row(0, 60, 1, 60), 64))
	with, without := replayUnder(t, trace, "{controller_prolog: /before, controller_epilog: /after}"), replayUnder(t, trace, "")
	if !reflect.DeepEqual(with, without) {
		t.Errorf("the result is %+v, not %+v", with, without)
	}
}

func TestPlotIsWellFormedWhateverASeriesIsCalled(t *testing.T) {
	const name = `<a & "b">`
	var svg bytes.Buffer
	if err := Plot(&svg, []Series{{name, replayUnder(t, read(t, smallTrace), "")}}); err != nil {
		t.Fatal(err)
	}
	var picture struct {
		Texts []string   `xml:"text"`
		Lines []struct{} `xml:"polyline"`
	}
	if err := xml.Unmarshal(svg.Bytes(), &picture); err != nil || len(picture.Lines) != 2 || !strings.HasPrefix(picture.Texts[0], name) {
		t.Errorf("got %+v, %v", picture, err)
	}
}

// Two accounts' jobs ran one after the other on a node of two CPUs, in a partition of whole nodes.
func TestHistoryIsReplayedBesideWhatHappened(t *testing.T) {
	const began, hour = 1_900_000_000 * second, int64(time.Hour)
	ran := func(account string, start int64) *rpc.Job {
		return &rpc.Job{
			State: rpc.JobState_JOB_STATE_COMPLETED, Owner: &rpc.User{Name: "ann"}, SubmitTime: fsm.Timestamp(began),
			Spec: &rpc.JobSpec{Account: account, Qos: accounts.NormalQos, Partitions: []string{"whole"}, Resources: new(rpc.Resources)},
			Attempts: []*rpc.Attempt{{
				StartTime: fsm.Timestamp(start), EndTime: fsm.Timestamp(start + hour), Allocations: []*rpc.Allocation{{Node: "n1", Cpus: 2}},
			}},
		}
	}
	history := History{
		Jobs:  []*rpc.Job{ran("bio", began), ran("hep", began+hour), {State: rpc.JobState_JOB_STATE_CANCELLED}},
		Nodes: []*rpc.Node{{Name: "n1", Agent: new(rpc.AgentInfo), Hardware: &rpc.Hardware{Cpus: 2, MemoryMb: 1024}}},
	}
	trace, actual, err := history.Trace()
	if err != nil {
		t.Fatal(err)
	}
	describe := func(r *Result) string {
		return fmt.Sprintf("bio %v, hep %v, use %.2f of %v", r.Accounts["bio"].MeanWait(), r.Accounts["hep"].MeanWait(), r.Utilization, r.Length)
	}
	got := []string{describe(actual), describe(replayUnder(t, trace, "partitions: [{name: whole, exclusive: true}]")), describe(replayUnder(t, trace, ""))}
	want := []string{"bio 0s, hep 1h0m0s, use 1.00 of 2h0m0s", "bio 0s, hep 1h0m0s, use 1.00 of 2h0m0s", "bio 0s, hep 0s, use 1.00 of 1h0m0s"}
	if diff := cmp.Diff(want, got); diff != "" || trace.Dropped != 1 {
		t.Errorf("%d dropped; %s", trace.Dropped, diff)
	}
}
