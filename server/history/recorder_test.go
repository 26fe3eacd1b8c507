package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/backup"
)

// other is another controller's store, or one that does not answer.
type other struct {
	peer.ControllerServiceClient
	store *Store
	// released says that it has no CopyHistory.
	released bool
	// sent, if it is set, is told of each message of a copy, and may end that with an error.
	sent func(*peer.CopyHistoryResponse) error
}

// copyStream is the messages of a copy, and its end.
type copyStream struct {
	grpc.ClientStream
	pieces []*peer.CopyHistoryResponse
	end    error
}

func (s *copyStream) Recv() (piece *peer.CopyHistoryResponse, err error) {
	if len(s.pieces) == 0 {
		return nil, cmp.Or(s.end, io.EOF)
	}
	piece, s.pieces = s.pieces[0], s.pieces[1:]
	return piece, nil
}

func (o other) CopyHistory(ctx context.Context, request *peer.CopyHistoryRequest, _ ...grpc.CallOption) (peer.ControllerService_CopyHistoryClient, error) {
	switch {
	case o.store == nil:
		return nil, errors.New("away")
	case o.released:
		return &copyStream{end: status.Error(codes.Unimplemented, "")}, nil
	}
	stream := new(copyStream)
	stream.end = o.store.Send(ctx, request, func(piece *peer.CopyHistoryResponse) error {
		stream.pieces = append(stream.pieces, piece)
		if o.sent == nil {
			return nil
		}
		return o.sent(piece)
	})
	return stream, nil
}

func (o other) ReadHistory(ctx context.Context, request *peer.ReadHistoryRequest, _ ...grpc.CallOption) (*peer.ReadHistoryResponse, error) {
	return o.store.Since(ctx, request.After)
}

// group is other controllers that all vote.
type group []peer.ControllerServiceClient

func (g group) Others() []peer.ControllerServiceClient      { return g }
func (g group) OtherVoters() []peer.ControllerServiceClient { return g }

// cluster is a state that a test applies commands to.
type cluster struct {
	*fsm.State
	now int64
}

func newCluster(t *testing.T) *cluster { return newClusterAt(t, fsm.Version) }

func newClusterAt(t *testing.T, version uint32) *cluster {
	parsed, err := config.Parse(nil)
	if err != nil {
		t.Fatal(err)
	}
	c := &cluster{State: fsm.New(), now: time.Now().UnixNano()}
	c.apply(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: version, Config: parsed}}})
	return c
}

func (c *cluster) apply(cmd *fsm.Command) {
	cmd.Time, cmd.Actor = c.now, &fsm.Actor{Admin: true}
	c.Apply(c.Index()+1, 1, cmd)
}

func (c *cluster) control(verb fsm.Verb, filter *rpc.JobFilter) {
	c.apply(&fsm.Command{Op: &fsm.Command_ControlJobs{ControlJobs: &fsm.ControlJobs{Verb: verb, Filter: filter}}})
}

func (c *cluster) finish(jobs int) {
	for range jobs {
		submit := &fsm.Submit{Spec: &rpc.JobSpec{Partitions: []string{"batch"}}, Owner: new(rpc.User), Script: fsm.NewBlob(nil), Environment: fsm.NewBlob(nil)}
		c.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: submit}})
	}
	c.control(fsm.Verb_VERB_CANCEL, &rpc.JobFilter{Partitions: []string{"batch"}})
}

