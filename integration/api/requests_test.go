package api

import (
	"context"
	"fmt"
	"os/user"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
)

func TestAnInvalidRequestIsRefusedByTheNameOfItsField(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	ctx, sdk := t.Context(), c.ConnectWith(c.Token(new(rpc.IssueTokenRequest)))
	submit := func(spoil func(*rpc.SubmitJobRequest)) error {
		request := c.Request("true")
		spoil(request)
		return harness.ErrorOf(sdk.SubmitJob(ctx, request))
	}
	for field, err := range map[string]error{
		"spec":                      submit(func(r *rpc.SubmitJobRequest) { r.Spec = nil }),
		"spec.work_dir":             submit(func(r *rpc.SubmitJobRequest) { r.Spec.WorkDir = []byte("relative") }),
		"spec.partitions":           submit(func(r *rpc.SubmitJobRequest) { r.Spec.Partitions = []string{"nope"} }),
		"spec.open_mode":            submit(func(r *rpc.SubmitJobRequest) { r.Spec.OpenMode = 99 }),
		"spec.resources.time_limit": submit(func(r *rpc.SubmitJobRequest) { r.Spec.Resources.TimeLimit = durationpb.New(-time.Hour) }),
		"script":                    submit(func(r *rpc.SubmitJobRequest) { r.Script = []byte("true") }),
		"environment":               submit(func(r *rpc.SubmitJobRequest) { r.Environment = [][]byte{[]byte("PATH")} }),
		"page_token":                harness.ErrorOf(sdk.ListJobs(ctx, &rpc.ListJobsRequest{PageToken: "next"})),
		"filter.nodes":              harness.ErrorOf(sdk.ListJobs(ctx, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Nodes: "node[1-"}})),
		"filter.states":             harness.ErrorOf(sdk.ListJobs(ctx, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{States: []rpc.JobState{99}}})),
		"filter":                    harness.ErrorOf(sdk.CancelJobs(ctx, new(rpc.CancelJobsRequest))),
		"job":                       harness.ErrorOf(sdk.GetJob(ctx, new(rpc.GetJobRequest))),
		"reason":                    harness.ErrorOf(sdk.UpdateNodes(ctx, &rpc.UpdateNodesRequest{Nodes: "node1", Action: rpc.NodeAction_NODE_ACTION_DRAIN})),
		"lifetime":                  harness.ErrorOf(c.Client.IssueToken(ctx, &rpc.IssueTokenRequest{Lifetime: durationpb.New(2 * limits.TokenLifetime)})),
	} {
		namesField := func(detail any) bool {
			standard, ok := detail.(*errdetails.BadRequest)
			return ok && standard.FieldViolations[0].Field == field
		}
		if status.Code(err) != codes.InvalidArgument || rpc.FailureOf(err).GetField() != field || !slices.ContainsFunc(status.Convert(err).Details(), namesField) {
			t.Errorf("a bad %s got %v, which blames %q", field, err, rpc.FailureOf(err).GetField())
		}
	}

	for what, err := range map[string]error{
		"script":  submit(func(r *rpc.SubmitJobRequest) { r.Script = append(r.Script, make([]byte, limits.Script)...) }),
		"message": submit(func(r *rpc.SubmitJobRequest) { r.Script = append(r.Script, make([]byte, limits.Message)...) }),
		"batch":   harness.ErrorOf(sdk.SubmitJobs(ctx, &rpc.SubmitJobsRequest{Jobs: slices.Repeat([]*rpc.SubmitJobRequest{{}}, limits.Batch+1)})),
	} {
		if status.Code(err) != codes.ResourceExhausted {
			t.Errorf("an oversized %s got %v", what, err)
		}
	}
	err := c.Client.Connection().Invoke(ctx, rpc.JobService_ListJobs_FullMethodName, notUTF8(), new(rpc.ListJobsResponse))
	if status.Code(err) != codes.InvalidArgument {
		t.Errorf("a string that is not UTF-8 got %v", err)
	}
	if jobs := c.Jobs(); len(jobs) != 0 {
		t.Errorf("refused submissions left %v", jobs)
	}
}

// notUTF8 is a ListJobsRequest that Go's own types would not encode.
func notUTF8() proto.Message {
	request := new(rpc.ListJobsRequest).ProtoReflect()
	tag := protowire.AppendTag(nil, request.Descriptor().Fields().ByName("page_token").Number(), protowire.BytesType)
	request.SetUnknown(protowire.AppendString(tag, "\xff"))
	return request.Interface()
}

func TestABatchQueuesItsGoodJobsOnceAndListsComeInPages(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	good := c.Request("true")
	good.Hold = true
	batch := &rpc.SubmitJobsRequest{RequestId: "batch", Jobs: []*rpc.SubmitJobRequest{good, {Script: good.Script}, good, good}}
	for range 2 {
		answer, err := c.Client.SubmitJobs(t.Context(), batch)
		if s := answer.GetSubmissions(); len(s) != 4 || s[1].Failure.GetField() != "spec" || s[0].JobId != 1 || s[3].JobId != 3 {
			t.Fatalf("SubmitJobs gave %v, %v", answer, err)
		}
	}
	if page, err := c.Client.ListJobs(t.Context(), &rpc.ListJobsRequest{PageSize: 2}); len(page.GetJobs()) != 2 || page.NextPageToken == "" {
		t.Errorf("the first page is %v, %v", page, err)
	}
	var ids []uint64
	for job := range c.Client.Jobs(t.Context(), &rpc.ListJobsRequest{PageSize: 2}) {
		ids = append(ids, job.GetId())
	}
	if !slices.Equal(ids, []uint64{1, 2, 3}) {
		t.Errorf("the pages hold jobs %v", ids)
	}
}

