package files

import (
	"errors"
	"flag"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"pgregory.net/rapid"
)

// Properties are checked on a fixed sequence of inputs, unless flags ask for others.
func TestMain(m *testing.M) {
	must(0, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")))
	m.Run()
}

// apiServer is the API server's own code for one schema.
type apiServer struct {
	openAPI   *spec.Schema
	structure *structural.Structural
	validator validation.SchemaValidator
	rules     *cel.Validator
}

func newAPIServer(name string) (s apiServer) {
	var external apiextensionsv1.JSONSchemaProps
	var props apiextensions.JSONSchemaProps
	must(0, json.Unmarshal(must(schemaFiles.ReadFile(name)), &external))
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &props, nil)
	s.structure = must(structural.NewStructural(must(&props, err)))
	s.validator, s.openAPI, err = validation.NewSchemaValidator(&props)
	s.rules = must(cel.NewValidator(s.structure, true, celconfig.PerCallLimit), err)
	return s
}

func (s apiServer) apply(t *rapid.T, object fields) field.ErrorList {
	defaulting.Default(object, s.structure)
	errs := validation.ValidateCustomResource(nil, object, s.validator)
	if placed := slices.DeleteFunc(slices.Clone(errs), func(e *field.Error) bool { return e.Field == "<nil>" }); len(placed) > 0 {
		return placed
	} else if len(errs) > 0 {
		return errs
	}
	errs, _ = s.rules.Validate(t.Context(), nil, nil, object, nil, celconfig.RuntimeCELCostBudget)
	return append(errs, listtype.ValidateListSetsAndMaps(nil, s.structure, object)...)
}

// agreeWithAPIServer uses one crd for all objects. It remembers what passed, which is what could go wrong.
func agreeWithAPIServer(t *testing.T, name string, draw func(*rapid.T, *spec.Schema) fields) {
	ours, theirs := must(loadSchema(name)), newAPIServer(name)
	texts := func(errs field.ErrorList) (all []string) {
		for _, e := range errs {
			all = append(all, e.Error())
		}
		return slices.Sorted(slices.Values(all))
	}
	rapid.Check(t, func(t *rapid.T) {
		for i := range 4 {
			object := draw(t, theirs.openAPI)
			if i == 0 {
				if object["spec"] = spoil(t, object["spec"]); object["spec"] == nil {
					delete(object, "spec")
				}
			}
			same := runtime.DeepCopyJSON(object)
			if diff := cmp.Diff(texts(theirs.apply(t, same)), texts(ours.apply(object))) + cmp.Diff(same, object); diff != "" {
				t.Fatalf("%v (-API server +Shunt)\n%s", object, diff)
			}
		}
	})
}

func TestRoutesAgreeWithTheAPIServer(t *testing.T) {
	agreeWithAPIServer(t, "schemas/HTTPRoute.v1.json", func(t *rapid.T, _ *spec.Schema) fields { return drawRoute(t) })
}

func TestEveryKindAgreesWithTheAPIServer(t *testing.T) {
	for _, name := range must(fs.Glob(schemaFiles, "schemas/*.json")) {
		t.Run(name, func(t *testing.T) {
			agreeWithAPIServer(t, name, func(t *rapid.T, schema *spec.Schema) fields {
				return fields{"spec": drawValid(t, schema.Properties["spec"])}
			})
		})
	}
}

var scalars = []any{
	"a", "b", "", "*", "/", "/a//b", "/a/../%2f#", "/a/.", "a.test", "*.test", "10.0.0.1", "::1", "1s", "2s", "0s", "http://a.test", "a.test/b",
	"Service", "Hostname", "IPAddress", "HTTP", "HTTPS", "TLS", "TCP", true, int64(1), int64(80), int64(503),
}

// drawValid satisfies OpenAPI's checks nearly always, and so gets as far as the CEL rules.
func drawValid(t *rapid.T, schema spec.Schema) any {
	switch {
	case len(schema.Enum) > 0:
		return rapid.SampledFrom(schema.Enum).Draw(t, "value")
	case schema.Items != nil:
		return several(t, func() any { return drawValid(t, *schema.Items.Schema) })
	case schema.AdditionalProperties != nil:
		return fields{rapid.SampledFrom([]string{"a", "a.test/b", "a b", strings.Repeat("a", 253) + "/b"}).Draw(t, "key"): "a"}
	case schema.Type.Contains("object"):
		object := fields{}
		for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
			if slices.Contains(schema.Required, name) || rapid.IntRange(0, 2).Draw(t, name) == 2 {
				object[name] = drawValid(t, schema.Properties[name])
			}
		}
		return object
	}
	validator := newValidator(&schema)
	return rapid.SampledFrom(slices.DeleteFunc(slices.Clone(scalars), func(v any) bool { return !validator.Validate(v).IsValid() })).Draw(t, "value")
}

