package controller

import (
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/shunt-gateway/shunt/route"
)

// The scenarios reuse names, so objects from one replace, break and mend those of another.
func TestIncrementalEqualsFresh(t *testing.T) {
	var scenarios [][]metav1.Object
	for _, name := range scenarioNames() {
		_, objects := scenario(name)
		scenarios = append(scenarios, objects)
	}
	_, classes := scenario("cluster-services")
	describe := func(r *Result) string { return r.Table.Version + string(must(yaml.Marshal(describeResult(r)))) }
	rapid.Check(t, func(t *rapid.T) {
		options := Options{Standalone: rapid.Bool().Draw(t, "standalone")}
		first := append(slices.Clone(rapid.SampledFrom(scenarios).Draw(t, "first")), classes[0])
		pool := slices.Concat(first, rapid.SampledFrom(scenarios).Draw(t, "second"))
		translator, present := loaded(options, first), map[Key]metav1.Object{}
		for _, object := range first {
			present[KeyOf(object)] = object
		}
		last := translator.Translate()
		lastText := describe(last)
		for range 8 {
			for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(pool)-1), 1, 4).Draw(t, "objects") {
				if key := KeyOf(pool[i]); present[key] == pool[i] {
					translator.Delete(key)
					delete(present, key)
				} else {
					translator.Set(pool[i])
					present[key] = pool[i]
				}
			}
			result := translator.Translate()
			text := describe(result)
			if diff := cmp.Diff(describe(loaded(options, slices.Collect(maps.Values(present))).Translate()), text); diff != "" {
				t.Fatalf("(-fresh +incremental)\n%s", diff)
			}
			if describe(last) != lastText {
				t.Fatal("an earlier result has changed")
			}
			last, lastText = result, text
		}
	})
}

func routeNamed(t *testing.T, table *route.Table, name string) *route.Route {
	t.Helper()
	for _, p := range table.Ports {
		for _, l := range p.Listeners {
			for _, a := range l.Routes {
				if a.Route.Name.Name == name {
					return a.Route
				}
			}
		}
	}
	t.Fatalf("route %s is not served", name)
	return nil
}

func firstService(r *route.Route) *route.Service { return r.Rules[0].Backends[0].Service }

func TestUnchangedPartsKeepTheirAddresses(t *testing.T) {
	options, objects := scenario("streams")
	translator := loaded(options, objects)
	table := translator.Translate().Table
	end := routeNamed(t, table, "end")

	if translator.Set(edit(t, objects, "gw", func(g *gatewayv1.Gateway) { g.ResourceVersion, g.Status.AttachedListenerSets = "2", new(int32(1)) })) {
		t.Error("a status counted as a change")
	}
	translator.Set(edit(t, objects, "v1", func(s *corev1.Service) { s.Name = "unused" }))
	translator.Set(edit(t, objects, "v1", func(s *corev1.Service) { s.Spec.Selector = map[string]string{"app": "v1"} }))
	if translator.Translate().Table != table {
		t.Error("changes that alter nothing made a new table")
	}

	translator.Set(edit(t, objects, "gw", func(g *gatewayv1.Gateway) { g.Spec.Listeners[2].Port++ }))
	translator.Set(edit(t, objects, "pass", func(r *gatewayv1.TLSRoute) { r.Spec.Hostnames[0] = "b.example.com" }))
	if routeNamed(t, translator.Translate().Table, "end") != end {
		t.Error("changes to the Gateway and to another route rebuilt a route")
	}

	translator.Set(edit(t, objects, "v1", func(s *discoveryv1.EndpointSlice) { s.Endpoints[0].Addresses[0] = "10.0.0.7" }))
	moved := firstService(routeNamed(t, translator.Translate().Table, "end"))
	if moved.Endpoints[0].String() != "10.0.0.7:8080" || moved.TLS != firstService(end).TLS {
		t.Errorf("after an endpoint moved: endpoints %v, same TLS settings %t", moved.Endpoints, moved.TLS == firstService(end).TLS)
	}

	otherCA, _ := selfSigned()
	translator.Set(edit(t, objects, "ca", func(c *corev1.ConfigMap) { c.Data[caKey] = string(otherCA) }))
	if firstService(routeNamed(t, translator.Translate().Table, "end")).TLS == moved.TLS {
		t.Error("a new CA left the old TLS settings")
	}
}

