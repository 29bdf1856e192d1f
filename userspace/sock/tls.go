package sock

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"reflect"
	"time"
)

// ErrDeclined is for a Chooser to return. The handshake then sends nothing, and leaves the ClientHello
// in the connection's buffer.
var ErrDeclined = errors.New("TLS is not terminated here")

var errNoRoom = errors.New("no memory for a large handshake")

const ordinaryHandshake = 8 << 10

// transport is the socket as crypto/tls sees it. After the handshake its reads never wait: they fail with
// EAGAIN, which TLS treats as temporary, so that a waiting connection holds no buffer.
type transport struct {
	c      *Conn
	choose Chooser
	// hello is what a server has read before its first write, and early what came behind the handshake.
	hello, early        []byte
	recording, declined bool
	// size is what the handshake has read, and held what the budget counts for it.
	size, held int
}

func (c *Conn) newTransport() *transport { return &transport{c: c} }

// crypto/tls calls none of these three.
func (*transport) Close() error                    { return errors.ErrUnsupported }
func (*transport) SetDeadline(time.Time) error     { return errors.ErrUnsupported }
func (*transport) SetReadDeadline(time.Time) error { return errors.ErrUnsupported }

func (t *transport) SetWriteDeadline(deadline time.Time) error {
	t.c.writeUntil = deadline
	return nil
}

func (t *transport) LocalAddr() net.Addr  { return t.c.LocalAddr() }
func (t *transport) RemoteAddr() net.Addr { return t.c.RemoteAddr() }

func (t *transport) Read(p []byte) (int, error) {
	if t.c.TLS != nil {
		return t.readEstablished(p)
	}
	n, err := t.c.Read(p)
	if t.size += n; t.size > ordinaryHandshake {
		// Twice, since crypto/tls keeps a copy too.
		if !t.c.budget.Spare(2 * n) {
			return 0, errNoRoom
		}
		t.held += 2 * n
	}
	if t.recording {
		t.hello = append(t.hello, p[:n]...)
	}
	return n, err
}

func (t *transport) readEstablished(p []byte) (int, error) {
	if len(t.early) == 0 {
		t.early = nil
		return t.c.receive(p)
	}
	n := copy(p, t.early)
	t.early = t.early[n:]
	return n, nil
}

func (t *transport) Write(p []byte) (int, error) {
	if t.declined {
		return 0, ErrDeclined
	}
	if t.recording {
		t.recording, t.hello = false, nil
	}
	if err := t.c.sendRecord(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// SecureClient runs a client's handshake.
func (c *Conn) SecureClient(config *tls.Config) error {
	t := c.newTransport()
	return t.handshake(tls.Client(t, config))
}

// Chooser is a server's GetConfigForClient.
type Chooser func(*tls.ClientHelloInfo) (*tls.Config, error)

// NewTickets returns what servers share so that a session begun on one connection resumes on another.
func NewTickets() *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		t := hello.Conn.(*transport)
		config, err := t.choose(hello)
		t.declined = err == ErrDeclined
		return config, err
	}}
}

// SecureServer runs a server's handshake.
func (c *Conn) SecureServer(tickets *tls.Config, choose Chooser) error {
	t := c.newTransport()
	t.choose, t.recording = choose, true
	err := t.handshake(tls.Server(t, tickets))
	if t.declined {
		c.Unread(t.hello)
		return ErrDeclined
	}
	return err
}

func (t *transport) handshake(conn *tls.Conn) error {
	err := conn.Handshake()
	if t.c.budget.Add(-t.held); err != nil {
		return err
	}
	t.early = append(t.early, t.c.in...)
	t.c.in, t.c.TLS, t.choose = nil, conn, nil
	t.c.Release()
	t.c.shrink()
	return nil
}

// shrink frees the empty input buffers of crypto/tls, which keeps them as large as the largest record or
// handshake message so far, and offers no way to free them. Only the reading goroutine may call it.
func (c *Conn) shrink() {
	if c.TLS == nil {
		return
	}
	// The plaintext lies in the buffer of records.
	plaintext := fieldOf[bytes.Reader](c.TLS, "input")
	if plaintext.Len() > 0 {
		return
	}
	plaintext.Reset(nil)
	for _, name := range [...]string{"rawInput", "hand"} {
		if buffer := fieldOf[bytes.Buffer](c.TLS, name); buffer.Len() == 0 {
			*buffer = bytes.Buffer{}
		}
	}
}

// fieldOf returns an unexported field. If a release of Go changes it, the result is a stand-in: memory is
// then no longer freed, which a test notices, and nothing else changes.
func fieldOf[T any](conn *tls.Conn, name string) *T {
	field := reflect.ValueOf(conn).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return new(T)
	}
	return (*T)(field.Addr().UnsafePointer())
}
