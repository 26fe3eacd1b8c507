package api_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/parts"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/history"
)

// sdk returns a Client that calls as a user.
func (c *controller) sdk(uid uint32) *client.Client {
	c.Helper()
	creds, err := auth.Load(c.settings.KeysDir())
	c.check(err)
	conn, err := grpc.NewClient("passthrough:///"+c.settings.Listen, grpc.WithTransportCredentials(credentials.NewTLS(creds.ClientTLS())))
	c.check(err)
	defer conn.Close()
	token, err := rpc.NewTokenServiceClient(conn).IssueToken(c.as(uid), new(rpc.IssueTokenRequest))
	c.check(err)
	sdk, err := client.New(client.WithPatience(patience), client.WithRemote(client.Remote{Addresses: token.Addresses, Authority: []byte(token.Authority), Token: token.Token}))
	c.check(err)
	c.Cleanup(func() { _ = sdk.Close() })
	return sdk
}

// cancel cancels a job of Alice's, or some of its tasks.
func (c *controller) cancel(id uint64, tasks ...*rpc.TaskRange) {
	c.Helper()
	_, err := c.CancelJobs(c.as(alice), &rpc.CancelJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id, Tasks: tasks}}}})
	c.check(err)
}

func (c *controller) awaitEmptyQueue() {
	c.await("an empty queue", func() bool {
		counts, err := c.CountJobs(c.as(root), new(rpc.CountJobsRequest))
		return err == nil && len(counts.Counts) == 0
	})
}

// A cluster of version 1 keeps all the ranges that are left in one record.
func TestAnArrayThatIsLargerThanAMessageIsListedAndWatched(t *testing.T) {
	const tasks, left = 4_000_000, 2_666_666
	c := startAt(t, 1, "max_array_size: 4000000")
	id := c.submit(alice, fmt.Sprintf("array {tasks {last: %d step: 1}}", tasks-1))
	c.cancel(id, &rpc.TaskRange{Last: tasks - 1, Step: 3})
	needsParts := fmt.Sprintf("job %d is larger than a message", id)
	_, err := c.ListJobs(c.as(bob), new(rpc.ListJobsRequest))
	c.refused(err, codes.ResourceExhausted, needsParts)
	_, err = c.GetJob(c.as(bob), &rpc.GetJobRequest{Job: &rpc.JobRef{Id: id}})
	c.refused(err, codes.ResourceExhausted, needsParts)
	before, err := c.ListJobs(parts.Accept(c.as(bob)), new(rpc.ListJobsRequest)) // with gRPC's default limit of 4 MiB
	c.check(err)
	if job := before.Jobs[0]; job.RestToken == "" || len(job.Array.Tasks) != limits.TaskRanges {
		t.Fatalf("a client of its own gets %d ranges and the token %q", len(job.Array.Tasks), job.RestToken)
	}

	sdk := c.sdk(bob)
	narrowed := &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id, Tasks: []*rpc.TaskRange{{First: 3, Last: tasks - 5, Step: 1}}}}}
	page, err := sdk.ListJobs(t.Context(), &rpc.ListJobsRequest{Filter: narrowed, Brief: true})
	c.check(err)
	if got := taskset.Count(page.Jobs[0].Array.Tasks); got != left-4 {
		t.Errorf("a listing has %d tasks", got)
	}

	_, err = c.HoldJobs(c.as(alice), &rpc.HoldJobsRequest{Filter: filterOf(id)})
	c.check(err)
	explained, err := sdk.ExplainJob(t.Context(), &rpc.ExplainJobRequest{Job: &rpc.JobRef{Id: id}})
	c.check(err)
	if got, words := taskset.Count(explained.Job.Array.Tasks), proto.Size(explained.Explanation); got != left || words > 1000 {
		t.Errorf("the job has %d tasks, and an explanation of %d bytes", got, words)
	}
	var events []uint32
	for event, err := range sdk.Events(t.Context(), &rpc.WatchRequest{Cursor: before.Cursor, StopAtEnd: true}) {
		c.check(err)
		events = append(events, taskset.Count(event.GetJob().GetTasks()))
	}
	if !slices.Equal(events, []uint32{left}) {
		t.Errorf("the events have %v tasks", events)
	}
}

