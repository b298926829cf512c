package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// TLSFiles name PEM files: one's own certificate and key, and the authorities that vouch for the peer.
type TLSFiles struct{ Cert, Key, CA string }

// server returns the listener's configuration, or nil for plain HTTP. A client
// certificate is one credential among others, so it is verified and not required.
func (f TLSFiles) server() (*tls.Config, error) {
	if f == (TLSFiles{}) {
		return nil, nil
	}
	certificate, err := f.certificate()
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil }}
	if config.ClientCAs, err = f.authorities(); config.ClientCAs != nil {
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return config, err
}

// client returns the configuration of a connection to Temporal, or nil if it is not on.
func (f TLSFiles) client(on bool) (config *tls.Config, err error) {
	if !on && f == (TLSFiles{}) {
		return nil, nil
	}
	config = &tls.Config{}
	if f.Cert != "" || f.Key != "" {
		certificate, err := f.certificate()
		if err != nil {
			return nil, fmt.Errorf("--temporal-tls-cert and --temporal-tls-key: %w", err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate(), nil }
	}
	config.RootCAs, err = f.authorities()
	return config, err
}

// certificate reads the files again now and then, so that a renewal needs no restart.
func (f TLSFiles) certificate() (func() *tls.Certificate, error) {
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("both are needed")
	}
	first, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	var mu sync.Mutex
	current, read := &first, time.Now()
	return func() *tls.Certificate {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(read) > 10*time.Second {
			// A pair that is half replaced does not load, and the old one stays.
			if next, err := tls.LoadX509KeyPair(f.Cert, f.Key); err == nil {
				current = &next
			}
			read = time.Now()
		}
		return current
	}, err
}

func (f TLSFiles) authorities() (*x509.CertPool, error) {
	if f.CA == "" {
		return nil, nil
	}
	text, err := os.ReadFile(f.CA)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", f.CA)
	}
	return pool, nil
}
