package route

import (
	"regexp"
	"slices"
	"strings"
)

// PathKind is how a match reads the path. The values are in order of precedence.
type PathKind uint8

// The kinds.
const (
	PathExact PathKind = iota
	PathRegexp
	PathPrefix
)

// Match holds conditions that must all be true.
type Match struct {
	PathKind PathKind
	// Path is as written in the route.
	Path    string
	Pattern *regexp.Regexp
	// Method is empty for any.
	Method         string
	Headers, Query []Condition
}

// Condition tests one header or query parameter, against Pattern if it is set and else against Value.
type Condition struct {
	Name, Value string
	Pattern     *regexp.Regexp
}

// CompilePattern compiles an RE2 expression that must match a whole value.
func CompilePattern(expr string) (*regexp.Regexp, error) {
	// Alone first: ")(" would pass inside the group, and errors should quote what the user wrote.
	if _, err := regexp.Compile(expr); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?:` + expr + `)$`)
}

func (c *Condition) accepts(value string, found bool) bool {
	if c.Pattern != nil {
		return found && c.Pattern.MatchString(value)
	}
	return found && value == c.Value
}

// HasPattern reports whether the match needs a regular expression.
func (m *Match) HasPattern() bool {
	isPattern := func(c Condition) bool { return c.Pattern != nil }
	return m.PathKind == PathRegexp || slices.ContainsFunc(m.Headers, isPattern) || slices.ContainsFunc(m.Query, isPattern)
}

// literalPath returns an Exact or PathPrefix value in the form in which requests are matched. A prefix
// loses its final slash, so "/" becomes "".
func (m *Match) literalPath() string {
	path, _, err := NormalizePath(m.Path)
	if err != nil {
		path = m.Path
	}
	if m.PathKind == PathPrefix {
		return strings.TrimSuffix(path, "/")
	}
	return path
}

// acceptsRest tests all but a literal path, which the index has already matched.
func (m *Match) acceptsRest(r *Request) bool {
	if m.Method != "" && m.Method != r.Method {
		return false
	}
	for i := range m.Headers {
		if c := &m.Headers[i]; !c.accepts(r.Header(c.Name)) {
			return false
		}
	}
	for i := range m.Query {
		if c := &m.Query[i]; !c.accepts(r.Param(c.Name)) {
			return false
		}
	}
	return m.PathKind != PathRegexp || m.Pattern.MatchString(r.Path)
}
