package route

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Routes yields each of the table's routes once, however many listeners it is attached to.
func (t *Table) Routes() iter.Seq[*Route] {
	return func(yield func(*Route) bool) {
		lists := map[Name][][]Attachment{}
		for _, p := range t.Ports {
			for _, l := range p.Listeners {
				if known := lists[p.Gateway]; len(l.Routes) > 0 && (known == nil || !slices.EqualFunc(known[0], l.Routes, sameRoute)) {
					lists[p.Gateway] = append(known, l.Routes)
				}
			}
		}
		for _, p := range t.Ports {
			if !yieldDistinct(lists[p.Gateway], yield) {
				return
			}
			delete(lists, p.Gateway)
		}
	}
}

func sameRoute(a, b Attachment) bool { return a.Route == b.Route }

// yieldDistinct takes the lists of one Gateway. With only one, it hashes nothing.
func yieldDistinct(lists [][]Attachment, yield func(*Route) bool) bool {
	seen := map[*Route]bool{}
	for i, list := range lists {
		for _, a := range list {
			if i > 0 && seen[a.Route] {
				continue
			}
			if !yield(a.Route) {
				return false
			}
			if i < len(lists)-1 {
				seen[a.Route] = true
			}
		}
	}
	return true
}

// Label identifies a rule within its route, in metrics and reports: by its name, or else its index.
func (r *Rule) Label() string {
	if r.Name != "" {
		return r.Name
	}
	return strconv.Itoa(r.Index)
}

// along yields the candidates that the index holds on the way to a path, outermost first.
func (h *Host) along(path string) iter.Seq[*Candidate] {
	return func(yield func(*Candidate) bool) {
		each := func(ranks []int32) bool {
			return !slices.ContainsFunc(ranks, func(rank int32) bool { return !yield(&h.ranked[rank]) })
		}
		n := &h.root
		for segment := range segments(path) {
			if !each(n.below) {
				return
			}
			if n = n.child(segment); n == nil {
				return
			}
		}
		_ = each(n.below) && each(n.exact)
	}
}

// start returns a path that every path of the candidate's is under.
func (c *Candidate) start() string {
	if c.Match.PathKind != PathRegexp {
		return c.path
	}
	return c.patternStart[:max(strings.LastIndexByte(c.patternStart, '/'), 0)]
}

func (x hostIndex[T]) sortedKeys() []string { return slices.Sorted(maps.Keys(x)) }
