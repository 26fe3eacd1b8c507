package api

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

func TestEveryInputPastALimitIsRefusedAndHarmsNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	running := c.Submit("--wrap", harness.Gate("job"))
	c.AwaitGate("job")
	const tasks = 1_000_000
	for range limits.JobsPerUser/tasks - 1 {
		c.Submit("--hold", fmt.Sprint("--array=1-", tasks), "--wrap", "true")
	}
	queued, document := len(c.Jobs()), c.Run("quorate", "config", "get")

	sendOversizedCommands(t, c)
	sendOversizedRequests(t, c)

	for _, daemon := range []string{"ctl1", "login", "node1"} {
		if !harness.Running(c.PID(daemon)) {
			t.Errorf("%s has stopped", daemon)
		}
	}
	if jobs, now := c.Jobs(), c.Run("quorate", "config", "get"); len(jobs) != queued || now != document {
		t.Errorf("there are %d jobs in place of %d, and the document is %.200q", len(jobs), queued, now)
	}
	c.Open("job")
	c.AwaitOneRun(running, "COMPLETED")
	c.Submit("--wait", "--wrap", "true")
}

func nested(depth int) string { return strings.Repeat("(", depth) + "a" + strings.Repeat(")", depth) }

// endlessTrace returns a small file that decompresses to good rows of twice the limit.
func endlessTrace(t *testing.T) string {
	t.Helper()
	const row = "1 0 0 10 1 -1 -1 1 10 -1 1 1 1 1 1 1 -1 -1\n"
	var member bytes.Buffer
	zip := gzip.NewWriter(&member)
	_, err := zip.Write(bytes.Repeat([]byte(row), 1<<20/len(row)))
	if err := errors.Join(err, zip.Close()); err != nil {
		t.Fatal(err)
	}
	return strings.Repeat(member.String(), 2*limits.Trace>>20)
}

func sendOversizedCommands(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for name, option := range map[string]string{
		"environment":  "--export=A=" + strings.Repeat("x", limits.Environment),
		"options":      "--output=" + strings.Repeat("x", limits.Spec),
		"dependencies": "--dependency=afterok" + strings.Repeat(":1", limits.Dependencies+1),
	} {
		c.WriteFile(name, "#!/bin/sh\n#SBATCH "+option+"\n")
	}
	c.WriteFile("trace.gz", endlessTrace(t))
	c.WriteFile("part.conf", "#"+strings.Repeat(" ", 1<<20))
	c.WriteFile("large.conf", strings.Repeat("Include part.conf\n", limits.Import>>20+1))
	c.WriteFile("empty.conf", "")
	c.WriteFile("many.conf", strings.Repeat("Include empty.conf\n", limits.ImportFiles))
	c.WriteFile("node.yaml", "nodes: [{names: node1, cpus: 65537}]")
	c.WriteFile("hosts.yaml", "nodes: [{names: 'n[1-99999]x[1-99999]'}]")

	const job = "sbatch --wrap true "
	for line, said := range map[string]string{
		"sbatch /dev/zero":    "larger than 4 MiB",
		"sbatch < /dev/zero":  "larger than 4 MiB",
		"sbatch environment":  "larger than 2 MiB",
		"sbatch options":      "larger than 1 MiB",
		"sbatch dependencies": "at most 10000 dependencies",

		job + "--job-name=" + strings.Repeat("x", limits.Label+1):                                 "1024 bytes",
		job + "--dependency=aftercorr" + strings.Repeat(":2", limits.CorrespondingDependencies+1): "at most 64",
		job + "--constraint='" + nested(limits.ConstraintDepth+1) + "'":                           "32 deep",

		job + "--array=0-4000000000":              "4000000",
		job + "--array=1000001":                   "max_array_size",
		job + "--array=1-1000000":                 "any one user is 5000000",
		job + "--nodelist='n[1-99999]x[1-99999]'": "more than 100000 names",
		job + "--exclude='n[1-999999999999]'":     "more than 100000 names",
		job + "--nodefile=/dev/zero":              "larger than 4 MiB",
		job + "--ntasks=16777217":                 "16777216",
		job + "--time=20000-0":                    "time",
		job + "--begin=2300-01-01":                "2200",

		"srun --nodelist='n[1-999999999999]' true":    "more than 100000 names",
		"scontrol show hostnames 'n[1-999999999999]'": "more than 100000 names",
		"squeue --user=$(seq -s, 1001)":               "at most 1000 users",
		"sacctmgr -i load /dev/zero":                  "larger than 16 MiB",
		"quorate config apply /dev/zero":              "larger than 4 MiB",
		"quorate config apply node.yaml":              "65536",
		"quorate config apply hosts.yaml":             "more than 100000 names",
		"quorate import /dev/zero":                    "larger than 4 MiB",
		"quorate import large.conf":                   "16 MiB or 1000 files",
		"quorate import many.conf":                    "16 MiB or 1000 files",
		"quorate simulate --cpus 4 trace.gz":          "larger than 256 MiB",
		"quorate simulate --cpus 4 /dev/zero":         "larger than 256 MiB",
		"cat /dev/zero | quorate simulate /dev/stdin": "line 1",
		"quorate token --lifetime 8d":                 "from 1s to 7d",
	} {
		// The cap, in KiB, is on data, since Go reserves far more address space than it uses.
		memoryCap := "ulimit -d 262144 && "
		if harness.Race() {
			memoryCap = ""
		}
		got := c.Shell(memoryCap + line)
		if got.Code <= 0 || !strings.Contains(got.Stderr, said) || len(got.Stderr) > 1000 {
			t.Errorf("%.80s: want a short refusal that says %q; got exit status %d and %.1000s", line, said, got.Code, got.Stderr)
		}
	}
}

