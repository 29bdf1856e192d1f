package sock

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type writer struct {
	out       []byte
	outBuffer *Buffer
	written   uint64

	corked bool
	// writeUntil is set by crypto/tls, for its last alert.
	writeUntil time.Time
}

// Output returns the pending output, for the caller to append to and pass to SetOutput.
func (c *Conn) Output() []byte {
	if c.outBuffer == nil {
		c.outBuffer = c.budget.Get()
		c.out = c.outBuffer[:0]
	}
	return c.out
}

// SetOutput replaces the pending output.
func (c *Conn) SetOutput(out []byte) { c.out = out }

// Queue adds p to the pending output, or sends both if that would overfill the buffer.
func (c *Conn) Queue(p []byte) error {
	if len(c.out)+len(p) < BufferSize {
		c.out = append(c.Output(), p...)
		return nil
	}
	if c.TLS == nil {
		defer c.releaseOutput()
		return c.transmit(c.out, p)
	}
	// Both go in the same packets.
	corked := c.corked
	c.corked = corked || len(p) > 0
	err := c.Flush()
	if c.corked = corked; err != nil {
		return err
	}
	return c.Send(p)
}

// Flush sends the pending output.
func (c *Conn) Flush() error {
	err := c.Send(c.out)
	c.releaseOutput()
	return err
}

// Cork lets the last bytes written share a packet with the FIN. Close or Linger must follow at once.
func (c *Conn) Cork() { c.corked = true }

func (c *Conn) releaseOutput() {
	if c.outBuffer != nil {
		c.budget.Put(c.outBuffer)
		c.out, c.outBuffer = nil, nil
	}
}

// Send writes p, ahead of any pending output.
func (c *Conn) Send(p []byte) error {
	switch {
	case len(p) == 0:
		return nil
	case c.TLS != nil:
		_, err := c.TLS.Write(p)
		return err
	}
	return c.transmit(p, nil)
}

// transmit writes two pieces to the socket, of which either may be empty.
func (c *Conn) transmit(first, second []byte) error {
	return c.write(func() error {
		for len(first)+len(second) > 0 {
			if len(first) == 0 {
				first, second = second, nil
			}
			n, errno := send(c.fd, first, second, c.corked)
			if errno != 0 {
				return errno
			}
			c.written += uint64(n)
			first, second = first[min(n, len(first)):], second[max(n-len(first), 0):]
		}
		return nil
	})
}

// write calls step now, and whenever the socket may be writable, until it returns anything but EAGAIN.
func (c *Conn) write(step func() error) error {
	for !c.signalled(interrupted) {
		err := step()
		if err == syscall.EAGAIN {
			if err = c.awaitRoom(); err == nil {
				continue
			}
		}
		return err
	}
	return ErrSignalled
}

func (c *Conn) awaitRoom() error {
	if !c.output.ready.Load() {
		return c.poll(&c.output, unix.EPOLLOUT)
	}
	var late <-chan time.Time
	if !c.writeUntil.IsZero() {
		late = time.After(time.Until(c.writeUntil))
	}
	select {
	case <-c.output.rung:
		return nil
	case <-late:
		return os.ErrDeadlineExceeded
	}
}
