package loader

import (
	"bytes"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/route"
)

func TestLapsedHeartbeatLeavesRequestsToGo(t *testing.T) {
	p := newPair(t, false)
	// The agent may beat between the lapse and the packet, and then the attempt shows nothing.
	for lapsed := false; !lapsed; {
		p.await("a loan", p.client.isLent)
		atomic.StoreUint64(&p.control.AliveUntilNs, 0)
		p.client.write(request)
		if lapsed = atomic.LoadUint64(&p.control.AliveUntilNs) == 0; !lapsed {
			p.pinned = p.taken()
		}
		p.expectTaken()
		p.awaitRequest()
		p.finish()
	}
	p.await("a beat", func() bool { return atomic.LoadUint64(&p.control.AliveUntilNs) != 0 })
	p.carryOn()
}

func TestNewConnectionOnALingeringTuple(t *testing.T) {
	inBothFamilies(t, "", func(t *testing.T, v6 bool) {
		old := newPair(t, v6)
		wire := old.client.flow().client.id
		old.leg.reset()
		old.client.reset()
		old.await("the flow to close", func() bool { return old.client.flow() == nil })
		old.settle()
		later := plainStack
		later.first += 1 << 20
		p := old.pairWith(old.dial(old.client.local, later))
		p.warm()
		// The old wire's removal must not take the new one's tuple with it.
		p.await("the old wire to go", func() bool {
			p.wires.mu.Lock()
			defer p.wires.mu.Unlock()
			return !slices.ContainsFunc(p.wires.lingering, func(l lingering) bool { return l.id == wire })
		})
		p.carryOn()
	})
}

func TestConnectionsWithTheSamePortsAreKeptApart(t *testing.T) {
	n := newNetwork(t)
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(false))))
	connect := func(v6 bool) *pair {
		// Other tests' wires may linger on the ports from 1024.
		p := n.pairWith(n.dial(n.address(clientHost, v6, 1+n.number%1000), plainStack))
		p.warm()
		return p
	}
	first, second := connect(false), connect(true)
	if listed := n.wires.ports.Wires[xorPorts(&second.client.flow().client.Path.Tuple)]; listed != first.client.flow().client.id {
		t.Fatalf("the index leads the second connection to wire %d, and not to the first's", listed)
	}
	first.carryOn()
	second.carryOn()
}

func TestManyShortConnectionsPostponeLending(t *testing.T) {
	n := newNetwork(t)
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(false))))
	n.accept = func(leg *peer) {
		leg.onChange = func() {
			for len(leg.out)/len(noContent) < bytes.Count(leg.in, []byte("\r\n\r\n")) {
				leg.write(noContent)
			}
		}
	}
	for i := 0; !n.thrift.cautious.Load(); i++ {
		if i == 1000 {
			t.Fatal("connections of one request are still lent")
		}
		client := n.dial(n.newClientAddress(clientHost, false), plainStack)
		client.write(request)
		n.await("a loan", client.isLent)
		client.close()
		n.await("the close", client.isOver)
	}
	if !n.thrift.allows(provenAfter) || !n.thrift.allows(-1) {
		t.Error("a connection that has lasted, or a tunnel, is not lent")
	}
	n.await("lending to resume", func() bool { return !n.thrift.cautious.Load() })
}

func TestCautionLendsOneConnectionATick(t *testing.T) {
	var lender thrift
	for range wastedPerTick {
		lender.closed(0)
	}
	for range 3 {
		lender.tick()
		if !lender.allows(0) || lender.allows(0) {
			t.Fatal("want exactly one new connection lent")
		}
		lender.closed(paysAfter - 1)
	}
	lender.tick()
	lender.closed(paysAfter)
	lender.tick()
	if first, second := lender.allows(0), lender.allows(0); !first || !second {
		t.Error("still cautious after a tick with no waste")
	}
}

func TestStackedInterface(t *testing.T) {
	n := newNetwork(t)
	tap, err := netlink.LinkByName(tapName)
	rigtest.Must(t, err)
	n.mac = []byte{2, 0, 0, 0, 0, 3}
	upper := &netlink.Macvlan{LinkAttrs: netlink.LinkAttrs{Name: "upper", ParentIndex: tap.Attrs().Index, HardwareAddr: n.mac}}
	rigtest.Must(t, netlink.LinkAdd(upper))
	t.Cleanup(func() { rigtest.Must(t, netlink.LinkDel(upper)) })
	// Its prefix is the longer one for this network's clients and backends.
	own := netip.MustParsePrefix("10.0.0.2/14")
	rigtest.Must(t, connect(upper, own))
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(false))))
	n.await("the programs", func() bool { return isHooked(t, upper.Index) })

	client := n.addPeer(n.newClientAddress(clientHost, false), netip.AddrPortFrom(own.Addr(), 80), plainStack)
	client.sendSYN(flagSYN)
	p := n.pairWith(client)
	p.warm()
	// What Go carries passes both interfaces, and must be shifted once.
	p.client.flow().poke()
	p.await("Go to take over", func() bool { return !p.client.isLent() })
	p.throughGo()
	p.carryOn()
}

