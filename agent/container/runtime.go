package container

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// usualProgram is where Apptainer's own packages put it.
const usualProgram = "/usr/bin/apptainer"

// The directories of an image's entry, and of a container's. The owner makes the image's root within ImageDir.
const (
	ImageDir = "image"
	// WorkDir is for Apptainer's own temporary files and settings.
	WorkDir  = "apptainer"
	LayerDir = "layer"
)

// Root returns the directory to which an image was unpacked.
func (e *Entry) Root() string { return filepath.Join(e.Path(ImageDir), "root") }

// Runtime is the programs that run containers on this node.
type Runtime struct {
	Apptainer, Nsenter string
}

// FindRuntime takes the site's program, or looks in this process's PATH. A program that is not found gets its usual path,
// which the caller's check then reports.
func FindRuntime(configured string) Runtime {
	find := func(usual string) string {
		if found, err := exec.LookPath(filepath.Base(usual)); err == nil && filepath.IsAbs(found) {
			return found
		}
		return usual
	}
	if configured == "" {
		configured = find(usualProgram)
	}
	return Runtime{Apptainer: configured, Nsenter: find("/usr/bin/nsenter")}
}

// Environment returns all the variables that Apptainer gets when it works in an entry. The job's own APPTAINER_* are not among
// them, since they would change the container behind the options' back. Apptainer's helpers may be beside it.
func (r Runtime) Environment(e *Entry) []string {
	dirs := []string{filepath.Dir(r.Apptainer)}
	if target, err := filepath.EvalSymlinks(r.Apptainer); err == nil {
		dirs = append(dirs, filepath.Dir(target))
	}
	dirs = append(slices.Compact(dirs), cmp.Or(os.Getenv("PATH"), "/usr/local/bin"), "/usr/sbin:/usr/bin:/sbin:/bin")
	work := e.Path(WorkDir)
	return []string{"PATH=" + strings.Join(dirs, ":"), "APPTAINER_TMPDIR=" + work, "APPTAINER_CACHEDIR=" + work, "APPTAINER_CONFIGDIR=" + work}
}

// UnpackCommand unpacks a file, or an image that is given as a URI, to a root.
func (r Runtime) UnpackCommand(source, root string) []string {
	return []string{r.Apptainer, "--silent", "build", "--sandbox", "--fix-perms", "--disable-cache", root, source}
}

// Settings are what Apptainer makes a container from.
type Settings struct {
	Root   string
	Format Format
	// Layer, if set, is the directory of the container's changes. It takes new ones only if Writable is set.
	Layer    string
	Writable bool
	// Mounts are in order, and of those with one target the last counts.
	Mounts []*rpc.ContainerMount
	// OwnersHome mounts the home directory that the name service gives.
	OwnersHome   bool
	RemapRoot    bool
	NVIDIA, ROCm bool
}

// HoldCommand starts a container. It must inherit this binary as HolderDescriptor, and ReportDescriptor.
func (r Runtime) HoldCommand(s Settings) []string {
	args := []string{r.Apptainer, "--silent", "exec", "--userns", "--no-eval", "--pwd", "/", "--no-mount", "cwd,tmp,hostfs"}
	add := func(wanted bool, more ...string) {
		if wanted {
			args = append(args, more...)
		}
	}
	add(!s.OwnersHome, "--no-mount", "home")
	// Files that belonged to subordinate ids could not be removed by their user, and fakeroot's library may not load in the image.
	add(s.RemapRoot, "--fakeroot", "--ignore-subuid", "--ignore-fakeroot-command")
	add(s.NVIDIA, "--nv")
	add(s.ROCm, "--rocm")
	add(s.Layer != "" && s.Writable, "--overlay", quoteField(s.Layer))
	add(s.Layer != "" && !s.Writable, "--overlay", quoteField(s.Layer+":ro"))
	for _, mount := range EffectiveMounts(s.Mounts) {
		// Unlike --bind, this takes commas and colons in a path.
		spec := fmt.Sprintf("type=bind,%s,%s", quoteField("source="+string(mount.GetSource())), quoteField("destination="+string(mount.GetTarget())))
		if mount.GetReadOnly() {
			spec += ",ro"
		}
		add(!isNodesDevice(mount), "--mount", spec)
	}
	return append(args, s.Root, fmt.Sprint("/proc/self/fd/", HolderDescriptor), helperName, holdTask, string(s.Format))
}

// quoteField quotes a field of CSV, where that is needed.
func quoteField(text string) string {
	if !strings.ContainsAny(text, `",`) {
		return text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

// isNodesDevice reports whether a mount asks for what the container has anyway, since it gets the node's whole /dev.
func isNodesDevice(mount *rpc.ContainerMount) bool {
	target := string(mount.GetTarget())
	return !mount.GetReadOnly() && path.Clean(string(mount.GetSource())) == target && strings.HasPrefix(target+"/", "/dev/")
}

// EffectiveMounts returns the last mount of each target, with the target cleaned, and a directory before what is mounted within it.
func EffectiveMounts(all []*rpc.ContainerMount) []*rpc.ContainerMount {
	var mounts []*rpc.ContainerMount
	seen := map[string]bool{}
	for _, mount := range slices.Backward(all) {
		if target := path.Clean(string(mount.GetTarget())); !seen[target] {
			seen[target] = true
			mounts = append(mounts, &rpc.ContainerMount{Source: mount.GetSource(), Target: []byte(target), ReadOnly: mount.GetReadOnly()})
		}
	}
	slices.SortFunc(mounts, func(a, b *rpc.ContainerMount) int { return slices.Compare(a.Target, b.Target) })
	return mounts
}

// EnterCommand runs the arguments that are added to it in the container of a holder.
func (r Runtime) EnterCommand(holder *Report) []string {
	return []string{r.Nsenter, "--preserve-credentials", "--user", "--mount", "--root", "--target", fmt.Sprint(holder.PID), "--"}
}
