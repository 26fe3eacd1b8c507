package notation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/dialect"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

// ParseDependencies reads the value of --dependency, and returns nil if it is empty. As in Slurm, one
// ? anywhere makes any of the conditions enough.
func ParseDependencies(s string) (*rpc.Dependencies, error) {
	var conditions []*rpc.Dependency
	kind := rpc.DependencyKind_DEPENDENCY_KIND_AFTER_ANY
	for term := range strings.FieldsFuncSeq(strings.ToLower(s), func(r rune) bool { return r == ',' || r == '?' }) {
		if term == "singleton" {
			conditions = append(conditions, &rpc.Dependency{Kind: rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON})
			continue
		}
		// Ids with no kind before them continue the kind before, as in afterok:1,2.
		if term[0] < '0' || term[0] > '9' {
			var name string
			name, term, _ = strings.Cut(term, ":")
			if name == "afterburstbuffer" { // Without burst buffers, nothing is left to wait for once the job has ended.
				name = "afterany"
			}
			kind = rpc.DependencyKind(slices.Index(dialect.DependencyKinds[:], name))
			if kind <= 0 || name == "singleton" {
				return nil, fmt.Errorf("%.40q is not one of %s", name, strings.Join(dialect.DependencyKinds[1:], ", "))
			}
		}
		for job := range strings.SplitSeq(term, ":") {
			condition, err := parseCondition(kind, job)
			if err != nil {
				return nil, err
			}
			conditions = append(conditions, condition)
			if len(conditions) > limits.Dependencies {
				return nil, fmt.Errorf("a job may have at most %d dependencies", limits.Dependencies)
			}
		}
	}
	if len(conditions) == 0 {
		return nil, nil
	}
	return &rpc.Dependencies{Conditions: conditions, Any: strings.Contains(s, "?")}, nil
}

// parseCondition reads ID[_TASK][+MINUTES].
func parseCondition(kind rpc.DependencyKind, s string) (*rpc.Dependency, error) {
	job, delay, delayed := strings.Cut(s, "+")
	ref, err := ParseJob(job)
	if err != nil || strings.Contains(job, "[") {
		return nil, fmt.Errorf("%.40q after %s is not a job id such as 7 or 7_3", job, dialect.DependencyKinds[kind])
	}
	condition := &rpc.Dependency{Kind: kind, JobId: ref.GetId()}
	for task := range taskset.All(ref.GetTasks()) {
		condition.Task = &task
	}
	if delayed {
		minutes, err := strconv.ParseUint(delay, 10, 24)
		if err != nil || kind != rpc.DependencyKind_DEPENDENCY_KIND_AFTER {
			return nil, fmt.Errorf("%.40q: a delay is written after:ID+MINUTES", s)
		}
		condition.Delay = durationpb.New(time.Duration(minutes) * time.Minute)
	}
	return condition, nil
}

// FormatDependencies writes the conditions that a job still waits for, each with its state.
func FormatDependencies(d *rpc.Dependencies) string {
	var terms []string
	for _, c := range d.GetConditions() {
		if c.GetState() == rpc.DependencyState_DEPENDENCY_STATE_MET {
			if d.GetAny() {
				return ""
			}
			continue
		}
		kind, job := dialect.Condition(c)
		term := kind + job
		if c.Task == nil && c.GetKind() == rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING {
			term += "_*"
		}
		if c.GetState() == rpc.DependencyState_DEPENDENCY_STATE_FAILED {
			terms = append(terms, term+"(failed)")
		} else {
			terms = append(terms, term+"(unfulfilled)")
		}
	}
	if d.GetAny() {
		return strings.Join(terms, "?")
	}
	return strings.Join(terms, ",")
}
