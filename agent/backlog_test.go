package agent

import (
	"io"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

func TestOneJobsStepsHoldUpNothingElse(t *testing.T) {
	const heavy, light, stepless, steps = 1, 2, 3, 17_000
	waiting, name := wire.NewQueue[*peer.SessionRequest](), strings.Repeat("n", limits.Label)
	ended := func(job uint64) *peer.SessionRequest {
		return &peer.SessionRequest{Reports: []*peer.Report{{Id: &peer.AttemptId{JobId: job}, Phase: peer.Phase_PHASE_ENDED}}}
	}
	all := new(peer.SessionRequest)
	for number := range uint32(steps) {
		all.Steps = append(all.Steps, &rpc.Step{JobId: heavy, Number: number, Name: name})
	}
	waiting.Put(all)
	waiting.Put(ended(heavy))

	var messages int
	stepsSent, reportedIn := map[uint64]uint32{}, map[uint64]int{}
	sendRequests(t.Context(), waiting, func(request *peer.SessionRequest) error {
		messages++
		if messages == 1 {
			waiting.Put(&peer.SessionRequest{Steps: []*rpc.Step{{JobId: light}}})
			waiting.Put(ended(light))
			waiting.Put(ended(stepless))
		}
		if size := proto.Size(request); size > backlogPiece+2*limits.Label {
			t.Errorf("a message has %d bytes", size)
		}
		for _, step := range request.Steps {
			if step.Number != stepsSent[step.JobId] || reportedIn[step.JobId] != 0 {
				t.Fatalf("step %d.%d is out of order", step.JobId, step.Number)
			}
			stepsSent[step.JobId]++
		}
		for _, report := range request.Reports {
			reportedIn[report.Id.JobId] = messages
		}
		if reportedIn[heavy] != 0 {
			return io.EOF
		}
		return nil
	})
	if reportedIn[stepless] != 2 || reportedIn[light] != 3 || stepsSent[light] != 1 || stepsSent[heavy] != steps {
		t.Errorf("the jobs' steps are %v, and their reports came in the messages %v", stepsSent, reportedIn)
	}
}
