package route

// Each hostname has a tree of path segments. A candidate hangs on the node that its path names, and a
// regular expression on the last whole segment of its literal start. A lookup walks down the request's
// path and keeps the best-ranked candidate that accepts. With the rules
//
//	0: Exact /api/login    1: regexp /api/u/[0-9]+    2: prefix /api    3: prefix /
//
// GET /api/u/7 meets 3 at the root, 2 at "api" and 1 at "u", and 1 wins. If a hostname has no winner,
// the next less specific one is tried.

import (
	"iter"
	"strings"
)

// Host holds the rules that one listener has for one hostname pattern.
type Host struct {
	key    string
	routes []*Route
	order  Precedence
	ranked []Candidate
	root   node
}

// node names candidates by their rank, so that hosts whose candidates rank alike can share a tree.
type node struct {
	segment string
	// children are in order of segment.
	children []node
	// exact applies to a path that ends here, and below also to longer ones. Both are ascending.
	exact, below []int32
}

// patternStart returns text that every path matching the regular expression starts with.
func (m *Match) patternStart() string {
	if start, _ := shape(m.Pattern); strings.HasPrefix(start, "/") {
		return start
	}
	return ""
}

// child returns nil if there is none. The library's search would copy a node for each comparison.
func (n *node) child(segment string) *node {
	for list := n.children; len(list) > 0; {
		middle := len(list) / 2
		switch order := strings.Compare(segment, list[middle].segment); {
		case order == 0:
			return &list[middle]
		case order < 0:
			list = list[:middle]
		default:
			list = list[middle+1:]
		}
	}
	return nil
}

// segments yields what follows each slash: nothing for "", and one empty segment for "/".
func segments(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		rest, more := strings.CutPrefix(path, "/")
		for more {
			var segment string
			if segment, rest, more = strings.Cut(rest, "/"); !yield(segment) {
				return
			}
		}
	}
}

// Match returns the candidate that wins a request, or nil. A TCP or TLS connection is a request with
// only a Host, which is its SNI.
func (l *Listener) Match(r *Request) *Candidate {
	for h := range l.hosts.matching(r.Host) {
		if c := h.match(r); c != nil {
			return c
		}
	}
	return nil
}

func (h *Host) match(r *Request) *Candidate {
	n := &h.root
	best := h.improve(nil, n.below, r)
	for segment := range segments(r.Path) {
		if n = n.child(segment); n == nil {
			return best
		}
		best = h.improve(best, n.below, r)
	}
	return h.improve(best, n.exact, r)
}

func (h *Host) improve(best *Candidate, ranks []int32, r *Request) *Candidate {
	for _, rank := range ranks {
		c := &h.ranked[rank]
		if best != nil && best.rank < c.rank {
			break
		}
		if c.Match.acceptsRest(r) {
			return c
		}
	}
	return best
}

// Prefix returns the part of a normalised path that a PathPrefix candidate matched, with no final slash.
func (c *Candidate) Prefix() string { return c.path }
