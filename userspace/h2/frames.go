package h2

import (
	"errors"
	"io"
	"math"
	"time"

	"golang.org/x/net/http2"

	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

// A client may cause maxWaste of work in a second that serves no request. A frame costs one, and a stream
// that it starts and breaks off costs resetWaste. Each finished response earns some back.
const (
	maxWaste   = 4000
	resetWaste = 4
	// maxHeads bounds the interim responses that wait to be read.
	maxHeads = 16
)

const (
	errProtocol    = http2.ConnectionError(http2.ErrCodeProtocol)
	errFlowControl = http2.ConnectionError(http2.ErrCodeFlowControl)
	errFlood       = http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)
)

// input belongs to the reading goroutine, but for waste, which the mutex guards.
type input struct {
	blocks blockReader
	// opened waits for the rest of the buffer to be read, so that a small request starts with its body.
	opened []*Stream
	// abandoned waits for the mutex to be free, since their owners' callbacks take other locks.
	abandoned []func()
	// frameBytes is the size so far of the frame being read with its continuations, and frameHeld the part
	// of that which the budget counts.
	frameBytes, frameHeld int
	// packedTable is the peer's HPACK table while the connection is parked.
	packedTable []byte
	parked      bool

	waste      int
	wasteSince sock.Instant
	// pingDue excuses one ping after data, which is how gRPC measures a path.
	pingDue bool
}

// frameSource is the framer's input.
type frameSource struct{ *Conn }

func (f frameSource) Read(p []byte) (int, error) {
	if f.sock.Buffered() == 0 {
		f.dispatch()
	}
	n, err := f.sock.Read(p)
	if f.frameBytes += n; f.frameBytes > 2*frameSize {
		if f.frameBytes > 4*http1.MaxHead || !f.sock.Budget().Spare(n) {
			return 0, errFlood
		}
		f.frameHeld += n
	}
	return n, err
}

func (c *Conn) dispatch() {
	for _, s := range c.opened {
		c.accept(s)
	}
	clear(c.opened)
	c.opened = c.opened[:0]
}

func (c *Conn) notify() {
	for _, tell := range c.abandoned {
		tell()
	}
	c.abandoned = nil
}

func (c *Conn) readFrames() error {
	for {
		if err := c.awaitFrame(); err != nil {
			return err
		}
		now := sock.Now()
		c.sock.Until(now.Add(c.timeouts.Stall), 0)
		frame, err := c.blocks.readFrame(c.framer)
		if c.frameHeld > 0 {
			c.sock.Budget().Add(-c.frameHeld)
		}
		c.frameBytes, c.frameHeld = 0, 0
		if err = c.apply(frame, err, now); err != nil {
			return err
		}
	}
}

// readPreface reads a client's greeting. NewClient has read a backend's.
func (c *Conn) readPreface() error {
	if c.accept == nil {
		return nil
	}
	var preface [len(http2.ClientPreface)]byte
	if _, err := io.ReadFull(c.sock, preface[:]); err != nil {
		return err
	}
	if string(preface[:]) != http2.ClientPreface {
		return errProtocol
	}
	return c.readSettings()
}

// readSettings reads the frame that each peer must begin with.
func (c *Conn) readSettings() error {
	frame, err := c.blocks.readFrame(c.framer)
	if _, ok := frame.(*http2.SettingsFrame); err == nil && !ok {
		return errProtocol
	}
	return c.apply(frame, err, sock.Now())
}

// apply acts on a frame, or on the error that came in its place. It returns only the connection's errors.
func (c *Conn) apply(frame http2.Frame, err error, now sock.Instant) error {
	defer c.notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.wasteSince) > time.Second {
		c.waste, c.wasteSince = 0, now
	}
	if err == nil {
		err = c.handle(frame)
	}
	if err != nil {
		broken, ok := errors.AsType[http2.StreamError](err)
		if !ok {
			return err
		}
		c.refuse(broken)
	}
	if c.accept != nil && c.waste > maxWaste || c.queued() > maxOutput || c.stuck(now) {
		return errFlood
	}
	return nil
}

func (c *Conn) refuse(broken http2.StreamError) {
	c.waste += resetWaste
	_ = c.framer.WriteRSTStream(broken.StreamID, broken.Code)
	c.flush()
	if s := c.streams[broken.StreamID]; s != nil {
		c.abandon(s, broken)
	} else if c.accept != nil && !c.goingAway {
		c.lastID = max(c.lastID, broken.StreamID)
	}
}

func (c *Conn) handle(frame http2.Frame) error {
	switch f := frame.(type) {
	case *headerBlock:
		return c.onHeaders(f)
	case *http2.DataFrame:
		return c.onData(f)
	case *http2.WindowUpdateFrame:
		return c.onWindowUpdate(f)
	case *http2.RSTStreamFrame:
		return c.onReset(f)
	case *http2.SettingsFrame:
		return c.onSettings(f)
	case *http2.PingFrame:
		c.onPing(f)
	case *http2.GoAwayFrame:
		c.onGoAway(f)
	case *http2.PushPromiseFrame:
		return errProtocol
	default:
		c.waste++
	}
	return nil
}

