package loader

import (
	testflag "flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
)

// A tick of a network's clock is this long with no packet, so a busy machine slows the clock too.
const tickTime = 250 * time.Microsecond

var patience = testflag.Duration("patience", 30*time.Second, "how long a test waits before it fails")

// The kinds of host, which are the second part of their addresses.
const (
	clientHost = 1 + iota
	backendHost
	trustedHost
)

var networks int

// network is everything beyond the tap, for one test. It runs on the test's goroutine, within step.
type network struct {
	*gateway
	t      testing.TB
	number int
	began  uint32
	mac    net.HardwareAddr
	peers  map[[2]netip.AddrPort]*peer
	// ticking holds the peers whose timers run, which they do only if timers is set.
	ticking []*peer
	timers  bool
	// accept prepares a backend's end of a new connection.
	accept func(*peer)
	// carry takes a segment across the network, and cut chooses the size of the next one.
	carry func(s segment, arrive func(segment))
	cut   func(most int) int

	now, steps, ports int
	due               map[int][]func()
	// emitted is all that the gateway has sent, and trace what passed the tap either way.
	emitted, trace []segment
	frame          [1 << 16]byte
}

func newNetwork(t testing.TB) *network { return networkOn(t, gatewayWith(t, testFlows)) }

func networkOn(t testing.TB, g *gateway) *network {
	networks++
	n := &network{
		gateway: g, t: t, number: networks & 0xffff, began: monotonicMillis(), mac: gatewayMAC,
		peers: map[[2]netip.AddrPort]*peer{}, due: map[int][]func(){}, accept: func(*peer) {},
		carry: func(s segment, arrive func(segment)) { arrive(s) }, cut: func(most int) int { return most },
	}
	t.Cleanup(func() {
		if t.Failed() {
			n.saveTrace()
		}
		for _, p := range n.peers {
			p.reset()
		}
		g.watched.Clear()
	})
	return n
}

// saveTrace leaves a file that go test -artifacts keeps.
func (n *network) saveTrace() {
	var text strings.Builder
	for _, s := range n.trace {
		fmt.Fprintln(&text, s)
	}
	rigtest.Must(n.t, os.WriteFile(filepath.Join(n.t.ArtifactDir(), "packets.txt"), []byte(text.String()), 0o600))
}

// address is unique to this network, so that no test inherits a leg or a path MTU.
func (n *network) address(kind byte, v6 bool, port int) netip.AddrPort {
	high, low := byte(n.number>>8), byte(n.number)
	if v6 {
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte{0xfd, 0, 0, kind, 14: high, 15: low}), uint16(port))
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, kind, high, low}), uint16(port))
}

func (n *network) newClientAddress(kind byte, v6 bool) netip.AddrPort {
	n.ports++
	return n.address(kind, v6, 1024+n.ports)
}

func (n *network) addPeer(local, remote netip.AddrPort, s stack) *peer {
	p := &peer{stack: s, net: n, local: local, remote: remote, onChange: func() {}}
	n.peers[[2]netip.AddrPort{local, remote}], n.ticking = p, append(n.ticking, p)
	return p
}

func (n *network) dial(from netip.AddrPort, s stack) *peer {
	to := gatewayV4
	if from.Addr().Is6() {
		to = gatewayV6
	}
	p := n.addPeer(from, netip.AddrPortFrom(to, 80), s)
	p.sendSYN(flagSYN)
	return p
}

func (n *network) send(s segment) { n.carry(s, n.inject) }

// inject returns when the programs have run.
func (n *network) inject(s segment) {
	n.trace = append(n.trace, s)
	n.injectPacket(s.packet())
}

func (n *network) injectPacket(packet []byte) {
	kind := uint16(unix.ETH_P_IP)
	if packet[0]>>4 == 6 {
		kind = unix.ETH_P_IPV6
	}
	_, err := unix.Write(n.tap, slices.Concat(n.mac, be.AppendUint16([]byte{2, 0, 0, 0, 0, 2}, kind), packet))
	rigtest.Must(n.t, err)
}

// refuse answers as a host does that has no such connection.
func (n *network) refuse(s segment) {
	if !s.has(flagRST) && s.has(flagACK) {
		n.inject(segment{from: s.to, to: s.from, seq: s.ack, flags: flagRST})
	}
}

// readOne takes a frame from the tap, if there is one.
func (n *network) readOne() bool {
	size, err := unix.Read(n.tap, n.frame[:])
	if err == unix.EAGAIN {
		return false
	}
	rigtest.Must(n.t, err)
	s, err := decode(n.frame[:size])
	if err == errOtherProtocol {
		return true
	} else if err != nil {
		n.t.Fatalf("%v: %x", err, n.frame[:size])
	}
	n.emitted, n.trace = append(n.emitted, s), append(n.trace, s)
	p := n.peers[[2]netip.AddrPort{s.to, s.from}]
	if s.flags == flagSYN && (p == nil || p.theirs.seq != s.seq) && s.to == n.address(backendHost, s.to.Addr().Is6(), int(s.to.Port())) {
		reused := p != nil
		p = n.addPeer(s.to, s.from, plainStack)
		n.accept(p)
		// Linux reports a late copy from the port's last connection as a duplicate.
		p.forges = p.forges || reused
	}
	switch {
	case s.mtu != 0:
	case p == nil:
		n.refuse(s)
	case s.has(flagSYN): // Losing one would only cost a second.
		p.inspect(s)
		p.receive(s)
	default:
		p.inspect(s)
		n.carry(s, p.receive)
	}
	return true
}

// settle lets the peers answer until the tap is empty.
func (n *network) settle() {
	for n.readOne() {
	}
}

func (n *network) after(ticks int, do func()) {
	n.due[n.now+1+ticks] = append(n.due[n.now+1+ticks], do)
}

func (n *network) step() {
	if n.steps++; n.steps%64 != 0 {
		if n.readOne() {
			return
		}
		timeout := unix.NsecToTimespec(int64(tickTime))
		if ready, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(n.tap), Events: unix.POLLIN}}, &timeout, nil); ready != 0 {
			return
		}
	}
	n.now++
	for _, do := range n.due[n.now] {
		do()
	}
	delete(n.due, n.now)
	if n.ticking = slices.DeleteFunc(n.ticking, func(p *peer) bool { return p.dead }); n.timers {
		for _, p := range n.ticking {
			p.tick()
		}
	}
}

func (n *network) await(what string, done func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(*patience); !done(); n.step() {
		if time.Now().After(deadline) {
			n.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (n *network) handbacks(reason bpf.ShuntReason) (total uint64) {
	var perCPU []uint64
	rigtest.Must(n.t, n.objects.Handbacks.Lookup(uint32(reason), &perCPU))
	for _, count := range perCPU {
		total += count
	}
	return total
}

// routeName is unique to this network, and so are its series.
func (n *network) routeName() string { return fmt.Sprint("network-", n.number) }

type totals struct{ requests, pinned, tunnelled, received, sent uint64 }

func (n *network) counted() (sum totals) {
	for labels, c := range n.meter.Snapshot().Series {
		if labels.Route.Name != n.routeName() {
			continue
		}
		sum.received, sum.sent = sum.received+c.Received, sum.sent+c.Sent
		for _, o := range c.Outcomes {
			sum.requests += o.Count
			sum.pinned += o.Count * uint64(flag(o.Lane == meter.Pinned))
		}
		for _, s := range c.Streams {
			sum.received, sum.sent = sum.received+s.Received, sum.sent+s.Sent
			sum.tunnelled += (s.Received + s.Sent) * uint64(flag(s.Lane == meter.Pinned))
		}
	}
	return sum
}
