package controller

import (
	"cmp"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Statuses holds what Shunt has to say of each object that concerns it, but for routes. Policies have only
// Shunt's entries, and no condition has a transition time.
type Statuses struct {
	Classes      map[Key]gatewayv1.GatewayClassStatus
	Gateways     map[Key]gatewayv1.GatewayStatus
	ListenerSets map[Key]gatewayv1.ListenerSetStatus
	Policies     map[Key]gatewayv1.PolicyStatus
}

// Every kind spells these types alike, and uses each as its own reason when it is true.
const (
	conditionAccepted     = string(gatewayv1.GatewayConditionAccepted)
	conditionProgrammed   = string(gatewayv1.GatewayConditionProgrammed)
	conditionResolvedRefs = string(gatewayv1.GatewayConditionResolvedRefs)
)

// Shunt's own conditions, which are present only where they have something to say.
const (
	conditionSteered          = AnnotationPrefix + "Steered"
	conditionValidAnnotations = AnnotationPrefix + "ValidAnnotations"
)

// conditions collects those of one object, listener or parent.
type conditions struct {
	generation int64
	list       []metav1.Condition
}

func (c *conditions) set(kind string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	c.list = append(c.list, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: c.generation})
}

// unless adds a condition that is true unless there is a problem.
func (c *conditions) unless(kind string, p *Problem) {
	if p == nil {
		c.set(kind, true, kind, "")
	} else {
		c.set(kind, false, p.Reason, p.text())
	}
}

func (c *conditions) annotations(list problems) {
	if len(list) > 0 {
		c.unless(conditionValidAnnotations, list.summary())
	}
}

// Statuses computes every status. It takes time in proportion to the number of routes.
func (r *Result) Statuses() *Statuses {
	all := &Statuses{
		Classes:      map[Key]gatewayv1.GatewayClassStatus{},
		Gateways:     map[Key]gatewayv1.GatewayStatus{},
		ListenerSets: map[Key]gatewayv1.ListenerSetStatus{},
	}
	for _, class := range r.classes {
		c := conditions{generation: class.generation}
		c.unless(conditionAccepted, class.refused)
		c.annotations(class.annotationProblems)
		all.Classes[class.key] = gatewayv1.GatewayClassStatus{Conditions: c.list, SupportedFeatures: Features()}
	}
	attached := map[*listener]int32{}
	for _, state := range r.routes {
		for _, a := range state.attachments {
			if state.spec.anyValid && !r.displaced.lost(state, a.listener) {
				attached[a.listener]++
			}
		}
	}
	for _, s := range r.sites {
		s.addStatuses(all, attached)
	}
	all.Policies = r.policyStatuses()
	return all
}

// Verdict stands for a route's status, which is dear to make. Equal verdicts give equal statuses.
type Verdict struct {
	state *routeState
	// displaced is nil unless the route has lost a hostname.
	displaced *displacements
}

// Verdicts yields every route, also those that have no parent of Shunt's.
func (r *Result) Verdicts() iter.Seq2[Key, Verdict] {
	return func(yield func(Key, Verdict) bool) {
		for _, state := range r.routes {
			verdict := Verdict{state: state}
			if slices.ContainsFunc(state.attachments, func(a attachment) bool { return r.displaced.lost(state, a.listener) }) {
				verdict.displaced = &r.displaced
			}
			if !yield(state.spec.key, verdict) {
				return
			}
		}
	}
}

// Status has only Shunt's entries, and no transition times.
func (v Verdict) Status() (status gatewayv1.RouteStatus) {
	state, spec, displaced := v.state, v.state.spec, ptr.Deref(v.displaced, nil)
	for i := range state.parents {
		bound := &state.parents[i]
		c := conditions{generation: spec.generation}
		refused, invalid := displaced.whyDetached(state, bound), spec.refused.summary()
		if !spec.anyValid {
			refused = cmp.Or(refused, invalid)
		}
		c.unless(conditionAccepted, refused)
		c.unless(conditionResolvedRefs, bound.build.unresolved.summary())
		if refused == nil && invalid != nil {
			c.set(string(gatewayv1.RouteConditionPartiallyInvalid), true, invalid.Reason, "Dropped Rule: "+invalid.text())
		}
		c.annotations(spec.annotationProblems)
		status.Parents = append(status.Parents, gatewayv1.RouteParentStatus{ParentRef: bound.ref.written(), ControllerName: Name, Conditions: c.list})
	}
	return status
}

// whyDetached returns why none of a parent's listeners has the route, or nil.
func (d displacements) whyDetached(state *routeState, bound *binding) *Problem {
	if bound.refused != nil {
		return bound.refused
	}
	var holder Key
	for _, l := range bound.listeners {
		var lost bool
		if holder, lost = d[claim{state.spec.key, l}]; !lost {
			return nil
		}
	}
	return problemf(gatewayv1.ListenerReasonHostnameConflict,
		"%s has one of these hostnames, and HTTPRoutes and GRPCRoutes cannot share one", holder).at("spec.hostnames")
}

// policyStatuses gives each policy an entry for every Gateway that routes to its targets.
func (r *Result) policyStatuses() map[Key]gatewayv1.PolicyStatus {
	const ancestorLimit = 16
	type pair struct{ policy, gateway Key }
	var order []pair
	worst := map[pair]policyVerdict{}
	for _, state := range r.routes {
		for _, bound := range state.parents {
			for _, s := range bound.build.services {
				for _, verdict := range s.policies {
					at := pair{verdict.key, bound.parent.gateway.key}
					if known, seen := worst[at]; bound.refused == nil && known.refused == nil {
						if worst[at] = verdict; !seen {
							order = append(order, at)
						}
					}
				}
			}
		}
	}
	slices.SortFunc(order, func(a, b pair) int { return a.gateway.compare(b.gateway) })
	statuses := map[Key]gatewayv1.PolicyStatus{}
	for _, at := range order {
		if status, verdict := statuses[at.policy], worst[at]; len(status.Ancestors) < ancestorLimit {
			c := conditions{generation: verdict.generation}
			c.unless(conditionAccepted, verdict.refused)
			c.unless(conditionResolvedRefs, verdict.unresolved.summary())
			status.Ancestors = append(status.Ancestors,
				gatewayv1.PolicyAncestorStatus{AncestorRef: gatewayReference(at.gateway), ControllerName: Name, Conditions: c.list})
			statuses[at.policy] = status
		}
	}
	return statuses
}
