package loader

// A world is a seeded crowd of clients and backends on a bad network. The seed fixes its kind, its
// requests and their responses; the order of events also depends on Go's scheduler and the sockets' timers.

import (
	testflag "flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/route"
)

var worlds = testflag.Int("worlds", 24, "how many seeds TestSimulation runs")

func TestSimulation(t *testing.T) { simulate(t, *worlds) }

func TestLongSimulation(t *testing.T) {
	needLong(t)
	simulate(t, 2000)
}

func simulate(t *testing.T, seeds int) {
	var all totals
	ran := 0
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			ran++
			one := newWorld(t, uint64(seed)).run()
			all.requests, all.pinned, all.tunnelled = all.requests+one.requests, all.pinned+one.pinned, all.tunnelled+one.tunnelled
		})
	}
	if ran < seeds || t.Failed() || running == nil {
		return
	}
	t.Logf("the kernel finished %d of %d exchanges and tunnelled %d bytes; hand-backs: %v",
		all.pinned, all.requests, all.tunnelled, running.meter.Snapshot().Handbacks)
	if all.pinned < all.requests/10 || all.tunnelled == 0 {
		t.Error("the kernel carried too little for this to prove anything")
	}
}

type world struct {
	*network
	random *rand.Rand
	// The chance of each mishap, in percent of segments.
	loss, copies, delays, cuts, oddities int
	// Whether clients and Go, and whether backends, end connections at bad moments.
	roughClients, roughBackends bool
	usual                       stack

	visitors  []*visitor
	origins   []*origin
	exchanges []*exchange
	backends  [2]*route.Backend
	applying  sync.WaitGroup
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{network: newNetwork(t), random: rand.New(rand.NewPCG(seed, 0)), roughClients: seed&1 != 0, roughBackends: seed&2 != 0}
	r := w.random
	w.loss, w.copies, w.delays, w.cuts = oneOf(r, 0, 1, 3, 8), oneOf(r, 0, 3, 10), oneOf(r, 0, 5, 30), oneOf(r, 0, 10, 30)
	w.oddities = oneOf(r, 0, 0, 3)
	w.usual = stack{stamps: w.chance(80), sack: w.chance(80), mss: 1460}
	w.timers, w.carry, w.cut, w.accept = true, w.mistreat, w.resegment, w.addOrigin
	w.dawdles.Store(w.chance(50))
	t.Cleanup(func() {
		w.applying.Wait()
		w.dawdles.Store(false)
	})
	for range 16 {
		w.visitors = append(w.visitors, w.newVisitor())
	}
	return w
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

// newStack starts near the point where sequence numbers and timestamps wrap.
func (w *world) newStack() stack {
	s, r := w.usual, w.random
	s.first, s.clock = oneOf[uint32](r, 0, 1<<31)-r.Uint32N(4000), oneOf(r, r.Uint32(), -monotonicMillis()-r.Uint32N(50))
	s.scale, s.window, s.lazy = oneOf[uint8](r, 0, 2, 7), oneOf(r, 3000, 20000, 60000), w.chance(50)
	if w.chance(5) {
		s.stamps, s.sack, s.mss = w.chance(50), w.chance(50), oneOf(r, 600, 1300, 1460)
	}
	return s
}

func (w *world) mistreat(s segment, arrive func(segment)) {
	// TCP itself waits for ever if the ACK that challenges an inexact RST is lost.
	if to := w.peers[[2]netip.AddrPort{s.to, s.from}]; to != nil && to.dead {
		arrive(s)
		return
	}
	if inbound := s.ttl == 0; inbound && w.chance(w.oddities) {
		s.damaged = w.chance(50)
		s.extended = !s.damaged
	}
	if w.chance(w.copies) {
		w.after(w.random.IntN(oneOf(w.random, 2, 20, 200)), func() { arrive(s) })
	}
	switch {
	case w.chance(w.loss):
	case w.chance(w.delays):
		w.after(w.random.IntN(6), func() { arrive(s) })
	default:
		arrive(s)
	}
}

func (w *world) resegment(most int) int {
	if most > 0 && w.chance(w.cuts) {
		return 1 + w.random.IntN(most)
	}
	return most
}

// newTable renews the routes, and sometimes a Service. Requests under /go have a rule that needs Go.
func (w *world) newTable() *route.Table {
	for i, b := range w.backends {
		if b == nil || w.chance(30) {
			w.backends[i] = backendAt(w.address(backendHost, false, 8000+i), w.address(backendHost, true, 8000+w.random.IntN(2)))
		}
	}
	a, b, c := *w.backends[0], *w.backends[1], *w.backends[0]
	a.Weight = oneOf[uint32](w.random, 1, 9)
	forGo := prefixRule("/go", &c)
	forGo.RequestTimeout = time.Hour
	return tableOf(routeOf(w.routeName(), prefixRule("/", &a, &b), forGo))
}

func (w *world) run() totals {
	rigtest.Must(w.t, w.serve(w.newTable()))
	defer func() {
		if w.t.Failed() {
			w.describeUnfinished()
		}
	}()
	// Few run at once, so that later ones inherit legs.
	begun := 0
	w.await("every client to finish", func() bool {
		active := slices.DeleteFunc(slices.Clone(w.visitors[:begun]), (*visitor).isDone)
		if len(active) < 6 && begun < len(w.visitors) {
			w.visitors[begun].begin()
			begun++
			return false
		}
		if len(active) > 0 {
			w.disturb(oneOf(w.random, active...))
		}
		return len(active) == 0
	})
	w.await("every backend to finish", func() bool { return !slices.ContainsFunc(w.origins, (*origin).isBusy) })
	w.await("the gateway to close its connections", func() bool {
		return !slices.ContainsFunc(w.visitors, func(v *visitor) bool {
			f := v.flow()
			// If a client's request and its RST are both lost, nobody sends again, and Go's deadline ends the wait.
			if f != nil && v.dead && f.state() == waiting && f.Exchange.Delivered == 0 && since(f.ActiveMs) > time.Second {
				f.doomed.Store(true)
				f.poke()
			}
			return f != nil
		})
	})
	return w.checkCounts()
}

// disturb may run between any two packets.
func (w *world) disturb(v *visitor) {
	f := v.flow()
	if f == nil {
		return
	}
	p := v.peer
	if len(w.origins) > 0 && w.chance(60) {
		p = oneOf(w.random, w.origins...).peer
	}
	switch roll := w.random.IntN(3000); {
	case roll < 40:
		f.poke()
	case roll < 100 && !p.isOver() && p.established:
		oneOf(w.random, (*peer).probe, w.repeatOld, w.pause)(p)
	case roll >= 100 && roll < 105 && len(v.latest.data) > 1300:
		tooBig := v.latest
		tooBig.mtu = 1300
		w.inject(tooBig)
	case roll == 105:
		table := w.newTable()
		w.applying.Go(func() {
			if err := w.serve(table); err != nil {
				w.t.Error(err)
			}
		})
	case roll > 105 && roll < 115 && w.roughClients:
		v.harmed = true
		oneOf(w.random, v.reset, v.close, func() { f.doomed.Store(true); f.poke() })()
	}
}

// pause stops reading for a while, so that the window may close.
func (w *world) pause(p *peer) {
	p.paused = true
	w.after(w.random.IntN(20), func() { p.paused, p.owesAck = false, true })
}

// repeatOld retransmits bytes that may be of an exchange long past, and of another client's.
func (w *world) repeatOld(p *peer) {
	if sent := min(p.high, len(p.out)); sent > 0 {
		from := max(sent-1-w.random.IntN(oneOf(w.random, 200, 4000)), 0)
		w.send(p.segmentAt(from, flagACK, p.out[from:min(sent, from+500)]))
	}
}

func (w *world) checkCounts() (got totals) {
	var least, most totals
	for _, v := range w.visitors {
		least.requests, most.requests = least.requests+uint64(v.answered), most.requests+uint64(v.asked)
		most.received, most.sent = most.received+uint64(len(v.out)), most.sent+uint64(len(v.in))
	}
	if got = w.counted(); got.requests < least.requests || got.requests > most.requests {
		w.t.Errorf("counted %d exchanges, want from %d to %d", got.requests, least.requests, most.requests)
	}
	if !w.roughClients && !w.roughBackends && (got.received != most.received || got.sent != most.sent) {
		w.t.Errorf("counted %d bytes in and %d out, want %d and %d", got.received, got.sent, most.received, most.sent)
	}
	return got
}

func (w *world) describeUnfinished() {
	describe := func(p *peer) {
		w.t.Logf("%v-%v: %d of %d acknowledged, %d received, FIN %t, reset %t", p.local, p.remote, p.acked, p.end(), len(p.in), p.finished, p.dead)
	}
	for _, v := range w.visitors {
		if v.peer != nil && (!v.isDone() || v.flow() != nil) {
			if describe(v.peer); v.flow() != nil {
				w.t.Logf("  state %d, %+v", v.flow().state(), v.flow().Exchange)
			}
		}
	}
	for _, o := range w.origins {
		if o.isBusy() {
			describe(o.peer)
		}
	}
}
