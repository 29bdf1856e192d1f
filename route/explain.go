package route

import (
	"cmp"
	"fmt"
	"strings"
)

// Explanation tells how a port routes one request.
type Explanation struct {
	// Listener is nil if none takes the host, and Winner if no rule matches.
	Listener *Listener
	Winner   *Candidate
	// Losers are the other matches for the request's host, in order of precedence.
	Losers []Loser
}

// Loser is a match that did not get the request.
type Loser struct {
	*Candidate
	// PathFits is set if the path is no obstacle, and Matches if nothing but precedence is.
	PathFits, Matches bool
	Why               string
}

// Explain asks the matcher that serves traffic for the winner, and then says why each other match lost.
func (p *Port) Explain(r *Request) Explanation {
	l := p.Listener(r.Host)
	if l == nil {
		return Explanation{}
	}
	e := Explanation{Listener: l, Winner: l.Match(r)}
	for h := range l.hosts.matching(r.Host) {
		for i := range h.ranked {
			c := &h.ranked[i]
			if e.Winner != nil && c.Match == e.Winner.Match {
				continue
			}
			loser := Loser{Candidate: c, PathFits: c.fitsPath(r.Path), Why: c.mismatch(r)}
			if loser.Matches = loser.Why == ""; loser.Matches {
				loser.Why = "matches, but " + h.whyOutranked(c, e.Winner)
			}
			e.Losers = append(e.Losers, loser)
		}
	}
	return e
}

func (c *Candidate) fitsPath(path string) bool {
	switch c.Match.PathKind {
	case PathExact:
		return path == c.path
	case PathRegexp:
		return c.Match.Pattern.MatchString(path)
	}
	return isUnder(path, c.path)
}

func isUnder(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}

// mismatch lists the conditions that a request fails.
func (c *Candidate) mismatch(r *Request) string {
	m := c.Match
	var failed []string
	if !c.fitsPath(r.Path) {
		failed = append(failed, [...]string{
			PathExact:  "the path is not ",
			PathRegexp: "the whole path does not match ",
			PathPrefix: "the path is not under ",
		}[m.PathKind]+m.Path)
	}
	if m.Method != "" && m.Method != r.Method {
		failed = append(failed, "the method is not "+m.Method)
	}
	test := func(kind string, conditions []Condition, read func(string) (string, bool)) {
		for _, want := range conditions {
			switch value, found := read(want.Name); {
			case !found:
				failed = append(failed, fmt.Sprintf("%s %s is missing", kind, want.Name))
			case !want.accepts(value, found):
				failed = append(failed, fmt.Sprintf("%s %s is %q", kind, want.Name, value))
			}
		}
	}
	test("header", m.Headers, r.Header)
	test("query", m.Query, r.Param)
	return strings.Join(failed, "; ")
}

func (h *Host) holds(c *Candidate) bool { return c.rank < len(h.ranked) && &h.ranked[c.rank] == c }

// whyOutranked names the step of the order that puts the winner before one of the host's candidates.
func (h *Host) whyOutranked(loser, winner *Candidate) string {
	w, l := winner.Match, loser.Match
	switch {
	case !h.holds(winner):
		return "a more specific hostname comes first"
	case w.PathKind == PathExact && l.PathKind != PathExact:
		return "an exact path comes first"
	case h.order == Ordered && winner.Rule.Route == loser.Rule.Route:
		return whyEarlier(loser, winner)
	case h.order == Ordered && waits(loser, winner):
		return "it waits behind an earlier rule of its own route"
	case h.order == Ordered && w.conditions() > l.conditions():
		return "more conditions come first"
	case w.PathKind != l.PathKind:
		return "a regular expression comes before a prefix"
	case len(winner.path) != len(loser.path):
		return "a longer prefix comes first"
	case h.order == Ordered:
	case w.methods() != l.methods():
		return "a match on the method comes first"
	case len(w.Headers) != len(l.Headers):
		return "more header conditions come first"
	case len(w.Query) != len(l.Query):
		return "more query conditions come first"
	}
	return whyEarlier(loser, winner)
}

// waits reports whether the loser would be merged before the winner if each headed its route.
func waits(loser, winner *Candidate) bool {
	return cmp.Or(winner.Match.conditions()-loser.Match.conditions(), comparePaths(loser, winner),
		CompareAge(loser.Rule.Route, winner.Rule.Route)) < 0
}

func whyEarlier(loser, winner *Candidate) string {
	switch w, l := winner.Rule, loser.Rule; {
	case w == l:
		return "an earlier match of the same rule comes first"
	case w.Route == l.Route:
		return "an earlier rule of the same route comes first"
	case !w.Route.Created.Equal(l.Route.Created):
		return "an older route comes first"
	}
	return "the routes are equally old and the first by name wins"
}
