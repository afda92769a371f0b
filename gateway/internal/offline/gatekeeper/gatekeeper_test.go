package gatekeeper

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/params/regoparams"
)

const (
	anyRego = `rego: 'package p violation[{"msg": "a"}] { true }'`
	onPods  = `match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}`
)

func object(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}\n", apiVersion, kind, name, rest)
}

func templateWith(validation, target string) string {
	return object(templateGroup+"/v1", "ConstraintTemplate", "check", fmt.Sprintf(
		"spec: {crd: {spec: {names: {kind: Check}, validation: {%s}}}, targets: [{target: %s, %s}]}",
		validation, admissionTarget, target))
}

func constraintWith(spec string) string {
	return object(constraintGroup+"/v1beta1", "Check", "my.check", "spec: {"+spec+"}")
}

func simple(spec string) string { return templateWith("", anyRego) + constraintWith(spec) }

func withRego(code string) string {
	text, _ := json.Marshal(code)
	return templateWith("", "rego: "+string(text)) + constraintWith(onPods)
}

func config(spec string) string {
	return object(configGroup+"/v1alpha1", "Config", "config", "spec: {"+spec+"}")
}

func webhookWith(fields string) string {
	const common = "sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1'}"
	return object("admissionregistration.k8s.io/v1", configurationKind, "gk", fmt.Sprintf(
		"webhooks: [{name: %s, %s, %s}, {name: %s, %[2]s}]", webhookPoint, common, fields, labelWebhook))
}

const everything = `rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]`

func run(t *testing.T, input string) ([]*importer.Result, error) {
	t.Helper()
	documents, err := manifest.Read("in", strings.NewReader(input))
	harness.Check(t, err)
	return importer.Import(documents, importer.Options{}, Import)
}

// describe returns each result's source, spec, loss and notes.
func describe(t *testing.T, input string) string {
	t.Helper()
	results, err := run(t, input)
	if err != nil {
		return "error: " + err.Error()
	}
	var text strings.Builder
	for _, r := range results {
		fmt.Fprintln(&text, r.Source, strings.Join(r.Notes, "\n"))
		if r.Lost != nil {
			fmt.Fprintln(&text, "lost:", r.Lost)
		}
		if r.Backend != nil {
			spec, err := json.Marshal(r.Backend.Spec)
			harness.Check(t, err)
			fmt.Fprintf(&text, "backend %s %s\n", r.Backend.Name, strings.ReplaceAll(string(spec), `"`, ""))
		}
	}
	return text.String()
}

// expect takes texts that must be in the description of an input, or with ! in front must not.
func expect(t *testing.T, input string, wants ...string) {
	t.Helper()
	got := describe(t, input)
	for _, want := range wants {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(got, text) == absent {
			t.Errorf("%s\ngot:\n%s\nwant: %s", input, got, want)
		}
	}
}

func TestAConstraintBecomesABackend(t *testing.T) {
	const match = `scope: Namespaced, namespaces: ["a-*"], excludedNamespaces: [a-b], name: "*x", source: Original, ` +
		`labelSelector: {matchLabels: {l: m}}, namespaceSelector: {matchLabels: {p: q}}`
	expect(t, simple(`match: {kinds: [{apiGroups: [""], kinds: [Pod]}], `+match+`}`),
		"backend my-check-", "bundled:rego", "name:my.check,rego:package p", "mode:Enforce", "subresources:Exact",
		"failurePolicy:Ignore", "includeExempt:true", "include:[ManagedFields]", "ADMITS ALL",
		"namespaceSelector:{matchExpressions:[{key:kubernetes.io/metadata.name,operator:NotIn,"+
			"values:[gatekeeper-system]}]}",
		"match:{kinds:[{apiGroups:[],kinds:[Pod]}],scope:Namespaced,namespaces:[a-*],excludedNamespaces:[a-b],"+
			"labelSelector:{matchLabels:{l:m}},namespaceSelector:{matchLabels:{p:q}},name:*x}", "!inventory", "!lost")
}

