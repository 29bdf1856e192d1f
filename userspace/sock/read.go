package sock

import (
	"errors"
	"io"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Errors of reads.
var (
	ErrTimeout   = errors.New("timed out")
	ErrSignalled = errors.New("interrupted")
)

// errRetry drives the loops around system calls. They take no callback, since the processor mispredicts each
// return that follows a system call or a wait.
var errRetry = errors.New("try again")

type reader struct {
	in, inBuffer []byte
	read         uint64
	wide         bool

	// until is the deadline that the reader wants, and armed the one that the timer has. It is
	// moved only to make it earlier, or when it fires too soon.
	until, armed Instant
	timer        *time.Timer
	heed         Signal
}

// Until sets the deadline of later reads, and the signals besides Stop that end them.
func (c *Conn) Until(deadline Instant, heed Signal) { c.until, c.heed = deadline, heed }

// ReadWide says whether to take much more than BufferSize at a time, while memory is plentiful. Most bodies
// then need one read and one write, and large ones fewer window updates.
func (c *Conn) ReadWide(wide bool) { c.wide = wide }

// Buffered is the number of bytes that Peek returns without waiting.
func (c *Conn) Buffered() int { return len(c.in) }

// Peek returns the buffered input, after waiting for some if there is none. The bytes stay valid, even if
// discarded, until Release or a Peek that finds the buffer empty.
func (c *Conn) Peek() ([]byte, error) {
	if len(c.in) > 0 {
		return c.in, nil
	}
	err := c.mayBegin()
	for ; err == errRetry; err = c.awaitInput(err) {
		err = c.fill()
	}
	return c.in, err
}

// Discard consumes n bytes that Peek returned.
func (c *Conn) Discard(n int) { c.in = c.in[n:] }

// Unread puts bytes before the buffered input.
func (c *Conn) Unread(p []byte) {
	if len(p) > 0 {
		c.in = slices.Concat(p, c.in)
	}
}

// Read implements io.Reader.
func (c *Conn) Read(p []byte) (int, error) {
	in, err := c.Peek()
	n := copy(p, in)
	c.Discard(n)
	return n, err
}

// Release gives up the input buffer if it is empty.
func (c *Conn) Release() {
	if len(c.in) == 0 && c.inBuffer != nil {
		c.budget.putAfterRead(c.inBuffer)
		c.in, c.inBuffer = nil, nil
	}
}

// Quiet reports whether an idle connection is still open and has nothing to say. The poller is trusted only
// once it has caught up, since bytes that it has yet to report would pass for the next answer.
func (c *Conn) Quiet() bool {
	if !sharedPoller.catchUp() {
		c.drained.Store(false)
	}
	return c.fill() == syscall.EAGAIN
}

// Watch waits until a read of the socket would not.
func (c *Conn) Watch() error {
	c.Release()
	err := c.mayBegin()
	for ; err == errRetry; err = c.awaitInput(syscall.EAGAIN) {
		if c.mayRead() && readable(c.fd) {
			c.drained.Store(false)
			return nil
		}
	}
	return err
}

// Sleep waits for the deadline or a signal.
func (c *Conn) Sleep() error {
	err := c.mayBegin()
	for err == errRetry {
		err = c.awaitInput(syscall.EAGAIN)
	}
	return err
}

// Park follows a read that has timed out, and waits on with no goroutine and the least memory. It starts
// resume on a new one when there may be input, at the deadline, or at a signal.
func (c *Conn) Park(resume func()) {
	c.shrink()
	// A read that is late already does not wait, and so leaves the ring that resumed it.
	select {
	case <-c.input.rung:
	default:
	}
	due := c.isLate() || !c.input.ready.Load() || !c.drained.Load() || c.signalled(c.heed|Stop)
	// From here on the connection may be another goroutine's.
	if c.input.parked.Store(&resume); due || len(c.input.rung) > 0 {
		c.input.unpark()
	}
}

// mayBegin returns errRetry unless a signal forbids reading.
func (c *Conn) mayBegin() error {
	if c.signalled(c.heed | Stop | interrupted) {
		return ErrSignalled
	}
	return errRetry
}

// awaitInput takes the outcome of an attempt to read. After EAGAIN it waits until another is worth making,
// and returns errRetry. So the deadline ends only a wait, and never a read that finds something.
func (c *Conn) awaitInput(outcome error) error {
	switch {
	case outcome != syscall.EAGAIN:
		return outcome
	case c.read > 0 && c.holdsAck.Load():
		// Under Nagle's algorithm the peer sends the rest only once the start is acknowledged.
		c.AckPromptly()
	case c.isLate():
		return ErrTimeout
	case c.input.ready.Load():
		<-c.input.rung
	default:
		if err := c.poll(&c.input, inputEvents); err != nil {
			return err
		}
	}
	return c.mayBegin()
}

// isLate reports whether the deadline has passed, and otherwise sees that the timer will tell of it.
func (c *Conn) isLate() bool {
	if c.Clear(alarm) {
		c.armed = 0
	}
	if c.until == 0 || c.armed != 0 && c.armed <= c.until {
		return false
	}
	left := c.until.Sub(Now())
	switch {
	case left <= 0:
		return true
	case c.timer == nil:
		c.timer = time.AfterFunc(left, func() { c.Signal(alarm) })
	default:
		c.timer.Reset(left)
	}
	c.armed = c.until
	return false
}

// fill reads into the empty buffer without waiting, and keeps the buffer only if it got something.
func (c *Conn) fill() (err error) {
	if c.TLS == nil && c.drained.Load() {
		c.Release()
		return syscall.EAGAIN
	}
	if c.inBuffer == nil {
		c.inBuffer = c.budget.getForRead(c.wide)
	}
	var n int
	if c.TLS != nil {
		n, err = c.decrypt(c.inBuffer)
	} else {
		n, err = c.receive(c.inBuffer)
	}
	if c.in = c.inBuffer[:n]; n > 0 {
		return nil // decrypt repeats an error that came with data.
	}
	c.Release()
	return err
}

// ReadDirect is Read that, where it can, spares a large piece its copy through the buffer.
func (c *Conn) ReadDirect(p []byte) (n int, err error) {
	if len(c.in) > 0 || c.TLS != nil {
		return c.Read(p)
	}
	c.Release()
	for err = c.mayBegin(); err == errRetry; err = c.awaitInput(err) {
		n, err = c.receive(p)
	}
	return n, err
}

// receive reads the socket without waiting.
func (c *Conn) receive(p []byte) (int, error) {
	if !c.mayRead() {
		return 0, syscall.EAGAIN
	}
	size, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, c.fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
	n := int(size)
	// A short read leaves nothing behind, and the poller tells of whatever comes later.
	if errno != syscall.EAGAIN && (errno != 0 || n == 0 || n == len(p) || c.barrier.Load()) {
		c.drained.Store(false)
	}
	switch {
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	c.read += uint64(n)
	return n, nil
}
