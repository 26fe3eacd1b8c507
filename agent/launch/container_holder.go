package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/container"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/containerspec"
	"github.com/quorate/quorate/rpc/limits"
)

// containerTmp are a container's own temporary directories, by their names in its entry. They are writable in any container.
var containerTmp = map[string]string{"tmp": "/tmp", "var-tmp": "/var/tmp"}

// containerCommands are those of Slurm's commands that a container gets.
var containerCommands = []string{"sacct", "sattach", "sbatch", "sbcast", "scancel", "scontrol", "sinfo", "squeue", "srun", "sstat"}

// holder is the process that keeps a container running.
type holder struct {
	*container.Report
	settings  container.Settings
	mountHome bool
	stop      func()          // returns when the holder is gone
	gone      <-chan struct{} // closed when the runtime has ended
}

// alive reports whether the holder's id is still its own. The runtime ends a moment after the holder.
func (h *holder) alive() bool {
	select {
	case <-h.gone:
		return false
	default:
		return h.PID > 0 && !errors.Is(unix.Kill(h.PID, 0), unix.ESRCH)
	}
}

// startHolder has the runtime start a container. A node that has no overlays still runs those that did not ask to be writable.
func (o *opening) startHolder(ctx context.Context, files *containerFiles) (*holder, error) {
	settings := container.Settings{
		Root: files.image.root, Format: files.image.format, RemapRoot: o.options.GetRemapRoot(),
		Writable: o.options.Writable == nil || o.options.GetWritable(),
		NVIDIA:   o.hasGPUs(variables.NVIDIADevices), ROCm: o.hasGPUs(variables.AMDDevices),
	}
	if settings.Writable || files.written {
		settings.Layer = files.own.Path(container.LayerDir)
	}
	for name, target := range containerTmp {
		settings.Mounts = append(settings.Mounts, mountAt(files.own.Path(name), target, false))
	}
	settings.Mounts = slices.Concat(settings.Mounts, o.schedulerMounts(ctx), o.displayMounts(), o.mounts)
	settings.OwnersHome = o.options.GetMountHome() && o.home() == ""

	h, err := o.hold(ctx, settings, files.own)
	if IsEnding(err) && ctx.Err() == nil && o.options.Writable == nil && !files.written {
		settings.Layer, settings.Writable = "", false
		first := err
		h, err = o.hold(ctx, settings, files.own)
		if err == nil {
			o.tell(fmt.Sprintf("warning: the container is read-only, since a writable one failed: %v", first))
		}
	}
	if err == nil && settings.Writable {
		files.written = true
	}
	return h, err
}

func (o *opening) hold(ctx context.Context, settings container.Settings, own *container.Entry) (*holder, error) {
	binary, err := proc.OwnProgram()
	if err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	command := o.command(o.runtime.HoldCommand(settings), o.runtime.Environment(own))
	command.Prepare = func() ([]*os.File, error) { return proc.Duplicate(binary, writer) }
	life, kill := context.WithCancel(o.launcher.Aborted)
	gone := make(chan struct{})
	var output wire.Tail
	var ending error
	go func() {
		defer close(gone)
		ending = o.launcher.capture(life, command, limits.Duration, &output, false)
		_ = errors.Join(writer.Close(), reader.Close()) // That ends the wait for a report.
	}()
	h := &holder{settings: settings, mountHome: o.options.GetMountHome(), gone: gone, stop: func() {
		kill()
		<-gone
	}}
	spare := context.AfterFunc(ctx, kill)
	h.Report, err = container.ReadReport(reader)
	if spare() && err == nil {
		return h, nil
	}
	h.stop()
	switch _, failed := errors.AsType[exitError](ending); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, container.ErrLargeReport):
		return nil, rejected("cannot start the container: %v", err)
	case failed:
		return nil, rejected("cannot start the container%s", failureOf(ending, &output))
	case ending == nil, errors.Is(ending, context.Canceled):
		return nil, rejected("cannot start the container: %s did not run its command%s", o.runtime.Apptainer, output.Suffix())
	}
	return nil, fmt.Errorf("cannot start the container: %s %w", o.runtime.Apptainer, ending)
}

