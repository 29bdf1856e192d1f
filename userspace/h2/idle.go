package h2

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/net/http2/hpack"

	"github.com/shunt-gateway/shunt/userspace/sock"
)

var errPark = errors.New("the HTTP/2 connection has been parked")

// awaitFrame waits for input. It returns errPark when the connection is idle, and the wait can go on
// without a goroutine.
func (c *Conn) awaitFrame() error {
	for wait := c.timeouts.Park; c.sock.Buffered() == 0; wait *= 2 {
		c.dispatch()
		var err error
		if c.parked {
			c.sock.Until(sock.Now(), 0)
			err = c.sock.Watch() // A read through TLS would grow its buffers again.
		} else {
			wait = min(wait, c.timeouts.patrol())
			c.sock.Until(sock.Now().Add(wait), 0)
		}
		if err == nil {
			_, err = c.sock.Peek()
		}
		if err == sock.ErrTimeout {
			err = c.checkTimeouts()
		}
		if err != nil {
			return err
		}
	}
	if c.parked {
		return c.unpark()
	}
	return nil
}

// patrol is how often a silent connection's timeouts are checked.
func (t Timeouts) patrol() time.Duration { return min(t.Idle, t.Stall) / 2 }

func (c *Conn) checkTimeouts() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch now := sock.Now(); {
	case c.stuck(now):
		return sock.ErrTimeout
	case c.active == 0 && now.Sub(c.idleSince) > c.timeouts.Idle:
		c.goingAway = true
		return errIdle
	case c.active == 0 && !c.parked:
		c.park()
	}
	if c.parked {
		return errPark
	}
	return nil
}

// stuck reports whether the peer has stopped reading.
func (c *Conn) stuck(now sock.Instant) bool {
	return c.writingSince != 0 && now.Sub(c.writingSince) > c.timeouts.Stall
}

// park frees whatever traffic has grown, and the writing goroutine. Frames can still be sent.
func (c *Conn) park() {
	c.parked, c.packedTable, c.blocks.decoder = true, packTable(c.blocks.decoder), nil
	c.newFramer()
	c.streams, c.opened, c.block = map[uint32]*Stream{}, nil, nil
	c.dismissed = true
	c.flush()
}

func (c *Conn) unpark() error {
	c.blocks.reset()
	_, err := c.blocks.decoder.DecodeFull(c.packedTable)
	c.parked, c.packedTable = false, nil
	return err
}

// packTable returns the header block that gives a new decoder the same dynamic table, in a fraction of the
// memory. If the peer has made its table smaller, the copy keeps old entries longer, which shifts no index.
func packTable(decoder *hpack.Decoder) []byte {
	const firstDynamic, indexedField, indexingField = 62, 0x80, 0x40
	var newestFirst []hpack.HeaderField
	decoder.SetEmitEnabled(true) // A refused head leaves it off.
	for index := firstDynamic; ; index++ {
		reference := appendLength(nil, index)
		reference[0] |= indexedField
		fields, err := decoder.DecodeFull(reference)
		if err != nil {
			break
		}
		newestFirst = append(newestFirst, fields...)
	}
	var block []byte
	for _, f := range slices.Backward(newestFirst) {
		block = append(appendLength(append(block, indexingField), len(f.Name)), f.Name...)
		block = append(appendLength(block, len(f.Value)), f.Value...)
	}
	return slices.Clone(block)
}
