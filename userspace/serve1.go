package userspace

import (
	"errors"
	"time"

	"golang.org/x/net/http2"

	"github.com/shunt-gateway/shunt/internal/lane"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

// parkAfter is how long a connection idles before it gives up its goroutine and what traffic has grown.
const parkAfter = 3 * time.Second

// prefaceHead is the part of HTTP/2's preface that reads as an HTTP/1 head.
var prefaceHead = http2.ClientPreface[:len(http2.ClientPreface)-len("SM\r\n\r\n")]

var errPark = errors.New("the connection has gone idle")

// idleness is the wait for a connection's next request.
type idleness struct {
	// park is zero once the connection has been parked.
	park, until sock.Instant
	hurried     bool
}

func (i *idleness) restart(now sock.Instant, limit time.Duration) {
	*i = idleness{park: now.Add(parkAfter), until: now.Add(limit)}
}

// hurry ends the wait within grace of its first call.
func (i *idleness) hurry(grace time.Duration) {
	if !i.hurried {
		i.hurried, i.until = true, min(i.until, sock.Now().Add(grace))
	}
}

func (i *idleness) deadline() sock.Instant { return earliest(i.park, i.until) }

// expire explains a deadline that has passed.
func (i *idleness) expire() error {
	if i.park == 0 || i.until <= i.park {
		return sock.ErrTimeout
	}
	i.park = 0
	return errPark
}

func earliest(a, b sock.Instant) sock.Instant {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// next is what a connection does after an exchange.
type next uint8

const (
	nextRequest next = iota
	nextClose
	// nextElsewhere means that the connection is no longer HTTP/1, and has been closed or handed on.
	nextElsewhere
)

func (c *client) serveHTTP1() {
	for {
		back, err := c.awaitRequest()
		if err == errPark {
			c.Until(c.idle.deadline(), sock.Wake)
			c.Park(c.serveHTTP1)
			return
		}
		then := nextClose
		if err == nil {
			then = c.exchange(back)
		}
		if then == nextClose {
			c.close()
		}
		if then != nextRequest {
			return
		}
	}
}

// awaitRequest waits for the first byte of a request, or for an exchange that the kernel hands back.
func (c *client) awaitRequest() (*lane.Exchange, error) {
	if c.loan != nil && c.loan.lent {
		if begun, err := c.loan.await(); begun != nil || err != nil {
			return begun, err
		}
	}
	for {
		if c.leaving() {
			c.idle.hurry(c.proxy.limits.Grace)
		}
		c.Until(c.idle.deadline(), sock.Wake)
		switch _, err := c.Peek(); {
		case err == nil:
			if c.SkipLineEnd(); c.Buffered() > 0 {
				return nil, nil
			}
		case err == sock.ErrTimeout:
			return nil, c.idle.expire()
		case err != sock.ErrSignalled || !c.Clear(sock.Wake):
			return nil, err
		}
	}
}

// exchange serves one request: the one that the kernel has begun, or else the next to be read.
func (c *client) exchange(begun *lane.Exchange) next {
	x := c.proxy.newExchange(c, &c.Stream)
	c.current.Store(x)
	if begun != nil {
		x.finish(c.loan.resume(x, begun))
	} else {
		c.Until(x.started.Add(c.proxy.limits.Head), 0)
		err := c.ReadRequest(&x.request)
		if err != nil && c.sentPreface(x) {
			x.recycle()
			c.Unread([]byte(prefaceHead))
			c.serveHTTP2()
			return nextElsewhere
		}
		c.Until(0, 0)
		x.serve(err)
	}
	c.current.Store(nil)
	c.served++
	c.idle.restart(x.ended, c.proxy.limits.Idle)
	closing, upgraded, target := x.closing, x.upgraded, x.target
	x.recycle()
	switch {
	case upgraded != nil:
		c.startTunnel(upgraded, target)
		return nextElsewhere
	case closing:
		return nextClose
	case c.loan != nil:
		c.loan.lend()
	}
	return nextRequest
}

func (c *client) sentPreface(x *exchange) bool {
	return c.served == 0 && c.TLS == nil && x.request.Size() == len(prefaceHead) && x.request.Line+"\r\n" == prefaceHead
}
