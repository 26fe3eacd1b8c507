package commands

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/integration/harness"
)

// hostTools stand in for the programs with which the recipes reach other hosts. A host is a directory in @hosts with a loopback
// address, and each boot has new ones. Those in on-host are first on the PATH of a command that runs there.
var hostTools = map[string]string{
	"ssh": `export HOST=$1 ROOT=@hosts/$1; shift
mkdir -p "$ROOT"
exec env -u QUORATE_SOCKET PATH="@tools/on-host:$PATH" sh -c "$*"`,
	"cloud": `verb=$1; shift
case $verb in
list) ls @hosts ;;
create) [ "$1" != cloud63 ] && [ ! -e "@hosts/$1" ] && ssh "$1" sh ;;
delete) [ -e "@hosts/$1" ] && ssh "$1" reboot ;;
esac`,
	"on-host/quorate": `verb=$1; shift
echo >>@hosts/joins
exec @bin/quorate "$verb" --name "$HOST" --listen "@net.$(wc -l <@hosts/joins):17917" --data-dir "$ROOT/data" --settings "$ROOT/settings.yaml" --socket "$ROOT/socket" "$@"`,
	"on-host/systemctl": `if [ "$1" = start ]; then
	timeout 600 @bin/quorate agent --settings "$ROOT/settings.yaml" </dev/null >>"$ROOT/log" 2>&1 &
	echo $! >"$ROOT/pid"
elif [ -e "$ROOT/pid" ]; then
	kill "$(cat "$ROOT/pid")" && rm "$ROOT/pid"
	flock "$ROOT/data/agent.lock" true
	while [ -e "$ROOT/socket" ]; do sleep 0.05; done
fi`,
	"on-host/reboot": `systemctl stop; mv "$ROOT" "$ROOT.$$"`,
	"on-host/umount": `touch "$ROOT/unmounted"`,
	"on-host/mount":  `rm "$ROOT/unmounted"`,
	// The calls that LBNL NHC's helpers make, and the exit status of nhc.
	"nhc": `PATH=@bin:$PATH
set -- $(sinfo -o '%t %E' -hn "$SLURMD_NODENAME")
if [ -e "@hosts/$SLURMD_NODENAME/unmounted" ]; then
	scontrol update State=DRAIN NodeName="$SLURMD_NODENAME" Reason="NHC: check_fs_mount:  /scratch not mounted"
	exit 1
elif [ "$1 $2" = "drain NHC:" ]; then
	scontrol update State=RESUME NodeName="$SLURMD_NODENAME"
fi`,
}

// startWithHosts returns a cluster whose commands and controller have hostTools, and the directory of those.
func startWithHosts(t *testing.T) (c *harness.Cluster, tools string) {
	t.Helper()
	root := harness.TempDir(t)
	tools, hosts := filepath.Join(root, "tools"), filepath.Join(root, "h")
	bin := filepath.Join(root, "bin") // It leads to the cluster's, once there is one.
	c = harness.Start(t, harness.Options{Env: []string{"PATH=" + bin + ":" + os.Getenv("PATH")}})
	if err := errors.Join(os.MkdirAll(filepath.Join(tools, "on-host"), 0o755), os.Mkdir(hosts, 0o755), os.Symlink(filepath.Join(c.Dir, "bin"), bin)); err != nil {
		t.Fatal(err)
	}
	places := strings.NewReplacer("@hosts", hosts, "@tools", tools, "@bin", bin, "@net", fmt.Sprintf("127.%d.%d", 1+rand.IntN(254), rand.IntN(256)))
	for name, body := range hostTools {
		err := os.WriteFile(filepath.Join(tools, name), []byte("#!/bin/sh\n"+places.Replace(body)+"\n"), 0o755)
		if name == "ssh" || name == "cloud" {
			err = errors.Join(err, os.Symlink(filepath.Join(tools, name), filepath.Join(bin, name)))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		dirs, _ := filepath.Glob(filepath.Join(hosts, "*", "data"))
		for _, data := range dirs {
			c.Try("ssh", filepath.Base(filepath.Dir(data)), "systemctl stop")
			if err := agent.PowerCut(data); err != nil {
				t.Error(err)
			}
			if log, _ := os.ReadFile(filepath.Join(data, "..", "log")); t.Failed() {
				t.Logf("the log beside %s:\n%s", data, log)
			}
		}
	})
	return c, tools
}

