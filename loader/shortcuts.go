package loader

import (
	"cmp"
	"io"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/internal/ethtool"
)

// shortcuts tells the programs on which interfaces they may skip sending, and put a packet straight on the
// other end: veths to another namespace, with no qdisc or egress program that would miss it.
type shortcuts struct {
	m     *ebpf.Map
	veths []netlink.Link
	// open has the interface in each slot of the map.
	open map[uint32]uint32
}

func (s *shortcuts) consider(links []netlink.Link) {
	s.veths = slices.DeleteFunc(slices.Clone(links), func(l netlink.Link) bool { return l.Type() != "veth" || l.Attrs().NetNsID < 0 })
}

// update takes any failure to look as a reason for the long way, which is always right.
func (s *shortcuts) update(attached map[int][]io.Closer) {
	open := map[uint32]uint32{}
	if qdiscs, err := s.qdiscs(); err == nil {
		for _, l := range s.veths {
			if index := l.Attrs().Index; attached[index] != nil && isBare(l, qdiscs[index]) && isSafeBeyond(l) {
				open[uint32(index)%s.m.MaxEntries()] = uint32(index)
			}
		}
	}
	for _, slots := range []map[uint32]uint32{s.open, open} {
		for slot := range slots {
			if open[slot] != s.open[slot] {
				_ = s.m.Put(slot, open[slot]) // It cannot fail within an array.
			}
		}
	}
	s.open = open
}

// qdiscs returns the kinds that each interface has.
func (s *shortcuts) qdiscs() (map[int][]string, error) {
	if len(s.veths) == 0 {
		return nil, nil
	}
	list, err := netlink.QdiscList(nil)
	kinds := map[int][]string{}
	for _, q := range list {
		kinds[q.Attrs().LinkIndex] = append(kinds[q.Attrs().LinkIndex], q.Type())
	}
	return kinds, err
}

// isSafeBeyond reports whether a veth's other end is on no promiscuous bridge. One gives every frame to its
// host as well, and a frame that skipped the veth counts as addressed there, so it would be routed too.
func isSafeBeyond(veth netlink.Link) bool {
	for index := veth.Attrs().ParentIndex; index != 0; {
		l, err := foreignLink(veth.Attrs().NetNsID, index)
		if err != nil || l.Type() == "bridge" && l.Attrs().Promisc != 0 {
			return false
		}
		index = l.Attrs().MasterIndex
	}
	return true
}

// foreignLink is netlink.LinkByIndex for the namespace that has an id in this one.
func foreignLink(namespace, index int) (netlink.Link, error) {
	request, which := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_ACK), nl.NewIfInfomsg(unix.AF_UNSPEC)
	which.Index = int32(index)
	request.AddData(which)
	request.AddData(nl.NewRtAttr(unix.IFLA_TARGET_NETNSID, nl.Uint32Attr(uint32(namespace))))
	replies, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	if err != nil || len(replies) == 0 {
		return nil, cmp.Or(err, error(unix.ENODEV))
	}
	return netlink.LinkDeserialize(nil, replies[0])
}

// isBare reports whether only Shunt's own program acts on what an interface sends.
func isBare(l netlink.Link, qdiscs []string) bool {
	// Without TSO, the other end wants packets cut and summed, or has an XDP program.
	if tso, _ := ethtool.Switch(l.Attrs().Name, unix.ETHTOOL_GTSO, false); !tso {
		return false
	}
	programs := 0
	for _, kind := range qdiscs {
		switch kind {
		case "noqueue", "ingress":
		case "clsact":
			filters, err := netlink.FilterList(l, netlink.HANDLE_MIN_EGRESS)
			if err != nil {
				return false
			}
			programs += len(filters)
		default:
			return false
		}
	}
	// The query fails where there is no tcx, and Shunt's program is then one of the filters.
	if tcx, err := link.QueryPrograms(link.QueryOptions{Target: l.Attrs().Index, Attach: ebpf.AttachTCXEgress}); err == nil {
		programs += len(tcx.Programs)
	}
	return programs == 1
}
