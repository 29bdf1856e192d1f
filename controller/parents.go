package controller

import (
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// binding is one of a route's references to a parent of Shunt's.
type binding struct {
	ref    parentRef
	parent *parent
	build  *build
	// listeners is empty exactly when the route is refused.
	listeners []*listener
	refused   *Problem
}

func (t *Translator) findParents(r *reader, state *routeState) {
	spec := state.spec
	for i, shared := range spec.parentRefs {
		ref := shared.written()
		to := refer(ref.Group, ref.Kind, ref.Namespace, ref.Name, gatewayv1.GroupName, kindGateway, spec.key.Namespace)
		if !to.is(gatewayv1.GroupName, kindGateway) && !to.is(gatewayv1.GroupName, kindListenerSet) {
			continue
		}
		r.dependOn(asParent(to.Key))
		if p := t.parents[to.Key]; p != nil {
			bound := p.admit(r, spec, shared)
			if bound.refused != nil {
				bound.refused = bound.refused.at(indexed("spec.parentRefs", i))
			}
			state.parents = append(state.parents, bound)
		} else if t.options.Standalone {
			state.orphaned.add(r.missingParent(to.Key).at(indexed("spec.parentRefs", i)))
		}
	}
	if spec.useDefaultGateways {
		t.findDefaultParents(r, state)
	} else if t.options.Standalone && len(spec.parentRefs) == 0 {
		state.orphaned.add(problemf(gatewayv1.RouteReasonNoMatchingParent, "the route names no Gateway").at("spec.parentRefs"))
	}
}

// missingParent returns nil for a parent that exists, and so is another controller's.
func (r *reader) missingParent(key Key) *Problem {
	r.dependOn(key)
	e := r.store.entries[key]
	if e == nil {
		return problemf(gatewayv1.RouteReasonNoMatchingParent, "%s does not exist", key)
	}
	if key.Kind == kindListenerSet && len(e.groups) > 0 {
		return r.missingParent(Key{kindGateway, e.groups[0].Namespace, e.groups[0].Name})
	}
	return nil
}

func (t *Translator) findDefaultParents(r *reader, state *routeState) {
	for _, e := range r.group(defaultGateways) {
		r.dependOn(asParent(e.key))
		p := t.parents[e.key]
		if p == nil || slices.ContainsFunc(state.parents, func(b binding) bool { return b.parent == p }) {
			continue
		}
		if bound := p.admit(r, state.spec, newParentRef(gatewayReference(e.key))); bound.refused == nil {
			state.parents = append(state.parents, bound)
		}
	}
}

func gatewayReference(key Key) gatewayv1.ParentReference {
	return gatewayv1.ParentReference{
		Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: new(gatewayv1.Kind(kindGateway)),
		Namespace: new(gatewayv1.Namespace(key.Namespace)), Name: gatewayv1.ObjectName(key.Name),
	}
}

// admit finds the listeners that take a route. With none, the reason is that of the nearest miss.
func (p *parent) admit(r *reader, spec *routeSpec, shared parentRef) binding {
	bound, ref := binding{ref: shared, parent: p}, shared.written()
	var selected, carriesKind, allowed bool
	for _, l := range p.listeners {
		if ref.SectionName != nil && string(*ref.SectionName) != l.served.Name || ref.Port != nil && *ref.Port != l.port {
			continue
		}
		if selected = true; !slices.Contains(l.kinds, spec.kind) {
			continue
		}
		if carriesKind = true; !l.namespaces.admits(r, spec.key.Namespace) {
			continue
		}
		if allowed = true; len(spec.hostnames) == 0 || len(intersect(spec.hostnames, l.served.Hostname)) > 0 {
			bound.listeners = append(bound.listeners, l)
		}
	}
	switch {
	case len(bound.listeners) > 0:
	case allowed:
		bound.refused = problemf(gatewayv1.RouteReasonNoMatchingListenerHostname, "no listener of %s has a hostname in common with the route", p.key)
	case carriesKind:
		bound.refused = problemf(gatewayv1.RouteReasonNotAllowedByListeners, "the allowedRoutes of %s do not admit namespace %s", p.key, spec.key.Namespace)
	case selected:
		bound.refused = problemf(gatewayv1.RouteReasonNotAllowedByListeners, "the selected listeners of %s do not carry %ss", p.key, spec.kind)
	case len(p.listeners) == 0:
		bound.refused = problemf(gatewayv1.RouteReasonNoMatchingParent, "%s is not accepted", p.key)
	default:
		bound.refused = problemf(gatewayv1.RouteReasonNoMatchingParent, "%s has no listener with this sectionName and port", p.key)
	}
	return bound
}

// intersect narrows a route's hostnames to those that a listener serves.
func intersect(hostnames []string, listener string) (common []string) {
	if listener == "" {
		return hostnames
	}
	for _, name := range hostnames {
		if covers(name, listener) {
			name = listener
		}
		if covers(listener, name) && !slices.Contains(common, name) {
			common = append(common, name)
		}
	}
	return common
}

func covers(pattern, name string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == name || wild && strings.HasSuffix(name, suffix)
}
