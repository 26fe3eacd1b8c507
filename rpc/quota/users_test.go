package quota

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

var alice, bob = User{UID: 1}, User{UID: 2}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if failure := rpc.FailureOf(err); failure.GetProblem() != rpc.Problem_PROBLEM_TOO_MANY_OPEN || !strings.Contains(failure.Message, text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

// expectNothingHeld fails if anybody holds anything.
func expectNothingHeld(t *testing.T, users *Users) {
	t.Helper()
	users.mu.Lock()
	defer users.mu.Unlock()
	for user, u := range users.usage {
		t.Errorf("%v still holds %+v", user, u.counts)
	}
}

// begin begins a call on a connection that stays open until the test ends.
func begin(t *testing.T, users *Users, user User) (*Call, error) {
	return users.Begin(peer.NewContext(t.Context(), &peer.Peer{LocalAddr: localAddr{conn: &Conn{open: t.Context()}}}), user)
}

func mustBegin(t *testing.T, users *Users, user User) *Call {
	t.Helper()
	call, err := begin(t, users, user)
	check(t, err)
	return call
}

func TestEachUserLeavesAsManyFilesAsTheyTake(t *testing.T) {
	users, free := NewUsers(Settings{}), FileLimit()/2
	for uid := range uint32(4) {
		var err error
		taken := -1
		for ; err == nil; taken++ {
			_, err = users.Dial(User{UID: uid})
		}
		expectRefusal(t, err, "open files")
		if taken != (free+1)/2 {
			t.Errorf("of %d free files, a user took %d", free, taken)
		}
		free -= taken
	}
}

func TestOnlyTheOldestUnidentifiedConnectionsOfAFloodAreClosed(t *testing.T) {
	listener, err := Listen("127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	connect := func(from byte) (near net.Conn, far *Conn) {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, from)}}
		near, err := dialer.Dial("tcp", listener.Addr().String())
		check(t, err)
		accepted, err := listener.Accept()
		check(t, err)
		t.Cleanup(func() { _, _ = near.Close(), accepted.Close() })
		return near, accepted.(*Conn)
	}
	_, otherHost := connect(2)
	_, identified := connect(1)
	check(t, NewUsers(Settings{}).Connect(identified, alice))
	first, _ := connect(1)
	for range mostFromSource {
		connect(1)
	}
	if _, err := first.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the first of the flood got %v", err)
	}
	if otherHost.open.Err() != nil || identified.open.Err() != nil {
		t.Error("the flood has closed another's connection")
	}
	if kept := len(listener.unidentified.conns) - 1; kept > min(mostFromSource, FileLimit()/64) {
		t.Errorf("%d connections of the flood are kept", kept)
	}
}

func TestNoConnectionIsClosedWhileHostsFinishTheirHandshakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open Unidentified
		var conns []*Conn
		for {
			conn := &Conn{unidentified: &open}
			if oldest, _ := open.tryToAdd(conn); oldest != nil {
				break
			}
			conns = append(conns, conn)
		}
		open.removeHost(conns[0])
		if oldest, _ := open.tryToAdd(new(Conn)); oldest != nil {
			t.Fatal("the host has left no room")
		}
		if _, wait := open.tryToAdd(new(Conn)); !wait {
			t.Error("a connection is to be closed just after a handshake")
		}
		<-time.After(hostWait)
		if oldest, wait := open.tryToAdd(new(Conn)); wait || oldest != conns[1] {
			t.Error("the oldest connection stays although no handshake finishes")
		}
	})
}

func TestAFloodDoesNotWaitForTheHandshakesOfOtherSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open Unidentified
		host := &Conn{source: "host"}
		open.tryToAdd(host)
		open.removeHost(host)
		for {
			if oldest, wait := open.tryToAdd(&Conn{source: "flood"}); wait {
				t.Fatal("the flood holds up the listener")
			} else if oldest != nil {
				break
			}
		}
	})
}

