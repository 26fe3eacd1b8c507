package api

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/validate"
)

const (
	// mostTres is how many resources one list may name, and mostTresCount the largest number in it.
	mostTres, mostTresCount = 32, 1 << 46
	// mostUsageFactor is in thousandths.
	mostUsageFactor = 1000_000
	mostGrantHours  = 1_000_000_000_000
)

var tresName = regexp.MustCompile(`^(cpu|mem|node|billing|gres/[a-z0-9_.+-]{1,64}(:[a-z0-9_.+-]{1,64})?|license/[a-z0-9_.@+-]{1,64})$`)

func checkTerms(field string, terms *rpc.Terms) *rpc.Failure {
	return checkLimits(field, terms.GetPerJob(), terms.GetGroup(), terms.GetPerUser())
}

func checkQosLimits(field string, q *rpc.Qos) *rpc.Failure {
	if q.GetUsageFactorThousandths() > mostUsageFactor {
		return invalid.Refuse(field+".usage_factor_thousandths", "the usage factor of QOS %s may be at most %d", q.Name, mostUsageFactor/1000)
	}
	return cmp.Or(
		validate.Duration(field+".preempt_exempt_time", q.PreemptExemptTime),
		checkTres(field+".least_per_job", q.LeastPerJob),
		checkLimits(field, q.PerJob, q.Group, q.PerUser, q.PerAccount),
	)
}

// checkLimits also sorts each list of resources.
func checkLimits(field string, perJob *rpc.JobCap, group *rpc.Quota, others ...*rpc.Quota) *rpc.Failure {
	const mostMemory = uint64(limits.MemoryPerNode) * limits.Hosts
	memory := perJob.GetMemoryMb()
	failure := cmp.Or(checkOtherTres(field, perJob.GetOther()), checkTres(field, perJob.GetPerNode()), checkTres(field, perJob.GetMinutes()))
	for _, quota := range append(others, group) {
		memory = max(memory, quota.GetMemoryMb())
		failure = cmp.Or(failure, checkOtherTres(field, quota.GetOther()), checkTres(field, quota.GetRunningMinutes()), checkTres(field, quota.GetMinutes()))
	}
	switch wall := perJob.GetWallTime(); {
	case failure != nil:
		return failure
	case slices.ContainsFunc(others, func(q *rpc.Quota) bool { return len(q.GetMinutes()) > 0 }):
		return invalid.Refuse(field, "only a group quota may limit the minutes of past jobs")
	case slices.ContainsFunc(perJob.GetPerNode(), func(t *rpc.Tres) bool { return !isOnNodes(t.Name) }):
		return invalid.Refuse(field, "a limit for one node can be only on cpu, mem and gres")
	case memory > mostMemory:
		return invalid.Refuse(field, "a limit on memory may be at most %d MiB", mostMemory)
	case wall != nil && wall.AsDuration() == 0:
		return invalid.Refuse(field, "no job fits in a wall time of 0; for no limit, leave it unset")
	default:
		return validate.Duration(field+".per_job.wall_time", wall)
	}
}

func isOnNodes(tres string) bool {
	return tres == rpc.TresCPU || tres == rpc.TresMemory || strings.HasPrefix(tres, "gres/")
}

func checkOtherTres(field string, list []*rpc.Tres) *rpc.Failure {
	for _, tres := range list {
		if slices.Contains([]string{rpc.TresCPU, rpc.TresMemory, rpc.TresNode, rpc.TresGPU}, tres.Name) {
			return invalid.Refuse(field, "a limit on %s has a field of its own, and is not among the others", tres.Name)
		}
	}
	return checkTres(field, list)
}

func checkTres(field string, list []*rpc.Tres) *rpc.Failure {
	if len(list) > mostTres {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "one limit may name at most %d resources", mostTres)
	}
	slices.SortFunc(list, func(a, b *rpc.Tres) int { return cmp.Compare(a.Name, b.Name) })
	for i, tres := range list {
		switch {
		case !tresName.MatchString(tres.Name):
			return invalid.Refuse(field, "%.80q is not one of cpu, mem, node, billing, gres/NAME, gres/NAME:TYPE and license/NAME, in lower case", tres.Name)
		case tres.Count > mostTresCount:
			return invalid.Refuse(field, "a limit on %s may be at most %d", tres.Name, uint64(mostTresCount))
		case i > 0 && list[i-1].Name == tres.Name:
			return invalid.Refuse(field, "one limit names %s twice", tres.Name)
		}
	}
	return nil
}

func checkGrant(field string, grant *rpc.Grant) *rpc.Failure {
	failure := cmp.Or(
		checkName(field+".account", grant.Account, accountName), checkName(field+".name", grant.Name, accountName),
		validate.Time(field+".start_time", grant.StartTime), validate.Time(field+".end_time", grant.EndTime),
		validate.Label(field+".description", grant.Description),
	)
	switch {
	case failure != nil:
		return failure
	case grant.StartTime == nil || grant.EndTime == nil:
		return invalid.Refuse(field, "grant %s of account %s needs a start and an end", grant.Name, grant.Account)
	case !grant.StartTime.AsTime().Before(grant.EndTime.AsTime()):
		return invalid.Refuse(field+".end_time", "grant %s of account %s would not end after it begins, at %s", grant.Name, grant.Account, grant.StartTime.AsTime().Format(time.RFC3339))
	case grant.Hours > mostGrantHours:
		return invalid.Refuse(field+".hours", "a grant may have at most %d hours", uint64(mostGrantHours))
	}
	return nil
}
