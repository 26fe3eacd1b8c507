package api

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/limits"
)

func TestAUserPastTheQuotaOfStorageIsToldAndGetsNothingIntoTheLog(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "{user_storage: 16M, min_job_age: 0}"})
	script := func(n int) string {
		return c.WriteFile("big.sh", fmt.Sprint("#!/bin/sh\n#", n, strings.Repeat("x", limits.Script-100)))
	}
	for n := range 3 {
		c.Submit("--hold", script(n))
	}
	before := c.Status().Controllers[0].AppliedIndex
	for n := range 5 {
		c.Try("sbatch", script(3+n)).Refused(t, "take up 12M", "needs 4M", "user_storage allows each user 16M")
	}
	if entries := c.Status().Controllers[0].AppliedIndex - before; entries >= 5 {
		t.Errorf("five refusals made %d entries in the log", entries)
	}
	c.Run("scancel", "--me")
	c.AwaitEmptyQueue()
	c.Submit("--hold", script(3))

	c.Try("quorate", "config", "apply", c.WriteFile("none.yaml", "user_storage: 0")).Refused(t, "line 1", "user_storage", "16M")
}

func TestAnArrayInManyRecordsIsUpdatedAndCancelledWhole(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	array := fmt.Sprint(c.Submit("--hold", "--array=0-899999", "--wrap", "true"))
	c.Run("scancel", array+"_[0-899999:3]")
	c.Run("scontrol", "update", "JobId="+array, "Comment=whole")
	c.Run("scontrol", "update", "JobId="+array+"_[1-899999:3]", "Comment=part")
	comments := c.Run("squeue", "-h", "-o", "%k")
	if whole, part := strings.Count(comments, "whole"), strings.Count(comments, "part"); whole != 300 || part != 300 || len(strings.Fields(comments)) != 600 {
		t.Errorf("of %d records, %d have the first comment and %d the second", len(strings.Fields(comments)), whole, part)
	}
	c.Run("scancel", array)
	if waiting := c.Status().PendingJobs; waiting != 0 {
		t.Errorf("%d tasks still wait", waiting)
	}
}
