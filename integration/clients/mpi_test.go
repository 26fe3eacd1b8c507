//go:build clients

package clients

import (
	"testing"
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

	if result := run(t, c, "srun -N2 -n4 ./allreduce abort"); result.Code != 42 {
		t.Errorf("after MPI_Abort: %+v", result)
	}
}

func TestOpenMPI(t *testing.T) {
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
