package dialect

import (
	"strconv"
	"time"

	"github.com/quorate/quorate/rpc"
)

// DependencyKinds are the words of --dependency, by rpc.DependencyKind.
var DependencyKinds = [...]string{
	rpc.DependencyKind_DEPENDENCY_KIND_AFTER:               "after",
	rpc.DependencyKind_DEPENDENCY_KIND_AFTER_ANY:           "afterany",
	rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK:            "afterok",
	rpc.DependencyKind_DEPENDENCY_KIND_AFTER_NOT_OK:        "afternotok",
	rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING: "aftercorr",
	rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON:           "singleton",
}

// Condition writes one condition as --dependency takes it, in two parts, such as "after" and ":7_3+5".
func Condition(c *rpc.Dependency) (kind, job string) {
	kind = c.GetKind().String()
	if int(c.GetKind()) < len(DependencyKinds) {
		kind = DependencyKinds[c.GetKind()]
	}
	if c.GetJobId() != 0 {
		job = ":" + strconv.FormatUint(c.GetJobId(), 10)
	}
	if c.Task != nil {
		job += "_" + strconv.Itoa(int(c.GetTask()))
	}
	if delay := c.GetDelay().AsDuration(); delay > 0 {
		job += "+" + strconv.Itoa(int(delay/time.Minute))
	}
	return kind, job
}
