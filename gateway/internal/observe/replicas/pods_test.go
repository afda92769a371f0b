package replicas

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTheAPIsAddressComesFromThePodsArguments(t *testing.T) {
	for args, want := range map[string]string{
		"serve --listen=:8443":                             "127.0.0.1:9091 true",
		"serve --api-listen=":                              " true",
		"serve --api-listen= --api-listen 127.0.0.1:7000":  "127.0.0.1:7000 true",
		"serve --api-listen :7000 --api-listen=[::1]:7001": "[::1]:7001 true",
		"cel --listen=:9000":                               " false",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Args: []string{"proxy", "sidecar"}}, {Args: strings.Fields(args)},
		}}}
		address, isGateway := apiAddress(pod)
		if got := fmt.Sprint(address, " ", isGateway); got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}
