package userspace

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shunt-gateway/shunt/internal/lane"
	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

const (
	// legIdle is how long a quiet client keeps its legs from other clients.
	legIdle = 10 * time.Second
	// strandedWait is how long a client may take to acknowledge a response that cannot be sent again.
	strandedWait = 3 * time.Second
	// lastLook is how long a connection that idled out in the kernel is read for a request that crossed that.
	lastLook = 10 * time.Millisecond
)

// loan is a client's flow in the kernel, and the legs that the client holds for it.
type loan struct {
	client *client
	flow   lane.Flow

	// legs are idle, the oldest first, and renew is the one that served Go's latest request.
	legs    []*leg
	renew   *leg
	offered []lane.Leg

	// wanted is set while the flow is lent and Go waits for the end of a response to reclaim it.
	lent, wanted bool
	// drawn is the kernel's choice for the next request. begun is the leg of an exchange that it has
	// handed back, and dead means that this exchange can only be counted.
	drawn *route.Backend
	begun *leg
	dead  bool
}

// offerToKernel sets x.loan if the kernel could carry requests like this one, or the tunnel it asks for.
func (c *client) offerToKernel(x *exchange) {
	r, backend := &x.request, x.target.Backend
	switch {
	case c.proxy.options.Kernel == nil || x.text == nil || c.TLS != nil:
	case r.Upgrade != "":
		if backend.Service.TLS == nil && backend.Service.Protocol == route.HTTP1 && c.openLoan(x.port, -1) {
			x.loan = c.loan
		}
	case r.Legacy || r.Close || c.proxied || c.leaving():
	case c.loan == nil && x.staysInGo():
	case x.target.Rule.WhyNotPinned() == "" && backend.WhyNotPinned() == "" && c.openLoan(x.port, c.served):
		x.loan = c.loan
	}
}

// staysInGo reports whether the kernel would hand back any request like this one, whatever its rule.
func (x *exchange) staysInGo() bool {
	r := &x.request
	path, _, _ := strings.Cut(x.sentAs.target, "?")
	return r.Length < 0 || int64(r.Size())+r.Length > lane.MaxRequest || !route.IsPlainPath(path) || x.candidate.Match.HasPattern()
}

// openLoan reports whether the client has a flow, after asking for one if it has none.
func (c *client) openLoan(port *route.Port, served int) bool {
	kernel := c.proxy.options.Kernel
	if c.loan != nil || kernel == nil || c.TLS != nil {
		return c.loan != nil
	}
	if c.wake == nil {
		c.wake = c.wakeUp
	}
	if flow := kernel.Open(&c.Conn, port, c.trusted, served, c.wake); flow != nil {
		c.loan = &loan{client: c, flow: flow}
	}
	return c.loan != nil
}

func (c *client) wakeUp() { c.Signal(sock.Wake) }

// take returns the client's own leg to an endpoint, or nil.
func (l *loan) take(e *endpoint, service *route.Service, repeatable bool) *leg {
	at := slices.IndexFunc(l.legs, func(own *leg) bool { return own.endpoint.address == e.address && own.service.Name == service.Name })
	if at < 0 {
		return nil
	}
	own := l.legs[at]
	l.setLegs(slices.Delete(l.legs, at, at+1))
	// The client's path may have narrowed since the leg was dialled.
	if own.mss != l.flow.LegMSS() || !repeatable && own.wire.Idle() > lane.SafeIdle {
		own.giveBack()
		return nil
	}
	return own
}

func (l *loan) setLegs(legs []*leg) {
	l.client.proxy.heldLegs.Add(int64(len(legs) - len(l.legs)))
	l.legs = legs
}

// giveBack returns a client's leg to the pool.
func (l *leg) giveBack() { l.rest(sock.Now().Add(-l.wire.Idle())) }

func (l *loan) track(own *leg) {
	if own.wire == nil {
		own.wire = l.client.proxy.options.Kernel.Track(&own.Conn)
	}
}

// keep adds the leg that has just served a request for a Service of this config, which may be unknown.
func (l *loan) keep(own *leg, service *route.Service, from *config) {
	if own.wire == nil || service == nil || l.client.proxied || !l.client.proxy.canHoldLeg() {
		own.rest(sock.Now())
		return
	}
	if twin := l.take(own.endpoint, service, true); twin != nil {
		twin.giveBack()
	}
	if len(l.legs) == lane.MaxLegs {
		l.legs[0].giveBack()
		l.setLegs(slices.Delete(l.legs, 0, 1))
	}
	own.Release()
	own.reused, own.service, own.config = true, service, from
	l.setLegs(append(l.legs, own))
	l.renew = own
}

