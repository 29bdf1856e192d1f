package loader

import (
	"errors"
	"math"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/route"
)

const (
	maxCandidates = int(bpf.ShuntTableLimitMAX_CANDIDATES)
	maxConditions = int(bpf.ShuntTableLimitMAX_CONDITIONS)
	maxBackends   = int(bpf.ShuntTableLimitMAX_BACKENDS)
)

var methods = map[string]bpf.ShuntMethod{
	"": bpf.ShuntMethodMETHOD_ANY, "GET": bpf.ShuntMethodMETHOD_GET, "HEAD": bpf.ShuntMethodMETHOD_HEAD,
	"POST": bpf.ShuntMethodMETHOD_POST, "PUT": bpf.ShuntMethodMETHOD_PUT, "PATCH": bpf.ShuntMethodMETHOD_PATCH,
	"DELETE": bpf.ShuntMethodMETHOD_DELETE, "OPTIONS": bpf.ShuntMethodMETHOD_OPTIONS,
}

var tests = [...]bpf.ShuntTest{
	route.HeaderIs: bpf.ShuntTestTEST_HEADER_IS, route.HeaderPresent: bpf.ShuntTestTEST_HEADER_PRESENT,
	route.QueryIs: bpf.ShuntTestTEST_QUERY_IS, route.QueryPresent: bpf.ShuntTestTEST_QUERY_PRESENT,
	route.PathStarts: bpf.ShuntTestTEST_PATH_STARTS,
}

// routeMaps writes tables into the route maps. A route's entries are written when its pointer is new and
// deleted when it is gone; trees.go writes what leads to them.
type routeMaps struct {
	ids        *directory
	rules      growingMap[uint32, bpf.ShuntRule]
	backends   growingMap[bpf.ShuntPosition, bpf.ShuntBackend]
	conditions growingMap[bpf.ShuntPosition, bpf.ShuntCondition]
	edits      growingMap[uint32, bpf.ShuntEdit]
	trees      *trees

	// present holds the round in which each route was last seen.
	present map[*route.Route]uint32
	round   uint32
	ruleIDs map[*route.Rule]uint32
	matches map[*route.Match]bpf.ShuntCandidate
	lastID  uint32
	// broken means that a write failed, so the maps hold nobody knows what.
	broken bool
}

func newRouteMaps(maps *bpf.ShuntMaps, g growth, ids *directory) *routeMaps {
	r := &routeMaps{
		ids: ids, present: map[*route.Route]uint32{},
		ruleIDs: map[*route.Rule]uint32{}, matches: map[*route.Match]bpf.ShuntCandidate{},
	}
	r.rules.open(g, bpf.ShuntMapRules, &maps.Rules, maps.RulesNow)
	r.backends.open(g, bpf.ShuntMapBackends, &maps.Backends, maps.BackendsNow)
	r.conditions.open(g, bpf.ShuntMapConditions, &maps.Conditions, maps.ConditionsNow)
	r.edits.open(g, bpf.ShuntMapEdits, &maps.Edits, maps.EditsNow)
	r.trees = newTrees(maps, g, r.matches)
	return r
}

func (r *routeMaps) write(table *route.Table) error {
	if r.broken {
		if err := r.reset(); err != nil {
			return err
		}
	}
	r.round++
	var added []*route.Route
	for rt := range table.Routes() {
		if _, ok := r.present[rt]; !ok {
			added = append(added, rt)
		}
		r.present[rt] = r.round
	}
	for rt, round := range r.present {
		if round != r.round {
			r.removeRoute(rt)
		}
	}
	for _, rt := range added {
		for _, rule := range rt.Rules {
			r.addRule(rule)
		}
	}
	r.ids.dropUnusedServices()
	for _, p := range table.Ports {
		if len(p.Listeners) > 0 && p.Listeners[0].Protocol == route.HTTP {
			r.trees.addPort(p, r.ids.port(p))
		}
	}
	err := errors.Join(r.rules.commit(), r.backends.commit(), r.conditions.commit(), r.edits.commit(), r.trees.commit())
	r.broken = err != nil
	return err
}

func (r *routeMaps) reportUse(to *meter.Meter) {
	r.rules.reportUse(to, len(r.ruleIDs))
	r.backends.reportUse(to, len(r.ids.current))
	r.trees.hosts.reportUse(to, r.trees.hosts.replaced)
	r.trees.paths.reportUse(to, r.trees.paths.replaced)
	r.trees.candidates.reportUse(to, r.trees.candidates.replaced)
}

func (r *routeMaps) reset() error {
	for rt := range r.present {
		r.removeRoute(rt)
	}
	return errors.Join(r.rules.reset(), r.backends.reset(), r.conditions.reset(), r.edits.reset(), r.trees.reset())
}

