// Package api serves the gateway's own API, over gRPC and HTTP/JSON.
package api

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/gateway/internal/observe/capture"
	"github.com/admitgate/admitgate/gateway/internal/observe/traffic"
	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// Explain shares its process with admission, and reading YAML takes many times the size of the input.
const (
	maxInputBytes = 16 << 20
	maxYAMLBytes  = 2 << 20
	maxDocuments  = 500
	maxExplains   = 4
)

// State is what a gateway serves at one moment.
type State struct {
	Backends, Shadows, Bindings []*backend.Backend
	// Held is why the latest Backends are not in force, or nil.
	Held error
}

// Options are what the API looks at.
type Options struct {
	// State returns nil until there are Backends.
	State      func() *State
	Dispatcher *dispatch.Dispatcher
	// Objects gives Explain the stored objects that decide a manifest's defaults.
	Objects    cluster.ObjectReader
	LastErrors *LastErrors
	Traffic    *traffic.Sampler
	// Agreement returns a shadow's tally, and otherwise nil.
	Agreement func(backend string) *gatewayv1.Agreement
	// ExemptNamespaces are those that the gateway's registration leaves out.
	ExemptNamespaces []string
	// Captures is nil if capture is off.
	Captures *capture.Ring
}

type service struct {
	gatewayv1.UnimplementedGatewayServiceServer
	Options
	explaining chan struct{}
	// instance tells this process's cursors from those of another.
	instance string
}

func (s *service) Explain(ctx context.Context, in *gatewayv1.ExplainRequest) (*gatewayv1.ExplainResponse, error) {
	state := s.State()
	if state == nil {
		return nil, status.Error(codes.Unavailable, dispatch.ErrNoRoutes.Error())
	}
	if text := jsontext.Value(in.GetManifest()); len(text) > maxYAMLBytes && (text.Kind() != '{' || !text.IsValid()) {
		return nil, status.Errorf(codes.InvalidArgument, "an input above %d MiB must be one JSON object",
			maxYAMLBytes>>20)
	}
	select {
	case s.explaining <- struct{}{}:
		defer func() { <-s.explaining }()
	default:
		return nil, status.Errorf(codes.ResourceExhausted, "%d explanations are in progress: try again", maxExplains)
	}
	documents, err := manifest.Read("manifest", strings.NewReader(in.GetManifest()))
	if err != nil {
		return nil, invalid(err)
	}
	if len(documents) > maxDocuments {
		return nil, status.Errorf(codes.InvalidArgument, "manifest: more than the limit of %d objects", maxDocuments)
	}
	user := &backendv1.UserInfo{Username: cmp.Or(in.GetUser(), check.DefaultUser), Groups: in.GetGroups()}
	if len(user.GetGroups()) == 0 {
		user.Groups = []string{check.DefaultGroup}
	}
	simulation := review.Simulation{User: user, Namespace: cmp.Or(in.GetNamespace(), check.DefaultNamespace)}
	deciding := slices.DeleteFunc(slices.Concat(state.Backends, state.Bindings), func(b *backend.Backend) bool {
		return b.Kind == backend.Offer
	})
	report, err := check.RunLive(ctx, s.Dispatcher, s.Objects, deciding, documents,
		check.Options{Simulation: simulation, Exempt: s.ExemptNamespaces})
	switch {
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case err != nil:
		return nil, invalid(err)
	}
	return report.Response(), nil
}

// yamlQuote matches where the YAML library goes on to quote its input, which may be a Secret.
var yamlQuote = regexp.MustCompile("(?s)(unknown anchor|cannot decode|cannot unmarshal|invalid map key|unsupported " +
	"map key|invalid Yaml document separator).*")

func invalid(err error) error {
	return status.Error(codes.InvalidArgument, verdict.Line(yamlQuote.ReplaceAllString(err.Error(), "$1"), 1024))
}
