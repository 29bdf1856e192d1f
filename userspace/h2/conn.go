// Package h2 runs HTTP/2 connections, to clients and to backends alike, on the framer and HPACK decoder
// of golang.org/x/net/http2. Its streams carry the same Head as HTTP/1, so nothing is converted to
// net/http's types and back.
//
// A connection has a goroutine that reads frames into its streams, and one that writes whatever the
// streams have queued since its last write; an idle one keeps neither. One mutex guards the
// connection and all its streams.
package h2

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

// MaxStreams is the number of requests that a client may have open on one connection.
const MaxStreams = 250

const (
	protocolWindow = 65535
	frameSize      = 16 << 10
	tableSize      = 4096
	streamWindow   = 256 << 10
	// A client's uploads share a small window. A backend's responses go to many clients, and a slow one
	// must not hold up the rest.
	clientWindow  = 4 << 20
	backendWindow = 1 << 30
	// Streams wait while more than roomyOutput is queued. Only replies to a peer that does not read can
	// take the queue to maxOutput.
	roomyOutput = 128 << 10
	maxOutput   = 1 << 20
	// farewell bounds each step of closing.
	farewell = time.Second
)

// Errors of streams.
var (
	// ErrRefused means that the backend has not processed the request and never will.
	ErrRefused = errors.New("the backend refused the stream")
	// ErrClosed is wrapped in the error of a stream whose connection ended.
	ErrClosed = errors.New("the HTTP/2 connection is closed")
	errIdle   = errors.New("the HTTP/2 connection is idle")
)

// Timeouts bound a connection's waits.
type Timeouts struct {
	// Idle is how long it stays with no stream, and Stall how long one frame or one write may take.
	Idle, Stall time.Duration
	// Park is how long it keeps, with no stream, the memory that only traffic needs.
	Park time.Duration
}

// Conn is one HTTP/2 connection.
type Conn struct {
	sock     *sock.Conn
	timeouts Timeouts
	framer   *http2.Framer
	// accept takes a client's new streams. It is nil on a connection to a backend.
	accept func(*Stream)
	ended  func()
	// kick wakes the writing goroutine, and written is closed after its last write. writerAway is set
	// while there is none, for the next flush to start one.
	kick, written chan struct{}
	writerAway    atomic.Bool
	input

	mu      sync.Mutex
	streams map[uint32]*Stream
	lastID  uint32
	// active counts the streams that their owners have not closed.
	active    int
	idleSince sock.Instant
	// goingAway admits no new stream, and err ends the open ones too.
	goingAway, draining bool
	err                 error

	out *bytes.Buffer
	// block is where a head is encoded. Its first tells the peer that no table is used.
	block        []byte
	tableDropped bool
	writingSince sock.Instant
	// dismissed tells the writing goroutine to end after its next write.
	dismissed bool
	// blocked is set while some stream waits for the queue or the connection's window.
	blocked bool

	sendWindow, initialWindow int64
	maxStreams                int
	// receiveWindow is what the peer may still send, and consumed what it has not been granted again.
	receiveWindow, consumed int
}

var outputs = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func newConn(s *sock.Conn, timeouts Timeouts, window int) *Conn {
	c := &Conn{
		sock: s, timeouts: timeouts, kick: make(chan struct{}, 1), streams: map[uint32]*Stream{},
		sendWindow: protocolWindow, initialWindow: protocolWindow, maxStreams: MaxStreams, receiveWindow: window,
		idleSince: sock.Now(), written: make(chan struct{}),
	}
	c.newFramer()
	c.blocks.reset()
	return c
}

func (c *Conn) newFramer() {
	c.framer = http2.NewFramer(queue{c}, frameSource{c})
	c.framer.SetMaxReadFrameSize(frameSize)
	c.framer.SetReuseFrames()
}

// queue is the framer's output. Writing needs the mutex and cannot fail.
type queue struct{ *Conn }

func (q queue) Write(p []byte) (int, error) {
	if q.out == nil {
		q.out = outputs.Get().(*bytes.Buffer)
	}
	return q.out.Write(p)
}

func (c *Conn) queued() int {
	if c.out == nil {
		return 0
	}
	return c.out.Len()
}

func (c *Conn) greet(first http2.Setting) {
	_ = c.framer.WriteSettings(first,
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: streamWindow},
		http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: http1.MaxHead})
	_ = c.framer.WriteWindowUpdate(0, uint32(c.receiveWindow-protocolWindow))
}

// NewServer prepares a client's connection for Start. The reading goroutine calls accept, which must not
// block, and whoever takes the stream must Close it.
func NewServer(s *sock.Conn, timeouts Timeouts, accept func(*Stream)) *Conn {
	c := newConn(s, timeouts, clientWindow)
	c.accept = accept
	c.greet(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: MaxStreams})
	return c
}

