package rules

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/vm"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
)

// Set is a site's rules, compiled. It is safe for concurrent use.
type Set []Rule

// Rule is one of them.
type Rule struct {
	number int         // its place in the document, from 1
	when   *vm.Program // nil for always
	sets   []assignment
	reject string
	names  names // that its expressions use
}

// names collects the names that expressions use.
type names map[string]bool

// Visit implements ast.Visitor.
func (n names) Visit(node *ast.Node) {
	if identifier, ok := (*node).(*ast.IdentifierNode); ok {
		n[identifier.Value] = true
	}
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
		r.number, r.names = i+1, names{}
		var err error
		if source.When != "" {
			r.when, err = compile[bool](source.When, r.names)
			if err != nil {
				return nil, &KeyError{Key: "when", Err: err}
			}
		}
		if err := r.compileAssignments(source); err != nil {
			return nil, err
		}
		r.reject = source.Reject
		if (r.reject == "") == (len(r.sets) == 0) {
			return nil, &KeyError{Key: "reject", Err: errors.New("a rule either sets fields or rejects, and this one does neither or both")}
		}
	}
	return set, nil
}

// compileAssignments compiles the expressions under a rule's "set", in the order in which they are applied.
func (r *Rule) compileAssignments(source *rpc.SubmitRule) error {
	fields := source.Set
	for _, text := range []struct {
		key    protoreflect.Name
		source string
		set    func(*rpc.JobSpec, string)
	}{
		{"account", fields.GetAccount(), func(spec *rpc.JobSpec, v string) { spec.Account = v }},
		{"partition", fields.GetPartition(), func(spec *rpc.JobSpec, v string) { spec.Partitions = splitPartitions(v) }},
		{"qos", fields.GetQos(), func(spec *rpc.JobSpec, v string) { spec.Qos = v }},
		{"comment", fields.GetComment(), func(spec *rpc.JobSpec, v string) { spec.Comment = v }},
		{"constraint", fields.GetConstraint(), func(spec *rpc.JobSpec, v string) { spec.Resources.Constraint = v }},
	} {
		if err := assign(r, text.key, text.source, text.set); err != nil {
			return err
		}
	}
	setLimit := func(spec *rpc.JobSpec, v time.Duration) { spec.Resources.TimeLimit = durationpb.New(v) }
	if err := assign(r, "time_limit", fields.GetTimeLimit(), setLimit); err != nil {
		return err
	}
	setNice := func(spec *rpc.JobSpec, v int) { spec.Nice = int32(min(max(v, math.MinInt32), math.MaxInt32)) }
	if err := assign(r, "nice", fields.GetNice(), setNice); err != nil {
		return err
	}
	setRequeue := func(spec *rpc.JobSpec, v bool) { spec.NoRequeue = !v || spec.Allocation }
	if err := assign(r, "requeue", fields.GetRequeue(), setRequeue); err != nil {
		return err
	}
	return r.assignMemory(fields)
}

// compile compiles an expression, and records the names that it uses. It checks that the result is a T, as far as that
// can be known before the expression runs.
func compile[T any](source string, used names) (*vm.Program, error) {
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
	ast.Walk(&tree.Node, used)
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

func assign[T any](r *Rule, key protoreflect.Name, source string, set func(*rpc.JobSpec, T)) error {
	if source == "" {
		return nil
	}
	program, err := compile[T](source, r.names)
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

// Outcome says whether a rule set the account or the QOS. If it did, the user needs no right to use that value.
type Outcome struct{ Account, Qos bool }

// Apply runs the rule on a job, and makes its changes to the job's specification, which must have its
// Resources. A rule that fails to run rejects the job.
func (r *Rule) Apply(job Job, spec *rpc.JobSpec, outcome *Outcome) *rpc.Failure {
	holds, failure := r.match(job)
	if failure != nil || !holds {
		return failure
	}
	for _, a := range r.sets {
		if err := a.apply(job, spec); err != nil {
			return r.cannotRun(err)
		}
		outcome.Account = outcome.Account || a.key == "account"
		outcome.Qos = outcome.Qos || a.key == "qos"
	}
	return nil
}

const rejected = rpc.Problem_PROBLEM_REJECTED_BY_RULE

// match reports whether the rule's condition holds, and why the job is rejected, if it is.
func (r *Rule) match(job Job) (bool, *rpc.Failure) {
	if r.when != nil {
		holds, err := run[bool](r.when, job)
		if err != nil {
			return false, r.cannotRun(err)
		}
		if !holds {
			return false, nil
		}
	}
	if r.reject != "" {
		return true, rejected.Refuse("", "%s", r.reject)
	}
	return true, nil
}

func (r *Rule) cannotRun(err error) *rpc.Failure {
	cause, _, _ := strings.Cut(err.Error(), "\n")
	return rejected.Refuse("", "the site's submit rule %d cannot be run on this job: %s", r.number, cause)
}

// Reads reports whether one of the rule's expressions uses any of these names.
func (r *Rule) Reads(names ...string) bool {
	return r.names["$env"] || slices.ContainsFunc(names, func(name string) bool { return r.names[name] })
}

// ReadsSize reports whether the rule looks at a job's size.
func (r *Rule) ReadsSize() bool { return r.Reads(sizeNames...) }

// Reads reports whether any of the rules uses any of these names.
func (s Set) Reads(names ...string) bool {
	return slices.ContainsFunc(s, func(r Rule) bool { return r.Reads(names...) })
}

// OnSize returns the rules that reject jobs by their size.
func (s Set) OnSize() Set {
	return slices.DeleteFunc(slices.Clone(s), func(r Rule) bool { return r.reject == "" || !r.ReadsSize() })
}

// Rejection returns why the first rule that rejects the job does so, or nil. It sets nothing.
func (s Set) Rejection(job Job) *rpc.Failure {
	for i := range s {
		if _, failure := s[i].match(job); failure != nil {
			return failure
		}
	}
	return nil
}
