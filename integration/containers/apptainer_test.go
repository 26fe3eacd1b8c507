//go:build containers

package containers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/quorate/quorate/integration/harness"
)

// site is a cluster of two nodes that have Apptainer.
type site struct {
	*harness.Cluster
	t *testing.T
}

func apptainerPrefix() string { return os.Getenv("CLIENTS") + "-apptainer" }

// startSite mounts Apptainer where users can reach it.
func startSite(t *testing.T, options harness.Options) site {
	t.Helper()
	t.Parallel()
	if _, err := os.Stat(apptainerPrefix()); err != nil {
		t.Fatalf("run .ci/install, and then make test-containers: %v", err)
	}
	prefix := harness.TempDir(t)
	options.Wrapper, _ = harness.WithUsers(t)
	options.Wrapper = append(options.Wrapper, "sh", "-c", `mount --bind "$0" "$1" && shift && exec "$@"`, apptainerPrefix(), prefix)
	options.Config += "container_runtime: " + prefix + "/bin/apptainer\n"
	if options.Nodes == 0 {
		options.Nodes = 2
	}
	return site{harness.Start(t, options), t}
}

// alice runs a line of shell as an ordinary user.
func (s site) alice(line string) harness.Result {
	s.t.Helper()
	return s.TryAs(harness.Alice, "/bin/sh", "-c", "export HOME=$PWD/home PATH="+filepath.Join(s.Dir, "bin")+":/usr/bin:/bin; "+line)
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	return harness.Execute(t, exec.Command(program, args...)).Succeeded(t)
}

// add copies one of the host's files to a path of the image.
func (files tree) add(t *testing.T, path, source string) {
	t.Helper()
	content, err := os.ReadFile(source)
	if err != nil {
		t.Fatal(err)
	}
	files[path] = string(content)
}

// busybox returns an image with a shell and its commands.
func busybox(t *testing.T) tree {
	files := tree{"/etc/passwd": "root:x:0:0::/root:/bin/sh\n", "/etc/group": "root:x:0:\n", "/etc/release": "one\n"}
	for applet := range strings.FieldsSeq(output(t, "/bin/busybox", "--list")) {
		files["/bin/"+applet] = "-> busybox"
	}
	files.add(t, "/bin/busybox", "/bin/busybox")
	return files
}

func (files tree) writeTo(t *testing.T, dir string) {
	t.Helper()
	for path, content := range files {
		target, isLink := strings.CutPrefix(content, "-> ")
		if !isLink {
			write(t, dir+path, content)
		} else if err := os.MkdirAll(filepath.Dir(dir+path), 0o755); err != nil || os.Symlink(target, dir+path) != nil {
			t.Fatalf("cannot make the link %s", path)
		}
	}
}

func (s site) squash(files tree, name string) {
	s.t.Helper()
	dir := harness.TempDir(s.t)
	files.writeTo(s.t, dir)
	output(s.t, apptainerPrefix()+"/bin/mksquashfs", dir, filepath.Join(s.Work, name), "-noappend", "-all-root", "-quiet", "-no-progress")
}

func TestApptainerRunsAnAllReduceInAnImageFromARegistry(t *testing.T) {
	s := startSite(t, harness.Options{})
	files, built := busybox(t), harness.TempDir(t)
	for program, compiler := range map[string][]string{
		"mpich":   {"/usr/bin/mpicc.mpich", "-cc=/usr/bin/gcc"},
		"openmpi": {"OMPI_CC=/usr/bin/gcc", os.Getenv("CLIENTS") + "-openmpi5/bin/mpicc"},
	} {
		path := filepath.Join(built, program)
		output(t, "env", append(compiler, "../clients/testdata/allreduce.c", "-o", path)...)
		files.add(t, "/opt/mpi/"+program, path)
		for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(output(t, "ldd", path), -1) {
			files.add(t, filepath.Clean(library[1]), library[1])
		}
	}
	r := startRegistry(t)
	r.push(t, "team/mpi:1", files, v1.Config{Env: []string{
		"PATH=/opt/mpi:/bin",
		// Both nodes are one host, which has only loopback, and where their shared memory would collide.
		"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo",
	}})
	srun := "srun --container-image=" + r.host + "#team/mpi:1 "
	const sum = "4 ranks on 2 nodes sum to 6"

	expect(t, s.alice(srun+"-N2 -n4 --mpi=pmix openmpi"), sum)
	fetched := r.blobs.Load()
	expect(t, s.alice(srun+"-N2 -n4 --container-remap-root --container-readonly openmpi"), sum)
	// These tasks copy each other's memory, which takes one user namespace. MPICH's would take both nodes for one.
	expect(t, s.alice(srun+"-N1 -n3 --mpi=pmi2 mpich"), "3 ranks on 1 nodes sum to 3")
	expect(t, s.alice(srun+"-N1 -n3 readlink /proc/self/ns/user | uniq | wc -l"), "1")
	if again := r.blobs.Load() - fetched; again != 0 || len(stored(s.Cluster, "node2", "image-*")) != 1 {
		t.Errorf("later jobs fetched %d blobs, and node2 keeps %v", again, stored(s.Cluster, "node2", "*"))
	}
}