func TestAUsersCallsAreCounted(t *testing.T) {
	users := NewUsers(Settings{Daemon: "login", Calls: 2})
	calls := []*Call{mustBegin(t, users, alice), mustBegin(t, users, alice), mustBegin(t, users, bob)}
	_, err := begin(t, users, alice)
	expectRefusal(t, err, "uid 1 has 2 calls in progress at login, and user_calls allows 2")
	for _, call := range calls {
		call.End()
	}
	expectNothingHeld(t, users)
}

func TestRequestsAreReadOnlyWhileTheirUserHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		users, outcomes := NewUsers(Settings{}), make(chan error, 1000)
		receive := func(user User) *Call {
			call := mustBegin(t, users, user)
			go func() { outcomes <- call.Receive(t.Context(), func() (int, error) { return limits.Message, nil }) }()
			synctest.Wait()
			return call
		}
		expect := func(count int, code codes.Code) {
			t.Helper()
			for range count {
				if err := <-outcomes; status.Code(err) != code {
					t.Fatalf("got %v, want %v", err, code)
				}
			}
			if synctest.Wait(); len(outcomes) > 0 {
				t.Fatalf("%d more calls have stopped waiting", len(outcomes))
			}
		}
		const fit = limits.UserBytes / limits.Message
		var calls []*Call
		for range fit + mostReceiving + mostWaiting {
			calls = append(calls, receive(alice))
		}
		expect(fit, codes.OK)
		calls = append(calls, receive(alice))
		expect(1, codes.Unavailable)
		calls = append(calls, receive(bob))
		expect(1, codes.OK)
		calls[0].End()
		expect(1, codes.OK)
		for range mostReceiving + mostWaiting - 1 {
			if err := <-outcomes; !rpc.NothingDone(err) {
				t.Fatalf("a call that waited in vain got %v", err)
			}
		}
		for _, call := range calls[1:] {
			call.End()
		}
		expectNothingHeld(t, users)
	})
}

func TestAnswersCountUntilTheyAreFreed(t *testing.T) {
	users, largest := NewUsers(Settings{}), mem.SliceBuffer(make([]byte, limits.Message))
	call := mustBegin(t, users, alice)
	var unread mem.BufferSlice
	for range limits.UserBytes / limits.Message {
		answer, err := call.Answer(mem.BufferSlice{largest})
		check(t, err)
		unread = append(unread, answer...)
	}
	if _, err := call.Answer(mem.BufferSlice{largest}); status.Code(err) != codes.Unavailable || rpc.NothingDone(err) {
		t.Errorf("an answer past the limit got %v", err)
	}
	call.End()
	_, err := begin(t, users, alice)
	if status.Code(err) != codes.Unavailable || !rpc.NothingDone(err) || !strings.Contains(err.Error(), "128 MiB of unread answers") {
		t.Errorf("a call past the limit got %v", err)
	}
	unread.Free()
	expectNothingHeld(t, users)
}

func TestAUsersCallsTakeTurnsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		users, working := NewUsers(Settings{}), make(chan *Call, 100)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ask := func(user User, changes bool) *Call {
			call := mustBegin(t, users, user)
			go func() {
				if call.TakeTurn(ctx, changes) == nil {
					working <- call
				}
			}()
			synctest.Wait()
			return call
		}
		expect := func(want ...*Call) {
			t.Helper()
			if synctest.Wait(); len(working) != len(want) {
				t.Fatalf("%d calls got a turn, not %d", len(working), len(want))
			}
			for _, call := range want {
				if <-working != call {
					t.Fatal("a call got its turn out of order")
				}
			}
		}
		var reads []*Call
		for range mostWorking() + 3 {
			reads = append(reads, ask(alice, false))
		}
		expect(reads[:mostWorking()]...)
		expect(ask(bob, false), ask(alice, true))
		reads[0].EndTurn()
		expect(reads[mostWorking()])
		reads[0].End()
		expect()
		reads[mostWorking()].End()
		expect(reads[mostWorking()+1])
	})
}
