package cluster

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/controller"
)

// statusOf returns the status, or nil, in a form that does not hold the rest of the object.
func statusOf(object metav1.Object) any {
	switch o := object.(type) {
	case *gatewayv1.GatewayClass:
		return o.Status
	case *gatewayv1.Gateway:
		return o.Status
	case *gatewayv1.ListenerSet:
		return o.Status
	case *gatewayv1.BackendTLSPolicy:
		return o.Status
	case *gatewayv1.HTTPRoute:
		return pack(&o.Status.RouteStatus)
	case *gatewayv1.GRPCRoute:
		return pack(&o.Status.RouteStatus)
	case *gatewayv1.TLSRoute:
		return pack(&o.Status.RouteStatus)
	case *gatewayv1.TCPRoute:
		return pack(&o.Status.RouteStatus)
	}
	return nil
}

func (w *writer) statusWrites(v view) (writes []write) {
	statuses := v.Statuses()
	for _, kind := range []string{"GatewayClass", "Gateway", "ListenerSet", "BackendTLSPolicy"} {
		for name, r := range v.records[kind] {
			key := keyOf(kind, name)
			if status := mergeStatus(statuses, key, r.kept); v.covers(r) && status != nil && !equality.Semantic.DeepEqual(status, r.kept) {
				writes = append(writes, write{key, func(ctx context.Context) error { return w.replaceStatus(ctx, key, r.version, status) }})
			}
		}
	}
	return append(writes, w.routeStatusWrites(v)...)
}

// replaceStatus fails with a conflict if anyone has written since the version that status was merged with.
func (w *writer) replaceStatus(ctx context.Context, key controller.Key, version string, status any) error {
	patch := []map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": version},
		{"op": "add", "path": "/status", "value": status},
	}
	return w.client.write(http.MethodPatch, kindNamed(key.Kind), nameIn(key), string(types.JSONPatchType), patch).SubResource("status").Do(ctx).Error()
}

// mergeStatus returns the status that an object should have, or nil if that is not for Shunt to say.
func mergeStatus(all *controller.Statuses, key controller.Key, current any) any {
	switch have := current.(type) {
	case gatewayv1.GatewayClassStatus:
		if want, ours := all.Classes[key]; ours {
			want.Conditions = mergeConditions(have.Conditions, want.Conditions)
			return want
		}
	case gatewayv1.GatewayStatus:
		if want, ours := all.Gateways[key]; ours {
			want.Conditions = mergeConditions(have.Conditions, want.Conditions)
			want.Listeners = mergeListeners(have.Listeners, want.Listeners)
			return want
		}
	case gatewayv1.ListenerSetStatus:
		if want, ours := all.ListenerSets[key]; ours {
			want.Conditions = mergeConditions(have.Conditions, want.Conditions)
			want.Listeners = mergeListeners(have.Listeners, want.Listeners)
			return want
		}
	case gatewayv1.PolicyStatus:
		have.Ancestors = mergeEntries(have.Ancestors, all.Policies[key].Ancestors, func(e *gatewayv1.PolicyAncestorStatus) entry {
			return entry{e.ControllerName, &e.AncestorRef, &e.Conditions}
		})
		return have
	}
	return nil
}

func mergeListeners[L gatewayv1.ListenerStatus | gatewayv1.ListenerEntryStatus](have, want []L) (merged []L) {
	conditions := map[gatewayv1.SectionName][]metav1.Condition{}
	for _, l := range have {
		old := gatewayv1.ListenerStatus(l)
		conditions[old.Name] = old.Conditions
	}
	for _, l := range want {
		listener := gatewayv1.ListenerStatus(l)
		listener.Conditions = mergeConditions(conditions[listener.Name], listener.Conditions)
		merged = append(merged, L(listener))
	}
	return merged
}

// entry is what a route's parent and a policy's ancestor have in common.
type entry struct {
	controller gatewayv1.GatewayController
	ref        *gatewayv1.ParentReference
	conditions *[]metav1.Condition
}

// mergeEntries updates Shunt's entries where they stand, so that no two controllers fight over the order.
func mergeEntries[E any](have, want []E, open func(*E) entry) []E {
	if len(have)+len(want) == 0 {
		return have
	}
	merged, missing := make([]E, 0, len(have)), slices.Clone(want)
	for _, e := range have {
		if old := open(&e); old.controller == controller.Name {
			at := slices.IndexFunc(missing, func(e E) bool { return reflect.DeepEqual(open(&e).ref, old.ref) })
			if at < 0 {
				continue
			}
			*old.conditions = mergeConditions(*old.conditions, *open(&missing[at]).conditions)
			missing = slices.Delete(missing, at, at+1)
		}
		merged = append(merged, e)
	}
	for _, e := range missing {
		fresh := open(&e)
		*fresh.conditions = mergeConditions(nil, *fresh.conditions)
		merged = append(merged, e)
	}
	return merged
}

// occasionalConditions are the standard ones that Shunt sets only while they hold.
var occasionalConditions = []string{
	string(gatewayv1.RouteConditionPartiallyInvalid),
	string(gatewayv1.GatewayConditionInsecureFrontendValidationMode),
	string(gatewayv1.ListenerConditionOverlappingTLSConfig),
}

// mergeConditions keeps transition times, and the conditions that others have added.
func mergeConditions(have, want []metav1.Condition) []metav1.Condition {
	merged := slices.DeleteFunc(slices.Clone(have), func(c metav1.Condition) bool {
		ours := strings.HasPrefix(c.Type, controller.AnnotationPrefix) || slices.Contains(occasionalConditions, c.Type)
		return ours && meta.FindStatusCondition(want, c.Type) == nil
	})
	for _, c := range want {
		meta.SetStatusCondition(&merged, c)
	}
	return merged
}
