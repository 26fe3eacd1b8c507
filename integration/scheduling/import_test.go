package scheduling

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

// slurmHistory returns a dump of jobs 2 to 5, which ran within the last two hours on nodes that the cluster lacks.
func slurmHistory() string {
	at := func(minute int) string { return fmt.Sprint(time.Now().Unix()/60*60 - 7200 + 60*int64(minute)) }
	return strings.NewReplacer("T0", at(0), "T1", at(10), "T2", at(20), "T3", at(30), "a|b", "a|b", "|", "|31415926|").Replace(
		`JobID|JobIDRaw|User|Account|Partition|QOS|Submit|Start|End|NodeList|AllocTRES|UserCPU|MaxRSS|JobName|State
2|2|departed|hep|batch|normal|T0|T0|T1|old[1-2]|billing=4,cpu=4,mem=2G,node=2|||a|b|PREEMPTED
3_1|4|departed|hep|batch|normal|T0|T1|T2|old1|cpu=2,mem=1G,node=1|||task|FAILED
3_2|3|departed|hep|batch|normal|T0|T2|T3|old1|cpu=2,mem=1G,node=1|||task|COMPLETED
2|2|departed|hep|batch|normal|T1|T2|T3|old[1-2]|billing=4,cpu=4,mem=2G,node=2|||a|b|COMPLETED
2.batch|2.batch||hep|||T2|T2|T3|old1|cpu=2,mem=1G,node=1|20:00.000|512M|batch|COMPLETED
5|5|departed|hep|batch|normal|T3|T3|Unknown|old1|cpu=1,node=1|||unfinished|RUNNING
`)
}

func TestThoseWhoLeftBeforeAnImportHaveNoShares(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: `{enforce_associations: true, fairshare: [{name: default, entity: account/user}]}`})
	c.Run("sacctmgr", "-iQ", "add", "account", "hep")
	c.Run("sacctmgr", "-iQ", "add", "user", "ann", "Account=hep")
	start := time.Now().Add(-time.Hour).Unix()
	c.Run("quorate", "import", "--history", c.WriteFile("history.txt", fmt.Sprintf(`JobID|User|Account|Start|Elapsed|NCPUS|State
1|departed|hep|%d|10:00|1|COMPLETED
2|ann|closed|%[1]d|10:00|1|COMPLETED
`, start)))
	shares := func() string { return c.Run("sshare", "-anP", "-o", "account,user,rawshares,normshares") }
	harness.ExpectText(t, shares(), "closed||0|0.000000", "hep||1|1.000000", "hep|ann|1|1.000000", "hep|departed|0|0.000000")

	c.Run("quorate", "config", "apply", c.WriteFile("users.yaml", `{enforce_associations: true, fairshare: [{name: default, entity: user}]}`))
	harness.ExpectText(t, shares(), "|ann|1|1.000000", "|departed|0|0.000000")

	c.Run("quorate", "config", "apply", c.WriteFile("open.yaml", `fairshare: [{name: default, entity: account/user}]`))
	harness.ExpectText(t, shares(), "closed||1|0.500000", "hep|departed|1|0.500000")
}

func TestImportedJobsAndDowntimeOutlastFailoverAndRestore(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 2, Config: `{min_job_age: 0, topology: {switches: [{name: s, nodes: "node[1-2]"}]}}`})
	c.Submit("--wait", "-J", "own", "-o", "/dev/null", "--wrap", "true")
	c.Run("scontrol", "update", "NodeName=node1", "State=DRAIN", "Reason=bad disk")
	c.Run("scontrol", "update", "NodeName=node1", "State=RESUME")

	c.Run("sacctmgr", "-iQ", "add", "account", "hep")
	c.Run("sacctmgr", "-iQ", "add", "grant", "year", "Account=hep", "Hours=1000", "Start=now-2days", "End=now+2days")
	dump := slurmHistory()
	c.WriteFile("bad.txt", dump+"6|31415926|6|31415926|departed\n")
	c.Try("quorate", "import", "--history", "bad.txt").Refused(t, "bad.txt:8: the row has 3 fields", "Nothing was imported")
	c.WriteFile("plain.txt", strings.ReplaceAll(dump, "|31415926|", "|"))
	c.Try("quorate", "import", "--history", "plain.txt").Refused(t, "plain.txt:1: users write the column JobName", "Nothing was imported")
	harness.ExpectText(t, c.Run("quorate", "import", "--history", "--trust-text", "plain.txt", "--dry-run"), "Finished jobs in the files: 3\n")
	c.WriteFile("history.txt", dump)
	harness.ExpectText(t, c.Run("quorate", "import", "--history", "--dry-run", "history.txt"), "Finished jobs in the files: 3\n", "would get id 6 ", "Nothing was imported")
	harness.ExpectText(t, c.Run("quorate", "import", "--history", "history.txt"), "Imported jobs: 3\n", "had not finished")
	if next := c.Submit("--hold", "--wrap", "true"); next != 6 {
		t.Errorf("the next job is %d", next)
	}
	expect := func(want, program string, args ...string) {
		t.Helper()
		if got := strings.Join(strings.Fields(c.Run(program, args...)), " "); got != want {
			t.Errorf("%s %q printed %q, not %q", program, args, got, want)
		}
	}
	check := func() {
		t.Helper()
		harness.ExpectText(t, c.Run("quorate", "import", "--history", "history.txt"), "Imported jobs: 0\nHere already: 3")
		expect("2|PREEMPTED|old[1-2] 2|COMPLETED|old[1-2] 3_1|FAILED|old1 3_2|COMPLETED|old1",
			"sacct", "-nPXD", "-u", "departed", "-S", "now-1day", "-o", "jobid,state,nodelist")
		expect("departed|120", "sreport", "-nP", "user", "top", "Start=now-1day", "End=now", "Accounts=hep", "Format=login,used")
		expect("node1|DRAIN|bad disk", "sacctmgr", "-nP", "show", "event", "States=drain", "All_Time", "Format=nodename,state,reason")
		harness.ExpectText(t, c.Run("quorate", "balance", "hep"), "998")
		var usage int
		for line := range strings.Lines(c.Run("sshare", "-anP", "-o", "user,rawusage")) {
			_, _ = fmt.Sscanf(line, "departed|%d", &usage) // Other users' lines do not match.
		}
		if usage < 7000 || usage >= 7200 {
			t.Errorf("7,200 CPU-seconds of less than two hours ago count as %d", usage)
		}
	}
	check()
	harness.ExpectText(t, c.Run("seff", "2"), "CPU Efficiency: 50.00%", "Memory Efficiency: 25.00%")
	harness.ExpectText(t, c.Run("quorate", "why", "2"), "imported from Slurm")
	harness.ExpectText(t, c.Run("quorate", "simulate", "--history", "now-1day..now", "--policy", "easy"), "\nhep ")
	harness.ExpectText(t, c.Run("sreport", "-Q", "cluster", "utilization", "Start=now-1day", "End=now"), " 120 ")

	c.Run("quorate", "backup", "backup")
	leader := c.AwaitLeader()
	c.Dev("kill", leader)
	c.AwaitLeader(leader)
	check()
	c.Run("quorate", "restore", "--yes", "backup")
	check()

	c.Run("quorate", "refund", "2", "2", "--reason", "before the move")
	harness.ExpectText(t, c.Run("quorate", "balance", "hep"), "999.3")
}
