package http1

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

// OrdinaryHead is the size up to which a head needs no room in the budget beyond its request's.
const OrdinaryHead = 8 << 10

// ErrOverloaded refuses a message for which there is no memory.
var ErrOverloaded = &Error{http.StatusServiceUnavailable, "the gateway is overloaded"}

// Stream reads messages from a connection and writes messages to it. One goroutine may do each.
type Stream struct {
	sock.Conn

	// remaining is what is left of the incoming body, or Chunked or UntilClose.
	remaining   int64
	scanner     ChunkScanner
	keep        keeping
	trailerText []byte
	trailers    []route.Field

	// encode makes chunks of the outgoing body.
	encode bool

	received, sent uint64
}

// keeping is how much of a chunked body's framing Next returns.
type keeping uint8

const (
	keepData keeping = iota
	keepChunks
	keepAll
)

// Traffic returns the bytes of messages read and written since the last call.
func (s *Stream) Traffic() (received, sent uint64) {
	received, sent = s.received, s.sent
	s.received, s.sent = 0, 0
	return received, sent
}

// ReadRequest reads the head of a request.
func (s *Stream) ReadRequest(h *Head) error {
	s.Expect(0)
	// Some clients send a line end after a body, and RFC 9112 asks servers to bear with one.
	for _, c := range []byte("\r\n") {
		in, err := s.Peek()
		if err != nil {
			return err
		}
		if in[0] != c && c == '\n' {
			return errStartLine
		}
		if in[0] != c {
			break
		}
		s.Discard(1)
	}
	err := s.readHead(h)
	if err == nil {
		err = h.ParseRequest()
	}
	s.Expect(h.Length)
	return err
}

// SkipLineEnd discards a buffered CRLF that precedes no request.
func (s *Stream) SkipLineEnd() {
	if s.Buffered() == len("\r\n") {
		if in, _ := s.Peek(); bytes.Equal(in, []byte("\r\n")) {
			s.Discard(len(in))
		}
	}
}

// ReadResponse reads the head of the response to a request with this method.
func (s *Stream) ReadResponse(h *Head, method string) error {
	err := s.readHead(h)
	if err == nil {
		err = h.ParseResponse(method)
	}
	s.Expect(h.Length)
	return err
}

func (s *Stream) readHead(h *Head) error {
	held := 0
	defer func() {
		if held > 0 {
			s.Budget().Add(-held)
		}
	}()
	for {
		in, err := s.Peek()
		if err != nil {
			return err
		}
		n, done, err := h.Feed(in)
		s.Discard(n)
		s.received += uint64(n)
		if done || err != nil {
			return err
		}
		if h.Size() > OrdinaryHead {
			if !s.Budget().Spare(h.Size() - held) {
				return ErrOverloaded
			}
			held = h.Size()
		}
	}
}

// Expect starts an incoming body.
func (s *Stream) Expect(length int64) {
	s.remaining, s.scanner, s.keep, s.trailerText, s.trailers = length, ChunkScanner{}, keepData, nil, nil
}

// Remaining is the number of bytes left in the incoming body, or negative if that is unknown.
func (s *Stream) Remaining() int64 { return s.remaining }

// KeepChunks makes Next return a chunked body with its framing, and with its trailers cleaned.
func (s *Stream) KeepChunks() { s.keep = keepChunks }

// KeepAll makes Next return a chunked body exactly as it arrives, from the state that passed leads to.
func (s *Stream) KeepAll(passed []byte) error {
	s.keep = keepAll
	_, err := s.scanner.Skip(passed)
	if s.scanner.Done() {
		s.remaining = 0
	}
	return err
}

// Ready reports whether Next would return without waiting.
func (s *Stream) Ready() bool { return s.remaining == 0 || s.Buffered() > 0 }

