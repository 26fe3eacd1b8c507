package containers

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/quorate/quorate/integration/harness"
)

// standIn records its arguments, a line each. It unpacks an image of 1 MiB, and runs a container's command on the node.
const standIn = `#!/bin/sh
printf '%s\n' "$@" >>"$0.log"
for word; do root=$last last=$word; done
case $2 in
build)
	[ -e "$0.broken" ] && echo "FATAL: it is broken" && exit 255
	mkdir -p "$root/.singularity.d" && head -c 1048576 /dev/urandom >"$root/file";;
exec)
	[ -e "$0.broken" ] && echo "FATAL: it is broken" && exit 255
	echo $$ >"$0.holder"
	case $* in *--overlay*) [ -e "$0.no-overlay" ] && echo "FATAL: no overlays here" && exit 255; esac
	shift $(($# - 4))
	exec "$@";;
esac
`

// squashfs is enough of a file to be taken for one.
var squashfs = "hsqs" + strings.Repeat("\x00", 100)

// startWithStandIn returns a cluster, and the path of its Apptainer.
func startWithStandIn(t *testing.T, options harness.Options) (*harness.Cluster, string) {
	t.Helper()
	t.Parallel()
	bin := harness.TempDir(t)
	write(t, filepath.Join(bin, "apptainer"), standIn)
	write(t, filepath.Join(bin, "nsenter"), "#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done\nshift\nexec \"$@\"\n")
	options.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
	return harness.Start(t, options), filepath.Join(bin, "apptainer")
}

// calls returns what the stand-in has recorded since the last time.
func calls(t *testing.T, apptainer string) string {
	t.Helper()
	text, err := os.ReadFile(apptainer + ".log")
	if err != nil || os.Remove(apptainer+".log") != nil {
		t.Fatalf("the runtime was not called: %v", err)
	}
	return string(text)
}

func expectUnpacked(t *testing.T, apptainer string, times int) {
	t.Helper()
	if log := calls(t, apptainer); strings.Count(log, "\nbuild\n") != times {
		t.Errorf("want %d images unpacked in:\n%s", times, log)
	}
}

func TestTheRuntimeGetsArgumentsAndTheTaskAllElse(t *testing.T) {
	c, apptainer := startWithStandIn(t, harness.Options{GPUs: 1})
	c.WriteFile("a $(b).sqsh", squashfs)
	c.WriteFile(`x"; y`, "")
	const srun = `srun --container-image='a $(b).sqsh' `
	expect(t, c.Shell(`V='$(id)' `+srun+`-n3 --container-mounts='x"; y:/z:ro' --container-remap-root --container-workdir=/ sh -c 'echo "$V $0" $PWD' '*' | uniq`), "$(id) * /")
	log := calls(t, apptainer)
	harness.ExpectText(t, log, "\n"+c.Work+"/a $(b).sqsh\n", "\n--fakeroot\n", "\n--overlay\n", "\ntype=bind,\"source="+c.Work+`/x""; y",destination=/z,ro`+"\n")
	if strings.Count(log, "\nbuild\n") != 1 || strings.Count(log, "\nexec\n") != 1 || strings.Contains(log, "echo") || strings.Contains(log, "--nv") {
		t.Errorf("for three tasks without GPUs, the runtime got:\n%s", log)
	}
	expect(t, c.Shell(srun+"sh -c 'exit 42'; echo $?"), "42")
	c.Shell(srun+"missing").Refused(t, "execve(): missing: No such file or directory")
	expectUnpacked(t, apptainer, 0)
	c.WriteFile("a $(b).sqsh", squashfs+"more")
	c.Shell(srun + "true").Succeeded(t)
	expectUnpacked(t, apptainer, 1)
	expect(t, c.Shell(srun+"--gpus=1 printenv CUDA_VISIBLE_DEVICES"), "0")
	harness.ExpectText(t, calls(t, apptainer), "\n--nv\n")

	write(t, apptainer+".no-overlay", "")
	const warning = "the container is read-only, since a writable one failed: cannot start the container: FATAL: no overlays here"
	harness.ExpectText(t, c.Shell(srun+"true 2>&1").Succeeded(t), warning)
	harness.ExpectText(t, c.Shell("sbatch --wait --container-image=/ -o out --wrap true; cat out").Succeeded(t), warning)
	c.Shell(srun+"--container-writable true").Refused(t, "cannot start the container: FATAL: no overlays here")
}

