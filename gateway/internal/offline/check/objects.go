package check

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// remember notes an object as it will be once all is applied.
func (in *input) remember(r *review.Review) {
	if r.Object == nil || r.Request.GetSubResource() != "" {
		return
	}
	in.objects[keyOf(r.Request)] = r.Object
	in.publish(r.Request, r.Object)
	list := apiobject.Query{Resource: resourceOf(r.Request)}
	if !slices.Contains(apiobject.PluginResources, list.Resource) {
		return
	}
	if rules.Namespaced(r.Request) {
		list.Namespace = r.Request.GetNamespace()
	}
	if in.pluginObjects[list] == nil {
		in.pluginObjects[list] = map[string]*jsondoc.Value{}
	}
	// A class of the input is newer than those of the cluster.
	in.pluginObjects[list][r.Request.GetName()] = apiobject.Identify(r.Object).Detach()
}

// publish lets look-ups see an object of a request's resource, as if it were stored.
func (in *input) publish(request *backendv1.Request, object *jsondoc.Value) {
	if in.Inventory != nil && object.Get("metadata", "name").Text() != "" {
		in.Inventory.Put(resourceOf(request).GroupResource(), apiobject.Identify(object))
	}
}

// rewind lets look-ups see a review's object as it was before the review, until undo is called.
func (in *input) rewind(r *review.Review) (undo func()) {
	if in.Inventory == nil || r.Request.GetSubResource() != "" {
		return func() {}
	}
	return in.Inventory.Rewind(resourceOf(r.Request).GroupResource(), cmp.Or(r.Object, r.OldObject), r.OldObject)
}

// forget drops the objects of the last case.
func (in *input) forget() {
	clear(in.objects)
	clear(in.pluginObjects)
	if in.Inventory != nil {
		in.Inventory.Clear()
	}
}

// Objects implements call.Cluster. An object of the input takes the place of a stored one with its name.
func (in *input) Objects(ctx context.Context, query apiobject.Query) ([]*jsondoc.Value, error) {
	own := in.pluginObjects[apiobject.Query{Resource: query.Resource, Namespace: query.Namespace}]
	if object := own[query.Name]; object != nil && query.Name != "" {
		return []*jsondoc.Value{object.Detach()}, nil
	}
	stored, err := in.stored.Objects(ctx, query)
	if err != nil {
		in.unreadable.Store(query.Resource.GroupResource().String(), true)
	}
	byName := map[string]*jsondoc.Value{}
	for _, object := range stored {
		byName[object.Get("metadata", "name").Text()] = object
	}
	if query.Name == "" {
		maps.Copy(byName, own)
	}
	var objects []*jsondoc.Value
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		objects = append(objects, byName[name].Detach())
	}
	return objects, nil
}

// lookup is Objects for the admission plug-ins.
func (in *input) lookup(ctx context.Context) apiobject.Lookup {
	return func(query apiobject.Query) []*jsondoc.Value {
		objects, _ := in.Objects(ctx, query) // noteUnreadable reports what the cluster did not give.
		return objects
	}
}

// noteUnreadable names the resources that the cluster did not give.
func (in *input) noteUnreadable() {
	var resources []string
	for resource := range in.unreadable.Range {
		resources = append(resources, resource.(string))
	}
	slices.Sort(resources)
	for _, resource := range resources {
		in.Gap("The cluster's " + resource + " could not be listed, so the defaults that they give are missing.")
	}
}
