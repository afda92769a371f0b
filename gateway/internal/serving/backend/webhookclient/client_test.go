package webhookclient

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func parsed(t *testing.T, data []byte) *jsondoc.Value {
	t.Helper()
	value, err := jsondoc.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestWebhookGetsWhatTheAPIServerSent(t *testing.T) {
	files, _ := filepath.Glob("../../../../../testdata/reviews/*.json")
	if len(files) == 0 {
		t.Fatal("no captured reviews")
	}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		r, err := review.Parse(data)
		if err != nil {
			t.Fatal(err)
		}
		sent := encodeReview(r.APIVersion, r.Prepare(review.ManagedFields|review.SecretData, nil))
		if diff := jsondoc.Diff(parsed(t, data), parsed(t, sent)); len(diff) > 0 {
			t.Errorf("%s: differs by %s", file, diff.Bytes())
		}
	}
}

func TestWebhookReplies(t *testing.T) {
	const mutator, validator = backendv1.Role_ROLE_MUTATOR, backendv1.Role_ROLE_VALIDATOR
	v1 := func(response string) string {
		return `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"u",` + response + `}}`
	}
	patch := func(text string) string { return `"patch":"` + base64.StdEncoding.EncodeToString([]byte(text)) + `"` }
	add, typed := patch(`[{"op":"add","path":"/a","value":9007199254740993}]`), `,"patchType":"JSONPatch"`
	for name, c := range map[string]struct {
		role          backendv1.Role
		version, body string
		code          int
		length        string
		want          string
	}{
		"allow": {role: validator, body: v1(`"allowed":true,"warnings":["w"]`), want: "allow [w] "},
		"patch": {
			role: mutator, body: v1(`"allowed":true,` + add + typed), want: `"value":9007199254740993`,
		},
		"bare denial": {role: validator, body: v1(`"Allowed":true`), want: "deny 400 "},
		"denial with details": {
			role: validator, body: v1(`"status":{"code":422,"message":"no","details":{"causes":[{"field":"f"}]}}`),
			want: "deny 422 no f",
		},
		"denial with a patch": {role: validator, body: v1(`"allowed":false,` + add), want: "deny 400"},
		"validator's patch": {
			role: validator, body: v1(`"allowed":true,` + add + typed), want: "illegal_reply: a validating webhook",
		},
		"no patchType": {
			role: mutator, body: v1(`"allowed":true,` + add), want: "illegal_reply: response.patch",
		},
		"patch does not apply": {
			role: mutator, body: v1(`"allowed":true,` + patch(`[{"op":"remove","path":"/hush"}]`) + typed),
			want: "illegal_reply: the patch does not apply",
		},
		"another uid": {
			role: validator, body: strings.Replace(v1(`"allowed":true`), `"u"`, `"hush"`, 1),
			want: "illegal_reply: response.uid",
		},
		"another version": {
			role: validator, body: strings.Replace(v1(`"allowed":true`), "/v1", "/v1beta1", 1),
			want: "illegal_reply: the reply is not",
		},
		"no response": {role: validator, body: `{}`, want: "illegal_reply: the reply has no response"},
		"not JSON":    {role: validator, body: `hush`, want: "illegal_reply: the reply is not"},
		"a mistyped denial": {
			role: validator, body: v1(`"allowed":false,"warnings":"careful","status":{"message":"no","code":"403"}`),
			want: "deny 400 no",
		},
		"a denial as text": {role: validator, body: v1(`"allowed":"false"`), want: "deny 400"},
		"an allow as text": {role: validator, body: v1(`"allowed":"true"`), want: "illegal_reply"},
		"a mistyped allow": {
			role: validator, body: v1(`"allowed":true,"warnings":"careful"`), want: "illegal_reply",
		},
		"a denial with no uid": {
			role: validator, body: `{"response":{"allowed":false,"status":{"message":"no"}}}`, want: "deny 400 no",
		},
		"a denial that is cut": {
			role: validator, length: "999", body: `{"response":{"allowed":false,"status":{"mess`,
			want: "deny 400 denied",
		},
		"too large an allow": {
			role: validator, body: v1(`"allowed":true,"x":"` + strings.Repeat("x", maxResponseBytes+1000) + `"`),
			want: "illegal_reply: the response is larger",
		},
		"too many causes": {
			role: validator, body: v1(`"status":{"message":"no","details":{"causes":[` + strings.Repeat("{},", 30000) +
				`{}]}}`), want: "deny 400 no",
		},
		"HTTP error": {role: validator, code: 500, body: "hush", want: "error: HTTP status 500: hush"},
		"redirect":   {role: validator, code: 307, want: "redirects too often"},
		"v1beta1 is unchecked": {
			role: mutator, version: "v1beta1", body: `{"response":{"allowed":true,` + add + `}}`, want: `"path":"/a"`,
		},
		"v1beta1 without patch": {
			role: validator, version: "v1beta1", body: `{"response":{"allowed":true,` + add + `}}`, want: "allow [] ;",
		},
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent, _ := io.ReadAll(r.Body)
			timeout, _ := time.ParseDuration(r.URL.Query().Get("timeout"))
			if r.URL.Path != "/hook" || timeout <= 0 || timeout%time.Second != 0 ||
				strings.Contains(string(sent), "v1beta1") != (c.version != "") {
				t.Errorf("%s: got %s %s", name, r.URL, sent)
			}
			if parent := r.Header.Get("Traceparent"); !strings.HasPrefix(parent, "00-ab00") {
				t.Errorf("%s: traceparent is %q", name, parent)
			}
			w.Header().Set("Location", r.URL.String())
			if c.length != "" {
				w.Header().Set("Content-Length", c.length)
			}
			w.WriteHeader(max(c.code, http.StatusOK))
			_, _ = io.WriteString(w, c.body)
		}))
		client := Dial(&apis.Webhook{
			URL: server.URL + "/hook", AdmissionReviewVersions: strings.Fields(c.version),
		},
			trusting(server), replyroom.New())
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{0xab}, SpanID: trace.SpanID{1}})
		ctx, cancel := context.WithTimeout(trace.ContextWithSpanContext(t.Context(), span), time.Minute)
		reply, failure := client.Client(nil).Call(ctx, c.role, &backendv1.Request{Uid: "u", Object: []byte(`{}`)})
		cancel()
		client.Close()
		server.Close()

		got := fmt.Sprintf("allow %v %s;", reply.Verdict.GetWarnings(), reply.Patch)
		if deny := reply.Verdict.GetDeny(); deny != nil {
			got = fmt.Sprintf("deny %d %s", deny.GetCode(), deny.GetMessage())
			for _, cause := range deny.GetDetails().GetCauses() {
				got += " " + cause.GetField()
			}
		} else if failure != nil {
			got = failure.ForRequester()
		}
		if !strings.Contains(got, c.want) || failure != nil && strings.Contains(failure.Error(), "hush") {
			t.Errorf("%s: got %q, want %q, and none of the webhook's words in %v", name, got, c.want, failure)
		}
	}
}

