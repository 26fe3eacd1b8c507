package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// submitMany submits copies of one job in one call.
func submitMany(t testing.TB, sdk *client.Client, job *rpc.SubmitJobRequest, copies int) {
	t.Helper()
	answer, err := sdk.SubmitJobs(t.Context(), &rpc.SubmitJobsRequest{Jobs: slices.Repeat([]*rpc.SubmitJobRequest{job}, copies)})
	if err != nil {
		t.Fatal(err)
	}
	for _, submission := range answer.Submissions {
		if submission.Failure != nil {
			t.Fatal(submission.Failure)
		}
	}
}

// watcher collects events until so many jobs have finished.
type watcher struct {
	events   []*rpc.Event
	finished atomic.Int64
}

func (w *watcher) collect(ctx context.Context, t *testing.T, sdk *client.Client, jobs int64) {
	for event, err := range sdk.Events(ctx, &rpc.WatchRequest{FromOldest: true}) {
		if err != nil {
			t.Errorf("after %d events: %v", len(w.events), err)
			return
		}
		w.events = append(w.events, event)
		if event.GetJob().GetKind() == rpc.JobEventKind_JOB_EVENT_KIND_FINISHED && w.finished.Add(1) == jobs {
			return
		}
	}
}

func TestWatchersSeeEachEventOnceAndInOrderThroughThreeLeaderKills(t *testing.T) {
	t.Parallel()
	const kills, jobs, batch = 3, 1000, 250
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 2, CPUs: 16})
	var local, remote watcher
	var watching sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer watching.Wait()
	defer stop()
	outside := c.ConnectWith(c.Token(&rpc.IssueTokenRequest{ReadOnly: true}))
	watching.Go(func() { local.collect(ctx, t, c.Client, jobs) })
	watching.Go(func() { remote.collect(ctx, t, outside, jobs) })

	job := c.Request("true")
	job.Spec.Stdout = []byte("/dev/null")
	for round := range kills {
		submitMany(t, c.Client, job, batch)
		harness.Await(t, "this batch to be under way", func() bool { return local.finished.Load() > int64(round*batch) })
		killed := c.Dev("kill", "leader")
		c.AwaitLeader(killed)
		c.Dev("start", killed)
	}
	submitMany(t, c.Client, job, batch)
	for goal := int64(batch); goal <= jobs; goal += batch {
		harness.Await(t, fmt.Sprint("the ends of ", goal, " jobs"), func() bool { return min(local.finished.Load(), remote.finished.Load()) >= goal })
	}
	watching.Wait()

	if diff := cmp.Diff(local.events, remote.events, protocmp.Transform()); diff != "" {
		t.Errorf("-by the socket +by a token:\n%.4000s", diff)
	}
	// Each job keeps a record of its own life, which does not pass through the watch.
	seen, recorded := map[uint64][]string{}, map[uint64][]string{}
	for _, event := range local.events {
		if change := event.GetJob(); change != nil {
			seen[change.JobId] = append(seen[change.JobId], fmt.Sprint(change.Kind, event.Time.AsTime()))
		}
	}
	for _, job := range c.Jobs() {
		for _, event := range job.Events {
			recorded[job.Id] = append(recorded[job.Id], fmt.Sprint(event.Kind, event.Time.AsTime()))
		}
	}
	if diff := cmp.Diff(recorded, seen); diff != "" || len(seen) != jobs {
		t.Errorf("the watcher saw %d jobs; -recorded +seen:\n%.4000s", len(seen), diff)
	}
}

func TestAWatcherThatFallsBehindIsToldAndHoldsNothingUp(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	stalled, err := c.Connect("ctl1").Watch(t.Context(), new(rpc.WatchRequest))
	if err != nil {
		t.Fatal(err)
	}
	first, err := stalled.Recv()
	if err != nil {
		t.Fatal(err)
	}

	// These are more events than the cluster keeps, and the stream is not read meanwhile.
	job := c.Request("true")
	job.Spec.BeginTime = timestamppb.New(time.Now().Add(time.Hour))
	submitMany(t, c.Client, job, 1000)
	all := &rpc.JobFilter{Names: []string{job.Spec.Name}}
	for range 50 {
		_, holdErr := c.Client.HoldJobs(t.Context(), &rpc.HoldJobsRequest{Filter: all})
		_, releaseErr := c.Client.ReleaseJobs(t.Context(), &rpc.ReleaseJobsRequest{Filter: all})
		if err := errors.Join(holdErr, releaseErr); err != nil {
			t.Fatal(err)
		}
	}
	c.Submit("--wait", "--wrap", "true")

	for _, err = range c.Client.Events(t.Context(), &rpc.WatchRequest{Cursor: first.Cursor}) {
		break
	}
	if status.Code(err) != codes.OutOfRange || rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_CURSOR_EXPIRED {
		t.Errorf("a watch from the first cursor got %v", err)
	}
	c.Try("quorate", "events", "--after", first.Cursor).Refused(t, "no longer kept")
}

func TestEventsPrintsOneObjectALineAndGoesOnFromACursor(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	id := fmt.Sprint(c.Submit("--hold", "--job-name", "red\x1b[31m", "--wrap", "exit 3"))
	follower := json.NewDecoder(c.Background("quorate", "events", "--follow", "--json", "--job", id))
	c.Run("scontrol", "release", id)

	var event struct {
		Cursor string
		Job    struct {
			Kind     string
			ExitCode int `json:"exit_code"`
		}
	}
	cursors := map[string]string{}
	for event.Job.Kind != "finished" {
		if err := follower.Decode(&event); err != nil {
			t.Fatal(err)
		}
		cursors[event.Job.Kind] = event.Cursor
	}
	if event.Job.ExitCode != 3 {
		t.Errorf("the last event is %+v", event)
	}
	if lines := c.Run("quorate", "events", "--json", "--job", id); strings.Count(lines, "\n")+1 != len(cursors) {
		t.Errorf("the events %v came as:\n%s", cursors, lines)
	}
	rest := c.Run("quorate", "events", "--job", id, "--after", cursors["started"])
	if !strings.Contains(rest, "is FAILED: finished") || strings.ContainsAny(rest, "\n\x1b") {
		t.Errorf("after its start came %q", rest)
	}

	c.Run("scontrol", "update", "nodename=node1", "state=drain", "reason=new fan")
	harness.ExpectText(t, c.Run("quorate", "events", "--after", event.Cursor), "node node1 is responding, and drained", "new fan")
	c.Try("quorate", "events", "--after", "yesterday").Refused(t, "not a cursor")
	c.Try("quorate", "events", "--user", "no-such-user").Refused(t, "there is no user no-such-user")
}
