package route

import (
	"net/url"
	"strings"
)

// Field is one header line.
type Field struct {
	// Value has no surrounding white space.
	Name, Value string
	// Raw is the HTTP/1 line as received, with its CRLF, or empty.
	Raw string
}

// Is reports whether the field has this name, in any case.
func (f *Field) Is(name string) bool { return EqualFold(f.Name, name) }

// EqualFold compares in any case of ASCII letters, which is all that HTTP folds.
func EqualFold(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if x, y := a[i], b[i]; x != y && (x^y != 0x20 || (x|0x20)-'a' > 'z'-'a') {
			return false
		}
	}
	return true
}

// Request is what routing reads of a request, in any HTTP version.
type Request struct {
	Method string
	// Host comes from Hostname, and Path from NormalizePath.
	Host, Path string
	// Query is as received, without the "?".
	Query  string
	Fields []Field
}

// Header returns the value of a field, with repeated lines joined.
func (r *Request) Header(name string) (value string, found bool) {
	var lines []string
	for i := range r.Fields {
		switch f := &r.Fields[i]; {
		case !f.Is(name):
		case found:
			lines = append(lines, f.Value)
		default:
			value, found = f.Value, true
		}
	}
	if lines == nil {
		return value, found
	}
	separator := ","
	if EqualFold(name, "cookie") {
		separator = "; "
	}
	return value + separator + strings.Join(lines, separator), true
}

// Param returns the first value of a query parameter, decoded.
func (r *Request) Param(name string) (string, bool) {
	for pair := range strings.SplitSeq(r.Query, "&") {
		if key, value, _ := strings.Cut(pair, "="); unescapeParam(key) == name {
			return unescapeParam(value), true
		}
	}
	return "", false
}

// unescapeParam leaves text with a broken escape as it is.
func unescapeParam(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

// Value returns the named header, or the first cookie of that name.
func (r *Request) Value(in Carrier, name string) (string, bool) {
	if in == InHeader {
		return r.Header(name)
	}
	cookies, _ := r.Header("cookie")
	for pair := range strings.SplitSeq(cookies, ";") {
		if key, value, ok := strings.Cut(strings.TrimLeft(pair, " "), "="); ok && key == name {
			return value, true
		}
	}
	return "", false
}

// Hostname reduces a Host field or an SNI to the name that routes match: lower case, with no port
// and no final dot.
func Hostname(authority string) string {
	if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') {
		authority = authority[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(authority, "."))
}
