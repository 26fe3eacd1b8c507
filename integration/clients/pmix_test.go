//go:build clients

package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// overLoopback is for Open MPI. Both nodes are one host, which has only loopback, and where their shared memory would collide.
const overLoopback = "env OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo "

func openMPI5() string { return os.Getenv("CLIENTS") + "-openmpi5" }

// eachOpenMPI runs a test on a cluster for each version, with allreduce built by that.
func eachOpenMPI(t *testing.T, test func(*testing.T, *harness.Cluster)) {
	t.Parallel()
	for version, compiler := range map[string]string{"4.1": "/usr/bin/mpicc.openmpi", "5": openMPI5() + "/bin/mpicc"} {
		t.Run(version, func(t *testing.T) {
			c := start(t)
			run(t, c, "env OMPI_CC=/usr/bin/gcc "+compiler+" allreduce.c -o allreduce").Succeeded(t)
			test(t, c)
		})
	}
}

// wrapHelper has the nodes run some shell before quorate-pmix.
func wrapHelper(t *testing.T, c *harness.Cluster, shell string) {
	t.Helper()
	c.WriteFile("wrapper", fmt.Sprintf("#!/bin/sh\n%s\nexec %s-pmix \"$@\"\n", shell, harness.Quorate(t)))
	c.Shell("install wrapper " + filepath.Join(c.Dir, "bin", "quorate-pmix")).Succeeded(t)
}

func TestOpenMPIUnderSrun(t *testing.T) {
	eachOpenMPI(t, func(t *testing.T, c *harness.Cluster) {
		for line, want := range map[string]string{
			"srun -N2 -n4 ./allreduce":                                                          allReduced,
			"srun -N2 -n4 -m cyclic --mpi=pmix ./allreduce":                                     allReduced,
			"OMPI_MCA_btl=^tcp SLURM_MPI_TYPE=pmix_v4 srun -N1 -n3 ./allreduce":                 "3 ranks on 1 nodes sum to 3",
			"srun -N2 -n4 sh -c './allreduce && OMPI_MCA_btl_tcp_port_min_v4=9000 ./allreduce'": allReduced,
			"salloc -Q -N2 -n4 srun -n1 -N1 ./allreduce":                                        "1 ranks on 1 nodes sum to 0",
		} {
			expectLastLine(t, run(t, c, overLoopback+line), want)
		}
		expectEndEverywhere(t, c, "abort", 42)
		expectEndEverywhere(t, c, "crash", 7, 14) // Another rank may notice first, and abort with MPI_ERR_UNKNOWN.
		run(t, c, overLoopback+`srun -N2 -n4 sh -c '[ $SLURM_NODEID = 1 ] || ./allreduce'`).Refused(t, "The tasks on node2 have ended")
	})
}

func TestOpenMPIKnowsItsAppnum(t *testing.T) {
	c := start(t)
	for _, compiler := range []string{"/usr/bin/mpicc.openmpi", openMPI5() + "/bin/mpicc"} {
		expectAppnums(t, c, "env OMPI_CC=/usr/bin/gcc "+compiler)
	}
}

// One node has the library of Open MPI 5, and is slow to start it.
func TestNodesMayDifferInTheirLibpmix(t *testing.T) {
	eachOpenMPI(t, func(t *testing.T, c *harness.Cluster) {
		wrapHelper(t, c, "[ $SLURMD_NODENAME = node2 ] && export LD_LIBRARY_PATH="+openMPI5()+"/lib && sleep 3")
		expectLastLine(t, run(t, c, overLoopback+"srun -N2 -n4 ./allreduce"), allReduced)
	})
}

func TestOpenMPINeverRunsAsSingletons(t *testing.T) {
	eachOpenMPI(t, func(t *testing.T, c *harness.Cluster) {
		c.WriteFile("libpmix.so.2", "not a library")
		wrapHelper(t, c, "[ $SLURMD_NODENAME = node2 ] && export LD_LIBRARY_PATH="+c.Work)
		for _, line := range []string{"srun -N2 -n4 ./allreduce", "srun -w node2 -n2 ./allreduce", "srun -N2 -n4 --mpi=pmix ./allreduce"} {
			result := run(t, c, overLoopback+line)
			result.Refused(t, "node2 cannot serve PMIx")
			if !strings.Contains(result.Stderr, "libpmix2") || result.Stdout != "" {
				t.Errorf("%s: %+v", line, result)
			}
		}
	})
}

func TestTheHelperIsTheOwnersAndEndsWithTheStep(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	source, err := filepath.Abs("testdata/allreduce.c")
	if err != nil {
		t.Fatal(err)
	}
	run(t, c, "env OMPI_CC=/usr/bin/gcc /usr/bin/mpicc.openmpi "+source+" -o allreduce").Succeeded(t)
	wrapHelper(t, c, "echo $$ >"+c.Work+"/helper.pid")
	id := c.SubmitAs(harness.Alice, "-N1", "-n2", "--wrap",
		overLoopback+`srun sh -c './allreduce; echo $$ $PMIX_SERVER_TMPDIR >task.$SLURM_PROCID; sleep 3600'`)
	var task, directory string
	if _, err := fmt.Sscan(c.AwaitFile("task.0"), &task, &directory); err != nil {
		t.Fatal(err)
	}
	helper := "/proc/" + strings.TrimSpace(c.ReadFile("helper.pid"))
	harness.ExpectText(t, c.Shell("cat "+helper+"/status").Stdout, fmt.Sprintf("Uid:\t%d\t%[1]d\t%[1]d\t%[1]d", harness.Alice))
	if own, tasks := c.Shell("cat "+helper+"/cgroup").Succeeded(t), c.Shell("cat /proc/"+task+"/cgroup").Succeeded(t); own != tasks {
		t.Errorf("the helper is in\n%s\nand its tasks in\n%s", own, tasks)
	}
	harness.ExpectText(t, c.Shell("stat -c '%u %a' "+directory).Stdout, fmt.Sprint(harness.Alice, " 700"))

	// If the helper dies, the step is told, and its directory goes all the same.
	c.Shell("kill -KILL " + filepath.Base(helper)).Succeeded(t)
	c.AwaitState(id, "FAILED")
	harness.ExpectText(t, c.ReadFile(fmt.Sprintf("slurm-%d.out", id)), "2 ranks on 1 nodes sum to 1", "quorate-pmix was killed by signal 9")
	if _, err := os.Stat(directory); err == nil {
		t.Errorf("%s is left", directory)
	}

	c.TryAs(harness.Alice, "srun", "-n2", "-N1", "sh", "-c", "echo $PMIX_SERVER_TMPDIR >directory; ./allreduce").Succeeded(t)
	for _, path := range []string{strings.TrimSpace(c.ReadFile("directory")), "/proc/" + strings.TrimSpace(c.ReadFile("helper.pid"))} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left", path)
		}
	}
}
