package auth

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A keyFile is one PEM file in a host's keys directory.
type keyFile struct{ name, blockType string }

var (
	authorityCertFile = keyFile{"ca.crt", "CERTIFICATE"}
	authorityKeyFile  = keyFile{"ca.key", "PRIVATE KEY"}
	hostCertFile      = keyFile{"host.crt", "CERTIFICATE"}
	hostKeyFile       = keyFile{"host.key", "PRIVATE KEY"}
	trustBundleFile   = keyFile{"roster", "QUORATE ROSTER"}
)

// write replaces the file in one step, readable by its owner alone.
func (f keyFile) write(dir string, content []byte) error {
	temp, err := os.CreateTemp(dir, f.name+".*")
	if err != nil {
		return err
	}
	err = errors.Join(pem.Encode(temp, &pem.Block{Type: f.blockType, Bytes: content}), temp.Sync(), temp.Close())
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return os.Rename(temp.Name(), filepath.Join(dir, f.name))
}

// readKeyFile decodes one file and parses what it holds. Every error names the file.
func readKeyFile[T any](dir string, f keyFile, parse func([]byte) (T, error)) (value T, err error) {
	path := filepath.Join(dir, f.name)
	text, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	block, _ := pem.Decode(text)
	if block == nil || block.Type != f.blockType {
		return value, fmt.Errorf("%s holds no PEM block of type %s", path, f.blockType)
	}
	value, err = parse(block.Bytes)
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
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
