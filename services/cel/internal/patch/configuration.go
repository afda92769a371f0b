package patch

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/google/cel-go/common/types/ref"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"
	nativepatch "k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	mergeschema "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// NoSchema ends the error for an ApplyConfiguration that writes more than the metadata of a custom resource.
// Without a schema, a merge would silently replace each list.
const NoSchema = "so an ApplyConfiguration can write only its metadata: use patchType JSONPatch"

// metadataKind stands in for a kind without a schema. Every kind has the same metadata.
var metadataKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")

// IsBuiltinGroup reports whether there are schemas for the kinds of an API group.
func IsBuiltinGroup(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group)
}

// LoadSchemas reads the schemas of the built-in kinds, which takes too long to leave to the first call.
func LoadSchemas() error {
	_, err := schemas()
	return err
}

// applyConfiguration merges an Object into an object, as the apiserver does.
func applyConfiguration(object *jsondoc.Value, result ref.Val) (*jsondoc.Value, error) {
	if s, ok := result.(*structValue); !ok || s.typeName != objectTypeName {
		return nil, fmt.Errorf("gave the type %s, not %s", result.Type().TypeName(), objectTypeName)
	}
	converted, err := toJSON(result, objectTypeName)
	if err != nil {
		return nil, err
	}
	configuration := withoutType(converted.(map[string]any))
	if len(configuration) == 0 {
		return object, nil
	}
	types, err := schemas()
	if err != nil {
		return nil, err
	}
	kind := schema.FromAPIVersionAndKind(object.Get("apiVersion").Text(), object.Get("kind").Text())
	if _, err := types.strict.ObjectToTyped(typedAs(kind, nil)); err != nil {
		if _, hasMetadata := configuration["metadata"]; !hasMetadata || len(configuration) > 1 {
			return nil, fmt.Errorf("there is no schema for %s, %s", kind.GroupKind(), NoSchema)
		}
		kind = metadataKind
	}
	if _, err := types.strict.ObjectToTyped(typedAs(kind, configuration)); err != nil {
		return nil, fmt.Errorf("the ApplyConfiguration does not fit the schema: %w", err)
	}
	before := namedPart(object, configuration)
	after, err := merge(types, kind, before, configuration)
	if err != nil {
		return nil, err
	}
	return jsondoc.Rebase(object, before, withoutNewEmptyLists(before, after)), nil
}

// withoutNewEmptyLists drops the empty lists that a merge has added, as a loop over an absent list gives one.
// The apiserver would drop them too, so an object that needs nothing would count as patched on each write.
func withoutNewEmptyLists(before, after *jsondoc.Value) *jsondoc.Value {
	return after.MapMembers(func(name string, member *jsondoc.Value) *jsondoc.Value {
		if member.Kind() == jsondoc.Array && member.Len() == 0 {
			return before.Get(name)
		}
		return withoutNewEmptyLists(before.Get(name), member)
	})
}

// namedPart returns what a configuration names of a value. The rest is not merged, since in a view the items of
// other lists may lack their keys.
func namedPart(whole *jsondoc.Value, configuration any) *jsondoc.Value {
	members, isMap := configuration.(map[string]any)
	if !isMap || whole.Kind() != jsondoc.Object {
		return whole
	}
	return whole.MapMembers(func(name string, member *jsondoc.Value) *jsondoc.Value {
		if inner, isNamed := members[name]; isNamed {
			return namedPart(member, inner)
		}
		return nil
	})
}

func merge(
	types *converter, kind schema.GroupVersionKind, object *jsondoc.Value, configuration map[string]any,
) (*jsondoc.Value, error) {
	var live map[string]any
	if err := utiljson.Unmarshal(object.Bytes(), &live); err != nil {
		return nil, err
	}
	merged, err := nativepatch.ApplyStructuredMergeDiff(types, typedAs(kind, live), typedAs(kind, configuration))
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(withoutType(merged.(*unstructured.Unstructured).Object))
	if err != nil {
		return nil, err
	}
	return jsondoc.Parse(text)
}

// typedAs returns an object of a kind with these fields, which it leaves as they are.
func typedAs(kind schema.GroupVersionKind, fields map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: maps.Clone(fields)}
	object.SetGroupVersionKind(kind)
	return object
}

func withoutType(fields map[string]any) map[string]any {
	delete(fields, "apiVersion")
	delete(fields, "kind")
	return fields
}

// converter is client-go's for the built-in kinds, but keeps the fields that it does not know: the cluster may be
// newer.
type converter struct {
	strict managedfields.TypeConverter
	open   *mergeschema.Schema
}

var schemas = sync.OnceValues(func() (*converter, error) {
	strict := applyconfigurations.NewTypeConverter(scheme.Scheme)
	sample, err := strict.ObjectToTyped(typedAs(metadataKind, nil))
	if err != nil {
		return nil, err
	}
	open := &mergeschema.Schema{}
	for _, definition := range sample.Schema().Types {
		if closed := definition.Map; closed != nil && closed.ElementType == (mergeschema.TypeRef{}) {
			definition.Map = &mergeschema.Map{
				Fields: closed.Fields, Unions: closed.Unions, ElementRelationship: closed.ElementRelationship,
				ElementType: mergeschema.TypeRef{NamedType: new("__untyped_atomic_")},
			}
		}
		open.Types = append(open.Types, definition)
	}
	return &converter{strict, open}, nil
})

func (c *converter) ObjectToTyped(
	object runtime.Object, options ...typed.ValidationOptions,
) (*typed.TypedValue, error) {
	empty, err := c.strict.ObjectToTyped(typedAs(object.GetObjectKind().GroupVersionKind(), nil))
	if err != nil {
		return nil, err
	}
	content := value.NewValueInterface(object.(*unstructured.Unstructured).Object)
	return typed.AsTyped(content, c.open, empty.TypeRef(), options...)
}

func (c *converter) TypedToObject(merged *typed.TypedValue) (runtime.Object, error) {
	return c.strict.TypedToObject(merged)
}
