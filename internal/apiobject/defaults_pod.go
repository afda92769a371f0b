package apiobject

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

var containerDefaults = []rule{
	pullPolicy("image", "imagePullPolicy"),
	fill(`{"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}`),
}

var podDefaults = rulesByType{
	reflect.TypeFor[corev1.PodSpec](): {
		fill(`{"restartPolicy": "Always", "terminationGracePeriodSeconds": 30, "dnsPolicy": "ClusterFirst",
			"securityContext": {}, "schedulerName": "default-scheduler"}`),
	},
	reflect.TypeFor[corev1.Container]():                containerDefaults,
	reflect.TypeFor[corev1.EphemeralContainerCommon](): containerDefaults,
	reflect.TypeFor[corev1.Probe](): {
		fill(`{"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}`),
	},
	reflect.TypeFor[corev1.ContainerPort]():       {fill(`{"protocol": "TCP"}`)},
	reflect.TypeFor[corev1.HTTPGetAction]():       {fill(`{"path": "/", "scheme": "HTTP"}`)},
	reflect.TypeFor[corev1.GRPCAction]():          {fill(`{"service": ""}`)},
	reflect.TypeFor[corev1.ObjectFieldSelector](): {fill(`{"apiVersion": "v1"}`)},
	reflect.TypeFor[corev1.FileKeySelector]():     {fill(`{"optional": false}`)},
	reflect.TypeFor[corev1.ResourceList]():        {roundUpToMilli},
}

// podSpecDefaults apply to a Pod, and not to a template.
var podSpecDefaults = []rule{
	fill(`{"enableServiceLinks": true}`), requestLimits, podLevelResources, exposeHostPorts,
}

// imageReference matches a valid image, and captures its tag and its digest.
var imageReference = regexp.MustCompile(`^(?:(?:[a-zA-Z0-9.-]+|\[[a-fA-F0-9:]+\])(?::\d+)?/)?` +
	`[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*(?::(\w[\w.-]{0,127}))?(?:@(\w+:[a-f0-9]{64,128}))?$`)

// pullPolicy returns the rule that always pulls an image with the tag latest, or with neither a tag nor a digest.
func pullPolicy(image, policy string) rule {
	return func(value *jsondoc.Value) *jsondoc.Value {
		if value.Get(policy) != nil {
			return value
		}
		parts := imageReference.FindStringSubmatch(value.Get(image).Text())
		if parts != nil && (parts[1] == "latest" || parts[1] == "" && parts[2] == "") {
			return value.Set(jsondoc.NewString(string(corev1.PullAlways)), policy)
		}
		return value.Set(jsondoc.NewString(string(corev1.PullIfNotPresent)), policy)
	}
}

// mapContainers applies a rule to the containers of a Pod's spec, and then to its init containers.
func mapContainers(spec *jsondoc.Value, apply rule) *jsondoc.Value {
	return spec.MapItems(jsondoc.Pointer{"containers"}, apply).MapItems(jsondoc.Pointer{"initContainers"}, apply)
}

// requestLimits has each container request the limits for which it names no request.
func requestLimits(spec *jsondoc.Value) *jsondoc.Value {
	return mapContainers(spec, func(container *jsondoc.Value) *jsondoc.Value {
		return setDefault(container, container.Get("resources", "limits"), "resources", "requests")
	})
}

// podLevelResources completes the resources that a Pod declares as a whole, from those of its containers.
func podLevelResources(spec *jsondoc.Value) *jsondoc.Value {
	resources := spec.Get("resources")
	if resources.Len() == 0 {
		return spec
	}
	limits := containerTotals(spec, "limits")
	maps.DeleteFunc(limits, func(name string, _ resource.Quantity) bool {
		return !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) || resources.Get("requests", name) != nil
	})
	if len(limits) > 0 {
		resources = setDefault(resources, jsondoc.Format("%s", limits), "limits")
	}
	if resources.Get("limits") != nil {
		requests := containerTotals(spec, "requests")
		maps.DeleteFunc(requests, func(name string, _ resource.Quantity) bool {
			return !slices.Contains(computeResources, name)
		})
		resources = setDefault(resources, jsondoc.Format("%s", requests).WithDefaults(resources.Get("limits")),
			"requests")
	}
	return spec.Set(resources, "resources")
}

// computeResources are those that decide a Pod's QoS class.
var computeResources = []string{"cpu", "memory"}

// exposeHostPorts makes each container port a host port, if the Pod is on the host's network.
func exposeHostPorts(spec *jsondoc.Value) *jsondoc.Value {
	if !spec.Get("hostNetwork").IsTrue() {
		return spec
	}
	return mapContainers(spec, func(container *jsondoc.Value) *jsondoc.Value {
		return container.MapItems(jsondoc.Pointer{"ports"}, func(port *jsondoc.Value) *jsondoc.Value {
			if string(port.Get("containerPort").Bytes()) == "0" { // The apiserver leaves out a hostPort of zero.
				return port
			}
			return setDefault(port, port.Get("containerPort"), "hostPort")
		})
	})
}
