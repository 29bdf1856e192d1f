package userspace

import (
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shunt-gateway/shunt/internal/lane"
	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/h2"
	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

const (
	// An endpoint is avoided for avoidTime after maxStrikes failed requests in a row, or one failed dial.
	maxStrikes = 3
	avoidTime  = 5 * time.Second
	// quickConnect replaces Limits.Connect when another endpoint is there to try. It allows one lost SYN.
	quickConnect = 1500 * time.Millisecond
)

type endpointKey struct {
	address  netip.AddrPort
	protocol route.AppProtocol
	tls      *tls.Config
}

// endpoint is one address of a Service: its health, and the open connections to it.
type endpoint struct {
	endpointKey
	proxy *Proxy
	hash  uint32
	// users counts the balancers that list it, under the pools' mutex.
	users int

	strikes    atomic.Int32
	avoidUntil atomic.Int64

	// dialing admits one HTTP/2 dial at a time, since the others can share its connection.
	dialing chan struct{}

	mu sync.Mutex
	// idle has a stack of legs for each segment size, the newest last.
	idle        map[int][]*leg
	multiplexed []*h2.Conn
	retired     bool
}

func newEndpoint(p *Proxy, key endpointKey) *endpoint {
	return &endpoint{
		endpointKey: key, proxy: p, hash: route.CohortPoint(key.address.String()),
		dialing: make(chan struct{}, 1), idle: map[int][]*leg{},
	}
}

// usable reports whether to send a request. When the time of avoidance is over, it admits one to find out.
func (e *endpoint) usable(now sock.Instant) bool {
	until := e.avoidUntil.Load()
	return until == 0 || int64(now) > until && e.avoidUntil.CompareAndSwap(until, int64(now.Add(avoidTime)))
}

func (e *endpoint) succeeded() {
	if e.strikes.Load() != 0 {
		e.strikes.Store(0)
		e.avoidUntil.Store(0)
	}
}

func (e *endpoint) failed(err error, strikes int32) {
	log := e.proxy.options.Log
	if e.strikes.Add(strikes) >= maxStrikes && e.avoidUntil.Swap(int64(sock.Now().Add(avoidTime))) == 0 {
		log.Warn("avoiding an endpoint", "endpoint", e.address, "error", err)
	} else {
		log.Debug("an endpoint failed", "endpoint", e.address, "error", err)
	}
}

// dial opens a connection. Its segments are limited to mss unless that is zero.
func (e *endpoint) dial(ctx context.Context, mss int, others bool) (*leg, error) {
	return e.dialWith(ctx, e.tls, mss, others)
}

func (e *endpoint) dialWith(ctx context.Context, secure *tls.Config, mss int, others bool) (*leg, error) {
	timeout := e.proxy.limits.Connect
	if others {
		timeout = min(timeout, quickConnect)
	}
	l := &leg{endpoint: e, mss: mss}
	l.ReadWide(true)
	err := l.Dial(ctx, e.address, timeout, mss, &e.proxy.budget)
	if outOfDescriptors(err) {
		e.proxy.freeDescriptors()
		err = l.Dial(ctx, e.address, timeout, mss, &e.proxy.budget)
	}
	switch {
	case outOfDescriptors(err):
		return nil, http1.ErrOverloaded
	case err != nil:
		return nil, e.unreachable(ctx, err)
	case secure != nil:
		err = e.greet(ctx, l, func() error { return l.SecureClient(secure) })
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// greet runs a handshake on a new connection, which it closes on failure.
func (e *endpoint) greet(ctx context.Context, l *leg, handshake func() error) error {
	l.Until(sock.Now().Add(e.proxy.limits.Connect), 0)
	inTime := context.AfterFunc(ctx, l.Interrupt)
	err := handshake()
	if l.Until(0, 0); !inTime() || err != nil {
		l.discard()
		return e.unreachable(ctx, err)
	}
	return nil
}

func (e *endpoint) unreachable(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		e.failed(err, maxStrikes)
	}
	return errUnreachable
}

// take returns the idle leg that was used last, or nil.
func (e *endpoint) take(mss int, now sock.Instant, repeatable bool) *leg {
	l := e.pop(mss)
	if l != nil && !repeatable && now.Sub(l.idleSince) > lane.SafeIdle {
		// It is closed, so that the new one replaces it and the pool does not grow.
		l.close()
		return nil
	}
	return l
}

func (e *endpoint) pop(mss int) *leg {
	e.mu.Lock()
	defer e.mu.Unlock()
	stack := e.idle[mss]
	last := len(stack) - 1
	if last < 0 {
		return nil
	}
	l := stack[last]
	stack[last], e.idle[mss] = nil, stack[:last]
	return l
}

func (e *endpoint) put(l *leg) {
	e.mu.Lock()
	retired := e.retired
	if !retired {
		e.idle[l.mss] = append(e.idle[l.mss], l)
	}
	e.mu.Unlock()
	if retired {
		l.close()
	}
}

// expire closes the legs that were last used before a time.
func (e *endpoint) expire(before sock.Instant) {
	var old []*leg
	e.mu.Lock()
	for mss, stack := range e.idle {
		e.idle[mss] = slices.DeleteFunc(stack, func(l *leg) bool {
			expired := e.retired || l.idleSince < before
			if expired {
				old = append(old, l)
			}
			return expired
		})
	}
	e.mu.Unlock()
	for _, l := range old {
		l.close()
	}
}

// retire closes the idle legs now, and the others as they come back.
func (e *endpoint) retire() {
	e.mu.Lock()
	e.retired = true
	e.mu.Unlock()
	e.expire(0)
}
