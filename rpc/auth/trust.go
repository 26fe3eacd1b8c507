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

// CheckRevoked returns an error if the member's certificate has been revoked.
func (r *TrustBundle) CheckRevoked(member Enrolment) error {
	for _, revoked := range r.GetRevocations() {
		if revoked.Name == member.Name && (revoked.Role == "" || Role(revoked.Role) == member.Role) && member.Number < revoked.Enrolment {
			return fmt.Errorf("the certificate of %s has been revoked", member.Name)
		}
	}
	return nil
}

// inboundConns is the connections that other hosts have made to this one. They are kept so that a revocation
// can close them.
type inboundConns struct {
	mu     sync.Mutex
	byHost map[Host][]inboundConn
}

type inboundConn struct {
	member Enrolment
	conn   net.Conn
}

func (c inboundConn) gone() bool {
	socket, ok := c.conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

func (c *inboundConns) add(member Enrolment, conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byHost == nil {
		c.byHost = map[Host][]inboundConn{}
	}
	c.byHost[member.Host] = append(slices.DeleteFunc(c.byHost[member.Host], inboundConn.gone), inboundConn{member, conn})
}

func (c *inboundConns) closeRevoked(bundle *TrustBundle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, revoked := range bundle.Revocations {
		for _, role := range roles {
			for _, open := range c.byHost[Host{Name: revoked.Name, Role: role}] {
				if bundle.CheckRevoked(open.member) != nil {
					_ = open.conn.Close() // it may have ended already
				}
			}
		}
	}
}
