package loader

import (
	"errors"
	"slices"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/route"
)

const (
	// maxLabel is where the kernel cuts a label, so one this long may stand for another.
	maxLabel = len(bpf.ShuntNodeKey{}.Label) / 8 * 8
	// askGo is a list whose one candidate leaves the request to Go.
	askGo = 1
	// rootLabel is in no path segment.
	rootLabel = "/"
	// idsPerNode are the node's own and those of its two lists.
	idsPerNode = 3
)

type (
	nodeEntry      = entry[bpf.ShuntNodeKey, bpf.ShuntNode]
	candidateEntry = entry[bpf.ShuntPosition, bpf.ShuntCandidate]
)

// trees writes the paths and candidates maps, and hosts.go what leads to them. Only a hostname whose routes
// have changed is flattened again, and its nodes keep their ids, so that a small change is a small write.
type trees struct {
	hosts      growingMap[bpf.ShuntHostKey, bpf.ShuntHost]
	paths      growingMap[bpf.ShuntNodeKey, bpf.ShuntNode]
	candidates growingMap[bpf.ShuntPosition, bpf.ShuntCandidate]
	matches    map[*route.Match]bpf.ShuntCandidate

	ports  map[uint32]*portTrees
	lastID uint32
	round  uint32
}

// portTrees is what has been written for one port.
type portTrees struct {
	round     uint32
	listeners []string
	hosts     hostLinks
	trees     map[route.TreeName]*tree
}

// tree is what has been written for one hostname of one listener.
type tree struct {
	id, fallback uint32
	// round is the latest in which the tree was seen, and flattened the latest in which it changed.
	round, flattened uint32
	host             *route.Host
	paths            []nodeEntry
	candidates       []candidateEntry
}

func newTrees(maps *bpf.ShuntMaps, g growth, matches map[*route.Match]bpf.ShuntCandidate) *trees {
	t := &trees{matches: matches}
	t.hosts.open(g, bpf.ShuntMapHosts, &maps.Hosts, maps.HostsNow)
	t.paths.open(g, bpf.ShuntMapPaths, &maps.Paths, maps.PathsNow)
	t.candidates.open(g, bpf.ShuntMapCandidates, &maps.Candidates, maps.CandidatesNow)
	t.begin()
	return t
}

func (t *trees) begin() {
	t.ports, t.lastID = map[uint32]*portTrees{}, askGo
	t.candidates.put(bpf.ShuntPosition{List: askGo}, bpf.ShuntCandidate{})
}

func (t *trees) newID() uint32 {
	t.lastID += idsPerNode
	return t.lastID
}

func (t *trees) addPort(p *route.Port, id uint32) {
	port := t.ports[id]
	if port == nil {
		port = &portTrees{trees: map[route.TreeName]*tree{}}
		t.ports[id] = port
	}
	listeners := make([]string, len(p.Listeners))
	for i, l := range p.Listeners {
		listeners[i] = l.Hostname
	}
	renamed := !slices.Equal(listeners, port.listeners)
	port.round, port.listeners = t.round, listeners

	changed, count := map[route.TreeName]*route.Host{}, 0
	for name, host := range p.Trees() {
		known := port.trees[name]
		if known == nil {
			known, renamed = &tree{id: t.newID()}, true
			port.trees[name] = known
		}
		if known.round = t.round; known.host != host {
			changed[name] = host
		}
		count++
	}
	hosts := port.hosts
	if renamed = renamed || count != len(port.trees); renamed {
		t.dropTrees(port)
		t.linkTrees(p, port, changed)
		hosts = port.linkHosts(p)
	}
	for name, host := range changed {
		t.flatten(port.trees[name], host)
	}
	if renamed || len(changed) > 0 {
		t.replaceHosts(id, port, hosts)
	}
}

// dropTrees removes the trees that this round has not seen.
func (t *trees) dropTrees(port *portTrees) {
	for name, old := range port.trees {
		if old.round != t.round {
			t.paths.replace(&old.paths, nil)
			t.candidates.replace(&old.candidates, nil)
			delete(port.trees, name)
		}
	}
}

