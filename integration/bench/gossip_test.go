package bench

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/gossip"
)

var calm = flag.Duration("calm", 10*time.Minute, "for how long gossip must raise no false alarm")

// BenchmarkGossip runs 300 real members in this process. It counts false alarms, and then times how long the
// death of one takes to reach the three that stand for controllers, and all of them.
func BenchmarkGossip(b *testing.B) {
	const size, victim = 300, "n300"
	authority, err := auth.NewAuthority()
	if err != nil {
		b.Fatal(err)
	}
	var mu sync.Mutex
	known, falseAlarms := map[[2]string]bool{}, 0
	var died time.Time
	noticed := map[string]time.Duration{}
	locked := func(holds func() bool) func() bool {
		return func() bool {
			mu.Lock()
			defer mu.Unlock()
			return holds()
		}
	}

	network, dir := 1+rand.IntN(254), b.TempDir()
	address := func(i int) string { return fmt.Sprintf("127.%d.%d.%d:17919", network, i/200, 1+i%200) }
	var member *gossip.Member
	for i := range size {
		name := fmt.Sprint("n", i+1)
		if err := authority.Issue(filepath.Join(dir, name), auth.Host{Name: name, Role: auth.RoleNode}); err != nil {
			b.Fatal(err)
		}
		creds, err := auth.Load(filepath.Join(dir, name))
		if err != nil {
			b.Fatal(err)
		}
		started, err := gossip.Start(gossip.Options{
			Credentials: creds, Listen: address(i), Seeds: []string{address(0), address(1), address(2)}, Log: slog.New(slog.DiscardHandler),
			OnHealth: func(other string, alive bool) {
				mu.Lock()
				defer mu.Unlock()
				switch {
				case alive:
					known[[2]string{name, other}] = true
				case other == victim && !died.IsZero():
					noticed[name] = time.Since(died)
				default:
					falseAlarms++
				}
			},
		})
		member = started
		if err != nil {
			b.Fatal(err)
		}
		defer started.Close()
		// The news of all joining at once would overload the processors that they share here, and they would never recover.
		<-time.After(200 * time.Millisecond)
	}
	if err := until("all to know all", time.Second, locked(func() bool { return len(known) == size*(size-1) })); err != nil {
		b.Fatal(err)
	}
	<-time.After(*calm)

	locked(func() bool { died = time.Now(); return true })()
	if err := member.Close(); err != nil {
		b.Fatal(err)
	}
	if err := until("all to notice", time.Second, locked(func() bool { return len(noticed) == size-1 })); err != nil {
		b.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	var last time.Duration
	for _, after := range noticed {
		last = max(last, after)
	}
	b.ReportMetric(max(noticed["n1"], noticed["n2"], noticed["n3"]).Seconds(), "controllers-notice-s")
	b.ReportMetric(last.Seconds(), "all-notice-s")
	b.ReportMetric(float64(falseAlarms), "false-alarms")
	b.ReportMetric(0, "ns/op")
}
