package loader

// What single odd packets do to a lent flow. Every test here also has peer.inspect check the TTL, the
// checksums and the timestamps of all that the gateway sends.

import (
	"bytes"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
)

func TestSegmentsOutsideTheWindowChangeNothing(t *testing.T) {
	inEachState(t, lentStates, func(p *pair) {
		state := p.client.flow().state()
		for _, from := range []*peer{p.client, p.leg} {
			from.forges = true
			for _, distance := range []uint32{1 << 24, 1<<31 - 1, 1 << 31, 3 << 30, 1<<32 - 1<<24} {
				for _, flags := range []uint8{flagACK, flagACK | flagFIN, flagRST, flagRST | flagACK} {
					s := from.segmentAt(from.high, flags, []byte(request)[:len(request)*int(flag(flags == flagACK))])
					s.seq += distance
					if sent := p.unheard(func() { p.inject(s) }); hasPayload(sent) || p.client.flow().state() != state {
						p.t.Fatalf("%v led to state %d and to %v", s, p.client.flow().state(), sent)
					}
				}
			}
		}
		p.carryOn()
	})
}

func TestAcknowledgementOfUnsentBytesIsIgnored(t *testing.T) {
	inEachState(t, busyStates, func(p *pair) {
		for _, from := range []*peer{p.client, p.leg} {
			for _, excess := range []uint32{1, uint32(len(ending)), 1 << 20} {
				s := from.segmentAt(from.high, flagACK, nil)
				s.ack += excess
				p.inject(s)
			}
		}
		p.carryOn()
	})
}

func TestResetInsideTheWindowMustBeExact(t *testing.T) {
	inEachState(t, lentStates, func(p *pair) {
		for _, from := range []*peer{p.client, p.leg} {
			p.inject(from.segmentAt(from.high+100, flagRST, nil))
		}
		p.carryOn()
	})
}

func TestResetWithoutOptionsReachesTheOtherSide(t *testing.T) {
	bareReset := func(p *pair, from, other *peer) {
		from.dead = true
		p.inject(segment{from: from.local, to: from.remote, seq: from.seqAt(from.high), flags: flagRST})
		p.await("the other side's reset", func() bool { return other.dead })
		p.await("the flow to close", func() bool { return p.client.flow() == nil })
		if got := p.counted().requests; got != uint64(p.requests) {
			p.t.Errorf("counted %d exchanges, want %d", got, p.requests)
		}
	}
	t.Run("client", func(t *testing.T) { inEachState(t, busyStates, func(p *pair) { bareReset(p, p.client, p.leg) }) })
	inBothFamilies(t, "backend/", func(t *testing.T, v6 bool) {
		p := newPair(t, v6)
		p.ask()
		p.stream()
		bareReset(p, p.leg, p.client)
	})
}

func TestUnusualPacketsGoToTheSocket(t *testing.T) {
	for name, send := range map[string]func(*pair, segment){
		"urgent":   func(p *pair, s segment) { s.flags |= flagURG; p.inject(s) },
		"extended": func(p *pair, s segment) { s.extended = true; p.inject(s) },
		"fragments": func(p *pair, s segment) {
			for _, packet := range s.fragments() {
				p.injectPacket(packet)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachState(t, lentStates, func(p *pair) {
				switch p.client.flow().state() {
				case idle:
					send(p, p.client.stage(request))
					p.expectTaken()
					p.awaitRequest()
				case waiting:
					send(p, p.leg.stage(opening+ending))
				default:
					send(p, p.leg.stage(ending))
				}
				p.carryOn()
				p.await("the counts", func() bool { return p.counted().requests == uint64(p.requests) })
				if got := p.counted().pinned; got != 2 {
					p.t.Errorf("the kernel finished %d exchanges, want only the 2 ordinary ones", got)
				}
			})
		})
	}
}

