package controller

import (
	"maps"
	"slices"

	"github.com/shunt-gateway/shunt/route"
)

// claim is one route's attachment to one listener.
type claim struct {
	route    Key
	listener *listener
}

// displacements holds the routes that lost a hostname on a listener, with the route that has it.
type displacements map[claim]Key

func (d displacements) lost(state *routeState, l *listener) bool {
	_, lost := d[claim{state.spec.key, l}]
	return lost
}

// hostPlace is one hostname on one listener.
type hostPlace struct {
	listener *listener
	hostname string
}

// attachments is what the routes come to on each listener. Results share the lists and displaced, which
// are therefore replaced, never modified.
type attachments struct {
	// byListener lists are oldest first.
	byListener map[*listener][]route.Attachment
	displaced  displacements
	// contested has the hostnames of GRPCRoutes, with the oldest route that names each.
	contested map[hostPlace]Key
}

// update follows a change, after which all are the routes.
func (a *attachments) update(change delta[*routeState], all []*routeState) {
	if a.movesClaims(change) {
		before := a.displaced
		if a.separateKinds(all); !maps.Equal(before, a.displaced) {
			clear(a.byListener)
			change = delta[*routeState]{added: all}
		}
	}
	deltas := map[*listener]*delta[route.Attachment]{}
	each := func(states []*routeState, note func(*delta[route.Attachment], route.Attachment)) {
		for _, state := range states {
			for _, attached := range state.attachments {
				if a.displaced.lost(state, attached.listener) {
					continue
				}
				if deltas[attached.listener] == nil {
					deltas[attached.listener] = &delta[route.Attachment]{}
				}
				note(deltas[attached.listener], attached.Attachment)
			}
		}
	}
	each(change.gone, (*delta[route.Attachment]).remove)
	each(change.added, (*delta[route.Attachment]).add)
	for l, d := range deltas {
		a.byListener[l] = d.apply(a.byListener[l], func(a, b route.Attachment) int { return route.CompareAge(a.Route, b.Route) })
		if len(a.byListener[l]) == 0 {
			delete(a.byListener, l)
		}
	}
}

// movesClaims reports whether a change could alter which kind of route has a hostname.
func (a *attachments) movesClaims(change delta[*routeState]) bool {
	contends := func(state *routeState) bool {
		for _, attached := range state.attachments {
			for _, hostname := range attached.Hostnames {
				if _, ok := a.contested[hostPlace{attached.listener, hostname}]; ok || state.spec.kind == route.GRPCRoute {
					return true
				}
			}
		}
		return false
	}
	return (slices.ContainsFunc(change.gone, contends) || slices.ContainsFunc(change.added, contends)) &&
		!slices.EqualFunc(change.gone, change.added, claimsAlike)
}

func claimsAlike(a, b *routeState) bool {
	return compareStates(a, b) == 0 && slices.EqualFunc(a.attachments, b.attachments, func(a, b attachment) bool {
		return a.listener == b.listener && slices.Equal(a.Hostnames, b.Hostnames)
	})
}

// separateKinds gives a hostname that both an HTTPRoute and a GRPCRoute name to the older one's kind.
func (a *attachments) separateKinds(all []*routeState) {
	a.contested, a.displaced = map[hostPlace]Key{}, displacements{}
	for _, state := range all {
		if state.spec.kind != route.GRPCRoute {
			continue
		}
		for _, attached := range state.attachments {
			for _, hostname := range attached.Hostnames {
				a.contested[hostPlace{attached.listener, hostname}] = Key{}
			}
		}
	}
	for _, state := range all {
		for _, attached := range state.attachments {
			var free []hostPlace
			for _, hostname := range attached.Hostnames {
				at := hostPlace{attached.listener, hostname}
				if holder, ok := a.contested[at]; ok && holder == (Key{}) {
					free = append(free, at)
				} else if ok && holder.Kind != state.spec.key.Kind {
					a.displaced[claim{state.spec.key, attached.listener}], free = holder, nil
					break
				}
			}
			for _, at := range free {
				a.contested[at] = state.spec.key
			}
		}
	}
}
