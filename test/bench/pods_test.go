//go:build linux

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

// podKind says how the Pods of a set-up relate to each other.
type podKind string

const (
	noPods podKind = ""
	// distinct Pods differ in something that each backend reads, so no answer can be reused.
	distinct podKind = "distinct"
	// repeated Pods are those of one Deployment, which differ only in the name and uid that the apiserver gives them.
	repeated podKind = "repeated"
)

// serial marks the places in a request that differ between distinct Pods. Repeated Pods are sent with it as it is.
const serial = "serial00"

var lastSerial atomic.Uint32

// withNewSerial returns a request that was never sent before. It only copies bytes, since the clients share their
// cores with what they measure.
func withNewSerial(body []byte) []byte {
	return bytes.ReplaceAll(body, []byte(serial), fmt.Appendf(nil, "%08x", lastSerial.Add(1)))
}

// podReview returns the captured review, with a serial in its Pod's application label and first image. The Pod is
// grown by environment variables to at least size bytes.
func (b *bench) podReview(size int) []byte {
	review := harness.Captured(b, "pod-create")
	var env bytes.Buffer
	for i, base := 0, len(b.objectOf(review)); base+env.Len() < size; i++ {
		fmt.Fprintf(&env, `{"name":"SETTING_%06d","value":"the value of setting %06[1]d"},`, i)
	}
	review = b.replace(review, `"app.kubernetes.io/name":"web"`, `"app.kubernetes.io/name":"web-`+serial+`"`)
	review = b.replace(review, "shop/web:", "shop/web-"+serial+":")
	return b.replace(review, `"env":[`, `"env":[`+env.String())
}

// withPairLabels gives a Pod, or a review's Pod, a serial in the one label that each pair's mutator reads and sets.
// If they all read one other label, any of them could write it, and the gateway would call them one by one.
func (b *bench) withPairLabels(body []byte, pairs int) []byte {
	members := `"labels":{`
	for _, key := range labels(pairs) {
		members += fmt.Sprintf("%q:%q,", key, serial)
	}
	return b.replace(body, `"labels":{`, members)
}

// replace changes the first occurrence of a text, which must have one.
func (b *bench) replace(body []byte, text, with string) []byte {
	if !bytes.Contains(body, []byte(text)) {
		b.Fatalf("the request lacks %s", text)
	}
	return bytes.Replace(body, []byte(text), []byte(with), 1)
}

func (b *bench) objectOf(review []byte) []byte {
	var decoded admissionv1.AdmissionReview
	harness.Check(b, json.Unmarshal(review, &decoded))
	return decoded.Request.Object.Raw
}

// pod returns the Pod of podReview as the ReplicaSet controller would send it. Its generateName has no serial, so
// that the check for reused answers shows whether the Pods differ in what the backends read.
func (b *bench) pod() []byte {
	var stored corev1.Pod
	harness.Check(b, json.Unmarshal(b.objectOf(b.podReview(0)), &stored))
	const replicaSet = "web-5d78c9869d"
	pod, err := json.Marshal(corev1.Pod{TypeMeta: stored.TypeMeta, Spec: stored.Spec, ObjectMeta: metav1.ObjectMeta{
		GenerateName: replicaSet + "-", Labels: stored.Labels, Annotations: stored.Annotations,
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet, UID: stored.UID, Controller: new(true),
		}},
	}})
	harness.Check(b, err)
	return pod
}
