package main

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"

	"github.com/admitgate/admitgate/gateway"
	"github.com/admitgate/admitgate/services/cel"
	"github.com/admitgate/admitgate/services/envinjector"
	"github.com/admitgate/admitgate/services/lookup"
	"github.com/admitgate/admitgate/services/podsecurity"
	"github.com/admitgate/admitgate/services/replicalimit"
	"github.com/admitgate/admitgate/services/sdk"
)

// localBackends returns the ways to run the bundled backends on this machine. Each starts when a backend names it.
func localBackends() map[string]gateway.StartBackend {
	return map[string]gateway.StartBackend{
		"cel":           startCEL,
		"env-injector":  inProcess(envinjector.New),
		"pod-security":  inProcess(podsecurity.New),
		"rego":          program("admitgate-rego"), // This program must not link OPA.
		"replica-limit": inProcess(replicalimit.New),
	}
}

// startCEL runs cel inside this program, with its look-ups.
func startCEL(cluster gateway.BackendCluster) (address string, stop func(), err error) {
	ctx, endLookups := context.WithCancel(context.Background())
	address, stopServing, err := inProcess(func() *sdk.Backend {
		return cel.NewWithLookups(ctx, &lookup.Options{
			Kubeconfig: cluster.Kubeconfig, Inventory: cluster.Inventory, InCluster: true,
			Logger: slog.New(slog.DiscardHandler),
		})
	})(cluster)
	if err != nil {
		endLookups()
		return "", nil, err
	}
	return address, func() {
		stopServing()
		endLookups()
	}, nil
}

// inProcess runs a backend inside this program.
func inProcess(newBackend func() *sdk.Backend) gateway.StartBackend {
	return func(gateway.BackendCluster) (string, func(), error) {
		listener, address, remove, err := listenLocally()
		if err != nil {
			return "", nil, err
		}
		b := newBackend()
		b.Logger = slog.New(slog.DiscardHandler)
		ctx, cancel := context.WithCancel(context.Background())
		go func() { _ = b.Serve(ctx, listener) }() // If it ends early, the calls to it fail and say so.
		return address, func() {
			cancel()
			remove()
		}, nil
	}
}

// listenLocally listens on a private socket. Without a folder for one, as in the image, it listens on loopback.
func listenLocally() (listener net.Listener, address string, remove func(), err error) {
	if path, remove, err := privateSocket(); err == nil {
		if listener, err := net.Listen("unix", path); err == nil {
			return listener, "unix://" + path, remove, nil
		}
		remove()
	}
	listener, err = net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", nil, err
	}
	return listener, listener.Addr().String(), func() {}, nil
}

// privateSocket returns a path for a socket that other users of this machine cannot reach.
func privateSocket() (path string, remove func(), err error) {
	// A socket's path has room for about 100 bytes, and its address is a URL.
	parent := os.TempDir()
	if !plainPath.MatchString(parent) {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "admitgate-")
	if err != nil {
		return "", nil, err
	}
	return filepath.Join(dir, "socket"), func() { _ = os.RemoveAll(dir) }, nil
}

var plainPath = regexp.MustCompile(`^/[-\w./]{0,70}$`)
