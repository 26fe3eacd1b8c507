package rest

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

// Endpoint says where to serve.
type Endpoint struct {
	// Address is HOST:PORT, or unix:PATH.
	Address string
	// CertificateFile and KeyFile are both PEM, or both empty for plain HTTP.
	CertificateFile, KeyFile string
}

// Listen opens the endpoint, and returns its URL. Tokens travel in the clear over plain HTTP, so that is refused off loopback.
func (e Endpoint) Listen() (listener net.Listener, url string, err error) {
	secure, err := e.loadTLS()
	if err != nil {
		return nil, "", err
	}
	if path, isSocket := strings.CutPrefix(e.Address, "unix:"); isSocket {
		return listenOnSocket(strings.TrimPrefix(path, "//"), secure)
	}
	address, err := net.ResolveTCPAddr("tcp", e.Address)
	if err != nil || e.Address == "" {
		return nil, "", errors.Join(fmt.Errorf("%.80q is not an address such as 127.0.0.1:6820 or unix:/run/quorate/rest.sock", e.Address), err)
	}
	if secure == nil && !address.IP.IsLoopback() {
		return nil, "", fmt.Errorf("%s is not a loopback address, so it needs --tls-cert and --tls-key: plain HTTP would show tokens to the network", e.Address)
	}
	listener, err = net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", err
	}
	if secure == nil {
		return quota.Limit(listener), "http://" + listener.Addr().String(), nil
	}
	return tls.NewListener(quota.Limit(listener), secure), "https://" + listener.Addr().String(), nil
}

func listenOnSocket(path string, secure *tls.Config) (net.Listener, string, error) {
	if secure != nil {
		return nil, "", errors.New("a Unix socket is served without TLS")
	}
	if path == "" {
		return nil, "", errors.New("unix: needs the path of a socket")
	}
	listener, err := peer.ListenSocket(path)
	if err != nil {
		return nil, "", fmt.Errorf("serve the socket %s: %w", path, err)
	}
	return quota.Limit(listener), "unix:" + path, nil
}

// loadTLS returns nil for plain HTTP. It does not offer HTTP/2, so each connection has one request at a time.
func (e Endpoint) loadTLS() (secure *tls.Config, err error) {
	if e.CertificateFile == "" && e.KeyFile == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(e.CertificateFile, e.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("read --tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}
