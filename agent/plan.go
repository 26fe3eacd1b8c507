package agent

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/dialect"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// containerVersion is the cluster version from which every node can run containers.
	containerVersion        = 2
	defaultContainerCacheMB = 64 << 10
)

// planner turns the leader's launch of an attempt into the plan that a keeper runs. It adds all that depends on the node's
// hardware and the cluster's settings, of which a keeper knows nothing.
type planner struct {
	node, socket string
	host         host
	settings     *peer.NodeSettings
}

func (p *planner) plan(id *peer.AttemptId, launch *peer.Launch) *wire.Plan {
	c := p.settings.GetConfig()
	confinement := p.confinement(launch.GetAllocation())
	job := p.subject()
	cores := p.offeredCores(launch.GetAllocation())
	job.Key, job.Launch, job.GPUs = wire.KeyOf(id), launch, p.selectGPUs(launch.GetAllocation(), confinement.GetDeniedDevices(), cores)
	job.CPUsPerCore = cores.GetCpusPerCore()
	plan := &wire.Plan{
		Node: p.node, KillWait: c.GetKillWait(), UnkillableTimeout: c.GetUnkillableTimeout(),
		Prolog: planHook(job, "prolog", c.GetProlog(), c.GetPrologTimeout()),
		Epilog: planHook(job, "epilog", c.GetEpilog(), c.GetEpilogTimeout()),
		Launch: trimLaunch(launch), Confinement: confinement, Gpus: job.GPUs, UnpropagatedLimits: c.GetUnpropagatedLimits(),
		DefaultEnvironment: job.Defaults(), NodeEnvironment: job.OfNode(), Processors: cores, CpuConfig: c.GetCpus(),
		ClusterVersion: p.settings.GetClusterVersion(),
		TaskSettings: &wire.TaskSettings{
			Prolog: c.GetTaskProlog(), Epilog: c.GetTaskEpilog(), EpilogTimeout: c.GetEpilogTimeout(),
			KillOnBadExit: c.GetKillOnBadExit(), WaitTime: c.GetWaitTime(),
		},
	}
	if c.GetPrivateTmp() {
		plan.PrivateTmp = &wire.PrivateTmp{SharedPaths: []string{p.socket}}
	}
	if p.settings.GetClusterVersion() >= containerVersion {
		plan.ContainerRuntime = &wire.ContainerRuntime{Program: c.GetContainerRuntime(), CacheMb: cmp.Or(c.GetContainerCache(), defaultContainerCacheMB)}
	}
	if launch.GetFirst() {
		plan.JobEnvironment = job.OfJob()
		if !launch.GetSpec().GetAllocation() {
			plan.Script = planScript(job, plan)
		}
	}
	return plan
}

// subject describes the node, without a job.
func (p *planner) subject() *variables.Subject {
	return &variables.Subject{Node: p.node, Cluster: p.settings.GetConfig().GetName(), Socket: p.socket, Switches: p.settings.GetSwitches(), Block: p.settings.GetBlock()}
}

// siteEnvironment is for the site's programs that are about no job.
func (p *planner) siteEnvironment() variables.List { return p.subject().OfSite() }

func planHook(job *variables.Subject, kind, path string, timeout *durationpb.Duration) *wire.Hook {
	if path == "" {
		return nil
	}
	return &wire.Hook{Path: path, Timeout: timeout, Environment: job.OfHook(kind).Strings()}
}

func planScript(job *variables.Subject, plan *wire.Plan) *wire.Script {
	launch, spec := job.Launch, job.Launch.GetSpec()
	files := dialect.FilesOf(spec, launch.GetArray() != nil)
	script := &wire.Script{
		Owner: launch.GetOwner(), Text: launch.GetScript(), Arguments: spec.GetArguments(), Limits: spec.GetResourceLimits(),
		Environment:      slices.Concat(job.InheritedByScript(), plan.GetJobEnvironment(), plan.GetNodeEnvironment(), job.OfScript()),
		LoginEnvironment: spec.GetLoginEnvironment(), WorkDir: spec.GetWorkDir(), Umask: 0o022,
		Stdin:  []byte(job.Path(spec.GetWorkDir(), files.Stdin)),
		Stdout: []byte(job.Path(spec.GetWorkDir(), files.Stdout)),
		Stderr: []byte(job.Path(spec.GetWorkDir(), files.Stderr)),
		Truncate: spec.GetOpenMode() == rpc.OpenMode_OPEN_MODE_TRUNCATE ||
			spec.GetOpenMode() == rpc.OpenMode_OPEN_MODE_UNSPECIFIED && !launch.GetRanBefore(),
	}
	if spec != nil && spec.Umask != nil {
		script.Umask = spec.GetUmask()
	}
	return script
}

// confinement returns nil if the attempt gets no cgroups.
func (p *planner) confinement(allocation *rpc.Allocation) *wire.Confinement {
	controllers := p.host.cgroups.GetDirectories()
	if !p.settings.GetConfig().GetConfine() || len(controllers) == 0 {
		return nil
	}
	c := &wire.Confinement{Cgroups: p.host.cgroups}
	if controllers[cgroup.Devices] != "" {
		c.DeniedDevices = p.deniedDevices(allocation)
	}
	return c
}

// trimLaunch returns a launch less what may be large and is either in the plan's script or of no use to a keeper. Every other
// field is kept, so a new option of a job reaches the keeper with no change here.
func trimLaunch(launch *peer.Launch) *peer.Launch {
	trimmed := peer.ShallowCopy(launch)
	trimmed.Script, trimmed.Environment = nil, nil
	if launch.GetSpec() != nil {
		spec := peer.ShallowCopy(launch.GetSpec())
		spec.Arguments, spec.ResourceLimits, spec.SubmitLine = nil, nil, nil
		spec.Array, spec.Dependencies, spec.RuleOutcome = nil, nil, nil
		trimmed.Spec = spec
	}
	return trimmed
}
