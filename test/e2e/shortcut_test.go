package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
)

// Pinned packets skip a veth's sending side only for as long as nothing there would miss them.
func TestShortcutYieldsToWhatWatchesTheInterface(t *testing.T) {
	t.Parallel()
	b := newBed(t, true)
	b.start(split(1, 0))
	c := b.warm()
	expectSent := func(what string, want bool) {
		b.Helper()
		b.within(10*time.Second, func() error {
			const requests = 200
			before := b.transmitted()
			b.repeat(c, requests, call{})
			if n := b.transmitted() - before; want && n < 2*requests || !want && n > requests/10 {
				return fmt.Errorf("%s, the interface sent %d packets for %d requests", what, n, requests)
			}
			return nil
		})
	}
	tc := func(args ...string) {
		b.run(b.home, "tc", append([]string{args[0], args[1], "dev", rig.Device}, args[2:]...)...)
	}

	expectSent("when bare", false)
	tc("qdisc", "add", "root", "pfifo")
	expectSent("with a qdisc", true)
	tc("qdisc", "del", "root")
	expectSent("with the qdisc gone", false)

	b.must(b.home.SetOffload(rig.Device, false))
	expectSent("without offload", true)
	b.must(b.home.SetOffload(rig.Device, true))
	expectSent("with offload again", false)

	tc("qdisc", "replace", "clsact")
	tc("filter", "add", "egress", "pref", "100", "bpf", "bytecode", "1,6 0 0 0")
	expectSent("with an egress filter", true)
	b.expectPinned(0.9)
}

// A promiscuous bridge also gives each frame to its own host, which routes those that claim to be its own.
// One that skipped the veth always does.
func TestPromiscuousBridgeRepeatsNoPacket(t *testing.T) {
	t.Parallel()
	b := newBed(t, true)
	ip := func(ns *rig.Namespace, args string) { b.run(ns, "ip", strings.Fields(args)...) }
	ip(b.Node, "link add pods address 02:00:00:00:00:01 type bridge")
	for host, other := range map[*rig.Host]*rig.Host{b.Gateway: b.Backend, b.Backend: b.Gateway} {
		ip(b.Node, "address flush dev "+host.Name)
		ip(b.Node, "link set "+host.Name+" master pods")
		b.must(b.Node.AddAddrs("pods", host.IPv4.Prev()))
		ip(host.Namespace, fmt.Sprint("route add ", other.IPv4, " dev ", rig.Device))
	}
	b.start(split(1, 0))
	c := b.warm()
	expectFew := func(what string, count func() int) {
		b.Helper()
		b.within(10*time.Second, func() error {
			const requests = 200
			before := count()
			b.repeat(c, requests, call{})
			if n := count() - before; n > requests/10 {
				return fmt.Errorf("%d %s for %d requests", n, what, requests)
			}
			return nil
		})
	}

	expectFew("packets took the long way", b.transmitted)
	ip(b.Node, "link set pods promisc on")
	expectFew("segments reached the backend twice", func() int {
		return int(rigtest.Counter(b, b.Backend.Namespace, "TcpExtDelayedACKLost"))
	})
	b.expectPinned(0.9)
}

func (b *bed) transmitted() (packets int) {
	b.must(b.home.Do(func() error {
		device, err := netlink.LinkByName(rig.Device)
		if err == nil {
			packets = int(device.Attrs().Statistics.TxPackets)
		}
		return err
	}))
	return packets
}
