package h2

import (
	"encoding/binary"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http2"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/http1"
)

var (
	errPseudo     = &http1.Error{Status: http.StatusBadRequest, Reason: "malformed pseudo-header fields"}
	errConnection = &http1.Error{Status: http.StatusBadRequest, Reason: "a connection-specific field in HTTP/2"}
	errLength     = &http1.Error{Status: http.StatusBadRequest, Reason: "the body does not match Content-Length"}
)

// nextHead waits for a head, and reports whether the stream ends with it.
func (s *Stream) nextHead() (f *headerBlock, bare bool, err error) {
	defer s.lock().Unlock()
	for len(s.heads) == 0 && s.err == nil && !s.ended {
		s.changed.Wait()
	}
	switch {
	case len(s.heads) > 0:
		f, s.heads[0], s.heads = s.heads[0], nil, s.heads[1:]
		return f, s.ended && len(s.heads) == 0 && len(s.pieces) == 0 && s.trailers == nil, nil
	case s.err != nil:
		return nil, false, s.err
	}
	return nil, false, errPseudo
}

// ReadRequest reads the head of a client's request, in the form that HTTP/1.1 would give it.
func (s *Stream) ReadRequest(h *http1.Head) error {
	f, bare, err := s.nextHead()
	if err != nil {
		return err
	}
	defer f.recycle()
	h.Method, h.Target = f.pseudo[pseudoMethod], f.pseudo[pseudoPath]
	authority := f.pseudo[pseudoAuthority]
	if authority != "" {
		h.Add("host", authority)
	}
	if err := copyFields(h, f, authority); err != nil {
		return err
	}
	switch {
	case len(h.Target) > http1.MaxLine:
		return http1.ErrLineTooLong
	case h.Method == http.MethodConnect:
	case f.pseudo[pseudoScheme] == "" || f.pseudo[pseudoProtocol] != "" || f.pseudo[pseudoStatus] != "":
		return errPseudo
	case !strings.HasPrefix(h.Target, "/") && h.Target != "*":
		return errPseudo
	}
	if err := h.CheckRequest(http1.Chunked); err != nil {
		return err
	}
	return s.expect(h, bare)
}

// ReadResponse reads the head of the response to a request with this method.
func (s *Stream) ReadResponse(h *http1.Head, method string) error {
	f, bare, err := s.nextHead()
	if err != nil {
		return err
	}
	defer f.recycle()
	if err := copyFields(h, f, ""); err != nil {
		return err
	}
	err = h.CheckResponse(f.pseudo[pseudoStatus], method, http1.Chunked)
	if err != nil || http1.Bodiless(method, h.Status) {
		return err
	}
	return s.expect(h, bare)
}

// expect settles the length of a body.
func (s *Stream) expect(h *http1.Head, bare bool) error {
	s.remaining = h.Length
	_, trailers := h.Get("trailer")
	switch {
	case bare && h.Length > 0:
		return errLength
	case bare:
		h.Length = 0
	case trailers || h.Length == 0 && h.Status != 0:
		// Trailers may follow, and HTTP/1.1 carries them only behind chunks.
		h.Remove("content-length")
		h.Length = http1.Chunked
	}
	return nil
}

func copyFields(h *http1.Head, f *headerBlock, authority string) error {
	var cookies []string
	size := len(h.Target)
	for _, field := range f.fields {
		size += len(field.Name) + len(field.Value)
		switch value := strings.Trim(field.Value, " \t"); field.Name {
		case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
			return errConnection
		case "te":
			if !strings.EqualFold(value, "trailers") {
				return errConnection
			}
			h.Add(field.Name, value)
		case "cookie":
			cookies = append(cookies, value)
		default:
			if field.Name != "host" || authority == "" || !strings.EqualFold(value, authority) {
				h.Add(field.Name, value)
			}
		}
	}
	if cookies != nil {
		h.Add("cookie", strings.Join(cookies, "; "))
	}
	if f.truncated() || size > http1.MaxHead || len(h.Fields) > http1.MaxFields {
		return http1.ErrHeadTooLarge
	}
	return nil
}

// WriteHead queues the head of a response to a client, or of a request to a backend.
func (s *Stream) WriteHead(h *http1.Head) error {
	defer s.lock().Unlock()
	c := s.conn
	if h.Status != 0 {
		if err := s.awaitRoom(false); err != nil {
			return err
		}
		var digits [3]byte
		block := appendField(c.newBlock(), ":status", string(strconv.AppendInt(digits[:0], int64(h.Status), 10)))
		s.writeBlock(appendFields(block, h.Fields), h.Length == 0 && h.Status >= http.StatusOK)
		return nil
	}
	switch {
	case s.err != nil:
		return s.err
	case c.goingAway || c.queued() > maxOutput/2:
		return ErrRefused
	}
	s.start(c.lastID + 1 + c.lastID%2)
	s.writeBlock(c.encodeRequest(h), h.Length == 0)
	return nil
}

func (c *Conn) encodeRequest(h *http1.Head) []byte {
	scheme := "http"
	if c.sock.TLS != nil {
		scheme = "https"
	}
	block := appendField(c.newBlock(), ":method", h.Method)
	block = appendField(appendField(block, ":scheme", scheme), ":path", h.Target)
	if h.Host != "" {
		block = appendField(block, ":authority", h.Host)
	}
	if h.Trailers {
		block = appendField(block, "te", "trailers")
	}
	return appendFields(block, h.Fields)
}

// Heads are encoded as plain literals. That costs some bytes, but takes no lookups and keeps no strings,
// and one client's fields can never be guessed from the size of another's on a shared connection.
const (
	literalField = 0x00
	emptyTable   = 0x20
)

func (c *Conn) newBlock() []byte {
	if c.tableDropped {
		return c.block[:0]
	}
	c.tableDropped = true
	return append(c.block[:0], emptyTable)
}

func appendFields(block []byte, fields []route.Field) []byte {
	for i := range fields {
		if f := &fields[i]; !f.Is("host") && !route.IsHopByHop(f.Name) {
			block = appendField(block, f.Name, f.Value)
		}
	}
	return block
}

func appendField(block []byte, name, value string) []byte {
	block = appendLength(append(block, literalField), len(name))
	for i := range len(name) {
		c := name[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		block = append(block, c)
	}
	return append(appendLength(block, len(value)), value...)
}

// appendLength writes an HPACK integer with a prefix of seven bits.
func appendLength(block []byte, n int) []byte {
	const full = 0x7f
	if n < full {
		return append(block, byte(n))
	}
	return binary.AppendUvarint(append(block, full), uint64(n-full))
}

func (s *Stream) writeBlock(block []byte, end bool) {
	c := s.conn
	if cap(block) <= http1.OrdinaryHead {
		c.block = block
	}
	s.queued(len(block), end)
	n := min(len(block), frameSize)
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: s.id, BlockFragment: block[:n], EndStream: end, EndHeaders: n == len(block),
	})
	for block = block[n:]; len(block) > 0; block = block[n:] {
		n = min(len(block), frameSize)
		_ = c.framer.WriteContinuation(s.id, n == len(block), block[:n])
	}
}
