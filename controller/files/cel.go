package files

// A CRD's CEL rules are dear to compile and to run for each route, so both are done sparingly.
// The rules of one field are compiled when a manifest first has that field. A value is then reduced to
// the fields that those rules mention, and is evaluated only if no equal value has passed. The rule
//
//	(size(self.group) == 0 && self.kind == 'Service') ? has(self.port) : true
//
// runs once for all backendRefs with port 80, whatever their names and weights.

import (
	"fmt"
	"regexp"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ruleTree has the shape of a schema, less the parts that hold no rules.
type ruleTree struct {
	properties map[string]*ruleTree
	items      *ruleTree

	// own is nil if only the fields below have rules.
	own    []func() celCheck
	reads  *outline
	passed sync.Map
}

// outline is the part of a schema that some rules mention. A nil outline is read whole.
type outline struct{ fields []outlineField }

type outlineField struct {
	name  string
	below *outline
}

// selection matches ".name", and the form ".__namespace__" in which reserved words are escaped.
var selection = regexp.MustCompile(`\.\??_*([A-Za-z0-9]+)`)

// newRuleTree returns nil for a schema without rules.
func newRuleTree(schema *shape) *ruleTree {
	if schema == nil {
		return nil
	}
	t := &ruleTree{properties: map[string]*ruleTree{}, items: newRuleTree(schema.Items)}
	for name, property := range schema.Properties {
		if below := newRuleTree(property); below != nil {
			t.properties[name] = below
		}
	}
	if len(schema.Rules) > 0 {
		mentioned := map[string]bool{}
		for _, rule := range schema.Rules {
			if !rule.comparesVersions() {
				t.own = append(t.own, sync.OnceValue(rule.mustCompile))
			}
			for _, match := range selection.FindAllStringSubmatch(rule.Rule, -1) {
				mentioned[match[1]] = true
			}
		}
		t.reads = newOutline(schema, mentioned)
	} else if t.items == nil && len(t.properties) == 0 {
		return nil
	}
	return t
}

func newOutline(schema *shape, mentioned map[string]bool) *outline {
	if schema.Items != nil {
		return newOutline(schema.Items, mentioned)
	}
	if len(schema.Properties) == 0 {
		return nil
	}
	o := &outline{}
	for name, property := range schema.Properties {
		if mentioned[name] {
			o.fields = append(o.fields, outlineField{name, newOutline(property, mentioned)})
		}
	}
	return o
}

func (t *ruleTree) validate(path *field.Path, value any) (errs field.ErrorList) {
	if t == nil {
		return nil
	}
	if t.own != nil {
		key := string(t.reads.reduce(nil, value))
		if _, passed := t.passed.Load(key); !passed {
			for _, check := range t.own {
				if e := check()(path, value); e != nil {
					errs = append(errs, e)
				}
			}
			if len(errs) == 0 {
				t.passed.Store(key, nil)
			}
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for name, below := range t.properties {
			if value[name] != nil {
				errs = append(errs, below.validate(path.Child(name), value[name])...)
			}
		}
	case []any:
		for i, item := range value {
			errs = append(errs, t.items.validate(path.Index(i), item)...)
		}
	}
	return errs
}

// reduce appends a text that is equal for values that differ only outside the outline.
func (o *outline) reduce(key []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return append(append(strconv.AppendInt(key, int64(len(value)), 10), '"'), value...)
	case []any:
		key = append(key, '[')
		for _, item := range value {
			key = o.reduce(key, item)
		}
		return append(key, ']')
	case map[string]any:
		if o == nil {
			break
		}
		for _, f := range o.fields {
			if below, ok := value[f.name]; ok {
				key = f.below.reduce(key, below)
			}
			key = append(key, ';')
		}
		return append(key, '}')
	}
	return fmt.Appendf(key, "%#v,", value)
}
