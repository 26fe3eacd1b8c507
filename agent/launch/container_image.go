package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/container"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/containerspec"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// digestTimeout is how long a registry has to say what a tag stands for. The fetch itself has the job's time limit.
	digestTimeout = 2 * time.Minute
	// slowFetch is how long an image takes before the user is told of the wait.
	slowFetch = 10 * time.Second
	// maxTags is how many tags an attempt remembers the digests of.
	maxTags = 1000
)

// image is a directory that a container can be made from.
type image struct {
	root   string
	format container.Format
	entry  *container.Entry // nil for a user's own directory
}

// obtainImage returns the image that the options name, and unpacks it unless the store has it.
func (o *opening) obtainImage(ctx context.Context) (image, error) {
	named, err := containerspec.ParseImage(string(o.options.GetImage()))
	if err != nil {
		return image{}, rejected("%v", err)
	}
	if named.Path != "" {
		return o.imageFromPath(ctx, named.Path)
	}
	if named.Digest == "" {
		named.Digest, err = o.digestOf(ctx, named)
		if err != nil {
			return image{}, err
		}
	}
	return o.storedImage(ctx, container.Registry, named.Reference(), func(ctx context.Context, entry *container.Entry) error {
		environment := slices.Concat(o.runtime.Environment(entry), container.RegistryEnvironment(o.environment))
		return o.run(ctx, "cannot fetch the image "+string(o.options.GetImage()), o.runtime.FetchCommand(named, entry.Root()), environment, limits.Duration, io.Discard)
	})
}

func (o *opening) imageFromPath(ctx context.Context, path string) (image, error) {
	format, id, err := o.identify(ctx, path)
	if err != nil || format == container.Directory {
		return image{root: path, format: format}, err
	}
	return o.storedImage(ctx, format, id, func(ctx context.Context, entry *container.Entry) error {
		err := o.run(ctx, "cannot unpack the image "+path, o.runtime.UnpackCommand(path, entry.Root()), o.runtime.Environment(entry), limits.Duration, io.Discard)
		if err != nil {
			return err
		}
		_, after, err := o.identify(ctx, path)
		if err == nil && after != id {
			return rejected("the image %s changed while it was unpacked", path)
		}
		return err
	})
}

// identify opens an image as its user each time, so that the store serves no file that the user can no longer read.
func (o *opening) identify(ctx context.Context, path string) (container.Format, string, error) {
	var format container.Format
	var id string
	err := o.checkPath(ctx, "the image", path, peer.PathUse_PATH_USE_INPUT, func() error {
		fd, err := openPath(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), path)
		defer file.Close()
		format, id, err = container.FileID(file)
		return err
	})
	if err != nil { // The check may still be running.
		return "", "", err
	}
	return format, id, nil
}

// digestOf asks the registry once in an attempt, so that its steps on this node have the same image though the tag moves.
func (o *opening) digestOf(ctx context.Context, named containerspec.Image) (string, error) {
	all, tag := &o.launcher.containers, named.Reference()
	all.mu.Lock()
	digest := all.digests[tag]
	all.mu.Unlock()
	if digest != "" {
		return digest, nil
	}
	var output boundedBuffer
	environment := append(container.RegistryEnvironment(o.environment), "PATH="+os.Getenv("PATH")) // Docker's logins may name a program.
	what := "cannot find the image " + string(o.options.GetImage())
	if err := o.run(ctx, what, container.DigestCommand(named), environment, digestTimeout, &output); err != nil {
		return "", err
	}
	named.Digest = string(output.content[bytes.LastIndexByte(output.content, '\n')+1:])
	if parsed, err := containerspec.ParseImage("docker://" + named.Reference()); err != nil || parsed.Digest != named.Digest || named.Digest == "" {
		return "", rejected("%s: the registry gave %.80q as its digest", what, named.Digest)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.digests) < maxTags {
		all.digests[tag] = named.Digest
	}
	return named.Digest, nil
}

// storedImage returns the store's copy of an image, which unpack makes if there is none.
func (o *opening) storedImage(ctx context.Context, format container.Format, id string, unpack func(context.Context, *container.Entry) error) (image, error) {
	defer o.reportFetch(ctx, id)()
	images := o.launcher.host.images
	entry, err := images.Image(ctx, o.owner.User, id, func(entry *container.Entry) error {
		if err := entry.Mkdir(container.ImageDir, container.WorkDir); err != nil {
			return err
		}
		guarded, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		go func() { stop(images.Guard(guarded, entry)) }()
		err := unpack(guarded, entry)
		if ctx.Err() == nil && guarded.Err() != nil { // Another node may have the room.
			return fmt.Errorf("the image %s does not fit: %w", o.options.GetImage(), context.Cause(guarded))
		}
		if err != nil {
			return err
		}
		return entry.Remove(container.WorkDir)
	})
	if err != nil {
		o.launcher.releaseEntries() // That removes what was unpacked.
		return image{}, err
	}
	return image{root: entry.Root(), format: format, entry: entry}, nil
}

// reportFetch tells a step that its image takes long, and whenever that grows, until stop is called.
func (o *opening) reportFetch(ctx context.Context, id string) (stop func()) {
	if o.fetching == nil {
		return func() {}
	}
	slow := time.AfterFunc(slowFetch, func() { o.tell(fmt.Sprintf("unpacking the image %s", o.options.GetImage())) })
	ctx, cancel := context.WithCancel(ctx)
	if interval := o.launcher.ActivityInterval(); interval > 0 {
		go o.launcher.host.images.WatchFetch(ctx, o.owner.User, id, interval, o.fetching)
	}
	return func() {
		slow.Stop()
		cancel()
	}
}

// run runs one of the runtime's programs to its end. Its failure is the job's, since it would most likely fail on any node.
func (o *opening) run(ctx context.Context, what string, args, environment []string, timeout time.Duration, output io.Writer) error {
	var tail wire.Tail
	err := o.launcher.capture(ctx, o.command(args, environment), timeout, io.MultiWriter(output, &tail), false)
	switch _, ended := errors.AsType[exitError](err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case ended && o.cgroup.OOMKill() == cgroup.KilledAtLimit:
		return rejected("%s: that takes more memory than the job's %d MiB", what, o.launcher.Plan.GetLaunch().GetAllocation().GetMemoryMb())
	case ended:
		return rejected("%s%s", what, failureOf(err, &tail))
	}
	return fmt.Errorf("%s: the runtime %w", what, err)
}

// failureOf words how a program of the runtime has ended, as the end of a sentence. Its own last words say most.
func failureOf(exit error, output *wire.Tail) string {
	if words := output.Suffix(); words != "" {
		return words
	}
	return fmt.Sprintf(": the runtime %v", exit)
}

// command describes a program of the runtime. It runs as the owner, on the job's CPUs and within its memory.
func (o *opening) command(args, environment []string) proc.Command {
	command := proc.Command{Args: args, Env: environment, As: o.owner, Mounts: o.launcher.mounts}
	command.As.Umask = 0o022
	o.launcher.confine(&command, &process{cgroup: o.cgroup, pinning: o.launcher.scriptPinning()})
	return command
}