func TestTagsAreResolvedForEachJobAndTheCacheIsBounded(t *testing.T) {
	c, apptainer := startWithStandIn(t, harness.Options{Config: "container_cache: 2M\n"})
	r := startRegistry(t)
	first := r.push(t, "team/app:1", tree{"/file": "one"}, v1.Config{})
	srun := "srun --container-image=" + r.host + "#team/app"
	c.Shell(srun + ":1 true & " + srun + ":1 true && wait $!").Succeeded(t)
	expectUnpacked(t, apptainer, 1)

	// The first image stays while a job uses it, though the cache holds only one.
	holding := c.Submit("--wrap", srun+"@"+first+" sh -c 'echo yes >running; exec sleep 3600'")
	c.AwaitFile("running")
	second := r.push(t, "team/app:1", tree{"/file": "two"}, v1.Config{})
	c.Shell(srun + ":1 true").Succeeded(t)
	harness.ExpectText(t, calls(t, apptainer), "\ndocker://"+r.host+"/team/app@"+second+"\n")
	if images := stored(c, "node1", "image-*"); len(images) != 2 {
		t.Errorf("the store has %v", images)
	}
	c.Run("scancel", fmt.Sprint(holding))
	harness.Await(t, "an eviction", func() bool { return len(stored(c, "node1", "*")) == 1 })

	// A fetch that hangs holds up no other job, and can be cancelled.
	r.push(t, "team/app:2", tree{"/file": "three"}, v1.Config{})
	r.stalled.Store(true)
	before := r.blobs.Load()
	hanging := c.Submit("--container-image="+r.host+"/team/app:2", "-o", "hanging.out", "--wrap", "true")
	harness.Await(t, "the fetch", func() bool { return r.blobs.Load() > before })
	expect(t, c.Shell("test -e hanging.out && ls -l /proc/[0-9]*/fd 2>/dev/null | grep -F $PWD/hanging.out | wc -l"), "0")
	expect(t, c.Shell("srun --container-image=/ echo other"), "other")
	harness.ExpectText(t, c.Run("scontrol", "show", "job", fmt.Sprint(hanging)), "ContainerImage="+r.host+"/team/app:2\n")
	c.Run("scancel", fmt.Sprint(hanging))
	c.AwaitState(hanging, "CANCELLED")
	harness.Await(t, "the removal of the unfinished image", func() bool { return len(stored(c, "node1", "*")) == 1 })
}

func TestWhatIsMissingFailsTheJobAndBlamesNoNode(t *testing.T) {
	c, apptainer := startWithStandIn(t, harness.Options{Nodes: 2})
	r := startRegistry(t)
	c.WriteFile("good.sqsh", squashfs)
	c.WriteFile("recipe.sif", strings.Repeat("Bootstrap: scratch\n", 9))
	write(t, apptainer+".broken", "")
	fails := func(cause string, options ...string) {
		t.Helper()
		id := c.Submit(append(options, "--wrap", "true")...)
		c.Try("srun", append(options, "-N2", "true")...).Refused(t, cause)
		c.AwaitState(id, "FAILED")
		harness.ExpectText(t, c.ReadFile(fmt.Sprintf("slurm-%d.out", id)), cause)
		harness.ExpectText(t, c.Run("scontrol", "show", "job", fmt.Sprint(id)), "Restarts=0")
	}
	fails("cannot use the image "+c.Work+"/none.sqsh: no such file or directory", "--container-image=none.sqsh")
	fails("it is not a squashfs file, a SIF file or a directory", "--container-image=recipe.sif")
	c.WriteFile("short.sqsh", squashfs[:40]+"\xff"+squashfs[41:])
	fails("it is cut short, with 104 of its 255 bytes", "--container-image=short.sqsh")
	fails("cannot unpack the image "+c.Work+"/good.sqsh: FATAL: it is broken", "--container-image=good.sqsh")
	fails("cannot find the image "+r.host+"#none", "--container-image="+r.host+"#none")
	fails("cannot use the container's mount /no/where: no such file or directory", "--container-image=good.sqsh", "--container-mounts=/no/where:/data")
	if err := os.Chmod(apptainer, 0o644); err != nil {
		t.Fatal(err)
	}
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "container_runtime: "+apptainer+"\n"))
	fails("cannot use the container runtime "+apptainer+": permission denied", "--container-image=good.sqsh")
	if drained := c.Run("sinfo", "-R", "-h"); drained != "" {
		t.Errorf("drained: %s", drained)
	}
	harness.Await(t, "an empty store", func() bool { return len(stored(c, "*", "*")) == 0 })
}

func TestAFetchThatHangsIsAStall(t *testing.T) {
	c, _ := startWithStandIn(t, harness.Options{})
	r := startRegistry(t)
	r.push(t, "app:1", tree{"/file": "one"}, v1.Config{})
	r.stalled.Store(true)
	id := c.Submit("--stall-timeout=0:02", "--no-requeue", "--wrap", "srun --container-image="+r.host+"/app:1 true")
	c.AwaitState(id, "FAILED")
	harness.ExpectText(t, c.Run("scontrol", "show", "job", fmt.Sprint(id)), "Reason=Stalled")
}

func TestANamedContainerThatFailsOrLosesItsHolder(t *testing.T) {
	c, apptainer := startWithStandIn(t, harness.Options{})
	display, err := net.Listen("unix", filepath.Join(c.Work, "display:0"))
	if err != nil {
		t.Fatal(err)
	}
	defer display.Close()
	c.WriteFile("steps", `#!/bin/sh
srun="srun --overlap --container-name=work"
touch "$1.broken"; $srun --container-image=/usr true; rm "$1.broken" "$1.log"
$srun --container-image=/etc sh -c 'touch up; until [ -e down ]; do sleep 0.1; done' &
until [ -e up ]; do sleep 0.1; done
DISPLAY=$PWD/display:0 XAUTHORITY=/dev/null $srun --x11 echo joined
holder=$(cat "$1.holder"); kill -KILL $holder
while [ -e /proc/$holder ]; do sleep 0.1; done
$srun echo joined
touch down; wait
$srun echo again
`)
	c.Run("sbatch", "--wait", "-o", "out", "steps", apptainer)
	out := c.ReadFile("out")
	harness.ExpectText(t, out, "FATAL: it is broken", "differ in --x11", "the container work has lost its first process", "again")
	if log := calls(t, apptainer); strings.Contains(out, "joined\n") || strings.Count(log, "\n/etc\n") != 2 {
		t.Errorf("the job wrote:\n%s\nand the runtime got:\n%s", out, log)
	}
}