func TestApptainerRunsASquashfsFileWithAReadOnlyMount(t *testing.T) {
	s := startSite(t, harness.Options{Nodes: 1})
	s.squash(busybox(t), "tools.sqsh")
	const odd = `in $(touch ran) "put`
	s.alice(`mkdir home out '` + odd + `' && echo data >'` + odd + `/file' && echo private >home/file`).Succeeded(t)
	srun := `srun --container-image=./tools.sqsh --container-mounts='./` + odd + `:/data:ro,./out,/dev/null:/dev/null' `

	expect(t, s.alice(srun+`sh -c 'cat /data/file /etc/release; id -un; echo result >'$PWD/out/file`), "data\none\nqalice")
	s.alice(srun+"touch /data/new").Refused(t, "Read-only file system")
	expect(t, s.alice("cat out/file; stat -c %u out/file; find . -name ran"), fmt.Sprint("result\n", harness.Alice))

	// The home directory is there only on request, and so is root.
	s.alice(srun+"--no-container-mount-home cat $HOME/file").Refused(t, "No such file")
	expect(t, s.alice(srun+"--container-mount-home cat $HOME/file"), "private")
	expect(t, s.alice(srun+`--container-mount-home --container-remap-root sh -c 'id -u; cat ~/file; echo ~'`), "0\nprivate\n/root")

	// Changes reach neither the image nor a later job. A new file does.
	expect(t, s.alice(srun+`--container-writable sh -c 'echo changed >/etc/release; cat /etc/release'`), "changed")
	s.alice(srun+`--container-readonly sh -c 'touch /tmp/fine && touch /etc/release'`).Refused(t, "/etc/release: Read-only")
	expect(t, s.alice(srun+"cat /etc/release"), "one")
	newer := busybox(t)
	newer["/etc/release"] = "two\n"
	s.squash(newer, "tools.sqsh")
	expect(t, s.alice(srun+"cat /etc/release"), "two")

	// Another user can neither read the unpacked image, nor get it by naming a file that is closed to them.
	s.TryAs(harness.Bob, "/bin/ls", stored(s.Cluster, "node1", "image-*")[0]+"/image").Refused(t, "Permission denied")
	s.Shell(fmt.Sprintf("chown %d tools.sqsh && chmod 600 tools.sqsh", harness.Alice)).Succeeded(t)
	expect(t, s.alice(srun+"echo mine"), "mine")
	s.TryAs(harness.Bob, "srun", "--container-image=./tools.sqsh", "true").Refused(t, "tools.sqsh: permission denied")
}

