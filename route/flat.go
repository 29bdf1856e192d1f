package route

// The kernel cannot rank, join or decode. This file gives it the index in a form that needs none of
// that: for each hostname a chain of trees, for each path one list in rank order, and for each match
// tests on bytes as they stand in the packet.

import (
	"iter"
	"strings"
)

// TreeName names one Host of a port, by what stays the same from table to table.
type TreeName struct{ listener, hostname string }

// Hostnames yields, with repeats, the names at which routing on the port can differ. One that starts with
// a dot stands for every name that ends so.
func (p *Port) Hostnames() iter.Seq[string] {
	return func(yield func(string) bool) {
		for name, l := range p.listeners {
			if !yield(name) {
				return
			}
			for name := range l.hosts {
				if !yield(name) {
					return
				}
			}
		}
	}
}

// Trees yields each of the port's trees.
func (p *Port) Trees() iter.Seq2[TreeName, *Host] {
	return func(yield func(TreeName, *Host) bool) {
		for listener, l := range p.listeners {
			for hostname, h := range l.hosts {
				if !yield(TreeName{listener, hostname}, h) {
					return
				}
			}
		}
	}
}

// Tree returns the first tree to try for a name, or for a suffix with its dot.
func (p *Port) Tree(name string) (TreeName, bool) {
	if l := p.Listener(name); l != nil {
		for h := range l.hosts.matching(name) {
			return TreeName{hostKey(l.Hostname), h.key}, true
		}
	}
	return TreeName{}, false
}

// Fallback returns the tree to try when nothing in this one matches.
func (p *Port) Fallback(after TreeName) (TreeName, bool) {
	for h := range p.listeners[after.listener].hosts.matching(after.hostname) {
		if h.key != after.hostname {
			return TreeName{after.listener, h.key}, true
		}
	}
	return TreeName{}, false
}

// FlatPath is one node of a tree, with every candidate that could win there.
type FlatPath struct {
	// Below is for this path and longer ones that reach no child, and nil if it is the parent's. Exact is
	// for this path alone, and nil if it is Below.
	Exact, Below []*Candidate

	ranked    []Candidate
	node      *node
	inherited []*Candidate
	limit     int
}

// Flatten returns the root of the host's tree. Lists are cut after limit candidates.
func (h *Host) Flatten(limit int) FlatPath {
	return FlatPath{ranked: h.ranked, limit: limit}.descend(&h.root)
}

// Children yields each child with its segment.
func (f FlatPath) Children() iter.Seq2[string, FlatPath] {
	return func(yield func(string, FlatPath) bool) {
		for i := range f.node.children {
			if child := &f.node.children[i]; !yield(child.segment, f.descend(child)) {
				return
			}
		}
	}
}

// Len is the number of children.
func (f FlatPath) Len() int { return len(f.node.children) }

func (f FlatPath) descend(n *node) FlatPath {
	f.node, f.Exact, f.Below = n, nil, nil
	if len(n.below) > 0 {
		f.Below = f.merge(n.below)
		f.inherited = f.Below
	}
	if len(n.exact) > 0 {
		f.Exact = f.merge(n.exact)
	}
	return f
}

// merge joins a node's candidates with the inherited ones, and stops at the first that always holds.
func (f FlatPath) merge(own []int32) (merged []*Candidate) {
	for inherited := f.inherited; len(inherited)+len(own) > 0 && len(merged) < f.limit; {
		var c *Candidate
		if len(inherited) == 0 || len(own) > 0 && int(own[0]) < inherited[0].rank {
			c, own = &f.ranked[own[0]], own[1:]
		} else {
			c, inherited = inherited[0], inherited[1:]
		}
		if merged = append(merged, c); c.Match.PathKind != PathRegexp && c.Match.conditions() == 0 {
			break
		}
	}
	return merged
}

// TestKind is what a Test looks at.
type TestKind uint8

// The kinds.
const (
	HeaderIs TestKind = iota
	HeaderPresent
	QueryIs
	QueryPresent
	PathStarts
)

// Test is a condition that needs only a comparison of bytes.
type Test struct {
	Kind        TestKind
	Name, Value string
}

// Tests returns conditions that every request must meet to satisfy the match, besides its method and its
// place in the tree, and whether they are also enough. Texts are at most maxText long.
func (m *Match) Tests(maxText int) (tests []Test, enough bool) {
	enough = m.PathKind != PathRegexp
	if !enough {
		start := m.patternStart()
		tests = append(tests, Test{Kind: PathStarts, Value: start[:min(len(start), maxText)]})
	}
	add := func(c Condition, is, present TestKind) {
		switch {
		case len(c.Name) > maxText || is == HeaderIs && proxyOwns(c.Name):
			enough = false
		case c.Pattern != nil || len(c.Value) > maxText:
			tests, enough = append(tests, Test{Kind: present, Name: c.Name}), false
		default:
			tests = append(tests, Test{is, c.Name, c.Value})
		}
	}
	for _, c := range m.Headers {
		add(c, HeaderIs, HeaderPresent)
	}
	for _, c := range m.Query {
		add(c, QueryIs, QueryPresent)
	}
	return tests, enough
}

// FlatEdit returns the request header filters of a rule and its backend as one change: the names whose
// received lines are dropped, and the lines that are appended.
func (r *Rule) FlatEdit(b *Backend) (remove []string, lines string) {
	var added []Field
	for _, e := range []*HeaderEdit{r.Filters.Request, b.Filters.Request} {
		if e == nil {
			continue
		}
		added = e.Apply(added)
		remove = append(remove, e.Remove...)
		for _, f := range e.Set {
			remove = append(remove, f.Name)
		}
	}
	var text strings.Builder
	for _, f := range added {
		text.WriteString(f.Name + ": " + f.Value + "\r\n")
	}
	return remove, text.String()
}
