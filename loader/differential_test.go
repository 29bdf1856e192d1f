package loader

// Each message goes once through a lent connection and once through one that is never lent. The kernel
// must decline it, or do exactly what Go does.

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http/httputil"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/route"
)

const (
	noContent   = "HTTP/1.1 204 No Content\r\n\r\n"
	warmRequest = "GET /warm HTTP/1.1\r\nHost: fixed.example\r\n\r\n"
	// onePacket is the most that a peer of either family sends in one.
	onePacket = 1400
)

func TestRequestsAgree(t *testing.T)  { compareRequests(t, 12) }
func TestResponsesAgree(t *testing.T) { compareResponses(t, 4) }

func TestLongMessagesAgree(t *testing.T) {
	needLong(t)
	t.Run("requests", func(t *testing.T) { compareRequests(t, 200) })
	t.Run("responses", func(t *testing.T) { compareResponses(t, 40) })
}

func compareRequests(t *testing.T, seeds uint64) {
	var sent, taken int
	for seed := range seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			c := newComparison(t, seed)
			for range 5 {
				c.nextTable()
				for range 50 {
					request := c.generator.request()
					sent++
					taken += int(flag(c.compareRequest(request)))
					c.compareRequest(c.generator.mutate(request))
				}
			}
		})
	}
	if t.Logf("the kernel took %d of %d generated requests", taken, sent); taken < sent/4 {
		t.Error("that is too few to prove anything")
	}
}

// A hosts entry repeats one node, which must stand for no other.
func TestPathsNearAHostsFirstAgree(t *testing.T) {
	c := newComparison(t, 0)
	for _, first := range []string{"a", stem[:8], stem[:15], stem[:16]} {
		var rules []*route.Rule
		for _, path := range []string{"/", "/" + first, "/z/z"} {
			rules = append(rules, prefixRule(path, backendAt(c.generator.endpoint())))
		}
		fixed := c.fixed
		port := portOf(&fixed, &route.Listener{Routes: []route.Attachment{{Route: routeOf(c.routeName(), rules...)}}})
		c.generator.table = route.Compile("", []*route.Port{port}, nil)
		rigtest.Must(t, c.serve(c.generator.table))
		for _, path := range []string{"", first, first + "/", first + "x", first[:len(first)-1] + "x", first + "/z", "z/" + first} {
			if !c.compareRequest("GET /" + path + " HTTP/1.1\r\nHost: a.test\r\n\r\n") {
				t.Errorf("the kernel did not take /%s", path)
			}
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(uint64(1), "GET /a/b?k=1 HTTP/1.1\r\nHost: a.test\r\nk: 1\r\nCookie: user=7\r\n\r\n")
	f.Add(uint64(2), "POST /b HTTP/1.1\r\nHost: api.test:80\r\nX-Forwarded-For: 192.0.2.1\r\nContent-Length: 2\r\n\r\nhi")
	f.Fuzz(func(t *testing.T, seed uint64, request string) {
		c := newComparison(t, seed)
		c.nextTable()
		c.compareRequest(request)
		c.compareRequest(c.generator.request())
	})
}

func compareResponses(t *testing.T, seeds uint64) {
	var sent, taken int
	for seed := range seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			c := newComparison(t, seed)
			c.nextTable()
			for i := range 100 {
				method, response := c.generator.pick("GET", "GET", "GET", "GET", "HEAD"), c.generator.response()
				cuts := []int{0, c.generator.IntN(len(response))}
				for cut := 1; i < 6 && cut < len(response); cut++ {
					cuts = append(cuts, cut)
				}
				sent++
				taken += int(flag(c.compareResponse(method, response, cuts...)))
				mutated := c.generator.mutate(response)
				c.compareResponse(method, mutated, 0, c.generator.IntN(len(mutated)))
			}
		})
	}
	if t.Logf("the kernel carried %d of %d generated responses", taken, sent); taken < sent/4 {
		t.Error("that is too few to prove anything")
	}
}

// Go must be able to take over in every state of the chunk scanner.
func TestChunksSplitAtEveryByte(t *testing.T) {
	const head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	c := newComparison(t, 0)
	c.nextTable()
	for _, end := range []string{"0\r\n\r\n", "00\r\nk: 1\r\n\r\n", "1;a=b\r\nx\r\n0\r\n\r\n", "0\r\n\r\nextra", "1\r\nxy\r\n0\r\n\r\n", "40000000\r\nx", "0\n\r\n"} {
		body := "01A\r\n" + filler("chunk", 26) + "\r\n5\r\n0\r\n\r\n\r\n" + end
		for cut := range len(body) {
			c.compareResponse("GET", head+body, len(head)+cut)
		}
	}
}

