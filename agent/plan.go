package agent

import (
	"cmp"
	"path/filepath"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// planner works out everything about an attempt that a keeper should not have to know.
type planner struct {
	node, socket string
	settings     *peer.NodeSettings
}

// job is an attempt as one node sees it.
type job struct {
	*peer.Launch
	id   *peer.AttemptId
	node string
}

// task returns the job's index in its array.
func (j job) task() (index uint32, inArray bool) {
	if tasks := j.GetArray().GetTasks(); len(tasks) > 0 {
		return tasks[0].GetFirst(), true
	}
	return 0, false
}

func (p *planner) plan(id *peer.AttemptId, launch *peer.Launch) *wire.Plan {
	j, c := job{launch, id, p.node}, p.settings.GetConfig()
	plan := &wire.Plan{
		Epoch: launch.GetEpoch(), NoRequeue: launch.GetSpec().GetNoRequeue(), Node: p.node,
		KillWait: c.GetKillWait(), UnkillableTimeout: c.GetUnkillableTimeout(),
		Prolog: p.hook(j, "prolog", c.GetProlog(), c.GetPrologTimeout()),
		Epilog: p.hook(j, "epilog", c.GetEpilog(), c.GetEpilogTimeout()),
	}
	if launch.GetFirst() {
		plan.Script = p.script(j)
	}
	return plan
}

func (p *planner) hook(j job, kind, path string, timeout *durationpb.Duration) *wire.Hook {
	if path == "" {
		return nil
	}
	return &wire.Hook{Path: path, Timeout: timeout, Environment: p.hookEnvironment(j, kind)}
}

func (p *planner) script(j job) *wire.Script {
	spec := j.GetSpec()
	stdout := "slurm-%j.out"
	if _, inArray := j.task(); inArray {
		stdout = "slurm-%A_%a.out"
	}
	stdout = cmp.Or(string(spec.GetStdout()), stdout)
	script := &wire.Script{
		Owner: j.GetOwner(), Text: j.GetScript(), Arguments: spec.GetArguments(), Warning: spec.GetWarning(),
		Environment: p.scriptEnvironment(j), DefaultEnvironment: p.defaultEnvironment(),
		LoginEnvironment: spec.GetLoginEnvironment(), WorkDir: spec.GetWorkDir(), Umask: 0o022,
		Stdin:  j.path(cmp.Or(string(spec.GetStdin()), "/dev/null")),
		Stdout: j.path(stdout),
		Stderr: j.path(cmp.Or(string(spec.GetStderr()), stdout)),
		Truncate: spec.GetOpenMode() == rpc.OpenMode_OPEN_MODE_TRUNCATE ||
			spec.GetOpenMode() == rpc.OpenMode_OPEN_MODE_UNSPECIFIED && !j.GetRanBefore(),
	}
	if spec != nil && spec.Umask != nil {
		script.Umask = spec.GetUmask()
	}
	return script
}

// path does not clean the result: after a symbolic link, ".." is for the kernel to resolve.
func (j job) path(pattern string) []byte {
	name := j.expand(pattern)
	if !filepath.IsAbs(name) {
		name = string(j.GetSpec().GetWorkDir()) + "/" + name
	}
	return []byte(name)
}
