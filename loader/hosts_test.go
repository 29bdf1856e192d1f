package loader

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/route"
)

// A stale copy would keep a rolled-back canary in service.
func TestHostsRepeatTheirCurrentNodes(t *testing.T) {
	n := newNetwork(t)
	g := &generator{Rand: rand.New(rand.NewPCG(1, 2)), endpoint: func() netip.AddrPort { return n.address(backendHost, false, 9000) }}
	attached := several(6, func() route.Attachment { return route.Attachment{Route: g.route()} })
	var table *route.Table
	repeated := 0
	for range 200 {
		attached = slices.Clone(attached)
		changed := &attached[g.IntN(len(attached))]
		if changed.Route = g.route(); g.chance(30) {
			changed.Hostnames = several(g.IntN(3), g.hostPattern)
		}
		table = route.Compile("", []*route.Port{portOf(&route.Listener{Routes: attached})}, table)
		rigtest.Must(t, n.serve(table))

		entries := 0
		rigtest.Must(t, scan(n.objects.Hosts, func(_ *bpf.ShuntHostKey, hosts []bpf.ShuntHost) {
			if entries++; hosts[0].First.Id == 0 {
				return
			}
			repeated++
			key := bpf.ShuntNodeKey{Parent: hosts[0].Tree}
			copy(key.Label[:], hosts[0].Label[:])
			var node bpf.ShuntNode
			if err := n.objects.Paths.Lookup(key, &node); err != nil || node != hosts[0].First {
				t.Fatalf("a host has %+v, and its tree %+v, %v", hosts[0].First, node, err)
			}
		}))
		if names := slices.Compact(slices.Sorted(table.Ports[0].Hostnames())); entries > len(names) || entries != n.routes.trees.hosts.replaced {
			t.Fatalf("%d entries, of which %d are reported, for the names %q", entries, n.routes.trees.hosts.replaced, names)
		}
	}
	if repeated < 200 {
		t.Errorf("only %d hosts repeated a node", repeated)
	}
}