func FuzzResponse(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", uint16(0), false)
	f.Add("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", uint16(49), false)
	f.Fuzz(func(t *testing.T, response string, cut uint16, isHead bool) {
		c, method := newComparison(t, 0), "GET"
		if isHead {
			method = "HEAD"
		}
		c.nextTable()
		c.compareResponse(method, response, int(cut)%(len(response)+1))
	})
}

type arrival struct {
	leg     *peer
	request string
}

type comparison struct {
	*network
	generator *generator
	fixed     route.Listener
	// Both clients have one address, so that their requests are forwarded alike.
	kind         byte
	v6           bool
	lent, oracle *peer
	oracles      int
	arrivals     []arrival
}

func newComparison(t *testing.T, seed uint64) *comparison {
	c := &comparison{network: newNetwork(t), kind: []byte{clientHost, trustedHost}[seed&1], v6: seed&2 != 0}
	port := 1000
	c.generator = &generator{Rand: rand.New(rand.NewPCG(seed, 1)), endpoint: func() netip.AddrPort {
		port++
		return c.address(backendHost, port%2 == 0, port)
	}}
	fixed := routeOf("fixed", prefixRule("/warm", backendAt(c.generator.endpoint())))
	c.fixed = route.Listener{Hostname: "fixed.example", Routes: []route.Attachment{{Route: fixed}}}
	c.accept = c.listen
	return c
}

func (c *comparison) nextTable() { rigtest.Must(c.t, c.serve(c.generator.nextTable(c.fixed))) }

var contentLength = regexp.MustCompile(`(?i)\r\ncontent-length:[ \t]*([0-9]+)`)

