package h2

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/net/http2"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

const (
	frameHeader = 9
	// smallPiece is the most that gets a copy of its own. Thousands of streams may each hold a short message.
	smallPiece = 2 << 10
)

var errCancelled = errors.New("the stream was cancelled")

// Stream is one request and its response. One goroutine may read it while another writes.
type Stream struct {
	conn    *Conn
	id      uint32
	changed sync.Cond
	// err says why the stream closed early. What had arrived in full can still be read.
	err       error
	onAbandon func()

	// heads wait to be read: a request's, or a response's after its interim ones.
	heads   []*headerBlock
	oneHead [1]*headerBlock
	// pieces hold the unread data, and lent is the buffer that Next returned last.
	pieces   [][]byte
	onePiece [1][]byte
	lent     []byte
	trailers []route.Field
	// headed is set by the final head, and ended by END_STREAM.
	headed, ended, stopped bool
	// remaining is what Content-Length still promises, or negative.
	remaining               int64
	receiveWindow, consumed int

	sendWindow        int64
	finished, waiting bool

	received, sent uint64
}

var streams = sync.Pool{New: func() any { return new(Stream) }}

func (c *Conn) newStream() *Stream {
	s := streams.Get().(*Stream)
	s.conn, s.remaining, s.receiveWindow = c, -1, streamWindow
	s.changed.L, s.heads, s.pieces = &c.mu, s.oneHead[:0], s.onePiece[:0]
	c.active++
	return s
}

func (s *Stream) start(id uint32) {
	c := s.conn
	s.id, s.sendWindow = id, c.initialWindow
	c.lastID, c.streams[id] = id, s
}

func (s *Stream) fault(code http2.ErrCode) error {
	return http2.StreamError{StreamID: s.id, Code: code}
}

func (s *Stream) onHeaders(f *headerBlock) error {
	s.received += uint64(f.Length) + frameHeader
	switch {
	case s.ended:
		return s.fault(http2.ErrCodeStreamClosed)
	case !s.headed && len(s.heads) < maxHeads:
		status := f.pseudo[pseudoStatus]
		s.heads, s.headed = append(s.heads, f), s.conn.accept != nil || status == "" || status[0] != '1'
	case !s.headed || !f.endsStream() || f.truncated() || f.pseudos != 0:
		return s.fault(http2.ErrCodeProtocol)
	default:
		s.trailers = http1.CleanTrailers(f.fields)
	}
	s.arrived(f.endsStream())
	return nil
}

func (s *Stream) onData(f *http2.DataFrame) error {
	switch s.receiveWindow -= int(f.Length); {
	case s.ended:
		return s.fault(http2.ErrCodeStreamClosed)
	case !s.headed:
		return s.fault(http2.ErrCodeProtocol)
	case s.receiveWindow < 0:
		return s.fault(http2.ErrCodeFlowControl)
	case s.conn.accept != nil && len(s.pieces) > 2 && s.conn.sock.Budget().Tight():
		return s.fault(http2.ErrCodeEnhanceYourCalm)
	}
	s.received += uint64(f.Length) + frameHeader
	s.store(f.Data())
	s.grant(int(f.Length) - len(f.Data()))
	s.arrived(f.StreamEnded())
	return nil
}

func (s *Stream) store(data []byte) {
	if len(s.pieces) == 0 && len(data) > 0 && len(data) <= smallPiece {
		s.pieces = append(s.pieces, slices.Clip(slices.Clone(data)))
		return
	}
	for len(data) > 0 {
		if n := len(s.pieces); n == 0 || len(s.pieces[n-1]) == cap(s.pieces[n-1]) {
			s.pieces = append(s.pieces, s.conn.sock.Budget().Get()[:0])
		}
		last := &s.pieces[len(s.pieces)-1]
		n := min(len(data), sock.BufferSize-len(*last))
		*last, data = append(*last, data[:n]...), data[n:]
	}
}

func (s *Stream) arrived(end bool) {
	if s.ended = end; end && s.finished {
		delete(s.conn.streams, s.id)
	}
	s.changed.Broadcast()
}

// grant lets the peer replace n bytes that have left the stream.
func (s *Stream) grant(n int) {
	c := s.conn
	c.grant(n)
	if s.consumed += n; s.consumed >= streamWindow/4 && !s.ended && s.err == nil {
		_ = c.framer.WriteWindowUpdate(s.id, uint32(s.consumed))
		s.receiveWindow += s.consumed
		s.consumed = 0
		c.flush()
	}
}

// end closes the stream without a word to the peer.
func (s *Stream) end(err error) {
	delete(s.conn.streams, s.id)
	if s.err == nil {
		s.err = err
	}
	s.changed.Broadcast()
}

func (s *Stream) reset(code http2.ErrCode) {
	if c := s.conn; c.streams[s.id] == s {
		_ = c.framer.WriteRSTStream(s.id, code)
		c.flush()
	}
	s.end(errCancelled)
}

func (s *Stream) lock() (unlock *sync.Mutex) {
	s.conn.mu.Lock()
	return &s.conn.mu
}

// OnAbandon names what to call if the peer resets the stream or the connection ends. It reports whether
// the stream is still open.
func (s *Stream) OnAbandon(tell func()) bool {
	defer s.lock().Unlock()
	s.onAbandon = tell
	return s.err == nil
}