func (o *opening) hasGPUs(variable string) bool {
	return slices.ContainsFunc(o.launcher.Plan.GetGpus(), func(gpu *wire.Gpu) bool { return gpu.GetVariable() == variable })
}

func mountAt(source, target string, readOnly bool) *rpc.ContainerMount {
	return &rpc.ContainerMount{Source: []byte(source), Target: []byte(target), ReadOnly: readOnly}
}

// home returns the job's HOME, or "" if it has none that could be mounted.
func (o *opening) home() string {
	home := path.Clean(valueOf(o.environment, "HOME"))
	if !path.IsAbs(home) || home == "/" {
		return ""
	}
	return home
}

func valueOf(environment []string, name string) string {
	for _, entry := range environment {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// askedMounts returns the mounts that the options ask for.
func (o *opening) askedMounts() (mounts []*rpc.ContainerMount) {
	if home := o.home(); home != "" && o.options.GetMountHome() {
		mounts = append(mounts, mountAt(home, home, false))
		if o.options.GetRemapRoot() {
			mounts = append(mounts, mountAt(home, "/root", false))
		}
	}
	return container.EffectiveMounts(append(mounts, o.options.GetMounts()...))
}

// schedulerMounts give a container its script, and Slurm's commands with the agent's socket and a script's working directory.
// The commands are static, so they run in any image. They are left out if the owner cannot reach them.
func (o *opening) schedulerMounts(ctx context.Context) (mounts []*rpc.ContainerMount) {
	if o.script != "" {
		mounts = append(mounts, mountAt(o.script, container.ScriptPath, true))
	}
	own, _ := os.Executable() // Without it, the commands are not found.
	commands := filepath.Join(filepath.Dir(own), "quorate-slurm")
	// An agent that restarts makes a new socket, so it is the directory that is mounted.
	sockets := filepath.Dir(valueOf(variables.List(o.launcher.Plan.GetDefaultEnvironment()).Strings(), "QUORATE_SOCKET"))
	err := o.owner.DoIn(ctx, o.launcher.mounts, func() error {
		return errors.Join(mayRun(commands), unix.Stat(sockets, new(unix.Stat_t)))
	})
	// A socket in a directory such as /tmp would bring all the rest of that.
	if err != nil || strings.Count(sockets, "/") < 2 {
		return mounts
	}
	for _, name := range containerCommands {
		mounts = append(mounts, mountAt(commands, filepath.Join(container.CommandsDir, name), true))
	}
	if o.script != "" {
		mounts = append(mounts, mountAt(string(o.launcher.Plan.GetScript().GetWorkDir()), containerspec.WorkDirMount, false))
	}
	return append(mounts, mountAt(sockets, sockets, false))
}

// displayMounts give a container the cookie of its forwarded display, if it has one.
func (o *opening) displayMounts() []*rpc.ContainerMount {
	return o.launcher.displays.mounts(valueOf(o.environment, "XAUTHORITY"))
}

// admits says why a running container cannot serve a step that names it. What the step leaves open is as the container has it.
func (h *holder) admits(o *opening) error {
	differs := func(asked *bool, running bool) bool { return asked != nil && *asked != running }
	var what string
	running := container.EffectiveMounts(h.settings.Mounts)
	lacks := func(mount *rpc.ContainerMount) bool {
		return !slices.ContainsFunc(running, func(has *rpc.ContainerMount) bool { return proto.Equal(has, mount) })
	}
	if slices.ContainsFunc(o.displayMounts(), lacks) {
		what = "--x11"
	}
	for _, mount := range o.mounts {
		if lacks(mount) {
			what = fmt.Sprintf("the mount of %s at %s", mount.GetSource(), mount.GetTarget())
		}
	}
	switch {
	case differs(o.options.Writable, h.settings.Writable):
		what = "whether it is writable"
	case differs(o.options.RemapRoot, h.settings.RemapRoot):
		what = "--container-remap-root"
	case differs(o.options.MountHome, h.mountHome):
		what = "--container-mount-home"
	case what == "":
		return nil
	}
	return rejected("the container %s is running for another step, whose options differ in %s", o.options.GetName(), what)
}