// trusting trusts a test server, whose certificate is for 127.0.0.1 and not for localhost.
func trusting(server *httptest.Server) func(string) *tls.Config {
	return func(host string) *tls.Config {
		config := server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		config.ServerName = host
		return config
	}
}

func TestADenialArrivesAfterARedirectOrAPause(t *testing.T) {
	var turnedAway atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to := map[string]string{
			"/moved": "/deny", "/plain": "http://" + r.Host + "/deny",
			"/stranger": "https://" + strings.Replace(r.Host, "127.0.0.1", "localhost", 1) + "/deny",
		}
		switch sent, _ := io.ReadAll(r.Body); {
		case to[r.URL.Path] != "":
			http.Redirect(w, r, to[r.URL.Path], http.StatusTemporaryRedirect)
		case r.URL.Path == "/busy" && !turnedAway.Swap(true), r.URL.Path == "/late":
			w.Header().Set("Retry-After", map[string]string{"/busy": "1", "/late": "3600"}[r.URL.Path])
			w.WriteHeader(http.StatusTooManyRequests)
		case len(sent) > 0:
			_, _ = io.WriteString(w, `{"response":{"allowed":false,"status":{"message":"no"}}}`)
		}
	}))
	defer server.Close()
	for path, want := range map[string]string{
		"/moved": `"no"`, "/busy": `"no"`, "/late": "HTTP status 429", "/plain": "away from HTTPS",
		"/stranger": "not trusted",
	} {
		connection := Dial(&apis.Webhook{URL: server.URL + path}, trusting(server), replyroom.New())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		reply, failure := connection.Client(nil).Call(ctx, backendv1.Role_ROLE_VALIDATOR, &backendv1.Request{Uid: "u"})
		cancel()
		connection.Close()
		if got := fmt.Sprintf("%q %v", reply.Verdict.GetDeny().GetMessage(), failure); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

// applyNatively is the apiserver's way, which recovers from the library's panics too.
func applyNatively(object, patch []byte) (patched []byte, ok bool) {
	defer func() { _ = recover() }()
	decoded, err := jsonpatch.DecodePatch(patch)
	if err == nil {
		patched, err = decoded.Apply(object)
	}
	return patched, err == nil
}

func TestPatchesApplyAsInTheAPIServer(t *testing.T) {
	harness.Computes(t)
	object := []byte(`{"a":{"x":1,"n":null,"k/~":"s"},"l":[{"x":1},{"x":2},{"x":3}],"e":[]}`)
	paths := strings.Fields(`/a /a/x /a/n /a/gone /a/k~1~0 /a/b~c /a/-1 /gone/x /a/x/y /l /l/0 /l/-1 /l/-3 /l/-4 ` +
		`/l/-5 /l/3 /l/- /l/01 /l/-1/x /l/-2/gone /e/-1 /e/0`)
	ops, values := strings.Fields("add add replace replace remove move copy test"), []any{
		nil, 1, "s", map[string]int{"x": 1},
	}
	random, lax := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		operations := make([]map[string]any, 1+random.IntN(3))
		for i := range operations {
			operations[i] = map[string]any{
				"op": ops[random.IntN(len(ops))], "path": paths[random.IntN(len(paths))],
				"from": paths[random.IntN(len(paths))],
			}
			if n := random.IntN(len(values) + 1); n < len(values) {
				operations[i]["value"] = values[n]
			}
		}
		patch, _ := json.Marshal(operations)
		want, ok := applyNatively(object, patch)
		strict, err := strictPatch(object, patch)
		if (err == nil) != ok {
			t.Fatalf("%s: got %v, but the apiserver gives %s", patch, err, want)
		}
		if !ok {
			continue
		}
		decoded, _ := jsondoc.ParsePatch(strict)
		if got, err := parsed(t, object).Apply(decoded); err != nil || !jsondoc.Equal(got, parsed(t, want)) {
			t.Fatalf("%s: got %s, %v, want %s", patch, got.Bytes(), err, want)
		}
		if string(strict) != string(patch) {
			lax++
		}
	}
	if lax < 100 {
		t.Errorf("only %d patches needed translating", lax)
	}
}