// listen notes each request, and answers it unless the test wants to.
func (c *comparison) listen(p *peer) {
	start := 0
	p.onChange = func() {
		head, body, whole := bytes.Cut(p.in[start:], []byte("\r\n\r\n"))
		if match := contentLength.FindSubmatch(head); whole && match != nil {
			length, _ := strconv.Atoi(string(match[1])) // If it is too long, so is the result.
			whole = len(body) >= length
		}
		if !whole || p.dead {
			return
		}
		c.arrivals, start = append(c.arrivals, arrival{p, string(p.in[start:])}), len(p.in)
		switch {
		case bytes.Contains(head, []byte(" /warm/unanswered ")):
		case bytes.Contains(bytes.ToLower(head), []byte("transfer-encoding")):
			p.write("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
		default:
			p.write(noContent)
		}
	}
}

// ask returns what a backend got, if any did.
func (c *comparison) ask(client *peer, request string) arrival {
	before := len(client.in)
	c.arrivals = nil
	client.write(request)
	c.await("an answer", func() bool { return len(client.in) > before || client.dead || client.finished })
	if len(c.arrivals) != 1 {
		return arrival{}
	}
	return c.arrivals[0]
}

func (c *comparison) lentClient() *peer {
	if c.lent == nil {
		c.lent = c.dial(c.newClientAddress(c.kind, c.v6), plainStack)
	}
	if !c.lent.isLent() {
		c.ask(c.lent, warmRequest)
		c.await("a loan", c.lent.isLent)
	}
	return c.lent
}

// dropLent returns when Go has finished with whatever the client left it.
func (c *comparison) dropLent() {
	c.lent.reset()
	c.await("the flow to close", func() bool { return c.lent.flow() == nil })
	c.settle()
	c.lent = nil
}

func (c *comparison) newOracle() *peer {
	c.oracles++
	return c.dial(c.address(c.kind, c.v6, goOnlyPort+c.oracles), plainStack)
}

// offer returns what the kernel forwarded, after giving it every leg that it asks for.
func (c *comparison) offer(request string) (forwarded arrival, taken bool) {
	for range 8 {
		client := c.lentClient()
		f, noLeg, answers := client.flow(), c.handbacks(bpf.ShuntReasonREASON_NO_LEG), len(client.in)
		before := f.Taken
		c.arrivals = nil
		c.inject(client.stage(request))
		if taken = f.Taken != before; !taken && c.handbacks(bpf.ShuntReasonREASON_NO_LEG) == noLeg {
			break
		}
		c.await("an answer", func() bool { return len(client.in) > answers || client.dead || client.finished })
		if len(c.arrivals) != 1 {
			c.t.Fatalf("the kernel accepted %q, and the answer was %q", request, client.in[answers:])
		}
		if c.await("a loan", client.isLent); taken {
			return c.arrivals[0], true
		}
	}
	c.dropLent()
	return arrival{}, false
}

func (c *comparison) ruleAt(endpoint netip.AddrPort) *route.Rule {
	for r := range c.generator.table.Routes() {
		for _, rule := range r.Rules {
			for _, b := range rule.Backends {
				if b.Service.Endpoints[0] == endpoint {
					return rule
				}
			}
		}
	}
	return nil
}

// compareRequest reports whether the kernel took it.
func (c *comparison) compareRequest(request string) bool {
	if request == "" || len(request) > onePacket || strings.Contains(request, "/unanswered") {
		return false
	}
	got, taken := c.offer(request)
	if !taken {
		return false
	}
	if c.oracle == nil {
		c.oracle = c.newOracle()
	}
	// A random draw comes to the same backend in the end, and a cohort at once or never.
	for range 100 {
		switch want := c.ask(c.oracle, request); {
		case want.leg == nil:
			c.t.Fatalf("the kernel forwarded %q, which Go does not", request)
		case c.ruleAt(want.leg.local) != c.ruleAt(got.leg.local):
			c.t.Fatalf("%q: the kernel matched %+v, and Go %+v", request, c.ruleAt(got.leg.local), c.ruleAt(want.leg.local))
		case want.leg.local != got.leg.local:
		case want.request != got.request:
			c.t.Fatalf("%q: the kernel forwarded\n%q, and Go\n%q", request, got.request, want.request)
		default:
			return true
		}
	}
	c.t.Fatalf("%q: Go never draws the kernel's backend", request)
	return false
}

// relay returns what a client gets of a response in two segments, and whether its connection stays usable.
func (c *comparison) relay(client *peer, method, response string, cut int) (got string, usable, pinned bool) {
	before := len(client.in)
	c.arrivals = nil
	client.write(method + " /warm/unanswered HTTP/1.1\r\nHost: fixed.example\r\n\r\n")
	c.await("the request", func() bool { return len(c.arrivals) > 0 })
	leg := c.arrivals[0].leg
	for _, part := range []string{response[:cut], response[cut:]} {
		leg.write(part)
		pinned = client.flow() != nil && client.flow().state() == streaming
		c.settle()
	}
	leg.close()
	c.settle()
	// The gateway's own answer to one more request marks the end.
	client.write("GET /end HTTP/1.1\r\nHost: fixed.example\r\nConnection: close\r\n\r\n")
	c.await("the end", func() bool { return client.dead || client.finished || len(c.arrivals) > 1 })
	if len(c.arrivals) > 1 {
		c.t.Fatalf("the backend answered %q, cut at %d, and got the request again", response, cut)
	}
	client.reset()
	leg.reset()
	got = string(client.in[before:])
	if end := strings.LastIndex(got, "HTTP/1.1 404 "); end >= 0 && strings.HasSuffix(got, "no route matches the request\n") {
		return joinAddedChunks(got[:end], response), true, pinned
	}
	return got, false, pinned
}

// joinAddedChunks undoes the framing that Go gives a body that has none, which follows its reads.
func joinAddedChunks(got, response string) string {
	head, body, chunked := strings.Cut(got, "\r\nTransfer-Encoding: chunked\r\n\r\n")
	if sent, _, _ := strings.Cut(response, "\r\n\r\n"); !chunked || strings.Contains(sent, "\r\nTransfer-Encoding: chunked") {
		return got
	}
	joined, err := io.ReadAll(httputil.NewChunkedReader(strings.NewReader(body)))
	if err != nil {
		return got
	}
	return head + " chunked: " + string(joined)
}

// compareResponse reports whether the kernel carried the whole response, at the first cut.
func (c *comparison) compareResponse(method, response string, cuts ...int) (carried bool) {
	if response == "" || len(response) > onePacket {
		return false
	}
	c.timers = true
	want, wantUsable, _ := c.relay(c.newOracle(), method, response, 0)
	for i, cut := range cuts {
		got, usable, pinned := c.relay(c.lentClient(), method, response, cut)
		c.lent, carried = nil, carried || i == 0 && pinned
		// How much of a broken response gets through is a matter of timing.
		if usable != wantUsable || got != want && (usable || !strings.HasPrefix(got, want) && !strings.HasPrefix(want, got)) {
			c.t.Fatalf("%s, %q cut at %d: the client got\n%q (usable: %t), and from Go\n%q (usable: %t)", method, response, cut, got, usable, want, wantUsable)
		}
	}
	return carried
}
