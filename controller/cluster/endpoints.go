package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/shunt-gateway/shunt/route"
)

const (
	sliceManager = "shunt-gateway.github.io"
	// The API server's limits for one EndpointSlice.
	sliceEndpoints, slicePorts = 1000, 100
)

func isGatewaySlice(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == sliceManager
}

func (m *mirror) listsAgents(slice *discoveryv1.EndpointSlice) bool {
	return route.Name{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]} == m.agentService
}

// agentEndpoints holds the ready agents of each address family, in order of address.
type agentEndpoints map[discoveryv1.AddressType][]discoveryv1.Endpoint

func (m *mirror) readyAgents(v view) agentEndpoints {
	agents := agentEndpoints{}
	for _, slice := range keptOf[*discoveryv1.EndpointSlice](v, kindEndpointSlice) {
		for _, endpoint := range slice.Endpoints {
			if m.listsAgents(slice) && ptr.Deref(endpoint.Conditions.Ready, true) {
				agents[slice.AddressType] = append(agents[slice.AddressType], endpoint)
			}
		}
	}
	for _, endpoints := range agents {
		slices.SortFunc(endpoints, func(a, b discoveryv1.Endpoint) int { return slices.Compare(a.Addresses, b.Addresses) })
	}
	return agents
}

// awaitsRemoval reports whether a Gateway's Service still sends to the Pod, and another agent is there to end that.
func (m *mirror) awaitsRemoval(v view, pod string) bool {
	isSelf := func(e discoveryv1.Endpoint) bool { return e.TargetRef != nil && e.TargetRef.Name == pod }
	agents := slices.Concat(slices.Collect(maps.Values(m.readyAgents(v)))...)
	if len(slices.DeleteFunc(agents, isSelf)) == 0 {
		return false
	}
	for _, slice := range keptOf[*discoveryv1.EndpointSlice](v, kindEndpointSlice) {
		if isGatewaySlice(slice) && slices.ContainsFunc(slice.Endpoints, isSelf) {
			return true
		}
	}
	return false
}

func (w *writer) sliceWrites(v view, wanted []*corev1.Service) (writes []write) {
	existing := keptOf[*discoveryv1.EndpointSlice](v, kindEndpointSlice)
	agents := w.mirror.readyAgents(v)
	services := keptOf[*corev1.Service](v, kindService)
	for _, desired := range wanted {
		service := services[nameOf(desired)]
		if service == nil {
			continue
		}
		// Not the Service's own ports: whoever may edit it could then reach any port of the agents.
		for _, want := range slicesFor(service, desired.Spec.Ports, agents) {
			name := nameOf(want)
			if have := existing[name]; have == nil || !equality.Semantic.DeepEqual(contentOf(have), contentOf(want)) {
				writes = append(writes, write{keyOf(kindEndpointSlice, name), func(ctx context.Context) error { return w.apply(ctx, endpointSliceKind, want) }})
			}
			delete(existing, name)
		}
	}
	for _, slice := range existing {
		if isGatewaySlice(slice) {
			writes = append(writes, w.deletion(endpointSliceKind, slice))
		}
	}
	return writes
}

func contentOf(slice *discoveryv1.EndpointSlice) []any {
	return []any{slice.Labels[discoveryv1.LabelServiceName], slice.OwnerReferences, slice.Ports, slice.Endpoints}
}

// slicesFor points a Gateway's Service at the agents. It has no selector, since one cannot cross namespaces.
func slicesFor(service *corev1.Service, targets []corev1.ServicePort, agents agentEndpoints) (all []*discoveryv1.EndpointSlice) {
	var ports []discoveryv1.EndpointPort
	for _, port := range targets {
		ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.TargetPort.IntVal})
	}
	for _, family := range service.Spec.IPFamilies {
		count := 0
		for endpoints := range slices.Chunk(agents[discoveryv1.AddressType(family)], sliceEndpoints) {
			for ports := range slices.Chunk(ports, slicePorts) {
				count++
				all = append(all, &discoveryv1.EndpointSlice{
					TypeMeta: metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: kindEndpointSlice},
					ObjectMeta: metav1.ObjectMeta{
						Namespace:       service.Namespace,
						Name:            fmt.Sprintf("%s-%s-%d", service.Name, strings.ToLower(string(family)), count),
						Labels:          map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: sliceManager},
						OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: kindService, Name: service.Name, UID: service.UID, Controller: new(true)}},
					},
					AddressType: discoveryv1.AddressType(family),
					Ports:       ports,
					Endpoints:   slices.Clone(endpoints),
				})
			}
		}
	}
	return all
}
