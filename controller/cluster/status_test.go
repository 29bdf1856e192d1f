package cluster

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/controller"
)

var longAgo = metav1.NewTime(time.Unix(1e9, 0))

func condition(kind string, status metav1.ConditionStatus, since metav1.Time) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, LastTransitionTime: since}
}

func parent(name gatewayv1.ObjectName, by gatewayv1.GatewayController, conditions ...metav1.Condition) gatewayv1.RouteParentStatus {
	return gatewayv1.RouteParentStatus{ParentRef: gatewayv1.ParentReference{Name: name}, ControllerName: by, Conditions: conditions}
}

func mergeRoute(have, want []gatewayv1.RouteParentStatus) gatewayv1.RouteStatus {
	return mergeRouteStatus(gatewayv1.RouteStatus{Parents: have}, gatewayv1.RouteStatus{Parents: want})
}

func TestMergeTouchesOnlyWhatIsShuntsAndHasChanged(t *testing.T) {
	accepted, theirs := condition("Accepted", "True", longAgo), condition("example.com/Limited", "True", longAgo)
	have := []gatewayv1.RouteParentStatus{
		parent("dropped", controller.Name, accepted),
		parent("kept", controller.Name, accepted, theirs, condition("ResolvedRefs", "True", longAgo),
			condition("PartiallyInvalid", "True", longAgo), condition(controller.AnnotationPrefix+"ValidAnnotations", "False", longAgo)),
		parent("kept", "example.com/other", condition("Accepted", "False", longAgo)),
	}
	before := (&gatewayv1.RouteStatus{Parents: have}).DeepCopy()
	got := mergeRoute(have, []gatewayv1.RouteParentStatus{
		parent("added", controller.Name, condition("Accepted", "True", metav1.Time{})),
		parent("kept", controller.Name, condition("Accepted", "True", metav1.Time{}), condition("ResolvedRefs", "False", metav1.Time{})),
	})

	now := metav1.Now()
	want := []gatewayv1.RouteParentStatus{
		parent("kept", controller.Name, accepted, theirs, condition("ResolvedRefs", "False", now)),
		have[2],
		parent("added", controller.Name, condition("Accepted", "True", now)),
	}
	sameDay := cmp.Comparer(func(a, b metav1.Time) bool { return a.Sub(b.Time).Abs() < 24*time.Hour })
	if diff := cmp.Diff(want, got.Parents, sameDay); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(before.Parents, have); diff != "" {
		t.Errorf("the mirror's copy was modified: %s", diff)
	}
}

func TestPackingLosesNothing(t *testing.T) {
	later := metav1.NewTime(longAgo.Add(time.Hour))
	for _, status := range []gatewayv1.RouteStatus{{}, {Parents: []gatewayv1.RouteParentStatus{
		parent("a", controller.Name, condition("Accepted", "True", longAgo), condition("ResolvedRefs", "False", later)),
		parent("b", "example.com/other", condition("Accepted", "False", metav1.Time{})),
	}}} {
		if diff := cmp.Diff(status, pack(status.DeepCopy()).unpack()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestRemovingTheLastParentLeavesAList(t *testing.T) {
	text, err := json.Marshal(mergeRoute([]gatewayv1.RouteParentStatus{parent("gone", controller.Name)}, nil))
	if string(text) != `{"parents":[]}` {
		t.Errorf("the CRDs require the field, and got %s, %v", text, err)
	}
}
