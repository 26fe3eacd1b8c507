package replica

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// member is a running replica whose state machine a test can block, and whose link it can hold.
type member struct {
	*Replica
	applying sync.Mutex
	link     *link
	start    func()
	stop     func()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startGroup(t *testing.T, lead func(context.Context, *Term) error, adjust func(*config.Daemon)) (group []*member) {
	authority, err := auth.NewAuthority()
	must(t, err)
	var controllers []config.Controller
	network := fmt.Sprintf("127.%d.%d", 1+rand.IntN(254), rand.IntN(256))
	for i := 1; i <= 3; i++ {
		controllers = append(controllers, config.Controller{Name: fmt.Sprint("ctl", i), Address: fmt.Sprintf("%s.%d:17917", network, i)})
	}
	for i, controller := range controllers {
		settings := config.Daemon{
			Name: controller.Name, Listen: fmt.Sprintf("%s.%d:17917", network, 101+i), Controllers: controllers, DataDir: t.TempDir(),
			ElectionTimeout: 150 * time.Millisecond, SnapshotInterval: time.Hour, SnapshotEntries: 1000, TrailingEntries: 1000,
			SnapshotBytes: 64 << 20, TrailingBytes: 32 << 20,
		}
		adjust(&settings)
		must(t, authority.Issue(settings.KeysDir(), auth.Host{Name: settings.Name, Role: auth.RoleController}))
		must(t, Bootstrap(settings, authority.ClusterID()))
		creds, err := auth.Load(settings.KeysDir())
		must(t, err)
		m := &member{link: newLink(t, peer.RaftAddress(controller.Address), peer.RaftAddress(settings.Listen))}
		m.start = func() {
			m.Replica, err = Open(settings, creds, func(fsm.Effects) {
				m.applying.Lock()
				defer m.applying.Unlock()
			}, slog.New(slog.DiscardHandler))
			must(t, err)
			ctx, cancel := context.WithCancel(t.Context())
			ended := make(chan error)
			go func() { ended <- m.Run(ctx, lead) }()
			m.stop = sync.OnceFunc(func() {
				cancel()
				m.streams.setCut(true) // as the end of a process would
				must(t, <-ended)
				must(t, m.Close())
			})
		}
		m.start()
		t.Cleanup(func() { m.stop() })
		group = append(group, m)
	}
	return group
}

func (m *member) currentLeadership() Leadership {
	leadership, _ := m.Leadership()
	return leadership
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.After(time.Minute)
	for !holds() {
		select {
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func awaitLeaderOtherThan(t *testing.T, group []*member, not *member) *member {
	t.Helper()
	var at int
	await(t, "a leader", func() bool {
		at = slices.IndexFunc(group, func(m *member) bool { return m != not && m.currentLeadership().Term != nil })
		return at >= 0
	})
	return group[at]
}

// link passes on the connections to one member. Once it has passed allowance bytes to the member, it slows each
// connection to a trickle, which is enough for heartbeats.
type link struct {
	passed, allowance atomic.Int64
}

func newLink(t *testing.T, from, to string) *link {
	listener, err := net.Listen("tcp", from)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := new(link)
	l.allowance.Store(math.MaxInt64)
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go l.pass(caller, to)
		}
	}()
	return l
}

func (l *link) pass(caller net.Conn, to string) {
	defer caller.Close()
	callee, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer callee.Close()
	go func() {
		defer caller.Close()
		_, _ = io.Copy(caller, callee) // Either end may hang up.
	}()
	for piece := make([]byte, 4<<10); ; {
		n, err := caller.Read(piece)
		if err != nil {
			return
		}
		if l.passed.Add(int64(n)) > l.allowance.Load() && n == len(piece) {
			<-time.After(20 * time.Millisecond)
		}
		if _, err := callee.Write(piece[:n]); err != nil {
			return
		}
	}
}
