package auth

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"

	"google.golang.org/protobuf/proto"
)

const gossipKeySize = 32

func parseRoster(encoded []byte) (*Roster, error) {
	roster := new(Roster)
	if err := proto.Unmarshal(encoded, roster); err != nil {
		return nil, err
	}
	return roster, roster.check()
}

func writeRoster(dir string, roster *Roster) error {
	encoded, err := proto.Marshal(roster)
	if err != nil {
		return err
	}
	return rosterFile.write(dir, encoded)
}

func (r *Roster) check() error {
	if len(r.GetGossipKeys()) == 0 || slices.ContainsFunc(r.GossipKeys, func(key []byte) bool { return len(key) != gossipKeySize }) {
		return errors.New("the roster has no valid gossip key")
	}
	return nil
}

// Admits says that a member has been revoked, if it has.
func (r *Roster) Admits(member Enrolment) error {
	for _, revoked := range r.GetRevocations() {
		if revoked.Name == member.Name && (revoked.Role == "" || Role(revoked.Role) == member.Role) && member.Number < revoked.Enrolment {
			return fmt.Errorf("the certificate of %s has been revoked", member.Name)
		}
	}
	return nil
}

// guests is the connections that other hosts have made to this one.
type guests struct {
	mu     sync.Mutex
	byHost map[Host][]guest
}

type guest struct {
	member Enrolment
	conn   net.Conn
}

func (g guest) gone() bool {
	socket, ok := g.conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

func (g *guests) add(member Enrolment, conn net.Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byHost == nil {
		g.byHost = map[Host][]guest{}
	}
	g.byHost[member.Host] = append(slices.DeleteFunc(g.byHost[member.Host], guest.gone), guest{member, conn})
}

func (g *guests) evict(roster *Roster) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, revoked := range roster.Revocations {
		for _, role := range roles {
			for _, guest := range g.byHost[Host{Name: revoked.Name, Role: role}] {
				if roster.Admits(guest.member) != nil {
					_ = guest.conn.Close() // it may have ended already
				}
			}
		}
	}
}
