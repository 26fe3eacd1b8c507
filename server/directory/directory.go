package directory

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
)

// lookupTimeout bounds the calls to the name service for one answer.
const lookupTimeout = 8 * time.Second

// Directory is the name service, cached. It is safe for concurrent use.
type Directory struct {
	users cache[identity, *rpc.User]
	names cache[string, *Account]
}

type identity struct{ uid, gid uint32 }

// New returns a directory that has looked nothing up.
func New() *Directory {
	return &Directory{users: cache[identity, *rpc.User]{fetch: fetchUser}, names: cache[string, *Account]{fetch: fetchName}}
}

// User returns the user with this uid, acting in this group. A uid that the name service does not
// know gets its digits for a name, and no other groups. The caller must not change the result.
func (d *Directory) User(ctx context.Context, uid, gid uint32) (*rpc.User, error) {
	return d.users.get(ctx, identity{uid, gid})
}

// Account is a user's ids.
type Account struct{ UID, GID uint32 }

// Find returns the user with this name, or this uid in digits. It returns nil if there is none.
func (d *Directory) Find(ctx context.Context, name string) (*Account, error) {
	return d.names.get(ctx, name)
}

func fetchName(ctx context.Context, name string) (*Account, bool, error) {
	entries, err := getent(ctx, "passwd", name)
	if len(entries) == 0 || len(entries[0]) < 4 {
		return nil, false, err
	}
	account := new(Account)
	if _, err := fmt.Sscanf(entries[0][2]+" "+entries[0][3], "%d %d", &account.UID, &account.GID); err != nil {
		return nil, false, fmt.Errorf("the name service's entry for %q: %w", name, err)
	}
	return account, true, nil
}

func fetchUser(ctx context.Context, id identity) (*rpc.User, bool, error) {
	user := &rpc.User{Uid: id.uid, Name: digits(id.uid)}
	gids := []string{digits(id.gid)}
	entries, err := getent(ctx, "passwd", user.Name)
	if err != nil {
		return nil, false, err
	}
	found := len(entries) > 0 && len(entries[0]) > 3
	if found {
		user.Name = entries[0][0]
		memberships, err := getent(ctx, "initgroups", user.Name)
		if err != nil {
			return nil, false, err
		}
		gids = append(gids, entries[0][3])
		if len(memberships) > 0 { // the name, padded, and then gids
			gids = append(gids, strings.Fields(strings.TrimPrefix(memberships[0][0], user.Name))...)
		}
	}
	if user.Groups, err = fetchGroups(ctx, gids); err != nil {
		return nil, false, err
	}
	user.Group = user.Groups[0]
	return user, found, nil
}

// fetchGroups names the groups, keeping their order and dropping repeats.
func fetchGroups(ctx context.Context, gids []string) ([]*rpc.Group, error) {
	entries, err := getent(ctx, "group", gids...)
	if err != nil {
		return nil, err
	}
	var groups []*rpc.Group
	for i, text := range gids {
		gid, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("the name service gave %q as a group id", text)
		}
		if slices.Contains(gids[:i], text) {
			continue
		}
		group := &rpc.Group{Gid: uint32(gid), Name: text}
		if at := slices.IndexFunc(entries, func(entry []string) bool { return len(entry) > 2 && entry[2] == text }); at >= 0 {
			group.Name = entries[at][0]
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// getent returns the entries that it finds for the keys, each split at its colons.
func getent(ctx context.Context, database string, keys ...string) ([][]string, error) {
	const someKeyNotFound = 2
	cmd := exec.CommandContext(ctx, "getent", append([]string{"--", database}, keys...)...)
	Demote(cmd)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != someKeyNotFound) {
		return nil, fmt.Errorf("ask the name service: getent %s: %w", database, err)
	}
	var entries [][]string
	for line := range strings.Lines(strings.ToValidUTF8(string(output), "\uFFFD")) {
		entries = append(entries, strings.Split(strings.TrimSuffix(line, "\n"), ":"))
	}
	return entries, nil
}

func digits(id uint32) string { return strconv.FormatUint(uint64(id), 10) }
