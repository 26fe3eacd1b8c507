package controllers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestTheSitesProgramsRunAroundEachAttempt(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	script := func(name, body string) string { return c.WriteFile(name, "#!/bin/sh\ncd "+c.Work+"\n"+body+"\n") }
	for _, name := range []string{"node-1", "node-2"} {
		script(name, "echo "+name+" >>log")
	}
	before := script("before", `env >env; echo "before $SLURM_JOB_RESTART_COUNT" >>log
[ ! -e refuse ] || { rm refuse; echo no network; exit 1; }
`+harness.Gate("before"))
	after := script("after", `echo "after $SLURM_JOB_EXIT_CODE2" >>log`)
	document := fmt.Sprintf(`{prolog: "%s/node-*", controller_prolog: %s, controller_epilog: %s, fence_program: /no/such}`, c.Work, before, after)
	applied := c.Try("quorate", "config", "apply", c.WriteFile("cluster.yaml", document))
	harness.ExpectText(t, applied.Stderr, "fence_program: /no/such on ctl1: it does not exist", "on ctl2", "on ctl3")

	c.WriteFile("refuse", "")
	job := c.Submit("-J", "$(chosen)", "--comment=chosen", "--no-requeue", "--wrap", "echo script >>log; exit 3")
	first := c.AwaitGate("before")
	harness.ExpectText(t, c.Run("squeue", "-ho", "%T %r"), "RUNNING Prolog")
	if env := c.ReadFile("env"); strings.Contains(env, "chosen") || !strings.Contains(env, "SLURM_JOB_NODELIST=node1") {
		t.Errorf("the prolog gets\n%s", env)
	}
	c.Dev("kill", "leader")
	harness.Await(t, "the next leader's prolog", func() bool { return c.AwaitGate("before") != first && !harness.Running(first) })
	c.Open("before")
	ended := c.AwaitState(job, "FAILED")
	const want = "before 0\nafter 1:0\nbefore 1\nbefore 1\nnode-2\nnode-1\nscript\nafter 3:0"
	if got := c.ReadFile("log"); got != want || !strings.Contains(ended.Attempts[0].Detail, "no network") {
		t.Errorf("the log is\n%s\nand the job %v", got, ended)
	}

	c.Run("srun", "true")
	c.WriteFile("refuse", "")
	c.Try("srun", "true").Refused(t, "controller_prolog failed")
}
