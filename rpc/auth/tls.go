package auth

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
)

// ServerTLS returns a configuration that admits only this cluster's hosts that have one of these roles,
// and only until they are revoked.
func (c *Credentials) ServerTLS(admit ...Role) *tls.Config {
	outer := c.baseTLS()
	outer.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config := c.baseTLS()
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs = c.roots
		config.SessionTicketsDisabled = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			member, err := enrolmentOfConnection(state)
			if err != nil {
				return err
			}
			if !slices.Contains(admit, member.Role) {
				return fmt.Errorf("%s has the role %s, which this port does not admit", member.Name, member.Role)
			}
			// The connection is added before the check, so a revocation that comes in between still closes it.
			c.inboundConns.add(member, hello.Conn)
			return c.TrustBundle().CheckRevoked(member)
		}
		return config, nil
	}
	return outer
}

// RemoteTLS returns a configuration that asks for no certificate, for a port on which each call must
// bring a token.
func (c *Credentials) RemoteTLS() *tls.Config {
	config := c.baseTLS()
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		chain := c.chain()
		chain.Certificate = append(chain.Certificate, c.authority.Raw) // a host that joins knows only its hash
		return chain, nil
	}
	return config
}

// ClientTLS returns a configuration that accepts only a controller of this cluster, at any address.
func (c *Credentials) ClientTLS() *tls.Config { return c.clientTLS(Host{Role: RoleController}) }

// NodeTLS returns a configuration that accepts only this cluster's node of this name, at any address.
func (c *Credentials) NodeTLS(name string) *tls.Config {
	return c.clientTLS(Host{Name: name, Role: RoleNode})
}

func (c *Credentials) clientTLS(wanted Host) *tls.Config {
	config := c.baseTLS()
	config.RootCAs = c.roots
	config.ServerName = wanted.Role.serverName()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		member, err := enrolmentOfConnection(state)
		if err != nil {
			return err
		}
		if wanted.Role == RoleNode && member.Name != wanted.Name {
			return fmt.Errorf("%s answers in place of %s", member.Name, wanted.Name)
		}
		return c.TrustBundle().CheckRevoked(member)
	}
	return config
}

func (c *Credentials) baseTLS() *tls.Config {
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.chain(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.chain(), nil },
	}
}

func (c *Credentials) chain() *tls.Certificate {
	certificate := c.certificate.Load()
	return &tls.Certificate{Certificate: [][]byte{certificate.Raw}, PrivateKey: c.key, Leaf: certificate}
}

func enrolmentOfConnection(state tls.ConnectionState) (Enrolment, error) {
	if len(state.VerifiedChains) == 0 {
		return Enrolment{}, errors.New("the peer has no certificate of this cluster")
	}
	return enrolmentOf(state.VerifiedChains[0][0])
}