func TestKindsBecomeRules(t *testing.T) {
	definition := object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "geese.example.com",
		"spec: {group: example.com, scope: Namespaced, names: {kind: Goose, plural: geese}}")
	const defaults = " CREATE,UPDATE"
	for _, c := range []struct{ kinds, more, want string }{
		{`{apiGroups: [""], kinds: [Pod]}`, "", "/pods,pods/ephemeralcontainers,pods/resize" + defaults},
		{`{apiGroups: [""], kinds: [Service, Node]}`, "", "/nodes,services,services/status" + defaults},
		{`{apiGroups: ["", apps, extensions], kinds: [Deployment]}`, "", "apps/deployments" + defaults},
		{`{apiGroups: [policy], kinds: [Eviction]}`, "", "/pods/eviction" + defaults},
		{`{apiGroups: [""], kinds: [Binding]}`, "", "/bindings,pods/binding" + defaults},
		{`{apiGroups: [autoscaling], kinds: [Scale]}`, "",
			"*/deployments/scale,replicasets/scale,replicationcontrollers/scale,statefulsets/scale" + defaults},
		{`{apiGroups: [example.com], kinds: [Goose]}`, definition, "example.com/geese" + defaults},
		{`{apiGroups: [example.com], kinds: [Goose]}`, "", "example.com/*,services/status" + defaults},
		{`{kinds: [Node]}`, "", "/nodes" + defaults + "; */*,services/status" + defaults},
		{`{apiGroups: [""], kinds: [ConfigMap]}`, webhookWith(everything), "/configmaps/* CREATE,UPDATE,DELETE"},
		{`{apiGroups: [""], kinds: [PodExecOptions]}`, webhookWith(everything), "/pods/exec CONNECT"},
	} {
		results, err := run(t, simple("match: {kinds: ["+c.kinds+"]}")+c.more)
		harness.Check(t, err)
		harness.Check(t, results[0].Lost)
		var params regoparams.Params
		harness.Check(t, yaml.Unmarshal(results[0].Backend.Spec.ParamsJSON(), &params))
		var got []string
		for _, r := range params.MatchRules {
			operations := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(r.Operations), "[]")), ",")
			got = append(got, fmt.Sprintf("%s/%s %s", r.APIGroups[0], strings.Join(r.Resources, ","), operations))
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %q, want %q", c.kinds, got, c.want)
		}
	}
	expect(t, simple(""), "resources:[*,services/status]", "pods/eviction", "no longer covers", "SecretData")
	expect(t, simple("match: {kinds: [{kinds: [Pod]}]}"), "called for every resource", "!SecretData")
	expect(t, simple(`match: {kinds: [{apiGroups: [""], kinds: [Secret]}]}`), "include:[ManagedFields,SecretData]")
	expect(t, simple("match: {scope: Cluster}"), "scope:Cluster}]")
}

func TestOperations(t *testing.T) {
	on := func(operations string) string {
		return templateWith("", anyRego+", operations: ["+operations+"]") + constraintWith(onPods)
	}
	expect(t, on("UPDATE"), "operations:[UPDATE]", "!CREATE]", "!WARNING")
	expect(t, on(`"*"`), "operations:[CREATE,UPDATE]")
	expect(t, on("CREATE, DELETE"), "operations:[CREATE]", "WARNING: its template names DELETE")
	expect(t, on("DELETE"), "lost: it matches no request that Gatekeeper's default webhook gets")
	expect(t, on("DELETE")+webhookWith(everything), "operations:[DELETE]", "!WARNING")
	expect(t, on("PATCH"), "lost: its template's operations")
	expect(t, withRego(`input.review.operation == "DELETE"`), "WARNING: its template names DELETE")
	expect(t, withRego(`true # "DELETE"`), "!WARNING")
}

func TestEnforcementActions(t *testing.T) {
	scoped := func(pairs ...string) string {
		var items []string
		for _, pair := range pairs {
			action, point, _ := strings.Cut(pair, " ")
			items = append(items, fmt.Sprintf("{action: %s, enforcementPoints: [{name: %q}]}", action, point))
		}
		return "enforcementAction: scoped, scopedEnforcementActions: [" + strings.Join(items, ", ") + "]"
	}
	for spec, want := range map[string]string{
		"enforcementAction: deny":                        "mode:Enforce",
		"enforcementAction: warn":                        "mode:Warn",
		"enforcementAction: dryrun":                      "mode:Audit",
		"enforcementAction: Deny":                        `lost: enforcementAction: "Deny"`,
		scoped("warn "+webhookPoint, "deny "+auditPoint): "mode:Warn",
		scoped("dryrun "+webhookPoint, "deny *"):         "mode:Enforce",
		scoped("deny " + auditPoint):                     "mode:Audit",
		scoped("deny gator.gatekeeper.sh"):               "lost: it has no action",
		scoped("block *"):                                `lost: scopedEnforcementActions: "block"`,
	} {
		expect(t, simple(spec), want)
	}
	both := templateWith("", anyRego+", code: [{engine: K8sNativeValidation, source: {}}]")
	expect(t, both+constraintWith(scoped("warn "+webhookPoint, "deny "+policyPoint)), "lost: its strictest action")
	expect(t, both+constraintWith(scoped("deny *")), "mode:Enforce", "also has CEL")
}

