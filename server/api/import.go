package api

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/validate"
)

const (
	// One command imports at most this many jobs, or about this many bytes, which takes Apply about a step.
	importJobs, importBytes = 250, 512 << 10
	// importBacklog is how many bytes of imported jobs the state may hold before an import waits for the history.
	importBacklog = 16 << 20
	// importAuditPause is the longest that an import goes on without an audit record. One for each batch would fill the audit log.
	importAuditPause = time.Minute
)

// importer lets one batch be imported at a time, since two would void each other's commands.
type importer struct {
	mu      sync.Mutex
	audited time.Time
}

// ImportHistory implements rpc.AccountingServiceServer.
func (s *Server) ImportHistory(ctx context.Context, request *rpc.ImportHistoryRequest) (*rpc.ImportHistoryResponse, error) {
	c := callOf(ctx)
	if err := c.needAdmin(); err != nil {
		return nil, err
	}
	if c.view().AtVersion1() {
		return nil, refuseHistoryAtVersion1("importing a history")
	}
	if failure := checkImport(request); failure != nil {
		return nil, failure.Err()
	}
	quota.CallOf(ctx).EndTurn()
	jobs, err := s.importedRecords(ctx, request.Jobs)
	if err != nil {
		return nil, err
	}

	s.importer.mu.Lock()
	defer s.importer.mu.Unlock()
	if request.Source != "" || time.Since(s.importer.audited) > importAuditPause {
		c.request = &rpc.ImportHistoryRequest{Source: request.Source, HighestJobId: request.HighestJobId}
		if err := c.auditOnly(ctx, ""); err != nil {
			return nil, err
		}
		s.importer.audited = time.Now()
	}
	if err := c.reserveIDs(ctx, request.HighestJobId); err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		return new(rpc.ImportHistoryResponse), c.awaitState(ctx, (*fsm.State).ImportsArchived)
	}
	if err := c.awaitState(ctx, func(view *fsm.State) bool { return view.ImportBytes() < importBacklog }); err != nil {
		return nil, err
	}
	return s.importBatch(ctx, jobs)
}

func checkImport(request *rpc.ImportHistoryRequest) *rpc.Failure {
	switch {
	case len(request.Jobs) > limits.Batch:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("jobs", "one call may import at most %d jobs", limits.Batch)
	case request.HighestJobId > limits.ImportedJobID:
		return invalid.Refuse("highest_job_id", "an imported job's id may be at most %d", uint64(limits.ImportedJobID))
	}
	now := time.Now()
	for _, job := range request.Jobs {
		if failure := validate.PastJob(job, now); failure != nil {
			return failure.Problem.Refuse("jobs", "job %d: %s", job.GetJob().GetId(), failure.Message)
		}
	}
	return validate.Label("source", request.Source)
}

// importBatch commits those of some jobs that the cluster lacks. After an error a part of them may be in, which a repeat passes over.
func (s *Server) importBatch(ctx context.Context, jobs []*fsm.ArchiveRecord) (*rpc.ImportHistoryResponse, error) {
	c := callOf(ctx)
	for {
		view := c.view()
		if !s.history.Holds(view.History()) {
			return nil, errStillCopying
		}
		plan, err := s.history.PlanImport(ctx, view, jobs, time.Now())
		switch {
		case rpc.FailureOf(err) != nil:
			return nil, err
		case err != nil:
			return nil, historyError(err)
		case plan.HighestID < view.NextJobID():
			return plan.Outcome, c.commitImport(ctx, view, plan.Jobs)
		}
		// New jobs may take some of those ids before they are reserved, so the plan is made again.
		if err := c.reserveIDs(ctx, plan.HighestID); err != nil {
			return nil, err
		}
	}
}

// reserveIDs has the cluster's own jobs go on above an id.
func (c *call) reserveIDs(ctx context.Context, highest uint64) error {
	view := c.view()
	if highest < view.NextJobID() {
		return nil
	}
	return c.decide(ctx, importCommand(&fsm.ImportJobs{CheckedAt: view.Index(), Epoch: view.Epoch(), HighestJobId: highest}))
}

func importCommand(jobs *fsm.ImportJobs) *fsm.Command {
	return &fsm.Command{Op: &fsm.Command_ImportJobs{ImportJobs: jobs}}
}

// commitImport commits jobs that a state was found to lack, in commands of bounded size.
func (c *call) commitImport(ctx context.Context, checked *fsm.State, jobs []*fsm.Import) error {
	for at := checked.Index(); len(jobs) > 0; {
		count := 0
		for size := 0; count < min(len(jobs), importJobs) && size < importBytes; count++ {
			size += proto.Size(jobs[count])
		}
		c.proposed = true
		result, err := c.term.Propose(ctx, importCommand(&fsm.ImportJobs{Jobs: jobs[:count], CheckedAt: at, Epoch: checked.Epoch()}))
		if err != nil {
			return err
		}
		if result.Failure != nil {
			return result.Failure.Err()
		}
		at, jobs = result.Id, jobs[count:]
	}
	return nil
}

// awaitState waits until the state passes a test.
func (c *call) awaitState(ctx context.Context, test func(*fsm.State) bool) error {
	ctx, cancel := c.term.Bind(ctx)
	defer cancel()
	for view, changed := c.term.State(); !test(view); view, changed = c.term.State() {
		select {
		case <-changed:
		case <-ctx.Done():
			return c.term.Interrupted(ctx)
		}
	}
	return nil
}
