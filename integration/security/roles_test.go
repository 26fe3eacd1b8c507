package security

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// roles is a set of callers.
type roles uint16

const (
	otherUser        roles = 1 << iota
	ownersToken            // read-only
	adminsToken            // read-only
	accountsToken          // root's, for managing the account secret-lab
	jobsToken              // root's, for managing jobs
	nodeRoot               // of node2, where the owner has no job
	otherCoordinator       // of the account elsewhere
	coordinator            // of secret-lab, which is above the account of the owner's jobs
	operator               // by AdminLevel
	owner                  // of $HELD and $RUNNING
	administrator          // root on the login host

	everyone     = 1<<iota - 1
	tokens       = ownersToken | adminsToken | accountsToken | jobsToken
	operators    = operator | administrator
	users        = otherUser | otherCoordinator | coordinator | owner | operators
	ownerOrAdmin = owner | administrator
	jobManagers  = owner | coordinator | operators | jobsToken
)

var roleNames = []string{
	"another user", "the owner's read-only token", "a read-only token of root", "a token for an account", "a token for jobs", "a node's root",
	"another account's coordinator", "the coordinator", "an operator", "the owner", "an administrator",
}

const nobody = 65534 // only root can run a job as someone else

// tokenOf says what root asks for, to make each of those tokens.
var tokenOf = map[roles]*rpc.IssueTokenRequest{
	ownersToken:   {ReadOnly: true, User: fmt.Sprint(cmp.Or(os.Getuid(), nobody))},
	adminsToken:   {ReadOnly: true},
	accountsToken: {Scopes: []rpc.TokenScope{rpc.TokenScope_TOKEN_SCOPE_ACCOUNTS}, Accounts: []string{"secret-lab"}},
	jobsToken:     {Scopes: []rpc.TokenScope{rpc.TokenScope_TOKEN_SCOPE_JOBS}},
}

// permission says who may make a call. An allowed caller must get the code in then. That is OK, except where the request is
// made harmless by being wrong in some other way. Everybody else must be denied.
type permission struct {
	allowed roles
	request string // in JSON; $HELD is a new held job, and $RUNNING one that runs on node1, and $ROLE differs for each role
	then    codes.Code
}

const (
	aJob         = `{"spec": {"work_dir": "Lw=="}, "script": "IyEvYmluL3No", "hold": true}`
	theJob       = `{"job": {"id": $HELD}}`
	theJobs      = `{"filter": {"jobs": [{"id": $HELD}]}}`
	aReservation = `{"reservation": {"name": "r$ROLE", "nodes": "node2", "maintenance": true,
		"start_time": "2190-01-01T00:00:00Z", "end_time": "2190-01-02T00:00:00Z"}}`
)