func TestAPastJobThatIsLargerThanAMessageIsListed(t *testing.T) {
	c := start(t, "min_job_age: 0")
	ids := []uint64{c.finished(alice, ""), c.finished(alice, ""), c.finished(alice, "")}
	c.awaitEmptyQueue()

	// The second job gets a row such as the last release wrote.
	long := strings.Repeat("n", 1000)
	record := &fsm.ArchiveRecord{Job: &fsm.JobRecord{
		Id: ids[1], HistoryIndex: 2, State: rpc.JobState_JOB_STATE_COMPLETED, EndTime: time.Now().UnixNano(), Owner: new(rpc.User), Spec: new(rpc.JobSpec),
	}}
	for i := range uint32(10_000) {
		record.Job.Attempts = append(record.Job.Attempts, &rpc.Attempt{Number: i + 5, Detail: long})
	}
	for i := range uint32(17_000) {
		record.Steps = append(record.Steps, &rpc.Step{Attempt: 5 + i/100, Number: i % 100, Name: long})
	}
	row, err := proto.Marshal(record)
	c.check(err)
	c.stop()
	store, err := history.Open(t.Context(), filepath.Join(c.settings.DataDir, "history.db"))
	c.check(err)
	c.check(store.Add(t.Context(), func(yield func(*fsm.BackupPart, error) bool) {
		yield(&fsm.BackupPart{Item: &fsm.BackupPart_Archive{Archive: row}}, nil)
	}, store.Index()))
	c.check(store.Close())
	c.run()

	_, err = c.ListHistory(c.as(bob), &rpc.ListHistoryRequest{Filter: filterOf(ids[1]), Steps: true})
	c.refused(err, codes.ResourceExhausted, parts.Key)
	var listed []uint64
	for entry, err := range c.sdk(bob).History(t.Context(), &rpc.ListHistoryRequest{Steps: true}) {
		c.check(err)
		listed = append(listed, entry.Job.Id)
		got := &fsm.ArchiveRecord{Job: &fsm.JobRecord{Attempts: entry.Job.Attempts}, Steps: entry.Steps}
		if want := (&fsm.ArchiveRecord{Job: &fsm.JobRecord{Attempts: record.Job.Attempts}, Steps: record.Steps}); entry.Job.Id == ids[1] && !proto.Equal(got, want) {
			t.Errorf("the job has %d attempts and %d steps, or not its own", len(entry.Job.Attempts), len(entry.Steps))
		}
	}
	if !slices.Equal(listed, ids) {
		t.Errorf("the history has %v", listed)
	}
	for token, code := range map[string]codes.Code{"next": codes.InvalidArgument, "2.0.0.0.0.0": codes.InvalidArgument, "99.1.0.0.0.0": codes.NotFound} {
		_, err := c.GetJobRest(c.as(bob), &rpc.GetJobRestRequest{RestToken: token})
		c.refused(err, code, "")
	}
}

func TestAListingHasWhatJobsShareOnce(t *testing.T) {
	const tasks, argumentBytes, conditions = 40, 300_000, 2000
	c := start(t, "")
	submission := c.submission(fmt.Sprintf("array {tasks {last: %d step: 1}} dependencies {}", tasks-1))
	submission.Spec.Arguments = [][]byte{bytes.Repeat([]byte("s"), argumentBytes)}
	done, waiting := c.finished(alice, ""), c.submit(alice, "")
	for i := range uint64(conditions) {
		condition := &rpc.Dependency{Kind: rpc.DependencyKind_DEPENDENCY_KIND_AFTER_ANY, JobId: done + i%2*(waiting-done)}
		submission.Spec.Dependencies.Conditions = append(submission.Spec.Dependencies.Conditions, condition)
	}
	submitted, err := c.SubmitJob(c.as(alice), submission)
	c.check(err)
	for task := range uint32(tasks) {
		c.cancel(submitted.JobId, taskset.One(task)...)
	}
	filter := filterOf(submitted.JobId)

	expect := func(uid uint32, most int) {
		t.Helper()
		whole, err := c.GetJob(c.as(uid), &rpc.GetJobRequest{Job: filter.Jobs[0]})
		c.check(err)
		want := whole.Job.Spec
		if (len(want.Arguments) > 0) != (uid != bob) || want.Dependencies.Conditions[0].State != rpc.DependencyState_DEPENDENCY_STATE_MET {
			t.Errorf("uid %d sees %d arguments, and the condition {%v}", uid, len(want.Arguments), want.Dependencies.Conditions[0])
		}
		page, err := c.ListHistory(c.as(uid), &rpc.ListHistoryRequest{Filter: filter, ShareSpecs: true})
		c.check(err)
		brief, err := c.ListHistory(c.as(uid), &rpc.ListHistoryRequest{Filter: filter, Brief: true})
		c.check(err)
		if len(page.Jobs) != tasks || proto.Size(page) > most+tasks*300 || proto.Size(brief) > tasks*300 {
			t.Errorf("uid %d gets %d jobs in %d bytes, or briefly in %d", uid, len(page.Jobs), proto.Size(page), proto.Size(brief))
		}
		sdk := c.sdk(uid)
		for _, shares := range []bool{true, false} {
			for entry, err := range sdk.History(t.Context(), &rpc.ListHistoryRequest{Filter: filter, ShareSpecs: shares}) {
				if err != nil || !proto.Equal(entry.Job.Spec, want) {
					t.Fatalf("uid %d gets another spec from the history: %v", uid, err)
				}
			}
			for job, err := range sdk.Jobs(t.Context(), &rpc.ListJobsRequest{Filter: filter, ShareSpecs: shares}) {
				if err != nil || !proto.Equal(job.Spec, want) {
					t.Fatalf("uid %d gets another spec from the queue: %v", uid, err)
				}
			}
		}
	}
	for range 2 { // in the state, and then in the history
		expect(root, argumentBytes+10*conditions)
		expect(bob, 10*conditions)
		c.configure("min_job_age: 0")
		c.cancel(waiting)
		c.awaitEmptyQueue()
	}
}