func TestDamagedSegmentsAreNotCarried(t *testing.T) {
	inEachState(t, lentStates, func(p *pair) {
		state, from, text := p.client.flow().state(), p.leg, opening
		switch state {
		case idle:
			from, text = p.client, request
		case streaming:
			text = ending
		}
		packet := from.segmentAt(from.high, flagACK|flagPSH, []byte(text)).packet()
		packet[len(packet)-6] ^= 1
		if sent := p.unheard(func() { p.injectPacket(packet) }); hasPayload(sent) || p.client.flow().state() != state {
			p.t.Fatalf("it led to state %d and to %v", p.client.flow().state(), sent)
		}
		p.carryOn()
	})
}

func TestProbesAreAnswered(t *testing.T) {
	inEachState(t, lentStates, func(p *pair) {
		state := p.client.flow().state()
		for _, from := range []*peer{p.client, p.leg} {
			p.client.answeredAt, p.leg.answeredAt = 0, 0
			from.awaitSegment("an answer to a keepalive probe", from.probe, func(s segment) bool { return from.sent(s.ack) == from.high })
		}
		// Some stacks put a byte in theirs. A request's last byte is a retransmission, which Go takes over.
		if state != waiting {
			p.leg.answeredAt = 0
			p.client.awaitSegment("an answer to a probe of one byte",
				func() { p.inject(p.client.segmentAt(p.client.high-1, flagACK, []byte{0})) },
				func(s segment) bool { return p.client.sent(s.ack) == p.client.high })
		}
		if got := p.client.flow().state(); got != state {
			p.t.Errorf("the state became %d", got)
		}
		p.carryOn()
	})
}

func TestProbeFindsThatAWindowHasOpened(t *testing.T) {
	p := newPair(t, false)
	p.ask()
	p.client.paused, p.client.edge = true, len(p.client.in)+len(opening)
	p.stream()
	if p.leg.write(ending); p.leg.room != 0 {
		t.Fatalf("the backend may send %d bytes into a closed window", p.leg.room)
	}
	p.client.paused = false
	p.leg.probe()
	p.carryOn()
}

// The socket discards a probe together with its acknowledgement, and must not retransmit what that covered
// at the place of a later response.
func TestSocketNeverRetransmitsOverTheKernelsBytes(t *testing.T) {
	n := newNetwork(t)
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(false))))
	p := n.pairWith(n.dial(n.newClientAddress(clientHost, false), plainStack))
	p.client.lazy = true
	p.throughGo()
	p.await("a loan", p.client.isLent)
	p.client.probe()
	p.ask()
	p.client.lazy = false
	p.finish()
	until, before := p.now+400, len(p.emitted)
	if p.await("the socket's timer", func() bool { return p.now > until }); hasPayload(p.emitted[before:]) {
		t.Fatalf("with everything acknowledged, the gateway sent %v", p.emitted[before:])
	}
	p.carryOn()
}

func TestNextRequestSettlesWhatIsOwed(t *testing.T) {
	n := newNetwork(t)
	other := prefixRule("/other", backendAt(n.address(backendHost, false, 8001)))
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(false), routeOf("other", other))))
	client := n.dial(n.newClientAddress(clientHost, false), plainStack)
	client.lazy = true
	var legs []*peer
	n.accept = func(leg *peer) { legs, leg.onChange = append(legs, leg), func() { leg.write(noContent) } }
	for i := range 6 {
		client.write([]string{request, "GET /other HTTP/1.1\r\nHost: a.test\r\n\r\n"}[i%2])
		n.await("the response", func() bool { return len(client.in) == (i+1)*len(noContent) })
		if i < 2 {
			n.await("a loan", client.isLent)
		}
	}
	// The last request went down the other leg. The ACK that this one is owed may wait for the client's own.
	client.lazy = false
	client.sendAck()
	for _, leg := range legs {
		n.await("each response acknowledged", func() bool { return leg.acked == leg.end() })
	}
	if taken := client.flow().Taken; taken != 4 {
		t.Errorf("the kernel took %d requests, want 4", taken)
	}
}

