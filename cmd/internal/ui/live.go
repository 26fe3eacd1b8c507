package ui

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

const (
	// statusInterval is how often an open page polls the controllers' status, because an election raises no event.
	statusInterval = time.Second
	// statusWait is how long the controllers have to answer.
	statusWait = 4 * time.Second
	// maxPageAge is how soon a page is refreshed even without an event, because its times and usage change.
	maxPageAge = 10 * time.Second
)

// eventCounter counts the cluster's events.
type eventCounter struct {
	mu     sync.Mutex
	events uint64
	next   chan struct{}
}

// read returns the count, and a channel that is closed when it grows.
func (c *eventCounter) read() (uint64, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = make(chan struct{})
	}
	return c.events, c.next
}

func (c *eventCounter) increment() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events++
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}

// follow watches until ctx ends. An error counts as an event, since some may have been missed; the
// pages' own calls report its cause.
func (c *eventCounter) follow(ctx context.Context, cluster *client.Client) {
	for {
		for range cluster.Events(ctx, new(rpc.WatchRequest)) {
			c.increment()
		}
		select {
		case <-time.After(statusInterval):
		case <-ctx.Done():
			return
		}
	}
}

func (d *Dashboard) status(ctx context.Context) (*rpc.GetStatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusWait)
	defer cancel()
	answer, err := d.cluster.GetStatus(ctx, new(rpc.GetStatusRequest))
	if status.Code(err) == codes.DeadlineExceeded {
		err = status.Error(codes.Unavailable, "No controller answers. Running jobs are not disturbed.")
	}
	return answer, err
}

// stamp identifies the state of the cluster that a page was made from. The status may be nil.
func stamp(events uint64, status *rpc.GetStatusResponse) string {
	text := fmt.Sprintf("%d-%s", events, status.GetLeader())
	for _, controller := range status.GetControllers() {
		text += fmt.Sprintf("-%d", controller.Term) // zero unless it answered
	}
	return text
}

// awaitChange answers when the page with the given stamp is out of date.
func (d *Dashboard) awaitChange(w http.ResponseWriter, r *http.Request) {
	defer w.WriteHeader(http.StatusNoContent)
	ctx, cancel := context.WithTimeout(r.Context(), maxPageAge)
	defer cancel()
	for ctx.Err() == nil {
		events, next := d.eventCounter.read()
		status, _ := d.status(ctx) // a missing status gives a stamp of its own
		if stamp(events, status) != r.URL.Query().Get("since") {
			return
		}
		select {
		case <-next:
		case <-time.After(statusInterval):
		case <-ctx.Done():
		}
	}
}
