package auth

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// Credentials are one host's membership of a cluster.
type Credentials struct {
	Host      Host
	ClusterID string
	GossipKey []byte

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	roots       *x509.CertPool
}

// Load reads what Authority.Issue wrote into dir, and checks that it belongs together.
func Load(dir string) (*Credentials, error) {
	authority, authorityErr := readKeyFile(dir, authorityCertFile, x509.ParseCertificate)
	certificate, certErr := readKeyFile(dir, hostCertFile, x509.ParseCertificate)
	key, keyErr := readKeyFile(dir, hostKeyFile, parsePrivateKey)
	gossipKey, gossipErr := readKeyFile(dir, gossipKeyFile, parseGossipKey)
	if err := cmp.Or(authorityErr, certErr, keyErr, gossipErr); err != nil {
		return nil, fmt.Errorf("load this host's keys: %w", err)
	}
	if !key.PublicKey.Equal(certificate.PublicKey) {
		return nil, fmt.Errorf("load this host's keys: %s in %s is not the key of %s", hostKeyFile.name, dir, hostCertFile.name)
	}
	c := &Credentials{
		ClusterID:   authority.Subject.SerialNumber,
		GossipKey:   gossipKey,
		certificate: certificate,
		key:         key,
		roots:       x509.NewCertPool(),
	}
	c.roots.AddCert(authority)
	var err error
	if c.Host, err = c.member(certificate); err != nil {
		return nil, fmt.Errorf("load this host's keys: %s in %s: %w", hostCertFile.name, dir, err)
	}
	return c, nil
}

// ServerTLS returns a configuration that admits only this cluster's hosts that have one of these roles.
func (c *Credentials) ServerTLS(admit ...Role) *tls.Config {
	config := c.baseTLS()
	config.ClientAuth = tls.RequireAndVerifyClientCert
	config.ClientCAs = c.roots
	config.SessionTicketsDisabled = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		host, err := hostOfConnection(state)
		if err == nil && !slices.Contains(admit, host.Role) {
			return fmt.Errorf("%s has the role %s, which this port does not admit", host.Name, host.Role)
		}
		return err
	}
	return config
}

// ClientTLS returns a configuration that accepts only a controller of this cluster, at any address.
func (c *Credentials) ClientTLS() *tls.Config {
	config := c.baseTLS()
	config.RootCAs = c.roots
	config.ServerName = RoleController.serverName()
	return config
}

// NodeTLS returns a configuration that accepts only this cluster's node of this name, at any address.
func (c *Credentials) NodeTLS(name string) *tls.Config {
	config := c.ClientTLS()
	config.ServerName = RoleNode.serverName()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		host, err := hostOfConnection(state)
		if err == nil && host.Name != name {
			return fmt.Errorf("%s answers in place of %s", host.Name, name)
		}
		return err
	}
	return config
}

func (c *Credentials) baseTLS() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{c.certificate.Raw}, PrivateKey: c.key, Leaf: c.certificate}},
	}
}

// member returns the holder of a certificate, if this cluster's authority issued it.
func (c *Credentials) member(certificate *x509.Certificate) (Host, error) {
	options := x509.VerifyOptions{Roots: c.roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if _, err := certificate.Verify(options); err != nil {
		return Host{}, err
	}
	return holderOf(certificate)
}

func hostOfConnection(state tls.ConnectionState) (Host, error) {
	if len(state.VerifiedChains) == 0 {
		return Host{}, errors.New("the peer has no certificate of this cluster")
	}
	return holderOf(state.VerifiedChains[0][0])
}
