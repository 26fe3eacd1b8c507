package auth

import (
	"crypto/ecdsa"
	"crypto/x509"
	"fmt"
	"slices"
	"strconv"
)

// Role is what a host does in the cluster.
type Role string

// The roles. They are stored in certificates, so their spelling is permanent.
const (
	RoleController Role = "controller"
	RoleNode       Role = "node"
	RoleLogin      Role = "login"
)

var roles = []Role{RoleController, RoleNode, RoleLogin}

// serverName is in the certificate of every host with this role, and in no other.
func (r Role) serverName() string {
	return string(r) + ".quorate.internal"
}

// Host is what a certificate says of its holder.
type Host struct {
	Name string
	Role Role
}

func (h Host) check() error {
	switch {
	case h.Name == "":
		return fmt.Errorf("a host with the role %q has no name", h.Role)
	case !slices.Contains(roles, h.Role):
		return fmt.Errorf("host %q has the unknown role %q", h.Name, h.Role)
	}
	return nil
}

// Enrolment is a host's membership, which lasts through the renewals of its certificate.
type Enrolment struct {
	Host
	// Number orders it against the revocations of this host: a revocation with a higher number voids it.
	Number uint64

	key *ecdsa.PublicKey
}

// enrolmentOf reads a certificate that has been verified.
func enrolmentOf(certificate *x509.Certificate) (member Enrolment, err error) {
	subject := certificate.Subject
	member.Name = subject.CommonName
	if len(subject.OrganizationalUnit) == 1 {
		member.Role = Role(subject.OrganizationalUnit[0])
	}
	member.key, _ = certificate.PublicKey.(*ecdsa.PublicKey)
	member.Number, err = strconv.ParseUint(subject.SerialNumber, 10, 64)
	if err != nil || member.key == nil {
		return Enrolment{}, fmt.Errorf("the certificate of %q is not that of a host", member.Name)
	}
	return member, member.check()
}