// A new release of the Gateway API may bring a function or a keyword that nothing here knows.
func TestSchemasUseOnlyWhatIsImplemented(t *testing.T) {
	env := must(must(celEnvironment()).Extend(celgo.Variable("self", celgo.DynType)))
	for _, name := range must(fs.Glob(schemaFiles, "schemas/*.json")) {
		visitor := structural.Visitor{Structural: func(s *structural.Structural) (changed bool) {
			for _, rule := range s.XValidations {
				ours := celRule{rule.Rule, rule.Message}
				if _, issues := env.Compile(rule.Rule); issues.Err() != nil && !ours.comparesVersions() {
					t.Errorf("%s: %v", name, issues.Err())
				}
				if rule != (apiextensionsv1.ValidationRule{Rule: rule.Rule, Message: rule.Message}) || rule.Message == "" {
					t.Errorf("%s: %+v is not a rule and a message", name, rule)
				}
			}
			if more := s.AdditionalProperties; s.Nullable || s.XIntOrString || more != nil && (more.Structural.Type != "string" || more.Structural.XValidations != nil) {
				t.Errorf("%s: %+v is not supported", name, s)
			}
			return false
		}}
		visitor.Visit(newAPIServer(name).structure)
	}
}

type fields = map[string]any

// some draws an object in which each field has one of the given values; nil leaves it out.
func some(t *rapid.T, choices ...any) fields {
	object := fields{}
	for pair := range slices.Chunk(choices, 2) {
		name := pair[0].(string)
		if value := rapid.SampledFrom(pair[1].([]any)).Draw(t, name); value != nil {
			object[name] = value
		}
	}
	return object
}

func several[T any](t *rapid.T, draw func() T) (list []any) {
	for range rapid.IntRange(1, 2).Draw(t, "length") {
		list = append(list, draw())
	}
	return list
}

func drawRoute(t *rapid.T) fields {
	filter := func() fields {
		path := some(t, "type", []any{"ReplacePrefixMatch", "ReplaceFullPath"}, "replacePrefixMatch", []any{nil, "/"})
		return some(t, "type", []any{"URLRewrite", "RequestRedirect"}, "urlRewrite", []any{nil, fields{"path": path}}, "requestRedirect", []any{nil, fields{}})
	}
	rule := func() fields {
		return some(t, "name", []any{nil, "a", "b"},
			"filters", []any{nil, several(t, filter)},
			"timeouts", []any{nil, some(t, "request", []any{"1s", "2s"}, "backendRequest", []any{nil, "2s"})},
			"matches", []any{several(t, func() fields {
				return fields{"path": some(t, "type", []any{nil, "Exact", "RegularExpression"}, "value", []any{"/a", "a", "/a//b"})}
			})},
			"backendRefs", []any{several(t, func() fields {
				return some(t, "name", []any{"a", "b"}, "kind", []any{nil, "Bucket"}, "port", []any{nil, int64(80)})
			})})
	}
	parent := func() fields {
		return some(t, "name", []any{"a", "b"}, "namespace", []any{nil, "a", "b"}, "sectionName", []any{nil, "a"}, "port", []any{nil, int64(80)})
	}
	return fields{"spec": fields{"parentRefs": several(t, parent), "rules": several(t, rule)}}
}

// spoil replaces one value somewhere in an object, or removes it.
func spoil(t *rapid.T, value any) any {
	if rapid.IntRange(0, 5).Draw(t, "descend") > 0 {
		switch value := value.(type) {
		case fields:
			if names := slices.Sorted(maps.Keys(value)); len(names) > 0 {
				name := rapid.SampledFrom(names).Draw(t, "field")
				if value[name] = spoil(t, value[name]); value[name] == nil {
					delete(value, name)
				}
				return value
			}
		case []any:
			value[0] = spoil(t, value[0])
			return value
		}
	}
	long := slices.Repeat([]any{fields{"name": "a"}}, 40)
	return rapid.SampledFrom([]any{nil, "", "a", "A b", strings.Repeat("a", 5000), int64(-1), int64(80), 1.5, true, fields{}, []any{}, long}).Draw(t, "value")
}