func TestApptainerTasksAreLikeAnyOther(t *testing.T) {
	s := startSite(t, harness.Options{Nodes: 1, Detect: true})
	busybox(t).writeTo(t, filepath.Join(s.Work, "root"))
	const srun = "srun --container-image=./root --container-mounts=. "

	const place = ` -n1 --cpu-bind=threads sh -c 'grep Cpus_allowed_list /proc/self/status; grep -c step0 /proc/self/cgroup; ulimit -n; umask'`
	const limited = "ulimit -Sn 99; umask 027; "
	expect(t, s.alice(limited+srun+place), s.alice(limited+"srun"+place).Succeeded(t))
	expect(t, s.alice(`echo input | ODD='$(id) "'"'" APPTAINER_BIND=/missing `+srun+`sh -c 'cat; echo "$ODD" $SLURM_PROCID "$0"; pwd' '$HOME;'`),
		"input\n$(id) \"' 0 $HOME;\n"+s.Work)
	expect(t, s.alice(srun+`sh -c 'exit 42'; echo $?; `+srun+`sh -c 'kill -SEGV $$'; echo $?`), "42\n139")
	s.alice(srun+"missing").Refused(t, "execve(): missing: No such file or directory")
	s.alice(srun+"--container-workdir=/nowhere true").Refused(t, "cannot enter the working directory /nowhere in the container")
	harness.ExpectText(t, s.alice(`script -qec "`+srun+`--pty sh -c 'tty && echo own >/dev/tty'" /dev/null`).Succeeded(t), "/dev/pts/", "own")

	// A task prolog runs outside, and its variables reach the task inside.
	s.alice(`printf '#!/bin/sh\necho export OUTER=$SLURM_TASK_PID\n' >prolog; chmod +x prolog`).Succeeded(t)
	expect(t, s.alice(srun+`--task-prolog=prolog sh -c '[ $OUTER = $$ -a $SLURM_TASK_PID = $$ ] && echo same'`), "same")
	s.alice(srun+"--task-prolog=prolog missing").Refused(t, "execve(): missing: No such file or directory")

	// The task gets a signal once, and its use is measured.
	s.WriteFile("task", `trap 'echo USR1' USR1; trap 'echo TERM; exit 3' TERM; dd if=/dev/zero of=/dev/null bs=50M count=1 2>/dev/null; echo yes >ready; while :; do sleep 1 & wait; done`)
	id := s.SubmitAs(harness.Alice, "-o", "task.out", "--wrap", srun+"sh task")
	s.AwaitFile("ready")
	s.Run("scancel", "-s", "USR1", fmt.Sprint(id))
	harness.Await(t, "the signal", func() bool { return strings.Contains(s.ReadFile("task.out"), "USR1") })
	s.Run("scancel", fmt.Sprint(id))
	s.AwaitState(id, "CANCELLED")
	harness.Await(t, "the step's record", func() bool {
		return regexp.MustCompile(`^([5-9]\d|\d{3})(\.\d+)?M`).MatchString(s.Run("sacct", "-nP", "--units=M", "-o", "MaxRSS", "-j", fmt.Sprint(id, ".0")))
	})
	if text := s.ReadFile("task.out"); strings.Count(text, "USR1") != 1 {
		t.Errorf("the task wrote:\n%s", text)
	}
	harness.Await(t, "an empty store", func() bool { return len(stored(s.Cluster, "node1", "*")) == 0 })
}

func TestApptainerHonoursWhatAnImageSays(t *testing.T) {
	s := startSite(t, harness.Options{Nodes: 1})
	files := busybox(t)
	files["/app/entry"] = "#!/bin/sh\necho entered\nexec \"$@\"\n"
	r := startRegistry(t)
	r.push(t, "app:1", files, v1.Config{Env: []string{"PATH=/bin", "A=image", "B=image"}, WorkingDir: "/app", Entrypoint: []string{"/app/entry"}})
	output(t, "env", "PATH="+apptainerPrefix()+"/bin:/usr/bin:/bin", apptainerPrefix()+"/bin/apptainer", "--silent", "build", "--disable-cache",
		filepath.Join(s.Work, "app.sif"), "docker://"+r.host+"/app:1")
	files["/etc/environment"] = "PATH=/bin\nA=image\nB=\"image\"\n"
	files["/etc/rc"] = "cd \"/app\" && unset OLDPWD || exit 1\nexec /app/entry \"$@\"\n"
	s.squash(files, "app.sqsh")

	r.login.Store(new("$oauthtoken:secret"))
	s.alice("srun --container-image="+r.host+"#app:1 true").Refused(t, "cannot find the image", "log in first")
	write(t, filepath.Join(s.Work, "home/.config/enroot/.credentials"), "machine 127.0.0.1 login $oauthtoken password secret\n")

	for image, dir := range map[string]string{"docker://" + r.host + "/app:1": "/app", "app.sqsh": "/app", "app.sif": "/"} {
		srun := "A=job B=job C=job srun --container-env=B --container-image=" + image
		expect(t, s.alice(srun+` sh -c 'echo $A $B $C $PWD'`), "image job job "+dir)
		expect(t, s.alice(srun+` --container-entrypoint --container-workdir=/etc sh -c 'echo "$0" $PWD' '$(id)'`), "entered\n$(id) /etc")
	}
}