// ignore passes over a frame for a stream that is not open. Such frames may have been on their way when
// the stream closed, unless it never existed.
func (c *Conn) ignore(id uint32) error {
	if id%2 == 0 || id > c.lastID && !c.goingAway {
		return errProtocol
	}
	return nil
}

func (c *Conn) onHeaders(f *headerBlock) error {
	id := f.StreamID
	s := c.streams[id]
	switch {
	case f.dependsOn == id:
		return http2.StreamError{StreamID: id, Code: http2.ErrCodeProtocol}
	case s != nil:
		return s.onHeaders(f)
	case c.accept != nil && id <= c.lastID && f.pseudos != 0:
		return errProtocol // Only trailers can have crossed a stream's end.
	case c.accept == nil || id <= c.lastID || id%2 == 0 || c.goingAway:
		c.waste++
		return c.ignore(id)
	case len(c.streams) >= MaxStreams || c.active >= 2*MaxStreams:
		return http2.StreamError{StreamID: id, Code: http2.ErrCodeRefusedStream}
	}
	s = c.newStream()
	s.start(id)
	c.opened = append(c.opened, s)
	return s.onHeaders(f)
}

func (c *Conn) onData(f *http2.DataFrame) error {
	size := int(f.Length)
	if c.receiveWindow -= size; c.receiveWindow < 0 {
		return errFlowControl
	}
	if len(f.Data()) > 0 {
		c.pingDue = true
	} else if !f.StreamEnded() {
		c.waste++
	}
	s := c.streams[f.StreamID]
	if s == nil {
		c.grant(size)
		return c.ignore(f.StreamID)
	}
	err := s.onData(f)
	if err != nil {
		c.grant(size)
	}
	return err
}

func (c *Conn) onWindowUpdate(f *http2.WindowUpdateFrame) error {
	if f.StreamID == 0 {
		if c.sendWindow += int64(f.Increment); c.sendWindow > math.MaxInt32 {
			return errFlowControl
		}
		c.unblock()
		return nil
	}
	s := c.streams[f.StreamID]
	if s == nil {
		return c.ignore(f.StreamID)
	}
	if s.sendWindow += int64(f.Increment); s.sendWindow > math.MaxInt32 {
		return http2.StreamError{StreamID: s.id, Code: http2.ErrCodeFlowControl}
	}
	s.changed.Broadcast()
	return nil
}

func (c *Conn) onReset(f *http2.RSTStreamFrame) error {
	s := c.streams[f.StreamID]
	switch {
	case s == nil:
		c.waste++
		return c.ignore(f.StreamID)
	case f.ErrCode == http2.ErrCodeRefusedStream && !s.headed:
		c.abandon(s, ErrRefused)
	default:
		c.abandon(s, http2.StreamError{StreamID: s.id, Code: f.ErrCode})
	}
	c.waste += resetWaste
	return nil
}

func (c *Conn) onSettings(f *http2.SettingsFrame) error {
	if c.waste += 1 + f.NumSettings(); f.IsAck() {
		return nil
	}
	before := c.initialWindow
	err := f.ForeachSetting(func(setting http2.Setting) error {
		switch setting.ID {
		case http2.SettingInitialWindowSize:
			c.initialWindow = int64(setting.Val)
		case http2.SettingMaxConcurrentStreams:
			c.maxStreams = int(min(setting.Val, MaxStreams))
		}
		return setting.Valid()
	})
	if err != nil {
		return err
	}
	for _, s := range c.streams {
		if s.sendWindow += c.initialWindow - before; s.sendWindow > math.MaxInt32 {
			return errFlowControl
		}
		s.changed.Broadcast()
	}
	_ = c.framer.WriteSettingsAck()
	c.flush()
	return nil
}

func (c *Conn) onPing(f *http2.PingFrame) {
	if !c.pingDue {
		c.waste++
	}
	if c.pingDue = false; f.IsAck() {
		c.finishDrain()
		return
	}
	_ = c.framer.WritePing(true, f.Data)
	c.flush()
}

func (c *Conn) onGoAway(f *http2.GoAwayFrame) {
	if c.waste++; c.accept != nil {
		return // The client closes the connection when it has what it wants.
	}
	c.goingAway = true
	for id, s := range c.streams {
		if id > f.LastStreamID {
			c.abandon(s, ErrRefused)
		}
	}
	c.flush()
}

// abandon ends a stream on the peer's account, and has its owner told.
func (c *Conn) abandon(s *Stream, err error) {
	s.end(err)
	if s.onAbandon != nil {
		c.abandoned = append(c.abandoned, s.onAbandon)
	}
}
