package loader

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/route"
)

// newSteeredNetwork returns once the port is steered, and no connection is.
func newSteeredNetwork(t *testing.T, v6 bool) *network {
	n := newNetwork(t)
	r := n.soleRoute(v6)
	r.Kind = route.TCPRoute
	rigtest.Must(t, n.serve(tableOf(r)))
	n.await("the wire check", func() bool {
		n.applying.Lock()
		defer n.applying.Unlock()
		return len(n.steering.written.frontends) > 0
	})
	n.age(2 * idleExpiry)
	return n
}

func (n *network) steer(from netip.AddrPort, s stack) *pair {
	n.t.Helper()
	p := n.pairWith(n.dial(from, s))
	if n.settle(); p.leg == nil || p.leg.theirs.seq != s.first {
		n.t.Fatal("the connection was not steered")
	}
	n.say(p.client, p.leg, "ping")
	n.say(p.leg, p.client, "pong")
	return p
}

func (n *network) steerNew(v6 bool) *pair {
	n.t.Helper()
	return n.steer(n.newClientAddress(clientHost, v6), plainStack)
}

// age makes every steered connection older, sweeps, and returns how many entries are left.
func (n *network) age(seconds uint32) (left int) {
	entries := map[bpf.ShuntTuple]bpf.ShuntSteer{}
	rigtest.Must(n.t, scan(n.objects.Steered, func(key *bpf.ShuntTuple, values []bpf.ShuntSteer) { entries[*key] = values[0] }))
	for key, entry := range entries {
		if entry.Seen -= seconds; entry.Challenged != 0 {
			entry.Challenged -= seconds
		}
		_ = n.objects.Steered.Update(key, entry, ebpf.UpdateExist) // The agent's own sweep may have come first.
	}
	_, err := n.steering.sweep()
	rigtest.Must(n.t, err)
	rigtest.Must(n.t, scan(n.objects.Steered, func(*bpf.ShuntTuple, []bpf.ShuntSteer) { left++ }))
	return left
}

func (p *pair) hangUp() {
	p.client.close()
	p.leg.close()
	p.await("both FINs", func() bool { return p.client.isOver() && p.leg.isOver() })
}

func TestSteeredPortIsReusedOnlyOnceClosed(t *testing.T) {
	inBothFamilies(t, "", func(t *testing.T, v6 bool) {
		n := newSteeredNetwork(t, v6)
		fromTheStart := func() *pair {
			rigtest.Must(t, n.objects.PortCursor.Set(uint32(0)))
			s := plainStack
			s.first += uint32(n.ports) << 20
			return n.steer(n.newClientAddress(clientHost, v6), s)
		}
		first, second := fromTheStart(), fromTheStart()
		ports, err := spareSourcePorts()
		rigtest.Must(t, err)
		if got := first.leg.remote.Port(); uint32(got) != ports.first || second.leg.remote == first.leg.remote {
			t.Fatalf("the source ports are %d and %d, want %d and another", got, second.leg.remote.Port(), ports.first)
		}
		first.hangUp()
		third := fromTheStart()
		if third.leg.remote != first.leg.remote {
			t.Errorf("got %v, want the closed connection's %v", third.leg.remote, first.leg.remote)
		}
		if hasPayload(n.unheard(func() { n.inject(first.client.segmentAt(0, flagACK, []byte("late"))) })) {
			t.Error("the closed connection's bytes reach the new one")
		}
		n.age(closedExpiry + 1)
		n.say(second.leg, second.client, "second")
		n.say(third.leg, third.client, "third")
	})
}

func TestClosedEntryCannotTouchItsPortsNextUser(t *testing.T) {
	n := newSteeredNetwork(t, false)
	rigtest.Must(t, n.objects.PortCursor.Set(uint32(0)))
	old := n.steerNew(false)
	old.client.reset()
	n.settle()
	// The entries expire one by one.
	rigtest.Must(t, deleteKeys(n.objects.Steered, []bpf.ShuntTuple{tupleOf(old.leg.local, old.leg.remote)}))
	rigtest.Must(t, n.objects.PortCursor.Set(uint32(0)))
	later := plainStack
	later.first++
	p := n.steer(n.newClientAddress(clientHost, false), later)
	for _, s := range []segment{old.client.segmentAt(old.client.high, flagRST, nil), old.client.segmentAt(old.client.high, flagACK, []byte("late"))} {
		if slices.ContainsFunc(n.unheard(func() { n.inject(s) }), func(s segment) bool { return s.to == p.leg.local }) {
			t.Errorf("%v reached the backend", s)
		}
	}
	n.age(closedExpiry + 1)
	n.say(p.client, p.leg, "still open")
}

