package gossip

import (
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc/auth"
)

type testMember struct {
	*Member
	events chan string
}

func authority(t *testing.T) *auth.Authority {
	t.Helper()
	a, err := auth.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func start(t *testing.T, a *auth.Authority, name string, o Options) testMember {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "keys")
	err := a.Issue(dir, auth.Host{Name: name, Role: auth.RoleNode})
	if err == nil {
		o.Credentials, err = auth.Load(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	m := testMember{events: make(chan string, 1000)}
	o.Log = slog.New(slog.DiscardHandler)
	o.OnHealth = func(name string, alive bool) {
		m.events <- name + map[bool]string{true: " alive", false: " dead"}[alive]
	}
	o.OnMessage = func(from auth.Host, _ string, payload []byte) { m.events <- from.Name + " says " + string(payload) }
	if o.Listen == "" {
		o.Listen = "127.0.0.1:0"
	}
	m.Member, err = Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func (m testMember) await(t *testing.T, want string) {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case event := <-m.events:
			if event == want {
				return
			}
		case <-timeout:
			t.Fatalf("no event %q", want)
		}
	}
}

func TestDeathAndReturnWithoutSeeds(t *testing.T) {
	t.Parallel()
	ca := authority(t)
	a := start(t, ca, "a", Options{})
	b := start(t, ca, "b", Options{Seeds: []string{a.address}})
	a.await(t, "b alive")
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	a.await(t, "b dead")
	// Nobody tells the new b of a, so a has to come looking, as it must after a partition.
	b = start(t, ca, "b", Options{Listen: b.address})
	a.await(t, "b alive")
	b.await(t, "a alive")
}

func TestSavedAddressesStandInForSeeds(t *testing.T) {
	t.Parallel()
	ca := authority(t)
	a := start(t, ca, "a", Options{})
	b := start(t, ca, "b", Options{Known: map[string]string{"a": a.address}})
	if err := b.Send("a", "", []byte("two\nlines")); err != nil {
		t.Fatal(err)
	}
	a.await(t, "b says two\nlines")
	if err := a.Send("b", "", []byte("hello")); err != nil {
		t.Fatal(err)
	}
	b.await(t, "a says hello")
	if err := a.Send("c", "", nil); err == nil {
		t.Error("a message to an unknown member was accepted")
	}
}

func TestMessagesAreBoundToTheirRecipientAndCluster(t *testing.T) {
	t.Parallel()
	ca := authority(t)
	a, b, stranger := start(t, ca, "a", Options{}), start(t, ca, "b", Options{}), start(t, authority(t), "b", Options{})
	for _, c := range []struct {
		from    testMember
		message string
	}{
		{b, heading + "\nc\n127.0.0.1:1\nfor another"},
		{b, "something else\na\n127.0.0.1:1\nsigned for another purpose"},
		{stranger, heading + "\na\n127.0.0.1:1\nfrom another cluster"},
	} {
		envelope, err := c.from.options.Credentials.Sign([]byte(c.message))
		if err != nil {
			t.Fatal(err)
		}
		a.receive(envelope)
		if len(a.events) > 0 {
			t.Errorf("delivered: %s", <-a.events)
		}
	}
	if _, err := stranger.list.Join([]string{a.address}); err == nil {
		t.Error("a member of another cluster joined")
	}
}

func TestAnAddressInUseIsAnError(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	o := start(t, authority(t), "a", Options{}).options
	o.Listen = taken.Addr().String()
	if _, err := Start(o); err == nil {
		t.Error("started on an address that is in use")
	}
}
