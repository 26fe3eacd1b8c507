package keeper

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
	"time"

	"github.com/quorate/quorate/agent/proc"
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
	turn    chan struct{} // held to use the other fields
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
		c.users[uid] = &membership{turn: make(chan struct{}, 1)}
	}
	return c.users[uid]
}

// resolveGroups finds the groups that the job's owner is in now, which may be days after the job was
// submitted. If the node's name service cannot say, it takes those that the owner was in then.
func (a *attempt) resolveGroups() error {
	if os.Geteuid() != 0 {
		return nil // its processes can only have the keeper's own
	}
	owner := cmp.Or(a.plan.GetScript().GetOwner(), a.plan.GetLaunch().GetOwner())
	current, err := a.cachedGroups(owner.GetUid())
	if err != nil {
		return err
	}
	gids := append([]uint32{owner.GetGroup().GetGid()}, current...)
	if current == nil {
		for _, group := range owner.GetGroups() {
			gids = append(gids, group.GetGid())
		}
	}
	slices.Sort(gids)
	a.gids = slices.Compact(gids)
	return nil
}

// cachedGroups returns nil if the name service cannot say. It fails only if the attempt is halted.
func (a *attempt) cachedGroups(uid uint32) ([]uint32, error) {
	m := a.keeper.groups.of(uid)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-a.halted.Done():
		return nil, context.Cause(a.halted)
	}
	if time.Now().Before(m.expires) {
		return m.gids, nil
	}
	gids, err := a.lookUpGroups(uid)
	if a.halted.Err() != nil {
		return nil, context.Cause(a.halted)
	}
	if err != nil {
		a.keeper.log.Warn("the name service did not give a user's groups, so their jobs get those that they were submitted with", "uid", uid, "cause", err)
	}
	m.gids, m.expires = gids, time.Now().Add(groupsLife)
	return gids, nil
}

// lookUpGroups runs getent as the keeper's own user. The job's owner could tamper with a process of theirs.
func (a *attempt) lookUpGroups(uid uint32) ([]uint32, error) {
	var output boundedBuffer
	err := a.capture(a.halted, proc.Command{
		Args: []string{"/bin/sh", "-c", groupsProbe, "sh", strconv.FormatUint(uint64(uid), 10)},
		Env:  []string{"PATH=/usr/local/bin:/usr/bin:/bin"},
		As:   ownPersona,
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
