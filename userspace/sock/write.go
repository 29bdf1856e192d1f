package sock

import (
	"os"
	"syscall"
	"time"
	"unsafe"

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
	defer c.releaseOutput()
	return c.sendPieces(c.out, p)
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
func (c *Conn) Send(p []byte) error { return c.sendPieces(p, nil) }

func (c *Conn) sendPieces(first, second []byte) error {
	if c.TLS != nil {
		return c.encrypt(first, second)
	}
	return c.transmit(first, second)
}

// transmit writes two pieces to the socket, of which either may be empty.
func (c *Conn) transmit(first, second []byte) error {
	flags := uintptr(unix.MSG_NOSIGNAL)
	if c.corked {
		flags |= unix.MSG_MORE
	}
	for len(first)+len(second) > 0 {
		c.releaseAck()
		if c.signalled(interrupted) {
			return ErrSignalled
		}
		if len(first) == 0 {
			first, second = second, nil
		}
		var n uintptr
		var errno syscall.Errno
		if len(second) == 0 {
			n, _, errno = syscall.RawSyscall6(unix.SYS_SENDTO, c.fd, uintptr(unsafe.Pointer(&first[0])), uintptr(len(first)), flags, 0, 0)
		} else {
			n, errno = sendBoth(c.fd, first, second, flags)
		}
		if errno == 0 {
			c.written += uint64(n)
			first, second = first[min(int(n), len(first)):], second[max(int(n)-len(first), 0):]
		} else if err := c.awaitRoom(errno); err != nil {
			return err
		}
	}
	return nil
}

// awaitRoom takes the error of an attempt to write. After EAGAIN it waits until another is worth making.
func (c *Conn) awaitRoom(outcome error) error {
	switch {
	case outcome != syscall.EAGAIN:
		return outcome
	case !c.output.ready.Load():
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
