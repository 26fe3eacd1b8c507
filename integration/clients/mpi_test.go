//go:build clients

package clients

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

const allReduced = "4 ranks on 2 nodes sum to 6"

func TestMPICH(t *testing.T) {
	c := start(t)
	run(t, c, "/usr/bin/mpicc.mpich -cc=/usr/bin/gcc allreduce.c -o allreduce").Succeeded(t)
	for _, line := range []string{
		"srun -N2 -n4 ./allreduce",
		"srun -N2 -n4 -m cyclic --mpi=pmi2 ./allreduce",
		"salloc -N2 -n4 /usr/bin/mpiexec.mpich ./allreduce",
	} {
		expectLastLine(t, run(t, c, line), allReduced)
	}
	run(t, c, "sbatch --wait -N2 --ntasks-per-node=2 -o job.out --wrap '/usr/bin/mpiexec.mpich ./allreduce'").Succeeded(t)
	expectLastLine(t, c.Shell("cat job.out"), allReduced)

	expectEndEverywhere(t, c, "abort", 42)
	expectAppnums(t, c, "/usr/bin/mpicc.mpich -cc=/usr/bin/gcc")
}

// expectAppnums runs three programs as one job of MPI.
func expectAppnums(t *testing.T, c *harness.Cluster, compiler string) {
	t.Helper()
	run(t, c, compiler+" appnum.c -o appnum").Succeeded(t)
	c.WriteFile("programs", "0 ./appnum\n1,3 ./appnum\n* ./appnum\n")
	expectLastLine(t, run(t, c, overLoopback+"srun -N2 -n4 --multi-prog programs"), "0 1 2 1")
}

// expectEndEverywhere has rank 1 abort or crash. Every task would go on for an hour after its program, unless the step is killed.
func expectEndEverywhere(t *testing.T, c *harness.Cluster, how string, codes ...int) {
	t.Helper()
	result := run(t, c, overLoopback+`srun -N2 --ntasks-per-node=2 sh -c 'echo $$ >>pids; [ $SLURM_PROCID = 1 ] && exec ./allreduce `+how+`; ./allreduce; sleep 3600'`)
	if !slices.Contains(codes, result.Code) {
		t.Errorf("after the %s: %+v", how, result)
	}
	for pid := range strings.FieldsSeq(c.ReadFile("pids")) {
		if _, err := os.Stat("/proc/" + pid); err == nil {
			t.Errorf("after the %s, process %s lives", how, pid)
		}
	}
}

func TestOpenMPIsOwnLauncher(t *testing.T) {
	c := start(t)
	run(t, c, "env OMPI_CC=/usr/bin/gcc /usr/bin/mpicc.openmpi allreduce.c -o allreduce").Succeeded(t)
	// Both nodes are one host, which has only loopback, and where Open MPI's shared memory would collide.
	// Called by its path, mpirun would look for srun in /usr/bin first, where Slurm's may be.
	const mpirun = "mpirun.openmpi --allow-run-as-root --bind-to none --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo"
	run(t, c, "sbatch --wait -N2 -n4 -o job.out --wrap '"+mpirun+" ./allreduce'").Succeeded(t)
	expectLastLine(t, c.Shell("cat job.out"), allReduced)
}

// Debian's MPICH speaks only PMI-1, so PMI-2 is tried with Slurm's own client library.
func TestPMI2Library(t *testing.T) {
	c := start(t)
	run(t, c, "/usr/bin/gcc pmi2.c -lpmi2 -o pmi2").Succeeded(t)
	expectLastLine(t, run(t, c, "srun -N2 --ntasks-per-node=2 ./pmi2"), "0;1;2;3; (vector,(0,2,2))")
}
