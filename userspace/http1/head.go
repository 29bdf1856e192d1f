// Package http1 parses and writes HTTP/1 messages. It is strict, since a proxy that reads a message
// differently from its backend lets requests past the routes, and it allocates nothing once a Head has
// grown to its traffic.
//
// A Head is fed bytes until it has seen the empty line, and is then parsed in one pass:
//
//	n, done, err := head.Feed(received)
//	err = head.ParseRequest()
//
// Its strings point into its own copy of the text, and last until the next Reset.
package http1

import (
	"bytes"
	"net/http"
	"strconv"
	"unsafe"

	"github.com/shunt-gateway/shunt/route"
)

// Limits on a head.
const (
	MaxHead   = 128 << 10
	MaxLine   = 32 << 10
	MaxFields = 1000
)

// OrdinaryFields is the most fields whose room is kept for the next head.
const OrdinaryFields = 128

// Lengths of bodies whose size is not known in advance.
const (
	Chunked    = -1
	UntilClose = -2
)

// Error is a fault in a message, and the status that a request with that fault gets.
type Error struct {
	Status int
	Reason string
}

func (e *Error) Error() string { return e.Reason }

func malformed(reason string) *Error { return &Error{http.StatusBadRequest, reason} }

// Errors for messages past the limits.
var (
	ErrLineTooLong  = &Error{http.StatusRequestURITooLong, "the request line is too long"}
	ErrHeadTooLarge = &Error{http.StatusRequestHeaderFieldsTooLarge, "the header fields are too large"}
)

var (
	errBareLF    = malformed("a line ends without a carriage return")
	errStartLine = malformed("malformed start line")
)

// Head is the start line and fields of a request or a response, in any HTTP version.
type Head struct {
	// Line is the start line as received, with its CRLF. If it is empty, one is made for HTTP/1.1.
	Line string
	// Method, Target and Host are a request's. Target is in origin form, or "*".
	Method, Target, Host string
	// Status is a response's.
	Status int
	// Fields holds no hop-by-hop field but those that may pass as they are: "Transfer-Encoding: chunked",
	// a plain "Connection: keep-alive" and, in a response, Keep-Alive.
	Fields []route.Field
	// Length is the size of the body that follows, or Chunked or UntilClose.
	Length int64
	// Upgrade lists the protocols that the sender offers or switches to.
	Upgrade string
	// Legacy marks HTTP/1.0.
	Legacy bool
	// Close means that the connection carries nothing after this exchange.
	Close bool
	// Continue marks "Expect: 100-continue", and Trailers "TE: trailers".
	Continue, Trailers bool

	text      []byte
	lineStart int
	begun     bool
}

// Reset empties the head, and keeps its memory unless that has grown unusually large.
func (h *Head) Reset() {
	if cap(h.text) > OrdinaryHead || cap(h.Fields) > OrdinaryFields {
		*h = Head{}
		return
	}
	*h = Head{text: h.text[:0], Fields: h.Fields[:0]}
}

// Size is the number of bytes that the head has been fed.
func (h *Head) Size() int { return len(h.text) }

// Footprint is roughly the memory that the head takes.
func (h *Head) Footprint() int {
	size := len(h.Target)
	for i := range h.Fields {
		size += len(h.Fields[i].Name) + len(h.Fields[i].Value)
	}
	return max(size, len(h.text)) + len(h.Fields)*int(unsafe.Sizeof(route.Field{}))
}

// Begun reports whether any byte has been fed, even one that was refused.
func (h *Head) Begun() bool { return h.begun }

// Feed takes the first n bytes of p, and reports whether they complete the head.
func (h *Head) Feed(p []byte) (n int, done bool, err error) {
	before := len(h.text)
	h.begun = h.begun || len(p) > 0
	if before == 0 && len(p) > 0 && !tokenBytes[p[0]] {
		return 0, false, errStartLine
	}
	for !done {
		at := bytes.IndexByte(p[n:], '\n')
		if at < 0 {
			n = len(p)
			break
		}
		n += at + 1
		if n > 1 && p[n-2] != '\r' || n == 1 && h.text[before-1] != '\r' {
			return 0, false, errBareLF
		}
		if h.lineStart == 0 && before+n > MaxLine {
			return 0, false, ErrLineTooLong
		}
		done = before+n-h.lineStart == len("\r\n")
		h.lineStart = before + n
	}
	switch {
	case h.lineStart == 0 && before+n > MaxLine:
		return 0, false, ErrLineTooLong
	case before+n > MaxHead:
		return 0, false, ErrHeadTooLarge
	}
	h.text = append(h.text, p[:n]...)
	return n, done, nil
}

// View returns bytes as a string without copying them. They must not change while it is in use.
func View(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Get returns the value of the first field with this name.
func (h *Head) Get(name string) (value string, found bool) {
	for i := range h.Fields {
		if h.Fields[i].Is(name) {
			return h.Fields[i].Value, true
		}
	}
	return "", false
}

// Add appends a field.
func (h *Head) Add(name, value string) {
	h.Fields = append(h.Fields, route.Field{Name: name, Value: value})
}

// Remove drops every field with this name.
func (h *Head) Remove(name string) {
	h.Fields = route.DropFields(h.Fields, func(other string) bool { return route.EqualFold(other, name) })
}

// SetHost changes a request's Host field where it stands, or adds one.
func (h *Head) SetHost(host string) {
	h.Host = host
	for i := range h.Fields {
		if f := &h.Fields[i]; f.Is("host") {
			f.Value, f.Raw = host, ""
			return
		}
	}
	h.Add("Host", host)
}

// SetTarget changes a request's target.
func (h *Head) SetTarget(target string) { h.Target, h.Line = target, "" }

// Append appends the head as HTTP/1 text, with the fields that its Length and Upgrade call for.
func (h *Head) Append(out []byte) []byte {
	out = AppendFields(h.appendLine(out), h.Fields)
	if h.Length == Chunked {
		if _, found := h.Get("transfer-encoding"); !found {
			out = append(out, "Transfer-Encoding: chunked\r\n"...)
		}
	}
	if h.Upgrade != "" {
		out = appendAll(out, "Connection: Upgrade\r\nUpgrade: ", h.Upgrade, "\r\n")
	}
	return append(out, "\r\n"...)
}

func (h *Head) appendLine(out []byte) []byte {
	switch {
	case h.Line != "":
		return append(out, h.Line...)
	case h.Status != 0:
		out = strconv.AppendInt(append(out, "HTTP/1.1 "...), int64(h.Status), 10)
		return appendAll(out, " ", http.StatusText(h.Status), "\r\n")
	case h.Legacy:
		return appendAll(out, h.Method, " ", h.Target, " HTTP/1.0\r\n")
	}
	return appendAll(out, h.Method, " ", h.Target, " HTTP/1.1\r\n")
}

// AppendFields appends one line for each field, as it was received if it was.
func AppendFields(out []byte, fields []route.Field) []byte {
	for i := range fields {
		if f := &fields[i]; f.Raw != "" {
			out = append(out, f.Raw...)
		} else {
			out = appendAll(out, f.Name, ": ", f.Value, "\r\n")
		}
	}
	return out
}

func appendAll(out []byte, parts ...string) []byte {
	for _, part := range parts {
		out = append(out, part...)
	}
	return out
}