func TestSYNOnAnOpenSteeredConnection(t *testing.T) {
	later := plainStack
	later.first += 1 << 20
	// knock sends a SYN that the backend keeps quiet about, and returns the address that it came from there.
	knock := func(p *pair) (from netip.AddrPort) {
		p.accept = func(fresh *peer) {
			fresh.dead, from = true, fresh.remote
			p.peers[[2]netip.AddrPort{p.leg.local, p.leg.remote}] = p.leg
		}
		p.inject(segment{from: p.client.local, to: p.client.remote, seq: later.first, flags: flagSYN, mss: 1460})
		p.settle()
		return from
	}
	for name, answers := range map[string]bool{"the backend defends it": true, "the backend is gone": false} {
		t.Run(name, func(t *testing.T) {
			p := newSteeredNetwork(t, false).steerNew(false)
			p.age(3)
			if from := knock(p); from != p.leg.remote {
				t.Fatalf("the first SYN went on from %v, want %v", from, p.leg.remote)
			}
			if answers {
				p.leg.sendAck()
			}
			p.age(3)
			if kept := knock(p) == p.leg.remote; kept != answers {
				t.Fatalf("after the second SYN the connection is kept: %t", kept)
			}
			if answers {
				p.say(p.client, p.leg, "still open")
			}
		})
	}
	t.Run("the backend accepts a new one", func(t *testing.T) {
		n := newSteeredNetwork(t, false)
		old := n.steerNew(false)
		p := n.steer(old.client.local, later)
		if n.age(halfOpenExpiry+1) != 2 {
			t.Fatal("the new connection does not count as open")
		}
		if p.hangUp(); n.age(closedExpiry+1) != 0 {
			t.Error("the new connection's end was missed")
		}
	})
}

func TestSteeredClientReusesItsPort(t *testing.T) {
	n := newSteeredNetwork(t, false)
	old := n.steerNew(false)
	old.hangUp()
	later := plainStack
	later.first += 1 << 20
	p := n.steer(old.client.local, later)
	if left := n.age(closedExpiry + 1); left != 2 {
		t.Errorf("%d entries are left, want the new connection's 2", left)
	}
	n.say(p.client, p.leg, "still open")
}

func TestSteeredConnectionsExpire(t *testing.T) {
	n := newSteeredNetwork(t, false)
	open, closed, reset := n.steerNew(false), n.steerNew(false), n.steerNew(false)
	closed.hangUp()
	reset.client.reset()
	n.inject(open.client.segmentAt(open.client.high+100, flagRST, nil))
	n.settle()
	n.accept = func(leg *peer) { leg.dead = true }
	n.dial(n.newClientAddress(clientHost, false), plainStack)
	n.settle()
	for _, step := range []struct {
		seconds uint32
		want    int
		left    string
	}{
		{closedExpiry + 1, 4, "the open and the unanswered one"},
		{halfOpenExpiry, 2, "the open one"},
		{idleExpiry, 0, "none"},
	} {
		if got := n.age(step.seconds); got != step.want {
			t.Errorf("%d s later %d entries are left, want %s", step.seconds, got, step.left)
		}
	}
}

func TestOnlyTheBackendsNumberEndsASteeredHandshake(t *testing.T) {
	const first, again = 1000, 1 << 31
	for name, c := range map[string]struct {
		offered []uint32
		ack     uint32
		left    int
	}{
		"a guess":                {[]uint32{first}, first + 2, 0},
		"zero":                   {[]uint32{first}, 0, 0},
		"before the backend":     {nil, 0, 0},
		"the first of two SYNs":  {[]uint32{first, again}, first + 1, 2},
		"the second of two SYNs": {[]uint32{first, again}, again + 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			n := newSteeredNetwork(t, false)
			var leg *peer
			n.accept = func(fresh *peer) { fresh.dead, leg = true, fresh }
			client := n.dial(n.newClientAddress(clientHost, false), plainStack)
			n.settle()
			// The peers hear none of this, and so cannot answer.
			for _, seq := range c.offered {
				n.inject(segment{from: leg.local, to: leg.remote, seq: seq, ack: client.seqAt(0), flags: flagSYN | flagACK})
			}
			n.inject(segment{from: client.local, to: client.remote, seq: client.seqAt(0), ack: c.ack, flags: flagACK})
			if left := n.age(halfOpenExpiry + 1); left != c.left {
				t.Errorf("%d entries are left, want %d", left, c.left)
			}
		})
	}
}

func TestSteeredConnectionRelaysTooBig(t *testing.T) {
	inBothFamilies(t, "", func(t *testing.T, v6 bool) {
		n := newSteeredNetwork(t, v6)
		p := n.steerNew(v6)
		n.expectErrorRelayed(p.leg, p.client)
		n.expectErrorRelayed(p.client, p.leg)
	})
}

func TestDrainDeadlineResetsSteeredConnections(t *testing.T) {
	inBothFamilies(t, "", func(t *testing.T, v6 bool) {
		n := newSteeredNetwork(t, v6)
		n.steerNew(v6).hangUp()
		rigtest.Must(t, n.Drain(expiredContext()))
		p := n.steerNew(v6)
		if err := n.Drain(expiredContext()); err == nil || err.Error() != "reset 1 steered connections" {
			t.Errorf("the drain returned %v", err)
		}
		n.await("both resets", func() bool { return p.client.dead && p.leg.dead })
	})
}