// runHostRecipe is runRecipe with the cluster's Work in the place of /etc/quorate, and any other replacements.
func runHostRecipe(t *testing.T, c *harness.Cluster, heading string, replacements ...string) {
	t.Helper()
	_, rest, _ := strings.Cut(readPage(t, "recipes.md"), "\n## "+heading+"\n")
	recipe, _, _ := strings.Cut(rest, "\n## ")
	replacements = append(replacements, "# /etc/quorate/", "# ", "/etc/quorate", c.Work)
	runExamples(t, c, heading, strings.NewReplacer(replacements...).Replace(recipe))
}

func TestRecipeOfACloudPartition(t *testing.T) {
	t.Parallel()
	c, _ := startWithHosts(t)
	// The programs find a controller's socket in its usual place, which is not where this cluster has it.
	runHostRecipe(t, c, "A cloud partition", "for node in", "export QUORATE_SOCKET="+c.Socket("ctl1")+"\nfor node in")

	before := c.Node("cloud1").Agent.Address
	c.AwaitOneRun(c.Submit("-p", "cloud", "-w", "cloud1", "--wrap", "true"), "COMPLETED")
	if after := c.Node("cloud1").Agent.Address; after == before {
		t.Errorf("the new instance has the old one's address, %s", after)
	}

	// The provider refuses to create cloud63, or one that exists, and to delete one that does not.
	c.Shell("./up cloud1").Succeeded(t)
	if got := c.Shell("./up cloud63,cloud64 >/dev/null; echo $?; cloud list | grep -x 'cloud6.'").Succeeded(t); got != "1\ncloud64" {
		t.Errorf("after a failure, the status and the instances are %q", got)
	}
	harness.Await(t, "cloud64", func() bool { return c.Run("sinfo", "-h", "-n", "cloud64", "-o", "%t") == "idle" })
	if got := c.Shell("./down cloud63,cloud64; echo $?; cloud list | grep -cx cloud64; true").Succeeded(t); got != "0\n0" {
		t.Errorf("after powering down, the status and the number of instances are %q", got)
	}
}

func TestRecipeOfRetiringAndRenamingANode(t *testing.T) {
	t.Parallel()
	c, _ := startWithHosts(t)
	token := c.Run("quorate", "hosts", "invite", "node")
	for _, name := range []string{"node2", "node3"} {
		c.Run("ssh", name, "quorate join "+token+" && systemctl start quorate-agent")
	}
	harness.Await(t, "the nodes", func() bool { return c.Run("sinfo", "-h", "-o", "%N %T") == "node[1-3] idle" })
	id := c.Submit("-w", "node3", "--wrap", "true")
	c.AwaitOneRun(id, "COMPLETED")
	runHostRecipe(t, c, "Retiring and renaming a node")

	c.AwaitOneRun(c.Submit("-w", "big1", "--wrap", "true"), "COMPLETED")
	if got := c.Run("sacct", "-n", "-P", "-X", "-j", fmt.Sprint(id), "-o", "NodeList"); got != "node3" {
		t.Errorf("the history says that the first job ran on %q", got)
	}
}

func TestRecipeOfStatelessNodes(t *testing.T) {
	t.Parallel()
	c, _ := startWithHosts(t)
	runHostRecipe(t, c, "Stateless nodes")
}

func TestRecipeOfNodeHealthCheck(t *testing.T) {
	t.Parallel()
	c, tools := startWithHosts(t)
	runHostRecipe(t, c, "Node Health Check", "/usr/sbin/nhc", filepath.Join(tools, "nhc"), "interval: 5m", "interval: 500ms")
}
