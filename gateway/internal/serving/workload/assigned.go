package workload

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
)

const (
	tokenVolumePrefix = "kube-api-access-"
	// modelledToken is the name of the token's volume in the Pod of a template.
	modelledToken = tokenVolumePrefix + apiobject.GeneratedSuffix
)

var (
	// assignedFields differ between the Pods that controllers make from equal templates.
	assignedFields = []jsondoc.Pointer{
		{"metadata", "name"}, {"metadata", "generateName"}, {"metadata", "ownerReferences"}, {"spec", "hostname"},
		{"metadata", "annotations", batchv1.JobCompletionIndexAnnotation},
		{"metadata", "annotations", batchv1.JobIndexFailureCountAnnotation},
	}
	assignedLabels = []string{
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, "pod-template-generation",
		appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation,
		batchv1.JobNameLabel, batchv1.ControllerUidLabel, "job-name", "controller-uid",
	}
	podVolumes = jsondoc.Pointer{"spec", "volumes"}
	nodeTerms  = jsondoc.Pointer{
		"spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms",
	}
)

// InPlaceOf returns the Pod of a template with the values that a controller and the apiserver have assigned to
// another Pod, such as its name and its node. The two are then equal if the other one comes from the same template.
func InPlaceOf(pod, other *jsondoc.Value) *jsondoc.Value {
	pod = withClaimsOf(pod, other) // This needs the Pod's own name.
	pod = withNodeOf(withTokenOf(withAccountOf(pod, other), other), other)
	take := func(path ...string) {
		if value := other.Get(path...); value != nil && pod.Get(path...) != nil {
			pod = pod.Set(value, path...)
		}
	}
	for _, path := range assignedFields {
		take(path...)
	}
	for _, label := range assignedLabels {
		take("metadata", "labels", label)
	}
	return withVolumeOrderOf(pod, other)
}

// withClaimsOf renames a StatefulSet's claims, which end in the name of the Pod.
func withClaimsOf(pod, other *jsondoc.Value) *jsondoc.Value {
	return pod.MapItems(podVolumes, func(volume *jsondoc.Value) *jsondoc.Value {
		prefix := volume.Get("name").Text() + "-"
		if volume.Get("persistentVolumeClaim", "claimName").Text() != prefix+nameOf(pod) {
			return volume
		}
		return volume.Set(jsondoc.NewString(prefix+nameOf(other)), "persistentVolumeClaim", "claimName")
	})
}

// withAccountOf removes the default ServiceAccount if the other Pod has none, as in a cluster without the plug-in
// ServiceAccount.
func withAccountOf(pod, other *jsondoc.Value) *jsondoc.Value {
	if other.Get("spec", "serviceAccountName") != nil || pod.Get("spec", "serviceAccountName").Text() != "default" {
		return pod
	}
	return pod.Set(nil, "spec", "serviceAccountName").Set(nil, "spec", "serviceAccount")
}

// withTokenOf renames the volume of the ServiceAccount's token, whose name is random. If the other Pod has no such
// volume, it removes the volume and its mounts.
func withTokenOf(pod, other *jsondoc.Value) *jsondoc.Value {
	var name *jsondoc.Value
	for _, volume := range other.Get(podVolumes...).Items() {
		if strings.HasPrefix(volume.Get("name").Text(), tokenVolumePrefix) {
			name = volume.Get("name")
			break
		}
	}
	for _, list := range []string{"containers", "initContainers"} {
		pod = pod.MapItems(jsondoc.Pointer{"spec", list}, func(container *jsondoc.Value) *jsondoc.Value {
			return withTokenNamed(container, jsondoc.Pointer{"volumeMounts"}, name)
		})
	}
	return withTokenNamed(pod, podVolumes, name)
}

// withTokenNamed renames the modelled token in a list of volumes or mounts, or removes it if name is nil.
func withTokenNamed(owner *jsondoc.Value, list jsondoc.Pointer, name *jsondoc.Value) *jsondoc.Value {
	isToken := func(item *jsondoc.Value) bool { return item.Get("name").Text() == modelledToken }
	if name != nil {
		return owner.MapItems(list, func(item *jsondoc.Value) *jsondoc.Value {
			if !isToken(item) {
				return item
			}
			return item.Set(name, "name")
		})
	}
	rest := slices.DeleteFunc(owner.Get(list...).Items(), isToken)
	if len(rest) == 0 { // The apiserver leaves out an empty list.
		return owner.With(list, nil)
	}
	return owner.Set(jsondoc.NewArray(rest...), list...)
}

// withNodeOf binds a DaemonSet's Pod to the other Pod's node.
func withNodeOf(pod, other *jsondoc.Value) *jsondoc.Value {
	node := other.Get(nodeTerms...).Get("0", "matchFields", "0", "values", "0")
	if node == nil {
		return pod
	}
	return pod.MapItems(nodeTerms, func(term *jsondoc.Value) *jsondoc.Value {
		return term.MapItems(jsondoc.Pointer{"matchFields"}, func(field *jsondoc.Value) *jsondoc.Value {
			if field.Get("values", "0").Text() != nodeName {
				return field
			}
			return field.Set(jsondoc.NewArray(node), "values")
		})
	})
}

// withVolumeOrderOf sorts the volumes as the other Pod has them. A StatefulSet's claims come in a random order.
func withVolumeOrderOf(pod, other *jsondoc.Value) *jsondoc.Value {
	own := pod.Get(podVolumes...).Items()
	if len(own) < 2 {
		return pod
	}
	positions := map[string]int{}
	for i, volume := range other.Get(podVolumes...).Items() {
		positions[volume.Get("name").Text()] = i
	}
	slices.SortStableFunc(own, func(a, b *jsondoc.Value) int {
		return cmp.Compare(positions[a.Get("name").Text()], positions[b.Get("name").Text()])
	})
	return pod.Set(jsondoc.NewArray(own...), podVolumes...)
}
