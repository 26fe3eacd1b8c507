package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// HostKey is the key of a host that is to become a member. The key never leaves that host.
type HostKey struct {
	// PublicKey is what the authority certifies, as PKIX DER.
	PublicKey []byte

	key []byte
}

// NewHostKey makes a key.
func NewHostKey() (*HostKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make a key: %w", err)
	}
	public, publicErr := x509.MarshalPKIXPublicKey(&key.PublicKey)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	return &HostKey{PublicKey: public, key: private}, errors.Join(publicErr, privateErr)
}

// Save writes the key and its grant into a keys directory, which only its owner may enter.
func (k *HostKey) Save(dir string, grant *Grant) error {
	err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700))
	if err == nil && grant.AuthorityKey != nil {
		err = authorityKeyFile.write(dir, grant.AuthorityKey)
	}
	if err == nil {
		err = errors.Join(
			authorityCertFile.write(dir, grant.Authority),
			writeTrustBundle(dir, grant.TrustBundle),
			hostKeyFile.write(dir, k.key),
			hostCertFile.write(dir, grant.Certificate),
		)
	}
	if err != nil {
		return fmt.Errorf("save this host's keys: %w", err)
	}
	return nil
}
