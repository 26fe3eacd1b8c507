package peer

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const largeAnswer = 4 << 20

func (f *fakeController) GetJobScript(context.Context, *rpc.GetJobScriptRequest) (*rpc.GetJobScriptResponse, error) {
	return &rpc.GetJobScriptResponse{Script: make([]byte, largeAnswer-16)}, nil
}

func TestTheSocketHoldsOnlySoManyUnreadAnswers(t *testing.T) {
	t.Parallel()
	link, a, _ := newLink(t)
	a.lead(1)
	conn := serve(t.Context(), t, link, socketPath(t))
	ask := func(ctx context.Context) (grpc.ClientStream, error) {
		stream, err := conn.NewStream(ctx, anyStream, rpc.JobService_GetJobScript_FullMethodName)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = stream.SendMsg(new(rpc.GetJobScriptRequest)), stream.CloseSend() // RecvMsg gives the cause.
		if header, _ := stream.Header(); header == nil {
			return nil, stream.RecvMsg(new(rpc.GetJobScriptResponse))
		}
		return stream, nil
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	held := 0
	for ; held < 2*limits.UserBytes; held += largeAnswer {
		if _, err := ask(ctx); err != nil {
			if !strings.Contains(status.Convert(err).Message(), "MiB of unread answers") {
				t.Fatal(err)
			}
			break
		}
	}
	if held < limits.UserBytes || held > limits.UserBytes+largeAnswer {
		t.Errorf("the daemon held %d MiB of answers", held>>20)
	}

	// Answers that are cancelled or read make room, so more than the limit can pass.
	cancel()
	for passed := 0; passed <= limits.UserBytes; {
		if stream, err := ask(t.Context()); err == nil && stream.RecvMsg(new(rpc.GetJobScriptResponse)) == nil {
			passed += largeAnswer
		} else if held -= largeAnswer / 1000; held < 0 {
			t.Fatalf("after %d MiB, there is no room: %v", passed>>20, err)
		}
	}
}

func TestALongErrorIsCutAndKeepsItsKind(t *testing.T) {
	long := strings.Repeat("é", limits.Script)
	refusal := ShortenError(rpc.Problem_PROBLEM_UNKNOWN_NODE.Refuse("nodes", "x%s", long).Err())
	if failure := rpc.FailureOf(refusal); failure.GetField() != "nodes" || len(failure.GetMessage()) > longestMessage+3 {
		t.Errorf("the refusal has %d bytes, about %q", len(failure.GetMessage()), failure.GetField())
	}
	plain := status.Convert(ShortenError(status.Error(codes.NotFound, long)))
	if plain.Code() != codes.NotFound || len(plain.Message()) > longestMessage+3 {
		t.Errorf("the error is %v, with %d bytes", plain.Code(), len(plain.Message()))
	}
}
