package loader

import (
	"strings"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/route"
)

// hostLinks stands for one port's entries in the hosts map, in a fraction of their memory.
type hostLinks map[string]hostLink

type hostLink struct {
	// tree is nil if the name leads nowhere.
	tree     *tree
	suffixes bool
}

func (p *portTrees) linkHosts(of *route.Port) hostLinks {
	links, suffixes := make(hostLinks, len(p.trees)), false
	for name := range of.Hostnames() {
		// A name that does not fit can match only requests that the kernel leaves to Go.
		if len(name) <= len(bpf.ShuntHostKey{}.Name) {
			links[name] = hostLink{tree: p.named(of.Tree(name))}
			suffixes = suffixes || strings.HasPrefix(name, ".")
		}
	}
	links[""] = hostLink{p.named(of.Tree("")), suffixes}
	return links
}

// replaceHosts writes the entries that are new, and those that repeat a node of a tree that has changed.
func (t *trees) replaceHosts(id uint32, port *portTrees, wanted hostLinks) {
	key := func(name string) bpf.ShuntHostKey {
		key := bpf.ShuntHostKey{Port: id}
		setText(key.Name[:], name)
		return key
	}
	kept := 0
	for name, link := range wanted {
		old, had := port.hosts[name]
		if !had || old != link || link.tree != nil && link.tree.flattened == t.round {
			t.hosts.put(key(name), link.entry())
		}
		kept += int(flag(had))
	}
	if kept < len(port.hosts) {
		for name := range port.hosts {
			if _, stays := wanted[name]; !stays {
				t.hosts.remove(key(name))
			}
		}
	}
	t.hosts.replaced += len(wanted) - len(port.hosts)
	port.hosts = wanted
}

func (l hostLink) entry() bpf.ShuntHost {
	host := bpf.ShuntHost{Suffixes: uint32(flag(l.suffixes))}
	if l.tree == nil {
		return host
	}
	paths := l.tree.paths
	if host.Tree = l.tree.id; len(paths) > 1 && paths[0].value.Id == host.Tree {
		paths = paths[1:]
	}
	if len(paths) > 0 && paths[0].key.Label[len(host.Label)-1] == 0 {
		copy(host.Label[:], paths[0].key.Label[:])
		host.First = paths[0].value
	}
	return host
}
