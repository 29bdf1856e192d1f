package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"unique"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/controller"
)

// packedStatus is a route's status in a tenth of the memory: most differ only in their transition times.
type packedStatus struct {
	// timeless is the status as JSON.
	timeless unique.Handle[string]
	times    []int64
}

func transitionTimes(status *gatewayv1.RouteStatus) iter.Seq2[int, *metav1.Time] {
	return func(yield func(int, *metav1.Time) bool) {
		n := 0
		for _, parent := range status.Parents {
			for i := range parent.Conditions {
				if !yield(n, &parent.Conditions[i].LastTransitionTime) {
					return
				}
				n++
			}
		}
	}
}

// pack takes the times out of its argument.
func pack(status *gatewayv1.RouteStatus) (packed packedStatus) {
	for _, at := range transitionTimes(status) {
		packed.times, *at = append(packed.times, at.Unix()), metav1.Time{}
	}
	packed.timeless = unique.Make(string(encode(status)))
	return packed
}

func (p packedStatus) unpack() (status gatewayv1.RouteStatus) {
	if err := json.Unmarshal([]byte(p.timeless.Value()), &status); err != nil {
		panic(fmt.Errorf("decode a packed status: %w", err))
	}
	for i, at := range transitionTimes(&status) {
		*at = metav1.Unix(p.times[i], 0)
	}
	return status
}

// routeStatusWrites compares only the routes whose record or verdict has changed since it found them to
// agree. It stops once it has more than a pass will send.
func (w *writer) routeStatusWrites(v view) (writes []write) {
	agreed := make(map[*record]controller.Verdict, len(w.agreed))
	for key, verdict := range v.Verdicts() {
		r := v.records[key.Kind][nameIn(key)]
		if r == nil || !v.covers(r) {
			continue
		}
		if w.agreed[r] != verdict {
			if len(writes) > batchSize || !w.paused[key].IsZero() {
				continue
			}
			have := r.kept.(packedStatus).unpack()
			if status := mergeRouteStatus(have, verdict.Status()); !equality.Semantic.DeepEqual(status, have) {
				writes = append(writes, write{key, func(ctx context.Context) error { return w.replaceStatus(ctx, key, r.version, status) }})
				continue
			}
		}
		agreed[r] = verdict
	}
	w.agreed = agreed
	return writes
}

func mergeRouteStatus(have, want gatewayv1.RouteStatus) gatewayv1.RouteStatus {
	have.Parents = mergeEntries(have.Parents, want.Parents, func(e *gatewayv1.RouteParentStatus) entry {
		return entry{e.ControllerName, &e.ParentRef, &e.Conditions}
	})
	return have
}
