package sock

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// closedFD is no socket's number.
const closedFD = ^uintptr(0)

// descriptor is a socket that is given to the poller only once somebody has to wait for it.
type descriptor struct {
	fd     uintptr
	remote netip.AddrPort

	// drained means that a read would find nothing, as far as the poller has heard. barrier means that a
	// short read no longer shows this, since a FIN, an error or urgent data may have stopped it.
	drained, barrier atomic.Bool
	input, output    bell

	// mu keeps the socket open for other goroutines, and guards polled.
	mu     sync.Mutex
	polled uint32
}

// bell wakes the one goroutine that waits for a direction, which then looks for the cause.
type bell struct {
	// ready publishes rung.
	ready atomic.Bool
	rung  chan struct{}
	// parked is started in place of a goroutine that has left.
	parked atomic.Pointer[func()]
}

func (b *bell) ring() {
	if b.ready.Load() {
		select {
		case b.rung <- struct{}{}:
		default:
		}
		b.unpark()
	}
}

func (b *bell) unpark() {
	if resume := b.parked.Load(); resume != nil && b.parked.CompareAndSwap(resume, nil) {
		go (*resume)()
	}
}

// poll makes events ring a bell. The caller must look for a cause again before it waits.
func (d *descriptor) poll(b *bell, events uint32) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fd == closedFD {
		return net.ErrClosed
	}
	b.rung = make(chan struct{}, 1)
	b.ready.Store(true)
	d.polled |= events | unix.EPOLLET
	return sharedPoller.watch(d, d.polled)
}

func (d *descriptor) notify(events uint32) {
	if events&barrierEvents != 0 {
		d.barrier.Store(true)
	}
	if events&^unix.EPOLLOUT != 0 {
		d.drained.Store(false)
		d.input.ring()
	}
	if events&outputEvents != 0 {
		d.output.ring()
	}
}

// mayRead reports whether a read is worth a system call. The socket then counts as drained, unless the
// reader or the poller says otherwise.
func (d *descriptor) mayRead() bool { return !d.drained.Load() && !d.drained.Swap(true) }

// control runs use unless the socket is closed. It is safe from any goroutine.
func (d *descriptor) control(use func(fd uintptr)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fd == closedFD {
		return net.ErrClosed
	}
	use(d.fd)
	return nil
}

func (d *descriptor) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.polled != 0 {
		sharedPoller.forget(d)
	}
	closeDescriptor(int(d.fd))
	d.fd, d.polled = closedFD, 0
}

// controlOnly is a syscall.RawConn for socket options.
type controlOnly struct{ *descriptor }

func (c controlOnly) Control(use func(fd uintptr)) error { return c.control(use) }
func (controlOnly) Read(func(uintptr) bool) error        { return errors.ErrUnsupported }
func (controlOnly) Write(func(uintptr) bool) error       { return errors.ErrUnsupported }

// SyscallConn implements syscall.Conn.
func (d *descriptor) SyscallConn() (syscall.RawConn, error) { return controlOnly{d}, nil }

// Remote is the peer's address.
func (d *descriptor) Remote() netip.AddrPort { return d.remote }

// RemoteAddr is Remote as a *net.TCPAddr.
func (d *descriptor) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(d.remote) }

// LocalAddr returns a *net.TCPAddr.
func (d *descriptor) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(localAddress(d.fd)) }
