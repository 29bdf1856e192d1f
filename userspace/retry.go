package userspace

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

const (
	// maxDetours is how often a request is tried again with no retry policy that asks for it.
	maxDetours = 8
	// While memory is short, a Service whose requests hold more than one part in hogShare gets no more, so
	// that one stuck backend cannot starve the other routes.
	hogShare = 16
)

// failure is an attempt that got no final response.
type failure struct {
	// answer is what the client gets if there is no further attempt.
	answer error
	// unseen means that the backend cannot have acted on the request.
	unseen bool
	// stale means that the fault was an old connection's, and not the endpoint's.
	stale bool
}

// attempts counts what a request has used up.
type attempts struct {
	retries, detours int
	// untried counts the endpoints that the request has not been to.
	untried int
	// fresh asks for a new connection, and repeated says that an endpoint may already have seen the request.
	fresh, repeated bool
}

// forward gets the backend's response and passes it on.
func (x *exchange) forward() error {
	if err := x.obtain(); err != nil {
		return err
	}
	return x.deliver()
}

// obtain sends the request until it has the head of a response that the client should get.
func (x *exchange) obtain() error {
	endpoints := x.proxy.pools.balancer(x.target.Backend.Service)
	// A Service may hold no more than is still free, so any number of stuck ones leave room for the rest.
	budget := &x.proxy.budget
	if x.balancer = endpoints; endpoints.busy.Add(1)*exchangeCost > min(budget.Limit/hogShare, budget.Limit-budget.Used()) && budget.Tight() {
		return http1.ErrOverloaded
	}
	x.endpoint = endpoints.first(&x.session, x.started)
	for tried := (attempts{untried: len(endpoints.all) - 1}); ; {
		failed := x.attempt(&tried)
		if failed.answer == nil {
			if !x.retriesStatus(&tried) {
				return nil
			}
			x.abandon()
		}
		if err := x.prepareRetry(&tried, failed); err != nil {
			return err
		}
		if tried.fresh = failed.stale; !failed.stale {
			x.endpoint = endpoints.after(x.endpoint)
			tried.untried--
		}
	}
}

func (x *exchange) retriesStatus(tried *attempts) bool {
	policy := x.target.Rule.Retry
	return policy != nil && tried.retries < policy.Attempts && !x.upload.lost.Load() && slices.Contains(policy.Codes, x.response.Status)
}

// prepareRetry returns the client's answer if the request must not be sent again.
func (x *exchange) prepareRetry(tried *attempts, failed failure) error {
	answer, policy := failed.answer, x.target.Rule.Retry
	broken := answer == errUnreachable || answer == errBadBackend || answer == errSilent
	switch {
	case answer != nil && !broken && answer != errTimeout:
		return answer
	case x.upload.lost.Load() && answer == nil:
		return errBadBackend
	case x.upload.lost.Load():
		return answer
	case x.deadline != 0 && sock.Now() >= x.deadline:
		return errTimeout
	case broken && x.mayDetour(tried, failed):
		tried.detours++
		return nil
	case policy == nil || tried.retries >= policy.Attempts:
		return answer
	}
	tried.retries++
	return x.pause(policy.Backoff)
}

func (x *exchange) mayDetour(tried *attempts, failed failure) bool {
	switch {
	case tried.detours >= maxDetours || !failed.stale && tried.untried <= 0:
		return false
	case failed.unseen:
		return true
	case !idempotent(x.request.Method) || x.response.Begun() || tried.repeated:
		return false
	}
	// A request that brings a backend down gets one more chance, and not a tour of the Service.
	tried.repeated = !failed.stale
	return true
}

func idempotent(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

// cancellable is an obstacle that waits on a context.
type cancellable context.CancelFunc

func (c cancellable) Interrupt()          { c() }
func (c cancellable) Inspect() sock.State { return sock.State{} }

// blocking runs a wait that the watchdog can end, and prefers the watchdog's cause to the wait's error.
func (x *exchange) blocking(wait func(context.Context) error) error {
	ctx, cancel := context.WithCancel(x.proxy.alive)
	defer cancel()
	if cause := x.watch.hold(cancellable(cancel)); cause != nil {
		return cause
	}
	err := wait(ctx)
	if cause := x.watch.hold(nil); cause != nil && err != nil {
		return cause
	}
	return err
}

func (x *exchange) pause(backoff time.Duration) error {
	x.watch.restart(x.deadline)
	return x.blocking(func(ctx context.Context) error {
		select {
		case <-time.After(backoff):
			return nil
		case <-ctx.Done():
			return errShutDown
		}
	})
}
