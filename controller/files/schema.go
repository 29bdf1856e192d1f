package files

// The API server's own packages for defaults, list keys and CEL would bring its metrics, tracing, feature
// gates and function library into every agent. What the Gateway API's schemas use of them is done here, on
// the libraries that they use themselves, and the tests hold it against them.

//go:generate go run ./internal/genschemas schemas

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

//go:embed schemas/*.json
var schemaFiles embed.FS

// crd is one version of one kind's schema.
type crd struct {
	shape     *shape
	validator *validate.SchemaValidator
	values    *valueTree
	rules     *ruleTree
}

// shape is what a schema says besides OpenAPI's checks.
type shape struct {
	Properties map[string]*shape `json:"properties"`
	Items      *shape            `json:"items"`
	Default    any               `json:"default"`
	ListType   string            `json:"x-kubernetes-list-type"`
	ListKeys   []string          `json:"x-kubernetes-list-map-keys"`
	Rules      []celRule         `json:"x-kubernetes-validations"`
}

// schema returns nil for a version that does not exist.
func (d *decoder) schema(kind, version string) *crd {
	name := "schemas/" + kind + "." + version + ".json"
	load, _ := d.schemas.LoadOrStore(name, sync.OnceValue(func() *crd {
		schema, err := loadSchema(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			panic(fmt.Errorf("load the embedded %s: %w", name, err))
		}
		return schema
	}))
	return load.(func() *crd)()
}

func loadSchema(name string) (*crd, error) {
	text, err := schemaFiles.ReadFile(name)
	if err != nil {
		return nil, err
	}
	var openAPI spec.Schema
	var root shape
	if err := errors.Join(json.Unmarshal(text, &openAPI), json.Unmarshal(text, &root)); err != nil {
		return nil, err
	}
	return &crd{shape: &root, validator: newValidator(&openAPI), values: newValueTree(openAPI), rules: newRuleTree(&root)}, nil
}

// apply fills in an object's defaults and validates it.
func (c *crd) apply(object map[string]any) field.ErrorList {
	c.shape.fillDefaults(object)
	// Keys and CEL rules are written for values that have the right types and sizes.
	if !c.values.accepts(object) {
		return fieldErrors(c.validator.Validate(object))
	}
	return append(c.shape.duplicates(nil, object), c.rules.validate(nil, object)...)
}

func (s *shape) fillDefaults(value any) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for name, property := range s.Properties {
			if value[name] == nil && property.Default != nil {
				value[name] = runtime.DeepCopyJSONValue(property.Default)
			}
			property.fillDefaults(value[name])
		}
	case []any:
		for _, item := range value {
			s.Items.fillDefaults(item)
		}
	}
}

// duplicates reports the second use of each value in a set, and of each key in a list that is a map.
func (s *shape) duplicates(path *field.Path, value any) (errs field.ErrorList) {
	switch value := value.(type) {
	case map[string]any:
		for name, property := range s.Properties {
			if value[name] != nil && (property.Properties != nil || property.Items != nil) {
				errs = append(errs, property.duplicates(path.Child(name), value[name])...)
			}
		}
	case []any:
		uses := map[string]int{}
		for i, item := range value {
			if len(value) > 1 && (s.ListType == "set" || s.ListType == "map") {
				key := s.keyOf(item)
				text := fmt.Sprintf("%#v", key)
				if uses[text]++; uses[text] == 2 {
					errs = append(errs, field.Duplicate(path.Index(i), key))
				}
			}
			errs = append(errs, s.Items.duplicates(path.Index(i), item)...)
		}
	}
	return errs
}

func (s *shape) keyOf(item any) any {
	if s.ListType == "set" {
		return item
	}
	key := map[string]any{}
	for _, name := range s.ListKeys {
		if value, ok := item.(map[string]any)[name]; ok {
			key[name] = value
		}
	}
	return key
}