func TestAnAnswerThatIsLargerThanAMessageComesInPages(t *testing.T) {
	const accounts, perCall = 9000, 1000
	c, long := start(t, ""), strings.Repeat("d", limits.Label)
	put := func(first, count int) {
		changes := &rpc.AccountChanges{Put: new(rpc.Accounts)}
		for i := range count {
			changes.Put.Accounts = append(changes.Put.Accounts, &rpc.Account{Name: fmt.Sprint("a", first+i), Description: long, Organization: long})
		}
		_, err := c.ChangeAccounts(c.as(root), &rpc.ChangeAccountsRequest{Changes: changes})
		c.check(err)
	}
	sdk := c.sdk(bob)
	before, err := sdk.GetAccounts(t.Context(), new(rpc.GetAccountsRequest))
	c.check(err)
	for first := 0; first < accounts; first += perCall {
		put(first, perCall)
		if first+perCall == 8000 { // They take between 15 and 16 MiB.
			whole, err := c.GetAccounts(c.as(bob), new(rpc.GetAccountsRequest), grpc.MaxCallRecvMsgSize(limits.Message))
			c.check(err)
			if whole.NextPageToken != "" || proto.Size(whole) < 15<<20 {
				t.Errorf("a client that joins no parts gets %d bytes, and the token %q", proto.Size(whole), whole.NextPageToken)
			}
		}
	}
	_, err = c.GetAccounts(c.as(bob), new(rpc.GetAccountsRequest))
	c.refused(err, codes.ResourceExhausted, parts.Key)
	all, err := sdk.GetAccounts(t.Context(), new(rpc.GetAccountsRequest))
	c.check(err)
	if got := all.Accounts; len(got.Accounts) != len(before.Accounts.Accounts)+accounts || len(got.Qos) != len(before.Accounts.Qos) || all.NextPageToken != "" {
		t.Errorf("there are %d accounts and %d qualities of service, and the token %q", len(got.Accounts), len(got.Qos), all.NextPageToken)
	}
	_, err = c.GetAccounts(c.as(bob), &rpc.GetAccountsRequest{PageToken: fmt.Sprint("5.", before.Revision)})
	c.refused(err, codes.Aborted, "have changed")
}

func TestAUserWhoFillsTheHistoryIsRefused(t *testing.T) {
	c := start(t, "daily_history_per_user: 1M")
	var err error
	large, waiting, long := 0, c.submit(alice, ""), c.submit(alice, fmt.Sprintf("arguments: '%2000d'", 1))
	c.await("a refusal", func() bool {
		submission := c.submission("")
		submission.Spec.Arguments = [][]byte{fmt.Append(bytes.Repeat([]byte("x"), 600_000), large)}
		var submitted *rpc.SubmitJobResponse
		submitted, err = c.SubmitJob(c.as(alice), submission)
		if err != nil {
			return true
		}
		large++
		c.cancel(submitted.JobId)
		c.await("the history", func() bool {
			status, err := c.GetStatus(c.as(root), new(rpc.GetStatusRequest))
			return err == nil && status.Controllers[0].HistoryLag == 0
		})
		return false
	})
	c.refused(err, codes.FailedPrecondition, "alice have added 1 MiB to the history today, and daily_history_per_user allows 1 MiB")
	if large < 2 || large > 3 { // The count begins again at midnight.
		t.Errorf("%d jobs were admitted", large)
	}
	c.refused(c.update(alice, waiting, fmt.Sprintf("arguments: '%2000d'", 1), "arguments"), codes.FailedPrecondition, "daily_history_per_user")
	c.refused(c.update(alice, long, "name: 'small'", "name"), codes.FailedPrecondition, "daily_history_per_user")
	c.check(c.update(alice, waiting, "name: 'small'", "name"))
	c.submit(bob, "")
	c.configure("daily_history_per_user: 2M")
	c.submit(alice, "")
}