func TestParameters(t *testing.T) {
	const schema = `openAPIV3Schema: {type: object, properties: ` +
		`{labels: {type: array, items: {type: string}}, max: {type: integer, default: 3}}}`
	with := func(validation, parameters string) string {
		return templateWith(validation, anyRego) + constraintWith(parameters)
	}
	expect(t, with(schema, "parameters: {labels: [a]}"), "parameters:{labels:[a],max:3}")
	expect(t, with(schema, "parameters: {labels: null, max: 9007199254740993}"), "parameters:{max:9007199254740993}")
	expect(t, with(schema, ""), "backend", "!parameters")
	expect(t, with(schema, "parameters: {labels: a}"), "lost: its parameters do not fit", "must be of type array")
	expect(t, with(schema, "parameters: {lables: [a]}"), "lost:", "parameters.lables is unknown")
	expect(t, with("", "parameters: {a: b}"), "lost:", "parameters is unknown")
	expect(t, with(schema+", legacySchema: true", "parameters: {other: 1}"), "parameters:{max:3,other:1}")
	expect(t, strings.Replace(with("", "parameters: {a: b}"), "sh/v1,", "sh/v1beta1,", 1), "parameters:{a:b}")
}

func TestTheSourceOfTheRego(t *testing.T) {
	const item = "code: [{engine: Rego, source: {rego: new, libs: [l], version: v1}}]"
	expect(t, templateWith("", item)+constraintWith(""), "rego:new,libs:[l],version:v1")
	expect(t, templateWith("", "rego: old, libs: [k], "+item)+constraintWith(""), "rego:old,libs:[k],matchRules")
}

func TestTheInstallation(t *testing.T) {
	const selector = `namespaceSelector: {matchExpressions: [{key: ` + ignoreLabel + `, operator: DoesNotExist}, ` +
		`{key: tier, operator: Exists}]}`
	ignored := "---\n{apiVersion: v1, kind: Namespace, metadata: {name: infra, labels: {" + ignoreLabel + ": a}}}\n" +
		object("v1", "Namespace", "shop", "")
	webhook := webhookWith(everything + ", timeoutSeconds: 4, objectSelector: {matchLabels: {a: b}}, " + selector +
		`, matchConditions: [{name: c, expression: "true"}]`)
	expect(t, simple(onPods)+webhook+ignored, "failurePolicy:Fail", "timeout:4s", "objectSelector:{matchLabels:{a:b}}",
		"matchConditions:[{name:c", "matchExpressions:[{key:tier,operator:Exists},"+
			"{key:kubernetes.io/metadata.name,operator:NotIn,values:[infra]}]", "!webhook:", "!lost", "!ADMITS ALL")
	expect(t, simple(onPods)+webhookWith(everything)+ignored, "!infra", "!namespaceSelector")
	expect(t, simple(onPods)+ignored, "values:[infra]", "!shop")
	// Without constraints, it is a webhook like any other.
	expect(t, webhook, "webhook:{")

	expect(t, simple(`match: {excludedNamespaces: [own, a]}`)+config(`match: [
		{processes: ["*"], excludedNamespaces: [a]}, {processes: [audit, sync], excludedNamespaces: [b]},
		{processes: [webhook], excludedNamespaces: ["c-*"]}]`), "excludedNamespaces:[own,a,c-*]", "!Config is not")
	expect(t, simple("")+config(`match: [{processes: [webhook], excludedNamespaces: ["*"]}]`), "lost: the Config")
	expect(t, simple("")+config("match: [{excludeNamespaces: [a]}]"), "error: in, document 3: unknown field")
	expect(t, simple("")+config("")+config(""), "error:", "one Config")
}

func TestTheInventory(t *testing.T) {
	reader := withRego("x := data.inventory.namespace[_]")
	annotated := strings.Replace(reader, "{name: check}", `{name: check, annotations: {`+requiresSyncData+`: '"[[
		{"groups": ["extensions", "networking.k8s.io"], "versions": ["v1beta1"], "kinds": ["Ingress"]},
		{"groups": ["networking.k8s.io"], "versions": ["v1"], "kinds": ["Ingress"]}]]"'}}`, 1)
	synced := config(`sync: {syncOnly: [{version: v1, kind: Secret}]},
		match: [{processes: [sync], excludedNamespaces: [b]}]`) +
		object(syncSetGroup+"/v1alpha1", "SyncSet", "s", "spec: {gvks: [{group: a.io, version: v2, kind: A}]}")

	expect(t, reader, "lost: its template reads data.inventory")
	expect(t, annotated, "inventory:{kinds:[{group:networking.k8s.io,version:v1,kind:Ingress}]}",
		"include:[ManagedFields,Cluster]")
	expect(t, reader+synced,
		"inventory:{kinds:[{group:a.io,version:v2,kind:A},{group:,version:v1,kind:Secret}],excludedNamespaces:[b]}")
	expect(t, withRego(`data["inventory"].cluster`)+synced, "Cluster]")
	expect(t, withRego(`"data.inventory" == input.data.inventory # data.inventory`)+synced, "backend", "!Cluster]")
	expect(t, withRego(`data.inventory.namespace[_].v1.Secret[_].data.a`)+synced, "lost:", "of a Secret")
	expect(t, withRego(`data.inventory.namespace[_].v1.Secret[_].metadata.name`)+synced, "!lost")
}

