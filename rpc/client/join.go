package client

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/parts"
)

// join makes a call, and fetches whatever the cluster has left out of the reply to keep it within a message.
func join(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	call := func(request, reply any) error {
		return invoke(parts.Accept(ctx), method, request, reply, conn, options...)
	}
	if err := callAnyVersion(call, request, reply); err != nil {
		return err
	}
	jobs := rpc.NewJobServiceClient(conn)
	switch reply := reply.(type) {
	case *rpc.ListJobsResponse:
		return joinJobs(ctx, jobs, filterOf(request), reply)
	case *rpc.ListHistoryResponse:
		shared := reply.SharedSpecs
		reply.SharedSpecs = nil
		for _, entry := range reply.Jobs {
			if err := joinJob(ctx, jobs, filterOf(request), shared, entry); err != nil {
				return err
			}
		}
	case interface{ GetJob() *rpc.Job }:
		return joinJob(ctx, jobs, nil, nil, &rpc.JobHistory{Job: reply.GetJob()})
	case *rpc.CountJobsResponse, *rpc.ListReservedStartsResponse, *rpc.ExplainNodesResponse, *rpc.ListReservationsResponse, *rpc.GetAccountsResponse,
		*rpc.ListBalancesResponse, *rpc.ListRefundsResponse, *rpc.ListLicensesResponse:
		return joinPages(call, request.(proto.Message), reply.(proto.Message))
	}
	return nil
}

func filterOf(request any) *rpc.JobFilter {
	if filtered, ok := request.(interface{ GetFilter() *rpc.JobFilter }); ok {
		return filtered.GetFilter()
	}
	return nil
}

// JoinJobs makes the jobs of a page whole, as ListJobs does. It is for a caller who has decoded the page itself.
func (c *Client) JoinJobs(ctx context.Context, filter *rpc.JobFilter, page *rpc.ListJobsResponse) error {
	return joinJobs(ctx, c.JobServiceClient, filter, page)
}

func joinJobs(ctx context.Context, jobs rpc.JobServiceClient, filter *rpc.JobFilter, page *rpc.ListJobsResponse) error {
	shared, entry := page.SharedSpecs, new(rpc.JobHistory)
	page.SharedSpecs = nil
	for _, entry.Job = range page.Jobs {
		if err := joinJob(ctx, jobs, filter, shared, entry); err != nil {
			return err
		}
	}
	return nil
}

// joinJob gives a job the parts of its spec that it shares, and the rest of its lists.
func joinJob(ctx context.Context, jobs rpc.JobServiceClient, filter *rpc.JobFilter, shared []*rpc.JobSpec, entry *rpc.JobHistory) error {
	job := entry.GetJob()
	if len(job.GetSharedSpecs()) > 0 {
		spec := new(rpc.JobSpec)
		shareFields(spec, job.Spec)
		for _, index := range job.SharedSpecs {
			if int(index) >= len(shared) {
				return status.Errorf(codes.Internal, "the cluster has left out a part of job %d", job.Id)
			}
			shareFields(spec, shared[index])
		}
		job.Spec, job.SharedSpecs = spec, nil
	}
	for job.GetRestToken() != "" {
		rest, err := jobs.GetJobRest(ctx, &rpc.GetJobRestRequest{RestToken: job.RestToken, Jobs: filter.GetJobs()})
		if err != nil {
			return err
		}
		if job.Array != nil {
			job.Array.Tasks = append(job.Array.Tasks, rest.Tasks...)
		}
		job.Attempts = slices.Insert(job.Attempts, max(len(job.Attempts)-1, 0), rest.Attempts...)
		entry.Steps, job.RestToken = append(entry.Steps, rest.Steps...), rest.RestToken
	}
	return nil
}

// shareFields sets each field that a part has. Unlike proto.Merge, it copies nothing.
func shareFields(spec, part *rpc.JobSpec) {
	part.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		spec.ProtoReflect().Set(field, value)
		return true
	})
}

// joinPages adds the further pages of an answer that has them only if it does not fit in one message.
func joinPages(call func(request, reply any) error, request, reply proto.Message) error {
	whole := reply.ProtoReflect()
	for token := whole.Descriptor().Fields().ByName("next_page_token"); whole.Has(token); {
		next, page := request.ProtoReflect().New(), whole.New().Interface()
		proto.Merge(next.Interface(), request)
		next.Set(next.Descriptor().Fields().ByName("page_token"), whole.Get(token))
		if err := call(next.Interface(), page); err != nil {
			return err
		}
		whole.Clear(token)
		proto.Merge(reply, page)
	}
	return nil
}
