package rules

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// assignMemory compiles the one key by which a rule may set a job's memory. That replaces whatever the job says of it.
func (r *Rule) assignMemory(fields *rpc.RuleFields) error {
	var earlier protoreflect.Name
	for _, kind := range []struct {
		key    protoreflect.Name
		source string
		set    func(*rpc.Resources, uint64)
	}{
		{"memory_per_node", fields.GetMemoryPerNode(), func(r *rpc.Resources, mib uint64) { r.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: mib} }},
		{"memory_per_cpu", fields.GetMemoryPerCpu(), func(r *rpc.Resources, mib uint64) { r.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: mib} }},
		{"memory_per_gpu", fields.GetMemoryPerGpu(), func(r *rpc.Resources, mib uint64) { r.Memory = &rpc.Resources_MemoryPerGpuMb{MemoryPerGpuMb: mib} }},
	} {
		if kind.source == "" {
			continue
		}
		amount, err := r.compileSize(kind.source)
		if earlier != "" {
			err = fmt.Errorf("a job's memory is set in one way, and the rule has %s too", earlier)
		}
		if err != nil {
			return &KeyError{Key: kind.key, InSet: true, Err: err}
		}
		earlier = kind.key
		r.sets = append(r.sets, assignment{kind.key, func(job Job, spec *rpc.JobSpec) error {
			mib, err := amount(job)
			kind.set(spec.Resources, mib)
			return err
		}})
	}
	return nil
}

// compileSize compiles a size such as 4G, or else an expression that gives a number of MiB or such a size as text.
func (r *Rule) compileSize(source string) (func(Job) (uint64, error), error) {
	if _, err := units.ParseMiB(source); err == nil {
		mib, err := mebibytes(source)
		return func(Job) (uint64, error) { return mib, nil }, err
	}
	program, err := compile[int](source, r.names)
	if err != nil {
		program, _ = compile[float64](source, r.names)
	}
	if program == nil {
		program, _ = compile[string](source, r.names)
	}
	if program == nil {
		return nil, err
	}
	return func(job Job) (uint64, error) {
		value, err := run[any](program, job)
		if err != nil {
			return 0, err
		}
		return mebibytes(value)
	}, nil
}

var errNoSize = errors.New("it gives neither a number of MiB nor a size")

func mebibytes(value any) (uint64, error) {
	var mib float64
	switch value := value.(type) {
	case int:
		mib = float64(value)
	case float64:
		mib = math.Ceil(value)
	case string:
		parsed, err := units.ParseMiB(value)
		if err != nil {
			return 0, err
		}
		mib = float64(parsed)
	default:
		return 0, errNoSize
	}
	// Zero, which a user gives for all of a node's memory, is what a product with no GPUs comes to.
	if inRange := mib >= 1 && mib <= limits.MemoryPerNode; !inRange {
		return 0, fmt.Errorf("%.0f MiB is not from 1 to %d", mib, uint64(limits.MemoryPerNode))
	}
	return uint64(mib), nil
}
