package sdk

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// transport is the operator's choice of how calls are secured.
type transport struct {
	plaintext                       bool
	certFile, keyFile, clientCAFile string
	clientNames                     []string
}

func (t transport) validate() error {
	switch {
	case t.plaintext && (t.certFile+t.keyFile+t.clientCAFile != "" || len(t.clientNames) > 0):
		return errors.New("--plaintext cannot be combined with a --tls flag")
	case t.plaintext:
		return nil
	case t.certFile == "" || t.keyFile == "":
		return errors.New("give either --plaintext, or both --tls-cert-file and --tls-key-file")
	case len(t.clientNames) > 0 && t.clientCAFile == "":
		return errors.New("--tls-client-name needs --tls-client-ca-file")
	}
	return nil
}

// awaitFiles waits for the TLS files if their folder is empty, as that of a Secret is until the gateway has filled it.
// A wrong path is not waited for. It reports false if ctx ends first.
func (t transport) awaitFiles(ctx context.Context, log *slog.Logger) bool {
	dir := filepath.Dir(t.certFile)
	entries, err := os.ReadDir(dir)
	if t.plaintext || err != nil || slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return hasContent(filepath.Join(dir, entry.Name()))
	}) {
		return true
	}
	log.Info("waiting for the TLS files", "folder", dir)
	for !hasContent(t.certFile) || !hasContent(t.keyFile) || t.clientCAFile != "" && !hasContent(t.clientCAFile) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(awaitFilesEvery):
		}
	}
	return true
}

func hasContent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

func (t transport) credentials(log *slog.Logger) (credentials.TransportCredentials, error) {
	if t.plaintext {
		return insecure.NewCredentials(), nil
	}
	pair, err := tlsfiles.LoadKeyPair(t.certFile, t.keyFile, log)
	if err != nil {
		return nil, err
	}
	var clientCAs *tlsfiles.Authorities
	if t.clientCAFile != "" {
		clientCAs, err = tlsfiles.LoadAuthorities(t.clientCAFile, log)
		if err != nil {
			return nil, err
		}
	}
	return credentials.NewTLS(tlsfiles.ServerConfig(pair.Current, clientCAs, t.clientNames)), nil
}