// linkTrees gives each tree its fallback, and adds it to changed if that is a new one.
func (t *trees) linkTrees(p *route.Port, port *portTrees, changed map[route.TreeName]*route.Host) {
	for name, host := range p.Trees() {
		var fallback uint32
		if next := port.named(p.Fallback(name)); next != nil {
			fallback = next.id
		}
		if known := port.trees[name]; known.fallback != fallback {
			known.fallback, changed[name] = fallback, host
		}
	}
}

// named returns nil if there is none.
func (p *portTrees) named(name route.TreeName, found bool) *tree {
	if !found {
		return nil
	}
	return p.trees[name]
}

func (t *trees) flatten(into *tree, host *route.Host) {
	ids := make(map[bpf.ShuntNodeKey]uint32, len(into.paths))
	for i := range into.paths {
		ids[into.paths[i].key] = into.paths[i].value.Id
	}
	nodes, candidates := make([]nodeEntry, 0, len(into.paths)), make([]candidateEntry, 0, len(into.candidates))
	// addList also makes its first candidate the node's.
	addList := func(node *bpf.ShuntNode, id uint32, list []*route.Candidate) uint32 {
		if list == nil {
			return node.Below
		}
		first := len(candidates)
		if candidates = t.appendList(candidates, id, list); first < len(candidates) {
			node.FirstOf, node.First = id, candidates[first].value
		}
		return id
	}
	// node holds what the path inherits.
	var add func(parent uint32, segment string, path route.FlatPath, node bpf.ShuntNode)
	add = func(parent uint32, segment string, path route.FlatPath, node bpf.ShuntNode) {
		key := bpf.ShuntNodeKey{Parent: parent}
		if setText(key.Label[:maxLabel], segment) == maxLabel {
			nodes = append(nodes, nodeEntry{key, bpf.ShuntNode{Exact: askGo, Below: askGo}})
			return
		}
		if node.Id = ids[key]; segment == rootLabel {
			node.Id = into.id
		} else if node.Id == 0 {
			node.Id = t.newID()
		}
		node.Below = addList(&node, node.Id+1, path.Below)
		inherited := node
		node.Exact = addList(&node, node.Id+2, path.Exact)
		node.Children = uint32(path.Len())
		if segment != rootLabel || node.Below != 0 || node.Fallback != 0 {
			nodes = append(nodes, nodeEntry{key, node})
		}
		for segment, child := range path.Children() {
			add(node.Id, segment, child, inherited)
		}
	}
	add(into.id, rootLabel, host.Flatten(maxCandidates), bpf.ShuntNode{Fallback: into.fallback})
	into.host, into.flattened = host, t.round
	t.paths.replace(&into.paths, nodes)
	t.candidates.replace(&into.candidates, candidates)
}

func (t *trees) appendList(entries []candidateEntry, id uint32, list []*route.Candidate) []candidateEntry {
	at := bpf.ShuntPosition{List: id}
	for _, c := range list {
		if candidate, ok := t.matches[c.Match]; ok {
			entries = append(entries, candidateEntry{at, candidate})
			at.Index++
		}
	}
	// The list may have been cut, so its end is not the end of what could match.
	if len(list) == maxCandidates {
		entries = append(entries, candidateEntry{key: at})
	}
	return entries
}

// commit also removes the ports that have not been added since the last one.
func (t *trees) commit() error {
	for id, port := range t.ports {
		if port.round != t.round {
			t.dropTrees(port)
			t.replaceHosts(id, port, nil)
			delete(t.ports, id)
		}
	}
	t.round++
	return errors.Join(t.hosts.commit(), t.paths.commit(), t.candidates.commit())
}

func (t *trees) reset() error {
	defer t.begin()
	return errors.Join(t.hosts.reset(), t.paths.reset(), t.candidates.reset())
}