// Ready reports whether Next would return without waiting.
func (s *Stream) Ready() bool {
	defer s.lock().Unlock()
	return s.ready()
}

func (s *Stream) ready() bool { return len(s.pieces) > 0 || s.ended || s.err != nil }

// Next returns the next piece of the incoming body, which may be empty and is valid until the next call.
func (s *Stream) Next() (data []byte, end bool, err error) {
	defer s.lock().Unlock()
	s.release()
	for !s.ready() && !s.stopped {
		s.changed.Wait()
	}
	switch {
	case s.stopped:
		return nil, false, sock.ErrSignalled
	case len(s.pieces) > 0:
		s.lent = s.pieces[0]
		s.pieces = slices.Delete(s.pieces, 0, 1)
		s.grant(len(s.lent))
	case !s.ended:
		return nil, false, s.err
	}
	end = s.ended && len(s.pieces) == 0
	if s.remaining >= 0 {
		if s.remaining -= int64(len(s.lent)); s.remaining < 0 || end && s.remaining > 0 {
			return nil, false, errLength
		}
	}
	return s.lent, end, nil
}

// Release frees the piece that Next returned last.
func (s *Stream) Release() {
	defer s.lock().Unlock()
	s.release()
}

func (s *Stream) release() {
	if cap(s.lent) == sock.BufferSize {
		s.conn.sock.Budget().Put((*sock.Buffer)(s.lent[:sock.BufferSize]))
	}
	s.lent = nil
}

// Trailers are those of the incoming body, once Next has returned its end.
func (s *Stream) Trailers() []route.Field { return s.trailers }

// StopReading makes Next fail, or lets it go on.
func (s *Stream) StopReading(stop bool) {
	defer s.lock().Unlock()
	s.stopped = stop
	s.changed.Broadcast()
}

// Put queues a piece of the outgoing body, and waits while the peer or the queue has no room.
func (s *Stream) Put(data []byte, end bool, trailers []route.Field) error {
	defer s.lock().Unlock()
	if s.finished {
		return nil // The head said that there is no body.
	}
	c, last := s.conn, end && len(trailers) == 0
	for len(data) > 0 || last && !s.finished {
		if err := s.awaitRoom(len(data) > 0); err != nil {
			return err
		}
		n := int(max(0, min(int64(len(data)), frameSize, s.sendWindow, c.sendWindow)))
		s.sendWindow, c.sendWindow, c.pingDue = s.sendWindow-int64(n), c.sendWindow-int64(n), true
		_ = c.framer.WriteData(s.id, last && n == len(data), data[:n])
		s.queued(n, last && n == len(data))
		data = data[n:]
	}
	if !end || last {
		return nil
	}
	if err := s.awaitRoom(false); err != nil {
		return err
	}
	s.writeBlock(appendFields(c.newBlock(), trailers), true)
	return nil
}

func (s *Stream) awaitRoom(forData bool) error {
	c := s.conn
	for s.err == nil && (c.queued() > roomyOutput || forData && min(s.sendWindow, c.sendWindow) <= 0) {
		c.blocked, s.waiting = true, true
		c.flush()
		s.changed.Wait()
		s.waiting = false
	}
	return s.err
}

func (s *Stream) queued(size int, end bool) {
	if s.sent += uint64(size) + frameHeader; !end {
		return
	}
	c := s.conn
	s.finished, c.waste = true, max(0, c.waste-2)
	if s.ended {
		delete(c.streams, s.id)
	}
}

// Flush has the queued frames sent soon.
func (s *Stream) Flush() error {
	s.conn.flush()
	return nil
}

// Interrupt resets the stream, which fails its reads and writes.
func (s *Stream) Interrupt() {
	defer s.lock().Unlock()
	s.reset(http2.ErrCodeCancel)
}

// Inspect describes the stream as a socket's state would.
func (s *Stream) Inspect() sock.State {
	retransmits := s.conn.sock.Inspect().Retransmits
	defer s.lock().Unlock()
	state := sock.State{Moved: s.received + s.sent, Unread: len(s.pieces), Gone: s.err != nil, Retransmits: retransmits}
	if s.waiting {
		state.Unacked = 1
	}
	return state
}

// Sever ends the stream's whole connection, whose peer has stopped acknowledging.
func (s *Stream) Sever() { s.conn.sock.Interrupt() }

// Traffic returns the bytes of the frames read and written.
func (s *Stream) Traffic() (received, sent uint64) {
	defer s.lock().Unlock()
	return s.received, s.sent
}

// Close resets the stream unless both sides have finished. Its memory may then serve another.
func (s *Stream) Close() {
	defer s.lock().Unlock()
	c := s.conn
	switch {
	case c.accept == nil:
		s.reset(http2.ErrCodeCancel)
	case s.finished:
		s.reset(http2.ErrCodeNo)
	default:
		s.reset(http2.ErrCodeInternal)
	}
	s.release()
	for _, s.lent = range s.pieces {
		c.grant(len(s.lent))
		s.release()
	}
	s.pieces = nil
	if c.active--; c.active == 0 {
		if c.idleSince = sock.Now(); c.goingAway {
			c.flush()
		}
	}
	// After any other end, onAbandon may still be about to run.
	if s.err == errCancelled {
		*s = Stream{}
		streams.Put(s)
	}
}
