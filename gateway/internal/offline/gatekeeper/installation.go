package gatekeeper

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/params/regoparams"
	"github.com/admitgate/admitgate/internal/rules"
)

const (
	configurationKind = "ValidatingWebhookConfiguration"
	// ignoreLabel exempts a namespace. Gatekeeper's labelWebhook keeps it off all but the configured namespaces.
	ignoreLabel  = "admission.gatekeeper.sh/ignore"
	labelWebhook = "check-ignore-label.gatekeeper.sh"

	// The processes from which a Config can exclude namespaces.
	webhookProcess, syncProcess = "webhook", "sync"
)

// defaultWebhook returns the webhook of Gatekeeper's own manifests, without its timeout and its ignoreLabel.
func defaultWebhook() registrationv1.ValidatingWebhook {
	return registrationv1.ValidatingWebhook{
		FailurePolicy: new(registrationv1.Ignore),
		NamespaceSelector: &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{notNamed("gatekeeper-system")},
		},
		Rules: []registrationv1.RuleWithOperations{importer.NewRule(rules.Any, rules.Any,
			[]registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			rules.Any, "pods/binding", "pods/ephemeralcontainers", "pods/eviction", "pods/resize", "services/status",
			"deployments/scale", "replicasets/scale", "replicationcontrollers/scale", "statefulsets/scale")},
	}
}

func notNamed(namespaces ...string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: namespaces,
	}
}

type configObject struct {
	header `json:",inline"`
	Spec   struct {
		Match []struct {
			Processes          []string         `json:"processes"`
			ExcludedNamespaces regoparams.Globs `json:"excludedNamespaces"`
		} `json:"match"`
		Sync struct {
			SyncOnly []syncedKind `json:"syncOnly"`
		} `json:"sync"`
		// These two change no decision.
		Validation json.RawMessage `json:"validation"`
		Readiness  json.RawMessage `json:"readiness"`
	} `json:"spec"`
}

type syncSetObject struct {
	header `json:",inline"`
	Spec   struct {
		GVKs []syncedKind `json:"gvks"`
	} `json:"spec"`
}

// installation is what the input says of how Gatekeeper runs.
type installation struct {
	webhook registrationv1.ValidatingWebhook
	// configuration is the name of the webhook's configuration, or "" if the webhook is the default one.
	configuration   string
	hasLabelWebhook bool
	// ignored are the input's Namespaces with the ignoreLabel.
	ignored []string
	// config is empty if the input has no Config.
	config configObject
	// synced are the kinds in the Config and the SyncSets.
	synced []syncedKind
}

func readInstallation(all importer.Objects) (*installation, error) {
	in := &installation{webhook: defaultWebhook()}
	for _, o := range all[schema.GroupKind{Group: registrationv1.GroupName, Kind: configurationKind}] {
		if err := in.readWebhook(o); err != nil {
			return nil, err
		}
	}
	for _, o := range all[schema.GroupKind{Kind: "Namespace"}] {
		if o.Labels().Has(ignoreLabel) {
			in.ignored = append(in.ignored, o.Name())
		}
	}
	for i, o := range all[schema.GroupKind{Group: configGroup, Kind: "Config"}] {
		if i > 0 {
			return nil, fmt.Errorf("%s: Gatekeeper has one Config, and this is a second", o.Source)
		}
		if err := importer.Decode(o.Document, &in.config); err != nil {
			return nil, err
		}
		excluded := slices.Concat(in.excludedFrom(webhookProcess), in.excludedFrom(syncProcess))
		if err := excluded.Validate(); err != nil {
			return nil, fmt.Errorf("%s: excludedNamespaces: %w", o.Source, err)
		}
		in.synced = in.config.Spec.Sync.SyncOnly
	}
	for _, o := range all[schema.GroupKind{Group: syncSetGroup, Kind: "SyncSet"}] {
		var set syncSetObject
		if err := importer.Decode(o.Document, &set); err != nil {
			return nil, err
		}
		in.synced = append(in.synced, set.Spec.GVKs...)
	}
	return in, nil
}

