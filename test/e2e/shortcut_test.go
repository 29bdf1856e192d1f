package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/shunt-gateway/shunt/internal/rig"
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