func TestApptainerRunsScriptsAndNamedContainers(t *testing.T) {
	s := startSite(t, harness.Options{})
	s.squash(busybox(t), "tools.sqsh")

	// The script runs on the node, and its steps share a container.
	s.WriteFile("steps", `#!/bin/sh -e
srun --container-image=./tools.sqsh --container-name=build --container-remap-root sh -c 'echo installed >/bin/package; rm /etc/release'
srun --container-name=build --container-readonly sh -c 'cat /bin/package; test ! -e /etc/release'
srun -N1 -n1 -w node1 --overlap --container-name=build --container-mounts=.:/work sh -c 'echo shared >/tmp/file; touch /work/up; until [ -e /work/down ]; do sleep 0.1; done' &
until [ -e up ]; do sleep 0.1; done
srun -N1 -n1 -w node1 --overlap --container-name=build cat /tmp/file
srun -N1 -n1 -w node1 --overlap --container-name=build --container-mounts=/usr:/more true 2>&1 | grep -o 'differ in the mount of /usr at /more'
touch down; wait
srun --container-name=other true 2>&1 | grep -m1 -o 'no container named other'
srun -N1 -n1 --container-image=./tools.sqsh cat /etc/release
`)
	expect(t, s.alice("sbatch -Q --wait -N2 -o steps.out -e steps.err steps >/dev/null; cat steps.out"),
		"installed\ninstalled\nshared\ndiffer in the mount of /usr at /more\nno container named other\none")

	// The script runs in the container, and so do its steps.
	s.WriteFile("inside", `#!/bin/sh
#SBATCH --container-image=./tools.sqsh --container-workdir=/etc -N2 -o inside.out -e inside.err --stall-timeout=10
cat release; echo "$1"
scontrol show hostnames
srun cat release
srun -o shared.log --container-mounts=.:/x ls /x/inside
srun -o task%t.log echo own
exit 7
`)
	expect(t, s.alice("sbatch -Q --wait inside word >/dev/null; echo $?; cat inside.out"), "7\none\nword\nnode1\nnode2\none\none")
	expect(t, s.alice("cat shared.log task1.log"), "/x/inside\n/x/inside\nown")
	expect(t, s.alice("salloc -Q --container-image=./tools.sqsh srun --export=NONE cat /etc/release"), "one")
	expect(t, s.alice("sbatch -Q --wait -D / --container-readonly --container-image=$PWD/tools.sqsh -o $PWD/top.out -e /dev/null --wrap 'cat /etc/release' >/dev/null; cat top.out"), "one")
	s.WriteFile("bash", "#!/bin/bash\n")
	harness.ExpectText(t, s.alice("sbatch --wait --container-image=./tools.sqsh -o bash.out bash; cat bash.out").Stdout, `bad interpreter ("/bin/bash") in the container`)
	harness.Await(t, "the containers' removal", func() bool { return len(stored(s.Cluster, "*", "[cr]*")) == 0 })
}

func TestApptainerContainersCannotFillTheDisk(t *testing.T) {
	s := startSite(t, harness.Options{Nodes: 1})
	busybox(t).writeTo(t, filepath.Join(s.Work, "root"))
	store := filepath.Join(s.Dir, "node1", "containers")
	output(t, "nsenter", "--mount", "--target", s.PID("node1"), "sh", "-c", `mkdir "$0" && mount -t tmpfs -o size=40M,mode=711 tmpfs "$0"`, store)
	const srun = "srun --container-image=./root --container-readonly "
	s.alice(srun+`sh -c 'dd if=/dev/zero of=/tmp/large bs=1M count=39; sleep 3600'`).Refused(t, "the container was killed", "is nearly full")
	harness.Await(t, "the container's removal", func() bool { return output(t, "ls", "/proc/"+s.PID("node1")+"/root"+store) == "" })
	expect(t, s.alice(srun+`sh -c 'dd if=/dev/zero of=/tmp/large bs=1M count=30 2>/dev/null && echo room'`), "room")
}

func TestApptainerInAJobWithAPrivateTmp(t *testing.T) {
	s := startSite(t, harness.Options{Nodes: 1, Config: "private_tmp: true\n"})
	s.squash(busybox(t), "tools.sqsh")
	expect(t, s.alice(`sbatch -Q --wait -o out -e err --wrap 'echo own >/tmp/file; srun --container-image=./tools.sqsh --container-mounts=/tmp/file:/file cat /file' >/dev/null; cat out`), "own")
}

func TestApptainerJobsLeaveANodeThatLacksTheirImage(t *testing.T) {
	s := startSite(t, harness.Options{Config: "nodes: [{names: node1, weight: 1}, {names: node2, weight: 2}]\n"})
	busybox(t).writeTo(t, filepath.Join(s.Work, "images", "root"))
	before := s.Node("node1").GetAgent().GetStartTime().AsTime()
	s.Dev("crash", "node1")
	s.Run("/usr/bin/nsenter", "--mount", "--target", s.PID("node2"), "unshare", "--mount", "sh", "-c",
		`mount -t tmpfs -o ro hidden "$0" && quorate dev --dir "$1" start node1`, filepath.Join(s.Work, "images"), s.Dir)
	harness.Await(t, "node1 to return", func() bool {
		now := s.Node("node1")
		return now.GetResponding() && now.GetAgent().GetStartTime().AsTime().After(before)
	})
	job := s.AwaitState(s.SubmitAs(harness.Alice, "--container-image=./images/root", "--wrap", "true"), "COMPLETED")
	if job.Nodes != "node2" || len(job.Attempts) != 2 {
		t.Fatalf("the job is %v", job)
	}
	harness.ExpectText(t, job.Attempts[0].Detail, "launch failed on node1", "cannot use the image")
}
