// Package sock is a buffered TCP or TLS connection made for a proxy. It holds a buffer only while there
// are bytes in it, counts every byte that crosses the socket, and seldom touches a timer.
//
// One goroutine may read while another writes. Signal, Interrupt and Inspect are safe from any.
package sock

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/shunt-gateway/shunt/internal/lane"
)

var epoch = time.Now()

// Instant is a reading of the monotonic clock, which is cheaper to take than a time.Time. Zero is never.
type Instant int64

// Now returns the current instant.
func Now() Instant { return Instant(time.Since(epoch)) }

// At converts a time.
func At(t time.Time) Instant { return Instant(t.Sub(epoch)) }

// Add returns the instant d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Sub returns the time since an earlier instant.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// Time converts the instant; never becomes the zero time.
func (i Instant) Time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return epoch.Add(time.Duration(i))
}

// Conn is one connection. It must not be copied once it has a socket.
type Conn struct {
	// TLS is set once a handshake has succeeded.
	TLS *tls.Conn

	descriptor
	budget  *Budget
	signals atomic.Uint32
	// holdsAck is set while an accepted socket saves its first ACK for the answer.
	holdsAck atomic.Bool
	reader
	writer
	records
}

// Adopt gives the Conn a socket that a Listener accepted.
func (c *Conn) Adopt(socket Accepted, budget *Budget) {
	c.fd, c.remote, c.budget = uintptr(socket.fd), socket.remote, budget
	c.holdsAck.Store(true)
}

// Dial connects the Conn to an address. Its segments are limited to mss unless that is zero.
func (c *Conn) Dial(ctx context.Context, address netip.AddrPort, timeout time.Duration, mss int, budget *Budget) error {
	// The kernel lane can follow neither keepalive probes nor subflows.
	dialer := net.Dialer{Timeout: timeout, KeepAlive: -1}
	dialer.SetMultipathTCP(false)
	if mss != 0 {
		dialer.Control = limitSegments(mss)
	}
	if err := startPoller(); err != nil {
		return err
	}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, address)
	if err != nil {
		return err
	}
	fd, err := detach(conn)
	if err != nil {
		return err
	}
	c.fd, c.remote, c.budget = uintptr(fd), address, budget
	// Quiet relies on the poller.
	if err = c.poll(&c.input, inputEvents); err != nil {
		c.close()
	}
	return err
}

// Budget is the one that the connection's memory is counted in.
func (c *Conn) Budget() *Budget { return c.budget }

// releaseAck reports whether the first ACK was still held.
func (c *Conn) releaseAck() bool { return c.holdsAck.Load() && c.holdsAck.Swap(false) }

// AckPromptly undoes Listen's saving of the first ACK, for a protocol in which no answer need follow.
func (c *Conn) AckPromptly() {
	if c.releaseAck() {
		setQuickAcks(c.fd, true)
	}
}

// Position counts the bytes that have crossed the socket.
func (c *Conn) Position() lane.Position { return lane.Position{Read: c.read, Written: c.written} }

// Signal is a reason to stop waiting for input.
type Signal uint32

// The signals. Stop ends every read, and Wake only those that Heed it.
const (
	Stop Signal = 1 << iota
	Wake
	interrupted
	// alarm means that the read timer has fired.
	alarm
)

// Signal makes the current or next read fail with ErrSignalled, until Clear.
func (c *Conn) Signal(s Signal) {
	c.signals.Or(uint32(s))
	c.input.ring()
}

func (c *Conn) signalled(s Signal) bool { return c.signals.Load()&uint32(s) != 0 }

// Clear withdraws a signal and reports whether it was raised.
func (c *Conn) Clear(s Signal) bool {
	return c.signalled(s) && c.signals.And(^uint32(s))&uint32(s) != 0
}

// StopReading raises or withdraws Stop.
func (c *Conn) StopReading(stop bool) {
	if stop {
		c.Signal(Stop)
	} else {
		c.Clear(Stop)
	}
}

// Interrupt fails the current and all later reads and writes.
func (c *Conn) Interrupt() {
	c.Signal(Stop | interrupted)
	c.output.ring()
}

// CloseWrite tells the peer that nothing more will be sent.
func (c *Conn) CloseWrite() error {
	if c.TLS != nil {
		if err := c.TLS.CloseWrite(); err != nil {
			return err
		}
	}
	return sendFIN(c.fd)
}

// Linger half-closes and discards input for a while. Closing with input unread would send a reset, which
// can destroy a response that the peer has not read yet.
func (c *Conn) Linger(limit time.Duration) {
	c.Until(Now().Add(limit), 0)
	for err := c.CloseWrite(); err == nil && Now() < c.until; {
		c.Discard(c.Buffered())
		_, err = c.Peek()
	}
}

// Close closes the connection and frees its buffers. Nobody may be reading or writing.
func (c *Conn) Close() {
	if c.TLS != nil {
		_ = c.TLS.CloseWrite() // The alert is a courtesy.
	}
	if c.corked {
		// Closing alone would drop the last bytes if any input were unread.
		_ = sendFIN(c.fd)
	}
	c.free()
}

// Reset is Close that tells the peer that the stream is broken, not ended.
func (c *Conn) Reset() {
	resetOnClose(c.fd)
	c.free()
}

func (c *Conn) free() {
	c.close()
	if c.timer != nil {
		c.timer.Stop()
	}
	c.in = nil
	c.Release()
	c.releaseOutput()
	c.releaseRecords()
}
