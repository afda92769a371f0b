package sdk

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/admitgate/admitgate/internal/tlsfiles"
	"github.com/admitgate/admitgate/internal/tune"
)

const awaitFilesEvery = 200 * time.Millisecond

// Main is a backend's whole main function. It runs [Backend.Run] on the command
// line, with any flags that the program has defined, until SIGTERM or an
// interrupt. On an error it exits with status 2. A program that calls
// flag.Parse itself must call [AddFlags] before that.
//
// To save CPU on Linux, it lets the timers of the process be up to 1 ms late.
func (b *Backend) Main() {
	tune.CoarseTimers()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // A second signal cuts the drain short.
	err := b.Run(ctx, flag.CommandLine, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(2)
	}
}

// Run adds a backend's flags to flags, parses args, and serves until ctx ends.
// The flags are --listen, and either --plaintext or --tls-cert-file and
// --tls-key-file, with --tls-client-ca-file and --tls-client-name for mutual TLS.
// The files are read again when they change, and waited for while their folder
// is empty. If flags has been through [AddFlags] and is parsed, args is not read.
func (b *Backend) Run(ctx context.Context, flags *flag.FlagSet, args []string) error {
	s, err := parseFlags(flags, args)
	if err != nil {
		return err
	}
	if err := s.validate(); err != nil {
		return err
	}
	if !s.awaitFiles(ctx, b.logger()) {
		return nil
	}
	creds, err := s.credentials(b.logger())
	if err != nil {
		return err
	}
	listener, err := listen(ctx, s.address)
	if err != nil {
		return err
	}
	return b.serve(ctx, listener, true, grpc.Creds(creds))
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	path, isSocket := strings.CutPrefix(address, "unix://")
	if !isSocket {
		return new(net.ListenConfig).Listen(ctx, "tcp", address)
	}
	// A container that has crashed leaves its socket behind.
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	} else if info, _ := os.Lstat(path); errors.Is(err, syscall.ECONNREFUSED) && info != nil &&
		info.Mode().Type() == os.ModeSocket {
		_ = os.Remove(path) // If that fails, so does Listen.
	}
	return new(net.ListenConfig).Listen(ctx, "unix", path)
}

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