func TestRepeatedRequestGetsALostResponseFromGo(t *testing.T) {
	p := newPair(t, false)
	p.ask()
	p.unheard(func() { p.leg.write(noContent) })
	p.inject(p.client.segmentAt(len(p.client.out)-len(request), flagACK, []byte(request)))
	if state := p.client.flow().state(); state == streaming {
		t.Error("the kernel still streams toward a client that hears nothing")
	}
	p.leg.next = p.leg.acked
	p.leg.flush()
	p.await("the response", func() bool { return bytes.Equal(p.client.in, p.leg.out) })
}

func TestRequestsNearTheMSS(t *testing.T) {
	inBothFamilies(t, "", func(t *testing.T, v6 bool) {
		p := newPair(t, v6)
		p.leg.onChange = func() {
			if bytes.HasSuffix(p.leg.in, []byte("\r\n\r\n")) {
				p.leg.write(noContent)
			}
		}
		added, mss := forwardingFields(p.client.local), int(p.leg.theirs.mss)-timestampsSize
		for size := mss - 3; size <= mss+3; size++ {
			p.await("a loan", p.client.isLent)
			head := requestHead + "Pad: " + strings.Repeat("x", size-len(request+"Pad: \r\n"+added)) + "\r\n"
			taken, asked, answered := p.taken(), len(p.leg.in), len(p.client.in)
			p.client.write(head + "\r\n")
			p.await("the response", func() bool { return len(p.client.in) > answered })
			if got := string(p.leg.in[asked:]); got != head+added+"\r\n" || (p.taken() > taken) != (size <= mss) {
				t.Errorf("%d bytes for an MSS of %d: the kernel took %d, and %d arrived", size, mss, p.taken()-taken, len(got))
			}
		}
	})
}

func TestWindowsAreNoLargerThanTheSockets(t *testing.T) {
	n := newNetwork(t)
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(false))))
	roomy := plainStack
	roomy.scale, roomy.window = 10, 32<<20
	p := n.pairWith(n.dial(n.newClientAddress(clientHost, false), roomy))
	n.accept = func(leg *peer) { p.leg, leg.stack = leg, roomy }
	p.throughGo()
	p.await("a loan", p.client.isLent)
	clientRoom, legRoom := p.client.room, p.leg.room
	if p.ask(); p.leg.room > legRoom {
		t.Errorf("a backend whose head may go to Go was offered %d bytes, and by the socket %d", p.leg.room, legRoom)
	}
	if p.stream(); p.client.room > clientRoom {
		t.Errorf("the client was offered %d bytes, and by the socket %d", p.client.room, clientRoom)
	}
	if p.finish(); p.leg.room > legRoom {
		t.Errorf("an idle backend was left %d bytes, and by the socket %d", p.leg.room, legRoom)
	}
}

func TestNarrowPathGetsSmallerSegments(t *testing.T) {
	const mtu, head = 1280, "HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n"
	inBothFamilies(t, "", func(t *testing.T, v6 bool) {
		p := newPair(t, v6)
		p.ask()
		p.carry = func(s segment, arrive func(segment)) {
			if s.to == p.client.local && len(s.packet()) > mtu {
				s.mtu = mtu
				p.inject(s)
				return
			}
			arrive(s)
		}
		p.timers = true
		p.say(p.leg, p.client, head+filler("body", 9000))
	})
}

func TestClientIsResetWhenLostBytesCannotBeRepeated(t *testing.T) {
	for name, rest := range map[string]string{"whole response": ending, "unfinished response": ending[:5]} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, false)
			p.ask()
			p.stream()
			p.unheard(func() { p.leg.write(rest) })
			p.leg.reset()
			p.await("the client's connection to end", func() bool { return p.client.dead })
		})
	}
}

func TestHandBackAfterTheBackendsReset(t *testing.T) {
	p := newPair(t, false)
	p.ask()
	p.stream()
	p.unheard(func() { p.leg.write(ending) })
	p.leg.reset()
	p.client.write(request)
	p.await("the client's connection to end", func() bool { return p.client.dead })
}

