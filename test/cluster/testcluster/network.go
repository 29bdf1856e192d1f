package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// network is the cluster's address plan.
type network struct {
	// link joins the site, at its first address, to the nodes at the next ones.
	link     netip.Prefix
	services netip.Prefix
	// balancers holds the addresses of LoadBalancer Services.
	balancers netip.Prefix
	// podFormat gives a node's range from its number.
	podFormat string
	anywhere  string
	// sysctls make a namespace forward.
	sysctls map[string]string
}

var (
	ipv4 = network{
		link:      netip.MustParsePrefix("10.90.0.0/24"),
		services:  netip.MustParsePrefix("10.96.0.0/16"),
		balancers: netip.MustParsePrefix("10.91.0.0/20"),
		podFormat: "10.244.%d.0/24",
		anywhere:  "0.0.0.0",
		sysctls:   map[string]string{"/proc/sys/net/ipv4/ip_forward": "1"},
	}
	ipv6 = network{
		link:      netip.MustParsePrefix("fd00:90::/64"),
		services:  netip.MustParsePrefix("fd00:96::/112"),
		balancers: netip.MustParsePrefix("fd00:91::/112"),
		podFormat: "fd00:244:%d::/64",
		anywhere:  "::",
		sysctls: map[string]string{
			"/proc/sys/net/ipv6/conf/all/forwarding":     "1",
			"/proc/sys/net/ipv6/conf/default/accept_dad": "0",
		},
	}
)

func (n network) site() netip.Addr { return n.link.Addr().Next() }

func (n network) node(name string) netip.Addr {
	addr := n.site()
	for range slices.Index(nodeNames, name) + 1 {
		addr = addr.Next()
	}
	return addr
}

func (n network) pods(node string) string {
	return fmt.Sprintf(n.podFormat, slices.Index(nodeNames, node)+1)
}

// join brings up this namespace's end of the link, with routes to the Pods of the other nodes.
func (n network) join(device string, addr netip.Addr) error {
	lines := []string{
		"link set lo up",
		// An IPv6 address would otherwise be unusable for its first seconds. IPv4 ignores the flag.
		fmt.Sprintf("address add %s/%d dev %s nodad", addr, n.link.Bits(), device),
		"link set " + device + " up",
	}
	for _, node := range nodeNames {
		if n.node(node) != addr {
			lines = append(lines, fmt.Sprintf("route add %s via %s", n.pods(node), n.node(node)))
		}
	}
	return ip(lines...)
}

func (n network) setUpSite() error {
	if err := writeFiles(n.sysctls); err != nil {
		return err
	}
	// A bridge with no address of its own takes one from its ports, and changes it as they come.
	if err := ip("link add site address 02:00:00:00:00:01 type bridge"); err != nil {
		return err
	}
	if err := n.join("site", n.site()); err != nil {
		return err
	}
	return n.balance()
}

// balance sends each connection to a balancer's address through one node, by its source port. A route with two
// next hops will not do: Linux gives a local socket either at random, and hashes only the RST that follows its
// close. Half of those would miss their node, and leave an agent a connection that blocks the port's next use.
func (n network) balance() error {
	family := "-4"
	if n.balancers.Addr().Is6() {
		family = "-6"
	}
	return errors.Join(
		ip(
			fmt.Sprintf("route add %s via %s", n.balancers, n.node(nodeNames[0])),
			fmt.Sprintf("route add %s via %s table 1", n.balancers, n.node(nodeNames[1])),
			family+" rule add fwmark 1 table 1",
		),
		quietly("nft", "table inet balance { chain out { type route hook output priority 0; meta mark set jhash tcp sport mod 2; }; }"),
	)
}
