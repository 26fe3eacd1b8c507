package security

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

const privateDocument = `
first_job_id: 770000
private_data: [jobs, usage, accounts, users, reservations]
partitions: [{name: batch, default: true}, {name: closed, allow_accounts: [secret-lab]}]
`

// secret matches the names, and the ids, of all that strangers must not learn. Job 770001 runs, and 770002 of alice has the
// reserved start that 770003, which is bob's own, waits behind.
var secret = regexp.MustCompile(`secret-\w+|alice|\b77000[12]\b`)

const (
	strangers = otherUser | otherCoordinator | nodeRoot
	seeAll    = operators | adminsToken | jobsToken
	seeTheLab = seeAll | coordinator | accountsToken
)

// tellers lists calls that have secrets to tell, and to whom they must. Every other call is made as the table of
// permissions has it. None may tell a stranger.
var tellers = map[string]struct {
	told    roles
	request string
}{
	"JobService/GetJob":             {seeTheLab | owner, `{"job": {"id": 770001}}`},
	"JobService/GetJobRest":         {0, `{"rest_token": "770001.0.1.9.0.0"}`},
	"JobService/ListJobs":           {seeTheLab | owner, `{"details": true}`},
	"JobService/WaitJob":            {seeTheLab | owner, `{"job_id": 770001, "until_started": true}`},
	"JobService/ExplainJob":         {seeAll, `{"job": {"id": 770003}}`},
	"JobService/PreviewJob":         {0, `{"spec": {"work_dir": "Lw==", "resources": {"cpus_per_task": 4, "required_nodes": "node1"}}}`},
	"JobService/ListPriorities":     {seeTheLab, ``},
	"JobService/ListReservedStarts": {seeTheLab, ``},

	"EventService/Watch": {seeTheLab | owner, `{"from_oldest": true}`},

	"ClusterService/GetConfig":        {seeTheLab, ``},
	"ClusterService/ExplainNodes":     {seeTheLab | owner, `{"nodes": "node[1-2]"}`},
	"ClusterService/ListReservations": {seeAll | coordinator, ``},

	"AccountingService/GetAccounts": {seeTheLab, ``},
	"AccountingService/ListShares":  {seeTheLab, ``},
	"AccountingService/ListHistory": {seeTheLab | owner, ``},
	"AccountingService/ListPeriods": {seeAll | coordinator, ``},

	"AccountingService/ListBalances": {seeTheLab, `{"in_use": true}`},
}

func (p callers) submitWaiting(role roles, account string) {
	ctx, conn := p.connect(role, false)
	job := p.c.Request("true")
	job.Spec.Account, job.Spec.Resources = account, &rpc.Resources{CpusPerTask: 4, RequiredNodes: "node1", TimeLimit: durationpb.New(time.Hour)}
	harness.RepeatWhileUnavailable(ctx, p.t, rpc.NewJobServiceClient(conn).SubmitJob, job)
}

// told returns the secrets in the answer to a call, or in its error, less those that the request itself holds.
func (p callers) told(role roles, call protoreflect.MethodDescriptor, request string) (secrets []string, err error) {
	ctx, conn := p.connect(role, false)
	reply, err := exchange(ctx, p.t, conn, call, request)
	for _, found := range secret.FindAllString(protojson.Format(reply)+fmt.Sprint(err), -1) {
		if !strings.Contains(request, found) {
			secrets = append(secrets, found)
		}
	}
	return secrets, err
}

