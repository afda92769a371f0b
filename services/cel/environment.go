package cel

import (
	"slices"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/decls"
	"k8s.io/apimachinery/pkg/util/version"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/admitgate/admitgate/services/cel/internal/complexity"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/cel/internal/patch"
	"github.com/admitgate/admitgate/services/cel/internal/pod"
	"github.com/admitgate/admitgate/services/cel/internal/vars"
	"github.com/admitgate/admitgate/services/cel/internal/withheld"
)

const (
	variablesTypeName = "kubernetes.variables"
	lookupsTypeName   = "admitgate.lookups"
)

// language is what all policies of a dialect share. It never changes, and takes far more memory than a policy.
type language struct {
	env             *celgo.Env
	functions       map[string]*decls.FunctionDecl
	implementations meter.Implementations
	// dialect is "" or nativeDialect.
	dialect string
}

var (
	defaultLanguage = sync.OnceValues(func() (*language, error) { return newLanguage("") })
	nativeLanguage  = sync.OnceValues(func() (*language, error) { return newLanguage(nativeDialect) })
)

func languageOf(dialect string) (*language, error) {
	if isNative(dialect) {
		return nativeLanguage()
	}
	return defaultLanguage()
}

func newLanguage(dialect string) (*language, error) {
	env, err := newEnv(dialect)
	if err != nil {
		return nil, err
	}
	l := &language{
		env: env, functions: env.Functions(), implementations: meter.Implementations{}, dialect: dialect,
	}
	for _, function := range l.functions {
		bindings, err := function.Bindings()
		if err != nil {
			return nil, err
		}
		for _, binding := range bindings {
			l.implementations[binding.Operator] = binding
		}
	}
	if dialect == nativeDialect {
		l.implementations[rangeOverload] = lenientRange(l.implementations[rangeOverload])
	}
	return l, nil
}

// newEnv has Kubernetes' libraries and cost limit, cel's own functions, and the names that input resolves.
func newEnv(dialect string) (*celgo.Env, error) {
	request := plugincel.BuildRequestType()
	variables := apiservercel.NewObjectType(variablesTypeName, map[string]*apiservercel.DeclField{})
	lookups := apiservercel.NewObjectType(lookupsTypeName, map[string]*apiservercel.DeclField{})
	declared := []*apiservercel.DeclType{request, variables, lookups}
	namespace := celgo.DynType
	if dialect == nativeDialect {
		// The items of a list must have one type, so some expressions compile only with this one.
		typed := plugincel.BuildNamespaceType()
		declared = append(declared, typed)
		namespace = typed.CelType()
	}
	set, err := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).
		Extend(environment.VersionedOptions{
			IntroducedVersion: version.MajorMinor(1, 0),
			EnvOptions: []celgo.EnvOption{
				celgo.Variable(vars.Object, celgo.DynType),
				celgo.Variable(vars.OldObject, celgo.DynType),
				celgo.Variable(vars.Namespace, namespace),
				celgo.Variable(vars.Params, celgo.DynType),
				celgo.Variable(vars.Parent, celgo.DynType),
				celgo.Variable(vars.Request, request.CelType()),
				celgo.Variable(vars.Variables, variables.CelType()),
				celgo.Variable(vars.Lookups, lookups.CelType()),
				celgo.Variable(vars.Authorizer, library.AuthorizerType),
				celgo.Variable(vars.RequestResource, library.ResourceCheckType),
			},
			DeclTypes: declared,
		})
	if err != nil {
		return nil, err
	}
	// This one has every library, where the other holds back the newest for a rollback.
	env, err := set.Env(environment.StoredExpressions)
	if err != nil {
		return nil, err
	}
	return env.Extend(slices.Concat(pod.Library(), patch.Library(env), []celgo.EnvOption{
		celgo.CustomTypeAdapter(withheld.Adapter{Adapter: env.CELTypeAdapter()}), complexity.BoundCopyingMacros(env),
	})...)
}
