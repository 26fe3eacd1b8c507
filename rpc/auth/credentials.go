package auth

import (
	"crypto/ecdsa"
	"crypto/x509"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
)

// Credentials are one host's membership of a cluster. The certificate and the trust bundle change while it
// runs, and each change is saved.
type Credentials struct {
	Host      Host
	ClusterID string

	dir          string
	key          *ecdsa.PrivateKey
	authority    *x509.Certificate
	roots        *x509.CertPool
	certificate  atomic.Pointer[x509.Certificate]
	bundle       atomic.Pointer[TrustBundle]
	inboundConns inboundConns

	mu        sync.Mutex // held to change the trust bundle
	listeners []func(*TrustBundle)
}

// Load reads a keys directory, and checks that what it holds belongs together.
func Load(dir string) (*Credentials, error) {
	const unreadable = "load this host's keys, which quorate init or quorate join makes: %w"
	authority, err := readKeyFile(dir, authorityCertFile, x509.ParseCertificate)
	if err != nil {
		return nil, fmt.Errorf(unreadable, err)
	}
	certificate, err := readKeyFile(dir, hostCertFile, x509.ParseCertificate)
	if err != nil {
		return nil, fmt.Errorf(unreadable, err)
	}
	key, err := readKeyFile(dir, hostKeyFile, parsePrivateKey)
	if err != nil {
		return nil, fmt.Errorf(unreadable, err)
	}
	bundle, err := readKeyFile(dir, trustBundleFile, parseTrustBundle)
	if err != nil {
		return nil, fmt.Errorf(unreadable, err)
	}
	c := &Credentials{ClusterID: authority.Subject.SerialNumber, dir: dir, key: key, authority: authority, roots: x509.NewCertPool()}
	c.roots.AddCert(authority)
	c.bundle.Store(bundle)
	c.certificate.Store(certificate)
	if time.Now().After(certificate.NotAfter) {
		return nil, fmt.Errorf("this host's certificate in %s expired at %s, so it must join again", dir, certificate.NotAfter.UTC().Format(time.RFC3339))
	}
	c.Host, err = c.own(certificate)
	if err != nil {
		return nil, fmt.Errorf("load this host's keys from %s: %w", dir, err)
	}
	return c, nil
}

// own returns the holder of a certificate that should be this host's.
func (c *Credentials) own(certificate *x509.Certificate) (Host, error) {
	if !c.key.PublicKey.Equal(certificate.PublicKey) {
		return Host{}, fmt.Errorf("%s is not the key of %s", hostKeyFile.name, hostCertFile.name)
	}
	host, err := c.member(certificate)
	if err != nil {
		return Host{}, fmt.Errorf("%s: %w", hostCertFile.name, err)
	}
	return host, nil
}

// member returns the holder of a certificate, if this cluster's authority issued it and it is not revoked.
func (c *Credentials) member(certificate *x509.Certificate) (Host, error) {
	options := x509.VerifyOptions{Roots: c.roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if _, err := certificate.Verify(options); err != nil {
		return Host{}, err
	}
	member, err := enrolmentOf(certificate)
	if err != nil {
		return Host{}, err
	}
	return member.Host, c.TrustBundle().CheckRevoked(member)
}

// Expiry returns when the host's certificate expires.
func (c *Credentials) Expiry() time.Time { return c.certificate.Load().NotAfter }

// Renew replaces the host's certificate. Open connections are not disturbed.
func (c *Credentials) Renew(der []byte) error {
	certificate, err := x509.ParseCertificate(der)
	if err == nil {
		_, err = c.own(certificate)
	}
	if err == nil {
		err = hostCertFile.write(c.dir, der)
	}
	if err != nil {
		return fmt.Errorf("renew this host's certificate: %w", err)
	}
	c.certificate.Store(certificate)
	return nil
}

// TrustBundle returns what the host knows of the others. It must not be changed.
func (c *Credentials) TrustBundle() *TrustBundle { return c.bundle.Load() }

// OnTrustBundle calls a function with the trust bundle now, and with each later one.
func (c *Credentials) OnTrustBundle(listener func(*TrustBundle)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
	listener(c.TrustBundle())
}

// SetTrustBundle puts a trust bundle to use, and ends the connections of the hosts that it revokes. It does so even if
// it cannot save the bundle, and then returns that error.
func (c *Credentials) SetTrustBundle(bundle *TrustBundle) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if proto.Equal(bundle, c.TrustBundle()) {
		return nil
	}
	if err := bundle.check(); err != nil {
		return err
	}
	err := writeTrustBundle(c.dir, bundle)
	c.bundle.Store(bundle)
	c.inboundConns.closeRevoked(bundle)
	for _, listener := range c.listeners {
		listener(bundle)
	}
	return err
}
