package client

import (
	"context"
	"fmt"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	// DefaultSocket is where a daemon serves the users of its host, unless it is told otherwise.
	DefaultSocket = "/run/quorate/quorate.sock"
	// DefaultPatience lasts for many elections, and ends before the 10 s after which workflow tools
	// such as Parsl give up on a command.
	DefaultPatience = 9 * time.Second
)

// Client is a connection to a cluster. It is safe for concurrent use.
type Client struct {
	rpc.JobServiceClient
	rpc.ClusterServiceClient
	rpc.AccountingServiceClient
	rpc.EventServiceClient
	rpc.TokenServiceClient
	rpc.AdminServiceClient

	conn    *grpc.ClientConn
	retries retrier
}

// New returns a Client. It connects at the first call, so it succeeds even if no daemon runs.
func New(options ...Option) (*Client, error) {
	s := settings{repeatLimit: repeatLimit, notify: printNotice}
	for _, option := range options {
		option(&s)
	}
	if err := s.fillFromEnvironment(); err != nil {
		return nil, err
	}
	target, dialing, err := s.route()
	if err != nil {
		return nil, err
	}
	retries := retrier{patience: s.patience, awaitsOutcome: s.awaitsOutcome, repeatLimit: s.repeatLimit, notify: s.notify, remote: s.remote != nil}
	conn, err := grpc.NewClient(target, append(dialing,
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: DefaultPatience,
		}),
		grpc.WithStaticStreamWindowSize(limits.Window), grpc.WithStaticConnWindowSize(limits.Window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.Message)),
		grpc.WithChainUnaryInterceptor(join, retries.call),
	)...)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return &Client{
		JobServiceClient:        rpc.NewJobServiceClient(conn),
		ClusterServiceClient:    rpc.NewClusterServiceClient(conn),
		AccountingServiceClient: rpc.NewAccountingServiceClient(conn),
		EventServiceClient:      rpc.NewEventServiceClient(conn),
		TokenServiceClient:      rpc.NewTokenServiceClient(conn),
		AdminServiceClient:      rpc.NewAdminServiceClient(conn),
		conn:                    conn,
		retries:                 retries,
	}, nil
}

// Close ends the connection, and any call in progress.
func (c *Client) Close() error {
	return c.conn.Close()
}

// Connection returns the connection to the daemon, for services that the Client has no methods for.
func (c *Client) Connection() grpc.ClientConnInterface {
	return c.conn
}

// RepeatChange sends a stream that changes something, such as Restore's, and repeats it as the Client
// repeats any other change. Every try must carry the same request id. No try is cut short.
func (c *Client) RepeatChange(ctx context.Context, send Send) error {
	return c.retries.change(ctx, func(ctx context.Context, _ time.Time, options ...grpc.CallOption) error { return send(ctx, options...) })
}

// Jobs yields every job that the request picks, page after page. An error is the last thing yielded.
func (c *Client) Jobs(ctx context.Context, request *rpc.ListJobsRequest) iter.Seq2[*rpc.Job, error] {
	return pages(request.GetPageToken(), func(token string) ([]*rpc.Job, string, error) {
		next := &rpc.ListJobsRequest{}
		proto.Merge(next, request)
		next.PageToken = token
		page, err := c.ListJobs(ctx, next)
		return page.GetJobs(), page.GetNextPageToken(), err
	})
}

// Nodes yields every node that the request picks, as Jobs does. A nil request picks all.
func (c *Client) Nodes(ctx context.Context, request *rpc.ListNodesRequest) iter.Seq2[*rpc.Node, error] {
	return pages(request.GetPageToken(), func(token string) ([]*rpc.Node, string, error) {
		next := &rpc.ListNodesRequest{}
		proto.Merge(next, request)
		next.PageToken = token
		page, err := c.ListNodes(ctx, next)
		return page.GetNodes(), page.GetNextPageToken(), err
	})
}

// History yields every job, past or present, that the request picks, as Jobs does.
func (c *Client) History(ctx context.Context, request *rpc.ListHistoryRequest) iter.Seq2[*rpc.JobHistory, error] {
	return pages(request.GetPageToken(), func(token string) ([]*rpc.JobHistory, string, error) {
		next := &rpc.ListHistoryRequest{}
		proto.Merge(next, request)
		next.PageToken = token
		page, err := c.ListHistory(ctx, next)
		return page.GetJobs(), page.GetNextPageToken(), err
	})
}

// Shares yields a fairshare tree from the top down, as Jobs does.
func (c *Client) Shares(ctx context.Context, request *rpc.ListSharesRequest) iter.Seq2[*rpc.Share, error] {
	return pages(request.GetPageToken(), func(token string) ([]*rpc.Share, string, error) {
		next := &rpc.ListSharesRequest{}
		proto.Merge(next, request)
		next.PageToken = token
		page, err := c.ListShares(ctx, next)
		return page.GetShares(), page.GetNextPageToken(), err
	})
}

// Wait returns when a job, or every task of an array, has finished. It rides out outages of any
// length; only ctx bounds it.
func (c *Client) Wait(ctx context.Context, jobID uint64) (*rpc.WaitJobResponse, error) {
	return c.WaitJob(ctx, &rpc.WaitJobRequest{JobId: jobID})
}

func pages[T any](first string, fetch func(token string) (items []*T, next string, err error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for token := first; ; {
			items, next, err := fetch(token)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			token = next
			if token == "" {
				return
			}
		}
	}
}
