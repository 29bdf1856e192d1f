package controller

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"runtime"
	"sync"
	"weak"

	"github.com/shunt-gateway/shunt/route"
)

// maxPatternSize bounds the instructions of one route's regular expressions, and with them the memory
// that one author can take on every node: "a{999}" is six bytes of text and a thousand instructions.
const maxPatternSize = 50_000

func (s *ruleSet) compile(expr string) (*regexp.Regexp, *Problem) {
	if s.patternSize <= maxPatternSize {
		parsed, err := syntax.Parse(expr, syntax.Perl)
		if err != nil {
			return nil, notRE2(expr, err)
		}
		s.patternSize += sizeOf(parsed)
	}
	if s.patternSize > maxPatternSize {
		return nil, malformedf("the route's regular expressions are too large: over %d instructions together", maxPatternSize)
	}
	pattern, err := sharedPattern(expr)
	if err != nil {
		return nil, notRE2(expr, err)
	}
	return pattern, nil
}

// compiled maps an expression to a weak.Pointer[regexp.Regexp].
var compiled sync.Map

// sharedPattern compiles an expression once for all the routes that use it. Routes that come from one
// template then take its memory once, and find it in the processor's cache.
func sharedPattern(expr string) (*regexp.Regexp, error) {
	if known, ok := compiled.Load(expr); ok {
		if pattern := known.(weak.Pointer[regexp.Regexp]).Value(); pattern != nil {
			return pattern, nil
		}
	}
	pattern, err := route.CompilePattern(expr)
	if err != nil {
		return nil, err
	}
	pointer := weak.Make(pattern)
	compiled.Store(expr, pointer)
	runtime.AddCleanup(pattern, func(expr string) { compiled.CompareAndDelete(expr, pointer) }, expr)
	return pattern, nil
}

func notRE2(expr string, err error) *Problem {
	cause := err.Error()
	// The whole error repeats the expression, unescaped.
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		cause = invalid.Code.String()
	}
	return malformedf("%q is not an RE2 regular expression: %s", expr, cause)
}

// sizeOf estimates an expression's instructions without expanding its repeats.
func sizeOf(expr *syntax.Regexp) int {
	const runesPerInstruction = 8
	size := len(expr.Rune)
	if expr.Op == syntax.OpCharClass {
		size /= runesPerInstruction
	}
	for _, sub := range expr.Sub {
		size += sizeOf(sub)
	}
	if expr.Op == syntax.OpRepeat {
		size *= max(expr.Min, expr.Max, 1)
	}
	return size + 1
}