func TestATokenWorksUntilItExpiresOrIsRevoked(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	const outside = `export QUORATE_SOCKET=/nonexistent; . ./token.env; `
	c.Shell("quorate token --env > token.env").Succeeded(t)
	c.Shell(outside + `sbatch --wait -o out --wrap 'echo "[$QUORATE_TOKEN]"' && sinfo && quorate status`).Succeeded(t)
	if got := c.ReadFile("out"); got != "[]" {
		t.Errorf("the job saw the token %s", got)
	}
	c.Shell(outside+"quorate token").Refused(t, "only to users on a controller or login host")

	ctx, conn := harness.DialWithToken(t, c.Token(new(rpc.IssueTokenRequest)))
	watch, err := rpc.NewEventServiceClient(conn).Watch(ctx, new(rpc.WatchRequest))
	if err == nil {
		_, err = watch.Recv()
	}
	if err != nil {
		t.Fatal(err)
	}
	held, waited := c.Submit("--hold", "--wrap", "true"), make(chan error, 1)
	go func() {
		waited <- harness.ErrorOf(rpc.NewJobServiceClient(conn).WaitJob(ctx, &rpc.WaitJobRequest{JobId: held}))
	}()
	c.Shell(outside + "squeue").Succeeded(t) // by when the wait is all but surely open
	c.Run("quorate", "token", "revoke")
	harness.Await(t, "the open wait to end", func() bool { return len(waited) > 0 })
	if err := <-waited; status.Code(err) != codes.Unauthenticated {
		t.Errorf("the wait ended with %v", err)
	}
	c.Shell(outside+"squeue").Refused(t, "revoked")
	harness.Await(t, "the open watch to end", func() bool { err = harness.ErrorOf(watch.Recv()); return err != nil })
	if status.Code(err) != codes.Unauthenticated {
		t.Errorf("the watch ended with %v", err)
	}

	c.Shell("quorate token --env --read-only > token.env; " + outside + "squeue").Succeeded(t)
	c.Shell(outside+"sbatch --wrap true").Refused(t, "read-only")

	brief := c.ConnectWith(c.Token(&rpc.IssueTokenRequest{Lifetime: durationpb.New(time.Second)}))
	harness.Await(t, "the token to expire", func() bool {
		err = harness.ErrorOf(brief.GetCaller(t.Context(), new(rpc.GetCallerRequest)))
		return err != nil
	})
	if status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), "expired") {
		t.Errorf("an expired token got %v", err)
	}
}

// anotherUser names an account that Linux hosts have, and that is not the one running the tests.
func anotherUser() string {
	if self, err := user.Current(); err == nil && self.Username == "nobody" {
		return "daemon"
	}
	return "nobody"
}

func TestOneUsersLoopIsLimitedAndNobodyElses(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	loop, conn := harness.DialWithToken(t, c.Token(&rpc.IssueTokenRequest{User: anotherUser()}))
	other := auth.WithToken(t.Context(), c.Token(new(rpc.IssueTokenRequest)).Token)
	c.Run("quorate", "config", "apply", c.WriteFile("slow.yaml", "rate_limit: {reads: 2}"))

	list := func(ctx context.Context) error {
		return harness.ErrorOf(rpc.NewJobServiceClient(conn).ListJobs(ctx, new(rpc.ListJobsRequest)))
	}
	var err error
	harness.Await(t, "the loop to be refused", func() bool { err = list(loop); return err != nil })
	if status.Code(err) != codes.ResourceExhausted || rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_TOO_FREQUENT {
		t.Errorf("the loop got %v", err)
	}
	if err := list(other); err != nil {
		t.Errorf("another user got %v", err)
	}
	c.Shell("for i in 1 2 3 4 5 6; do squeue || exit; done").Succeeded(t) // commands wait their turn
}

// The command line holds the script of sbatch --wrap, the values of --export, and the script's arguments.
func TestOnlyWhoMayReadAScriptSeesTheCommandLine(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	id := c.Submit("--wait", "--export=KEY=s3cret", "--wrap", "true s3cret")
	c.Submit("--hold", c.WriteFile("script", "#!/bin/sh\n"), "s3cret")
	ref := &rpc.JobRef{Id: id}
	for who, request := range map[string]*rpc.IssueTokenRequest{"owner": {}, "read-only token": {ReadOnly: true}, "other user": {User: anotherUser()}} {
		ctx, sdk := t.Context(), c.ConnectWith(c.Token(request))
		check := func(answer fmt.Stringer, err error) {
			t.Helper()
			if shown := strings.Contains(answer.String(), "s3cret"); err != nil || shown != (who == "owner") {
				t.Errorf("the %s got the %T %v, %v", who, answer, answer, err)
			}
		}
		check(sdk.ListJobs(ctx, new(rpc.ListJobsRequest)))
		check(sdk.GetJob(ctx, &rpc.GetJobRequest{Job: ref}))
		check(sdk.ExplainJob(ctx, &rpc.ExplainJobRequest{Job: ref}))
		check(sdk.WaitJob(ctx, &rpc.WaitJobRequest{JobId: id, UntilStarted: true}))
		check(sdk.ListHistory(ctx, new(rpc.ListHistoryRequest)))
	}
}
