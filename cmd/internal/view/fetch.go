package view

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// Source gives the connection to the cluster. A console.Console is one.
type Source interface {
	Client(ctx context.Context) (*client.Client, error)
}

// Style is how one listing writes its times and sizes.
type Style struct {
	Now        time.Time
	TimeFormat string
	NoConvert  bool // sizes stay in MiB
}

// NewStyle returns the style that the environment asks for.
func NewStyle(c *console.Console) *Style {
	return &Style{Now: time.Now(), TimeFormat: c.Getenv("SLURM_TIME_FORMAT")}
}

// Time writes a time, or returns unset if there is none.
func (s *Style) Time(t *timestamppb.Timestamp, unset string) string {
	if t == nil {
		return unset
	}
	return notation.FormatTime(t.AsTime(), s.Now, s.TimeFormat)
}

func (s *Style) setClock(now *timestamppb.Timestamp) {
	if now != nil {
		s.Now = now.AsTime().Local()
	}
}

// Jobs returns every job that the request picks, and sets the style's clock to the leader's. Each page is
// decoded while the cluster makes the next.
func Jobs(ctx context.Context, c Source, style *Style, request *rpc.ListJobsRequest) ([]Job, error) {
	cluster, err := c.Client(ctx)
	if err != nil {
		return nil, err
	}
	var pages []*rpc.ListJobsResponse
	var decoding errgroup.Group
	request = proto.CloneOf(request)
	request.ShareSpecs = !request.Brief
	for len(pages) == 0 || request.PageToken != "" {
		undecoded, page := new(emptypb.Empty), new(rpc.ListJobsResponse)
		if err := cluster.Connection().Invoke(ctx, rpc.JobService_ListJobs_FullMethodName, request, undecoded); err != nil {
			return nil, err
		}
		encoded := undecoded.ProtoReflect().GetUnknown()
		decoding.Go(func() error {
			if err := decodePage(encoded, page); err != nil {
				return err
			}
			return cluster.JoinJobs(ctx, request.Filter, page)
		})
		pages, request.PageToken = append(pages, page), nextPageToken(encoded)
	}
	if err := decoding.Wait(); err != nil {
		return nil, err
	}
	jobs := make([]Job, 0, len(pages)*len(pages[0].GetJobs()))
	for _, page := range pages {
		style.setClock(page.GetNow())
		for _, job := range page.GetJobs() {
			jobs = append(jobs, NewJob(job, style))
		}
	}
	return jobs, nil
}

// JobPage returns one page of what Jobs does, and moves the request's token to the next. That is empty after the last.
func JobPage(ctx context.Context, c Source, style *Style, request *rpc.ListJobsRequest) ([]Job, error) {
	cluster, err := c.Client(ctx)
	if err != nil {
		return nil, err
	}
	request.ShareSpecs = !request.Brief
	page, err := cluster.ListJobs(ctx, request)
	if err != nil {
		return nil, err
	}
	style.setClock(page.GetNow())
	request.PageToken = page.GetNextPageToken()
	return Each(page.GetJobs(), func(job *rpc.Job) Job { return NewJob(job, style) }), nil
}

// Nodes returns every node, in the natural order of their names.
func Nodes(ctx context.Context, c Source) ([]Node, error) {
	cluster, err := c.Client(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []Node
	for node, err := range cluster.Nodes(ctx, nil) {
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, Node{node})
	}
	return nodes, nil
}

// Config returns the cluster's configuration.
func Config(ctx context.Context, c Source) (*rpc.GetConfigResponse, error) {
	cluster, err := c.Client(ctx)
	if err != nil {
		return nil, err
	}
	return cluster.GetConfig(ctx, &rpc.GetConfigRequest{})
}

// Reservations returns every advance reservation.
func Reservations(ctx context.Context, c Source) ([]Reservation, error) {
	cluster, err := c.Client(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := cluster.ListReservations(ctx, &rpc.ListReservationsRequest{})
	var reservations []Reservation
	for _, reservation := range reply.GetReservations() {
		reservations = append(reservations, Reservation{reservation})
	}
	return reservations, err
}

// Priorities returns the priorities of the waiting jobs that the filter picks, one for each of their partitions.
func Priorities(ctx context.Context, c Source, filter *rpc.JobFilter) ([]*rpc.JobPriority, error) {
	cluster, err := c.Client(ctx)
	if err != nil {
		return nil, err
	}
	var all []*rpc.JobPriority
	for token := ""; ; {
		page, err := cluster.ListPriorities(ctx, &rpc.ListPrioritiesRequest{Filter: filter, PageToken: token})
		if err != nil {
			return nil, err
		}
		all = append(all, page.GetPriorities()...)
		token = page.GetNextPageToken()
		if token == "" {
			return all, nil
		}
	}
}

// Each returns what convert makes of each item.
func Each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
