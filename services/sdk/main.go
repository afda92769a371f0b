package sdk

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"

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
