package languages

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// validate calls the backend "table", with one validator that takes that step.
func validate(ctx context.Context, conn *grpc.ClientConn, step, object string) error {
	out, err := backendv1.NewValidatorServiceClient(conn).Validate(ctx,
		&backendv1.ValidateRequest{Params: stepParams(step), Request: podCreation("", object)})
	if err == nil && out.GetVerdict().GetAllow() == nil {
		return fmt.Errorf("not allowed: %v", out)
	}
	return err
}

func TestWaitingHandlersBlockNoOtherAndOutlastSIGTERM(t *testing.T) {
	inEachLanguage(t, func(t *testing.T, language string) {
		const waiting = 80
		b := harness.StartBackend(t, twin(t, "table", language, "--plaintext"))
		conn := dial(t, b.Address)
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		file := filepath.Join(t.TempDir(), "released")
		results := make(chan error, waiting)
		for i := range waiting {
			go func() {
				results <- validate(ctx, conn, []string{"wait", "wait-async"}[i%2], fmt.Sprintf(`{"file": %q}`, file))
			}()
		}
		harness.Eventually(t, func() error {
			if started := strings.Count(b.Log.String(), `"waiting"`); started < waiting {
				return fmt.Errorf("only %d handlers have started", started)
			}
			return nil
		})
		harness.Check(t, validate(ctx, conn, "allow", "{}"))

		watch, err := healthv1.NewHealthClient(conn).Watch(ctx, &healthv1.HealthCheckRequest{})
		harness.Check(t, err)
		health, err := watch.Recv()
		if health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
			t.Fatalf("before SIGTERM: %v, %v", health, err)
		}
		b.Signal(t, syscall.SIGTERM)
		for health, err = watch.Recv(); err == nil; health, err = watch.Recv() {
			if health.GetStatus() != healthv1.HealthCheckResponse_NOT_SERVING {
				t.Errorf("after SIGTERM: %v", health)
			}
		}
		if !errors.Is(err, io.EOF) {
			t.Errorf("the watch ended with %v", err)
		}
		harness.WriteFile(t, file, "")
		for range waiting {
			harness.Check(t, <-results)
		}
		if code := b.Wait(t); code != 0 {
			t.Errorf("exit code %d after SIGTERM", code)
		}
	})
}

func TestOnlyANamedClientIsServed(t *testing.T) {
	const name, id = "admitgate.admitgate.svc", "spiffe://cluster.local/ns/admitgate/sa/admitgate"
	inEachLanguage(t, func(t *testing.T, language string) {
		ca := harness.NewCA(t)
		flags := append(secret(ca.Issue(t, t.TempDir())).flags(), "--tls-client-name="+name, "--tls-client-name="+id)
		b := harness.StartBackend(t, twin(t, "table", language, flags...))
		for names, served := range map[string]bool{
			"other " + name: true, strings.ToUpper(name): true, "other " + id: true,
			"other": false, name + ".example.com": false, id + "-scan": false,
			id + " spiffe://cluster.local/other": false, "other,DNS:" + name: false,
		} {
			dir := ca.Issue(t, t.TempDir(), strings.Fields(names)...)
			pair, err := tls.LoadX509KeyPair(dir+"/tls.crt", dir+"/tls.key")
			harness.Check(t, err)
			config := ca.ClientConfig()
			config.Certificates = []tls.Certificate{pair}
			conn, err := grpc.NewClient(b.Address, grpc.WithTransportCredentials(credentials.NewTLS(config)))
			harness.Check(t, err)
			// The gateway tells from health whether it is let in.
			_, healthErr := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
			err = validate(t.Context(), conn, "allow", "{}")
			sharedErr := validateShared(t.Context(), conn)
			if (err == nil) != served || (healthErr == nil) != served || (sharedErr == nil) != served {
				t.Errorf("a client with the names %s gets %v, from health %v, and from a shared call %v",
					names, err, healthErr, sharedErr)
			}
			harness.Check(t, conn.Close())
		}
	})
}

func TestTheTransportIsAnExplicitChoice(t *testing.T) {
	inEachLanguage(t, func(t *testing.T, language string) {
		for flags, message := range map[string]string{
			"":                                "give either --plaintext",
			"--plaintext --tls-client-name=a": "cannot be combined",
			"--tls-cert-file=a --tls-key-file=a --tls-client-name=a": "needs --tls-client-ca-file",
		} {
			want(t, twin(t, "short", language, strings.Fields(flags+" --listen "+harness.AnyPort)...).Run(t), 2,
				message)
		}
	})
}

func TestASocketOutlivesACrash(t *testing.T) {
	socket := "unix://" + filepath.Join(t.TempDir(), "s")
	inEachLanguage(t, func(t *testing.T, language string) {
		for range 2 {
			b := twin(t, "table", language, "--plaintext", "--listen", socket).Start(t)
			b.WaitLog(t, "listening")
			harness.Check(t, validate(t.Context(), dial(t, socket), "allow", "{}"))
			b.Kill()
		}
	})
}

func TestAValidatorAndAMutatorTakeUnderThirtyLines(t *testing.T) {
	sources := map[string]string{"go": "short/main.go", "python": "testdata/short.py", "node": "testdata/short.ts"}
	cases := harness.WriteFile(t, t.TempDir()+"/cases.yaml", `
name: denies
manifest: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {hostNetwork: true}}
outcome: Denied
---
name: labels
manifest: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {}}
result: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {example.com/admitted: "yes"}}, spec: {}}
`)
	inEachLanguage(t, func(t *testing.T, language string) {
		source := read(t, sources[language])
		if lines := strings.Count(source, "\n"); lines >= 30 {
			t.Errorf("it takes %d lines", lines)
		}
		if language == "go" {
			_, source, _ = strings.Cut(source, "\n") // The page leaves out the package's comment.
		}
		harness.WantText(t, read(t, harness.Path(t, "docs/writing-a-server.md")), source)
		b := harness.StartBackend(t, twin(t, "short", language, "--plaintext"))
		want(t, contract(t, b.Address, "--plaintext", "--cases", cases), 0, " 0 failed")
	})
}

func TestTheUnitTestsOfTheSDKsPass(t *testing.T) {
	want(t, python(t, "services/python/tests", "-m", "unittest").Run(t), 0, "\nOK")
	harness.Need(t, "the built Node SDK", harness.Path(t, "services/node/dist"))
	want(t, shell(harness.Path(t, "services/node"), "npm test").Run(t), 0, "fail 0")
}

func TestABackendThatIsNotReadyJudgesNothing(t *testing.T) {
	inEachLanguage(t, func(t *testing.T, language string) {
		file := filepath.Join(t.TempDir(), "ready")
		command := twin(t, "table", language, "--plaintext")
		command.Env = append(command.Env, "READY_FILE="+file)
		conn := dial(t, harness.StartBackend(t, command).Address)
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		watch, err := healthv1.NewHealthClient(conn).Watch(ctx, &healthv1.HealthCheckRequest{})
		harness.Check(t, err)
		wantNext := func(want healthv1.HealthCheckResponse_ServingStatus) {
			t.Helper()
			if health, err := watch.Recv(); health.GetStatus() != want {
				t.Fatalf("got %v, %v, want %v", health, err, want)
			}
		}
		wantNext(healthv1.HealthCheckResponse_NOT_SERVING)
		harness.WantText(t, fmt.Sprint(validate(ctx, conn, "allow", "{}")), "Unavailable", "not ready")
		harness.WriteFile(t, file, "")
		wantNext(healthv1.HealthCheckResponse_SERVING)
		harness.Check(t, validate(ctx, conn, "allow", "{}"))
	})
}
