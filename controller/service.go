package controller

import (
	"cmp"
	"crypto/tls"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/route"
)

// serviceSpec is what is kept of a Service.
type serviceSpec struct {
	ports        []servicePort
	families     []corev1.IPFamily
	externalName bool
	// whole is the object itself, if a Gateway owns it.
	whole *corev1.Service
}

type servicePort struct {
	name, appProtocol string
	protocol          corev1.Protocol
	number            int32
}

func newServiceSpec(object *corev1.Service) *serviceSpec {
	spec := &serviceSpec{families: object.Spec.IPFamilies, externalName: object.Spec.Type == corev1.ServiceTypeExternalName}
	for _, port := range object.Spec.Ports {
		spec.ports = append(spec.ports, servicePort{port.Name, text(port.AppProtocol), cmp.Or(port.Protocol, corev1.ProtocolTCP), port.Port})
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == kindGateway {
		spec.whole = object
	}
	return spec
}

// payload is what a route sends to its backends.
type payload uint8

const (
	httpRequests payload = iota
	grpcCalls
	// decryptedStream comes from a listener that terminates TLS, and may be encrypted again.
	decryptedStream
	opaqueStream
)

// caller is what, besides the Service, decides how it is dialled.
type caller struct {
	payload payload
	client  *pemObject
}

type serviceKey struct {
	ServicePort
	caller
}

// service is a resolved backend reference, shared by the routes that make it.
type service struct {
	// served is nil exactly when there is a problem.
	served   *route.Service
	problem  *Problem
	policies []policyVerdict
	// security is what served.TLS was made from.
	security *security

	// The rest is the Translator's bookkeeping, which Results do not read.
	key      serviceKey
	reads    []topic
	replaced bool
	// users has the routes that use the service, uses of them, and some that have retired since.
	users []*routeState
	uses  int
}

// reuse keeps the addresses of what has not changed, and with them the proxy's pooled connections.
func (s *service) reuse(old *service) {
	if s.served == nil || old.served == nil || s.served.Protocol != old.served.Protocol || !s.security.equal(old.security) {
		return
	}
	s.served.TLS = old.served.TLS
	if slices.Equal(s.served.Endpoints, old.served.Endpoints) {
		s.served = old.served
	}
}

func (t *Translator) newService(key serviceKey) *service {
	r, s := t.reader(), &service{key: key}
	s.served, s.problem = t.resolve(r, key, s)
	if s.reads = r.reads; len(r.wanted) > 0 {
		t.wantedByService[key] = r.wanted
	} else {
		delete(t.wantedByService, key)
	}
	return s
}

func (t *Translator) resolve(r *reader, key serviceKey, s *service) (*route.Service, *Problem) {
	served := &route.Service{Name: key.String()}
	object := get[serviceSpec](r, keyOfService(key.Service))
	port, p := findPort(object, key.ServicePort)
	switch endpoints, given := t.options.Endpoints[key.ServicePort]; {
	case given:
		served.Endpoints = sortEndpoints(slices.Clone(endpoints))
	case object == nil && t.options.AssumeServices:
	case p != nil:
		return nil, p
	default:
		served.Endpoints = r.endpoints(key.Service, port.name, object.families)
	}
	if key.payload == opaqueStream {
		return served, nil
	}
	if s.security, s.policies, p = r.backendSecurity(key.Service, object, port.name); p != nil {
		return nil, p
	}
	var protocols []string
	if key.payload != decryptedStream {
		if served.Protocol, p = httpVersion(key, port.appProtocol, s.security != nil); p != nil {
			return nil, p
		}
		protocols = []string{map[route.AppProtocol]string{route.HTTP1: "http/1.1", route.HTTP2: "h2"}[served.Protocol]}
	}
	if s.security != nil {
		served.TLS = s.security.config()
		served.TLS.NextProtos = protocols
		if key.client != nil {
			served.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return &key.client.certificate, nil
			}
		}
	}
	return served, nil
}

func findPort(object *serviceSpec, wanted ServicePort) (none servicePort, p *Problem) {
	if object == nil {
		return none, problemf(gatewayv1.RouteReasonBackendNotFound, "Service %s does not exist", wanted.Service)
	}
	if object.externalName {
		return none, problemf(gatewayv1.RouteReasonInvalidKind,
			"Service %s is an ExternalName, which could lead to any address; list the addresses in an EndpointSlice", wanted.Service)
	}
	for _, port := range object.ports {
		if port.number != wanted.Port {
			continue
		}
		if port.protocol == corev1.ProtocolTCP {
			return port, nil
		}
		p = problemf(gatewayv1.RouteReasonUnsupportedProtocol, "%s is %s, not TCP", wanted, port.protocol)
	}
	return none, cmp.Or(p, problemf(gatewayv1.RouteReasonBackendNotFound, "Service %s has no port %d", wanted.Service, wanted.Port))
}

func httpVersion(key serviceKey, appProtocol string, secure bool) (route.AppProtocol, *Problem) {
	switch name := strings.ToLower(appProtocol); {
	case name == "kubernetes.io/wss" && !secure:
		return 0, problemf(gatewayv1.RouteReasonUnsupportedProtocol,
			"%s has the appProtocol %s but no BackendTLSPolicy", key, name)
	case key.payload == grpcCalls || slices.Contains([]string{"kubernetes.io/h2c", "h2c", "http2", "grpc"}, name):
		return route.HTTP2, nil
	case strings.HasPrefix(name, "kubernetes.io/") && name != "kubernetes.io/ws" && name != "kubernetes.io/wss":
		return 0, problemf(gatewayv1.RouteReasonUnsupportedProtocol, "%s has the appProtocol %q, which is not supported", key, appProtocol)
	}
	return route.HTTP1, nil
}
