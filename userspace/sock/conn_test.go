package sock

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func pair(t *testing.T) (*Conn, net.Conn) {
	t.Helper()
	l, err := Listen(t.Context(), "127.0.0.1:0")
	return pairOn(t, l, err)
}

func pairOn(t *testing.T, l *Listener, err error) (*Conn, net.Conn) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	peer, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	c := new(Conn)
	c.Adopt(accepted, &Budget{Limit: 1 << 20})
	c.Until(Now().Add(10*time.Second), Wake)
	t.Cleanup(func() {
		c.Close()
		peer.Close()
		if used := c.budget.Used(); used != 0 {
			t.Errorf("%d bytes are still counted", used)
		}
	})
	return c, peer
}

func TestAcceptedSocketsHaveTheirAddressesAndOptions(t *testing.T) {
	for _, listen := range []string{"127.0.0.1:0", "[::1]:0"} {
		l, err := Listen(t.Context(), listen)
		if errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.EAFNOSUPPORT) {
			t.Logf("this machine has no %s", listen)
			continue
		}
		c, peer := pairOn(t, l, err)
		if c.RemoteAddr().String() != peer.LocalAddr().String() || c.LocalAddr().String() != peer.RemoteAddr().String() {
			t.Errorf("from %v to %v", c.RemoteAddr(), c.LocalAddr())
		}
		noDelay, _ := unix.GetsockoptInt(int(c.fd), unix.IPPROTO_TCP, unix.TCP_NODELAY)
		keepAlive, _ := unix.GetsockoptInt(int(c.fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE)
		if noDelay != 1 || keepAlive != 0 {
			t.Errorf("TCP_NODELAY %d, SO_KEEPALIVE %d", noDelay, keepAlive)
		}
	}
}

func TestPeerThatHasLeftOrSpokenIsNotQuiet(t *testing.T) {
	for _, spoil := range []func(net.Conn){
		func(peer net.Conn) { peer.Close() },
		func(peer net.Conn) { _, _ = io.WriteString(peer, "unasked") },
	} {
		c, peer := pair(t)
		if !c.Quiet() {
			t.Fatal("a new connection is not quiet")
		}
		spoil(peer)
		_ = c.Watch()
		if c.Quiet() {
			t.Error("it is still quiet")
		}
	}
}

func TestDeadlineMovesBothWays(t *testing.T) {
	c, _ := pair(t)
	for _, armed := range []time.Duration{time.Hour, 5 * time.Millisecond} {
		c.Until(Now().Add(armed), 0)
		c.isLate()
		deadline := Now().Add(50 * time.Millisecond)
		c.Until(deadline, 0)
		if _, err := c.Peek(); err != ErrTimeout || Now() < deadline {
			t.Errorf("armed for %v: %v, %v early", armed, err, deadline.Sub(Now()))
		}
	}
}

func TestNoWakeIsLost(t *testing.T) {
	c, _ := pair(t)
	for range 5000 {
		go c.Signal(Wake)
		if err := c.Sleep(); err != ErrSignalled || !c.Clear(Wake) {
			t.Fatal(err)
		}
	}
}

func TestUnheededWakeDisturbsNoSplice(t *testing.T) {
	from, sender := pair(t)
	from.Until(0, 0)
	to, receiver := pair(t)
	go func() {
		for range 10 {
			from.Signal(Wake)
			_, _ = io.WriteString(sender, "x")
			time.Sleep(time.Millisecond)
		}
	}()
	if n, err := to.Splice(from, 10); n != 10 || err != nil || from.Position().Read != 10 || to.Position().Written != 10 {
		t.Fatalf("%d bytes, %v", n, err)
	}
	if _, err := io.ReadFull(receiver, make([]byte, 10)); err != nil {
		t.Fatal(err)
	}
}

func TestCorkedBytesSurviveUnreadInput(t *testing.T) {
	c, peer := pair(t)
	_, _ = io.WriteString(peer, "unread")
	_ = c.Watch()
	c.Cork()
	_ = c.Send([]byte("last"))
	c.Close()
	if got, _ := io.ReadAll(peer); string(got) != "last" {
		t.Errorf("got %q", got)
	}
}
