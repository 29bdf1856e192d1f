package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/controller"
	"github.com/shunt-gateway/shunt/route"
)

// emptyMirror has listed every kind and found nothing.
func emptyMirror() *mirror {
	m := newMirror(route.Name{Namespace: "system", Name: "shunt"})
	for _, k := range kinds {
		relist(m, k.Kind)
	}
	return m
}

func relist(m *mirror, name string, objects ...any) {
	_ = kindStore{m, kindNamed(name)}.Replace(objects, "")
}

func named(name, version string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "default", Name: name, ResourceVersion: version}
}

// addGateway lists one Gateway, whose listener names the Secret "site".
func addGateway(m *mirror) {
	relist(m, "GatewayClass", &gatewayv1.GatewayClass{ObjectMeta: metav1.ObjectMeta{Name: "shunt"}, Spec: gatewayv1.GatewayClassSpec{ControllerName: controller.Name}})
	relist(m, "Gateway", &gatewayv1.Gateway{ObjectMeta: named("web", "1"), Spec: gatewayv1.GatewaySpec{
		GatewayClassName: "shunt",
		Listeners: []gatewayv1.Listener{{
			Name: "https", Port: 443, Protocol: gatewayv1.HTTPSProtocolType,
			TLS: &gatewayv1.ListenerTLSConfig{CertificateRefs: []gatewayv1.SecretObjectReference{{Name: "site"}}},
		}},
	}})
}

// secretReader notes what is read from it.
type secretReader struct {
	mu   sync.Mutex
	read []string
	err  error
}

func (r *secretReader) get(_ context.Context, _ kind, key route.Name, object object) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.read = append(r.read, key.Name)
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return r.err
}

func TestSecretsAreReadOnlyWhenNamedAndChanged(t *testing.T) {
	m := emptyMirror()
	listSecrets := func(site, other string) {
		relist(m, kindSecret, &metav1.PartialObjectMetadata{ObjectMeta: named("site", site)}, &metav1.PartialObjectMetadata{ObjectMeta: named("other", other)})
	}
	for _, step := range []struct {
		name   string
		change func()
		err    error
		read   []string
	}{
		{"nothing names one", func() { listSecrets("1", "1") }, nil, nil},
		{"a Gateway names one", func() { addGateway(m) }, nil, []string{"site"}},
		{"another changes", func() { listSecrets("1", "2") }, nil, nil},
		{"it changes, and the read fails", func() { listSecrets("2", "2") }, errors.New("refused"), []string{"site"}},
		{"the next try", func() {}, nil, []string{"site"}},
		{"it is deleted", func() { relist(m, kindSecret) }, nil, nil},
		{"it returns", func() { listSecrets("3", "2") }, nil, []string{"site"}},
		{"it changes after the Gateway has gone", func() { relist(m, "Gateway"); listSecrets("4", "2") }, nil, nil},
	} {
		step.change()
		reader := &secretReader{err: step.err}
		if next, err := m.translate(t.Context(), reader); !errors.Is(err, step.err) || next.Table == nil || !slices.Equal(reader.read, step.read) {
			t.Errorf("%s: read %v with error %v, want %v", step.name, reader.read, err, step.read)
		}
	}
}

func TestNoStatusIsWrittenFromAnOlderTranslation(t *testing.T) {
	m := emptyMirror()
	addGateway(m)
	translate := func() {
		next, _ := m.translate(t.Context(), &secretReader{})
		m.publish(next)
	}
	writesGateway := func() bool {
		return slices.ContainsFunc(newWriter(client{}, m, nil).statusWrites(m.view()), func(w write) bool { return w.key.Kind == "Gateway" })
	}
	translate()
	relist(m, "Gateway", &gatewayv1.Gateway{ObjectMeta: named("web", "2"), Spec: gatewayv1.GatewaySpec{GatewayClassName: "shunt"}})
	if writesGateway() {
		t.Error("the changed Gateway would get its predecessor's status")
	}
	if translate(); !writesGateway() {
		t.Error("the changed Gateway gets no status")
	}
}