func TestClientIsResetWhenGoCannotCatchUp(t *testing.T) {
	p := newPair(t, false)
	p.ask()
	p.client.lazy = true
	p.stream()
	// Go takes over behind what the client has, and then loses the backend.
	s := p.leg.stage(ending)
	s.extended = true
	p.inject(s)
	p.leg.dead = true
	p.await("the client's connection to end", func() bool { return p.client.dead })
}

// tc sees a segment before a full queue drops it, and TCP then counts it as never sent.
func TestRepeatSurvivesAFullQueue(t *testing.T) {
	const head, forwarded, firstSegment = "HTTP/1.1 200 OK\r\nContent-Length: 2100\r\n\r\n", 2000, 1400
	response := head + filler("body", 2100)
	p := newPair(t, false)
	p.ask()
	start, received, carry := len(p.leg.out), len(p.client.in), p.carry
	p.carry = func(s segment, arrive func(segment)) {
		if s.from != p.client.local {
			arrive(s)
		}
	}
	p.leg.write(response[:forwarded])
	p.settle()

	tap, err := netlink.LinkByName(tapName)
	rigtest.Must(t, err)
	root := netlink.QdiscAttrs{LinkIndex: tap.Attrs().Index, Parent: netlink.HANDLE_ROOT}
	restore := sync.OnceFunc(func() {
		rigtest.Must(t, netlink.QdiscReplace(&netlink.GenericQdisc{QdiscType: "noqueue", QdiscAttrs: root}))
	})
	// No packet fits in it.
	rigtest.Must(t, netlink.QdiscReplace(&netlink.Tbf{QdiscAttrs: root, Rate: 1 << 20, Limit: 1, Buffer: 1 << 20}))
	defer restore()
	wire := p.client.flow().client
	before := atomic.LoadUint32(&wire.SndHigh)
	last := p.leg.stage(response[forwarded:])
	last.extended = true
	p.inject(last)
	p.inject(p.leg.segmentAt(start+firstSegment, flagACK, p.leg.out[start+firstSegment:start+forwarded]))
	p.inject(p.leg.segmentAt(start, flagACK, p.leg.out[start:start+firstSegment]))
	p.await("Go's write", func() bool { return atomic.LoadUint32(&wire.SndHigh) != before })
	time.Sleep(10 * time.Millisecond) // The packet has yet to reach the queue.
	restore()

	p.carry, p.timers = carry, true
	p.await("the response", func() bool { return string(p.client.in[received:]) == response })
}

func TestClientThatSendsMoreIsHandedBack(t *testing.T) {
	for name, send := range map[string]func(*peer){"request": func(p *peer) { p.write("GET") }, "FIN": (*peer).close} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, false)
			p.ask()
			p.stream()
			send(p.client)
			p.await("an ACK, with the response still open", func() bool { return p.client.acked == p.client.end() })
			if !p.client.closing {
				p.finish()
			}
		})
	}
}

func TestSocketEchoesTimestampsThatItMissed(t *testing.T) {
	p := newPair(t, false)
	later := p.client.now() + 5
	p.await("the clock", func() bool { return p.client.now() >= later })
	p.ask()
	s := p.leg.stage(opening + ending)
	s.extended = true
	got := p.client.awaitSegment("the response", func() { p.inject(s) }, func(s segment) bool { return len(s.data) > 0 })
	if got.echo < later {
		t.Errorf("%v echoes a time before the request's %d", got, later)
	}
}

func TestPostThatCrossesAFINIsSentAgain(t *testing.T) {
	const head = "POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\n"
	p := newPair(t, false)
	closing := p.leg
	p.carry = func(s segment, arrive func(segment)) {
		if s.to != closing.local || s.from != closing.remote {
			arrive(s)
		}
	}
	p.client.write(head + "\r\nhi")
	closing.close()
	p.await("another leg", func() bool { return p.leg != closing && len(p.leg.in) > 0 })
	if want := head + forwardingFields(p.client.local) + "\r\nhi"; string(p.leg.in) != want {
		t.Fatalf("got %q, want %q", p.leg.in, want)
	}
	p.say(p.leg, p.client, noContent)
}