func TestVersionFollowsOnlyGatewayAPIObjects(t *testing.T) {
	options, objects := scenario("backend-tls")
	version := func(objects []metav1.Object) string { return loaded(options, objects).Translate().Table.Version }
	whole := version(objects)
	withoutCore := slices.DeleteFunc(slices.Clone(objects), func(o metav1.Object) bool {
		return slices.Contains([]string{kindService, kindSecret, kindConfigMap}, KeyOf(o).Kind)
	})
	if got := version(withoutCore); got != whole {
		t.Errorf("version without Services and Secrets = %s, want %s", got, whole)
	}
	reweighted := edit(t, objects, "app", func(r *gatewayv1.HTTPRoute) { r.Spec.Rules[0].BackendRefs[0].Weight = new(int32(2)) })
	if version(append(objects, reweighted)) == whole {
		t.Error("a new weight left the version as it was")
	}
}

func TestEditedServiceCannotTakeAnotherGatewaysPort(t *testing.T) {
	options, objects := scenario("cluster-services")
	translator := loaded(options, objects)
	translator.Translate()
	translator.Set(edit(t, objects, "gw-shunt", func(s *corev1.Service) { s.Spec.Ports[0].TargetPort.IntVal = 20003 }))
	result := translator.Translate()
	var holders []string
	for _, p := range result.Table.Ports {
		if p.Bind.Port() == 20003 {
			holders = append(holders, p.Gateway.Name)
		}
	}
	if !slices.Equal(holders, []string{"inside"}) {
		t.Errorf("target port 20003 serves %v, want only inside", holders)
	}
	seen := map[int32]bool{}
	for _, service := range result.Services() {
		for _, port := range service.Spec.Ports {
			if seen[port.TargetPort.IntVal] {
				t.Errorf("target port %d is given twice", port.TargetPort.IntVal)
			}
			seen[port.TargetPort.IntVal] = true
		}
	}
}

func TestBackendVerification(t *testing.T) {
	stranger, _ := selfSigned()
	dns := func(name gatewayv1.Hostname) gatewayv1.SubjectAltName {
		return gatewayv1.SubjectAltName{Type: gatewayv1.HostnameSubjectAltNameType, Hostname: name}
	}
	uri := func(name gatewayv1.AbsoluteURI) gatewayv1.SubjectAltName {
		return gatewayv1.SubjectAltName{Type: gatewayv1.URISubjectAltNameType, URI: name}
	}
	type names = []gatewayv1.SubjectAltName
	for name, c := range map[string]struct {
		hostname gatewayv1.PreciseHostname
		names    names
		ca       []byte
		trusted  bool
	}{
		"hostname":             {"backend.example.com", nil, testCertificate, true},
		"other hostname":       {"other.example.com", nil, testCertificate, false},
		"other CA":             {"backend.example.com", nil, stranger, false},
		"DNS name":             {"sni.example.com", names{dns("no.example.com"), dns("backend.example.com")}, testCertificate, true},
		"wildcard":             {"sni.example.com", names{dns("*.example.com")}, testCertificate, true},
		"URI":                  {"sni.example.com", names{uri("spiffe://example.com/backend")}, testCertificate, true},
		"names beat hostname":  {"backend.example.com", names{uri("spiffe://example.com/other"), dns("*.example.org")}, testCertificate, false},
		"name from another CA": {"sni.example.com", names{dns("backend.example.com")}, stranger, false},
	} {
		t.Run(name, func(t *testing.T) {
			options, objects := scenario("streams")
			objects = append(objects,
				edit(t, objects, "ca", func(m *corev1.ConfigMap) { m.Data[caKey] = string(c.ca) }),
				edit(t, objects, "whole", func(p *gatewayv1.BackendTLSPolicy) {
					p.Spec.Validation.Hostname, p.Spec.Validation.SubjectAltNames = c.hostname, c.names
				}))
			config := firstService(routeNamed(t, loaded(options, objects).Translate().Table, "end")).TLS
			if err := handshake(config); (err == nil) != c.trusted {
				t.Errorf("handshake error = %v, want trusted = %t", err, c.trusted)
			}
		})
	}
}

func handshake(client *tls.Config) error {
	server := &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(testCertificate, testKey))}}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = tls.Server(conn, server).Handshake()
			conn.Close()
		}
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		conn.Close()
	}
	return err
}

func TestInspectAssumesWhatIsLeftOut(t *testing.T) {
	_, objects := scenario("streams")
	objects = slices.DeleteFunc(objects, func(o metav1.Object) bool {
		return slices.Contains([]string{kindService, kindSecret, kindConfigMap}, KeyOf(o).Kind)
	})
	result := loaded(Options{Standalone: true, Inspect: true, AssumeServices: true}, objects).Translate()
	if problems := result.Problems(); len(problems) > 0 || firstService(routeNamed(t, result.Table, "end")) == nil {
		t.Errorf("problems = %v, want none and a route with its backend", problems)
	}
}
