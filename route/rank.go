package route

import (
	"cmp"
	"container/heap"
	"slices"
	"strings"
)

// Candidate is one match of one rule.
type Candidate struct {
	Rule  *Rule
	Match *Match

	// path is the match's literal path, and empty for a regular expression.
	path string
	// patternStart is what every path that matches a regular expression starts with.
	patternStart string
	// rank orders the candidates of one Host; the lowest wins.
	rank int
}

// rank lists the routes' matches in order of precedence. Nothing after it knows which order was used.
func rank(routes []*Route, order Precedence) []Candidate {
	routes = slices.SortedFunc(slices.Values(routes), CompareAge)
	count := 0
	for _, r := range routes {
		for _, rule := range r.Rules {
			count += len(rule.Matches)
		}
	}
	all := make([]Candidate, 0, count)
	for _, r := range routes {
		for _, rule := range r.Rules {
			for i := range rule.Matches {
				// Until a Host takes the candidate, rank is the tie-break: route age, route name, rule order.
				c := Candidate{Rule: rule, Match: &rule.Matches[i], rank: len(all)}
				if c.Match.PathKind == PathRegexp {
					c.patternStart = c.Match.patternStart()
				} else {
					c.path = c.Match.literalPath()
				}
				all = append(all, c)
			}
		}
	}
	if order == Ordered {
		all = mergeInOrder(all)
	} else {
		slices.SortFunc(all, func(a, b Candidate) int { return cmp.Or(compareStandard(&a, &b), a.rank-b.rank) })
	}
	return all
}

// CompareAge is the Gateway API's order for settling ties: the oldest route first, then by name.
func CompareAge(a, b *Route) int {
	if order := a.Created.Compare(b.Created); order != 0 {
		return order
	}
	if a.Name.Namespace != b.Name.Namespace {
		return strings.Compare(a.Name.Namespace+"/", b.Name.Namespace+"/")
	}
	return cmp.Or(strings.Compare(a.Name.Name, b.Name.Name), cmp.Compare(a.Kind, b.Kind))
}

func comparePaths(a, b *Candidate) int {
	aKind, aLength := a.pathRank()
	bKind, bLength := b.pathRank()
	return cmp.Or(cmp.Compare(aKind, bKind), bLength-aLength)
}

func (c *Candidate) pathRank() (kind PathKind, length int) {
	// A gRPC method of any service ranks below every named service, and above a match on nothing.
	if c.Match.PathKind == PathRegexp && c.Rule.Route.Kind == GRPCRoute && c.patternStart == "/" {
		return PathPrefix, 1
	}
	return c.Match.PathKind, len(c.path)
}

// prefers compares the heads of two ranked lists that have no route in common.
func (order Precedence) prefers(a, b *Candidate) bool {
	var first int
	switch exact := a.Match.PathKind == PathExact; {
	case order == Standard:
		first = compareStandard(a, b)
	case exact != (b.Match.PathKind == PathExact):
		return exact
	default:
		first = compareOrdered(a, b)
	}
	return first < 0 || first == 0 && CompareAge(a.Rule.Route, b.Rule.Route) < 0
}

func compareOrdered(a, b *Candidate) int {
	return cmp.Or(b.Match.conditions()-a.Match.conditions(), comparePaths(a, b))
}

func compareStandard(a, b *Candidate) int {
	return cmp.Or(
		comparePaths(a, b),
		b.Match.methods()-a.Match.methods(),
		len(b.Match.Headers)-len(a.Match.Headers),
		len(b.Match.Query)-len(a.Match.Query))
}

func (m *Match) methods() int { return min(len(m.Method), 1) }

func (m *Match) conditions() int { return m.methods() + len(m.Headers) + len(m.Query) }

// mergeInOrder puts Exact paths first, and keeps each route's own order within both groups.
func mergeInOrder(all []Candidate) []Candidate {
	merged := make([]Candidate, 0, len(all))
	for _, exact := range []bool{true, false} {
		group := slices.DeleteFunc(slices.Clone(all), func(c Candidate) bool {
			return (c.Match.PathKind == PathExact) != exact
		})
		var lists routeLists
		for start, i := 0, 1; i <= len(group); i++ {
			if i == len(group) || group[i].Rule.Route != group[start].Rule.Route {
				lists, start = append(lists, group[start:i]), i
			}
		}
		heap.Init(&lists)
		for len(lists) > 0 {
			merged = append(merged, lists[0][0])
			if lists[0] = lists[0][1:]; len(lists[0]) == 0 {
				heap.Pop(&lists)
			} else {
				heap.Fix(&lists, 0)
			}
		}
	}
	return merged
}

// routeLists is a heap of each route's remaining candidates, ordered by their heads.
type routeLists [][]Candidate

func (h *routeLists) Len() int      { return len(*h) }
func (h *routeLists) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *routeLists) Push(x any)    { *h = append(*h, x.([]Candidate)) }

// Pop returns nothing, since only spent lists are popped.
func (h *routeLists) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *routeLists) Less(i, j int) bool {
	a, b := &(*h)[i][0], &(*h)[j][0]
	return cmp.Or(compareOrdered(a, b), a.rank-b.rank) < 0
}