func sendOversizedRequests(t *testing.T, c *harness.Cluster) {
	t.Helper()
	refused := func(code codes.Code, said, method string, request proto.Message) {
		t.Helper()
		err := c.Client.Connection().Invoke(t.Context(), method, request, new(emptypb.Empty))
		if status.Code(err) != code || !strings.Contains(err.Error(), said) {
			t.Errorf("%s: want %v that says %q; got %.500v", method, code, said, err)
		}
	}
	type job = rpc.SubmitJobRequest
	submit := func(code codes.Code, said string, spoil func(*job)) {
		t.Helper()
		request := c.Request("true")
		spoil(request)
		refused(code, said, rpc.JobService_SubmitJob_FullMethodName, request)
	}
	after := func(kind rpc.DependencyKind, count int) *rpc.Dependencies {
		return &rpc.Dependencies{Conditions: slices.Repeat([]*rpc.Dependency{{Kind: kind, JobId: 2}}, count)}
	}
	array := func(last uint32) *rpc.ArraySpec {
		return &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{First: 1, Last: last}}}
	}
	text := func(size int) string { return strings.Repeat("x", size) }
	const large, invalid = codes.ResourceExhausted, codes.InvalidArgument

	submit(large, "larger than max", func(r *job) { r.Script = []byte(text(limits.Message)) })
	submit(large, "the script", func(r *job) { r.Script = []byte("#!" + text(limits.Script)) })
	submit(large, "the environment", func(r *job) { r.Environment = [][]byte{[]byte("A=" + text(limits.Environment))} })
	submit(large, "options and arguments", func(r *job) { r.Spec.Arguments = [][]byte{[]byte(text(limits.Spec))} })
	submit(large, "spec.comment", func(r *job) { r.Spec.Comment = text(limits.Label + 1) })
	submit(large, "the request id", func(r *job) { r.RequestId = text(limits.RequestID + 1) })
	submit(large, "10000 dependencies", func(r *job) {
		r.Spec.Dependencies = after(rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK, limits.Dependencies+1)
	})
	submit(large, "64 dependencies", func(r *job) {
		r.Spec.Dependencies = after(rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING, limits.CorrespondingDependencies+1)
	})
	submit(invalid, "max_array_size", func(r *job) { r.Spec.Array = array(4_000_000_000) })
	submit(invalid, "100000 names", func(r *job) { r.Spec.Resources.RequiredNodes = "n[1-99999]x[1-99999]" })
	submit(invalid, "32 deep", func(r *job) { r.Spec.Resources.Constraint = nested(limits.ConstraintDepth + 1) })
	submit(invalid, "16777216", func(r *job) { r.Spec.Resources.Tasks = limits.Count + 1 })
	submit(invalid, "time_limit must", func(r *job) { r.Spec.Resources.TimeLimit = durationpb.New(limits.Duration + 1) })
	submit(invalid, "2200", func(r *job) { r.Spec.BeginTime = &timestamppb.Timestamp{Seconds: 1 << 34} })
	submit(codes.FailedPrecondition, "any one user", func(r *job) { r.Spec.Array = array(1_000_000) })

	batch := func(jobs int) *rpc.SubmitJobsRequest {
		return &rpc.SubmitJobsRequest{RequestId: "batch", Jobs: slices.Repeat([]*job{{}}, jobs)}
	}
	refused(large, "1000 jobs", rpc.JobService_SubmitJobs_FullMethodName, batch(limits.Batch+1))
	refused(large, "entries of lists", rpc.JobService_SubmitJobs_FullMethodName, batch(limits.Entries+1))

	list := func(filter *rpc.JobFilter) *rpc.ListJobsRequest { return &rpc.ListJobsRequest{Filter: filter} }
	refused(large, "the filter", rpc.JobService_ListJobs_FullMethodName, list(&rpc.JobFilter{Names: []string{text(limits.Spec)}}))
	tangled := &rpc.JobRef{Id: 2, Tasks: []*rpc.TaskRange{{Last: limits.ArrayIndex}, {Last: limits.ArrayIndex}}}
	refused(large, "ranges of tasks overlap", rpc.JobService_ListJobs_FullMethodName, list(&rpc.JobFilter{Jobs: slices.Repeat([]*rpc.JobRef{tangled}, 10_000)}))
	refused(large, "1000 users", rpc.JobService_ListJobs_FullMethodName, list(&rpc.JobFilter{Users: make([]string, limits.Users+1)}))
	refused(large, "entries of lists", rpc.JobService_ListJobs_FullMethodName, list(&rpc.JobFilter{States: make([]rpc.JobState, limits.Entries+1)}))
	refused(large, "the document", rpc.ClusterService_ApplyConfig_FullMethodName, &rpc.ApplyConfigRequest{Document: text(limits.Document + 1)})
	refused(invalid, "65536", rpc.ClusterService_ApplyConfig_FullMethodName, &rpc.ApplyConfigRequest{Document: "nodes: [{names: node1, cpus: 65537}]"})
	refused(invalid, "7d", rpc.TokenService_IssueToken_FullMethodName, &rpc.IssueTokenRequest{Lifetime: durationpb.New(limits.TokenLifetime + 1)})

	chain := func(length int) *rpc.ChangeAccountsRequest {
		put := new(rpc.Accounts)
		for i, parent := 0, "root"; i < length; i++ {
			put.Accounts = append(put.Accounts, &rpc.Account{Name: fmt.Sprint("a", i), Parent: parent})
			parent = put.Accounts[i].Name
		}
		return &rpc.ChangeAccountsRequest{Changes: &rpc.AccountChanges{Put: put}}
	}
	refused(invalid, "32 deep", rpc.AccountingService_ChangeAccounts_FullMethodName, chain(limits.AccountDepth+1))
	refused(large, "100000 accounts", rpc.AccountingService_ChangeAccounts_FullMethodName, chain(limits.Accounts+1))

	// A stranger's request is not even decoded.
	_, conn := harness.DialWithToken(t, c.Token(new(rpc.IssueTokenRequest)))
	if err := conn.Invoke(t.Context(), rpc.JobService_ListJobs_FullMethodName, notUTF8(), new(emptypb.Empty)); status.Code(err) != codes.Unauthenticated {
		t.Errorf("a malformed request without a token got %v", err)
	}
}
