package request

import (
	"path"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// Build checks the options against one another and returns the request that submits the job. Each warning is a
// sentence that says how the job differs from what was asked for. Warnings may come with an error.
//
// The error is ErrMemoryConflict, a *NodeListError, a *GPUError, a refusal that rpc.FailureOf recognises, or plain text.
func Build(o *Options, origin *Origin) (request *rpc.SubmitJobRequest, warnings []string, err error) {
	spec := proto.CloneOf(&o.Spec)
	spec.Resources = proto.CloneOf(&o.Resources)
	if err := resolveMemory(o, spec.Resources); err != nil {
		return nil, nil, err
	}
	if err := resolveGPUs(o, spec.Resources); err != nil {
		return nil, nil, err
	}
	rankNodes, err := o.RankNodes()
	if err != nil {
		return nil, nil, err
	}
	if err := resolveRankNodes(rankNodes, spec.Resources); err != nil {
		return nil, nil, err
	}
	defaults, err := stepDefaults(o, rankNodes)
	if err != nil {
		return nil, nil, err
	}
	warnings = append(resolveCores(o, spec.Resources), fitNodesToTasks(spec.Resources)...)
	if err := checkNodeList(spec.Resources); err != nil {
		return nil, warnings, err
	}
	if err := checkGPUCounts(o, spec.Resources); err != nil {
		return nil, warnings, err
	}
	applyOrigin(o, origin, spec)
	if err := resolveContainer(spec); err != nil {
		return nil, warnings, err
	}

	spec.Name = strings.ToValidUTF8(o.DefaultName, "?")
	if o.Name != nil {
		spec.Name = *o.Name
	}
	if spec.Dependencies != nil {
		spec.Dependencies.CancelIfNever, spec.Dependencies.KeepIfNever = o.CancelIfNever, o.KeepIfNever
	}
	spec.LoginEnvironment = spec.LoginEnvironment || o.Export.Base == LoginEnvironment
	variables := environment(o, origin, defaults)
	if err := checkSize(spec, variables).Err(); err != nil {
		return nil, warnings, err
	}

	// The controller checks the size of the script and its arguments.
	spec.Command = []byte(o.Script.Path)
	for _, argument := range o.Script.Arguments {
		spec.Arguments = append(spec.Arguments, []byte(argument))
	}
	return &rpc.SubmitJobRequest{Spec: spec, Script: o.Script.Text, Environment: variables, Hold: o.Hold}, warnings, nil
}

// applyOrigin records the origin in the job, and resolves the options that are relative to it.
func applyOrigin(o *Options, origin *Origin, spec *rpc.JobSpec) {
	line := strings.Join(origin.CommandLine, " ")
	spec.Dialect = origin.Dialect
	spec.SubmitLine = []byte(line[:min(len(line), limits.Label)])
	spec.SubmitDir = []byte(origin.Directory)
	spec.SubmitHost = origin.Host
	spec.Umask = new(origin.Umask)
	spec.ResourceLimits = o.Propagate.pick(origin.Limits)
	spec.WorkDir = []byte(absolute(string(spec.WorkDir), origin.Directory))
	if o.Begin != nil {
		spec.BeginTime = timestamppb.New(o.Begin.Resolve(origin.Now))
	}
	if o.Deadline != nil {
		spec.Resources.Deadline = timestamppb.New(o.Deadline.Resolve(origin.Now))
	}
}

// absolute resolves dir against base. It does not clean the path, because that would misread .. after a symbolic link.
func absolute(dir, base string) string {
	switch {
	case dir == "" || dir == ".":
		return base
	case path.IsAbs(dir):
		return dir
	}
	return strings.TrimSuffix(base, "/") + "/" + dir
}
