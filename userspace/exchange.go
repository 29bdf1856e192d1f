package userspace

import (
	"sync"
	"time"

	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

// exchangeCost is what the budget counts for an exchange with ordinary heads and no buffered body.
const exchangeCost = 8 << 10

// stream is one side of an exchange: an *http1.Stream or an *h2.Stream.
type stream interface {
	WriteHead(*http1.Head) error
	Put(data []byte, end bool, trailers []route.Field) error
	Flush() error
	Ready() bool
	Next() (data []byte, end bool, err error)
	Release()
	Trailers() []route.Field
	StopReading(stop bool)
	Interrupt()
	Inspect() sock.State
	Traffic() (received, sent uint64)
}

// exchange is one request and its response. Its memory serves one after another.
type exchange struct {
	progress
	request, response http1.Head
	upload            upload
	watch             watchdog
	// scratch holds the value of X-Forwarded-For, and edited a rewritten target.
	scratch, edited []byte
}

// progress is the part of an exchange that starts from zero.
type progress struct {
	proxy  *Proxy
	client *client
	// down is the client's side, and text the same if it is HTTP/1. A mirrored request has neither.
	down stream
	text *http1.Stream

	started, ended sock.Instant
	// deadline covers every attempt.
	deadline sock.Instant
	charged  int

	// asked is the request as routing sees it. The filters change x.request, and with it the Fields.
	asked     route.Request
	config    *config
	port      *route.Port
	candidate *route.Candidate
	target    meter.Target
	// sentAs is the host and target before any rewrite.
	sentAs struct{ host, target string }
	grpc   bool
	// origin is set under a CORS filter, and preflighted when that has answered.
	origin      string
	preflighted bool
	session     session
	mirrors     []*route.Service

	balancer *balancer
	// up is the backend's side of the current attempt, and leg the same if it is HTTP/1.
	endpoint *endpoint
	up       upstream
	leg      *leg
	// loan is set if the leg may be lent to the kernel, and cutShort if it took only part of the request.
	loan     *loan
	cutShort bool

	// status is what is counted. responding is set once the client has been given a final head.
	status     int
	responding bool
	// continued is set once the client has been told to send its body.
	continued bool
	// closing ends an HTTP/1 connection after this exchange, and upgraded makes it a tunnel.
	closing  bool
	upgraded *leg
	// carried is the traffic that never passed through the client's stream.
	carried meter.Stream
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (p *Proxy) newExchange(c *client, down stream) *exchange {
	x := exchanges.Get().(*exchange)
	x.proxy, x.client, x.down, x.started = p, c, down, sock.Now()
	x.text, _ = down.(*http1.Stream)
	x.target.Gateway = c.gateway
	x.watch.begin(p, down, x.started)
	return x
}

func (x *exchange) recycle() {
	x.watch.end()
	x.proxy.budget.Add(-x.charged - x.upload.charged)
	if x.balancer != nil {
		x.balancer.busy.Add(-1)
	}
	x.progress = progress{}
	x.request.Reset()
	x.response.Reset()
	x.upload.reset()
	exchanges.Put(x)
}

// serve answers a request whose head has been read, or has failed to be.
func (x *exchange) serve(headErr error) {
	x.grpc = isGRPC(&x.request)
	switch headErr {
	case nil:
		x.closing = x.request.Close
		x.finish(x.handle())
	case sock.ErrTimeout:
		x.closing = true
		x.finish(errSlowClient)
	default:
		x.closing = true
		x.finish(blameClient(headErr))
	}
}

func (x *exchange) handle() error {
	if err := x.admit(); err != nil {
		return err
	}
	if err := x.match(); err != nil {
		return err
	}
	rule := x.target.Rule
	if rule.Invalid != "" {
		return errInvalidRule
	}
	if answered, err := x.answer(&rule.Filters); answered {
		return err
	}
	if x.target.Backend = x.pick(); x.target.Backend == nil {
		return errNoBackend
	}
	backend := x.target.Backend
	if answered, err := x.answer(&backend.Filters); answered {
		return err
	}
	if err := unusable(backend); err != nil {
		return err
	}
	x.setDeadline()
	x.addForwarding()
	x.editRequest(&rule.Filters)
	x.editRequest(&backend.Filters)
	if err := x.gather(); err != nil {
		return err
	}
	x.mirror()
	x.client.offerToKernel(x)
	return x.forward()
}

// unusable returns the answer for a backend that can take no request.
func unusable(backend *route.Backend) error {
	switch {
	case backend.Service == nil:
		return errInvalidBackend
	case len(backend.Service.Endpoints) == 0:
		return errNoEndpoint
	}
	return nil
}

func (x *exchange) admit() error {
	if x.client.surplus || !x.proxy.budget.Admit(exchangeCost) {
		x.closing = true
		return http1.ErrOverloaded
	}
	x.charged = exchangeCost
	if size := x.request.Footprint(); size > http1.OrdinaryHead {
		if !x.proxy.budget.Spare(size) {
			return http1.ErrOverloaded
		}
		x.charged += size
	}
	return nil
}

func (x *exchange) setDeadline() {
	x.deadline = after(x.started, x.target.Rule.RequestTimeout)
	if x.grpc {
		x.watch.streaming.Store(true)
		x.deadline = earliest(x.deadline, after(x.started, grpcTimeout(&x.request)))
	}
}

// after returns the deadline of a timeout, or never for a zero one.
func after(start sock.Instant, timeout time.Duration) sock.Instant {
	if timeout == 0 {
		return 0
	}
	return start.Add(timeout)
}

// finish tells the client of a failure, if there was one, and counts the exchange.
func (x *exchange) finish(err error) {
	if err != nil {
		x.fail(err)
	}
	x.mirror()
	if x.text != nil && x.closing && x.client.ending == closeNow {
		// A client that asked for the close has nothing more on its way.
		if !x.request.Close || x.text.Remaining() != 0 || x.text.Buffered() > 0 {
			x.client.ending = closeLingering
		}
	}
	if x.ended == 0 {
		x.ended = sock.Now()
	}
	received, sent := x.down.Traffic()
	counted := meter.Request{
		Target: x.target, Code: x.status, Duration: x.ended.Sub(x.started),
		Received: received + x.carried.Received, Sent: sent + x.carried.Sent,
	}
	m := x.proxy.options.Meter
	if m.Observe(counted); m.Logging() {
		x.log(counted)
	}
}

func (x *exchange) log(counted meter.Request) {
	record := meter.Record{
		Request: counted, Started: time.Now().Add(-counted.Duration), Client: x.client.address, Protocol: "HTTP/1.1",
		Method: x.request.Method, Host: x.request.Host, Path: x.request.Target,
	}
	if x.sentAs.target != "" {
		record.Host, record.Path = x.sentAs.host, x.sentAs.target
	}
	switch {
	case x.text == nil:
		record.Protocol = "HTTP/2.0"
	case x.request.Legacy:
		record.Protocol = "HTTP/1.0"
	}
	if x.endpoint != nil {
		record.Endpoint = x.endpoint.address
	}
	x.proxy.options.Meter.Log(&record)
}
