package sock

import (
	"context"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// Listener accepts bare descriptors. Package net would spend four more system calls on each, which is a
// quarter of the cost of a connection that carries one request.
type Listener struct {
	file    *os.File
	raw     syscall.RawConn
	address net.Addr

	accepted Accepted
	err      error
	onReady  func(fd uintptr) bool
}

// Accepted is a socket for Conn.Adopt, or to Close.
type Accepted struct {
	fd     int
	remote netip.AddrPort
}

// Close refuses the connection.
func (a Accepted) Close() { closeDescriptor(a.fd) }

// Listen opens a TCP listener. Its connections inherit TCP_NODELAY, and use neither keepalive probes nor
// subflows, which the kernel lane cannot follow. They acknowledge a first request with its response, where
// Linux would send a packet for that alone.
func Listen(ctx context.Context, address string) (*Listener, error) {
	if err := startPoller(); err != nil {
		return nil, err
	}
	options := net.ListenConfig{Control: noDelay}
	options.SetMultipathTCP(false)
	socket, err := options.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	l := &Listener{address: socket.Addr()}
	if l.file, err = socket.(*net.TCPListener).File(); err != nil {
		return nil, err
	}
	l.raw, _ = l.file.SyscallConn()                                 // It fails only for a nil file.
	_ = l.raw.Control(func(fd uintptr) { setQuickAcks(fd, false) }) // It has only just been opened.
	l.onReady = func(fd uintptr) bool {
		l.accepted, l.err = accept(fd)
		return l.err != syscall.EAGAIN
	}
	return l, nil
}

// Accept waits for a connection. It returns net.ErrClosed after Close or the time given to StopAt.
func (l *Listener) Accept() (Accepted, error) {
	if l.raw.Read(l.onReady) != nil {
		return Accepted{}, net.ErrClosed
	}
	return l.accepted, l.err
}

// Addr is the address that is listened on.
func (l *Listener) Addr() net.Addr { return l.address }

// StopAt ends accepting at a time, and leaves the socket open.
func (l *Listener) StopAt(t time.Time) { l.file.SetReadDeadline(t) }

// Close frees the address, and resets the connections that have not been accepted.
func (l *Listener) Close() { _ = l.file.Close() }
