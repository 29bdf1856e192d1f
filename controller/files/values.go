package files

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// valueTree tells quickly that an object satisfies an OpenAPI schema. It runs the API server's validator
// on one field at a time and remembers what passed, since routes mostly repeat each other's values.
type valueTree struct {
	// own checks the value itself. It leaves out what properties and items check.
	own        *validate.SchemaValidator
	properties []valueProperty
	items      *valueTree
	passed     sync.Map
}

type valueProperty struct {
	name string
	*valueTree
}

// All that a schema can ask of a list apart from its items, and of an object apart from its values.
type (
	listLength    int
	fieldsPresent struct {
		known uint64
		count int
	}
)

func newValueTree(schema spec.Schema) *valueTree {
	t := &valueTree{}
	whole := len(schema.OneOf)+len(schema.AnyOf)+len(schema.AllOf)+len(schema.Enum) > 0 || schema.Not != nil
	if !whole && len(schema.Properties) <= 64 {
		for name, property := range schema.Properties {
			t.properties = append(t.properties, valueProperty{name, newValueTree(property)})
		}
		if schema.Items != nil {
			t.items = newValueTree(*schema.Items.Schema)
		}
		schema.Properties, schema.Items = nil, nil
	}
	t.own = newValidator(&schema)
	return t
}

func (t *valueTree) accepts(value any) bool {
	key := value
	switch value := value.(type) {
	case []any:
		if t.items == nil {
			return t.own.Validate(value).IsValid()
		}
		for _, item := range value {
			if !t.items.accepts(item) {
				return false
			}
		}
		key = listLength(len(value))
	case map[string]any:
		if t.properties == nil {
			return t.own.Validate(value).IsValid()
		}
		present := fieldsPresent{count: len(value)}
		for i, p := range t.properties {
			if below, ok := value[p.name]; ok {
				if present.known |= 1 << i; !p.accepts(below) {
					return false
				}
			}
		}
		key = present
	}
	if _, passed := t.passed.Load(key); passed {
		return true
	}
	valid := t.own.Validate(value).IsValid()
	if valid {
		t.passed.Store(key, nil)
	}
	return valid
}

func newValidator(schema *spec.Schema) *validate.SchemaValidator {
	return validate.NewSchemaValidator(schema, nil, "", strfmt.Default)
}

// fieldErrors words a validator's findings as an API server does.
func fieldErrors(result *validate.Result) field.ErrorList {
	var placed, unplaced field.ErrorList
	for _, err := range result.Errors {
		if e, ok := errors.AsType[*openapierrors.Validation](err); ok && strings.TrimPrefix(e.Name, ".") != "" {
			placed = append(placed, fieldError(e))
		} else {
			unplaced = append(unplaced, field.Invalid(nil, "", err.Error()))
		}
	}
	// A failed oneOf or anyOf is reported on the field, and again with none.
	if len(placed) > 0 {
		return placed
	}
	return unplaced
}

func fieldError(e *openapierrors.Validation) *field.Error {
	path, value := field.NewPath(strings.TrimPrefix(e.Name, ".")), e.Value
	if value == nil {
		value = ""
	}
	limit, _ := e.Valid.(int64)
	switch e.Code() {
	case openapierrors.RequiredFailCode:
		return field.Required(path, "")
	case openapierrors.EnumFailCode:
		var allowed []string
		for _, one := range e.Values {
			allowed = append(allowed, fmt.Sprint(one))
		}
		return field.NotSupported(path, e.Value, allowed)
	case openapierrors.TooLongFailCode:
		return field.TooLong(path, "", int(limit))
	case openapierrors.MaxItemsFailCode, openapierrors.TooManyPropertiesCode:
		count, _ := e.Value.(int64)
		return field.TooMany(path, int(count), int(limit))
	case openapierrors.InvalidTypeCode:
		return field.TypeInvalid(path, value, e.Error())
	}
	return field.Invalid(path, value, e.Error())
}
