package userspace

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

// serveStream connects a client of a TCP or TLS route to a backend.
func (c *client) serveStream(port *route.Port, l *route.Listener) {
	c.AckPromptly()
	request := route.Request{Host: c.serverName}
	target := meter.Target{Gateway: c.gateway}
	if candidate := l.Match(&request); candidate != nil && candidate.Rule.Invalid == "" && !c.surplus {
		target.Rule = candidate.Rule
		target.Backend = target.Rule.Pick(target.Rule.Point(&request))
	}
	if b := target.Backend; b != nil && b.Service != nil && len(b.Service.Endpoints) > 0 {
		if leg := c.dialStream(port, b.Service, l.Protocol == route.TLSPassthrough); leg != nil {
			c.startTunnel(leg, target)
			return
		}
	}
	c.ending = closeWithReset
	c.close()
}

func (c *client) dialStream(port *route.Port, service *route.Service, passthrough bool) *leg {
	secure, mss := service.TLS, 0
	if passthrough {
		secure = nil
	}
	if secure == nil && c.openLoan(port, -1) {
		mss = c.loan.flow.LegMSS()
	}
	endpoints := c.proxy.pools.balancer(service)
	e := endpoints.first(&session{}, sock.Now())
	for left := min(len(endpoints.all)-1, maxDetours); left >= 0; left-- {
		if l, err := e.dialWith(c.proxy.alive, secure, mss, left > 0); err == nil {
			if e.succeeded(); mss != 0 {
				c.loan.track(l)
			}
			return l
		}
		e = endpoints.after(e)
	}
	return nil
}

// tunnel copies bytes both ways until both sides have closed.
type tunnel struct {
	client *client
	leg    *leg
	target meter.Target
	// lent is set if the kernel may be carrying it.
	lent    bool
	movedAt atomic.Int64
	ended   chan error
}

// startTunnel moves the connection to new goroutines, whose stacks stay small.
func (c *client) startTunnel(l *leg, target meter.Target) {
	t := &tunnel{client: c, leg: l, target: target, ended: make(chan error, 2)}
	c.Until(0, 0)
	t.count(meter.Stream{Connections: 1})
	go t.run()
}

func (t *tunnel) run() {
	c, l := t.client, t.leg
	var woken <-chan struct{}
	if t.lent = c.loan != nil && l.wire != nil && t.flush(&l.Conn, &c.Conn) == nil && t.flush(&c.Conn, &l.Conn) == nil; t.lent {
		woken = c.loan.tunnel(l, t.target.Backend)
	}
	go func() { t.ended <- t.copy(&l.Conn, &c.Conn) }()
	go func() { t.ended <- t.copy(&c.Conn, &l.Conn) }()
	running, clean := t.supervise(woken)
	c.Interrupt()
	l.Interrupt()
	for range running {
		<-t.ended
	}
	if t.lent {
		c.loan.flow.Abort()
	}
	if clean {
		l.close()
	} else {
		l.discard()
		c.ending = closeWithReset
	}
	c.close()
}

// supervise waits for the tunnel's end. It returns how many directions are still being copied, and whether
// both ended with a FIN.
func (t *tunnel) supervise(woken <-chan struct{}) (running int, clean bool) {
	p := t.client.proxy
	idle := time.NewTimer(p.limits.Stream)
	defer idle.Stop()
	for running = 2; running > 0; {
		select {
		case err := <-t.ended:
			if running--; err != nil {
				return running, false
			}
		case <-idle.C:
			left := p.limits.Stream - t.quiet()
			if left <= 0 {
				return running, false
			}
			idle.Reset(left)
		case <-woken:
			return running, false
		case <-p.alive.Done():
			return running, false
		}
	}
	return 0, true
}

func (t *tunnel) quiet() time.Duration {
	quiet := sock.Now().Sub(sock.Instant(t.movedAt.Load()))
	if t.lent {
		inKernel, _ := t.client.loan.flow.Activity()
		return min(quiet, inKernel)
	}
	return quiet
}

func (t *tunnel) copy(to, from *sock.Conn) error {
	from.ReadWide(!to.CanSplice(from))
	for {
		in, err := from.Peek()
		if err == io.EOF {
			return to.CloseWrite()
		}
		if err == nil {
			err = t.flush(to, from)
		}
		if err == nil && len(in) >= sock.BufferSize && to.CanSplice(from) {
			err = t.splice(to, from)
		}
		if err != nil {
			return err
		}
	}
}

// splice moves only what has already arrived, so that a tunnel that falls quiet holds no pipe.
func (t *tunnel) splice(to, from *sock.Conn) error {
	for pending := from.Pending(); pending > 0; pending = from.Pending() {
		n, err := to.Splice(from, int64(pending))
		if t.moved(from, n); err != nil {
			return err
		}
	}
	return nil
}

// flush sends what one side has buffered to the other.
func (t *tunnel) flush(to, from *sock.Conn) error {
	if from.Buffered() == 0 {
		return nil
	}
	in, _ := from.Peek()
	if err := to.Send(in); err != nil {
		return err
	}
	from.Discard(len(in))
	t.moved(from, int64(len(in)))
	return nil
}

func (t *tunnel) moved(from *sock.Conn, n int64) {
	if from == &t.client.Conn {
		t.count(meter.Stream{Received: uint64(n)})
	} else {
		t.count(meter.Stream{Sent: uint64(n)})
	}
}

func (t *tunnel) count(more meter.Stream) {
	t.movedAt.Store(int64(sock.Now()))
	t.client.proxy.options.Meter.AddStream(t.target, meter.Userspace, more)
}
