package userspace

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/internal/lane"
	"github.com/shunt-gateway/shunt/route"
)

const fakeMSS = 1200

// fakeKernel carries nothing. It reports what it is lent, and hands back what a test tells it to.
type fakeKernel struct {
	lent              chan lending
	back              chan lane.Handback
	wake, tunnelEnded atomic.Value
	served            atomic.Int32
	tracked           atomic.Int32
	// streaming fails Reclaim, and moving makes Activity report a busy flow that has just moved.
	streaming, moving           atomic.Bool
	reclaims, aborts, flowsOpen atomic.Int32
}

type lending struct {
	client lane.Position
	legs   []lane.Leg
}

type fakeWire struct {
	mss    int
	idle   atomic.Int64
	closed atomic.Bool
}

func (w *fakeWire) Idle() time.Duration { return time.Duration(w.idle.Load()) }

func (w *fakeWire) Close() { w.closed.Store(true) }

func (k *fakeKernel) Open(_ lane.Socket, _ *route.Port, _ bool, served int, wake func()) lane.Flow {
	k.wake.Store(wake)
	k.served.Store(int32(served))
	k.flowsOpen.Add(1)
	return k
}

func (k *fakeKernel) Track(leg lane.Socket) lane.Wire {
	k.tracked.Add(1)
	wire := &fakeWire{}
	_ = must(leg.SyscallConn()).Control(func(fd uintptr) {
		wire.mss = must(unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG))
	})
	return wire
}

func (k *fakeKernel) LegMSS() int { return fakeMSS }
func (k *fakeKernel) Close()      { k.flowsOpen.Add(-1) }

func (k *fakeKernel) Lend(client lane.Position, legs []lane.Leg) {
	k.lent <- lending{client, append([]lane.Leg(nil), legs...)}
}

func (k *fakeKernel) Tunnel(client lane.Position, leg lane.Leg, _ *route.Backend, ended func()) {
	k.tunnelEnded.Store(ended)
	k.Lend(client, []lane.Leg{leg})
}

func (k *fakeKernel) Reclaim() (lane.Handback, bool) {
	if k.reclaims.Add(1); k.streaming.Load() {
		return lane.Handback{}, false
	}
	select {
	case back := <-k.back:
		return back, true
	default:
		return lane.Handback{}, true
	}
}

func (k *fakeKernel) Abort() lane.Handback {
	k.aborts.Add(1)
	return lane.Handback{}
}

func (k *fakeKernel) Activity() (time.Duration, lane.Phase) {
	switch {
	case k.moving.Load():
		return 0, lane.Busy
	case k.streaming.Load():
		return time.Second, lane.Busy
	}
	return time.Hour, lane.Resting
}

func (k *fakeKernel) wakeUp() { k.wake.Load().(func())() }

func (k *fakeKernel) handBack(back lane.Handback) {
	k.back <- back
	k.wakeUp()
}

func withKernel(t *testing.T, limits Limits, rules ...*route.Rule) (*gateway, *fakeKernel) {
	k := &fakeKernel{lent: make(chan lending, 100), back: make(chan lane.Handback, 1)}
	t.Cleanup(func() { equal(t, "flows left open", k.flowsOpen.Load(), 0) })
	return newGateway(t, Options{Kernel: k, Limits: limits}).route(rules...), k
}

// lentClient returns a connection that has had one request and is now lent.
func (g *gateway) lentClient(k *fakeKernel) (*peer, lending) {
	client := g.dial()
	client.get("/")
	return client, receive(g.t, k.lent)
}

// begun is an exchange on the first leg, for the gateway's first backend.
func (g *gateway) begun(text string) *lane.Exchange {
	rule := g.table.Ports[0].Listeners[0].Routes[0].Route.Rules[0]
	return &lane.Exchange{Rule: rule, Backend: rule.Backends[0], Started: time.Now(), Request: []byte(text), Received: len(text), Resend: true}
}

func TestLendGivesExactPositionsAndKeepsTheLeg(t *testing.T) {
	service, heads := recorder(t, okResponse)
	g, k := withKernel(t, Limits{}, to("/", service))
	client, sent := g.dial(), request("GET", "/")
	for n := uint64(1); n <= 3; n++ {
		client.send(sent).expect(okResponse)
		lent, forwarded := receive(t, k.lent), receive(t, heads)
		equal(t, "client", lent.client, lane.Position{Read: n * uint64(len(sent)), Written: n * uint64(len(okResponse))})
		equal(t, "legs", len(lent.legs), 1)
		leg := lent.legs[0]
		equal(t, "leg", leg.Position, lane.Position{Read: lent.client.Written, Written: n * uint64(len(forwarded))})
		equal(t, "renewed for its Service", leg.Renew && leg.Service == service, true)
		equal(t, "segments are limited", leg.Wire.(*fakeWire).mss <= fakeMSS, true)
	}
	client.Close()
	eventually(t, "the flow is closed", func() bool { return k.flowsOpen.Load() == 0 })
	g.lentClient(k)
	equal(t, "legs tracked, since the next client gets the pooled one", k.tracked.Load(), 1)
}

