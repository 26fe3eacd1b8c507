package slurm

import (
	"testing"

	"github.com/quorate/quorate/rpc"
)

func TestSortKeysTakeSlurmsMarks(t *testing.T) {
	f := serve(t, &fake{jobs: queue(t), config: parse(t, new(rpc.Config), `name:"lab" partitions{name:"m"} partitions{name:"z"} partitions{name:"a"}`)})
	for key, want := range map[string]string{"#P": "m\nz\na\n", "+#P": "m\nz\na\n", "#-P": "a\nz\nm\n", "-#P": "a\nz\nm\n", "+=#c,P": "a\nm\nz\n", "-P": "z\nm\na\n"} {
		f.expect(t, "sinfo -h -o %R -S "+key, want)
	}
	f.expect(t, "squeue -h -S cluster,-i -O Cluster:0|,JobID:0", "lab|9\nlab|4\nlab|2\n")
	f.refuses(t, "sinfo -S +=#?", "", 1, "Invalid sort specification: ?")
}

func TestSprioShowsTheUserIfSomeAreNamed(t *testing.T) {
	f := serve(t, &fake{priorities: []*rpc.JobPriority{{JobId: 9, Partition: "batch", User: "alice", Priority: 3}}})
	f.expect(t, "sprio -u alice", `
          JOBID PARTITION     USER   PRIORITY       SITE
              9 batch        alice          3          0
`)
}

func TestSacctGivesEachTaskALine(t *testing.T) {
	f := serve(t, &fake{history: []*rpc.JobHistory{{Job: queue(t)[2]}}})
	f.expect(t, "sacct -nP -j 9 -o JobID", "9_[1-3%2]\n")
	f.expect(t, "sacct -nP -j 9 -o JobID,State --array", "9_1|PENDING\n9_2|PENDING\n9_3|PENDING\n")
}
