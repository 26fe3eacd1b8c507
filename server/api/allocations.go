package api

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/access"
	"github.com/quorate/quorate/server/validate"
)

// One call refunds at most so many attempts, whose records take at most so many bytes, for a reason of at most so many.
const mostRefunded, mostRefundedBytes, mostRefundReason = 1000, 4 << 20, 256

// ListBalances implements rpc.AccountingServiceServer.
func (s *Server) ListBalances(ctx context.Context, request *rpc.ListBalancesRequest) (*rpc.ListBalancesResponse, error) {
	c := callOf(ctx)
	room, err := c.windowAt(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	now, rights := time.Now(), c.rights.At(view)
	visible := func(a *rpc.Association) bool { return rights.SeesAssociation(a.User, a.Account) }
	asked, own := bearsOn(view, request.User, visible), bearsOn(view, c.user.Name, visible)
	pick := func(b *rpc.Balance) bool {
		if b.Qos != "" {
			return asked(b) && (own(b) || !rights.Hides(access.Usage))
		}
		return asked(b) && rights.SeesUsage(b.User, b.Account)
	}
	balances := slices.DeleteFunc(slices.Collect(view.Balances(now.UnixNano(), pick)), func(b *rpc.Balance) bool { return request.Limited && b.Allowances == nil })
	if request.InUse {
		for _, b := range balances {
			view.AddUse(b)
			rights.RedactUse(b)
		}
	}
	response := &rpc.ListBalancesResponse{Balances: take(room, balances), Now: timestamppb.New(now)}
	response.NextPageToken, err = room.nextToken()
	return response, err
}

// bearsOn returns a test of whether a balance bears on a user's jobs, by those of their associations that count. All bear
// on those of the empty name.
func bearsOn(view *fsm.State, user string, counts func(*rpc.Association) bool) func(*rpc.Balance) bool {
	if user == "" {
		return func(*rpc.Balance) bool { return true }
	}
	catalog, above, qos := view.Accounts(), map[string]bool{accounts.RootAccount: true}, map[string]bool{}
	associations := slices.DeleteFunc(slices.Clone(catalog.AssociationsOf(user)), func(a *rpc.Association) bool { return !counts(a) })
	if len(associations) == 0 {
		associations = append(associations, &rpc.Association{User: user})
	}
	for _, a := range associations {
		for name := range catalog.Lineage(a.Account) {
			above[name] = true
		}
		terms := catalog.Terms(user, a.Account, a.Partition)
		for _, name := range append(slices.Clip(terms.Qos), terms.DefaultQos) {
			qos[name] = true
		}
	}
	for _, partition := range view.Config().GetPartitions() {
		qos[partition.Qos] = partition.Qos != ""
	}
	return func(b *rpc.Balance) bool { return b.User == user || b.User == "" && above[b.Account] || qos[b.Qos] }
}

// ListRefunds implements rpc.AccountingServiceServer.
func (s *Server) ListRefunds(ctx context.Context, request *rpc.ListRefundsRequest) (*rpc.ListRefundsResponse, error) {
	c := callOf(ctx)
	room, err := c.windowAt(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	rights := c.rights.At(view)
	refunds := slices.DeleteFunc(slices.Collect(view.Refunds()), func(r *rpc.Refund) bool { return !rights.SeesRefund(r) })
	response := &rpc.ListRefundsResponse{Refunds: take(room, refunds)}
	response.NextPageToken, err = room.nextToken()
	return response, err
}

// RefundJobs implements rpc.AccountingServiceServer.
func (s *Server) RefundJobs(ctx context.Context, request *rpc.RefundJobsRequest) (*rpc.RefundJobsResponse, error) {
	c := callOf(ctx)
	if err := c.needOperator(scopeAccounts); err != nil {
		return nil, err
	}
	if result := c.earlierAnswer(request.RequestId); result != nil {
		return &rpc.RefundJobsResponse{Refunds: result.Refunds}, nil
	}
	if failure := checkRefund(request); failure != nil {
		return nil, failure.Err()
	}
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	refund := &fsm.RefundAttempts{Reason: request.Reason}
	for _, ref := range request.Jobs {
		if err := s.addRefundable(ctx, view, ref, refund); err != nil {
			return nil, err
		}
	}
	result, err := c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_RefundAttempts{RefundAttempts: refund}})
	if err != nil {
		return nil, err
	}
	return &rpc.RefundJobsResponse{Refunds: result.Refunds}, nil
}

func checkRefund(request *rpc.RefundJobsRequest) *rpc.Failure {
	switch {
	case len(request.Jobs) == 0:
		return invalid.Refuse("jobs", "no job is named")
	case len(request.Jobs) > mostRefunded:
		return tooManyRefunds()
	case request.Reason == "":
		return invalid.Refuse("reason", "a refund needs a reason")
	case len(request.Reason) > mostRefundReason:
		return validate.TooLarge("reason", "the reason", mostRefundReason)
	}
	return validate.Label("reason", request.Reason)
}

func tooManyRefunds() *rpc.Failure {
	return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("jobs", "one call refunds at most %d attempts, and fewer if they had very many nodes; name fewer jobs or tasks", mostRefunded)
}

// addRefundable adds the attempts of what a reference names that were charged and not yet refunded, or says why there are none.
func (s *Server) addRefundable(ctx context.Context, view *fsm.State, ref *rpc.JobRef, refund *fsm.RefundAttempts) error {
	filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}
	if err := s.normalizeFilter(ctx, view, filter); err != nil {
		return err
	}
	before, bytes, why, namedAlready := len(refund.Attempts), proto.Size(refund), "", false
	fits := func() bool { return len(refund.Attempts) <= mostRefunded && bytes <= mostRefundedBytes }
	add := func(job *fsm.Job) bool {
		if why == "" {
			why = "was charged nothing"
		}
		for _, attempt := range job.Attempts {
			switch {
			case job.Run != nil && attempt == job.LastAttempt():
				why = "has not ended"
			case view.Refunded(job.Id, attempt.Number):
				why = "has been refunded already"
			case slices.ContainsFunc(refund.Attempts[:before], func(p *fsm.PastAttempt) bool { return p.JobId == job.Id && p.Attempt.Number == attempt.Number }):
				namedAlready = true
			case attempt.ChargedSeconds > 0:
				past := &fsm.PastAttempt{JobId: job.Id, User: job.Owner.Name, Attempt: table.Edit(attempt), Licenses: job.Shape.Resources.GetLicenses()}
				past.Attempt.Usage, past.Attempt.Detail = nil, ""
				refund.Attempts, bytes = append(refund.Attempts, past), bytes+proto.Size(past)
			}
		}
		return fits()
	}
	for match := range view.Select(filter, 0) {
		if !add(match.Job) {
			break
		}
	}
	if err := s.eachPastJob(ctx, view, ref, func(archive *fsm.Archive) bool { return add(archive.Job) }); err != nil {
		return err
	}
	switch {
	case why == "":
		return rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("jobs", "neither the queue nor the history has job %d, or those tasks of it", ref.Id).Err()
	case !fits():
		return tooManyRefunds().Err()
	case len(refund.Attempts) == before && !namedAlready:
		return invalid.Refuse("jobs", "job %d %s", ref.Id, why).Err()
	}
	return nil
}
