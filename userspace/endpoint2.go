package userspace

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/net/http2"

	"github.com/shunt-gateway/shunt/userspace/h2"
)

var errNoALPN = errors.New("the backend did not agree to HTTP/2")

// openStream returns a stream on an HTTP/2 connection that has room, or nil.
func (e *endpoint) openStream() *h2.Stream {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, conn := range e.multiplexed {
		if s := conn.Open(); s != nil {
			return s
		}
	}
	return nil
}

// dialStream is openStream that adds a connection if it must.
func (e *endpoint) dialStream(ctx context.Context, others bool) (*h2.Stream, error) {
	strikes := e.strikes.Load()
	select {
	case e.dialing <- struct{}{}:
		defer func() { <-e.dialing }()
	case <-ctx.Done():
		return nil, errUnreachable
	}
	if s := e.openStream(); s != nil {
		return s, nil
	}
	if e.strikes.Load() >= strikes+maxStrikes {
		return nil, errUnreachable // The dial that this one waited for has failed.
	}
	l, err := e.dial(ctx, 0, others)
	if err != nil {
		return nil, err
	}
	var conn *h2.Conn
	err = e.greet(ctx, l, func() (err error) {
		if l.TLS != nil && l.TLS.ConnectionState().NegotiatedProtocol != http2.NextProtoTLS {
			return errNoALPN
		}
		conn, err = h2.NewClient(&l.Conn, h2.Timeouts{Idle: poolIdle, Stall: e.proxy.limits.Client, Park: parkAfter})
		return err
	})
	if err != nil {
		return nil, err
	}
	s := conn.Open()
	e.share(conn, l)
	if s == nil {
		return nil, errUnreachable
	}
	return s, nil
}

// share offers an HTTP/2 connection to every request for as long as it lasts.
func (e *endpoint) share(conn *h2.Conn, l *leg) {
	e.mu.Lock()
	e.multiplexed = append(e.multiplexed, conn)
	e.mu.Unlock()
	stop := context.AfterFunc(e.proxy.alive, l.Interrupt)
	conn.Start(func() {
		stop()
		e.mu.Lock()
		e.multiplexed = slices.DeleteFunc(e.multiplexed, func(c *h2.Conn) bool { return c == conn })
		e.mu.Unlock()
		l.close()
	})
}