func TestPrivateDataIsHiddenInEveryCall(t *testing.T) {
	t.Parallel()
	p := startCallers(t, privateDocument)
	p.c.Submit("--hold", "--wrap", "true") // The first id is no secret.
	p.running = p.submit(false)
	p.c.AwaitGate("running")
	p.submitWaiting(coordinator, "secret-team")
	p.submitWaiting(otherUser, "")
	p.c.Run("scontrol", "create", "reservation", "ReservationName=secret-class", "Users=alice", "Nodes=node2", "StartTime=now", "Duration=60")

	for call := range callsOf("quorate.v1") {
		teller, tells := tellers[nameOf(call)]
		var requests []string
		for _, row := range rowsOf(call) {
			requests = append(requests, strings.ReplaceAll(permissions[row].request, "$HELD", "770002"))
		}
		if tells {
			requests = append(requests, cmp.Or(teller.request, "{}"))
		}
		for i, who := range roleNames {
			role := roles(1 << i)
			if role&teller.told != 0 {
				if secrets, err := p.told(role, call, teller.request); len(secrets) == 0 {
					t.Errorf("%s told %s nothing: %v", nameOf(call), who, err)
				}
			}
			if role&strangers == 0 {
				continue
			}
			for _, request := range requests {
				request = p.fillIn(request, i)
				secrets, err := p.told(role, call, request)
				if len(secrets) > 0 {
					t.Errorf("%s %s told %s of %v", nameOf(call), request, who, secrets)
				}
				// A node's root is refused some calls before they look for the job.
				if code := status.Code(err); regexp.MustCompile(`77000[12]`).MatchString(request) && code != codes.NotFound && (role != nodeRoot || code == codes.OK) {
					t.Errorf("%s %s by %s: got %v, which a job that does not exist would not get", nameOf(call), request, who, err)
				}
			}
		}
	}
	t.Run("counts, filters and dependencies", func(t *testing.T) { expectNoInference(t, p) })
	t.Run("nodes, partitions and events", func(t *testing.T) { expectNodesHidden(t, p) })
}

func expectNoInference(t *testing.T, p callers) {
	ctx, conn := p.connect(otherUser, false)
	jobs := rpc.NewJobServiceClient(conn)
	alices := &rpc.JobFilter{Users: []string{"alice"}}
	if counts, err := jobs.CountJobs(ctx, &rpc.CountJobsRequest{Filter: alices}); err != nil || len(counts.Counts) > 0 {
		t.Errorf("counting another's jobs gave %v, %v", counts, err)
	}
	if held, err := jobs.HoldJobs(ctx, &rpc.HoldJobsRequest{Filter: alices}); err != nil || held.Results.GetChanged() > 0 || len(held.Results.GetFailures()) > 0 {
		t.Errorf("holding another's jobs gave %v, %v", held, err)
	}
	follower := p.c.Request("true")
	follower.Spec.Dependencies = &rpc.Dependencies{Conditions: []*rpc.Dependency{{Kind: rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK, JobId: p.running}}}
	if _, err := jobs.SubmitJob(ctx, follower); rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_INVALID_DEPENDENCY {
		t.Errorf("a dependency on another's job gave %v", err)
	}
}

func expectNodesHidden(t *testing.T, p callers) {
	p.c.Run("quorate", "config", "apply", p.c.WriteFile("nodes.yaml", "private_data: [nodes, partitions, events]"))
	for role, want := range map[roles]string{otherUser: "[] 0", owner: "[node1] 0", nodeRoot: "[node2] 0", operator: "[node1 node2] 1"} {
		ctx, conn := p.connect(role, false)
		cluster, names := rpc.NewClusterServiceClient(conn), []string{}
		for _, node := range harness.RepeatWhileUnavailable(ctx, t, cluster.ListNodes, new(rpc.ListNodesRequest)).Nodes {
			names = append(names, node.Name)
		}
		config := harness.RepeatWhileUnavailable(ctx, t, cluster.GetConfig, new(rpc.GetConfigRequest)).Config
		if got := fmt.Sprint(names, len(config.Partitions)); got != want {
			t.Errorf("role %b sees these nodes and this many partitions: %s, not %s", role, got, want)
		}
		if agents := harness.RepeatWhileUnavailable(ctx, t, cluster.GetStatus, new(rpc.GetStatusRequest)).AgentVersions; (len(agents) > 0) != (role == operator) {
			t.Errorf("role %b is told of these agents: %v", role, agents)
		}
		if _, err := rpc.NewAccountingServiceClient(conn).ListPeriods(ctx, new(rpc.ListPeriodsRequest)); (err == nil) != (role == operator) {
			t.Errorf("role %b asks for the past of the nodes: %v", role, err)
		}
		watch, err := rpc.NewEventServiceClient(conn).Watch(ctx, &rpc.WatchRequest{FromOldest: true, StopAtEnd: true})
		if err != nil {
			t.Fatal(err)
		}
		events, err := watch.Recv()
		if ofNodes := strings.Contains(protojson.Format(events), `"node"`); err != nil || ofNodes != (role == operator) {
			t.Errorf("role %b hears of nodes: %t, %v", role, ofNodes, err)
		}
	}
}