func TestRouteMapsGrowAndKeepTheirEntries(t *testing.T) {
	n := newNetwork(t)
	small := n.soleRoute(false)
	rigtest.Must(t, n.serve(tableOf(small)))
	p := n.pairWith(n.dial(n.newClientAddress(clientHost, false), plainStack))
	p.warm()

	var rules []*route.Rule
	room := max(n.objects.Paths.MaxEntries(), n.objects.Candidates.MaxEntries(), n.objects.Backends.MaxEntries())
	for i := range int(room) {
		rules = append(rules, prefixRule("/more/"+strconv.Itoa(i), backendAt(n.address(backendHost, false, 9000))))
	}
	rigtest.Must(t, n.serve(tableOf(small, routeOf("large", rules...))))
	for _, m := range []*ebpf.Map{n.objects.Paths, n.objects.Candidates, n.objects.Backends} {
		if m.MaxEntries() <= room {
			t.Errorf("%v has room for only %d entries", m, m.MaxEntries())
		}
	}
	p.carryOn()
}

func TestGoCountsWhatTheKernelHasNoRoomFor(t *testing.T) {
	n := newNetwork(t)
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(false))))
	p := n.pairWith(n.dial(n.newClientAddress(clientHost, false), plainStack))
	p.throughGo()
	p.await("a loan", p.client.isLent)
	counted := func() (requests uint64) {
		for _, series := range n.meter.Snapshot().Series {
			requests += series.Latency.Count()
		}
		return requests
	}
	before := counted()

	// Holding the lock keeps the loader from deleting these.
	n.counts.mu.Lock()
	zero := make([]bpf.ShuntTally, ebpf.MustPossibleCPU())
	for status := uint32(0); n.objects.Tallies.Put(bpf.ShuntTallyKey{Status: status}, zero) == nil; status++ {
	}
	p.ask()
	p.finish()
	n.counts.mu.Unlock()

	p.await("the count", func() bool { return counted() == before+1 })
	if n.meter.Snapshot().Handbacks["no_memory"] == 0 {
		t.Error("the kernel did not hand the exchange back")
	}
	p.await("a loan", p.client.isLent)
	p.carryOn()
}

func TestRouteMapsOverflowAndRecover(t *testing.T) {
	n := newNetwork(t)
	small := n.soleRoute(false)
	rigtest.Must(t, n.serve(tableOf(small)))
	p := n.pairWith(n.dial(n.newClientAddress(clientHost, false), plainStack))
	p.warm()

	var rules []*route.Rule
	defer func(limit int) { n.routes.edits.limit = limit }(n.routes.edits.limit)
	n.routes.edits.limit = 2 * int(n.objects.Edits.MaxEntries())
	for i := range n.routes.edits.limit + 1 {
		rule := prefixRule("/edited/"+strconv.Itoa(i), backendAt(n.address(backendHost, false, 9000)))
		rule.Filters.Request = &route.HeaderEdit{Remove: []string{"secret"}}
		rules = append(rules, rule)
	}
	if n.serve(tableOf(small, routeOf("large", rules...))) == nil {
		t.Fatal("no error for a table that does not fit")
	}
	p.throughGo()
	p.await("a loan", p.client.isLent)
	p.throughGo()

	rigtest.Must(t, n.serve(tableOf(small)))
	p.await("a loan", p.client.isLent)
	// The leg may be lent under the id that its Service had before.
	p.client.write(request)
	p.pinned = p.taken()
	p.awaitRequest()
	p.carryOn()
	if err := n.objects.Edits.NextKey(nil, new(uint32)); err == nil {
		t.Error("the large table's edits are still there")
	}
	if paths := n.routes.trees.paths.replaced; paths != 1 {
		t.Errorf("%d paths are reported for a table with one", paths)
	}
}

func TestFullTableLeavesNewClientsToGo(t *testing.T) {
	n := networkOn(t, gatewayWith(t, 2))
	rigtest.Must(t, n.serve(tableOf(n.soleRoute(false))))
	join := func() *pair { return n.pairWith(n.dial(n.newClientAddress(clientHost, false), plainStack)) }
	var holders []*pair
	for range 2 {
		p := join()
		p.warm()
		holders = append(holders, p)
	}
	late := join()
	late.throughGo()
	if refused := n.meter.Snapshot().Handbacks[errFull.Error()]; late.client.flow() != nil || refused == 0 {
		t.Fatalf("a third client has the flow %v, with %d refusals counted", late.client.flow(), refused)
	}
	for _, p := range holders {
		p.carryOn()
	}

	holders[0].leg.reset()
	holders[0].client.reset()
	n.await("room", func() bool { return n.flows.use().Entries < 2 })
	late.leg.reset()
	join().warm()
	holders[1].carryOn()
}

func isHooked(t *testing.T, index int) bool {
	attached, err := link.QueryPrograms(link.QueryOptions{Target: index, Attach: ebpf.AttachTCXEgress})
	if err != nil {
		filters, err := netlink.FilterList(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}, netlink.HANDLE_MIN_EGRESS)
		rigtest.Must(t, err)
		return len(filters) > 0
	}
	return len(attached.Programs) > 0
}
