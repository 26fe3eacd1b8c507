package pmix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
)

// rig is a Server for ranks 0 and 2 of three, whose helper is the test.
type rig struct {
	*Server
	helper chan *Control
	ends   chan string // the calls to Abort and Fail
}

func newRig(t *testing.T, uid int) *rig {
	t.Helper()
	r := &rig{helper: make(chan *Control, 1), ends: make(chan string, 1)}
	exit := make(chan struct{})
	var err error
	r.Server, err = Listen(Step{
		Job: Job{Namespace: "space", Nodes: []string{"a", "b"}, NodeOfRank: []int{0, 1, 0}}, UID: uid,
		RunHelper: func(ctx context.Context, files []*os.File) error {
			r.helper <- NewControl(files[0], maxMessage)
			select {
			case <-ctx.Done():
			case <-exit:
			}
			return errors.Join(context.Cause(ctx), files[0].Close(), files[1].Close(), files[2].Close())
		},
		Fence: func(_ context.Context, data []byte) ([]byte, error) { return append(data, " and b's"...), nil },
		Abort: func(rank, status int, message string) { r.ends <- fmt.Sprint(rank, status, " ", message) },
		Fail:  func(err error) { r.ends <- err.Error() },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		r.stop()
		close(exit)
		r.Close()
	})
	return r
}

func (r *rig) dial(t *testing.T) net.Conn {
	t.Helper()
	variables := r.Environment(0)
	_, address, _ := strings.Cut(variables[len(variables)-1], ";tcp4://")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// connect has a task connect, and returns the helper's end once it has been told of the job.
func (r *rig) connect(t *testing.T) *Control {
	t.Helper()
	r.dial(t)
	control, job := <-r.helper, Job{}
	if err := control.Receive(&job); err != nil || job.Namespace != "space" {
		t.Fatalf("got %v, %v", job, err)
	}
	return control
}

func TestTheHelpersRequestsAreServed(t *testing.T) {
	r := newRig(t, os.Geteuid())
	control := r.connect(t)
	ask := func(request Message) (answer Message) {
		if err := errors.Join(control.Send(request), control.Receive(&answer)); err != nil || answer.Kind != request.Kind {
			t.Fatalf("%v got %v, %v", request, answer, err)
		}
		return answer
	}
	ask(Message{Kind: Connected, Rank: 0})
	ask(Message{Kind: Connected, Rank: 2})
	if all := ask(Message{Kind: Fence, Data: []byte("a's")}).Data; string(all) != "a's and b's" {
		t.Errorf("the fence gave %q", all)
	}
	ask(Message{Kind: Finalized, Rank: 0})
	if r.Unfinished(0) || !r.Unfinished(2) {
		t.Error("rank 0 has finalized, and rank 2 has not")
	}
	if err := control.Send(Message{Kind: Abort, Rank: 2, Status: 256, Data: []byte("why")}); err != nil {
		t.Fatal(err)
	}
	if got := <-r.ends; got != "2 1 why" {
		t.Errorf("the abort was %q", got)
	}
}

func TestAHelperThatBreaksTheProtocolFailsTheStep(t *testing.T) {
	for _, message := range []any{"text", Message{Kind: "spawn"}, Message{Kind: Abort, Rank: 1}, Message{Kind: Connected, Rank: -1}} {
		r := newRig(t, os.Geteuid())
		if err := r.connect(t).Send(message); err != nil {
			t.Fatal(err)
		}
		if got := <-r.ends; !strings.Contains(got, "broken its protocol") {
			t.Errorf("after %v: %s", message, got)
		}
	}
}

func TestAnotherUserStartsNothing(t *testing.T) {
	r := newRig(t, os.Geteuid()+1)
	if _, err := r.dial(t).Read(make([]byte, 1)); !errors.Is(err, io.EOF) || len(r.helper)+len(r.ends) > 0 {
		t.Errorf("the connection got %v, with %d helpers and %d aborts", err, len(r.helper), len(r.ends))
	}
}
