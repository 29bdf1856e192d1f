package http1

import (
	"net/http"
	"strings"

	"github.com/shunt-gateway/shunt/route"
)

// maxOptions bounds the names in Connection, each of which costs a pass over the fields.
const maxOptions = 32

var (
	errVersion    = &Error{http.StatusHTTPVersionNotSupported, "only HTTP/1.0, HTTP/1.1 and HTTP/2 are served"}
	errConnect    = &Error{http.StatusMethodNotAllowed, "CONNECT is not served"}
	errTarget     = malformed("malformed request target")
	errHost       = malformed("the request needs exactly one valid Host")
	errLength     = malformed("malformed or conflicting Content-Length")
	errCoding     = malformed("the only transfer coding served is one chunked, in HTTP/1.1")
	errFraming    = malformed("Content-Length together with Transfer-Encoding")
	errConnection = malformed("Connection names Host, a framing field, or too many fields")
)

// ParseRequest parses a complete head as a request.
func (h *Head) ParseRequest() error {
	rest := h.cutLine()
	method, after, _ := strings.Cut(h.Line[:len(h.Line)-2], " ")
	target, version, _ := strings.Cut(after, " ")
	h.Method, h.Target = method, target
	if err := h.parseVersion(version); err != nil {
		return err
	}
	var err error
	if h.Fields, err = appendParsed(h.Fields, rest); err != nil {
		return err
	}
	return h.CheckRequest(0)
}

// CheckRequest validates a request whose Method, Target and Fields are set, derives the rest from them
// and removes the hop-by-hop fields. With no framing field, the body's length is unframed.
func (h *Head) CheckRequest(unframed int64) error {
	switch {
	case h.Method == "" || !tokenBytes.holds(h.Method):
		return errStartLine
	case h.Method == http.MethodConnect:
		return errConnect
	case h.Target == "" || !targetBytes.holds(h.Target):
		return errTarget
	}
	hosts, err := h.interpret(unframed)
	if err != nil {
		return err
	}
	if hosts > 1 || hosts == 0 && !h.Legacy || !hostBytes.holds(h.Host) {
		return errHost
	}
	// After an upgrade to HTTP/2, the backend would get requests that no route has seen.
	if h.Upgrade != "" && (h.Legacy || h.Length != 0 || offersHTTP2(h.Upgrade)) {
		h.Upgrade = ""
	}
	if h.Target[0] == '/' || h.Target == "*" && h.Method == http.MethodOptions {
		return nil
	}
	return h.toOriginForm()
}

func offersHTTP2(protocols string) bool {
	protocols = strings.ToLower(protocols)
	return strings.Contains(protocols, "h2c") || hasToken(protocols, "h2") || strings.Contains(protocols, "http/")
}

// toOriginForm moves an absolute target's authority to Host, so that the backend sees one name only.
func (h *Head) toOriginForm() error {
	scheme, rest, _ := strings.Cut(h.Target, "://")
	end := hostBytes.span(rest)
	host, target := rest[:end], rest[end:]
	if target == "" || target[0] == '?' {
		target = "/" + target
	}
	if !route.EqualFold(scheme, "http") && !route.EqualFold(scheme, "https") || host == "" || target[0] != '/' {
		return errTarget
	}
	h.SetHost(host)
	h.SetTarget(target)
	return nil
}

// ParseResponse parses a complete head as the response to a request with this method.
func (h *Head) ParseResponse(method string) error {
	rest := h.cutLine()
	version, after, _ := strings.Cut(h.Line[:len(h.Line)-2], " ")
	code, reason, _ := strings.Cut(after, " ")
	if err := h.parseVersion(version); err != nil {
		return err
	}
	if !textBytes.holds(reason) {
		return errStartLine
	}
	var err error
	if h.Fields, err = appendParsed(h.Fields, rest); err != nil {
		return err
	}
	err = h.CheckResponse(code, method, UntilClose)
	h.Close = h.Close || h.Length == UntilClose
	return err
}

// CheckResponse is CheckRequest for a response whose Fields are set.
func (h *Head) CheckResponse(code, method string, unframed int64) error {
	status, ok := parseLength(code)
	if !ok || len(code) != 3 || status < 100 {
		return errStartLine
	}
	h.Status = int(status)
	_, err := h.interpret(unframed)
	if h.Status != http.StatusSwitchingProtocols || offersHTTP2(h.Upgrade) {
		h.Upgrade = ""
	}
	if Bodiless(method, h.Status) {
		h.Length = 0
	}
	return err
}

// Bodiless reports whether a response has no body, whatever its fields say.
func Bodiless(method string, status int) bool {
	return method == http.MethodHead || status < 200 || status == http.StatusNoContent || status == http.StatusNotModified
}

