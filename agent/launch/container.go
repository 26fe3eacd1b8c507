package launch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/container"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// maxNamedContainers bounds the files that one attempt holds open in the keeper between its steps.
const maxNamedContainers = 32

// containers are those of one attempt on this node.
type containers struct {
	mu      sync.Mutex
	cgroup  *cgroup.Group // of the runtime's processes, whose use counts for no step
	named   map[string]*jobContainer
	digests map[string]string // by tag
	// recent is the image of the container that ended last. It stays in the store for the next step, however small the cache,
	// unless the disk runs short.
	recent     *container.Entry
	stopRecent func() // ends the wait for that
}

// jobContainer is one container. It runs while a script or a step uses it. A named one keeps its files until the attempt ends.
type jobContainer struct {
	launcher *Launcher
	named    bool

	turn   chan struct{}   // a mutex for the fields below, for which a wait can be given up
	files  *containerFiles // nil until it is first opened
	holder *holder         // nil while it has no users
	users  int
}

// containerFiles are a container's image, and the entry of the store that takes what it writes.
type containerFiles struct {
	image   image
	own     *container.Entry
	started bool // the container has run, so a name now stands for these files
	written bool // the layer of changes has been used
	// overfull ends, with a cause, if the files must go because they fill the disk.
	overfull  context.Context
	stopGuard func()
}

// opening is a script's or a step's request for a container.
type opening struct {
	options     *rpc.Container
	owner       proc.Identity
	environment []string          // the variables that its processes would have outside
	script      string            // the path of the job's script, if the request is that's
	tell        func(text string) // informs the user
	fetching    func()            // if set, it is called now and then while the image grows

	// openContainer sets these.
	launcher *Launcher
	runtime  container.Runtime
	cgroup   *cgroup.Group
	mounts   []*rpc.ContainerMount
}

// containerUse is a script's or a step's hold on a running container.
type containerUse struct {
	options   *rpc.Container
	enter     []string
	holder    *holder
	overfull  context.Context
	container *jobContainer
}

