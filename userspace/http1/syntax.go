package http1

import (
	"encoding/binary"
	"math/bits"
	"strings"

	"github.com/shunt-gateway/shunt/route"
)

// byteSet is the bytes that one part of a message may hold.
type byteSet [256]bool

var (
	tokenBytes  = alphanumericAnd("!#$%&'*+-.^_`|~")
	hostBytes   = alphanumericAnd("-._~!$&'()*+,;=:[]%")
	targetBytes = setOf(func(c byte) bool { return c > ' ' && c != 0x7f && c != '#' })
	textBytes   = setOf(func(c byte) bool { return c >= ' ' && c != 0x7f || c == '\t' })
)

func setOf(member func(byte) bool) (set byteSet) {
	for c := range set {
		set[c] = member(byte(c))
	}
	return set
}

func alphanumericAnd(others string) byteSet {
	return setOf(func(c byte) bool {
		return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || strings.IndexByte(others, c) >= 0
	})
}

// span returns the length of the longest prefix of s that is in the set.
func (set *byteSet) span(s string) int {
	for i := range len(s) {
		if !set[s[i]] {
			return i
		}
	}
	return len(s)
}

// textSpan is textBytes.span, eight bytes at a time while they hold no control character.
func textSpan(s string) (n int) {
	const each = 0x0101010101010101
	for ; len(s)-n >= 8; n += 8 {
		x := binary.LittleEndian.Uint64([]byte(s[n : n+8]))
		// Adding 1 wraps DEL to zero, which makes the control characters one range.
		if controls := ^((x&(0x7f*each)+each)&(0x7f*each) + 0x5f*each) &^ x & (0x80 * each); controls != 0 {
			n += bits.TrailingZeros64(controls) / 8
			break
		}
	}
	return n + textBytes.span(s[n:])
}

func (set *byteSet) holds(s string) bool { return set.span(s) == len(s) }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func trimBlanks(s string) string {
	for s != "" && isBlank(s[0]) {
		s = s[1:]
	}
	for s != "" && isBlank(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}

// hasToken reports whether a comma-separated list holds a token.
func hasToken(list, token string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if route.EqualFold(trimBlanks(item), token) {
			return true
		}
	}
	return false
}

var (
	errFieldName  = malformed("malformed header name, or a folded line")
	errFieldValue = malformed("a header value holds a control character")
)

// appendParsed parses lines up to the empty one with which text ends.
func appendParsed(fields []route.Field, text string) ([]route.Field, error) {
	for len(text) > len("\r\n") {
		colon := tokenBytes.span(text)
		if colon == 0 || text[colon] != ':' {
			return fields, errFieldName
		}
		end := colon + textSpan(text[colon:])
		if text[end] != '\r' || text[end+1] != '\n' {
			return fields, errFieldValue
		}
		if len(fields) == MaxFields {
			return fields, ErrHeadTooLarge
		}
		fields = append(fields, route.Field{Name: text[:colon], Value: trimBlanks(text[colon+1 : end]), Raw: text[:end+2]})
		text = text[end+2:]
	}
	return fields, nil
}

// parseLength reads a Content-Length: digits only, and too few to overflow.
func parseLength(s string) (n int64, ok bool) {
	for i := range len(s) {
		if !isDigit(s[i]) {
			return 0, false
		}
		n = n*10 + int64(s[i]-'0')
	}
	return n, s != "" && len(s) <= 18
}
