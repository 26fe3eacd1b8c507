package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// connectToPMIx does what MPI_Init begins with, and waits.
const connectToPMIx = `exec 5<>/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}; sleep 600`

func TestWithoutPMIxOnlyStepsThatNeedItFail(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2})
	helper := filepath.Join(c.Dir, "bin", "quorate-pmix")
	c.WriteFile("helper", "#!/bin/sh\necho $1 >>"+c.Work+"/calls\n[ $SLURMD_NODENAME = node1 ] || { echo no library >&2; exit 1; }\n")
	c.Shell("install helper " + helper).Succeeded(t)

	c.Run("srun", "-N2", "-n4", "true")
	if calls := c.ReadFile("calls"); calls != "" {
		t.Errorf("a step that does not use PMIx has run the helper: %s", calls)
	}
	for line, want := range map[string]string{
		"-w node1":                           "0",
		"-w node2":                           "none", // A lone task may well be a singleton.
		"-w node2 -n2":                       "0 1",
		"-w node1 --mpi=pmix":                "0",
		"-w node1 --mpi=pmi2":                "none",
		"-w node1 srun --overlap --mpi=none": "none",
	} {
		got := c.Shell("srun " + line + ` sh -c 'echo ${PMIX_RANK-none}' | sort`).Succeeded(t)
		if strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("srun %s gives the ranks %q, want %q", line, got, want)
		}
	}

	const advice = "node2 cannot serve PMIx: quorate-pmix exited with status 1: no library; it needs libpmix 4 or later"
	c.Try("srun", "-N2", "--mpi=pmix", "sleep", "600").Refused(t, advice)
	c.Try("srun", "-N2", "bash", "-c", `[ $SLURM_NODEID = 0 ] && exec sleep 600; `+connectToPMIx).Refused(t, advice)

	if err := os.Remove(helper); err != nil {
		t.Fatal(err)
	}
	c.Run("srun", "true")
	c.Shell("SLURM_MPI_TYPE=pmix_v5 srun touch ran").Refused(t, helper+" is missing")
	if _, err := os.Stat(filepath.Join(c.Work, "ran")); err == nil {
		t.Error("a task of a refused step has run")
	}
}