func TestWhatATemplateRequiresMustBeSynced(t *testing.T) {
	reader := strings.Replace(withRego("x := data.inventory.namespace[_]"), "{name: check}",
		`{name: check, annotations: {`+requiresSyncData+`: '[
		[{"groups": ["extensions", "networking.k8s.io"], "versions": ["v1beta1", "v1"], "kinds": ["Ingress"]}],
		[{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]},
		 {"groups": [""], "versions": ["v1"], "kinds": ["Service"]}]]'}}`, 1)
	const ingress, service = "{group: networking.k8s.io, version: v1, kind: Ingress}", "{version: v1, kind: Service}"
	syncing := func(kinds string) string { return reader + config("sync: {syncOnly: ["+kinds+"]}") }

	expect(t, syncing(ingress+","+service), "Cluster]", "!lost")
	expect(t, syncing(ingress)+object(syncSetGroup+"/v1alpha1", "SyncSet", "s", "spec: {gvks: ["+service+"]}"),
		"Cluster]", "!lost")
	expect(t, syncing(ingress), "lost: its template requires one of", "v1 Pod", "v1 Service")
	expect(t, syncing(""), "lost: its template requires one of")
	expect(t, syncing("{group: networking.k8s.io, version: v1, kind: ingress},"+service), "lost:", "v1 Ingress")
	expect(t, syncing("{group: extensions, version: v1beta1, kind: Ingress},"+service), "lost:", "v1 Ingress")
}

func TestWhatIsLeftOut(t *testing.T) {
	for _, c := range []struct{ input, want string }{
		{constraintWith(""), "its template is not in the input"},
		{templateWith("", anyRego), "the input has no constraint"},
		{templateWith("", "code: [{engine: K8sNativeValidation, source: {}}]") + constraintWith(""), "has only CEL"},
		{templateWith("", "libs: []") + constraintWith(""), "has no Rego"},
		{templateWith("", anyRego+", lib: []") + constraintWith(""), "unknown field"},
		{strings.Replace(simple(""), admissionTarget, "other", 1), "must have the one target"},
		{withRego(`r := external_data({})`), "calls external_data"},
		{withRego(`"#" == http.send({}).body`), "calls http.send"},
		{withRego(`msg := $"{input.a}"`), "use sprintf"},
		{withRego(strings.Repeat("a", regoparams.MaxSourceBytes+1)), "more than 128 KiB"},
		{simple("match: {source: Generated}"), "only what an ExpansionTemplate generates"},
		{simple("match: {scope: cluster}"), "match.scope"},
		{simple(`match: {name: "a*b"}`), "match.name"},
		{simple("match: {namespace: [a]}"), `unknown field "spec.match.namespace"`},
		{simple("match: {labelSelector: {matchExpressions: [{key: a, operator: Is}]}}"), "match.labelSelector"},
		{simple("match: {kinds: [{apiGroups: [core], kinds: [Pod]}]}"), "match.kinds: apiGroups"},
		{simple("match: {kinds: [{apiGroups: [extensions], kinds: [Ingress]}]}"), "matches no request"},
		{object(expansionGroup+"/v1beta1", "ExpansionTemplate", "e", ""), "podTemplates"},
		{object(mutationGroup+"/v1", "Assign", "a", ""), "mutators"},
	} {
		expect(t, c.input, "lost: ", c.want, "!backend ")
	}
	expect(t, withRego("a := `http.send($` # opa.runtime()\nb := lib.http.send(1)"), "backend ", "!lost")
	unused := strings.NewReplacer("Check", "Other", "check", "other").Replace(templateWith("", anyRego))
	expect(t, simple("")+unused, "ConstraintTemplate/other skipped", "!lost")
	expect(t, simple("")+constraintWith(""), "error:", "twice")
	expect(t, simple("")+templateWith("", anyRego), "error:", "twice")
}
