package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	gossipKeySize = 32
	lifetime      = 20 * 365 * 24 * time.Hour
	// backdating lets a host whose clock is behind accept a new certificate.
	backdating = 24 * time.Hour
)

// Authority holds a cluster's secrets, and makes hosts members of it.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	gossipKey   []byte
}

// NewAuthority makes the certificate authority, the gossip key and the id of a new cluster.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the authority's key: %w", err)
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Quorate CA", SerialNumber: strings.ToLower(rand.Text())},
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.Add(lifetime),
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
	gossipKey := make([]byte, gossipKeySize)
	rand.Read(gossipKey)
	return &Authority{certificate: certificate, key: key, gossipKey: gossipKey}, nil
}

// LoadAuthority reads the authority from a controller's keys directory.
func LoadAuthority(dir string) (*Authority, error) {
	certificate, certErr := readKeyFile(dir, authorityCertFile, x509.ParseCertificate)
	key, keyErr := readKeyFile(dir, authorityKeyFile, parsePrivateKey)
	gossipKey, gossipErr := readKeyFile(dir, gossipKeyFile, parseGossipKey)
	if err := errors.Join(certErr, keyErr, gossipErr); err != nil {
		return nil, fmt.Errorf("load the cluster's authority: %w", err)
	}
	return &Authority{certificate: certificate, key: key, gossipKey: gossipKey}, nil
}

// Issue makes a key and a certificate for a host, and writes them into dir with all else that Load
// needs. A controller also gets the authority's key, so losing any one host loses nothing.
func (a *Authority) Issue(dir string, host Host) error {
	if err := a.issue(dir, host); err != nil {
		return fmt.Errorf("issue keys for %q: %w", host.Name, err)
	}
	return nil
}

func (a *Authority) issue(dir string, host Host) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	certificate, err := a.certify(host, &key.PublicKey)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return err
	}
	if host.Role == RoleController {
		if err := writePrivateKey(dir, authorityKeyFile, a.key); err != nil {
			return err
		}
	}
	return errors.Join(
		authorityCertFile.write(dir, a.certificate.Raw),
		gossipKeyFile.write(dir, a.gossipKey),
		writePrivateKey(dir, hostKeyFile, key),
		hostCertFile.write(dir, certificate),
	)
}

func (a *Authority) certify(host Host, key *ecdsa.PublicKey) ([]byte, error) {
	if err := host.check(); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: host.Name, OrganizationalUnit: []string{string(host.Role)}},
		NotBefore:   time.Now().Add(-backdating),
		NotAfter:    a.certificate.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{host.Role.serverName()},
	}
	return x509.CreateCertificate(rand.Reader, template, a.certificate, key, a.key)
}

func writePrivateKey(dir string, file keyFile, key *ecdsa.PrivateKey) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return file.write(dir, der)
}

func parsePrivateKey(der []byte) (*ecdsa.PrivateKey, error) {
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("not an ECDSA key")
	}
	return key, nil
}

func parseGossipKey(key []byte) ([]byte, error) {
	if len(key) != gossipKeySize {
		return nil, fmt.Errorf("the key has %d bytes, not %d", len(key), gossipKeySize)
	}
	return key, nil
}
