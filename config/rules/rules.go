package rules

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/vm"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
)

// Set is a site's rules, compiled. It is safe for concurrent use.
type Set []rule

type rule struct {
	when   *vm.Program // nil for always
	sets   []assignment
	reject string
}

// assignment sets one field of a job, or says why it cannot.
type assignment struct {
	key   protoreflect.Name
	apply func(Job, *rpc.JobSpec) error
}

// KeyError is an error in one key of a rule.
type KeyError struct {
	Key   protoreflect.Name
	InSet bool // the key is one of those under "set"
	Err   error
}

func (f *KeyError) Error() string { return fmt.Sprintf("%s: %v", f.Key, f.Err) }

// Check returns a *KeyError if a rule does not compile.
func Check(source *rpc.SubmitRule) error {
	_, err := Compile([]*rpc.SubmitRule{source})
	return err
}

// Compile type-checks rules. Its error is a *KeyError.
func Compile(sources []*rpc.SubmitRule) (Set, error) {
	set := make(Set, len(sources))
	for i, source := range sources {
		r := &set[i]
		var err error
		if source.When != "" {
			if r.when, err = compile[bool](source.When); err != nil {
				return nil, &KeyError{Key: "when", Err: err}
			}
		}
		fields := source.Set
		err = cmp.Or(
			assign(r, "account", fields.GetAccount(), func(spec *rpc.JobSpec, v string) { spec.Account = v }),
			assign(r, "partition", fields.GetPartition(), func(spec *rpc.JobSpec, v string) { spec.Partitions = splitPartitions(v) }),
			assign(r, "qos", fields.GetQos(), func(spec *rpc.JobSpec, v string) { spec.Qos = v }),
			assign(r, "comment", fields.GetComment(), func(spec *rpc.JobSpec, v string) { spec.Comment = v }),
			assign(r, "constraint", fields.GetConstraint(), func(spec *rpc.JobSpec, v string) { spec.Resources.Constraint = v }),
			assign(r, "time_limit", fields.GetTimeLimit(), func(spec *rpc.JobSpec, v time.Duration) { spec.Resources.TimeLimit = durationpb.New(v) }),
			assign(r, "nice", fields.GetNice(), func(spec *rpc.JobSpec, v int) { spec.Nice = int32(min(max(v, math.MinInt32), math.MaxInt32)) }),
		)
		if r.reject = source.Reject; err == nil && (r.reject == "") == (len(r.sets) == 0) {
			err = &KeyError{Key: "reject", Err: errors.New("a rule either sets fields or rejects, and this one does neither or both")}
		}
		if err != nil {
			return nil, err
		}
	}
	return set, nil
}

// compile checks that an expression gives a T, as far as its type can be told before it runs.
func compile[T any](source string) (*vm.Program, error) {
	program, err := expr.Compile(source, expr.Env(Job{}))
	if err != nil {
		problem, _, _ := strings.Cut(err.Error(), "\n") // the rest draws an arrow under the source
		if strings.HasPrefix(problem, "unknown name") {
			problem += `; text needs quotes of its own, as in '"text"'`
		}
		return nil, errors.New(problem)
	}
	tree, err := checker.ParseCheck(source, conf.New(Job{}))
	if err != nil {
		return nil, err
	}
	if got, want := tree.Node.Type(), reflect.TypeFor[T](); got != want && (got == nil || got.Kind() != reflect.Interface) {
		return nil, fmt.Errorf("%.60q gives %v, not %v", source, got, want)
	}
	return program, nil
}

func run[T any](program *vm.Program, job Job) (T, error) {
	result, err := expr.Run(program, job)
	value, ok := result.(T)
	if err == nil && !ok {
		err = fmt.Errorf("it gives %T, not %T", result, value)
	}
	return value, err
}

func assign[T any](r *rule, key protoreflect.Name, source string, set func(*rpc.JobSpec, T)) error {
	if source == "" {
		return nil
	}
	program, err := compile[T](source)
	if err != nil {
		return &KeyError{Key: key, InSet: true, Err: err}
	}
	r.sets = append(r.sets, assignment{key, func(job Job, spec *rpc.JobSpec) error {
		value, err := run[T](program, job)
		set(spec, value)
		return err
	}})
	return nil
}

// Outcome says which fields that need a user's rights were set by a rule instead.
type Outcome struct{ Account, Qos bool }

// Apply runs the rules in order on a specification that has its Resources and Partitions. Each sees
// what those before it set. A rule holds for a job of several partitions if it does for any one of
// them, so that naming a second partition evades none. A rule that fails to run rejects the job.
func (s Set) Apply(owner *rpc.User, spec *rpc.JobSpec) (Outcome, *rpc.Failure) {
	const problem = rpc.Problem_PROBLEM_REJECTED_BY_RULE
	var outcome Outcome
	for i, r := range s {
		job, holds, err := r.match(owner, spec)
		if holds && r.reject != "" {
			return outcome, problem.Refuse("", "%s", r.reject)
		}
		for _, a := range r.sets {
			if holds && err == nil {
				err = a.apply(job, spec)
				outcome.Account, outcome.Qos = outcome.Account || a.key == "account", outcome.Qos || a.key == "qos"
			}
		}
		if err != nil {
			cause, _, _ := strings.Cut(err.Error(), "\n")
			return outcome, problem.Refuse("", "the site's submit rule %d cannot be run on this job: %s", i+1, cause)
		}
	}
	return outcome, nil
}

func (r rule) match(owner *rpc.User, spec *rpc.JobSpec) (job Job, holds bool, err error) {
	for _, partition := range spec.Partitions {
		if job = describe(owner, spec, partition); r.when == nil {
			return job, true, nil
		}
		if holds, err = run[bool](r.when, job); holds || err != nil {
			break
		}
	}
	return job, holds, err
}