func (l *loan) releaseLegs() {
	for _, own := range l.legs {
		own.giveBack()
	}
	l.setLegs(nil)
}

// lend gives the kernel the connection, after a response.
func (l *loan) lend() {
	c := l.client
	renew := l.renew
	l.drawn, l.renew = nil, nil
	if c.Clear(sock.Wake); c.Buffered() > 0 || c.leaving() {
		return
	}
	l.refreshServices()
	if len(l.legs) == 0 {
		return
	}
	l.offered = l.offered[:0]
	for _, own := range l.legs {
		l.offered = append(l.offered, lane.Leg{Wire: own.wire, Position: own.Position(), Service: own.service, Renew: own == renew})
	}
	l.flow.Lend(c.Position(), l.offered)
	l.lent = true
}

// refreshServices gives each leg its Service in the current table, and releases the legs that have none.
func (l *loan) refreshServices() {
	current := l.client.proxy.config.Load()
	l.setLegs(slices.DeleteFunc(l.legs, func(own *leg) bool {
		if own.config == current {
			return false
		}
		service := current.services()[serviceKey{l.client.gateway, own.service.Name}]
		if service == nil || !slices.Contains(service.Endpoints, own.endpoint.address) {
			own.giveBack()
			return true
		}
		own.service, own.config = service, current
		return false
	}))
}

// await waits until Go has the connection back. It returns the exchange that Go must finish, if any.
func (l *loan) await() (*lane.Exchange, error) {
	c := l.client
	for {
		c.Until(c.idle.deadline(), sock.Wake)
		var err error
		if l.wanted {
			err = c.Sleep()
		} else {
			err = c.Watch()
		}
		expired := err == sock.ErrTimeout
		switch {
		case expired && c.idle.expire() == errPark:
			l.extend()
			return nil, errPark
		case expired && l.extend():
			continue
		case !expired && err != nil && (err != sock.ErrSignalled || !c.Clear(sock.Wake)):
			return l.abort()
		}
		back, ok := l.flow.Reclaim()
		quiet, _ := l.flow.Activity()
		switch {
		case ok:
			c.idle.restart(sock.Now(), max(c.proxy.limits.Idle-quiet, lastLook))
		case !l.extend() && expired:
			return l.abort()
		default:
			l.wanted = true
			continue
		}
		begun, err := l.follow(back)
		if expired || c.proxy.recalling.Load() {
			l.releaseLegs()
		}
		return begun, err
	}
}

// extend moves the deadline by what the kernel has seen, and reports whether any time is left.
func (l *loan) extend() bool {
	limits := l.client.proxy.limits
	quiet, phase := l.flow.Activity()
	left := [...]time.Duration{
		lane.Resting: min(limits.Idle, legIdle), lane.Busy: limits.Stall, lane.Stranded: strandedWait,
	}[phase] - quiet
	// An exchange may start or end meanwhile, unseen.
	l.client.idle.until = sock.Now().Add(min(left, limits.Stall, legIdle))
	return left > 0
}

func (l *loan) abort() (*lane.Exchange, error) {
	back := l.flow.Abort()
	back.Dead, back.Spent = true, 1<<len(l.legs)-1
	return l.follow(back)
}

// follow does what a handback asks, but for its exchange.
func (l *loan) follow(back lane.Handback) (*lane.Exchange, error) {
	c, begun := l.client, back.Exchange
	l.lent, l.wanted, l.drawn, l.dead = false, false, back.Drawn, back.Dead
	kept := l.legs[:0]
	for i, own := range l.legs {
		own.spent = back.Spent&(1<<i) != 0
		switch {
		case begun != nil && i == begun.Leg:
			l.begun = own
		case own.spent:
			own.discard()
		default:
			kept = append(kept, own)
		}
	}
	clear(l.legs[len(kept):])
	l.setLegs(kept)
	c.Unread(back.Unread)
	if back.Dead {
		if c.ending = closeWithReset; begun == nil {
			return nil, io.ErrClosedPipe
		}
	}
	return begun, nil
}

// tunnel offers the kernel the rest of the connection, and returns what tells of that tunnel's end.
func (l *loan) tunnel(own *leg, to *route.Backend) <-chan struct{} {
	woken := make(chan struct{}, 1)
	l.releaseLegs()
	l.flow.Tunnel(l.client.Position(), lane.Leg{Wire: own.wire, Position: own.Position()}, to, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	return woken
}
