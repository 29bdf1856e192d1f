package loader

import (
	"slices"
	"strings"
	"testing"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/route"
)

const (
	requestHead = "GET /some/path HTTP/1.1\r\nHost: a.test\r\n"
	request     = requestHead + "\r\n"
	// A response comes in two parts, and its flow streams between them.
	opening = "HTTP/1.1 200 OK\r\nContent-Length: 40\r\n\r\nfirst ten."
	ending  = "and then thirty bytes to end.\n"
)

// pair is one client with one leg, on a network that loses nothing and whose peers never retransmit.
type pair struct {
	*network
	client, leg *peer
	// pinned counts the requests that the kernel should have taken.
	requests, pinned int
}

func inBothFamilies(t *testing.T, name string, test func(t *testing.T, v6 bool)) {
	t.Run(name+"IPv4", func(t *testing.T) { test(t, false) })
	t.Run(name+"IPv6", func(t *testing.T) { test(t, true) })
}

var busyStates = map[string]bpf.ShuntFlowState{"waiting": waiting, "streaming": streaming}
var lentStates = map[string]bpf.ShuntFlowState{"idle": idle, "waiting": waiting, "streaming": streaming}

// inEachState gives a test a pair that has reached a state.
func inEachState(t *testing.T, states map[string]bpf.ShuntFlowState, test func(*pair)) {
	for name, state := range states {
		inBothFamilies(t, name+"/", func(t *testing.T, v6 bool) {
			p := newPair(t, v6)
			if state != idle {
				p.ask()
			}
			if state == streaming {
				p.stream()
			}
			test(p)
		})
	}
}

func (n *network) soleRoute(v6 bool) *route.Route {
	return routeOf(n.routeName(), prefixRule("/", backendAt(n.address(backendHost, v6, 8000))))
}

// newPair returns an idle flow whose sockets have both missed an exchange.
func newPair(t *testing.T, v6 bool) *pair {
	n := newNetwork(t)
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(v6))))
	p := n.pairWith(n.dial(n.newClientAddress(clientHost, v6), plainStack))
	p.warm()
	return p
}

func (n *network) pairWith(client *peer) *pair {
	p := &pair{network: n, client: client}
	n.accept = func(leg *peer) { p.leg = leg }
	return p
}

func (p *pair) warm() {
	p.t.Helper()
	p.throughGo()
	p.await("a loan", p.client.isLent)
	p.ask()
	p.finish()
}

func (p *pair) forwarded() string { return requestHead + forwardingFields(p.client.local) + "\r\n" }

func (p *pair) awaitRequest() {
	p.t.Helper()
	p.requests++
	p.await("the request", func() bool { return p.leg != nil && len(p.leg.in) >= p.requests*len(p.forwarded()) })
}

func (p *pair) taken() (count int) {
	if f := p.client.flow(); f != nil {
		count = int(f.Taken)
	}
	return count
}

// ask sends a request that the kernel must take.
func (p *pair) ask() {
	p.t.Helper()
	p.client.write(request)
	p.pinned++
	p.expectTaken()
	p.awaitRequest()
	p.settle()
}

func (p *pair) expectTaken() {
	p.t.Helper()
	if got := p.taken(); got != p.pinned {
		p.t.Fatalf("the kernel has taken %d requests, want %d", got, p.pinned)
	}
}

func (p *pair) throughGo() {
	p.t.Helper()
	p.client.write(request)
	p.awaitRequest()
	p.expectTaken()
	p.finish()
}

func (p *pair) stream() {
	p.t.Helper()
	p.leg.write(opening)
	if p.settle(); p.client.flow().state() != streaming {
		p.t.Fatal("the kernel did not accept the head")
	}
}

// finish sends what is left of the response, and checks both streams from their start.
func (p *pair) finish() {
	p.t.Helper()
	want := strings.Repeat(opening+ending, p.requests)
	p.leg.write(want[len(p.leg.out):])
	p.await("the response", func() bool { return len(p.client.in) >= len(want) && p.leg.acked == p.leg.end() || p.client.dead })
	if p.settle(); string(p.client.in) != want || string(p.leg.in) != strings.Repeat(p.forwarded(), p.requests) {
		p.t.Fatalf("after %d requests the client has %q, and the backend %q", p.requests, p.client.in, p.leg.in)
	}
}

// carryOn finishes the exchange, and shows that the kernel can take another.
func (p *pair) carryOn() {
	p.t.Helper()
	p.finish()
	p.await("a loan", p.client.isLent)
	p.ask()
	p.finish()
}

// unheard returns what the gateway sends at once in answer to something, and loses it.
func (n *network) unheard(do func()) []segment {
	n.settle()
	before, carry := len(n.emitted), n.carry
	do()
	n.carry = func(segment, func(segment)) {}
	n.settle()
	n.carry = carry
	return n.emitted[before:]
}

func hasPayload(segments []segment) bool {
	return slices.ContainsFunc(segments, func(s segment) bool { return len(s.data) > 0 })
}

// awaitSegment waits for one that something makes the gateway send to a peer.
func (p *peer) awaitSegment(what string, cause func(), wanted func(segment) bool) segment {
	n, found := p.net, -1
	n.t.Helper()
	before := len(n.emitted)
	cause()
	n.await(what, func() bool {
		found = slices.IndexFunc(n.emitted[before:], func(s segment) bool { return (s.to == p.local || s.mtu != 0 && s.from == p.local) && wanted(s) })
		return found >= 0
	})
	return n.emitted[before+found]
}

// upgrade makes the pair a tunnel that the kernel carries.
func (p *pair) upgrade() {
	p.t.Helper()
	before, f := len(p.leg.in), p.client.flow()
	p.client.write(requestHead + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	p.await("the upgrade", func() bool { return len(p.leg.in) > before })
	p.leg.write(switched)
	p.await("an offer", func() bool {
		return f.isTunnel() && f.state() != user && strings.HasSuffix(string(p.client.in), switched)
	})
	p.say(p.client, p.leg, "hello")
	if f.state() != tunnelled {
		p.t.Fatal("the kernel did not take the tunnel")
	}
}

func (n *network) say(from, to *peer, text string) {
	n.t.Helper()
	before := len(to.in)
	from.write(text)
	n.await("the stream", func() bool { return string(to.in[before:]) == text && from.acked == from.end() })
}
