package request

import (
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// checkSize refuses a request that is too large, as a controller would, so that it need not be sent.
func checkSize(spec *rpc.JobSpec, variables [][]byte) *rpc.Failure {
	const tooLarge = rpc.Problem_PROBLEM_TOO_LARGE
	environment := 0
	for _, entry := range variables {
		environment += len(entry) + 1
	}
	switch {
	case environment > limits.Environment:
		return tooLarge.Refuse("environment", "the environment is larger than %d MiB", limits.Environment>>20)
	case proto.Size(spec) > limits.Spec:
		return tooLarge.Refuse("spec", "the job's options and arguments are larger than %d MiB", limits.Spec>>20)
	case nesting(spec.Resources.Constraint) > limits.ConstraintDepth:
		return rpc.Problem_PROBLEM_INVALID_FEATURE.Refuse("spec.resources.constraint", "the constraint nests more than %d deep", limits.ConstraintDepth)
	}
	return nil
}

func nesting(constraint string) (deepest int) {
	depth := 0
	for _, c := range constraint {
		switch c {
		case '(':
			depth++
		case ')':
			depth--
		}
		deepest = max(deepest, depth)
	}
	return deepest
}
