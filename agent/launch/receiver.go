package launch

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/receiver"
)

// tidyWait is how long a receiver whose input has been cut off has to remove its file.
const tidyWait = 2 * time.Second

// ReceiveFile runs a receiver as a process of the job, and returns the error that it met, or zero. It calls send on a goroutine of its
// own, to write the receiver's input. Those writes fail once the receiver has exited, or ctx has ended.
func (l *Launcher) ReceiveFile(ctx context.Context, send func(io.Writer)) (unix.Errno, error) {
	owner, err := l.owner(0o077)
	if err != nil {
		return 0, err
	}
	group, err := l.cgroup.Subgroup("file-"+rand.Text(), 0)
	if err != nil {
		return 0, err
	}
	defer func() {
		group.Close()
		_ = group.Remove() // If it stays, it is removed with the attempt's.
	}()
	reader, writer, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer writer.Close()
	command := proc.Command{
		Args: []string{"/proc/self/exe"}, Name: receiver.Name, As: owner, Mounts: l.mounts,
		Prepare: func() ([]*os.File, error) { return proc.Duplicate(reader, os.Stdin, os.Stdin) },
	}
	l.confine(&command, &process{cgroup: group, pinning: l.scriptPinning()})
	tree, err := l.host.reaper.Start(ctx, command)
	_ = reader.Close() // It was never read.
	if err != nil {
		return 0, fmt.Errorf("the process that writes the file could not be started: %w", err)
	}
	defer l.KillAndWait(tree)
	go func() {
		defer writer.Close()
		send(writer)
	}()
	select {
	case <-tree.Exited():
	case <-ctx.Done():
		_ = writer.Close() // It may be closed already.
		select {
		case <-tree.Exited():
		case <-time.After(tidyWait):
		case <-l.Aborted.Done():
		}
		return 0, context.Cause(ctx)
	}
	status, _ := tree.Status()
	if status.Signal != 0 {
		return 0, fmt.Errorf("the process that writes the file %w; a file in memory counts against the job's limit", errorOfExit(status))
	}
	return unix.Errno(status.Code), nil
}
