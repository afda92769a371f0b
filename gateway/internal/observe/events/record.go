// Package events leaves a Kubernetes Event for each refusal, and for each write that failed open.
//
// It does not use client-go's recorder. That has one queue for all, which a single user can fill. It also drops an
// Event's annotations when it combines similar ones, loses the counts of what it filters, and cannot be flushed.
package events

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

const (
	// Component is the source of the gateway's Events.
	Component = "admitgate"
	// annotation holds an Event's Record as JSON.
	annotation = apis.Group + "/record"
	// reasonPrefix and a Result make an Event's reason.
	reasonPrefix = "Admission"
)

// The limits of a Record. Those of texts are in characters.
const (
	maxName    = 512
	maxMessage = 1024
	maxRules   = 16
	maxLabels  = 8
	maxCalls   = 64
)

// Result is what a backend did to a write.
type Result string

// The results.
const (
	Denied       Result = "Denied"
	FailedClosed Result = "FailedClosed"
	FailedOpen   Result = "FailedOpen"
)

// Write says who did what to which object.
type Write struct {
	User      string `json:"user"`
	Operation string `json:"operation"`
	// Resource is RESOURCE[.GROUP][/SUBRESOURCE], as in an exception.
	Resource string `json:"resource"`
	Kind     string `json:"kind"`
	// Namespace is empty for a cluster-scoped object.
	Namespace string `json:"namespace,omitempty"`
	// Name ends in "*" if the rest of it is generated. It is "*" alone if it is withheld.
	Name string `json:"name"`
}

// Owner is the controller of an object that was to be created.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

// Call identifies one of the reviews that a Record counts. See redact.Write for its fields.
type Call struct {
	Revision string `json:"revision,omitempty"`
	At       int64  `json:"at"`
}

// Record is what an Event says: one backend's result for a write, and how often that has been repeated.
// Other releases read it from stored Events, so its fields must keep their names and meanings.
type Record struct {
	Result Result `json:"result"`
	Write
	Owner Owner `json:"owner,omitzero"`

	Backend string   `json:"backend"`
	Route   string   `json:"route"`
	Rules   []string `json:"rules,omitempty"`
	// Message is that of the latest repeat.
	Message string `json:"message"`
	Help    string `json:"help,omitempty"`

	// RulesComplete is set if an exception that names the Rules waives the whole denial.
	RulesComplete bool `json:"rulesComplete,omitempty"`
	// PodTemplate is set if the backend judged the Pod that the object would make.
	PodTemplate bool `json:"podTemplate,omitempty"`
	// Labels are some of that Pod's, or of an object whose name is generated. An exception can select by them.
	Labels map[string]string `json:"labels,omitempty"`

	Count int32     `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Calls are the latest of the reviews that are counted.
	Calls []Call `json:"calls,omitempty"`
}

// Key is equal for the records that are repeats of each other.
type Key struct {
	result                Result
	write                 Write
	owner                 Owner
	backend, route, rules string
	podTemplate           bool
}

// Key leaves out the message, which may quote a generated name and so differ each time.
func (r *Record) Key() Key {
	return Key{r.Result, r.Write, r.Owner, r.Backend, r.Route, strings.Join(r.Rules, "\n"), r.PodTemplate}
}

// Add counts another record with the same Key. The texts of the later one stand.
func (r *Record) Add(other *Record) {
	sum := *r
	if !other.Last.Before(r.Last) {
		sum = *other
	}
	sum.First = r.First
	if other.First.Before(r.First) {
		sum.First = other.First
	}
	sum.Count = r.Count + other.Count
	sum.Calls = append(r.Calls, other.Calls...)
	*r = sum
}

// GroupResource returns the resource that was written, without its subresource.
func (w *Write) GroupResource() schema.GroupResource {
	group, resource, _ := apis.SplitResource(w.Resource)
	return schema.GroupResource{Group: group, Resource: resource}
}

// Object returns the object as kubectl names it, followed by any subresource, such as "pod/web/exec".
func (w *Write) Object() string {
	object := strings.ToLower(w.Kind) + "/" + w.Name
	if _, _, subresource := apis.SplitResource(w.Resource); subresource != "" {
		object += "/" + subresource
	}
	return object
}

var verbs = map[Result]string{Denied: "denied", FailedClosed: "failed closed on", FailedOpen: "failed open on"}

// sentence returns the Event's message, for those who read it with kubectl.
func (r *Record) sentence() string {
	text := fmt.Sprintf("%s %s %s %s by %s", r.Backend, verbs[r.Result], r.Operation, r.Object(), r.User)
	if len(r.Rules) > 0 {
		text += " (" + strings.Join(r.Rules, ", ") + ")"
	}
	return verdict.Policy{Help: r.Help}.WithHelp(text + ": " + r.Message)
}

// event returns the Event of a record. The apiserver wants the involved object to be in the Event's namespace.
func (r *Record) event(namespace, name string, involved corev1.ObjectReference) *corev1.Event {
	encoded, _ := json.Marshal(r) // A Record always encodes.
	involved.Namespace = namespace
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Annotations: map[string]string{annotation: string(encoded)},
		},
		InvolvedObject: involved, Type: corev1.EventTypeWarning, Reason: reasonPrefix + string(r.Result),
		Message: r.sentence(), Source: corev1.EventSource{Component: Component}, ReportingController: Component,
		Count: r.Count, FirstTimestamp: metav1.NewTime(r.First), LastTimestamp: metav1.NewTime(r.Last),
	}
}

// Read returns the record of an Event, or nil if it has none. Anyone who may create Events can have written it,
// so each text is made one clean line.
func Read(event *corev1.Event) *Record {
	r := &Record{}
	if json.Unmarshal([]byte(event.Annotations[annotation]), r) != nil || verbs[r.Result] == "" || r.Count < 1 {
		return nil
	}
	r.Rules = r.Rules[:min(len(r.Rules), maxRules)]
	r.Calls = r.Calls[max(0, len(r.Calls)-maxCalls):]
	texts := []*string{
		&r.User, &r.Operation, &r.Resource, &r.Kind, &r.Namespace, &r.Name, &r.Owner.APIVersion, &r.Owner.Kind,
		&r.Owner.Name, &r.Backend, &r.Route, &r.Help,
	}
	for i := range r.Rules {
		texts = append(texts, &r.Rules[i])
	}
	for _, text := range texts {
		*text = verdict.Line(*text, maxName)
	}
	r.Message = verdict.Line(r.Message, maxMessage)
	r.Labels = validLabels(r.Labels)
	return r
}