// readWebhook takes Gatekeeper's webhook from a configuration, if it has that.
func (in *installation) readWebhook(o importer.Object) error {
	var configuration registrationv1.ValidatingWebhookConfiguration
	if err := importer.Decode(o.Document, &configuration); err != nil {
		return err
	}
	index := func(name string) int {
		return slices.IndexFunc(configuration.Webhooks, func(w registrationv1.ValidatingWebhook) bool {
			return w.Name == name
		})
	}
	i := index(webhookPoint)
	if i < 0 {
		return nil
	}
	if in.configuration != "" {
		return fmt.Errorf("%s: the webhook %s is in the input twice", o.Source, webhookPoint)
	}
	for j, rule := range configuration.Webhooks[i].Rules {
		if _, err := rules.FromAPI(rule); err != nil {
			return fmt.Errorf("%s: webhooks[%d].rules[%d].%w", o.Source, i, j, err)
		}
	}
	in.webhook = configuration.Webhooks[i]
	in.configuration = o.Name()
	in.hasLabelWebhook = index(labelWebhook) >= 0
	return nil
}

// excludedFrom returns the globs of the namespaces that the Config excludes from a process.
func (in *installation) excludedFrom(process string) (globs regoparams.Globs) {
	for _, entry := range in.config.Spec.Match {
		if rules.Lists(entry.Processes, process) {
			globs = append(globs, entry.ExcludedNamespaces...)
		}
	}
	return globs
}

// backendSpec returns what each Backend takes from the webhook. It replaces the ignoreLabel by the names of the
// namespaces that have it. Once Gatekeeper is gone, anybody who can label a namespace could otherwise evade it.
func (in *installation) backendSpec() apis.Spec {
	w := &in.webhook
	namespaces := cmp.Or(w.NamespaceSelector.DeepCopy(), &metav1.LabelSelector{})
	namespaces.MatchExpressions = slices.DeleteFunc(namespaces.MatchExpressions, isIgnoreRequirement)
	if in.honoursIgnoreLabel() && len(in.ignored) > 0 {
		namespaces.MatchExpressions = append(namespaces.MatchExpressions, notNamed(in.ignored...))
	}
	spec := apis.Spec{
		FailurePolicy: *cmp.Or(w.FailurePolicy, new(registrationv1.Fail)), NamespaceSelector: namespaces,
		ObjectSelector: w.ObjectSelector, MatchConditions: w.MatchConditions,
	}
	if w.TimeoutSeconds != nil {
		spec.Timeout = fmt.Sprintf("%ds", *w.TimeoutSeconds)
	}
	return spec
}

func isIgnoreRequirement(r metav1.LabelSelectorRequirement) bool {
	return r.Key == ignoreLabel && r.Operator == metav1.LabelSelectorOpDoesNotExist
}

func (in *installation) honoursIgnoreLabel() bool {
	selector := in.webhook.NamespaceSelector
	return in.configuration == "" ||
		selector != nil && slices.ContainsFunc(selector.MatchExpressions, isIgnoreRequirement)
}

// results returns the notes that hold for every constraint. It also gives results for Gatekeeper's own webhooks, so
// that they do not become Backends beside the constraints.
func (in *installation) results() (results []*importer.Result) {
	addWebhook := func(name, note string) {
		source := strings.Join([]string{configurationKind, in.configuration, name}, "/")
		results = append(results, &importer.Result{Source: source, Notes: []string{"skipped: " + note}})
	}
	each := &importer.Result{Source: "Each imported constraint"}
	each.Note("it needs the bundled rego (chart: backends.rego.enabled), which checks its Rego: " +
		"run admitgate check --backends on the output")
	if in.configuration == "" {
		each.Note("Gatekeeper's %s is not in the input, so it has that one's defaults: CREATE and UPDATE, not in "+
			"gatekeeper-system, and failurePolicy Ignore, which ADMITS ALL while the gateway or rego is down",
			configurationKind)
	} else {
		addWebhook(webhookPoint, "each constraint's Backend has its rules, selectors, timeout and failure policy")
	}
	if in.hasLabelWebhook {
		addWebhook(labelWebhook, "no Backend goes by the label that it guards")
	}
	if in.config.Kind == "" {
		each.Note("Gatekeeper's Config is not in the input, so it also judges any namespace that the Config excludes")
	}
	if in.honoursIgnoreLabel() {
		each.Note("the label %s exempts no namespace, since nothing would guard it. The input's Namespaces "+
			"with that label (%d) are excluded by name", ignoreLabel, len(in.ignored))
	}
	return append(results, each)
}
