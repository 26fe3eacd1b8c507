package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

var reaper *Reaper

// Only initialisation is sure to run on the main thread, which the Reaper needs.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	var err error
	reaper, err = NewReaper("test")
	if err != nil {
		panic(err)
	}
	go func() { os.Exit(m.Run()) }()
	reaper.Serve(nil)
}

// output runs a command to its end.
func output(t *testing.T, c Command) (string, error) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	c.Prepare = func() ([]*os.File, error) { return Duplicate(os.Stdin, writer, writer) }
	tree, err := reaper.Start(t.Context(), c)
	if err := errors.Join(err, writer.Close()); err != nil {
		return "", err
	}
	text, err := io.ReadAll(reader)
	<-tree.Gone()
	return strings.TrimSpace(string(text)), err
}

func expect(t *testing.T, c Command, want string) {
	t.Helper()
	if got, err := output(t, c); got != want || err != nil {
		t.Errorf("%q gave %q, %v; want %q", c.Args, got, err, want)
	}
}

func shell(line string) []string { return []string{"/bin/sh", "-c", line} }

var showCPUs = shell(`sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status`)

func ownCPUs(t *testing.T) (cpus []uint32) {
	t.Helper()
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		t.Fatal(err)
	}
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, uint32(cpu))
		}
	}
	return cpus
}

func TestAProcessIsBoundToItsCPUsAndALaterOneIsNot(t *testing.T) {
	unbound, err := output(t, Command{Args: showCPUs})
	if err != nil {
		t.Fatal(err)
	}
	cpus := ownCPUs(t)
	for _, cpu := range []uint32{cpus[0], cpus[len(cpus)-1]} {
		expect(t, Command{Args: showCPUs, CPUs: []uint32{cpu}}, fmt.Sprint(cpu))
		expect(t, Command{Args: showCPUs}, unbound)
	}
}

func TestAProcessThatCannotHaveAllItsCPUsIsNotStarted(t *testing.T) {
	_, err := output(t, Command{Args: showCPUs, CPUs: []uint32{ownCPUs(t)[0], 8000}})
	if _, blamesProgram := errors.AsType[*ExecError](err); err == nil || blamesProgram || !strings.Contains(err.Error(), "its CPUs") {
		t.Errorf("got %v", err)
	}
}

func TestAProcessGetsItsMemoryPolicy(t *testing.T) {
	if _, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, 0, 0, 0, 0, 0, 0); errno != 0 {
		t.Skip("this takes a kernel that is built for NUMA, and no container that forbids it:", errno)
	}
	show := shell("read -r _ policy _ < /proc/self/numa_maps; echo $policy")
	expect(t, Command{Args: show, Memory: MemoryPolicy{MemoryBind, []uint32{0}}}, "bind:0")
	expect(t, Command{Args: show, Memory: MemoryPolicy{MemoryPreferred, []uint32{0}}}, "prefer:0")
	expect(t, Command{Args: show, Memory: MemoryPolicy{Mode: MemoryLocal}}, "local")
	expect(t, Command{Args: show}, "default")
	if _, err := output(t, Command{Args: show, Memory: MemoryPolicy{MemoryBind, []uint32{63}}}); err == nil {
		t.Error("a process was bound to a node that does not exist")
	}
}

func TestAStarterLeavesNoTrace(t *testing.T) {
	env := []string{"GOGC=junk", "A=\xff b"}
	for _, args := range [][]string{
		{"/bin/cat", "/proc/self/limits"},
		{"/bin/ls", "/proc/self/fd"},
		{"/bin/grep", "-E", "^(Sig[BIC]|Umask|Threads|[UG]id|Groups)", "/proc/self/status"},
		shell("env | grep -av " + markerVariable),
	} {
		direct, err := output(t, Command{Args: args, Env: env})
		if err != nil || direct == "" {
			t.Fatal(args, err)
		}
		expect(t, Command{Args: args, Env: env, CPUs: ownCPUs(t)}, direct)
	}
}

// Go itself could not run under these.
func TestSmallLimitsAreSet(t *testing.T) {
	limits := []Limit{{"AS", 20 << 20}, {"NOFILE", 16}, {"STACK", 256 << 10}}
	expect(t, Command{Args: shell("ulimit -v; ulimit -n; ulimit -s"), Limits: limits}, "20480\n16\n256")
}

func TestAStarterReportsWhyItsProgramDoesNotRun(t *testing.T) {
	for want, args := range map[unix.Errno][]string{
		unix.ENOENT: {"/no/such/program"},
		unix.EACCES: {"/dev/null"},
		unix.EINVAL: {"/bin/sh", "a\x00b"},
		unix.E2BIG:  {"/bin/sh", strings.Repeat("x", 4<<20)},
	} {
		_, err := output(t, Command{Args: args, CPUs: ownCPUs(t)})
		if refusal, ok := errors.AsType[*ExecError](err); !ok || refusal.Errno != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
