package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/admitgate/admitgate/gateway"
	"github.com/admitgate/admitgate/internal/inventory"
)

const (
	programStartTimeout = 30 * time.Second
	programRestartPause = time.Second
	// maxProgramOutput bounds, in bytes, what is kept of a program's standard error.
	maxProgramOutput = 2048
)

// program runs a backend that is a program of its own, and starts it again if it ends.
func program(name string) gateway.StartBackend {
	return func(cluster gateway.BackendCluster) (string, func(), error) {
		path, err := findProgram(name)
		if err != nil {
			return "", nil, err
		}
		socket, remove, err := privateSocket()
		if err != nil {
			return "", nil, fmt.Errorf("%s needs a temporary folder for its socket: %w", name, err)
		}
		address := "unix://" + socket
		args := []string{"--plaintext", "--listen=" + address}
		if cluster.Kubeconfig != "" {
			args = append(args, "--kubeconfig="+cluster.Kubeconfig)
		}
		// The URL is a credential, and other users of the machine can read a program's arguments.
		env := append(os.Environ(), inventory.URLVariable+"="+cluster.Inventory)
		running, cancel := context.WithCancel(context.Background())
		starting, failStart := context.WithCancelCause(running)
		done := make(chan struct{})
		go func() {
			defer close(done)
			wait.UntilWithContext(running, func(ctx context.Context) {
				failStart(runProgram(ctx, path, args, env))
			}, programRestartPause)
		}()
		stop := func() {
			cancel()
			<-done
			remove()
		}
		if err := awaitSocket(starting, socket); err != nil {
			stop()
			return "", nil, fmt.Errorf("%s does not start: %w", path, err)
		}
		return address, stop, nil
	}
}

// findProgram looks beside this program, and then in PATH.
func findProgram(name string) (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("the program %s is neither beside admitgate nor in PATH", name)
	}
	return path, nil
}

// runProgram runs a program until it or ctx ends, and returns an error that says how it ended.
func runProgram(ctx context.Context, path string, args, env []string) error {
	var stderr firstBytes
	command := exec.CommandContext(ctx, path, args...)
	command.Env = env
	command.Stderr = &stderr
	command.WaitDelay = time.Second
	command.SysProcAttr = endWithParent()
	if err := command.Run(); command.ProcessState == nil {
		return err
	}
	return fmt.Errorf("%s: %s", command.ProcessState, strings.TrimSpace(string(stderr)))
}

func awaitSocket(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, programStartTimeout,
		fmt.Errorf("it does not listen after %v", programStartTimeout))
	defer cancel()
	for {
		if conn, err := net.Dial("unix", path); err == nil {
			return conn.Close()
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// firstBytes is a writer that keeps only the start of what it is given.
type firstBytes []byte

func (b *firstBytes) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), maxProgramOutput-len(*b))]...)
	return len(data), nil
}