var permissions = map[string]permission{
	"JobService/SubmitJob":          {allowed: users, request: aJob},
	"JobService/SubmitJobs":         {allowed: users, request: `{"jobs": [` + aJob + `]}`},
	"JobService/PreviewJob":         {allowed: everyone, request: `{"spec": {"work_dir": "Lw=="}}`},
	"JobService/GetJob":             {allowed: everyone, request: theJob},
	"JobService/GetJobRest":         {allowed: everyone, then: codes.InvalidArgument},
	"JobService/ListJobs":           {allowed: everyone},
	"JobService/CountJobs":          {allowed: everyone},
	"JobService/GetJobScript":       {allowed: ownerOrAdmin, request: theJob},
	"JobService/WaitJob":            {allowed: everyone, request: `{"job_id": $RUNNING, "until_started": true}`},
	"JobService/ExplainJob":         {allowed: everyone, request: theJob},
	"JobService/ListPriorities":     {allowed: everyone},
	"JobService/ListReservedStarts": {allowed: everyone},
	"JobService/CancelJobs":         {allowed: jobManagers, request: theJobs},
	"JobService/SignalJobs":         {allowed: jobManagers, request: `{"filter": {"jobs": [{"id": $RUNNING}]}, "signal": {"number": 28}}`},
	"JobService/HoldJobs":           {allowed: jobManagers, request: theJobs},
	"JobService/ReleaseJobs":        {allowed: jobManagers, request: theJobs},
	"JobService/RequeueJobs":        {jobManagers, theJobs, codes.FailedPrecondition},
	"JobService/UpdateJob":          {allowed: jobManagers, request: `{"job": {"id": $HELD}, "spec": {"comment": "new"}, "update_mask": "comment"}`},

	"JobService/GetCrontab":         {allowed: users},
	"JobService/GetCrontab another": {allowed: administrator, request: `{"user": "4242"}`},
	"JobService/SetCrontab":         {allowed: users},
	"JobService/SetCrontab another": {allowed: administrator, request: `{"user": "4242"}`},

	"JobService/ShrinkJob": {allowed: jobManagers, request: `{"job": {"id": $HELD}, "node_count": 1}`, then: codes.FailedPrecondition},
	"JobService/TopJobs":   {allowed: operators | jobsToken, request: `{"jobs": [{"id": $HELD}]}`, then: codes.InvalidArgument}, // it is held

	"JobService/UpdateJob name":      {allowed: ownerOrAdmin, request: `{"job": {"id": $HELD}, "spec": {"name": "new"}, "update_mask": "name"}`},
	"JobService/UpdateJob output":    {allowed: ownerOrAdmin, request: `{"job": {"id": $HELD}, "spec": {"stdout": "Lw=="}, "update_mask": "stdout"}`},
	"JobService/UpdateJob arguments": {allowed: ownerOrAdmin, request: `{"job": {"id": $HELD}, "spec": {"arguments": ["Lw=="]}, "update_mask": "arguments"}`},
	"JobService/UpdateJob account":   {allowed: jobManagers &^ coordinator, request: `{"job": {"id": $HELD}, "spec": {"account": "elsewhere"}, "update_mask": "account"}`},
	"JobService/UpdateJob nice":      {allowed: operators | jobsToken, request: `{"job": {"id": $HELD}, "spec": {"nice": -1}, "update_mask": "nice"}`},

	"EventService/Watch": {allowed: everyone},

	"ClusterService/GetStatus":         {allowed: everyone},
	"ClusterService/GetConfig":         {allowed: everyone},
	"ClusterService/ApplyConfig":       {allowed: administrator, request: `{"document": "partitions: [{name: batch}]"}`},
	"ClusterService/PreviewConfig":     {allowed: administrator | adminsToken, request: `{"document": "partitions: [{name: batch}]"}`},
	"ClusterService/UpdatePartition":   {allowed: administrator, request: `{"name": "batch", "keys": "{priority: 2}"}`},
	"ClusterService/GetStatistics":     {allowed: everyone},
	"ClusterService/ResetStatistics":   {allowed: operators | jobsToken},
	"ClusterService/ListNodes":         {allowed: everyone},
	"ClusterService/UpdateNodes":       {allowed: operators, request: `{"nodes": "node1", "action": "NODE_ACTION_DRAIN", "reason": "r"}`},
	"ClusterService/UpdateNodes own":   {allowed: operators | nodeRoot, request: `{"nodes": "node2", "action": "NODE_ACTION_DRAIN", "reason": "r"}`},
	"ClusterService/UpdateNodes down":  {allowed: operators, request: `{"nodes": "node2", "action": "NODE_ACTION_DOWN", "reason": "r"}`},
	"ClusterService/DeleteNodes":       {allowed: operators, request: `{"nodes": "nowhere"}`, then: codes.InvalidArgument},
	"ClusterService/ExplainNodes":      {allowed: everyone},
	"ClusterService/ListReservations":  {allowed: everyone},
	"ClusterService/CreateReservation": {allowed: operators, request: aReservation},
	"ClusterService/UpdateReservation": {allowed: operators, request: aReservation},
	"ClusterService/DeleteReservation": {allowed: operators, request: `{"name": "r$ROLE"}`},

	"ClusterService/CreatePartition": {allowed: administrator, request: `{"name": "batch"}`, then: codes.InvalidArgument},
	"ClusterService/DeletePartition": {allowed: administrator, request: `{"name": "nowhere"}`, then: codes.InvalidArgument},
	"ClusterService/ListLicenses":    {allowed: everyone},

	"AccountingService/GetAccounts":    {allowed: everyone},
	"AccountingService/ChangeAccounts": {allowed: operators, request: `{"changes": {"put": {"accounts": [{"name": "a"}]}}}`},
	"AccountingService/ListShares":     {allowed: everyone},
	"AccountingService/ListHistory":    {allowed: everyone},
	"AccountingService/ListPeriods":    {allowed: everyone},
	"AccountingService/ImportHistory":  {allowed: administrator},

	"AccountingService/ListBalances": {allowed: everyone},
	"AccountingService/ListRefunds":  {allowed: everyone},
	"AccountingService/RefundJobs":   {allowed: operators, then: codes.InvalidArgument}, // it names no job

	"AccountingService/ChangeAccounts below": {
		allowed: operators | coordinator | accountsToken,
		request: `{"changes": {"put": {"accounts": [{"name": "a$ROLE", "parent": "secret-lab", "terms": {"group": {"cpus": 50}}}]}}}`,
	},
	"AccountingService/ChangeAccounts above": {
		allowed: operators,
		request: `{"changes": {"put": {"accounts": [{"name": "b$ROLE", "parent": "secret-lab", "terms": {"group": {"cpus": 51}}}]}}}`,
	},
	"AccountingService/ChangeAccounts level": {
		allowed: administrator,
		request: `{"changes": {"put": {"user_levels": [{"user": "coldfront", "level": "ADMIN_LEVEL_ADMINISTRATOR"}]}}}`,
	},

	"TokenService/RenewToken":         {allowed: accountsToken | jobsToken},
	"TokenService/IssueToken":         {allowed: users},
	"TokenService/IssueToken other":   {allowed: administrator, request: `{"user": "root"}`},
	"TokenService/RevokeTokens":       {allowed: users},
	"TokenService/RevokeTokens other": {allowed: administrator, request: `{"user": "root"}`},
	"TokenService/GetCaller":          {allowed: everyone},

	"AdminService/ListDaemons":        {allowed: administrator, request: `{"names": ["ctl1"]}`},
	"AdminService/CreateJoinToken":    {allowed: administrator, request: `{"role": "HOST_ROLE_NODE"}`},
	"AdminService/RevokeHost":         {administrator, `{"name": "ctl1"}`, codes.FailedPrecondition},
	"AdminService/RotateGossipKey":    {allowed: administrator},
	"AdminService/RemoveController":   {administrator, `{"name": "ctl1"}`, codes.FailedPrecondition},
	"AdminService/TransferLeadership": {allowed: administrator, request: `{"name": "ctl1"}`},
	"AdminService/RestartDaemons":     {allowed: administrator},
	"AdminService/FinalizeUpgrade":    {allowed: administrator},
	"AdminService/VerifyState":        {allowed: administrator},
	"AdminService/Backup":             {allowed: administrator},
	"AdminService/Restore":            {administrator, `{"data": "AAAA"}`, codes.InvalidArgument},
	"AdminService/ListActs":           {allowed: administrator},

	"StepService/Hold":    {allowed: owner, then: codes.FailedPrecondition},
	"StepService/Reserve": {allowed: owner, request: `{"request_id": "r", "shape": {"tasks": 99}}`, then: codes.ResourceExhausted},
	"StepService/Check":   {allowed: owner, then: codes.NotFound}, // it names no step
	"StepService/Run":     {allowed: owner, then: codes.NotFound}, // it names no step
	"StepService/Adopt":   {},                                     // It is for root on node1 alone.
	"StepService/Measure": {allowed: ownerOrAdmin},
	"StepService/Signal":  {allowed: ownerOrAdmin, request: `{"step": 9, "signal": 28}`},

	"StepService/Locate":         {allowed: ownerOrAdmin},
	"StepService/Notify":         {allowed: ownerOrAdmin, request: `{"message": "hello"}`},
	"StepService/LimitStep":      {allowed: ownerOrAdmin},
	"StepService/ListProcesses":  {allowed: users | nodeRoot},                   // each sees only the jobs that it may
	"StepService/SendFile":       {allowed: owner},                              // it names no file
	"StepService/Attach":         {allowed: owner, then: codes.NotFound},        // no step runs
	"StepService/ForwardDisplay": {allowed: owner, then: codes.InvalidArgument}, // it has no id
	"StepService/ConnectDisplay": {allowed: owner, then: codes.NotFound},        // no connection waits
}

