package gatekeeper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/gateway/internal/offline/migration"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
)

// Suite is the format of the files that gator verify runs.
var Suite = migration.Format{
	FileNames: []string{"suite.yaml", "suite.yml"},
	Recognizes: func(d manifest.Document) bool {
		return d.Object.Get("kind").Text() == "Suite" &&
			strings.HasPrefix(d.Object.Get("apiVersion").Text(), "test.gatekeeper.sh/")
	},
	Read: readSuite,
}

type suiteObject struct {
	Skip  bool
	Tests []suiteTest
}

// suiteTest is a template and a constraint, with their cases. Its paths are relative to the suite's folder.
type suiteTest struct {
	Name, Template, Constraint, Expansion string
	// Invalid is set if the constraint is expected not to fit the template's schema.
	Invalid, Skip bool
	Cases         []suiteCase
}

type suiteCase struct {
	Name, Object string
	Inventory    []string
	Assertions   []assertion
	Skip         bool
}

// readSuite returns a scenario for each test that is not skipped.
func readSuite(document manifest.Document) (scenarios []migration.Scenario, err error) {
	var suite suiteObject
	if err := json.Unmarshal(document.Object.Bytes(), &suite); err != nil {
		return nil, err
	}
	for _, test := range suite.Tests {
		if suite.Skip || test.Skip {
			continue
		}
		scenario, err := folder(filepath.Dir(document.File)).scenario(test)
		if err != nil {
			return nil, fmt.Errorf("the test %q: %w", test.Name, err)
		}
		scenarios = append(scenarios, scenario)
	}
	return scenarios, nil
}

// folder is where a suite's files are.
type folder string

func (f folder) read(field, path string) ([]manifest.Document, error) {
	if path == "" {
		return nil, fmt.Errorf("%s: is required", field)
	}
	// The prefix keeps a file named - from meaning standard input.
	name := filepath.Join(string(f), path)
	if name == "-" {
		name = "./-"
	}
	return manifest.ReadFile(name, nil)
}

func (f folder) readOne(field, path string) (manifest.Document, error) {
	documents, err := f.read(field, path)
	if err != nil {
		return manifest.Document{}, err
	}
	if len(documents) != 1 {
		return manifest.Document{}, fmt.Errorf("%s: %s must hold one object, and has %d", field, path, len(documents))
	}
	return documents[0], nil
}

func (f folder) scenario(test suiteTest) (s migration.Scenario, err error) {
	template, err := f.readOne("template", test.Template)
	if err != nil {
		return s, err
	}
	constraint, err := f.readOne("constraint", test.Constraint)
	if err != nil {
		return s, err
	}
	s.Policies = []manifest.Document{template, constraint}
	if test.Invalid {
		return migration.Scenario{Cases: []migration.Case{{Name: test.Name, Err: expectInvalid(s.Policies)}}}, nil
	}
	if test.Expansion != "" {
		// Import leaves these out, and so each case fails with that reason.
		expansions, err := f.read("expansion", test.Expansion)
		if err != nil {
			return s, err
		}
		s.Policies = append(s.Policies, expansions...)
	}
	for _, written := range test.Cases {
		if !written.Skip {
			c := migration.Case{Name: test.Name + "/" + written.Name}
			c.Err = f.fillCase(&c, written)
			s.Cases = append(s.Cases, c)
		}
	}
	if template.Object.Get("metadata", "annotations", requiresSyncData) == nil {
		s.Policies = append(s.Policies, syncSetFor(s.Cases))
	}
	return s, nil
}

// expectInvalid returns an error unless import refuses the constraint for its parameters.
func expectInvalid(policies []manifest.Document) error {
	results, err := Import(importer.NewObjects(policies), importer.Options{})
	if err == nil && !slices.ContainsFunc(results, func(r *importer.Result) bool {
		return errors.Is(r.Lost, errParameters)
	}) {
		return errors.New("expected a constraint whose parameters do not fit the template's schema")
	}
	return err
}

// syncSetFor returns a SyncSet of the kinds in the cases' inventories. It stands in for that of the cluster.
func syncSetFor(cases []migration.Case) manifest.Document {
	var kinds []syncedKind
	for _, c := range cases {
		for _, object := range c.Objects {
			kinds = append(kinds, syncedKind(groupVersionKind(object)))
		}
	}
	return manifest.Document{Source: "the inventory", Object: jsondoc.Format(
		`{"apiVersion": %s, "kind": "SyncSet", "spec": {"gvks": %s}}`, syncSetGroup+"/v1alpha1", kinds)}
}

func groupVersionKind(object *jsondoc.Value) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(object.Get("apiVersion").Text(), object.Get("kind").Text())
}

func (f folder) fillCase(c *migration.Case, written suiteCase) error {
	object, err := f.readOne("object", written.Object)
	if err != nil {
		return err
	}
	if c.Request, err = reviewOf(object.Object); err != nil {
		return fmt.Errorf("%s: %w", object.Source, err)
	}
	for _, path := range written.Inventory {
		documents, err := f.read("inventory", path)
		if err != nil {
			return err
		}
		for _, document := range documents {
			c.Objects = append(c.Objects, document.Object)
		}
	}
	c.Check, err = newCheck(written.Assertions)
	return err
}

// reviewOf returns the AdmissionReview for a case's object, which may be a partial one. The fields that routing needs
// are derived from the object. As in gator, the object stays as it is written, also without a namespace.
func reviewOf(written *jsondoc.Value) (*jsondoc.Value, error) {
	given := jsondoc.NewObject().Set(written, "object")
	if groupVersionKind(written).GroupKind() == (schema.GroupKind{Group: admissionv1.GroupName, Kind: review.Kind}) {
		given = written.Get("request")
	}
	object := given.Get("object")
	if object.Kind() != jsondoc.Object {
		object = given.Get("oldObject")
	}
	if object.Kind() != jsondoc.Object {
		return nil, errors.New("the AdmissionReview has neither request.object nor request.oldObject")
	}
	derived, err := migration.Review(admissionv1.Create, object, nil, authenticationv1.UserInfo{})
	if err != nil {
		return nil, err
	}
	request := derived.Get("request").Set(nil, "object").Set(object.Get("metadata", "namespace"), "namespace")
	request = toSubresource(request, groupVersionKind(object).GroupKind())
	for name, value := range given.Members() {
		request = request.Set(value, name)
	}
	return derived.Set(request, "request"), nil
}

// toSubresource moves a request to the subresource that has its kind, if no resource has that kind.
func toSubresource(request *jsondoc.Value, kind schema.GroupKind) *jsondoc.Value {
	i := slices.IndexFunc(subresources, func(s subresource) bool { return s.kind == kind })
	if i < 0 || len(importer.Objects{}.Resources(kind.Group, kind.Kind)) > 0 {
		return request
	}
	parent, name, _ := strings.Cut(subresources[i].pattern, "/")
	// Many resources have a scale, and any of them will do.
	parent = cmp.Or(strings.TrimPrefix(parent, "*"), "replicationcontrollers")
	return migration.ToSubresource(request, metav1.GroupVersionResource{Version: "v1", Resource: parent}, name)
}
