package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// AnyPort asks a program for a free port on loopback.
const AnyPort = "127.0.0.1:0"

// Command is a program to run.
type Command struct {
	Path  string
	Args  []string
	Env   []string // added to the test's own
	Dir   string
	Stdin string
}

func (c Command) prepare(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Path, c.Args...)
	// A command must not find the cluster of whoever runs the tests, nor inherit the GOGC that make gives the tests.
	unset := []string{"KUBECONFIG=" + os.DevNull, "KUBERNETES_SERVICE_HOST=", "GOGC="}
	cmd.Env = slices.Concat(os.Environ(), unset, c.Env)
	cmd.Dir = c.Dir
	cmd.Stdin = strings.NewReader(c.Stdin)
	cmd.SysProcAttr = dieWithParent()
	cmd.WaitDelay = 10 * time.Second // for a grandchild that holds the pipes
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Err returns nil for exit code 0, and otherwise what the command printed.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return fmt.Errorf("exit code %d: %s%s", r.Code, r.Stderr, r.Stdout)
}

// OK fails the test unless the exit code is 0, and returns the standard output.
func (r Result) OK(t T) string {
	t.Helper()
	Check(t, r.Err())
	return r.Stdout
}

// runLimit only ends a command that hangs. A build can take minutes while the other tests share its cores.
const runLimit = 5 * Patience

// Run runs the command to its end, whatever its exit code.
func (c Command) Run(t T) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := c.prepare(ctx)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s did not run to its end: %v\n%s", cmd, err, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Process is a command that runs beside the test.
type Process struct {
	// Log holds both output streams since the last start.
	Log *Log

	command Command
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs the command until the test ends. A failed test shows its log, and a race report fails the test.
func (c Command) Start(t T) *Process {
	t.Helper()
	c.Args = slices.Clone(c.Args)
	p := &Process{command: c}
	p.start(t)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", filepath.Base(c.Path), p.Log.tail())
		}
		p.checkRaces(t)
	})
	return p
}

// checkRaces fails the test if the process was built with the race detector, and has reported a race.
func (p *Process) checkRaces(t T) {
	t.Helper()
	if _, report, found := strings.Cut(p.Log.String(), "WARNING: DATA RACE"); found {
		t.Fatalf("%s has a data race:%.8000s", filepath.Base(p.command.Path), report)
	}
}

func (p *Process) start(t T) {
	t.Helper()
	cmd := p.command.prepare(context.Background())
	log := &Log{}
	exited := make(chan struct{})
	cmd.Stdout = log
	cmd.Stderr = log
	Check(t, cmd.Start())
	p.cmd = cmd
	p.Log = log
	p.exited = exited
	go func() {
		_ = cmd.Wait() // Wait reports the exit code.
		close(exited)
	}()
}

// PID returns the id of the process.
func (p *Process) PID() int {
	return p.cmd.Process.Pid
}

// Signal sends a signal, such as SIGTERM.
func (p *Process) Signal(t T, signal os.Signal) {
	t.Helper()
	Check(t, p.cmd.Process.Signal(signal))
}

// Freeze stops the process and leaves its connections open, until Thaw.
func (p *Process) Freeze(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGSTOP)
	// On a busy machine its other threads can answer a call before the signal takes hold.
	for {
		if _, err := syscall.Wait4(p.PID(), nil, syscall.WUNTRACED, nil); !errors.Is(err, syscall.EINTR) {
			Check(t, err)
			return
		}
	}
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGCONT)
}

// Kill ends the process at once, and returns when it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait(t T) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		t.Fatalf("%s still runs after %v", p.cmd, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// WaitLog waits for an entry, as Log.Find selects them, and returns the first.
func (p *Process) WaitLog(t T, msg string, fields ...string) Entry {
	t.Helper()
	var found []Entry
	Eventually(t, func() error {
		t.Helper()
		exited := p.hasExited() // First, so that its last words are read.
		found = p.Log.Find(msg, fields...)
		if len(found) > 0 {
			return nil
		}
		if exited {
			t.Fatalf("%s ended before it logged %q %q", p.cmd, msg, fields)
		}
		return fmt.Errorf("%s has not logged %q %q", p.cmd, msg, fields)
	})
	return found[0]
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// listening waits for the listener whose log entry has the given fields, and
// returns its address. From then on the flag keeps that address over restarts.
func (p *Process) listening(t T, flag string, fields ...string) string {
	t.Helper()
	address := p.WaitLog(t, "listening", fields...).Text("address")
	if i := slices.Index(p.command.Args, flag); i >= 0 && p.command.Args[i+1] == AnyPort {
		p.command.Args[i+1] = address
	}
	return address
}

// Restart kills the process if it runs, starts it again with the same
// addresses, and waits until it has as many listeners as before.
func (p *Process) Restart(t T) {
	t.Helper()
	p.Kill()
	p.checkRaces(t)
	listeners := p.Log.Find("listening")
	p.start(t)
	for _, listener := range listeners {
		p.WaitLog(t, "listening", "server", listener.Text("server"))
	}
}
