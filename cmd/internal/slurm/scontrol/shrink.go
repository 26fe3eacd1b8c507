package scontrol

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/cores"
)

// shrinks reports whether a setting takes nodes from a job, rather than changing what it asks for.
func (s setting) shrinks(job view.Job) bool {
	return s.key == "NodeList" || (s.key == "NumNodes" || s.key == "ReqNodes") && !job.Pending()
}

// shrink makes a running job keep only the nodes that a setting gives. Inside a job, it also writes the scripts that bring a
// shell's variables up to date.
func (s *command) shrink(ctx context.Context, cluster *client.Client, ref *rpc.JobRef, job view.Job, size setting) error {
	request := &rpc.ShrinkJobRequest{Job: ref}
	switch least, _, _ := strings.Cut(size.value, "-"); {
	case size.key == "NodeList":
		request.Keep = &rpc.ShrinkJobRequest_Nodes{Nodes: size.value}
	case strings.EqualFold(size.value, "ALL"):
		request.Keep = &rpc.ShrinkJobRequest_NodeCount{NodeCount: job.GetTotals().GetNodes()}
	default:
		count, err := strconv.ParseUint(least, 10, 31)
		if err != nil {
			return fmt.Errorf("%s=%s: it is the number of nodes that the job keeps", size.key, size.value)
		}
		request.Keep = &rpc.ShrinkJobRequest_NodeCount{NodeCount: uint32(count)}
	}
	reply, err := cluster.ShrinkJob(ctx, request)
	if err != nil || cmp.Or(s.Getenv("SLURM_JOB_ID"), s.Getenv("SLURM_JOBID")) == "" {
		return err
	}
	if err := s.writeResizeScripts(ctx, view.NewJob(reply.GetJob(), s.style)); err != nil {
		return fmt.Errorf("job %d has shrunk, but the scripts that reset its variables were not written: %s", reply.GetJob().GetId(), err.Error())
	}
	return nil
}

func (s *command) writeResizeScripts(ctx context.Context, job view.Job) error {
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return err
	}
	hardware := make(map[string]*rpc.Hardware, len(nodes))
	for _, node := range nodes {
		hardware[node.GetName()] = node.GetHardware()
	}
	cpus := view.Each(job.Current().RemainingAllocations(), func(a *rpc.Allocation) uint32 {
		return cores.UsableCPUs(job.Resources(), a, cores.CPUsPerCore(hardware[a.GetNode()]))
	})
	list, count := `"`+job.GetNodes()+`"`, strconv.Itoa(len(cpus))
	set := [][2]string{
		{"SLURM_NODELIST", list},
		{"SLURM_JOB_NODELIST", list},
		{"SLURM_NNODES", count},
		{"SLURM_JOB_NUM_NODES", count},
		{"SLURM_JOB_CPUS_PER_NODE", `"` + cores.FormatPerNode(cpus) + `"`},
	}
	unset := []string{"SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"}
	if len(job.Resources().GetRequiredNodeTasks()) > 0 {
		unset = append(unset, "SLURM_ARBITRARY_NODELIST", "SLURM_DISTRIBUTION")
	}

	name := fmt.Sprintf("slurm_job_%d_resize", job.GetId())
	for _, shell := range []struct{ suffix, set, unset string }{
		{".sh", "export %s=%s\n", "unset %s\n"}, {".csh", "setenv %s %s\n", "unsetenv %s\n"},
	} {
		var text []byte
		for _, variable := range set {
			text = fmt.Appendf(text, shell.set, variable[0], variable[1])
		}
		for _, variable := range unset {
			text = fmt.Appendf(text, shell.unset, variable)
		}
		if err := s.Files.WriteFile(name+shell.suffix, text, 0o700); err != nil {
			return err
		}
	}
	fmt.Fprintf(s.Out, "To reset Slurm environment variables, execute\n  For bash or sh shells:  . ./%s.sh\n  For csh shells:         source ./%[1]s.csh\n", name)
	return nil
}