func TestOnlyPinnableRequestsOpenAFlow(t *testing.T) {
	service := named(t, "ok")
	g, k := withKernel(t, Limits{}, to("/", service), filtered(route.Filters{Response: &route.HeaderEdit{}}, to("/edited", service)))
	g.dial().get("/", "Connection: close")
	g.dial().get("/edited")
	g.dial().send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").answer()
	fetch(t, httpClient(t, route.HTTP2), "GET", g.url("/"), nil)
	equal(t, "opened", k.wake.Load(), nil)
}

func TestLegsAreBoundedAndFollowTheTable(t *testing.T) {
	var pods []*route.Service
	for range lane.MaxLegs + 2 {
		pods = append(pods, named(t, "ok"))
	}
	g, k := withKernel(t, Limits{}, to("/", merged(pods...)))
	client, lent := g.lentClient(k)
	for range 2 * len(pods) {
		client.get("/")
		lent = receive(t, k.lent)
	}
	equal(t, "legs", len(lent.legs), lane.MaxLegs)
	shrunk := merged(pods[0])
	g.route(to("/", shrunk))
	client.get("/")
	lent = receive(t, k.lent)
	equal(t, "one leg, for the current Service", len(lent.legs) == 1 && lent.legs[0].Service == shrunk, true)
}

func TestHandbackSuppliesTheDrawAndUnreadBytes(t *testing.T) {
	rule := weighted(to("/", named(t, "v1"), named(t, "v2")), 1_000_000_000, 1)
	g, k := withKernel(t, Limits{}, rule)
	client, lent := g.lentClient(k)
	text := request("GET", "/")
	k.back <- lane.Handback{Drawn: rule.Backends[1], Unread: []byte(text[:9]), Spent: 1}
	equal(t, "drawn backend", client.send(text[9:]).answer().body, "v2")
	equal(t, "the spent leg is closed", lent.legs[0].Wire.(*fakeWire).closed.Load(), true)
	equal(t, "the next draw", client.get("/").body, "v1")
}

func TestHandedBackRequestIsFinished(t *testing.T) {
	g, k := withKernel(t, Limits{}, to("/", backend(t, echoPathAndBody)))
	client, _ := g.lentClient(k)
	k.handBack(lane.Handback{Exchange: g.begun(post("body"))})
	equal(t, "body", client.answer().body, "/body")
	equal(t, "legs lent again", len(receive(t, k.lent).legs), 1)
	g.awaitCount(200, 2)
}

func TestHandedBackRequestOnADeadLeg(t *testing.T) {
	for text, want := range map[string]int{request("GET", "/"): 200, post("body"): 502} {
		g, k := withKernel(t, Limits{}, to("/", scripted(t, func(p *peer) { p.head(); p.send(okResponse) })))
		client, _ := g.lentClient(k)
		k.handBack(lane.Handback{Exchange: g.begun(text), Spent: 1})
		equal(t, text, client.answer().StatusCode, want)
	}
}

func TestPostThatTheBackendNeverSawIsSentAgain(t *testing.T) {
	g, k := withKernel(t, Limits{}, to("/", scripted(t, func(p *peer) { p.head(); p.send(okResponse) })))
	client, _ := g.lentClient(k)
	begun := g.begun(post("body"))
	begun.Unseen = true
	k.handBack(lane.Handback{Exchange: begun, Spent: 1})
	equal(t, "status", client.answer().StatusCode, 200)
}

func TestHandedBackRequestWhoseBackendHasGone(t *testing.T) {
	for want, gone := range map[int]*route.Backend{500: {Invalid: "deleted"}, 503: {Service: &route.Service{}}} {
		g, k := withKernel(t, Limits{}, to("/", scripted(t, func(p *peer) { p.head(); p.send(okResponse) })))
		client, _ := g.lentClient(k)
		begun := g.begun(request("GET", "/"))
		begun.Backend = gone
		k.handBack(lane.Handback{Exchange: begun, Spent: 1})
		equal(t, "on a dead leg", client.answer().StatusCode, want)

		g, k = withKernel(t, Limits{}, to("/", named(t, "ok")))
		client, _ = g.lentClient(k)
		k.handBack(lane.Handback{Exchange: begun})
		equal(t, "on a live leg", client.answer().body, "ok")
		equal(t, "the next request", client.get("/").body, "ok")
	}
}

func TestPostAvoidsALegThatHasIdled(t *testing.T) {
	g, k := withKernel(t, Limits{}, to("/", backend(t, echoPathAndBody)))
	client, first := g.lentClient(k)
	first.legs[0].Wire.(*fakeWire).idle.Store(int64(2 * lane.SafeIdle))
	client.get("/")
	equal(t, "a GET takes the leg", receive(t, k.lent).legs[0].Wire, first.legs[0].Wire)
	client.send(post("body")).answer()
	equal(t, "a POST takes it", receive(t, k.lent).legs[0].Wire == first.legs[0].Wire, false)
}

