package files

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

type celRule struct {
	Rule    string `json:"rule"`
	Message string `json:"message"`
}

// celEnvironment has the standard functions, and the three others that the schemas call.
var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	text, texts := cel.StringType, cel.ListType(cel.StringType)
	return cel.NewEnv(
		cel.Function("isIP", cel.Overload("is_ip", []*cel.Type{text}, cel.BoolType, cel.UnaryBinding(func(s ref.Val) ref.Val {
			address, err := netip.ParseAddr(string(s.(types.String)))
			return types.Bool(err == nil && address.Zone() == "" && !address.Is4In6())
		}))),
		cel.Function("split", cel.MemberOverload("split", []*cel.Type{text, text}, texts, cel.BinaryBinding(func(s, separator ref.Val) ref.Val {
			return types.NewStringList(types.DefaultTypeAdapter, strings.Split(string(s.(types.String)), string(separator.(types.String))))
		}))),
		cel.Function("substring", cel.MemberOverload("substring", []*cel.Type{text, cel.IntType}, text, cel.BinaryBinding(func(s, start ref.Val) ref.Val {
			runes := []rune(s.(types.String))
			return types.String(runes[min(int(start.(types.Int)), len(runes)):])
		}))),
	)
})

// celCheck returns nil for a value that satisfies its rule.
type celCheck func(path *field.Path, value any) *field.Error

func (r celRule) mustCompile() celCheck {
	check, err := r.compile()
	if err != nil {
		panic(fmt.Errorf("compile the embedded rule %s: %w", r.Rule, err))
	}
	return check
}

// compile sets no limit on cost: the rules are fixed, and the schema has bounded the value.
func (r celRule) compile() (celCheck, error) {
	env, err := celEnvironment()
	if err != nil {
		return nil, err
	}
	// Kubernetes escapes the fields that are named like reserved words.
	parsed, issues := env.Parse(strings.ReplaceAll(r.Rule, "__namespace__", "namespace"))
	if issues.Err() != nil {
		return nil, issues.Err()
	}
	program, err := env.Program(parsed, cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, err
	}
	return func(path *field.Path, value any) *field.Error {
		result, _, err := program.Eval(map[string]any{"self": value})
		if result == types.True {
			return nil
		}
		var kind string
		switch value.(type) {
		case map[string]any:
			kind, value = "object", field.OmitValueType{}
		case []any:
			kind, value = "array", field.OmitValueType{}
		}
		if err != nil {
			return field.Invalid(path, kind, fmt.Sprintf("%v evaluating rule: %s", err, r.Message))
		}
		return field.Invalid(path, value, strings.TrimSpace(r.Message))
	}, nil
}

// comparesVersions reports whether the rule is about an update, which a file knows nothing of.
func (r celRule) comparesVersions() bool { return strings.Contains(r.Rule, "oldSelf") }