func TestLaxPatchCannotFillMemory(t *testing.T) {
	patch := `[{"op":"replace","path":"/b","value":["0123456789"]}` +
		strings.Repeat(`,{"op":"copy","from":"/b","path":"/b/-1"}`, 60) + "]"
	if _, err := strictPatch([]byte(`{}`), []byte(patch)); err == nil {
		t.Error("sixty doublings were applied")
	}
}

func TestALaxPatchThatWouldTakeLongIsRefused(t *testing.T) {
	object := `{"l":[0` + strings.Repeat(",0", 500_000) + `]}`
	patch := `[{"op":"replace","path":"/absent","value":1}` +
		strings.Repeat(`,{"op":"remove","path":"/l/-1"}`, 2000) + "]"
	if _, err := strictPatch([]byte(object), []byte(patch)); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v", err)
	}
}

func TestAWebhookIsSoughtOnlyWhileThereIsDoubt(t *testing.T) {
	var code, posts atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		posts.Add(1)
		w.WriteHeader(int(code.Load()))
	}))
	defer server.Close()
	connection := Dial(&apis.Webhook{URL: server.URL}, trusting(server), replyroom.New())
	defer connection.Close()
	client := connection.Client(nil)
	describe := func(answer int, missing bool, wantPosts int64) {
		t.Helper()
		code.Store(int64(answer))
		if _, err := client.Describe(t.Context()); errors.Is(err, backend.ErrNoWebhook) != missing ||
			posts.Load() != wantPosts {
			t.Errorf("%d: got %v after %d posts", answer, err, posts.Load())
		}
	}
	describe(http.StatusNotFound, true, 1)
	describe(http.StatusBadRequest, false, 2)
	describe(http.StatusServiceUnavailable, false, 2)
	if _, failure := client.Call(t.Context(), backendv1.Role_ROLE_VALIDATOR, &backendv1.Request{}); failure == nil {
		t.Error("a 503 is no failure")
	}
	describe(http.StatusServiceUnavailable, true, 4)
}