func TestQuietClientGivesItsLegsBack(t *testing.T) {
	g, k := withKernel(t, Limits{Idle: 2 * time.Hour}, to("/", named(t, "ok")))
	client, _ := g.lentClient(k)
	equal(t, "legs held", g.heldLegs.Load(), 1)
	time.Sleep(parkAfter)
	eventually(t, "no leg is held", func() bool { return g.heldLegs.Load() == 0 })
	equal(t, "the connection still serves", client.get("/").body, "ok")
	equal(t, "legs dialled", k.tracked.Load(), 1)
}

func TestLegsAreRecalledWhenDescriptorsAreShort(t *testing.T) {
	g, k := withKernel(t, Limits{Connections: 5}, to("/", named(t, "ok")))
	var clients []*peer
	for range 3 {
		client, _ := g.lentClient(k)
		clients = append(clients, client)
	}
	equal(t, "legs held", g.heldLegs.Load(), 3)
	clients = append(clients, g.dial())
	eventually(t, "no leg is held", func() bool { return g.heldLegs.Load() == 0 })
	for _, client := range clients {
		equal(t, "body", client.get("/").body, "ok")
	}
}

func TestHandedBackResponseIsFinished(t *testing.T) {
	const rest = "lo\r\n0\r\nA: b\r\n\r\n"
	next := make(chan struct{})
	g, k := withKernel(t, Limits{}, to("/", scripted(t, func(p *peer) {
		p.head()
		p.send(okResponse)
		<-next
		p.send(rest).head()
		p.send(okResponse)
	})))
	client, _ := g.lentClient(k)
	begun := g.begun(request("GET", "/"))
	begun.Response = &lane.Progress{Status: 201, Verbatim: 2, Framing: []byte("1\r\nx")}
	k.handBack(lane.Handback{Exchange: begun})
	close(next)
	client.expect(rest)
	equal(t, "next body", client.get("/").body, "ok")
	g.awaitCount(201, 1)
}

func TestDeadFlowIsCountedAndReset(t *testing.T) {
	g, k := withKernel(t, Limits{}, to("/", named(t, "ok")))
	client, lent := g.lentClient(k)
	k.handBack(lane.Handback{Exchange: g.begun(request("GET", "/")), Dead: true})
	equal(t, "bytes", client.rest(), "")
	equal(t, "the leg is closed", lent.legs[0].Wire.(*fakeWire).closed.Load(), true)
	g.awaitCount(statusClientLeft, 1)
}

func TestStreamingFlowIsAwaitedWithoutSpinning(t *testing.T) {
	g, k := withKernel(t, Limits{}, to("/", named(t, "ok")))
	client, _ := g.lentClient(k)
	k.streaming.Store(true)
	client.send(request("GET", "/"))
	eventually(t, "Go asks", func() bool { return k.reclaims.Load() > 0 })
	time.Sleep(short / 4)
	equal(t, "reclaims", k.reclaims.Load(), 1)
	k.streaming.Store(false)
	k.wakeUp()
	equal(t, "body", client.answer().body, "ok")
}

func TestDeadlinesFollowTheKernelsActivity(t *testing.T) {
	for _, streaming := range []bool{false, true} {
		g, k := withKernel(t, Limits{Idle: short, Stall: short}, to("/", named(t, "ok")))
		k.moving.Store(true)
		client, _ := g.lentClient(k)
		k.streaming.Store(streaming)
		time.Sleep(2 * short)
		equal(t, "reclaims of a moving flow", k.reclaims.Load(), 0)
		k.moving.Store(false)
		equal(t, "bytes", client.rest(), "")
		equal(t, "aborted", k.aborts.Load() == 1, streaming)
	}
}

func TestDrainReclaimsALentFlow(t *testing.T) {
	g, k := withKernel(t, Limits{Grace: patience}, to("/", named(t, "ok")))
	client, _ := g.lentClient(k)
	stopped := make(chan error)
	go func() { stopped <- g.Shutdown(context.Background()) }()
	eventually(t, "the flow is reclaimed", func() bool { return k.reclaims.Load() > 0 })
	equal(t, "closes", client.get("/").Close, true)
	client.Close()
	equal(t, "error", receive(t, stopped), nil)
}

func TestTunnelIsOfferedAndEndedByTheKernel(t *testing.T) {
	g, k := withKernel(t, Limits{}, to("/", scripted(t, echoAfterUpgrade)))
	client := g.dial().send(upgradeRequest + "early")
	client.expect(upgradeResponse + "early")
	equal(t, "served", k.served.Load(), -1)
	lent := receive(t, k.lent)
	equal(t, "client", lent.client, lane.Position{Read: uint64(len(upgradeRequest + "early")), Written: uint64(len(upgradeResponse))})
	equal(t, "leg", lent.legs[0].Position.Written, lent.client.Read+uint64(len(forwarding)))
	// An event of an earlier exchange may come late.
	k.wakeUp()
	for _, text := range []string{"still", "open"} {
		client.send(text).expect(text)
	}
	k.tunnelEnded.Load().(func())()
	equal(t, "bytes", client.rest(), "")
	equal(t, "aborts", k.aborts.Load(), 1)
}
