// Package pod holds the CEL functions for the containers of a Pod and for their images.
package pod

import (
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// AllContainers is the name of the function that joins the ContainerLists of a Pod or of a Pod template.
const AllContainers = "allContainers"

// ContainerLists are the fields of a Pod's spec that hold containers, in the order in which they are joined.
var ContainerLists = []string{"containers", "initContainers", "ephemeralContainers"}

// Library returns the options that add the functions to an environment.
func Library() []celgo.EnvOption {
	return slices.Concat(imageFunctions(), []celgo.EnvOption{
		celgo.Function(AllContainers, celgo.Overload("all_containers", []*celgo.Type{celgo.DynType},
			celgo.ListType(celgo.DynType), celgo.UnaryBinding(allContainers))),
	})
}

// allContainers fails for anything but a Pod. An empty list for a Deployment would pass every rule.
func allContainers(pod ref.Val) ref.Val {
	spec := member(pod, "spec")
	var all []ref.Val
	for i, name := range ContainerLists {
		list, isList := member(spec, name).(traits.Lister)
		if !isList && i == 0 {
			return types.NewErr("%s needs a Pod or a Pod template, which has spec.containers", AllContainers)
		}
		if !isList {
			continue
		}
		for items := list.Iterator(); items.HasNext() == types.True; {
			all = append(all, items.Next())
		}
	}
	return types.NewRefValList(types.DefaultTypeAdapter, all)
}

// member returns that of a map, or nil.
func member(value ref.Val, name string) ref.Val {
	if members, isMap := value.(traits.Mapper); isMap {
		found, _ := members.Find(types.String(name))
		return found
	}
	return nil
}