func (r *routeMaps) newID() uint32 {
	r.lastID++
	return r.lastID
}

func (r *routeMaps) addRule(rule *route.Rule) {
	id := r.newID()
	r.ruleIDs[rule] = id
	entry := bpf.ShuntRule{TotalWeight: rule.TotalWeight()}
	setName(entry.Name[:], rule.Route.Name.String()+" "+rule.Label())
	pinnable := rule.WhyNotPinned() == "" && len(rule.Backends) <= maxBackends
	if c := rule.Route.Cohort; c != nil {
		entry.Cohort, entry.CohortName = bpf.ShuntCohortCOHORT_COOKIE, literal(c.Name)
		if c.Carrier == route.InHeader {
			entry.Cohort = bpf.ShuntCohortCOHORT_HEADER
		}
		pinnable = pinnable && len(c.Name) <= maxLiteral
	}
	r.rules.put(id, entry)
	winner := bpf.ShuntCandidate{Rule: id, Cohort: entry.Cohort, TotalWeight: entry.TotalWeight}
	for i := range rule.Backends {
		b := r.backend(rule, i)
		if r.backends.put(bpf.ShuntPosition{List: id, Index: uint32(i)}, b); i < len(winner.Targets) {
			winner.Weights[i], winner.Targets[i] = b.Weight, b.Target
		}
	}
	if !pinnable {
		winner = bpf.ShuntCandidate{}
	}
	for i := range rule.Matches {
		r.addMatch(&rule.Matches[i], winner)
	}
}

func (r *routeMaps) backend(rule *route.Rule, index int) bpf.ShuntBackend {
	b := rule.Backends[index]
	entry := bpf.ShuntBackend{Weight: b.Weight}
	setName(entry.Name[:], b.Name)
	id, service := r.ids.add(rule, index)
	entry.Target.Id = id
	if b.Service == nil || rule.Route.Kind != route.TCPRoute && b.WhyNotPinned() != "" {
		return entry
	}
	if remove, lines := rule.FlatEdit(b); len(remove)+len(lines) > 0 {
		edit, fits := editOf(remove, lines)
		if !fits {
			return entry
		}
		r.edits.put(id, edit)
		entry.Target.Edited = 1
	}
	entry.Target.Service, entry.Target.Endpoints = service, uint16(min(len(b.Service.Endpoints), math.MaxUint16))
	return entry
}

func editOf(remove []string, lines string) (edit bpf.ShuntEdit, fits bool) {
	if len(remove) > len(edit.Remove) || len(lines) > len(edit.Lines) {
		return edit, false
	}
	for i, name := range remove {
		if len(name) > maxLiteral {
			return edit, false
		}
		edit.Remove[i] = literal(name)
	}
	edit.Removals, edit.Len = uint32(len(remove)), uint32(setText(edit.Lines[:], lines))
	return edit, true
}

// addMatch leaves out a match on a method that the kernel never takes.
func (r *routeMaps) addMatch(m *route.Match, candidate bpf.ShuntCandidate) {
	method, known := methods[m.Method]
	if !known {
		return
	}
	needed, enough := m.Tests(maxLiteral)
	if !enough || len(needed) > maxConditions {
		candidate, needed = bpf.ShuntCandidate{}, needed[:min(len(needed), maxConditions)]
	}
	candidate.Method, candidate.Conditions = method, uint8(len(needed))
	if len(needed) > 0 {
		candidate.Match = r.newID()
	}
	for i, t := range needed {
		r.conditions.put(bpf.ShuntPosition{List: candidate.Match, Index: uint32(i)},
			bpf.ShuntCondition{Test: tests[t.Kind], Name: literal(t.Name), Value: literal(t.Value)})
	}
	r.matches[m] = candidate
}

func (r *routeMaps) removeRoute(rt *route.Route) {
	delete(r.present, rt)
	for _, rule := range rt.Rules {
		id := r.ruleIDs[rule]
		delete(r.ruleIDs, rule)
		r.rules.remove(id)
		for i, b := range rule.Backends {
			r.backends.remove(bpf.ShuntPosition{List: id, Index: uint32(i)})
			if backend := r.ids.retire(b); rule.Filters.Request != nil || b.Filters.Request != nil {
				r.edits.remove(backend)
			}
		}
		for i := range rule.Matches {
			m := &rule.Matches[i]
			for j := range r.matches[m].Conditions {
				r.conditions.remove(bpf.ShuntPosition{List: r.matches[m].Match, Index: uint32(j)})
			}
			delete(r.matches, m)
		}
	}
}
