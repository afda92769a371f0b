package cel

import (
	"context"
	"fmt"
	"slices"
	"time"

	celgo "github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/util/version"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/admitgate/admitgate/services/sdk"
)

// newEnvironment returns Kubernetes' libraries and cost limit, with the variables of input.
func newEnvironment() (*celgo.Env, error) {
	request := plugincel.BuildRequestType()
	set, err := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).Extend(environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 0),
		EnvOptions: []celgo.EnvOption{
			celgo.Variable(plugincel.ObjectVarName, celgo.DynType),
			celgo.Variable(plugincel.OldObjectVarName, celgo.DynType),
			celgo.Variable(plugincel.NamespaceVarName, celgo.DynType),
			celgo.Variable(parentVarName, celgo.DynType),
			celgo.Variable(plugincel.RequestVarName, request.CelType()),
		},
		DeclTypes: []*apiservercel.DeclType{request},
	})
	if err != nil {
		return nil, err
	}
	// This one has every library, where the other holds back the newest for a rollback.
	env, err := set.Env(environment.StoredExpressions)
	if err != nil {
		return nil, err
	}
	return env.Extend(celgo.CustomTypeAdapter(watchingAdapter{env.CELTypeAdapter()}))
}

type expression struct {
	program celgo.Program
	needs   []sdk.Include
}

func compile(env *celgo.Env, source string, want *celgo.Type) (*expression, error) {
	ast, issues := env.Compile(source)
	if err := issues.Err(); err != nil {
		return nil, err
	}
	if got := ast.OutputType(); !got.IsExactType(want) && !got.IsExactType(celgo.DynType) {
		return nil, fmt.Errorf("must give a %s, not the type %s", want, got)
	}
	program, err := env.Program(ast, append(linearLoops(ast), celgo.InterruptCheckFrequency(celconfig.CheckFrequency))...)
	if err != nil {
		return nil, err
	}
	e := &expression{program: program}
	for _, reference := range ast.NativeRep().ReferenceMap() {
		if include, ok := onDemand[reference.Name]; ok {
			e.needs = append(e.needs, include)
		}
	}
	slices.Sort(e.needs)
	return e, nil
}

// evaluate gives the expression half of the time that is left, so that a slow
// one cannot keep another's denial from arriving.
func evaluate[T bool | string](ctx context.Context, e *expression, in input) (result T, err error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	in.withheld.read = false
	value, _, err := e.program.ContextEval(ctx, in)
	if in.withheld.read && !isTooCostly(err) {
		return result, errWithheld
	}
	if err != nil {
		return result, err
	}
	result, ok := value.Value().(T)
	if !ok {
		return result, fmt.Errorf("gave the type %s, not %T", value.Type().TypeName(), result)
	}
	return result, nil
}
