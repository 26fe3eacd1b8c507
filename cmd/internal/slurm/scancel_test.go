package slurm

import (
	"context"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

func (f *fake) CancelJobs(_ context.Context, r *rpc.CancelJobsRequest) (*rpc.CancelJobsResponse, error) {
	f.keep(r.GetFilter())
	return &rpc.CancelJobsResponse{}, nil
}

func TestScancelAsksAndTells(t *testing.T) {
	jobs := queue(t)
	f := serve(t, &fake{jobs: []*rpc.Job{jobs[0], jobs[2]}})
	const first, second = "Cancel job_id=2 name=a_rather_long_name partition=batch [y/n]? ", "Cancel job_id=9_[1-3%2] name=arr partition=batch [y/n]? "
	for _, test := range []struct {
		line, answers string
		want          result
		filter        string // empty if nothing is to be sent
	}{
		{"scancel -v 2 9_3", "", result{stderr: "scancel: Terminating job 2\nscancel: Terminating job 9_3\n"}, "jobs{id:2} jobs{id:9 tasks{first:3 last:3 step:1}}"},
		{"scancel -v -s KILL -u alice", "", result{stderr: "scancel: Signal 9 to job 2\nscancel: Signal 9 to job 9_[1-3%2]\n"}, `users:"alice"`},
		{"scancel -vQ 2", "", result{}, "jobs{id:2}"},
		{"scancel -i -u alice", "what?\nN\nyes\n", result{stdout: first + first + second}, `users:"alice" jobs{id:9 tasks{first:1 last:3 step:1}}`},
		{"scancel -i -u alice", "n\nn\n", result{stdout: first + second}, ""},
		{"SCANCEL_INTERACTIVE=true scancel -u alice", "", result{stdout: first + "\n"}, ""},
		{"scancel -i 2 9 77", "y\nn\n", result{first + second, "scancel: error: Kill job error on job id 77: Invalid job id specified\n", 1}, "jobs{id:2}"},
	} {
		if got := f.run(test.line, test.answers); got != test.want {
			t.Errorf("%s: got %+v, want %+v", test.line, got, test.want)
		}
		sent := f.request.Load()
		if (sent == nil) != (test.filter == "") || sent != nil && !proto.Equal(*sent, parse(t, new(rpc.JobFilter), test.filter)) {
			t.Errorf("%s did not send {%s}", test.line, test.filter)
		}
	}
}
