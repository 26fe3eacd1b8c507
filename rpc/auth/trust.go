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

func parseTrustBundle(encoded []byte) (*TrustBundle, error) {
	bundle := new(TrustBundle)
	if err := proto.Unmarshal(encoded, bundle); err != nil {
		return nil, err
	}
	return bundle, bundle.check()
}

func writeTrustBundle(dir string, bundle *TrustBundle) error {
	encoded, err := proto.Marshal(bundle)
	if err != nil {
		return err
	}
	return trustBundleFile.write(dir, encoded)
}

func (r *TrustBundle) check() error {
	if len(r.GetGossipKeys()) == 0 || slices.ContainsFunc(r.GossipKeys, func(key []byte) bool { return len(key) != gossipKeySize }) {
		return errors.New("the trust bundle has no valid gossip key")
	}
	return nil
}

// CheckRevoked says that a member has been revoked, if it has.
func (r *TrustBundle) CheckRevoked(member Enrolment) error {
	for _, revoked := range r.GetRevocations() {
		if revoked.Name == member.Name && (revoked.Role == "" || Role(revoked.Role) == member.Role) && member.Number < revoked.Enrolment {
			return fmt.Errorf("the certificate of %s has been revoked", member.Name)
		}
	}
	return nil
}

// inboundConns is the connections that other hosts have made to this one.
type inboundConns struct {
	mu     sync.Mutex
	byHost map[Host][]inboundConn
}

type inboundConn struct {
	member Enrolment
	conn   net.Conn
}

func (g inboundConn) gone() bool {
	socket, ok := g.conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

func (g *inboundConns) add(member Enrolment, conn net.Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byHost == nil {
		g.byHost = map[Host][]inboundConn{}
	}
	g.byHost[member.Host] = append(slices.DeleteFunc(g.byHost[member.Host], inboundConn.gone), inboundConn{member, conn})
}

func (g *inboundConns) closeRevoked(bundle *TrustBundle) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, revoked := range bundle.Revocations {
		for _, role := range roles {
			for _, inboundConn := range g.byHost[Host{Name: revoked.Name, Role: role}] {
				if bundle.CheckRevoked(inboundConn.member) != nil {
					_ = inboundConn.conn.Close() // it may have ended already
				}
			}
		}
	}
}
