package gatekeeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/params/regoparams"
)

const (
	admissionTarget = "admission.k8s.gatekeeper.sh"
	regoEngine      = "Rego"
	celEngine       = "K8sNativeValidation"
)

// header is what each of Gatekeeper's objects has besides its spec.
type header struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Status          json.RawMessage   `json:"status"`
}

type templateObject struct {
	header `json:",inline"`
	Spec   struct {
		CRD struct {
			Spec struct {
				Names      json.RawMessage `json:"names"`
				Validation struct {
					OpenAPIV3Schema json.RawMessage `json:"openAPIV3Schema"`
					LegacySchema    *bool           `json:"legacySchema"`
				} `json:"validation"`
			} `json:"spec"`
		} `json:"crd"`
		Targets []target `json:"targets"`
	} `json:"spec"`
}

type target struct {
	Target     string                         `json:"target"`
	Operations []registrationv1.OperationType `json:"operations"`
	Rego       string                         `json:"rego"`
	Libs       []string                       `json:"libs"`
	Code       []code                         `json:"code"`
}

type code struct {
	Engine string          `json:"engine"`
	Source json.RawMessage `json:"source"`
}

// template is a ConstraintTemplate that rego can run.
type template struct {
	source regoSource
	schema parameterSchema
	// operations is empty for all.
	operations []registrationv1.OperationType
	hasCEL     bool
	// requiredData is the text of the annotation requiresSyncData.
	requiredData string
}

func definedKind(template importer.Object) string {
	return template.Object.Get("spec", "crd", "spec", "names", "kind").Text()
}

// readTemplates returns the templates by the kind of their constraints.
func readTemplates(all importer.Objects) (map[string]importer.Object, error) {
	templates := map[string]importer.Object{}
	for _, o := range inGroup(all, templateGroup) {
		kind := definedKind(o)
		if kind == "" {
			return nil, fmt.Errorf("%s: the template has no spec.crd.spec.names.kind", o.Source)
		}
		if _, twice := templates[kind]; twice {
			return nil, fmt.Errorf("%s: a template for the kind %q is in the input twice", o.Source, kind)
		}
		templates[kind] = o
	}
	return templates, nil
}

func newTemplate(o importer.Object) (*template, error) {
	var object templateObject
	if err := importer.Decode(o.Document, &object); err != nil {
		return nil, err
	}
	targets := object.Spec.Targets
	if len(targets) != 1 || targets[0].Target != admissionTarget {
		return nil, errors.New("its template must have the one target " + admissionTarget)
	}
	source, err := targets[0].regoSource()
	if err != nil {
		return nil, err
	}
	if err := source.checkSupported(); err != nil {
		return nil, err
	}
	validation := object.Spec.CRD.Spec.Validation
	// The versions before v1 keep the parameters that their schema lacks, unless they say otherwise.
	legacy := object.APIVersion != templateGroup+"/v1"
	if validation.LegacySchema != nil {
		legacy = *validation.LegacySchema
	}
	written, err := jsondoc.ParseOptional(validation.OpenAPIV3Schema)
	if err != nil {
		return nil, err
	}
	return &template{
		source: source, schema: parameterSchema{written: written, keepsUnknown: legacy},
		operations: targets[0].Operations, hasCEL: targets[0].codeFor(celEngine) != nil,
		requiredData: object.Metadata.Annotations[requiresSyncData],
	}, nil
}

func (t target) codeFor(engine string) json.RawMessage {
	if i := slices.IndexFunc(t.Code, func(c code) bool { return c.Engine == engine }); i >= 0 {
		return t.Code[i].Source
	}
	return nil
}

// regoSource returns the target's Rego. As in Gatekeeper, the field rego wins over an item of code.
func (t target) regoSource() (source regoSource, err error) {
	if t.Rego != "" {
		return regoSource{regoparams.Source{Rego: t.Rego, Libs: t.Libs}}, nil
	}
	if text := t.codeFor(regoEngine); text != nil {
		if err := json.Unmarshal(text, &source); err != nil {
			return source, fmt.Errorf("the source of its template's Rego: %w", err)
		}
	}
	if source.Version != "v1" {
		source.Version = "" // Gatekeeper takes any other for v0.
	}
	switch {
	case source.Rego != "":
		return source, nil
	case t.codeFor(celEngine) != nil:
		return source, errors.New("its template has only CEL: have Gatekeeper generate a ValidatingAdmissionPolicy " +
			"from it, and import that")
	}
	return source, errors.New("its template has no Rego")
}