// NewClient greets a backend and waits for its settings. The caller then calls Start.
func NewClient(s *sock.Conn, timeouts Timeouts) (*Conn, error) {
	c := newConn(s, timeouts, backendWindow)
	_, _ = io.WriteString(queue{c}, http2.ClientPreface)
	c.greet(http2.Setting{ID: http2.SettingEnablePush})
	err := s.Send(c.out.Bytes())
	if c.out.Reset(); err == nil {
		err = c.readSettings()
	}
	if err != nil {
		return nil, fmt.Errorf("start HTTP/2: %w", err)
	}
	return c, nil
}

// Start carries the connection on goroutines of its own. At its end it calls ended, which closes the socket.
func (c *Conn) Start(ended func()) {
	c.ended = ended
	c.flush()
	go c.writeFrames()
	go func() {
		if err := c.readPreface(); err != nil {
			c.end(err)
			return
		}
		c.run()
	}()
}

func (c *Conn) run() {
	if err := c.readFrames(); err != errPark {
		c.end(err)
		return
	}
	c.sock.Until(sock.Now().Add(c.timeouts.patrol()), 0)
	c.sock.Park(c.run)
}

func (c *Conn) end(err error) {
	c.dispatch()
	c.fail(err)
	patience := time.AfterFunc(farewell, c.sock.Interrupt)
	<-c.written
	patience.Stop()
	c.sock.Clear(sock.Stop)
	c.ended()
}

// fail ends every stream, and tells the peer why.
func (c *Conn) fail(err error) {
	c.mu.Lock()
	var code http2.ConnectionError
	if errors.Is(err, http2.ErrFrameTooLarge) {
		code = http2.ConnectionError(http2.ErrCodeFrameSize)
	}
	if errors.As(err, &code) || code != 0 || err == errIdle {
		c.goAway(http2.ErrCode(code))
	}
	c.goingAway, c.err = true, ErrClosed
	for _, s := range c.streams {
		c.abandon(s, fmt.Errorf("%w: %w", ErrClosed, err))
	}
	c.mu.Unlock()
	c.notify()
	c.flush()
}

func (c *Conn) goAway(code http2.ErrCode) {
	last := c.lastID
	if c.accept == nil {
		last = 0
	}
	_ = c.framer.WriteGoAway(last, code, nil)
	c.goingAway = true
}

// Drain asks a client to open no more streams. Those already on their way are still served, since the
// connection refuses none until a ping has gone round.
func (c *Conn) Drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining || c.goingAway {
		return
	}
	c.draining = true
	_ = c.framer.WriteGoAway(math.MaxInt32, http2.ErrCodeNo, nil)
	_ = c.framer.WritePing(false, [8]byte{})
	c.flush()
	time.AfterFunc(farewell, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.finishDrain()
	})
}

func (c *Conn) finishDrain() {
	if c.draining && !c.goingAway {
		c.goAway(http2.ErrCodeNo)
		c.flush()
	}
}

// Open returns a stream for one request to the backend, or nil if the connection has no room.
func (c *Conn) Open() *Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastID > math.MaxInt32-4*MaxStreams {
		c.goingAway = true
		c.flush()
	}
	if c.goingAway || c.active >= c.maxStreams {
		return nil
	}
	return c.newStream()
}

// flush has the queue sent soon.
func (c *Conn) flush() {
	select {
	case c.kick <- struct{}{}:
	default:
	}
	if c.writerAway.Load() && c.writerAway.CompareAndSwap(true, false) {
		go c.writeFrames()
	}
}

func (c *Conn) writeFrames() {
	for range c.kick {
		c.mu.Lock()
		if c.active > 1 && c.queued() < frameSize {
			// The other streams that are about to queue something can share this write.
			c.mu.Unlock()
			sock.Yield()
			c.mu.Lock()
		}
		out, last, dismissed := c.out, c.err != nil || c.goingAway && c.active == 0, c.dismissed
		c.out, c.writingSince, c.dismissed = nil, sock.Now(), false
		c.unblock()
		c.mu.Unlock()
		if c.send(out) != nil || last {
			c.sock.Signal(sock.Stop)
			close(c.written)
			return
		}
		if dismissed {
			// A flush that came before this mark has left its kick to be seen.
			if c.writerAway.Store(true); len(c.kick) == 0 || !c.writerAway.CompareAndSwap(true, false) {
				return
			}
		}
	}
}

func (c *Conn) send(out *bytes.Buffer) (err error) {
	if out != nil {
		c.sock.Budget().Add(2 * out.Len()) // As much again may be queued while this waits.
		err = c.sock.Send(out.Bytes())
		c.sock.Budget().Add(-2 * out.Len())
		out.Reset()
		outputs.Put(out)
	}
	c.mu.Lock()
	c.writingSince = 0
	c.mu.Unlock()
	return err
}

func (c *Conn) unblock() {
	if c.blocked {
		c.blocked = false
		for _, s := range c.streams {
			s.changed.Broadcast()
		}
	}
}

// grant lets the peer send n more bytes, once enough have gathered to be worth a frame.
func (c *Conn) grant(n int) {
	if c.consumed += n; c.consumed >= streamWindow {
		_ = c.framer.WriteWindowUpdate(0, uint32(c.consumed))
		c.receiveWindow += c.consumed
		c.consumed = 0
		c.flush()
	}
}