// callsOf yields every call of a package of protos, in the order of each service.
func callsOf(name protoreflect.FullName) iter.Seq[protoreflect.MethodDescriptor] {
	return func(yield func(protoreflect.MethodDescriptor) bool) {
		protoregistry.GlobalFiles.RangeFilesByPackage(name, func(file protoreflect.FileDescriptor) bool {
			for s := range file.Services().Len() {
				for m, methods := 0, file.Services().Get(s).Methods(); m < methods.Len(); m++ {
					if !yield(methods.Get(m)) {
						return false
					}
				}
			}
			return true
		})
	}
}

func isStepCall(call protoreflect.MethodDescriptor) bool {
	return call.Parent().Name() == "StepService"
}

// attempt makes a call of any shape, and returns how its first answer turned out.
func attempt(ctx context.Context, t *testing.T, conn grpc.ClientConnInterface, call protoreflect.MethodDescriptor, text string) error {
	t.Helper()
	_, err := exchange(ctx, t, conn, call, text)
	return err
}

// exchange is attempt, with that answer.
func exchange(ctx context.Context, t *testing.T, conn grpc.ClientConnInterface, call protoreflect.MethodDescriptor, text string) (proto.Message, error) {
	t.Helper()
	blank := func(of protoreflect.MessageDescriptor) proto.Message {
		kind, err := protoregistry.GlobalTypes.FindMessageByName(of.FullName())
		if err != nil {
			t.Fatal(err)
		}
		return kind.New().Interface()
	}
	request, reply := blank(call.Input()), blank(call.Output())
	if err := protojson.Unmarshal([]byte(cmp.Or(text, "{}")), request); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, fmt.Sprintf("/%s/%s", call.Parent().FullName(), call.Name()))
	if err != nil {
		return reply, err
	}
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) { // after EOF, RecvMsg has the cause
		return reply, err
	}
	if !call.IsStreamingClient() || !call.IsStreamingServer() {
		_ = stream.CloseSend() // it has no error to give
	}
	err = stream.RecvMsg(reply)
	if many, ok := reply.(interface{ GetResults() *rpc.JobResults }); ok && len(many.GetResults().GetFailures()) > 0 {
		return reply, many.GetResults().Failures[0].Failure.Err()
	}
	return reply, err
}