// openContainer returns a running container for some options. That may take as long as an image does, and gives up if ctx ends.
// The caller must close it once its processes are gone.
func (l *Launcher) openContainer(ctx context.Context, o *opening) (*containerUse, error) {
	if l.Plan.GetContainerRuntime() == nil {
		return nil, rejected("containers need cluster version 2, and this job began at version 1")
	}
	o.launcher, o.runtime, o.mounts = l, container.FindRuntime(l.Plan.GetContainerRuntime().GetProgram()), o.askedMounts()
	if err := o.checkPaths(ctx); err != nil {
		return nil, err
	}
	c, err := l.findContainer(o)
	if err != nil {
		return nil, err
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := c.run(ctx, o); err != nil {
		c.tidy()
		return nil, err
	}
	c.users++
	return &containerUse{options: o.options, enter: o.runtime.EnterCommand(c.holder.Report), holder: c.holder, overfull: c.files.overfull, container: c}, nil
}

// checkPaths looks at the runtime and the mounts before any time is spent on the image.
func (o *opening) checkPaths(ctx context.Context) error {
	for _, program := range []string{o.runtime.Apptainer, o.runtime.Nsenter} {
		err := o.checkPath(ctx, "the container runtime", program, peer.PathUse_PATH_USE_INTERPRETER, func() error { return mayRun(program) })
		if err != nil {
			return err
		}
	}
	for _, mount := range o.mounts {
		source := string(mount.GetSource())
		err := o.checkPath(ctx, "the container's mount", source, peer.PathUse_PATH_USE_INPUT, func() error { return unix.Stat(source, new(unix.Stat_t)) })
		if err != nil {
			return err
		}
	}
	return nil
}

// checkPath runs a check with the owner's rights, among the job's mounts. A rejection of a script names the path, so that other
// nodes look at it.
func (o *opening) checkPath(ctx context.Context, what, path string, use peer.PathUse, check func() error) error {
	err := o.owner.DoIn(ctx, o.launcher.mounts, check)
	if err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if refusal, ok := errors.AsType[*proc.ExecError](err); ok {
		err = refusal.Errno
	}
	err = classify(err, "cannot use %s %s", what, path)
	if rejection, ok := errors.AsType[*EndingError](err); ok && o.script != "" {
		rejection.FailedPath, _ = o.launcher.firstUnusable(o.owner, &peer.JobPath{Use: use, Path: []byte(path)})
	}
	return err
}

// findContainer returns the attempt's container of the options' name, or a new one.
func (l *Launcher) findContainer(o *opening) (c *jobContainer, err error) {
	all, name := &l.containers, o.options.GetName()
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.named == nil {
		all.cgroup, err = l.cgroup.Subgroup("containers", 0)
		if err != nil {
			return nil, err
		}
		all.named, all.digests = map[string]*jobContainer{}, map[string]string{}
	}
	o.cgroup = all.cgroup
	c = &jobContainer{launcher: l, named: name != "", turn: make(chan struct{}, 1)}
	switch {
	case name == "":
	case all.named[name] != nil:
		c = all.named[name]
	case len(o.options.GetImage()) == 0:
		return nil, o.noSuchContainer()
	case len(all.named) == maxNamedContainers:
		return nil, rejected("a job may name at most %d containers on a node", maxNamedContainers)
	default:
		all.named[name] = c
	}
	return c, nil
}

func (o *opening) noSuchContainer() error {
	return rejected("the job has no container named %s on %s; give --container-image the first time", o.options.GetName(), o.launcher.Plan.GetNode())
}

// run makes the container run, unless it does. The caller has the turn.
func (c *jobContainer) run(ctx context.Context, o *opening) (err error) {
	if c.holder != nil {
		// Its other users still have the overlay, which cannot be mounted twice.
		if !c.holder.alive() {
			return rejected("the container %s has lost its first process, and cannot be joined until the steps in it have ended", o.options.GetName())
		}
		return c.holder.admits(o)
	}
	if c.files == nil {
		c.files, err = c.makeFiles(ctx, o)
		if err != nil {
			return err
		}
	}
	c.holder, err = o.startHolder(ctx, c.files)
	c.files.started = c.files.started || err == nil
	return err
}

func (c *jobContainer) makeFiles(ctx context.Context, o *opening) (*containerFiles, error) {
	if len(o.options.GetImage()) == 0 {
		return nil, o.noSuchContainer()
	}
	image, err := o.obtainImage(ctx)
	if err != nil {
		return nil, err
	}
	own, err := c.launcher.host.images.Scratch(o.owner.User)
	if err == nil {
		err = own.Mkdir(append(slices.Collect(maps.Keys(containerTmp)), container.LayerDir, container.WorkDir)...)
	}
	if err != nil {
		c.launcher.releaseEntries(own, image.entry)
		return nil, fmt.Errorf("cannot make the container's files: %w", err)
	}
	files := &containerFiles{image: image, own: own}
	c.guard(files)
	return files, nil
}

// guard ends the container's users, and has its files removed, if those fill the disk.
func (c *jobContainer) guard(files *containerFiles) {
	overfull, announce := context.WithCancelCause(context.Background())
	watching, stop := context.WithCancel(context.Background())
	files.overfull, files.stopGuard = overfull, stop
	go func() {
		if err := c.launcher.host.images.Guard(watching, files.own, files.image.entry); err != nil {
			announce(fmt.Errorf("the container was killed: %w", err))
			c.locked(c.tidy)
		}
	}()
}

func (c *jobContainer) locked(do func()) {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	do()
}

// tidy stops a container that has no users, and removes its files unless they are to be kept. The caller has the turn.
func (c *jobContainer) tidy() {
	if c.users > 0 {
		return
	}
	if c.holder != nil {
		c.holder.stop()
		c.holder = nil
	}
	if c.files == nil || c.named && c.files.started && c.files.overfull.Err() == nil {
		return
	}
	files := c.files
	c.files = nil
	files.stopGuard()
	c.launcher.releaseEntries(files.own, c.launcher.keepRecent(files.image.entry))
}

// keepRecent makes an image, or nil, the attempt's recent one. It returns the one before, which the caller must release.
func (l *Launcher) keepRecent(image *container.Entry) (older *container.Entry) {
	all := &l.containers
	all.mu.Lock()
	defer all.mu.Unlock()
	older, all.recent = all.recent, image
	if older != nil {
		all.stopRecent()
	}
	if image != nil {
		ctx, stop := context.WithCancel(context.Background())
		all.stopRecent = stop
		go func() {
			if l.host.images.AwaitShortage(ctx) {
				l.releaseEntries(l.keepRecent(nil))
			}
		}()
	}
	return older
}

// close may be called on nil.
func (u *containerUse) close() {
	if u == nil {
		return
	}
	u.container.locked(func() {
		u.container.users--
		u.container.tidy()
	})
}

// onOverfull calls kill, with the cause, if the container's processes must be killed because it fills the disk.
func (u *containerUse) onOverfull(kill func(error)) (stop func() bool) {
	return context.AfterFunc(u.overfull, func() { kill(context.Cause(u.overfull)) })
}

// wrap makes a command run in the container. The command's variables are those that it would have outside.
func (u *containerUse) wrap(command *proc.Command, workDir string) {
	command.Env = u.holder.Environment(command.Env, u.options, u.holder.settings.RemapRoot)
	command.Args = u.holder.Command(u.options, command.Args)
	command.Container = &proc.Container{Enter: u.enter, Dirs: u.holder.Dirs(u.options, workDir), KillAndWait: u.container.launcher.KillAndWait}
}

// releaseEntries releases those that are not nil. Their files are removed in the background, so that no step's or attempt's end
// waits for that.
func (l *Launcher) releaseEntries(entries ...*container.Entry) {
	log := l.host.log
	failed := func(err error) { log.Error("cannot remove the files of a container or an image", "error", err) }
	for _, entry := range entries {
		if entry == nil {
			continue
		}
		if err := entry.Release(); err != nil {
			failed(err)
		}
	}
	l.host.images.TrimLater(l.Plan.GetContainerRuntime().GetCacheMb()<<20, failed)
}

// removeContainers removes the named containers, once no process of the attempt is left.
func (l *Launcher) removeContainers() {
	all := &l.containers
	if all.named == nil {
		return
	}
	for _, c := range all.named {
		c.locked(func() {
			c.named = false
			c.tidy()
		})
	}
	l.releaseEntries(l.keepRecent(nil))
	all.cgroup.Close()
}

// RemoveDeadContainers removes what the containers and fetches of dead keepers have left in a store.
func RemoveDeadContainers(store string) error {
	return container.NewStore(store, removeTree).Trim(^uint64(0))
}
