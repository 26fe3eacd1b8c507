package api

import (
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/access"
	"github.com/quorate/quorate/server/directory"
	"github.com/quorate/quorate/server/validate"
)

const (
	// heartbeat is the longest that a watcher hears nothing. The caller's rights are checked as often.
	heartbeat = 1500 * time.Millisecond
	// watchPause follows each look at the state, so that a busy cluster wakes a watcher only so often.
	watchPause = 10 * time.Millisecond
)

// Watch implements rpc.EventServiceServer. A watcher only reads states that are finished with, so
// one that is slow holds up nothing.
func (s *Server) Watch(request *rpc.WatchRequest, stream rpc.EventService_WatchServer) error {
	ctx := stream.Context()
	w, err := s.newWatcher(ctx, request)
	if err != nil {
		return err
	}
	c := callOf(ctx)
	var lastSent time.Time
	for {
		// Each look takes a turn, since every change wakes all of a user's watches.
		if err := quota.CallOf(ctx).ResumeTurn(ctx); err != nil {
			return err
		}
		view, changed := s.replica.State()
		c.rights = c.rights.At(view)
		response, failure := w.next(view, c.rights)
		quota.CallOf(ctx).EndTurn()
		if failure != nil {
			return failure.Err()
		}
		atEnd, due := w.position >= view.LastEvent(), time.Since(lastSent) >= heartbeat
		if done := atEnd && request.StopAtEnd; len(response.Events) > 0 || due || done {
			if err := s.checkWatcher(ctx, view); err != nil {
				return err
			}
			if err := sendInParts(response, stream.Send); err != nil || done {
				return err
			}
			lastSent = time.Now()
		}
		if atEnd {
			time.Sleep(watchPause)
			select {
			case <-changed:
			case <-time.After(heartbeat - time.Since(lastSent)):
			case <-ctx.Done():
				return nil
			}
		}
	}
}

// checkWatcher ends a watch whose caller has lost their rights, or that would hear nothing new here.
func (s *Server) checkWatcher(ctx context.Context, view *fsm.State) error {
	if leadership, _ := s.replica.Leadership(); !leadership.HasLeader() {
		return status.Error(codes.Unavailable, "this controller has no leader")
	}
	claim, err := s.claimOf(ctx)
	if err == nil {
		_, err = s.identify(ctx, view, claim, directory.BriefWait)
	}
	return err
}

// cursorAt returns the cursor that follows the event of this number.
func cursorAt(number uint64) string { return strconv.FormatUint(number, 10) }

// watcher is one stream's place among the events, and its filter.
type watcher struct {
	position uint64
	jobs     map[uint64]bool
	users    map[string]bool
}

func (s *Server) newWatcher(ctx context.Context, request *rpc.WatchRequest) (*watcher, error) {
	if proto.Size(request) > limits.Spec {
		return nil, validate.TooLarge("", "the request", limits.Spec).Err()
	}
	if failure := checkEnvelope(request); failure != nil {
		return nil, failure.Err()
	}
	w := &watcher{jobs: map[uint64]bool{}, users: map[string]bool{}}
	for _, id := range request.JobIds {
		w.jobs[id] = true
	}
	view, err := s.currentState(ctx)
	if err != nil {
		return nil, err
	}
	owners, err := s.ownersNamed(ctx, view, "users", request.Users)
	if err != nil {
		return nil, err
	}
	for _, user := range slices.Concat(request.Users, owners) {
		w.users[user] = true
	}
	switch {
	case request.Cursor != "":
		w.position, err = strconv.ParseUint(request.Cursor, 10, 64)
		if err != nil || w.position > view.LastEvent() {
			return nil, invalid.Refuse("cursor", "this is not a cursor of this cluster").Err()
		}
	case request.FromOldest:
		w.position = view.EventsDropped()
	default:
		w.position = view.LastEvent()
	}
	return w, nil
}

// currentState returns this controller's state once it holds everything acknowledged before the call.
func (s *Server) currentState(ctx context.Context) (*fsm.State, error) {
	if leadership, _ := s.replica.Leadership(); leadership.Term != nil {
		return leadership.Term.Read(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, leaderWait)
	defer cancel()
	conn, ctx, done, err := s.link.Leader(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	leader, err := peer.NewControllerServiceClient(conn).Describe(ctx, new(peer.DescribeRequest))
	for err == nil {
		view, changed := s.replica.State()
		if view.Index() >= leader.Controller.AppliedIndex {
			return view, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return nil, status.Errorf(codes.Unavailable, "this controller is behind the leader: %v", err)
}

// sendInParts sends a response, in several if its one event has more task ranges than fit in a message. Each part is an
// event in itself, so a caller who does not join them loses nothing.
func sendInParts(response *rpc.WatchResponse, send func(*rpc.WatchResponse) error) error {
	if len(response.Events) != 1 || proto.Size(response) <= limits.Message {
		return send(response)
	}
	event := response.Events[0]
	number, _ := strconv.ParseUint(event.Cursor, 10, 64) // it was made here
	for tasks := event.GetJob().GetTasks(); len(tasks) > 0; {
		change := table.Edit(event.GetJob())
		change.Tasks = take(&window{most: pageBytes}, tasks)
		tasks = tasks[len(change.Tasks):]
		part := &rpc.WatchResponse{Cursor: event.Cursor, Continued: len(tasks) > 0}
		if part.Continued {
			part.Cursor = cursorAt(number - 1)
		}
		part.Events = []*rpc.Event{{Cursor: part.Cursor, Time: event.Time, Change: &rpc.Event_Job{Job: change}}}
		if err := send(part); err != nil {
			return err
		}
	}
	return nil
}

// next returns the next batch of events, and moves past them. An event that is larger than a page comes alone.
func (w *watcher) next(view *fsm.State, rights *access.Rights) (*rpc.WatchResponse, *rpc.Failure) {
	if missed := view.EventsDropped(); w.position < missed {
		return nil, rpc.Problem_PROBLEM_CURSOR_EXPIRED.Refuse("cursor", "%d events after the cursor are no longer kept", missed-w.position)
	}
	response, size := new(rpc.WatchResponse), 0
	for number, event := range view.Events(w.position) {
		bytes, wanted := proto.Size(event), w.wants(view, event) && rights.SeesEvent(view, event)
		if wanted && bytes > pageBytes && len(response.Events) > 0 {
			break
		}
		w.position, size = number, size+bytes // Those that are not wanted count too, or they could hold up a heartbeat.
		if wanted {
			rights.RedactEvent(view, event)
			response.Events = append(response.Events, &rpc.Event{Cursor: cursorAt(number), Time: event.Time, Change: event.Change})
		}
		if len(response.Events) == pageItems || size >= pageBytes {
			break
		}
	}
	response.Cursor = cursorAt(w.position)
	return response, nil
}

func (w *watcher) wants(view *fsm.State, event *rpc.Event) bool {
	job := event.GetJob()
	if job == nil {
		return len(w.jobs)+len(w.users) == 0
	}
	if len(w.jobs) > 0 && !w.jobs[job.JobId] && (job.ArrayId == 0 || !w.jobs[job.ArrayId]) {
		return false
	}
	if len(w.users) == 0 || w.users[job.User] {
		return true
	}
	// An event holds only the name that the owner had then. The job, while it lasts, has the uid.
	stored := view.Job(job.JobId)
	return stored != nil && w.users[strconv.FormatUint(uint64(stored.Owner.Uid), 10)]
}