// Next returns the next piece of the incoming body, which may be empty and is valid until the next call.
func (s *Stream) Next() (data []byte, end bool, err error) {
	if s.remaining == 0 {
		return nil, true, nil
	}
	in, err := s.Peek()
	switch {
	case err == io.EOF && s.remaining == UntilClose:
		s.remaining = 0
		return nil, true, nil
	case err == io.EOF:
		return nil, false, io.ErrUnexpectedEOF
	case err != nil:
		return nil, false, err
	case s.remaining == Chunked:
		return s.nextChunk(in)
	case s.remaining > 0:
		in = in[:min(int64(len(in)), s.remaining)]
		s.remaining -= int64(len(in))
	}
	s.consume(len(in))
	return in, s.remaining == 0, nil
}

// AppendBody appends the next piece of an incoming body of known length to a slice, which grows to hold
// all of it.
func (s *Stream) AppendBody(to []byte) ([]byte, error) {
	to = slices.Grow(to, int(s.remaining))
	n, err := s.ReadDirect(to[len(to):][:s.remaining])
	s.remaining -= int64(n)
	s.received += uint64(n)
	return to[:len(to)+n], err
}

func (s *Stream) consume(n int) {
	s.Discard(n)
	s.received += uint64(n)
}

func (s *Stream) nextChunk(in []byte) (data []byte, end bool, err error) {
	var n int
	part := Data
	if s.keep == keepAll {
		n, err = s.scanner.Skip(in)
	} else {
		n, part, err = s.scanner.Next(in)
	}
	if err != nil {
		return nil, false, err
	}
	s.consume(n)
	if end = s.scanner.Done(); end {
		s.remaining = 0
	}
	switch {
	case part == Trailer:
		data, err = s.collectTrailers(in[:n], end)
	case part == Data || s.keep == keepChunks:
		data = in[:n]
	}
	return data, end, err
}

func (s *Stream) collectTrailers(text []byte, end bool) (data []byte, err error) {
	if !end || s.trailerText != nil || len(text) > len("\r\n") {
		s.trailerText = append(s.trailerText, text...)
		if !end {
			return nil, nil
		}
		s.trailers, err = parseTrailers(s.trailerText)
		if s.keep == keepChunks {
			text = append(AppendFields(nil, s.trailers), "\r\n"...)
		}
	}
	if s.keep == keepChunks {
		return text, err
	}
	return nil, err
}

// Trailers are those of the incoming body, once it has ended.
func (s *Stream) Trailers() []route.Field { return s.trailers }

// WriteHead queues a head, and sends nothing.
func (s *Stream) WriteHead(h *Head) error {
	s.encode = h.Length == Chunked
	s.setOutput(h.Append(s.Output()))
	return nil
}

// setOutput is SetOutput that counts what was appended.
func (s *Stream) setOutput(out []byte) {
	s.sent += uint64(len(out) - len(s.Output()))
	s.SetOutput(out)
}

// TrustChunks says that the outgoing body comes with its own framing.
func (s *Stream) TrustChunks() { s.encode = false }

// Put queues a piece of the outgoing body. It sends only what overfills the buffer.
func (s *Stream) Put(data []byte, end bool, trailers []route.Field) error {
	if len(data) > 0 {
		if s.encode {
			s.setOutput(appendChunkSize(s.Output(), len(data)))
		}
		if err := s.Queue(data); err != nil {
			return err
		}
		if s.sent += uint64(len(data)); s.encode {
			s.setOutput(append(s.Output(), "\r\n"...))
		}
	}
	if end && s.encode {
		s.setOutput(append(AppendFields(append(s.Output(), "0\r\n"...), trailers), "\r\n"...))
	}
	return nil
}

// CanSpliceBody reports whether SpliceBody is possible now, and worth it.
func (s *Stream) CanSpliceBody(from *Stream) bool {
	return from.remaining >= from.SpliceFrom() && !s.encode && s.CanSplice(&from.Conn)
}

// SpliceBody moves the rest of another stream's incoming body to this one, which must have been flushed.
func (s *Stream) SpliceBody(from *Stream) error {
	n, err := s.Splice(&from.Conn, from.remaining)
	from.remaining -= n
	from.received += uint64(n)
	s.sent += uint64(n)
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}
