//go:build root

package launch

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/opencontainers/cgroups"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/integration/harness"
)

const twoGPUs = "nodes: [{names: node1, gpus: [{type: a, files: /dev/zero}, {type: b, files: /dev/full}]}]"

// systemd removes the empty cgroups of a unit that it stops. Those of a job are empty between its steps on
// every node that runs no script.
func TestRootAJobOutlivesTheRemovalOfItsEmptyCgroups(t *testing.T) {
	t.Parallel()
	underEachVersion(t, harness.Options{Config: twoGPUs}, func(t *testing.T, c *harness.Cluster) {
		const look = `srun sh -c 'for gpu in zero full; do true < /dev/$gpu && echo $gpu; done 2>/dev/null; true'`
		// The cgroups are named after the keeper, so these are this cluster's alone.
		trim := `keeper=$(ls '` + c.Dir + `/node1/spool/keepers')
find /sys/fs/cgroup -depth -type d -path "*/quorate-$keeper-*" -print -exec rmdir {} \; 2>/dev/null > removed`
		got := c.Run("salloc", "-Q", "--gres=gpu:b:1", "sh", "-c", look+"\n"+trim+"\n"+look)
		if got != "full\nfull" || c.ReadFile("removed") == "" {
			t.Errorf("the steps could open %q, before and after the removal of %q", got, c.ReadFile("removed"))
		}
	})
}

func TestRootDevicesThatCannotBeDeniedAreNotRenumbered(t *testing.T) {
	t.Parallel()
	if err := exec.Command("unshare", "--user", "--map-root-user", "true").Run(); err != nil {
		t.Skip("this takes user namespaces:", err)
	}
	// Once the namespace has waited for its maps, root has every id there, and none of the host's capabilities.
	const inNamespace = `exec 3<&0
unshare --user sh -c 'until grep -q . /proc/self/uid_map; do :; done; exec "$@"' sh "$@" <&3 &
until [ "$(readlink /proc/$!/ns/user)" != "$(readlink /proc/self/ns/user)" ]; do :; done
echo 0 0 65536 > /proc/$!/gid_map; echo 0 0 65536 > /proc/$!/uid_map; wait $!`
	underEachVersion(t, harness.Options{Config: twoGPUs, Wrapper: []string{"sh", "-c", inNamespace, "sh"}}, func(t *testing.T, c *harness.Cluster) {
		harness.ExpectText(t, c.Run("scontrol", "show", "node"), "devices: ")
		if got := c.Run("srun", "--gres=gpu:b:1", "printenv", "CUDA_VISIBLE_DEVICES"); got != "1" {
			t.Errorf("a job that holds GPU 1, and can open both, is sent to %q", got)
		}
	})
}

// smallHost returns a cgroup for a cluster, whose limit of 600 MiB stands in for the host's memory.
func smallHost(t *testing.T) string {
	base, missing := cgroup.Probe()
	if missing[cgroup.Memory] != nil {
		t.Skip(missing[cgroup.Memory])
	}
	host, err := os.MkdirTemp(base.GetDirectories()[cgroup.Memory], "quorate-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { harness.Await(t, "the cgroup to go", func() bool { return cgroups.RemovePath(host) == nil }) })
	daemons := host
	if base.GetUnified() {
		daemons = filepath.Join(host, "quorate-daemon") // Agents that start there make their jobs' groups beside it.
		err = errors.Join(os.Mkdir(daemons, 0o755), cgroups.WriteFile(host, "memory.max", "600M"))
		_ = cgroups.WriteFile(host, "memory.swap.max", "0") // Without swap it makes no difference.
	} else {
		err = cgroups.WriteFile(host, "memory.limit_in_bytes", "600M")
		_ = cgroups.WriteFile(host, "memory.swappiness", "0")
	}
	if err != nil {
		t.Fatal(err)
	}
	return daemons
}

func TestRootAKillByTheHostIsNotBlamedOnTheJob(t *testing.T) {
	t.Parallel()
	enter := []string{"sh", "-c", `echo $$ > "$0/cgroup.procs" && exec "$@"`, smallHost(t)}
	c := harness.Start(t, harness.Options{Nodes: 2, Wrapper: enter})
	hog := c.WriteFile("hog", "#!/bin/sh\necho 1000 > /proc/self/oom_score_adj; dd if=/dev/zero of=/dev/null bs=1G count=1\n")

	job := c.AwaitState(c.Submit("--mem=2G", "--wrap", `[ -n "$SLURM_RESTART_COUNT" ] || `+hog), "COMPLETED")
	if len(job.Attempts) != 2 {
		t.Fatalf("the job was not tried again: %v", job)
	}
	harness.ExpectText(t, job.Attempts[0].Detail, "ran out of memory", "within its limit")

	job = c.AwaitState(c.Submit("--no-requeue", "-N2", "--mem=2G", "--wrap", "srun -N1 -n1 -w node2 "+hog), "NODE_FAIL")
	harness.ExpectText(t, job.Attempts[0].Detail, "node2 ran out of memory")
	c.AwaitState(c.Submit("--mem=50M", "--wrap", hog), "OUT_OF_MEMORY")
}
