package agent

import (
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/step"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/dialect"
	"github.com/quorate/quorate/rpc/peer"
)

// planner works out everything about an attempt that a keeper should not have to know.
type planner struct {
	node, socket string
	host         host
	settings     *peer.NodeSettings
}

// job is an attempt as one node sees it.
type job struct {
	*peer.Launch
	id   *peer.AttemptId
	node string
}

func (p *planner) plan(id *peer.AttemptId, launch *peer.Launch) *wire.Plan {
	j, c := job{launch, id, p.node}, p.settings.GetConfig()
	plan := &wire.Plan{
		Node: p.node, KillWait: c.GetKillWait(), UnkillableTimeout: c.GetUnkillableTimeout(),
		Prolog: p.hook(j, "prolog", c.GetProlog(), c.GetPrologTimeout()),
		Epilog: p.hook(j, "epilog", c.GetEpilog(), c.GetEpilogTimeout()),
		Launch: brief(launch), Confinement: p.confinement(j), UnpropagatedLimits: c.GetUnpropagatedLimits(),
	}
	plan.Gpus = p.selectGPUs(j, plan.GetConfinement().GetDeniedDevices())
	plan.DefaultEnvironment = p.defaultEnvironment(plan.GetGpus())
	plan.NodeEnvironment = p.nodeEnvironment(j, plan.GetGpus())
	if launch.GetFirst() {
		plan.JobEnvironment = p.jobEnvironment(j)
		if !launch.GetSpec().GetAllocation() {
			plan.Script = p.script(j, plan)
		}
	}
	return plan
}

func (p *planner) hook(j job, kind, path string, timeout *durationpb.Duration) *wire.Hook {
	if path == "" {
		return nil
	}
	return &wire.Hook{Path: path, Timeout: timeout, Environment: p.hookEnvironment(j, kind).Strings()}
}

func (p *planner) script(j job, plan *wire.Plan) *wire.Script {
	spec := j.GetSpec()
	files := dialect.FilesOf(spec, j.GetArray() != nil)
	script := &wire.Script{
		Owner: j.GetOwner(), Text: j.GetScript(), Arguments: spec.GetArguments(), Limits: spec.GetResourceLimits(),
		Environment:      p.scriptEnvironment(j, plan),
		LoginEnvironment: spec.GetLoginEnvironment(), WorkDir: spec.GetWorkDir(), Umask: 0o022,
		Stdin:  j.path(files.Stdin),
		Stdout: j.path(files.Stdout),
		Stderr: j.path(files.Stderr),
		Truncate: spec.GetOpenMode() == rpc.OpenMode_OPEN_MODE_TRUNCATE ||
			spec.GetOpenMode() == rpc.OpenMode_OPEN_MODE_UNSPECIFIED && !j.GetRanBefore(),
	}
	if spec != nil && spec.Umask != nil {
		script.Umask = spec.GetUmask()
	}
	return script
}

func (j job) path(pattern string) []byte {
	return []byte(step.Task{Job: j.id.GetJobId(), Launch: j.Launch, Node: j.node}.Path(j.GetSpec().GetWorkDir(), pattern))
}

// confinement returns nil if the attempt gets no cgroups.
func (p *planner) confinement(j job) *wire.Confinement {
	controllers := p.host.cgroups.GetDirectories()
	if !p.settings.GetConfig().GetConfine() || len(controllers) == 0 {
		return nil
	}
	c := &wire.Confinement{Cgroups: p.host.cgroups, Cpus: p.host.pinnable}
	files := gpuFiles(p.offeredGPUs())
	// With some devices open to all, a job could not be told the numbers of its own.
	if controllers[cgroup.Devices] == "" || slices.Contains(files, "") {
		return c
	}
	for index, file := range files {
		if !slices.Contains(j.GetAllocation().GetGpuIndexes(), uint32(index)) {
			c.DeniedDevices = append(c.DeniedDevices, file)
		}
	}
	return c
}

// brief returns a launch less what only the script needs, which may be large.
func brief(l *peer.Launch) *peer.Launch {
	spec := l.GetSpec()
	return &peer.Launch{
		Spec: &rpc.JobSpec{
			Name: spec.GetName(), SubmitHost: spec.GetSubmitHost(), Warning: spec.GetWarning(), Detached: spec.GetDetached(),
			WorkDir: spec.GetWorkDir(),
		},
		Owner: l.GetOwner(), Array: l.GetArray(), Nodes: l.GetNodes(), First: l.GetFirst(),
		Allocation: l.GetAllocation(), Allocations: l.GetAllocations(), Addresses: l.GetAddresses(),
	}
}
