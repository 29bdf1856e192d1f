package sock

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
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

func segmentsIn(t *testing.T, peer net.Conn) (n uint32) {
	t.Helper()
	raw, _ := peer.(*net.TCPConn).SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			t.Error(err)
			return
		}
		n = info.Segs_in
	})
	return n
}

// delaysAcks reads the socket's mode. Only a timer, after 40 ms, or Conn itself ends the delaying.
func delaysAcks(c *Conn) bool {
	quick, _ := unix.GetsockoptInt(int(c.fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK)
	return quick == 0
}

// eventually repeats a trial that a stalled machine can spoil, by letting the delayed ACK's timer fire.
func eventually(t *testing.T, want string, trial func() bool) {
	t.Helper()
	for range 10 {
		if trial() {
			return
		}
	}
	t.Error("never saw", want)
}

func TestFirstAckGoesWithTheAnswer(t *testing.T) {
	eventually(t, "only a SYN-ACK and the answer", func() bool {
		c, peer := pair(t)
		_, _ = io.WriteString(peer, "request")
		in, _ := c.Peek()
		c.Discard(len(in))
		_ = c.Send([]byte("answer"))
		_, _ = peer.Read(make([]byte, 16))
		c.Until(Now(), 0)
		_, err := c.Peek()
		return err == ErrTimeout && segmentsIn(t, peer) == 2 && delaysAcks(c)
	})
}

func TestStartOfARequestIsAcknowledgedBeforeAWait(t *testing.T) {
	eventually(t, "the rest, which Nagle's algorithm held back, without a wait", func() bool {
		c, peer := pair(t)
		_ = peer.(*net.TCPConn).SetNoDelay(false)
		_, _ = io.WriteString(peer, "head")
		_, _ = io.WriteString(peer, "body")
		in, _ := c.Peek()
		if c.Discard(len(in)); string(in) != "head" {
			return false
		}
		c.Until(Now(), 0)
		_, _ = c.Peek()
		return c.Buffered()+c.Pending() == len("body")
	})
}

func TestBulkIsReadWideWhileMemoryIsPlentiful(t *testing.T) {
	for limit, widest := range map[int64]int{plentyShare * wideSize: wideSize, plentyShare*wideSize - 1: BufferSize} {
		c, peer := pair(t)
		c.ReadWide(true)
		c.budget.Limit = limit
		sent := make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() { _, _ = peer.Write(sent) }()
		var got []byte
		held := 0
		for len(got) < len(sent) {
			in, err := c.Peek()
			if err != nil {
				t.Fatal(err)
			}
			got, held = append(got, in...), max(held, int(c.budget.Used()))
			c.Discard(len(in))
		}
		if !bytes.Equal(got, sent) || held != widest {
			t.Errorf("with a limit of %d: intact is %v, and %d bytes were held", limit, bytes.Equal(got, sent), held)
		}
	}
}

// stallPoller gives the test a poller that runs a round only when catchUp asks.
func stallPoller(t *testing.T, spareRounds int32) {
	t.Helper()
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	running := sharedPoller.poller
	sharedPoller.poller = &poller{fd: fd}
	sharedPoller.spareRounds.Store(spareRounds)
	t.Cleanup(func() {
		sharedPoller.poller = running
		closeDescriptor(fd)
	})
}

func TestPeerThatHasLeftOrSpokenIsNotQuiet(t *testing.T) {
	for name, spoil := range map[string]func(net.Conn){
		"left":   func(peer net.Conn) { peer.Close() },
		"spoken": func(peer net.Conn) { _, _ = io.WriteString(peer, "unasked") },
	} {
		// With one spare round, the second look finds none left.
		for spareRounds := range int32(3) {
			t.Run(fmt.Sprint(name, "/", spareRounds), func(t *testing.T) {
				stallPoller(t, spareRounds)
				c, peer := pair(t)
				_ = c.poll(&c.input, inputEvents)
				if !c.Quiet() {
					t.Fatal("a new connection is not quiet")
				}
				for spoil(peer); !readable(c.fd); {
					time.Sleep(time.Millisecond)
				}
				if c.Quiet() {
					t.Error("it is still quiet")
				}
				if got := sharedPoller.done.Load(); got != uint64(spareRounds) {
					t.Errorf("%d rounds were run", got)
				}
			})
		}
	}
}

// A short read counts as the last, which must not hide what stopped it.
func TestNothingIsLeftBehindAShortRead(t *testing.T) {
	for name, behind := range map[string]struct {
		send func(*net.TCPConn)
		want string
	}{
		"a FIN": {func(*net.TCPConn) {}, "first"},
		"urgent data": {func(peer *net.TCPConn) {
			raw, _ := peer.SyscallConn()
			_ = raw.Control(func(fd uintptr) { _ = unix.Send(int(fd), []byte("!"), unix.MSG_OOB) })
			_, _ = io.WriteString(peer, " and last")
		}, "first and last"},
	} {
		for _, polled := range []bool{false, true} {
			c, peer := pair(t)
			if polled {
				_ = c.poll(&c.input, inputEvents)
			}
			_, _ = io.WriteString(peer, "first")
			if behind.send(peer.(*net.TCPConn)); name == "a FIN" {
				peer.Close()
			}
			time.Sleep(10 * time.Millisecond) // The poller sees it all as one event.
			got := make([]byte, len(behind.want))
			if _, err := io.ReadFull(c, got); err != nil || string(got) != behind.want {
				t.Errorf("%s, polled %v: %q, %v", name, polled, got, err)
			}
			peer.Close()
			if _, err := c.Peek(); err != io.EOF {
				t.Errorf("%s, polled %v: %v at the end", name, polled, err)
			}
		}
	}
}

func TestBlockedWriteResumesOrIsInterrupted(t *testing.T) {
	c, peer := pair(t)
	head, body := []byte("head"), bytes.Repeat([]byte("0123456"), 4<<20)
	sent := make(chan error)
	send := func() { sent <- errors.Join(c.Queue(head), c.Queue(body)) }

	go send()
	got := make([]byte, len(head)+len(body))
	if _, err := io.ReadFull(peer, got); err != nil || <-sent != nil || !bytes.Equal(got, slices.Concat(head, body)) {
		t.Fatalf("the bytes did not arrive as sent: %v", err)
	}
	go send()
	time.AfterFunc(50*time.Millisecond, c.Interrupt)
	if err := <-sent; !errors.Is(err, ErrSignalled) {
		t.Errorf("got %v", err)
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

// The cause of one resumption must not also end the next wait, or an idle connection would spin.
func TestParkedConnectionResumesOnceForEachCause(t *testing.T) {
	for _, cause := range []string{"the deadline", "an unheeded signal"} {
		c, peer := pair(t)
		resumed := make(chan struct{}, 1)
		park := func(limit time.Duration) {
			c.Until(Now(), 0)
			if err := c.Watch(); err != ErrTimeout {
				t.Fatal(err)
			}
			c.Until(Now().Add(limit), 0)
			c.Park(func() { resumed <- struct{}{} })
		}
		c.Until(Now().Add(10*time.Millisecond), 0)
		_ = c.Watch()
		if cause == "the deadline" {
			park(10 * time.Millisecond)
		} else {
			park(time.Hour)
			c.Signal(Wake)
		}
		<-resumed
		park(time.Hour)
		select {
		case <-resumed:
			t.Errorf("%s resumed it twice", cause)
			continue
		case <-time.After(50 * time.Millisecond):
		}
		_, _ = io.WriteString(peer, "input")
		<-resumed
	}
}

// Go's poller looks into ours from another thread, at any time. On Linux 6.1 that can hide events.
func TestRoundMissesNothingWhileAnotherThreadLooks(t *testing.T) {
	stallPoller(t, 0)
	c, peer := pair(t)
	_ = c.poll(&c.input, inputEvents)
	var stop atomic.Bool
	var looker sync.WaitGroup
	looker.Go(func() {
		for p := sharedPoller.poller; !stop.Load(); {
			p.isEmpty()
		}
	})
	defer looker.Wait()
	defer stop.Store(true)
	for i := range 20_000 {
		_, _ = io.WriteString(peer, "!")
		for !readable(c.fd) {
			runtime.Gosched()
		}
		if sharedPoller.spareRounds.Store(1); c.Quiet() {
			t.Fatalf("byte %d went unnoticed", i)
		}
		c.Discard(1)
	}
}
