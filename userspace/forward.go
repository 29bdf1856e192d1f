package userspace

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/h2"
	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

const maxInterim = 16

// errStale means that a backend closed or spoke before it was asked, and that nothing was sent to it.
var errStale = errors.New("the idle connection was closed")

// upstream is the backend's side of an exchange.
type upstream interface {
	stream
	ReadResponse(h *http1.Head, method string) error
}

// attempt sends the request to x.endpoint and reads a final head.
func (x *exchange) attempt(tried *attempts) failure {
	if timeout := x.target.Rule.BackendTimeout; timeout != 0 || x.deadline != 0 || tried.detours > 0 {
		x.watch.restart(earliest(x.deadline, after(sock.Now(), timeout)))
	}
	x.response.Reset()
	if err := x.connect(tried.fresh, tried.untried > 0); err != nil {
		return failure{answer: err, unseen: true}
	}
	err := x.watch.hold(x.up)
	if err == nil {
		err = x.send()
	}
	if err == nil {
		err = x.receive()
	}
	if err != nil {
		return x.diagnose(err)
	}
	x.endpoint.succeeded()
	return failure{}
}

// connect sets x.up, from a connection that is open if it can.
func (x *exchange) connect(fresh, others bool) error {
	e := x.endpoint
	if e.protocol == route.HTTP2 {
		s := e.openStream()
		if s == nil {
			if err := x.blocking(func(ctx context.Context) (err error) {
				s, err = e.dialStream(ctx, others)
				return err
			}); err != nil {
				return err
			}
		}
		x.up = s
		return nil
	}
	mss := 0
	if x.loan != nil {
		mss = x.loan.flow.LegMSS()
		if !fresh {
			x.leg = x.loan.take(e, x.target.Backend.Service, idempotent(x.request.Method))
		}
	}
	if x.leg == nil && !fresh {
		x.leg = e.take(mss, x.started, idempotent(x.request.Method))
	}
	if x.leg == nil {
		if err := x.blocking(func(ctx context.Context) (err error) {
			x.leg, err = e.dial(ctx, mss, others)
			return err
		}); err != nil {
			return err
		}
	}
	if x.loan != nil {
		x.loan.track(x.leg)
	}
	x.up, x.leg.start = x.leg, x.leg.Position().Written
	return nil
}

func (x *exchange) send() error {
	u, l := &x.upload, x.leg
	if l == nil {
		x.request.Upgrade = ""
	} else if l.reused && !l.Quiet() {
		return errStale
	}
	// Quiet may let many exchanges run, so the head takes its buffer only now, and finds one in the cache.
	if err := x.up.WriteHead(&x.request); err != nil {
		return err
	}
	if u.verbatim {
		l.TrustChunks()
	}
	if !u.complete.Load() || len(u.held) > smallBody {
		x.startPump()
		return nil
	}
	// After a failed write, the read finds the backend's early answer or the same failure.
	if x.up.Put(u.held, true, u.trailers) != nil || x.up.Flush() != nil {
		x.cutShort = true
	}
	return nil
}

// receive reads the final head, and passes on the interim ones before it.
func (x *exchange) receive() error {
	r := &x.response
	for range maxInterim {
		r.Reset()
		switch err := x.up.ReadResponse(r, x.request.Method); {
		case err != nil || r.Status >= http.StatusOK:
			return err
		case r.Status == http.StatusSwitchingProtocols:
			if x.request.Upgrade == "" || r.Upgrade == "" {
				return errBadBackend
			}
			return nil
		case x.down == nil || x.request.Legacy:
			continue
		}
		x.continued = x.continued || r.Status == http.StatusContinue
		if x.down.WriteHead(r) != nil || x.down.Flush() != nil {
			x.watch.abort(x.down, errClientLeft)
			return errClientLeft
		}
	}
	return errBadBackend
}

// diagnose ends a failed attempt, and works out how far the request got.
func (x *exchange) diagnose(err error) failure {
	x.stopPump()
	failed := failure{answer: errBadBackend}
	if l := x.leg; l != nil {
		// A FIN that acknowledges none of the request left before the request arrived.
		sent := l.Position().Written - l.start
		failed.unseen = sent == 0 || err == io.EOF && !x.response.Begun() && uint64(l.Inspect().Unacked) >= sent
		failed.stale = l.reused && !x.response.Begun()
	} else {
		failed.unseen = errors.Is(err, h2.ErrRefused)
		failed.stale = failed.unseen || errors.Is(err, h2.ErrClosed)
	}
	switch cause := x.watch.hold(nil); cause {
	case nil:
		if !failed.stale {
			x.endpoint.failed(err, 1)
		}
	case errSilent:
		if s, ok := x.up.(*h2.Stream); ok {
			s.Sever()
		}
		x.endpoint.failed(cause, maxStrikes)
		failed = failure{answer: cause}
	case errTimeout:
		// A gRPC caller's own impatience says nothing about the endpoint.
		if !x.grpc {
			x.endpoint.failed(cause, 1)
		}
		failed = failure{answer: cause}
	default:
		failed = failure{answer: cause}
	}
	x.abandon()
	return failed
}
