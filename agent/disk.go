package agent

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/rpc/limits"
)

const (
	// minFreeSpace is what the data directory's disk must have free: the largest script, and as much again.
	minFreeSpace  = 2 * limits.Script
	diskCheckTime = 2 * time.Second
)

// watchDisk has the node drained while the disk of its data directory is full, since no job could start.
func watchDisk(ctx context.Context, n *node, dir string) {
	for {
		var disk unix.Statfs_t
		err := unix.Statfs(dir, &disk)
		// A file system that does not count blocks or files gives zero for their total.
		if err == nil && (disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < minFreeSpace || disk.Files > 0 && disk.Ffree == 0) {
			n.inbox.Put(func() { n.reconciler.Drain(fmt.Sprintf("The disk of %s is full", dir)) })
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(diskCheckTime):
		}
	}
}