// cutLine sets Line and returns what follows it.
func (h *Head) cutLine() string {
	text := View(h.text)
	end := strings.IndexByte(text, '\n') + 1
	h.Line = text[:end]
	return text[end:]
}

func (h *Head) parseVersion(version string) error {
	h.Legacy = version == "HTTP/1.0"
	switch {
	case h.Legacy || version == "HTTP/1.1":
		return nil
	case len(version) == len("HTTP/1.1") && version[:5] == "HTTP/" && isDigit(version[5]) && version[6] == '.' && isDigit(version[7]):
		return errVersion
	}
	return errStartLine
}

// controls is what a head's fields say about its connection and framing.
type controls struct {
	hosts                     int
	sized, chunked            bool
	close, keepAlive, upgrade bool
	// plain is cleared by a Connection field that says anything but keep-alive.
	plain bool
	// named[:names] are the other fields that Connection makes hop-by-hop.
	named [maxOptions]string
	names int
}

// interpret reads the fields that the gateway acts on, and drops those that must not pass.
func (h *Head) interpret(unframed int64) (hosts int, err error) {
	c := controls{plain: true}
	h.Length = unframed
	kept := 0
	for i := range h.Fields {
		keep, err := c.read(h, &h.Fields[i])
		if err != nil {
			return 0, err
		}
		if keep {
			if kept != i {
				h.Fields[kept] = h.Fields[i]
			}
			kept++
		}
	}
	h.Fields = h.Fields[:kept]
	if c.sized && c.chunked {
		return 0, errFraming
	}
	if !c.plain {
		h.Remove("connection")
		h.Remove("keep-alive")
	}
	for _, name := range c.named[:c.names] {
		h.Remove(name)
	}
	if !c.upgrade {
		h.Upgrade = ""
	}
	h.Close = c.close || h.Legacy && !c.keepAlive
	return c.hosts, nil
}

func (c *controls) read(h *Head, f *route.Field) (keep bool, err error) {
	switch {
	case f.Is("host"):
		c.hosts++
		h.Host = f.Value
	case f.Is("content-length"):
		length, ok := parseLength(f.Value)
		if !ok || c.sized && length != h.Length {
			return false, errLength
		}
		keep = !c.sized
		c.sized, h.Length = true, length
		return keep, nil
	case f.Is("expect"):
		h.Continue = h.Continue || route.EqualFold(f.Value, "100-continue")
	case route.IsHopByHop(f.Name):
		return c.readHopByHop(h, f)
	}
	return true, nil
}

func (c *controls) readHopByHop(h *Head, f *route.Field) (keep bool, err error) {
	switch {
	case f.Is("connection"):
		return true, c.readOptions(f.Value)
	case f.Is("transfer-encoding"):
		if c.chunked || h.Legacy || !route.EqualFold(f.Value, "chunked") {
			return false, errCoding
		}
		c.chunked, h.Length = true, Chunked
		return true, nil
	case f.Is("keep-alive"):
		return h.Status != 0, nil
	case f.Is("te"):
		h.Trailers = h.Trailers || hasToken(f.Value, "trailers")
	case f.Is("upgrade") && h.Upgrade == "":
		h.Upgrade = f.Value
	}
	return false, nil
}

func (c *controls) readOptions(list string) error {
	if route.EqualFold(list, "keep-alive") {
		c.keepAlive = true
		return nil
	}
	c.plain = false
	for option := range strings.SplitSeq(list, ",") {
		switch option = trimBlanks(option); {
		case route.EqualFold(option, "close"):
			c.close = true
		case route.EqualFold(option, "keep-alive"):
			c.keepAlive = true
		case route.EqualFold(option, "upgrade"):
			c.upgrade = true
		case frames(option) || c.names == maxOptions:
			return errConnection
		default:
			c.named[c.names] = option
			c.names++
		}
	}
	return nil
}

// frames reports whether a field decides where a message goes or where it ends.
func frames(name string) bool {
	return route.EqualFold(name, "host") || route.EqualFold(name, "content-length") || route.EqualFold(name, "transfer-encoding")
}

// CleanTrailers drops the fields that only a head may hold, since some servers merge the two.
func CleanTrailers(fields []route.Field) []route.Field {
	return route.DropFields(fields, func(name string) bool {
		return frames(name) || route.IsHopByHop(name) || route.IsForwarding(name)
	})
}

// parseTrailers parses all the Trailer parts of a chunked body, joined. The fields point into text.
func parseTrailers(text []byte) ([]route.Field, error) {
	fields, err := appendParsed(nil, View(text))
	return CleanTrailers(fields), err
}
