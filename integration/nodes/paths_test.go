package nodes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestAPathThatIsWrongEverywhereFailsItsJobAtOnce(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{1, 3} {
		c := harness.Start(t, harness.Options{Nodes: nodes})
		if nodes > 1 {
			c.Submit("-w", "node[2-3]", "--exclusive", "--wrap", harness.Gate("busy"))
			c.AwaitGate("busy")
		}
		for options, reason := range map[string]string{
			"-D /no/such --wrap true":                     "cannot enter the working directory /no/such",
			"-D /no/such -w node1 --wrap true":            "cannot enter the working directory /no/such",
			"-D /no/such -a 1-100 --wrap true":            "cannot enter the working directory /no/such",
			"-i /no/such --wrap true":                     "cannot open the input file /no/such",
			"-o /no/%N/such --wrap true":                  "cannot open the output file /no/node1/such",
			"-e /proc/none --wrap true":                   "cannot open the error file /proc/none",
			"-e /dev/fd/3 --wrap true":                    "cannot open the error file /dev/fd/3: it leads through /proc",
			"-e / --wrap true":                            "cannot open the error file /",
			c.WriteFile("script", "#!/no/such\nexit 0\n"): "bad interpreter",
		} {
			id := c.Submit(strings.Fields(options)...)
			if _, err := c.Client.Wait(t.Context(), id); err != nil {
				t.Fatal(err)
			}
			for job, err := range c.Client.Jobs(t.Context(), &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}}) {
				if job.GetReason() != rpc.JobReason_JOB_REASON_JOB_LAUNCH_FAILURE || len(job.Attempts) != 1 || !strings.Contains(job.ReasonDetail, reason) {
					t.Fatalf("with %s on %d nodes, the job is %v, %v", options, nodes, job, err)
				}
			}
		}
		for i := range nodes {
			if node := c.Node(fmt.Sprint("node", i+1)); node.Drain != nil || node.BackoffEndTime != nil {
				t.Errorf("a node is blamed: %v", node)
			}
		}
	}
}
