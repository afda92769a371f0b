package cel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/services/cel/internal/access"
	"github.com/admitgate/admitgate/services/cel/internal/celjson"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/cel/internal/vars"
	"github.com/admitgate/admitgate/services/lookup"
)

// lookedUpValueBytes is about what each value in a cached object takes, with its place in a list or a map.
const lookedUpValueBytes = 64

var errOwnReview = fmt.Errorf("%w: to ask the authorizer about an access review would start another, without end",
	lookup.ErrUnavailable)

// decodeLookedUp is the lookup.Decoder. The calls share its values, so a loop over a look-up decodes nothing.
func decodeLookedUp(object []byte) (ref.Val, int, error) {
	value := celjson.Decode(object)
	if types.IsError(value) {
		return nil, 0, errors.New("an object holds a number that CEL cannot take")
	}
	size := meter.Measure(value)
	return value, size.Values*lookedUpValueBytes + size.TextBytes, nil
}

// checkCluster returns why the policy's look-ups or its authorizer would fail. It starts all the caches at once.
func (p *policy) checkCluster(ctx context.Context) error {
	var checks []func(context.Context) error
	for _, name := range slices.Sorted(maps.Keys(p.lookups)) {
		if watch := p.lookups[name].watch; watch != nil {
			checks = append(checks, watch.Check)
		}
	}
	if p.usage.Uses(vars.Authorizer) {
		checks = append(checks, p.resources.cluster.CheckAuthorizer)
	}
	problems := make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { problems[i] = check(ctx) })
	}
	running.Wait()
	return errors.Join(problems...)
}

// clusterInput is the part of an input that reads the cluster. A read that fails is fatal to the expression:
// otherwise `!authorizer.path('/').check('get').allowed()` would hold whenever the apiserver cannot be asked.
type clusterInput struct {
	in         *input
	cluster    *lookup.Cluster[ref.Val]
	lookups    map[string]*declaredLookup
	authorizer *access.Authorizer
	// expired is the context of a wait for a first list that has run out, or nil. Later reads use it and so do not
	// wait, or a policy with many expressions would leave no time for its denial to arrive.
	expired context.Context
}

func newClusterInput(in *input, cluster *lookup.Cluster[ref.Val], lookups map[string]*declaredLookup) *clusterInput {
	c := &clusterInput{in: in, cluster: cluster, lookups: lookups}
	c.authorizer = access.New(in.request, c.review)
	return c
}

func (c *clusterInput) review(
	spec authorizationv1.SubjectAccessReviewSpec,
) (status authorizationv1.SubjectAccessReviewStatus, err error) {
	err = errOwnReview
	if c.in.request.Resource.Group != authorizationv1.GroupName {
		status, err = c.cluster.Authorize(c.in.meter.Context(), spec)
	}
	if err != nil {
		c.in.fatal = err
	}
	return status, err
}

// lookupValues is `lookups`. An expression can only select from it, which calls Find.
type lookupValues struct {
	traits.Mapper
	*clusterInput
}

// Find keeps the value among the input's computed ones, so that it counts against the request's memory.
func (v lookupValues) Find(key ref.Val) (ref.Val, bool) {
	name, _ := key.Value().(string)
	l := v.lookups[name]
	if l == nil {
		return nil, false
	}
	in := v.in
	earlier := in.computed[l.form().Path()]
	if earlier.value != nil {
		return earlier.value, true
	}
	value, err := v.read(l)
	if err != nil {
		in.fatal = err
		return types.WrapErr(err), true
	}
	bytes := 0
	if list, isList := value.(traits.Lister); isList {
		bytes = meter.ListBytes(int(list.Size().(types.Int)))
	}
	in.meter.Keep(bytes - earlier.bytes)
	in.computed[l.form().Path()] = computed{value: value, bytes: bytes}
	return value, true
}

func (c *clusterInput) read(l *declaredLookup) (ref.Val, error) {
	namespace := ""
	if l.Namespace == celparams.SameNamespace {
		if namespace = c.in.request.Namespace; namespace == "" {
			return nil, fmt.Errorf("the look-up %q is for the request's namespace, and the request has none", l.Name)
		}
	}
	ctx := cmp.Or(c.expired, c.in.meter.Context())
	objects, err := l.watch.Objects(ctx)
	if errors.Is(err, lookup.ErrNotListed) {
		c.expired = ctx
	}
	if err != nil {
		return nil, err
	}
	if l.IndexBy != "" {
		return &index{objects: objects, namespace: namespace, meter: &c.in.meter}, nil
	}
	var found []*lookup.Object[ref.Val]
	if namespace != "" {
		found = objects.InNamespace(namespace)
	} else {
		found = objects.All()
	}
	switch {
	case l.ObjectName == "":
		return listOf(found), nil
	case len(found) == 0:
		return types.NullValue, nil
	}
	return found[0].Value, nil
}

func listOf(objects []*lookup.Object[ref.Val]) ref.Val {
	items := make([]ref.Val, len(objects))
	for i, object := range objects {
		items[i] = object.Value
	}
	return types.NewRefValList(types.DefaultTypeAdapter, items)
}