func TestARoutesStatusIsComparedAgainWhenEitherSideChanges(t *testing.T) {
	m := emptyMirror()
	addGateway(m)
	w := newWriter(client{}, m, nil)
	app := &gatewayv1.HTTPRoute{ObjectMeta: named("app", "1")}
	app.Spec.ParentRefs = []gatewayv1.ParentReference{{Name: "web"}}
	list := func() { relist(m, "HTTPRoute", &runtime.Unknown{Raw: encode(app)}) }
	written := func() {
		for _, verdict := range m.view().Verdicts() {
			app.Status.RouteStatus = mergeRouteStatus(app.Status.RouteStatus, verdict.Status())
		}
		list()
	}
	for _, step := range []struct {
		name   string
		change func()
		writes int
	}{
		{"it is new", list, 1},
		{"the write has not come back", func() {}, 1},
		{"it has", written, 0},
		{"nothing happens", func() {}, 0},
		{"someone clears it", func() { app.Status.Parents = nil; list() }, 1},
		{"it is written again", written, 0},
		{"the Gateway goes", func() { relist(m, "Gateway") }, 1},
	} {
		step.change()
		next, _ := m.translate(t.Context(), &secretReader{})
		m.publish(next)
		if got := len(w.routeStatusWrites(m.view())); got != step.writes {
			t.Errorf("%s: %d writes, want %d", step.name, got, step.writes)
		}
	}
}

func endpointSlice(name string, labels map[string]string, ready bool, pods ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: name, Labels: labels}}
	for _, pod := range pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			TargetRef: &corev1.ObjectReference{Name: pod}, Conditions: discoveryv1.EndpointConditions{Ready: &ready},
		})
	}
	return slice
}

func TestAStoppingAgentWaitsOnlyWhileAnotherCanRemoveIt(t *testing.T) {
	for _, c := range []struct {
		otherIsReady bool
		listed       []string
		wait         bool
	}{
		{true, []string{"self", "other"}, true},
		{true, []string{"other"}, false},
		{false, []string{"self", "other"}, false},
	} {
		m, agents := emptyMirror(), map[string]string{discoveryv1.LabelServiceName: "shunt"}
		relist(m, kindEndpointSlice,
			endpointSlice("a", agents, true, "self"),
			endpointSlice("b", agents, c.otherIsReady, "other"),
			endpointSlice("c", map[string]string{discoveryv1.LabelManagedBy: sliceManager}, true, c.listed...))
		if got := m.awaitsRemoval(m.view(), "self"); got != c.wait {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestSlicesCoverEveryAgentAndPortWithinTheLimits(t *testing.T) {
	service := &corev1.Service{Spec: corev1.ServiceSpec{IPFamilies: []corev1.IPFamily{corev1.IPv6Protocol}}}
	for port := range int32(slicePorts + 1) {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint(port)})
	}
	agents := agentEndpoints{"IPv4": make([]discoveryv1.Endpoint, 1), "IPv6": make([]discoveryv1.Endpoint, sliceEndpoints+1)}
	pairs := map[string]int{}
	for _, slice := range slicesFor(service, service.Spec.Ports, agents) {
		if pairs[slice.Name] = len(slice.Ports) * len(slice.Endpoints); slice.AddressType != "IPv6" || len(slice.Ports) > slicePorts || len(slice.Endpoints) > sliceEndpoints {
			t.Errorf("%s is %s with %d ports and %d endpoints", slice.Name, slice.AddressType, len(slice.Ports), len(slice.Endpoints))
		}
	}
	total := 0
	for _, n := range pairs {
		total += n
	}
	if want := (slicePorts + 1) * (sliceEndpoints + 1); total != want {
		t.Errorf("the slices hold %d pairs of port and agent, want %d", total, want)
	}
}
