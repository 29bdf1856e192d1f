package controller

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/route"
)

// routeSpec is a route of any kind, parsed as far as it can be without looking at other objects.
type routeSpec struct {
	*identity
	ruleSet
	kind               route.Kind
	parentRefs         []parentRef
	useDefaultGateways bool
	hostnames          []string
	cohort             *route.Cohort
	annotationProblems problems
}

func newRouteSpec(object metav1.Object, id *identity, common gatewayv1.CommonRouteSpec, hostnames []gatewayv1.Hostname, rules ruleSet) *routeSpec {
	spec := &routeSpec{identity: id, ruleSet: rules, kind: route.Kind(id.key.Kind), hostnames: texts(hostnames)}
	spec.useDefaultGateways = common.UseDefaultGateways == gatewayv1.GatewayDefaultScopeAll
	for _, ref := range common.ParentRefs {
		spec.parentRefs = append(spec.parentRefs, newParentRef(ref))
	}
	a := readAnnotations(object)
	if spec.kind == route.HTTPRoute || spec.kind == route.GRPCRoute {
		spec.cohort = a.cohort()
	}
	spec.annotationProblems = a.finish(id.key.Kind)
	return spec
}

// routeState is a route with its parents and backends looked up. It is replaced, never modified.
type routeState struct {
	spec *routeSpec
	// reads covers the choice of parents; each build has its own.
	reads   []topic
	parents []binding
	// attachments has each listener once, however many of the parents select it.
	attachments []attachment
	// builds has one entry for each Gateway among the parents.
	builds []*build
	// orphaned lists references to parents that are in none of the files.
	orphaned problems
	// retired is the Translator's note that the state has been replaced. Results do not read it.
	retired bool
}

type attachment struct {
	route.Attachment
	listener *listener
}

func compareStates(a, b *routeState) int { return a.spec.compareAge(b.spec.identity) }

// updateRoutes takes the routes whose services have changed. It searches the others only after a wide change.
func (t *Translator) updateRoutes(suspects []*routeState) (change delta[*routeState]) {
	retire := func(state *routeState) {
		state.retired = true
		change.remove(state)
	}
	for _, spec := range t.store.routes.gone {
		if at, found := slices.BinarySearchFunc(t.routes, &routeState{spec: spec}, compareStates); found && t.routes[at].spec == spec {
			retire(t.routes[at])
		}
	}
	for _, spec := range t.store.routes.added {
		if t.current(spec) {
			change.add(t.bind(spec, nil))
		}
	}
	if t.store.changed.wide {
		suspects = t.routes
	}
	for _, state := range suspects {
		if !state.retired && (t.store.changed.hasAny(state.reads) || slices.ContainsFunc(state.builds, t.stale)) {
			retire(state)
			change.add(t.bind(state.spec, state.builds))
		}
	}
	if change.empty() {
		return change
	}
	slices.SortFunc(change.gone, compareStates)
	slices.SortFunc(change.added, compareStates)
	t.routes = change.apply(t.routes, compareStates)
	for _, state := range change.added {
		t.routeDigests += state.digest()
		state.useServices()
	}
	for _, state := range change.gone {
		t.routeDigests -= state.digest()
		t.leaveServices(state)
	}
	return change
}

// digest is the route's part in the table's version.
func (state *routeState) digest() uint64 {
	if len(state.parents) == 0 {
		return 0
	}
	return state.spec.digest
}

func (t *Translator) current(spec *routeSpec) bool {
	e := t.store.entries[spec.key]
	return e != nil && e.value == spec
}

// bind attaches a route to its parents, keeping those of its earlier builds that still hold.
func (t *Translator) bind(spec *routeSpec, earlier []*build) *routeState {
	r, state := t.reader(), &routeState{spec: spec}
	t.findParents(r, state)
	state.reads = r.reads
	for i := range state.parents {
		bound := &state.parents[i]
		g := bound.parent.gateway
		as := caller{state.payload(g), g.client}
		if bound.build = findBuild(state.builds, g, as); bound.build == nil {
			if bound.build = findBuild(earlier, g, as); bound.build == nil || t.stale(bound.build) {
				bound.build = t.build(spec, g, as)
			}
			state.builds = append(state.builds, bound.build)
		}
		for _, l := range bound.listeners {
			if !slices.ContainsFunc(state.attachments, func(a attachment) bool { return a.listener == l }) {
				hostnames := intersect(spec.hostnames, l.served.Hostname)
				state.attachments = append(state.attachments, attachment{route.Attachment{Route: bound.build.route, Hostnames: hostnames}, l})
			}
		}
	}
	return state
}

func (state *routeState) payload(g *gateway) payload {
	if state.spec.kind == route.HTTPRoute {
		return httpRequests
	}
	if state.spec.kind == route.GRPCRoute {
		return grpcCalls
	}
	for _, bound := range state.parents {
		if bound.parent.gateway == g && slices.ContainsFunc(bound.listeners, (*listener).terminatesTLS) {
			return decryptedStream
		}
	}
	return opaqueStream
}

func text[T ~string](optional *T) string {
	if optional == nil {
		return ""
	}
	return string(*optional)
}

func texts[T ~string](values []T) (plain []string) {
	for _, value := range values {
		plain = append(plain, string(value))
	}
	return plain
}
