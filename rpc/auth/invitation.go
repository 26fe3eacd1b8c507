package auth

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const invitationPurpose = "quorate join tokens"

// InvitationLifetime is how long a join token lasts, unless another time is asked for.
const InvitationLifetime = 24 * time.Hour

// ErrWrongCluster means that whoever answered is not a controller of the cluster that a join token is for.
var ErrWrongCluster = errors.New("it is not a controller of the cluster that the token is for")

// Invitation is what a join token says. Its field names are permanent, since tokens outlast an upgrade.
type Invitation struct {
	Role Role `json:"role"`
	// Controllers holds the address of each controller's API.
	Controllers []string `json:"at"`
	// Authority is the SHA-256 of the authority's certificate, by which the holder knows the cluster.
	Authority []byte `json:"ca"`
	// Hosts is a host list of the only names that may join by it. Empty means any.
	Hosts string `json:"for,omitempty"`
	// Enrolment orders the token against the revocations: any later revocation limits it or voids it.
	Enrolment uint64 `json:"n,string"`
	jwt.RegisteredClaims
}

// Invite signs a join token that lasts until the given time.
func (a *Authority) Invite(invitation Invitation, until time.Time) (string, error) {
	hash := sha256.Sum256(a.certificate.Raw)
	invitation.Authority, invitation.ExpiresAt = hash[:], jwt.NewNumericDate(until)
	return jwt.NewWithClaims(jwt.SigningMethodHS256, invitation).SignedString(a.derive(invitationPurpose))
}

// VerifyInvitation returns what a join token says, if this cluster issued it and it has not expired.
func (a *Authority) VerifyInvitation(token string) (*Invitation, error) {
	invitation := new(Invitation)
	if err := verifyToken(token, a.derive(invitationPurpose), invitation); err != nil {
		return nil, fmt.Errorf("the join token %w", err)
	}
	return invitation, nil
}

// ReadInvitation returns what a join token says, without the means to check that it is genuine.
func ReadInvitation(token string) (*Invitation, error) {
	invitation := new(Invitation)
	_, _, err := jwt.NewParser().ParseUnverified(token, invitation)
	if err != nil || len(invitation.Controllers) == 0 || (Host{Name: "any", Role: invitation.Role}).check() != nil {
		return nil, errors.New("this is not a join token, or not the whole of one; quorate hosts invite prints one")
	}
	return invitation, nil
}

// TLS returns a configuration that accepts only a controller of the inviting cluster, at any address.
func (i *Invitation) TLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The root is not known until the controller has sent it, so the chain is verified below.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			root := state.PeerCertificates[len(state.PeerCertificates)-1]
			if hash := sha256.Sum256(root.Raw); !bytes.Equal(hash[:], i.Authority) {
				return ErrWrongCluster
			}
			options := x509.VerifyOptions{Roots: x509.NewCertPool(), DNSName: RoleController.serverName()}
			options.Roots.AddCert(root)
			if _, err := state.PeerCertificates[0].Verify(options); err != nil {
				return fmt.Errorf("%w: %w", ErrWrongCluster, err)
			}
			return nil
		},
	}
}
