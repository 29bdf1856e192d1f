package cluster

import (
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/controller"
)

const (
	kindService       = "Service"
	kindEndpointSlice = "EndpointSlice"
	kindSecret        = "Secret"
	kindConfigMap     = "ConfigMap"
)

// kind is a kind of object in the API.
type kind struct {
	schema.GroupVersionKind
	resource string
	// optional kinds have a CRD that may be absent.
	optional bool
	// onDemand kinds are watched by their metadata, and an object is read only while something names it.
	onDemand bool
}

var (
	serviceKind       = coreKind(kindService, "services")
	eventKind         = coreKind("Event", "events")
	podKind           = coreKind("Pod", "pods")
	endpointSliceKind = kind{GroupVersionKind: discoveryv1.SchemeGroupVersion.WithKind(kindEndpointSlice), resource: "endpointslices"}
	leaseKind         = kind{GroupVersionKind: coordinationv1.SchemeGroupVersion.WithKind("Lease"), resource: "leases"}
)

// kinds are those that translation reads.
var kinds = []kind{
	{GroupVersionKind: gatewayKind("GatewayClass"), resource: "gatewayclasses"},
	{GroupVersionKind: gatewayKind("Gateway"), resource: "gateways"},
	{GroupVersionKind: gatewayKind("ListenerSet"), resource: "listenersets", optional: true},
	{GroupVersionKind: gatewayKind("BackendTLSPolicy"), resource: "backendtlspolicies", optional: true},
	{GroupVersionKind: gatewayKind("GRPCRoute"), resource: "grpcroutes", optional: true},
	{GroupVersionKind: gatewayKind("TLSRoute"), resource: "tlsroutes", optional: true},
	{GroupVersionKind: gatewayKind("TCPRoute"), resource: "tcproutes", optional: true},
	{GroupVersionKind: gatewayKind("HTTPRoute"), resource: "httproutes"},
	{GroupVersionKind: gatewayKind("ReferenceGrant"), resource: "referencegrants", optional: true},
	endpointSliceKind,
	serviceKind,
	coreKind("Namespace", "namespaces"),
	{GroupVersionKind: corev1.SchemeGroupVersion.WithKind(kindSecret), resource: "secrets", onDemand: true},
	{GroupVersionKind: corev1.SchemeGroupVersion.WithKind(kindConfigMap), resource: "configmaps", onDemand: true},
}

func kindNamed(name string) kind {
	return kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.Kind == name })]
}

func gatewayKind(name string) schema.GroupVersionKind {
	return schema.GroupVersion(gatewayv1.GroupVersion).WithKind(name)
}

func coreKind(name, resource string) kind {
	return kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind(name), resource: resource}
}

func (k kind) apiPath() string {
	if k.Group == "" {
		return "/api/" + k.Version
	}
	return "/apis/" + k.GroupVersion().String()
}

func (k kind) newObject() object {
	o, err := scheme.New(k.GroupVersionKind)
	if err != nil {
		panic(err)
	}
	return o.(object)
}

// trim drops the bulk of an object's metadata. In a Secret's that can be a copy of its data.
func trim(object metav1.Object) {
	object.SetManagedFields(nil)
	if service, ok := object.(*corev1.Service); ok && isGatewayService(service) {
		return
	}
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, controller.AnnotationPrefix) })
	if len(annotations) == 0 {
		object.SetAnnotations(nil)
	}
}
