package sock

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so no signal interrupts a read or a write, and the calls are raw: telling the scheduler about each one would cost more
// than the call, and would hand the thread's work to another whenever a send runs the peer's receive path.

func sendBoth(fd uintptr, first, second []byte, flags uintptr) (uintptr, syscall.Errno) {
	pieces := [...]unix.Iovec{{Base: &first[0]}, {Base: &second[0]}}
	pieces[0].SetLen(len(first))
	pieces[1].SetLen(len(second))
	message := unix.Msghdr{Iov: &pieces[0]}
	message.SetIovlen(len(pieces))
	n, _, errno := syscall.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), flags)
	return n, errno
}

// detach closes a connection of package net, and returns a descriptor of its socket that Go does not poll.
func detach(conn *net.TCPConn) (fd int, err error) {
	defer conn.Close()
	raw, _ := conn.SyscallConn() // It fails only for a nil connection.
	failed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, cmp.Or(failed, err)
}

func sendFIN(fd uintptr) error {
	if _, _, errno := syscall.RawSyscall(unix.SYS_SHUTDOWN, fd, unix.SHUT_WR, 0); errno != 0 {
		return errno
	}
	return nil
}

func resetOnClose(fd uintptr) {
	_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // At worst the peer sees a FIN.
}

// setQuickAcks also sends an ACK that is due. Listening resets the option, so a listener takes it afterwards.
func setQuickAcks(fd uintptr, quick bool) {
	value := 0
	if quick {
		value = 1
	}
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, value) // It cannot fail on a TCP socket.
}

func closeDescriptor(fd int) { _, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

func accept(listener uintptr) (Accepted, error) {
	for {
		var peer rawAddress
		size := uint32(unsafe.Sizeof(peer))
		fd, _, errno := syscall.RawSyscall6(unix.SYS_ACCEPT4, listener, uintptr(unsafe.Pointer(&peer)), uintptr(unsafe.Pointer(&size)),
			unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
		switch errno {
		case 0:
			return Accepted{int(fd), peer.addrPort()}, nil
		case syscall.EINTR, syscall.ECONNABORTED:
		default:
			return Accepted{}, errno
		}
	}
}

func localAddress(fd uintptr) netip.AddrPort {
	var local rawAddress
	size := uint32(unsafe.Sizeof(local))
	_, _, _ = syscall.RawSyscall(unix.SYS_GETSOCKNAME, fd, uintptr(unsafe.Pointer(&local)), uintptr(unsafe.Pointer(&size))) // It cannot fail on an open socket.
	return local.addrPort()
}

// rawAddress is a sockaddr_in6, with the fields of a sockaddr_in where they fall.
type rawAddress struct {
	family uint16
	port   [2]byte
	four   [4]byte
	six    [16]byte
	scope  uint32
}

func (a *rawAddress) addrPort() netip.AddrPort {
	addr := netip.AddrFrom4(a.four)
	if a.family == unix.AF_INET6 {
		addr = netip.AddrFrom16(a.six)
	}
	if a.scope != 0 {
		addr = addr.WithZone(strconv.Itoa(int(a.scope)))
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(a.port[:]))
}

func readable(fd uintptr) bool {
	var one byte
	_, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&one)), 1, unix.MSG_PEEK, 0, 0)
	return errno != syscall.EAGAIN
}

// State is what the kernel knows of a connection.
type State struct {
	// Moved grows whenever bytes arrive or are acknowledged.
	Moved uint64
	// Unread and Unacked count the bytes in the socket's two queues.
	Unread, Unacked int
	// Retransmits counts the timeouts since the peer last acknowledged anything.
	Retransmits int
	// Gone means reset or closed here, and HalfClosed that the peer has sent its FIN.
	Gone, HalfClosed bool
}

// Inspect asks the kernel about the connection.
func (c *Conn) Inspect() State {
	s := State{Gone: true, Unread: c.Pending()}
	_ = c.control(func(fd uintptr) { // A closed socket is gone.
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return
		}
		s.Moved, s.Retransmits = info.Bytes_acked+info.Bytes_received, int(info.Retransmits)
		s.Gone, s.HalfClosed = info.State == unix.BPF_TCP_CLOSE, info.State == unix.BPF_TCP_CLOSE_WAIT
		s.Unacked, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) // It fails only on a listener.
	})
	return s
}

// Pending is the number of bytes that wait in the socket to be read.
func (c *Conn) Pending() (n int) {
	_ = c.control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) }) // A closed socket has none.
	return n
}

// control is what package net calls on a socket before it connects or listens.
type control = func(network, address string, raw syscall.RawConn) error

func setTCPOption(option, value int) control {
	return func(_, _ string, raw syscall.RawConn) (err error) {
		failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, option, value) })
		return cmp.Or(failed, err)
	}
}

var noDelay = setTCPOption(unix.TCP_NODELAY, 1)

func limitSegments(mss int) control { return setTCPOption(unix.TCP_MAXSEG, mss) }
