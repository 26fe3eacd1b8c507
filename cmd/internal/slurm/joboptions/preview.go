package joboptions

import (
	"cmp"
	"context"
	"time"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// Preview says when a job would start, for --test-only.
func (p *Parser) Preview(ctx context.Context, cluster *client.Client, spec *rpc.JobSpec) error {
	reply, err := cluster.PreviewJob(ctx, &rpc.PreviewJobRequest{Spec: spec})
	if p.console.DropRefusedPriority(spec, err) {
		return p.Preview(ctx, cluster, spec)
	}
	if err != nil {
		return p.console.CallFailed("allocation failure: ", err)
	}
	job := reply.GetJob()
	if job.GetStartTime() == nil {
		p.console.Notef("Job %d would be accepted, but its start cannot be foreseen: %s", job.GetId(), cmp.Or(job.GetReasonDetail(), job.GetReason().Name()))
		return nil
	}
	p.console.Notef("Job %d to start at %s using %d processors on nodes %s in partition %s", job.GetId(),
		notation.FormatTime(job.GetStartTime().AsTime(), time.Now(), p.console.Getenv("SLURM_TIME_FORMAT")),
		job.GetTotals().GetCpus(), cmp.Or(job.GetPlannedNodes(), "(null)"), reply.GetPartition())
	return nil
}
