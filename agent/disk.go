package agent

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/rpc/limits"
)

const (
	// leastRoom is what the data directory's disk must have free: the largest script, and as much again.
	leastRoom     = 2 * limits.Script
	diskCheckTime = 2 * time.Second
)

// watchDisk has the node drained while the disk of its data directory is full, since no job could start.
func watchDisk(ctx context.Context, n *node, dir string) {
	for {
		var disk unix.Statfs_t
		if unix.Statfs(dir, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < leastRoom {
			n.inbox.Put(func() { n.decider.Drain(fmt.Sprintf("The disk of %s is full", dir)) })
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(diskCheckTime):
		}
	}
}
