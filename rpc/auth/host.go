package auth

import (
	"crypto/x509"
	"fmt"
)

// Role is what a host does in the cluster.
type Role string

// The roles. They are stored in certificates, so their spelling is permanent.
const (
	RoleController Role = "controller"
	RoleNode       Role = "node"
	RoleLogin      Role = "login"
)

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
	case h.Role != RoleController && h.Role != RoleNode && h.Role != RoleLogin:
		return fmt.Errorf("host %q has the unknown role %q", h.Name, h.Role)
	}
	return nil
}

// holderOf reads the host from a certificate that has been verified.
func holderOf(certificate *x509.Certificate) (Host, error) {
	host := Host{Name: certificate.Subject.CommonName}
	if units := certificate.Subject.OrganizationalUnit; len(units) == 1 {
		host.Role = Role(units[0])
	}
	if err := host.check(); err != nil {
		return Host{}, err
	}
	return host, nil
}
