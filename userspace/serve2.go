package userspace

import (
	"github.com/shunt-gateway/shunt/userspace/h2"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

// serveHTTP2 moves the connection to a new goroutine, which leaves the handshake's deep stack behind.
func (c *client) serveHTTP2() {
	limits := c.proxy.limits
	conn := h2.NewServer(&c.Conn, h2.Timeouts{Idle: limits.Idle, Stall: limits.Client, Park: parkAfter}, func(s *h2.Stream) {
		c.proxy.workers.start((*multiplexed)(c.proxy.newExchange(c, s)))
	})
	c.multiplexed.Store(conn)
	if c.leaving() {
		conn.Drain()
	}
	c.Until(sock.Now().Add(limits.Head), 0)
	conn.Start(func() {
		c.ending = closeLingering
		c.close()
	})
}

// multiplexed is an exchange on a client's HTTP/2 stream.
type multiplexed exchange

func (m *multiplexed) run() {
	x := (*exchange)(m)
	s := x.down.(*h2.Stream)
	err := s.ReadRequest(&x.request)
	if !s.OnAbandon(func() { x.watch.abort(s, errClientLeft) }) {
		err = errClientLeft
	}
	x.serve(err)
	x.recycle()
	s.Close()
}
