package auth

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
)

// signingContext keeps the signature of an envelope from being valid for any other purpose.
const signingContext = "quorate envelope v1\x00"

// sealed is an envelope's content. It travels as DER.
type sealed struct {
	Certificate []byte
	Message     []byte
	Signature   []byte
}

// Sign returns an envelope from which any host of the cluster can read the message and its author.
// It is about 600 bytes longer than the message. It does not hide the message or prevent a replay.
func (c *Credentials) Sign(message []byte) ([]byte, error) {
	signature, err := ecdsa.SignASN1(rand.Reader, c.key, digest(message))
	if err != nil {
		return nil, fmt.Errorf("sign an envelope: %w", err)
	}
	return asn1.Marshal(sealed{Certificate: c.certificate.Load().Raw, Message: message, Signature: signature})
}

// Verify opens an envelope that a host of this cluster signed.
func (c *Credentials) Verify(envelope []byte) (Host, []byte, error) {
	var content sealed
	if rest, err := asn1.Unmarshal(envelope, &content); err != nil || len(rest) > 0 {
		return Host{}, nil, errors.New("verify an envelope: it is malformed")
	}
	certificate, err := x509.ParseCertificate(content.Certificate)
	if err != nil {
		return Host{}, nil, fmt.Errorf("verify an envelope: %w", err)
	}
	host, err := c.member(certificate)
	if err != nil {
		return Host{}, nil, fmt.Errorf("verify an envelope: %w", err)
	}
	key, ok := certificate.PublicKey.(*ecdsa.PublicKey)
	if !ok || !ecdsa.VerifyASN1(key, digest(content.Message), content.Signature) {
		return Host{}, nil, fmt.Errorf("verify an envelope: %s did not sign it", host.Name)
	}
	return host, content.Message, nil
}

func digest(message []byte) []byte {
	sum := sha256.Sum256(append([]byte(signingContext), message...))
	return sum[:]
}