// callers plays each role on one cluster. It vouches with the hosts' keys as their daemons would, so it
// needs no other accounts.
type callers struct {
	t       *testing.T
	c       *harness.Cluster
	running uint64
}

// startCallers starts a cluster that has the accounts and levels of those roles.
func startCallers(t *testing.T, config string) callers {
	t.Helper()
	c := harness.Start(t, harness.Options{Nodes: 2, Config: config, Env: harness.KnowingNames(t)})
	accounts := &rpc.Accounts{
		Accounts: []*rpc.Account{
			{Name: "secret-lab", Coordinators: []string{"alice"}, Terms: &rpc.Terms{Group: &rpc.Quota{Cpus: new(uint32(50))}}},
			{Name: "secret-team", Parent: "secret-lab"},
			{Name: "elsewhere", Coordinators: []string{"carol"}},
		},
		Associations: []*rpc.Association{{User: "alice", Account: "secret-team"}},
		UserLevels:   []*rpc.UserLevel{{User: "olga", Level: rpc.AdminLevel_ADMIN_LEVEL_OPERATOR}},
	}
	if _, err := c.Client.ChangeAccounts(t.Context(), &rpc.ChangeAccountsRequest{Changes: &rpc.AccountChanges{Put: accounts}}); err != nil {
		t.Fatal(err)
	}
	return callers{t: t, c: c}
}

func (callers) callerOf(role roles) (host string, caller auth.Caller) {
	switch role {
	case owner:
		return "login", auth.Caller{UID: uint32(cmp.Or(os.Getuid(), nobody)), GID: uint32(cmp.Or(os.Getgid(), nobody))}
	case otherUser, otherCoordinator, coordinator, operator:
		uid := harness.UIDOf(map[roles]string{otherUser: "bob", otherCoordinator: "carol", coordinator: "alice", operator: "olga"}[role])
		return "login", auth.Caller{UID: uid, GID: uid}
	case nodeRoot:
		return "node2", auth.Caller{HostOwner: true}
	default:
		return "login", auth.Caller{HostOwner: true}
	}
}

