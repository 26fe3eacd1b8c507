package directory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/rpc"
)

const (
	// FullWait bounds the calls to the name service for one user.
	FullWait = 8 * time.Second
	// BriefWait is for an answer that the caller can do without.
	BriefWait = 2 * time.Second
	// groupsTimeout bounds the lookup of the names of one user's groups. No caller waits that long, but a later one gets the result.
	groupsTimeout = 2 * time.Minute
	// mostNamed is how many names that requests give are looked up at once.
	mostNamed = 4
)

var (
	// ErrUnknownUser means that the name service has no such user. It says the same while it is down.
	ErrUnknownUser = errors.New("the controllers' name service does not know the user, or is down")
	// ErrNoGroupNames comes with a user whose groups have only digits for names.
	ErrNoGroupNames = errors.New("the controllers' name service has yet to name the user's groups")
)

// Directory is the name service, cached. It is safe for concurrent use.
type Directory struct {
	accounts   cache[*Account]          // by uid in digits, of callers
	named      cache[*Account]          // by whatever a request has named
	members    cache[*member]           // by uid in digits
	groupNames cache[map[string]string] // by a list of gids
	// knownGroups is the latest name of each gid, for when the name service leaves one out.
	knownGroups sync.Map
	outages     outageLog
}

// Account is a user's entry in the name service.
type Account struct {
	Name     string
	UID, GID uint32
}

// member is a user and the groups that they are in.
type member struct {
	name string
	gids []uint32
}

// New returns a directory that has looked nothing up.
func New(log *slog.Logger) *Directory {
	d := &Directory{outages: outageLog{log: log}}
	d.accounts = cache[*Account]{fetch: fetchAccount, timeout: FullWait, outages: &d.outages}
	d.named = cache[*Account]{fetch: fetchAccount, timeout: FullWait, outages: &d.outages, running: make(chan struct{}, mostNamed)}
	d.members = cache[*member]{fetch: fetchMember, timeout: FullWait, outages: &d.outages}
	d.groupNames = cache[map[string]string]{fetch: d.fetchGroupNames, timeout: groupsTimeout, outages: &d.outages}
	return d
}

// Find returns the user with this name, or this uid in digits. It returns nil if there is none.
func (d *Directory) Find(ctx context.Context, name string, patience time.Duration) (*Account, error) {
	return d.named.get(ctx, name, patience)
}

// Name returns a user's name, or the uid in digits if there is none or if it fails.
func (d *Directory) Name(ctx context.Context, uid uint32, patience time.Duration) (string, error) {
	account, err := d.accounts.get(ctx, digits(uid), patience)
	if account == nil {
		return digits(uid), err
	}
	return account.Name, nil
}

// Owner returns a user who may own jobs, acting in this group, with all of their groups. If the groups'
// names take longer than BriefWait, it returns the user together with ErrNoGroupNames.
func (d *Directory) Owner(ctx context.Context, uid, gid uint32) (*rpc.User, error) {
	found, err := d.members.get(ctx, digits(uid), FullWait)
	if err != nil {
		return nil, err
	}
	if found == nil && !runsNameless(uid) {
		d.outages.note(digits(uid), ErrUnknownUser)
		return nil, ErrUnknownUser
	}
	found = cmp.Or(found, &member{name: digits(uid)})

	gids := []uint32{gid}
	for _, other := range found.gids {
		if other != gid {
			gids = append(gids, other)
		}
	}
	names, err := d.groupNames.get(ctx, strings.Trim(fmt.Sprint(gids), "[]"), BriefWait)
	owner := &rpc.User{Uid: uid, Name: found.name}
	for _, gid := range gids {
		owner.Groups = append(owner.Groups, &rpc.Group{Gid: gid, Name: cmp.Or(names[digits(gid)], digits(gid))})
	}
	owner.Group = owner.Groups[0]
	if err != nil {
		return owner, fmt.Errorf("%w: %w", ErrNoGroupNames, err)
	}
	return owner, nil
}

// PrimaryGroup returns the id of the group that a user logs in with.
func (d *Directory) PrimaryGroup(ctx context.Context, uid uint32) (uint32, error) {
	found, err := d.members.get(ctx, digits(uid), FullWait)
	switch {
	case err != nil:
		return 0, err
	case found != nil:
		return found.gids[0], nil
	case runsNameless(uid):
		return uint32(os.Getgid()), nil
	}
	return 0, ErrUnknownUser
}

// runsNameless reports whether this process runs as the uid, and /etc/passwd has no name for it. That is the case for a
// container's user who runs a cluster of their own. That user could read the cluster's keys, so no limit binds them.
func runsNameless(uid uint32) bool {
	if int(uid) != os.Getuid() {
		return false
	}
	_, err := user.LookupId(digits(uid))
	return err != nil
}

// number matches what C's strtoul reads as one.
var number = regexp.MustCompile(`^[[:space:]]*[-+]?[0-9]+$`)

func fetchAccount(ctx context.Context, key string) (*Account, bool, error) {
	// getent takes any number for a uid and cuts it to 32 bits, so 4294967296 would find root.
	if _, err := strconv.ParseUint(key, 10, 32); err != nil && number.MatchString(key) {
		return nil, false, nil
	}
	entries, err := getent(ctx, "passwd", key)
	if len(entries) == 0 || len(entries[0]) < 4 {
		return nil, false, err
	}
	account := &Account{Name: entries[0][0]}
	if _, err := fmt.Sscanf(entries[0][2]+" "+entries[0][3], "%d %d", &account.UID, &account.GID); err != nil {
		return nil, false, fmt.Errorf("the name service's entry for %q: %w", key, err)
	}
	return account, true, nil
}

// fetchMember looks the user up first, since a name service that is down reports no groups and no error.
func fetchMember(ctx context.Context, uid string) (*member, bool, error) {
	account, found, err := fetchAccount(ctx, uid)
	if !found {
		return nil, false, err
	}
	memberships, err := getent(ctx, "initgroups", account.Name)
	if err != nil {
		return nil, false, err
	}
	if len(memberships) == 0 {
		return nil, false, fmt.Errorf("ask the name service: getent initgroups does not know %s", account.Name)
	}
	m := &member{name: account.Name, gids: []uint32{account.GID}}
	for text := range strings.FieldsSeq(strings.TrimPrefix(memberships[0][0], account.Name)) { // the name, padded, and then gids
		gid, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, false, fmt.Errorf("the name service gave %q as a group id", text)
		}
		if !slices.Contains(m.gids, uint32(gid)) {
			m.gids = append(m.gids, uint32(gid))
		}
	}
	return m, true, nil
}

// fetchGroupNames names those of a list of gids that have names.
func (d *Directory) fetchGroupNames(ctx context.Context, list string) (map[string]string, bool, error) {
	gids := strings.Fields(list)
	entries, err := getent(ctx, "group", gids...)
	if err != nil {
		return nil, false, err
	}
	for _, entry := range entries {
		if len(entry) > 2 {
			d.knownGroups.Store(entry[2], entry[0])
		}
	}
	names := map[string]string{}
	for _, gid := range gids {
		if name, known := d.knownGroups.Load(gid); known {
			names[gid] = name.(string)
		}
	}
	return names, true, nil
}

// getent returns the entries that it finds for the keys, each split at its colons.
func getent(ctx context.Context, database string, keys ...string) ([][]string, error) {
	const someKeyNotFound = 2
	cmd := exec.CommandContext(ctx, "getent", append([]string{"--", database}, keys...)...)
	cmd.WaitDelay = time.Second // a helper that it started may hold its output open
	RunAsNobody(cmd)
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
