package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/shunt-gateway/shunt/controller"
	"github.com/shunt-gateway/shunt/route"
)

// appliedAnnotation holds a digest of what was last applied to a Service. Others add to a Service, so
// without it a label that the Gateway has dropped could not be told from one of theirs.
const appliedAnnotation = controller.AnnotationPrefix + "applied"

func isGatewayService(service *corev1.Service) bool {
	owner := metav1.GetControllerOfNoCopy(service)
	return service.Labels[controller.ManagedByLabel] == controller.Class && owner != nil && owner.Kind == "Gateway"
}

// keptOf returns the objects of one kind that the mirror has kept whole.
func keptOf[T object](v view, kind string) map[route.Name]T {
	objects := map[route.Name]T{}
	for name, r := range v.records[kind] {
		if object, ok := r.kept.(T); ok {
			objects[name] = object
		}
	}
	return objects
}

func (w *writer) serviceWrites(v view, wanted []*corev1.Service) (writes []write) {
	existing := keptOf[*corev1.Service](v, kindService)
	for _, want := range wanted {
		want.SetGroupVersionKind(serviceKind.GroupVersionKind)
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, appliedAnnotation, digest(want))
		name := nameOf(want)
		if r := v.records[kindService][name]; (r == nil || v.covers(r)) && !satisfies(existing[name], want) {
			writes = append(writes, write{keyOf(kindService, name), func(ctx context.Context) error { return w.applyService(ctx, want) }})
		}
		delete(existing, name)
	}
	for name, service := range existing {
		if v.covers(v.records[kindService][name]) && service.DeletionTimestamp == nil {
			writes = append(writes, w.deletion(serviceKind, service))
		}
	}
	return writes
}

// satisfies reports whether a Service has all that is wanted of it, whatever else it has.
func satisfies(have, want *corev1.Service) bool {
	if have == nil || !equality.Semantic.DeepDerivative(want.Labels, have.Labels) || !equality.Semantic.DeepDerivative(want.Annotations, have.Annotations) {
		return false
	}
	targets := map[int32]int32{}
	for _, port := range have.Spec.Ports {
		targets[port.Port] = port.TargetPort.IntVal
	}
	for _, port := range want.Spec.Ports {
		if targets[port.Port] != port.TargetPort.IntVal {
			return false
		}
	}
	return have.Spec.Type == want.Spec.Type && have.Spec.ExternalTrafficPolicy == want.Spec.ExternalTrafficPolicy &&
		(want.Spec.LoadBalancerIP == "" || have.Spec.LoadBalancerIP == want.Spec.LoadBalancerIP)
}

// applyService tells the Gateway's owner of a refusal, by a quota or a policy, which only logs would show otherwise.
func (w *writer) applyService(ctx context.Context, service *corev1.Service) error {
	owner := service.OwnerReferences[0]
	gateway := corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: service.Namespace, Name: owner.Name, UID: owner.UID}
	err := w.apply(ctx, serviceKind, service)
	if err != nil {
		_ = w.record(ctx, warning(gateway, "ServiceRefused", err.Error())) // the first error is the one to report
	}
	return err
}

// apply sets the fields that the object has, and removes those that an earlier apply had set.
func (w *writer) apply(ctx context.Context, k kind, o object) error {
	return w.client.write(http.MethodPatch, k, nameOf(o), string(types.ApplyPatchType), o).Param("force", "true").Do(ctx).Error()
}

func (w *writer) deletion(k kind, o object) write {
	return write{controller.KeyOf(o), func(ctx context.Context) error {
		options := metav1.NewPreconditionDeleteOptions(string(o.GetUID()))
		return w.client.write(http.MethodDelete, k, nameOf(o), runtime.ContentTypeJSON, options).Do(ctx).Error()
	}}
}

func digest(values ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(values); err != nil {
		panic(err)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
