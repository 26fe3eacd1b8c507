package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
)

const (
	groupsTimeout = 5 * time.Second
	// groupsLife is how long one lookup, or its failure, serves a user's launches.
	groupsLife = 30 * time.Second

	// groupsProbe prints the gids of the user whose id is its argument, after the heading. It looks the user
	// up first, since a name service that is down reports no groups and no error.
	groupsProbe = `IFS=: read -r name _ _ gid _ <<END
$(getent passwd "$1")
END
[ -n "$gid" ] && others=$(getent -- initgroups "$name") && echo "` + groupsHeading + ` $gid ${others#"$name"}"`
	groupsHeading = "QUORATE_GROUPS"
)

// groupCache remembers which groups users are in, so that the tasks of an array share a lookup.
type groupCache struct {
	mu    sync.Mutex
	users map[uint32]*membership
}

// membership is the latest lookup of one user's groups.
type membership struct {
	lock    chan struct{} // a mutex for the other fields, for which a wait can be given up
	gids    []uint32      // nil if the lookup failed
	expires time.Time
}

func (c *groupCache) of(uid uint32) *membership {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == nil {
		c.users = map[uint32]*membership{}
	}
	if c.users[uid] == nil {
		c.users[uid] = &membership{lock: make(chan struct{}, 1)}
	}
	return c.users[uid]
}

// owner returns what the job's processes run as. It fails if this keeper cannot run that user's jobs.
func (l *Launcher) owner(umask uint32) (proc.Identity, error) {
	user, as := l.user(), proc.Identity{Umask: int(umask & 0o777)}
	switch own := os.Geteuid(); {
	case user.GetGroup() == nil:
		return as, errors.New("the job has no owner")
	case own == 0:
		as.User = &syscall.Credential{Uid: user.GetUid(), Gid: user.GetGroup().GetGid(), Groups: l.gids}
	case own != int(user.GetUid()):
		return as, rejected("the node's agent runs as uid %d, not as root, so it cannot run a job of %s", own, user.GetName())
	}
	return as, nil
}

// CheckOwner fails if this keeper could start no process as the job's owner.
func (l *Launcher) CheckOwner() error {
	_, err := l.owner(0)
	return err
}

func (l *Launcher) user() *rpc.User {
	return cmp.Or(l.Plan.GetScript().GetOwner(), l.Plan.GetLaunch().GetOwner())
}

// ownerGroups finds the groups that the job's owner is in now, which may be days after the job was
// submitted. If the node's name service cannot say, it takes those that the owner was in then.
func (l *Launcher) ownerGroups() ([]uint32, error) {
	if os.Geteuid() != 0 {
		return nil, nil // The job's processes can only have the keeper's own groups.
	}
	owner := l.user()
	current, err := l.cachedGroups(owner.GetUid())
	if err != nil {
		return nil, err
	}
	gids := append([]uint32{owner.GetGroup().GetGid()}, current...)
	if current == nil {
		for _, group := range owner.GetGroups() {
			gids = append(gids, group.GetGid())
		}
	}
	slices.Sort(gids)
	return slices.Compact(gids), nil
}

// cachedGroups returns nil if the name service cannot say. It fails only if the attempt is halted.
func (l *Launcher) cachedGroups(uid uint32) ([]uint32, error) {
	m := l.host.groups.of(uid)
	select {
	case m.lock <- struct{}{}:
		defer func() { <-m.lock }()
	case <-l.Halted.Done():
		return nil, context.Cause(l.Halted)
	}
	if time.Now().Before(m.expires) {
		return m.gids, nil
	}
	gids, err := l.lookUpGroups(uid)
	if l.Halted.Err() != nil {
		return nil, context.Cause(l.Halted)
	}
	if err != nil {
		l.host.log.Warn("the name service did not give a user's groups, so their jobs get those that they were submitted with", "uid", uid, "cause", err)
	}
	m.gids, m.expires = gids, time.Now().Add(groupsLife)
	return gids, nil
}

// lookUpGroups runs getent as the keeper's own user, because the job's owner could tamper with a process that ran as them.
func (l *Launcher) lookUpGroups(uid uint32) ([]uint32, error) {
	var output boundedBuffer
	err := l.capture(l.Halted, proc.Command{
		Args: []string{"/bin/sh", "-c", groupsProbe, "sh", strconv.FormatUint(uint64(uid), 10)},
		Env:  []string{"PATH=/usr/local/bin:/usr/bin:/bin"},
		As:   proc.OwnIdentity(),
	}, groupsTimeout, &output, false)
	if err != nil {
		return nil, fmt.Errorf("getent %w", err)
	}
	_, listing, found := strings.Cut(string(output.content), groupsHeading)
	if !found || output.overflowed {
		return nil, errors.New("getent gave no groups, or too many")
	}
	var gids []uint32
	for text := range strings.FieldsSeq(listing) {
		gid, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("getent gave %q as a group id", text)
		}
		gids = append(gids, uint32(gid))
	}
	return gids, nil
}
