package variables

import (
	"fmt"
	"strings"
	"time"

	names "github.com/quorate/quorate/rpc/dialect"
)

// slurmTerms tells a job on what terms it has started.
var slurmTerms = table{
	{"SLURM_JOB_START_TIME", startTime},
	{"SLURM_JOB_END_TIME", endTime},
	{"SLURM_JOB_DEPENDENCY", dependencies},
	{"SLURM_JOB_LICENSES", licenses},
	{"SLURM_JOB_GROUP", func(s *Subject) value { return nonEmpty(s.Launch.GetOwner().GetGroup().GetName()) }},
}

func startTime(s *Subject) value {
	start := s.Launch.GetStartTime()
	return number(uint64(start.GetSeconds())).onlyIf(start != nil)
}

// endTime is a year after the start for a job without a time limit, as in Slurm. Programs subtract the present time from it.
func endTime(s *Subject) value {
	start, end := s.Launch.GetStartTime(), s.Launch.GetEndTime()
	if end == nil {
		return number(uint64(start.AsTime().Add(365 * 24 * time.Hour).Unix())).onlyIf(start != nil)
	}
	return number(uint64(end.GetSeconds()))
}

// dependencies is unset if it would be too long for a program to be started with.
func dependencies(s *Subject) value {
	all, separator := s.spec().GetDependencies(), ","
	if all.GetAny() {
		separator = "?"
	}
	var list strings.Builder
	last := ""
	for _, condition := range all.GetConditions() {
		kind, job := names.Condition(condition)
		if kind != last || all.GetAny() {
			list.WriteString(separator + kind)
		}
		list.WriteString(job)
		last = kind
	}
	return nonEmpty(strings.TrimPrefix(list.String(), separator)).onlyIf(list.Len() <= longestList)
}

func licenses(s *Subject) value {
	var items []string
	for _, license := range s.resources().GetLicenses() {
		items = append(items, fmt.Sprintf("%s:%d", license.GetName(), license.GetCount()))
	}
	list := strings.Join(items, ",")
	return nonEmpty(list).onlyIf(len(list) <= longestList)
}
