package route

// A Host is made from the one before it, in one pass that sorts only the candidates of the routes that join.

import (
	"cmp"
	"slices"
	"strings"
)

// changeHost returns nil if no route is left. The old host may be nil.
func changeHost(old *Host, key string, change hostChange, order Precedence) *Host {
	// Replacing compares each candidate with each of the routes that leave.
	const fewRoutes = 16
	switch gone, added := change[0], change[1]; {
	case old == nil:
		return newHost(key, added, order)
	case len(gone) == len(old.routes) && len(added) == 0:
		return nil
	case len(gone) <= fewRoutes && slices.EqualFunc(gone, added, ranksAlike):
		return old.replace(gone, added)
	default:
		return old.merge(gone, added)
	}
}

func newHost(key string, routes []*Route, order Precedence) *Host {
	return (&Host{key: key, order: order}).merge(nil, routes)
}

// ranksAlike reports whether one route's candidates can stand exactly where the other's do, as they can
// after a change of weights, backends, endpoints or filters.
func ranksAlike(a, b *Route) bool {
	return CompareAge(a, b) == 0 && slices.EqualFunc(a.Rules, b.Rules, func(a, b *Rule) bool {
		return slices.EqualFunc(a.Matches, b.Matches, func(a, b Match) bool {
			return a.PathKind == b.PathKind && a.Path == b.Path && (a.PathKind != PathRegexp || a.Pattern.String() == b.Pattern.String()) &&
				a.methods() == b.methods() && len(a.Headers) == len(b.Headers) && len(a.Query) == len(b.Query)
		})
	})
}

// replace returns a host that shares this one's tree.
func (h *Host) replace(before, after []*Route) *Host {
	next := *h
	next.routes, next.ranked = slices.Clone(h.routes), slices.Clone(h.ranked)
	for i, r := range before {
		next.routes[slices.Index(h.routes, r)] = after[i]
	}
	for i := range next.ranked {
		c := &next.ranked[i]
		at := slices.Index(before, c.Rule.Route)
		if at < 0 {
			continue
		}
		old := c.Rule
		c.Rule = after[at].Rules[slices.Index(before[at].Rules, old)]
		for j := range old.Matches {
			if c.Match == &old.Matches[j] {
				c.Match = &c.Rule.Matches[j]
			}
		}
	}
	return &next
}

// merge relies on this: in both orders, taking the better head of two ranked lists each time ranks their union.
func (h *Host) merge(gone, added []*Route) *Host {
	leaves := make(map[*Route]bool, len(gone))
	for _, r := range gone {
		leaves[r] = true
	}
	joining := rank(added, h.order)
	next := &Host{key: h.key, order: h.order, ranked: make([]Candidate, 0, len(h.ranked)+len(joining))}
	next.routes = slices.DeleteFunc(slices.Clone(h.routes), func(r *Route) bool { return leaves[r] })
	next.routes = append(next.routes, added...)

	place := func(c *Candidate) int32 {
		at := len(next.ranked)
		next.ranked = append(next.ranked, *c)
		next.ranked[at].rank = at
		return int32(at)
	}
	arrived := make([]descent, 0, len(joining))
	joinBefore := func(kept *Candidate) {
		for ; len(joining) > 0 && (kept == nil || h.order.prefers(&joining[0], kept)); joining = joining[1:] {
			c := &joining[0]
			arrived = append(arrived, descent{rest: c.start(), rank: place(c), exact: c.Match.PathKind == PathExact})
		}
	}
	g := grower{moved: make([]int32, len(h.ranked))}
	for i := range h.ranked {
		if c := &h.ranked[i]; leaves[c.Rule.Route] {
			g.moved[i] = -1
		} else {
			joinBefore(c)
			g.moved[i] = place(c)
		}
	}
	joinBefore(nil)
	g.ranks = make([]int32, 0, len(next.ranked))
	next.root = g.grow(h.root, arrived)
	return next
}

// descent is a candidate on its way down to its node.
type descent struct {
	segment, rest string
	rank          int32
	exact         bool
}

// grower copies a tree, with the ranks of its candidates changed and further ones hung on it.
type grower struct {
	// moved has the new rank for each old one, or -1.
	moved []int32
	// The nodes' lists are cut from these.
	ranks []int32
	nodes []node
}

// grow takes the candidates that have come as far as the node, and reorders that list.
func (g *grower) grow(old node, arrived []descent) node {
	n := node{segment: old.segment, exact: g.list(old.exact, arrived, true), below: g.list(old.below, arrived, false)}
	deeper := slices.DeleteFunc(arrived, descent.ends)
	for i := range deeper {
		d := &deeper[i]
		d.segment, _, _ = strings.Cut(d.rest[1:], "/")
		d.rest = d.rest[1+len(d.segment):]
	}
	slices.SortFunc(deeper, func(a, b descent) int { return cmp.Compare(a.segment, b.segment) })
	count := len(old.children)
	for i := range deeper {
		if (i == 0 || deeper[i].segment != deeper[i-1].segment) && old.child(deeper[i].segment) == nil {
			count++
		}
	}
	n.children = g.room(count)
	for rest := old.children; len(rest)+len(deeper) > 0; {
		var from node
		if len(deeper) == 0 || len(rest) > 0 && rest[0].segment <= deeper[0].segment {
			from, rest = rest[0], rest[1:]
		} else {
			from.segment = deeper[0].segment
		}
		same := 0
		for same < len(deeper) && deeper[same].segment == from.segment {
			same++
		}
		if child := g.grow(from, deeper[:same]); len(child.children)+len(child.exact)+len(child.below) > 0 {
			n.children = append(n.children, child)
		}
		deeper = deeper[same:]
	}
	return n
}

func (d descent) ends() bool { return !strings.HasPrefix(d.rest, "/") }

// list returns the new ranks of what stays on one of a node's lists, and of what joins it.
func (g *grower) list(old []int32, arrived []descent, exact bool) []int32 {
	start := len(g.ranks)
	for _, rank := range old {
		if g.moved[rank] >= 0 {
			g.ranks = append(g.ranks, g.moved[rank])
		}
	}
	stayed := len(g.ranks)
	for _, d := range arrived {
		if d.ends() && d.exact == exact {
			g.ranks = append(g.ranks, d.rank)
		}
	}
	if len(g.ranks) > stayed {
		slices.Sort(g.ranks[start:])
	}
	return g.ranks[start:]
}

// room returns an empty list with that capacity.
func (g *grower) room(count int) (list []node) {
	const block = 128
	if len(g.nodes) < count {
		g.nodes = make([]node, max(count, min(len(g.moved), block)))
	}
	list, g.nodes = g.nodes[:0:count], g.nodes[count:]
	return list
}