// connect returns the way by which a role reaches the controller, or node1.
func (p callers) connect(role roles, toNode bool) (context.Context, *grpc.ClientConn) {
	host, caller := p.callerOf(role)
	ctx, keys := auth.WithCaller(p.t.Context(), caller), p.c.Keys(host)
	byToken := role&tokens != 0
	if toNode && !byToken {
		return metadata.AppendToOutgoingContext(ctx, peer.JobKey, fmt.Sprint(p.running)), harness.DialTLS(p.t, p.c.Node("node1").Agent.Address, keys.NodeTLS("node1"))
	}
	conn := harness.DialTLS(p.t, p.c.Status().Controllers[0].Address, keys.ClientTLS())
	if byToken {
		return harness.DialWithToken(p.t, harness.RepeatWhileUnavailable(ctx, p.t, rpc.NewTokenServiceClient(conn).IssueToken, tokenOf[role]))
	}
	return ctx, conn
}

func (p callers) submit(hold bool) uint64 {
	ctx, conn := p.connect(owner, false)
	job := p.c.Request(harness.Gate("running"))
	job.Hold, job.Spec.Stdout, job.Spec.Resources.RequiredNodes = hold, []byte("/dev/null"), "node1"
	job.Spec.Name, job.Spec.Account = "secret-job", "secret-team"
	return harness.RepeatWhileUnavailable(ctx, p.t, rpc.NewJobServiceClient(conn).SubmitJob, job).JobId
}

func (p callers) fillIn(request string, role int) string {
	if strings.Contains(request, "$HELD") {
		request = strings.ReplaceAll(request, "$HELD", fmt.Sprint(p.submit(true)))
	}
	return strings.NewReplacer("$RUNNING", fmt.Sprint(p.running), "$ROLE", fmt.Sprint(role)).Replace(request)
}

func nameOf(call protoreflect.MethodDescriptor) string {
	return fmt.Sprintf("%s/%s", call.Parent().Name(), call.Name())
}

// rowsOf returns the names of a call's rows in the table of permissions. A further row has a word after the call's name.
func rowsOf(call protoreflect.MethodDescriptor) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(permissions)), func(row string) bool { return strings.Fields(row)[0] != nameOf(call) })
}

func (p callers) try(call protoreflect.MethodDescriptor, name string, row permission) {
	for i, who := range roleNames {
		role, request := roles(1<<i), p.fillIn(row.request, i)
		want := codes.PermissionDenied
		if row.allowed&role != 0 {
			want = row.then
		} else if isStepCall(call) && role&tokens != 0 {
			want = codes.Unimplemented // a token reaches only the controllers
		}
		ctx, conn := p.connect(role, isStepCall(call))
		if err := attempt(ctx, p.t, conn, call, request); status.Code(err) != want {
			p.t.Errorf("%s by %s: want %v, got %v", name, who, want, err)
		}
	}
}

func TestEveryCallAdmitsExactlyItsRoles(t *testing.T) {
	t.Parallel()
	p := startCallers(t, "")
	p.running = p.submit(false)
	p.c.AwaitGate("running")

	tried := 0
	tryRows := func(call protoreflect.MethodDescriptor) {
		if _, listed := permissions[nameOf(call)]; !listed {
			t.Errorf("%s has no row in the table of permissions", nameOf(call))
		}
		for _, row := range rowsOf(call) {
			p.try(call, row, permissions[row])
			tried++
		}
	}
	for call := range callsOf("quorate.v1") {
		tryRows(call)
	}
	ctx, remote := p.connect(adminsToken, false)
	for call := range callsOf("quorate.peer.v1") {
		if isStepCall(call) {
			tryRows(call)
			continue
		}
		for way, conn := range map[string]grpc.ClientConnInterface{"socket": p.c.Client.Connection(), "remote port": remote} {
			want := codes.Unimplemented
			if call.Name() == "Join" && conn == remote { // new hosts come this way, with a token of another kind
				want = codes.Unauthenticated
			}
			if err := attempt(ctx, t, conn, call, ""); status.Code(err) != want {
				t.Errorf("%s is for daemons, and on the %s it got %v", call.FullName(), way, err)
			}
		}
	}
	if tried != len(permissions) {
		t.Errorf("only %d of the %d rows name a call", tried, len(permissions))
	}
}
