package admin

// Totals since the agent's start would blur every step of a rollout into one figure. Each rule is
// therefore reported over a window that opens when its backends or weights change.

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/route"
)

type routeKey struct {
	gateway, name route.Name
	kind          route.Kind
}

func keyOf(r *route.Route) routeKey { return routeKey{r.Gateway, r.Name, r.Kind} }

type windowKey struct {
	routeKey
	rule string
}

func windowKeyOf(rule *route.Rule) windowKey { return windowKey{keyOf(rule.Route), rule.Label()} }

type window struct {
	since time.Time
	// start is what each backend had counted by then.
	start map[string]Traffic
}

// windowOf returns the rule's window. One that has never changed has none stored.
func (s *Server) windowOf(rule *route.Rule) window {
	if w, ok := s.windows[windowKeyOf(rule)]; ok {
		return w
	}
	if created := rule.Route.Created; created.After(s.firstApplied) {
		return window{since: created}
	}
	return window{since: s.firstApplied}
}

// reopenWindows opens a window for each rule whose split is new, and drops those of rules that are gone.
func (s *Server) reopenWindows(before, after *route.Table, now time.Time) {
	var changed []*route.Rule
	for _, versions := range changedRoutes(before, after) {
		was, is := rulesOf(versions[0]), rulesOf(versions[1])
		for _, rule := range without(was, is) {
			delete(s.windows, windowKeyOf(rule))
		}
		for _, rule := range without(is, was) {
			changed = append(changed, rule)
			if was != nil || rule.Route.Created.IsZero() {
				s.windows[windowKeyOf(rule)] = window{since: now}
			}
		}
	}
	if changed != nil {
		s.recordStarts(changed, now)
	}
}

func rulesOf(r *route.Route) []*route.Rule {
	if r == nil {
		return nil
	}
	return r.Rules
}

// without returns the rules that have no counterpart with the same split among others.
func without(rules, others []*route.Rule) []*route.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(a *route.Rule) bool {
		return slices.ContainsFunc(others, func(b *route.Rule) bool {
			return a.Label() == b.Label() && slices.EqualFunc(a.Backends, b.Backends, func(x, y *route.Backend) bool {
				return x.Name == y.Name && x.Weight == y.Weight
			})
		})
	})
}

// changedRoutes returns the old and the new version, or nil, of each route that may differ. It allocates
// for those alone, since most changes touch one route of thousands.
func changedRoutes(before, after *route.Table) map[routeKey][2]*route.Route {
	tables, changed := [2]*route.Table{before, after}, map[routeKey][2]*route.Route{}
	for side, table := range tables {
		for p, l := range listeners(table) {
			for _, a := range route.Differences(l.Routes, counterpart(tables[1-side], p, l))[0] {
				versions := changed[keyOf(a.Route)]
				versions[side] = a.Route
				changed[keyOf(a.Route)] = versions
			}
		}
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(changed)), func(v [2]*route.Route) bool { return v[0] == nil || v[1] == nil }) {
		return changed
	}
	// A route that left one listener may still be on another.
	for side, table := range tables {
		for _, l := range listeners(table) {
			for _, a := range l.Routes {
				if versions, ok := changed[keyOf(a.Route)]; ok {
					versions[side] = a.Route
					changed[keyOf(a.Route)] = versions
				}
			}
		}
	}
	return changed
}

func listeners(table *route.Table) iter.Seq2[*route.Port, *route.Listener] {
	return func(yield func(*route.Port, *route.Listener) bool) {
		for _, p := range table.Ports {
			for _, l := range p.Listeners {
				if !yield(p, l) {
					return
				}
			}
		}
	}
}

// counterpart returns the routes that a listener has in another table.
func counterpart(table *route.Table, port *route.Port, l *route.Listener) []route.Attachment {
	for _, p := range table.Ports {
		if p.Number == port.Number && p.Gateway == port.Gateway {
			if other := p.Listener(strings.TrimPrefix(l.Hostname, "*")); other != nil {
				return other.Routes
			}
		}
	}
	return nil
}

func (s *Server) recordStarts(rules []*route.Rule, now time.Time) {
	var wanted []meter.Labels
	var owners []windowKey
	for _, rule := range rules {
		for _, b := range append(slices.Clip(rule.Backends), nil) {
			wanted, owners = append(wanted, meter.Target{Rule: rule, Backend: b}.Labels()), append(owners, windowKeyOf(rule))
		}
	}
	counts := s.meter.Read(wanted)
	for i, labels := range wanted {
		if c, counted := counts[labels]; counted {
			if s.windows[owners[i]].start == nil {
				s.windows[owners[i]] = window{now, map[string]Traffic{}}
			}
			s.windows[owners[i]].start[labels.Backend] = trafficOf(c)
		}
	}
}
