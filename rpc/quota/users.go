package quota

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// refusalTime is how long a connection that is refused stays open, so that its call can be told why.
const refusalTime = 2 * time.Second

// User is whose use counts together: a uid, or, if Host is set, a host whose callers are not told apart.
type User struct {
	UID  uint32
	Host string
	// Root tells that host's root from its other callers.
	Root bool
	// Local is for their use of the local socket. A call from there may come to a port of the same daemon, and must not wait
	// there for the room that it has taken itself.
	Local bool
}

func (u User) String() string {
	if u.Root {
		return "root on host " + u.Host
	}
	if u.Host != "" {
		return "host " + u.Host
	}
	return fmt.Sprint("uid ", u.UID)
}

// Settings are a daemon's name, user_connections and user_calls. A number that is zero has its default.
type Settings struct {
	Daemon             string
	Connections, Calls int
}

// Users counts what each user holds of one daemon. It is safe for concurrent use.
type Users struct {
	settings Settings

	mu    sync.Mutex
	usage map[User]*usage // of those who hold anything
	files int             // of all of them
}

// usage is what one user holds. Users.mu guards its counts.
type usage struct {
	counts
	// Each of these has an element for each call that is at that stage.
	receiving, reading, changing chan struct{}
	// freed is closed when the user next holds fewer bytes. It is nil unless a call waits for that.
	freed chan struct{}
}

type counts struct {
	connections, files      int
	calls, streams, waiting int
	// These are bytes: of messages that have arrived in part, of whole requests, and of answers.
	arriving, requests, answers int
}

// NewUsers returns the quotas of a daemon of which nobody holds anything.
func NewUsers(settings Settings) *Users {
	settings.Daemon = cmp.Or(settings.Daemon, "this daemon")
	settings.Connections = cmp.Or(settings.Connections, limits.UserConnections)
	settings.Calls = cmp.Or(settings.Calls, limits.UserCalls)
	return &Users{settings: settings, usage: map[User]*usage{}}
}

// update calls change with a user's usage, under the lock.
func (us *Users) update(user User, change func(*usage)) {
	us.mu.Lock()
	defer us.mu.Unlock()
	u := us.usage[user]
	if u == nil {
		u = &usage{
			receiving: make(chan struct{}, mostReceiving),
			reading:   make(chan struct{}, mostWorking()), changing: make(chan struct{}, mostWorking()),
		}
		us.usage[user] = u
	}
	before := u.counts
	change(u)
	us.files += u.files - before.files
	if u.freed != nil && (u.requests < before.requests || u.answers < before.answers) {
		close(u.freed)
		u.freed = nil
	}
	if u.counts == (counts{}) {
		delete(us.usage, user)
	}
}

func (us *Users) refuse(user User, held, allowed string) error {
	return rpc.Problem_PROBLEM_TOO_MANY_OPEN.Refuse("", "%v has %s at %s, and %s", user, held, us.settings.Daemon, allowed).Err()
}

// Connect counts a connection against the first user for whom it is called, until the connection closes. If it refuses the
// connection, it returns the same error each time, and the connection closes soon.
func (us *Users) Connect(conn *Conn, user User) error {
	conn.connect.Do(func() {
		conn.refusal = us.takeFile(user, 1)
		if conn.refusal != nil {
			timer := time.AfterFunc(refusalTime, func() { _ = conn.Close() }) // Its reader hears of it.
			context.AfterFunc(conn.open, func() { timer.Stop() })
			return
		}
		conn.unidentified.remove(conn)
		context.AfterFunc(conn.open, func() { us.returnFile(user, 1) })
	})
	return conn.refusal
}

// Dial counts a connection that the daemon makes for a user, until release is called.
func (us *Users) Dial(user User) (release func(), err error) {
	return func() { us.returnFile(user, 0) }, us.takeFile(user, 0)
}

// takeFile counts a file, and connections with it if it is one that the user has made.
func (us *Users) takeFile(user User, connections int) (err error) {
	if err := CheckFiles(); err != nil {
		return rpc.MarkNothingDone(status.Errorf(codes.Unavailable, "on %s, %v", us.settings.Daemon, err))
	}
	limit := FileLimit()
	us.update(user, func(u *usage) {
		switch free := limit/2 - us.files; {
		case u.connections+connections > us.settings.Connections:
			err = us.refuse(user, fmt.Sprint(u.connections, " connections"), fmt.Sprint("user_connections allows ", us.settings.Connections))
		case u.files >= free:
			err = us.refuse(user, fmt.Sprint(u.files, " connections"),
				fmt.Sprintf("the daemon's limit of %d open files allows no more, although user_connections is %d", limit, us.settings.Connections))
		default:
			u.files++
			u.connections += connections
		}
	})
	return err
}

func (us *Users) returnFile(user User, connections int) {
	us.update(user, func(u *usage) {
		u.files--
		u.connections -= connections
	})
}
