package sock

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func securePair(t *testing.T, version uint16) (*Conn, *tls.Conn) {
	t.Helper()
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	trusting := issuer.Client().Transport.(*http.Transport).TLSClientConfig
	c, plain := pair(t)
	peer := tls.Client(plain, &tls.Config{RootCAs: trusting.RootCAs, ServerName: "example.com", MaxVersion: version, DynamicRecordSizingDisabled: true})
	_ = peer.SetDeadline(time.Now().Add(20 * time.Second))
	greeted := make(chan error)
	go func() { greeted <- peer.Handshake() }()
	err := c.SecureServer(NewTickets(), func(*tls.ClientHelloInfo) (*tls.Config, error) { return issuer.TLS, nil })
	if peerErr := <-greeted; err != nil || peerErr != nil {
		t.Fatal(err, peerErr)
	}
	return c, peer
}

// deliver writes a head and a body as an exchange does, and waits for the peer to have both.
func deliver(t *testing.T, c *Conn, peer io.Reader, sent []byte, head int) {
	t.Helper()
	written := make(chan error)
	go func() {
		c.SetOutput(append(c.Output(), sent[:head]...))
		err := c.Queue(sent[head:])
		if err == nil {
			err = c.Flush()
		}
		written <- err
	}()
	got := make([]byte, len(sent))
	_, err := io.ReadFull(peer, got)
	if failed := <-written; err != nil || failed != nil || !bytes.Equal(got, sent) || c.budget.Used() != 0 {
		t.Fatalf("%d bytes with a head of %d: read: %v, write: %v, %d bytes still held", len(sent), head, err, failed, c.budget.Used())
	}
}

func TestNoRecordIsHeldBack(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, limit := range []int64{0, 1 << 20} {
			c, peer := securePair(t, version)
			c.budget.Limit = limit
			for full := range 9 {
				for _, more := range []int{1, 2, 21, 22, 23, 100, 1500, 16<<10 - 1, 16 << 10} {
					sent := make([]byte, full<<14+more)
					_, _ = random.Read(sent)
					deliver(t, c, peer, sent, rand.New(random).IntN(min(len(sent), 300)))
				}
			}
		}
	}
}

func TestRecordsSharePackets(t *testing.T) {
	c, peer := securePair(t, tls.VersionTLS13)
	before := segmentsIn(t, peer.NetConn())
	// A new connection's records are small, and these bytes make four.
	deliver(t, c, peer, make([]byte, 10_000), 100)
	if n := segmentsIn(t, peer.NetConn()) - before; n > 2 {
		t.Errorf("%d segments came, where one and an ACK would do", n)
	}
}

func TestLargeRecordsAreReadTogetherAndTheEndFollowsThem(t *testing.T) {
	c, peer := securePair(t, tls.VersionTLS13)
	sent := bytes.Repeat([]byte("record"), 5000)
	_, _ = peer.Write(sent)
	for _ = peer.CloseWrite(); c.Pending() < len(sent) || c.drained.Load(); {
		time.Sleep(time.Millisecond)
	}
	in, err := c.Peek()
	if !bytes.Equal(in, sent) {
		t.Errorf("read %d of %d bytes: %v", len(in), len(sent), err)
	}
	c.Discard(len(in))
	if _, err := c.Peek(); err != io.EOF {
		t.Errorf("then came %v", err)
	}
}

// Linux reports a timeout once, and an end of file after it. A stream cut short must not pass for a whole one.
func TestErrorBehindALargeRecordIsKept(t *testing.T) {
	c, peer := securePair(t, tls.VersionTLS13)
	_, _ = peer.Write(make([]byte, 5000))
	_ = unix.SetsockoptInt(int(c.fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 50)
	for err := error(nil); err == nil; {
		_, err = unix.Write(int(c.fd), make([]byte, 1<<20))
	}
	for !c.Inspect().Gone || c.drained.Load() {
		if time.Sleep(10 * time.Millisecond); Now() > c.until {
			t.Fatal("the connection did not time out")
		}
	}
	if got, err := io.ReadAll(c); len(got) != 5000 || err != unix.ETIMEDOUT {
		t.Errorf("read %d bytes, and then %v", len(got), err)
	}
}
