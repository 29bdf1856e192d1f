package sock

import (
	"cmp"
	"io"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const pipeSize = 1 << 20

// pipe holds bytes on their way between two sockets.
type pipe struct {
	ends    [2]int
	held    int
	cleanup runtime.Cleanup
}

var pipes sync.Pool

// getPipe returns nil if the process is out of descriptors.
func getPipe() *pipe {
	if p, ok := pipes.Get().(*pipe); ok {
		return p
	}
	p := new(pipe)
	if unix.Pipe2(p.ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(p.ends[0]), unix.F_SETPIPE_SZ, pipeSize) // A small pipe only takes more calls.
	p.cleanup = runtime.AddCleanup(p, closeEnds, p.ends)
	return p
}

func closeEnds(ends [2]int) {
	closeDescriptor(ends[0])
	closeDescriptor(ends[1])
}

// release keeps the pipe for reuse only if it is empty.
func (p *pipe) release() {
	if p.held == 0 {
		pipes.Put(p)
		return
	}
	p.cleanup.Stop()
	closeEnds(p.ends)
}

func splice(to, from int, limit int64) (int, error) {
	for {
		n, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(min(limit, pipeSize)), unix.SPLICE_F_NONBLOCK)
		switch errno {
		case 0:
			return int(n), nil
		case syscall.EINTR:
		default:
			return 0, errno
		}
	}
}

// CanSplice reports whether Splice may be used.
func (c *Conn) CanSplice(from *Conn) bool { return c.TLS == nil && from.TLS == nil }

// SpliceFrom is the size from which moving input through a pipe is cheaper than copying it.
func (c *Conn) SpliceFrom() int64 {
	if c.wide {
		return wideSize
	}
	return 2 * BufferSize
}

// Splice moves limit bytes from another socket without copying them, and returns io.EOF if that ends
// first. There must be no pending output.
func (c *Conn) Splice(from *Conn, limit int64) (moved int64, err error) {
	p := getPipe()
	if p != nil {
		defer p.release()
	}
	for moved < limit && err == nil {
		var n int
		if p == nil || from.Buffered() > 0 {
			n, err = c.copyOnce(from, limit-moved)
		} else {
			n, err = c.spliceOnce(from, limit-moved, p)
		}
		moved += int64(n)
	}
	return moved, err
}

func (c *Conn) copyOnce(from *Conn, limit int64) (int, error) {
	in, err := from.Peek()
	if err != nil {
		return 0, err
	}
	in = in[:min(int64(len(in)), limit)]
	from.Discard(len(in))
	return len(in), c.Send(in)
}

func (c *Conn) spliceOnce(from *Conn, limit int64, p *pipe) (int, error) {
	from.Release()
	err := from.mayBegin()
	for ; err == errRetry; err = from.awaitInput(err) {
		err = from.fillPipe(p, limit)
	}
	size := p.held
	if from.read += uint64(size); size == 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	for p.held > 0 && err == nil {
		if c.signalled(interrupted) {
			return size - p.held, ErrSignalled
		}
		n, outcome := splice(int(c.fd), p.ends[0], int64(p.held))
		p.held, c.written = p.held-n, c.written+uint64(n)
		err = c.awaitRoom(outcome)
	}
	return size - p.held, err
}

func (c *Conn) fillPipe(p *pipe, limit int64) (err error) {
	if !c.mayRead() {
		return syscall.EAGAIN
	}
	// A short splice may only have filled the pipe.
	if p.held, err = splice(p.ends[1], int(c.fd), limit); err != syscall.EAGAIN {
		c.drained.Store(false)
	}
	return err
}