// forget lets min_job_age pass, after confirming the history up to an index.
func (c *cluster) forget(confirmed uint64) {
	c.apply(&fsm.Command{Op: &fsm.Command_ConfirmHistory{ConfirmHistory: &fsm.ConfirmHistory{Through: confirmed}}})
	c.now += int64(time.Hour)
	c.apply(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
}

func catchUp(t *testing.T, c *cluster, store *Store, others ...peer.ControllerServiceClient) error {
	recorder := NewRecorder(store, group(others), slog.New(slog.DiscardHandler))
	for {
		if more, err := recorder.advance(t.Context(), c.State); !more || err != nil {
			return err
		}
	}
}

func rows(t *testing.T, store *Store) *peer.ReadHistoryResponse {
	all := new(peer.ReadHistoryResponse)
	for all.Through < store.Index() {
		batch, err := store.Since(t.Context(), all.Through)
		if err != nil {
			t.Fatal(err)
		}
		proto.Merge(all, batch)
	}
	return all
}

func TestStoresAgreeWhateverTheyMissed(t *testing.T) {
	c, dir := newCluster(t), t.TempDir()
	steady, away, killed := open(t, dir+"/steady"), open(t, dir+"/away"), open(t, dir+"/killed")
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	c.finish(10)
	must(catchUp(t, c, steady), catchUp(t, c, away), catchUp(t, c, killed))

	// Nothing leaves the state until it is confirmed, so a store that wrote and then died loses nothing.
	must(killed.Close())
	c.control(fsm.Verb_VERB_REQUEUE, &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: 3}}})
	c.finish(batchJobs + 10)
	c.forget(0)
	if c.Job(1) == nil {
		t.Fatal("a job left the state unconfirmed")
	}
	killed = open(t, dir+"/killed")
	must(catchUp(t, c, steady), catchUp(t, c, killed))

	c.forget(steady.Index())
	if c.Job(1) != nil {
		t.Fatal("a confirmed job stays in the state")
	}
	c.finish(5)
	empty := open(t, filepath.Join(dir, "empty"))
	if err := catchUp(t, c, away, other{store: empty}, other{}); err == nil || away.Index() != 10 {
		t.Fatalf("with no controller to copy from, the store reached %d and said %v", away.Index(), err)
	}
	if away.copying.Waiting() == 0 {
		t.Error("a store that cannot copy the history is not on its way to a stall")
	}
	must(catchUp(t, c, away, other{}, other{store: steady}), catchUp(t, c, empty, other{store: away, released: true}), catchUp(t, c, steady), catchUp(t, c, killed))

	want := rows(t, steady)
	if len(want.Archives) != batchJobs+25 {
		t.Errorf("the history has %d jobs", len(want.Archives))
	}
	for name, store := range map[string]*Store{"away": away, "killed": killed, "empty": empty} {
		if !proto.Equal(rows(t, store), want) || store.copying.Waiting() > 0 {
			t.Errorf("the store that was %s differs", name)
		}
	}
}

func TestHistoryThatNobodyHasIsSkipped(t *testing.T) {
	c := newCluster(t)
	c.finish(3)
	c.forget(3)
	c.finish(1)
	store := open(t, filepath.Join(t.TempDir(), "deleted"))
	if err := catchUp(t, c, store); err != nil || len(found(t, store, Query{})) != 1 || store.Index() != 4 {
		t.Errorf("the store has %v up to %d: %v", found(t, store, Query{}), store.Index(), err)
	}
}

func TestASeedThatCannotBeRemovedIsNoStall(t *testing.T) {
	c, dir := newCluster(t), t.TempDir()
	source, err := Open(t.Context(), filepath.Join(dir, "source.db"))
	check(t, err)
	defer source.Close()
	restored, err := Open(t.Context(), filepath.Join(dir, "restored.db"))
	check(t, err)
	defer restored.Close()
	c.finish(3)
	check(t, catchUp(t, c, source))
	c.forget(source.Index())

	var saved bytes.Buffer
	id := c.History().ID
	check(t, backup.Write(&saved, new(fsm.Manifest), c.State, source.Export(t.Context(), c.State)), os.WriteFile(restored.SeedPath(id), saved.Bytes(), 0o600))
	check(t, os.MkdirAll(filepath.Join(restored.SeedPath(id+1), "entry"), 0o700))
	check(t, catchUp(t, c, restored))
	if waiting := restored.copying.Waiting(); waiting != 0 || restored.Index() != source.Index() {
		t.Errorf("the store has reached %d of %d, and its copy has waited for %v", restored.Index(), source.Index(), waiting)
	}
}
