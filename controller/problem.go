package controller

import (
	"fmt"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Problem is a part of an object that is refused, or a reference that leads nowhere.
type Problem struct {
	Object Key
	// Field is a path such as "spec.rules[0].backendRefs[1]".
	Field string
	// Reason is the one in the object's condition.
	Reason  string
	Message string
	// Malformed means that something is written wrongly, as opposed to missing or in conflict.
	Malformed bool
}

func (p Problem) String() string { return p.Object.String() + ": " + p.text() }

func (p Problem) text() string {
	if p.Field == "" {
		return p.Message
	}
	return p.Field + ": " + p.Message
}

func problemf[Reason ~string](reason Reason, format string, args ...any) *Problem {
	return &Problem{Reason: string(reason), Message: fmt.Sprintf(format, args...)}
}

func malformedf(format string, args ...any) *Problem {
	p := problemf(gatewayv1.RouteReasonUnsupportedValue, format, args...)
	p.Malformed = true
	return p
}

// at returns a copy of the problem, if there is one, placed under a field.
func (p *Problem) at(field string) *Problem {
	if p == nil {
		return nil
	}
	placed := *p
	if placed.Field = field; p.Field != "" {
		placed.Field += "." + p.Field
	}
	return &placed
}

func (p *Problem) because(reason string) *Problem {
	p.Reason = reason
	return p
}

// problems are the causes of one condition's being false.
type problems []*Problem

func (list *problems) add(p *Problem) {
	if p != nil {
		*list = append(*list, p)
	}
}

// summary stands for the whole list in a condition, whose message has a limited length.
func (list problems) summary() *Problem {
	if len(list) == 0 {
		return nil
	}
	first := *list[0]
	if len(list) > 1 {
		first.Message += fmt.Sprintf(" (and %d more)", len(list)-1)
	}
	return &first
}

// Problems lists all that is wrong, once each, by object.
func (r *Result) Problems() []Problem {
	var all []Problem
	seen := map[Problem]bool{}
	note := func(object Key, list ...*Problem) {
		for _, p := range list {
			if p == nil {
				continue
			}
			found := *p
			if found.Object = object; !seen[found] {
				seen[found], all = true, append(all, found)
			}
		}
	}
	for _, c := range r.classes {
		note(c.key, c.refused)
		note(c.key, c.annotationProblems...)
	}
	for _, s := range r.sites {
		s.noteProblems(note)
	}
	for _, state := range r.routes {
		r.noteRouteProblems(state, note)
	}
	slices.SortStableFunc(all, func(a, b Problem) int { return a.Object.compare(b.Object) })
	return all
}

func (s *site) noteProblems(note func(Key, ...*Problem)) {
	note(s.key, s.annotationProblems...)
	note(s.key, s.clientProblem, s.setsProblem)
	for _, p := range s.parents {
		note(p.key, p.refused)
		for _, l := range p.listeners {
			note(p.key, s.whyRefused(l))
			note(p.key, l.unresolved...)
			if _, why := s.steering(l); why != nil {
				note(p.key, why)
			}
		}
	}
}

func (r *Result) noteRouteProblems(state *routeState, note func(Key, ...*Problem)) {
	spec := state.spec
	note(spec.key, state.orphaned...)
	if len(state.parents)+len(state.orphaned) > 0 {
		note(spec.key, spec.annotationProblems...)
		note(spec.key, spec.refused...)
	}
	for i := range state.parents {
		note(spec.key, r.displaced.whyDetached(state, &state.parents[i]))
	}
	for _, built := range state.builds {
		note(spec.key, built.unresolved...)
		for _, s := range built.services {
			for _, policy := range s.policies {
				note(policy.key, policy.refused)
				note(policy.key, policy.unresolved...)
			}
		}
	}
}
