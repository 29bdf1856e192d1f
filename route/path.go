package route

import (
	"errors"
	"net/url"
	"path"
	"strings"
)

// Paths that NormalizePath refuses.
var (
	ErrBadEscape        = errors.New("path has a malformed percent escape")
	ErrHiddenDotSegment = errors.New("path hides a dot segment")
)

// NormalizePath returns a path as it is matched: unreserved characters decoded, other escapes in upper
// case, slashes merged and dot segments resolved. If it had dot segments, the backend must get the
// normal form too, or it could resolve them to a path that another rule guards.
func NormalizePath(raw string) (normal string, hadDots bool, err error) {
	if IsPlainPath(raw) {
		return raw, false, nil
	}
	decoded, err := decodeUnreserved(raw)
	if err != nil {
		return "", false, err
	}
	directory := false
	for segment := range strings.SplitSeq(decoded, "/") {
		directory = segment == "" || isDots(segment)
		if isDots(segment) {
			hadDots = true
			continue
		}
		for part := range strings.SplitSeq(lookalikeSeparators.Replace(segment), "/") {
			if isDots(part) {
				return "", false, ErrHiddenDotSegment
			}
		}
	}
	if normal = path.Clean(decoded); directory && normal != "/" {
		normal += "/"
	}
	return normal, hadDots, nil
}

// IsPlainPath reports whether a glance shows that a path is normal. The kernel takes no others.
func IsPlainPath(raw string) bool {
	for i := range len(raw) {
		switch c := raw[i]; {
		case c == '%' || c == '\\' || c == ';':
			return false
		case (c == '/' || c == '.') && i > 0 && raw[i-1] == '/':
			return false
		}
	}
	return true
}

// lookalikeSeparators end a segment for some backends, though never for routing.
var lookalikeSeparators = strings.NewReplacer("%2F", "/", "%5C", "/", `\`, "/", ";", "/", "%3B", "/")

func isDots(segment string) bool { return segment == "." || segment == ".." }

func decodeUnreserved(raw string) (string, error) {
	var out strings.Builder
	for {
		at := strings.IndexByte(raw, '%')
		if at < 0 {
			return out.String() + raw, nil
		}
		escape := raw[at:min(at+3, len(raw))]
		char, err := url.PathUnescape(escape)
		if err != nil {
			return "", ErrBadEscape
		}
		if url.QueryEscape(char) != char {
			char = strings.ToUpper(escape)
		}
		out.WriteString(raw[:at])
		out.WriteString(char)
		raw = raw[at+3:]
	}
}
