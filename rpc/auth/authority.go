package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	authorityLifetime = 50 * 365 * 24 * time.Hour
	// firstLifetime is the lifetime of a certificate that is issued without a leader, when no cluster document can be read.
	firstLifetime = 365 * 24 * time.Hour
	// backdating lets a host whose clock is behind accept a new certificate.
	backdating = 24 * time.Hour
)

// Authority is a cluster's one secret. It signs the hosts' certificates, and the keys for gossip and tokens are derived from it.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	secret      []byte // the key's bytes
}

// NewAuthority makes the certificate authority and the id of a new cluster.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the authority's key: %w", err)
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Quorate CA", SerialNumber: strings.ToLower(rand.Text())},
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make the authority's certificate: %w", err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("make the authority's certificate: %w", err)
	}
	return newAuthority(certificate, key)
}

// LoadAuthority reads the authority from a controller's keys directory.
func LoadAuthority(dir string) (*Authority, error) {
	certificate, err := readKeyFile(dir, authorityCertFile, x509.ParseCertificate)
	if err != nil {
		return nil, fmt.Errorf("load the cluster's authority: %w", err)
	}
	key, err := readKeyFile(dir, authorityKeyFile, parsePrivateKey)
	if err != nil {
		return nil, fmt.Errorf("load the cluster's authority: %w", err)
	}
	return newAuthority(certificate, key)
}

// ImportAuthority reads what Export returned.
func ImportAuthority(grant *Grant) (*Authority, error) {
	certificate, err := x509.ParseCertificate(grant.GetAuthority())
	if err != nil {
		return nil, fmt.Errorf("read the cluster's authority: %w", err)
	}
	key, err := parsePrivateKey(grant.GetAuthorityKey())
	if err != nil {
		return nil, fmt.Errorf("read the cluster's authority: %w", err)
	}
	return newAuthority(certificate, key)
}

func newAuthority(certificate *x509.Certificate, key *ecdsa.PrivateKey) (*Authority, error) {
	if !key.PublicKey.Equal(certificate.PublicKey) {
		return nil, errors.New("the authority's key is not that of its certificate")
	}
	secret, err := key.Bytes()
	return &Authority{certificate: certificate, key: key, secret: secret}, err
}

// Export returns the authority's certificate and key.
func (a *Authority) Export() (*Grant, error) {
	key, err := x509.MarshalPKCS8PrivateKey(a.key)
	return &Grant{Authority: a.certificate.Raw, AuthorityKey: key}, err
}

// ClusterID returns the random id that the cluster was given with its authority.
func (a *Authority) ClusterID() string { return a.certificate.Subject.SerialNumber }

// derive returns the key for one purpose. Purposes are permanent, since all controllers must agree.
func (a *Authority) derive(purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, a.secret, nil, purpose, sha256.Size) // it fails only for a length that is too great
	return key
}

// GossipKeys returns the gossip key of each of these generations.
func (a *Authority) GossipKeys(generations ...uint64) (keys [][]byte) {
	for _, generation := range generations {
		keys = append(keys, a.derive(fmt.Sprint("quorate gossip ", generation)))
	}
	return keys
}

// Issue makes a host a member without asking a leader, and writes into dir all that Load needs.
func (a *Authority) Issue(dir string, host Host) error {
	hostKey, err := NewHostKey()
	if err != nil {
		return err
	}
	grant, err := a.Admit(Enrolment{Host: host, Number: uint64(time.Now().UnixNano())}, hostKey.PublicKey, firstLifetime)
	if err != nil {
		return fmt.Errorf("issue keys for %q: %w", host.Name, err)
	}
	grant.TrustBundle = &TrustBundle{GossipKeys: a.GossipKeys(0)}
	return hostKey.Save(dir, grant)
}

// Admit returns a new member's grant, without a trust bundle. A controller also gets the authority's key, so
// losing any one host loses nothing.
func (a *Authority) Admit(member Enrolment, publicKey []byte, lifetime time.Duration) (*Grant, error) {
	parsed, err := x509.ParsePKIXPublicKey(publicKey)
	key, ok := parsed.(*ecdsa.PublicKey)
	if err != nil || !ok || key.Curve != elliptic.P256() {
		return nil, errors.New("the host's key is not a P-256 public key")
	}
	grant := &Grant{Authority: a.certificate.Raw}
	if member.Role == RoleController {
		grant, err = a.Export()
		if err != nil {
			return nil, err
		}
	}
	member.key = key
	grant.Certificate, err = a.Certify(member, lifetime)
	return grant, err
}

// Certify returns a fresh certificate for a member, as DER.
func (a *Authority) Certify(member Enrolment, lifetime time.Duration) ([]byte, error) {
	if err := member.check(); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{
			CommonName: member.Name, OrganizationalUnit: []string{string(member.Role)},
			SerialNumber: strconv.FormatUint(member.Number, 10),
		},
		NotBefore:   time.Now().Add(-backdating),
		NotAfter:    time.Now().Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{member.Role.serverName()},
	}
	return x509.CreateCertificate(rand.Reader, template, a.certificate, member.key, a.key)
}

// RenewIfExpired renews the certificate in a controller's keys directory if it has expired, as it has when the
// whole cluster was off for long.
func (a *Authority) RenewIfExpired(dir string) error {
	certificate, err := readKeyFile(dir, hostCertFile, x509.ParseCertificate)
	if err != nil || time.Now().Before(certificate.NotAfter) {
		return err
	}
	member, err := enrolmentOf(certificate)
	if err != nil {
		return err
	}
	renewed, err := a.Certify(member, firstLifetime)
	if err != nil {
		return err
	}
	return hostCertFile.write(dir, renewed)
}
