package tracker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/schema"
)

// maxReports bounds the reports, and the steps, of one command. maxReportSize and maxStepSize bound the bytes of
// one report and of one step, which may hold a long host list.
const maxReports, maxReportSize, maxStepSize = 1024, 4 * limits.Label, 64 * limits.Label

// maxReportsSize bounds the bytes of one command's reports, and those of its steps.
const maxReportsSize = 256 << 10

// Receive takes a request as it arrives. Witnesses' answers are timed, so they do not queue behind commits.
func (s *Session) Receive(request *peer.SessionRequest) {
	s.heard.Store(int64(s.tracker.Now()))
	if request.WitnessAnswer != nil {
		s.tracker.recordAnswer(peer.Witness{Name: s.node, Address: s.hello.GossipAddress}, request.WitnessAnswer)
	}
	if load := request.Load; load != nil && load.CpuLoad >= 0 && load.CpuLoad <= limits.Count {
		s.load.Store(&rpc.NodeLoad{CpuLoad: load.CpuLoad, FreeMemoryMb: load.FreeMemoryMb})
	}
}

// Load returns how busy a node last said that it was in its current session, or nil. That is not replicated.
func (t *Tracker) Load(node string) *rpc.NodeLoad {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.sessions[node]; s != nil {
		return s.load.Load()
	}
	return nil
}

// Handle acts on some requests together, after Receive has had them. It leaves the grant of a lease to Renew.
func (s *Session) Handle(ctx context.Context, requests []*peer.SessionRequest) error {
	if s.waitReason != "" {
		return nil
	}
	batch := new(peer.SessionRequest)
	for _, next := range requests {
		batch.Reports = append(batch.Reports, next.Reports...)
		batch.Steps = append(batch.Steps, next.Steps...)
		batch.Renewal = cmp.Or(next.Renewal, batch.Renewal)
		batch.Witnesses = cmp.Or(next.Witnesses, batch.Witnesses)
		if batch.DrainReason == "" || next.Evict {
			batch.DrainReason, batch.Evict = next.DrainReason, next.Evict
		}
	}
	view, _ := s.tracker.Term.State()
	schema.Trim(batch, view.ClusterVersion())
	for _, step := range []func(context.Context, *peer.SessionRequest) error{s.drain, s.report, s.recordUnreached, s.changeWitnesses} {
		if err := step(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) report(ctx context.Context, request *peer.SessionRequest) error {
	for _, report := range request.Reports {
		if report.Phase < peer.Phase_PHASE_READY || report.Phase > peer.Phase_PHASE_ENDED || proto.Size(report) > maxReportSize {
			return status.Errorf(codes.InvalidArgument, "the report on job %d is malformed", report.Id.GetJobId())
		}
	}
	steps := slices.DeleteFunc(request.Steps, func(step *rpc.Step) bool { return proto.Size(step) > maxStepSize })
	for reports := request.Reports; len(steps)+len(reports) > 0; {
		news := &fsm.ReportAttempts{Node: s.node, Steps: forOneCommand(steps)}
		steps = steps[len(news.Steps):]
		if len(steps) == 0 { // an attempt's end must be committed after its steps
			news.Reports = forOneCommand(reports)
			reports = reports[len(news.Reports):]
		}
		if err := s.tracker.propose(ctx, &fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: news}}); err != nil {
			return err
		}
	}
	return nil
}

// forOneCommand returns as many of the first reports or steps as one command may hold.
func forOneCommand[M proto.Message](all []M) []M {
	size := 0
	for i, next := range all {
		size += proto.Size(next)
		if i == maxReports || size > maxReportsSize {
			return all[:i]
		}
	}
	return all
}

func (s *Session) drain(ctx context.Context, request *peer.SessionRequest) error {
	view, _ := s.tracker.Term.State()
	evict := request.Evict && !view.AtVersion1()
	if request.DrainReason == "" || view.Node(s.node).GetDrain() != nil && (!evict || len(view.Assignments(s.node)) == 0) {
		return nil
	}
	reason := strings.ToValidUTF8(request.DrainReason[:min(len(request.DrainReason), 2*limits.Label)], "")
	s.tracker.Log.Warn("a node drains itself", "node", s.node, "reason", reason)
	update := &fsm.UpdateNodes{Nodes: []string{s.node}, Action: rpc.NodeAction_NODE_ACTION_DRAIN, Reason: reason, Evict: evict}
	return s.tracker.propose(ctx, &fsm.Command{Op: &fsm.Command_UpdateNodes{UpdateNodes: update}})
}

// Renew grants a lease. The barrier shows that no later leader had begun to count the node's silence when the keeper
// asked, and confirm shows that this leader has not decided to give the node up. server/lease/doc.go has the proof.
// It may run beside Handle, so that it does not wait for the node's reports, but not beside itself.
func (s *Session) Renew(ctx context.Context, renewal *peer.Renewal) error {
	if s.waitReason != "" {
		return nil
	}
	if _, err := s.tracker.Term.Read(ctx); err != nil {
		return err
	}
	if err := s.tracker.confirm(s.node); err != nil {
		return err
	}
	view, _ := s.tracker.Term.State()
	node, err := s.record(view)
	if err != nil {
		return err
	}
	if renewal.Epoch > node.Epoch { // as after a restore; the keeper would refuse a lease of a lower epoch
		return s.recordHello(ctx, view, renewal.Epoch)
	}
	if view.ClusterVersion() != s.clusterVersion {
		if err := s.recordHello(ctx, view, 0); err != nil {
			return err
		}
	}
	length := view.Config().NodeTimeout
	_, revision := view.Document()
	s.stream.Offer(&peer.SessionResponse{Lease: &peer.Lease{Nonce: renewal.Nonce, Epoch: node.Epoch, Length: length, Revision: revision}})

	if held := fsm.Span(renewal.Held); held == fsm.Span(length) && held < node.Lease && renewal.Revision == revision {
		shorter := &fsm.ShortenLease{Node: s.node, Held: held, Revision: revision}
		return s.tracker.propose(ctx, &fsm.Command{Op: &fsm.Command_ShortenLease{ShortenLease: shorter}})
	}
	return nil
}
