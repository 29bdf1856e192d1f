package controller

import (
	"fmt"
	"maps"
	"runtime"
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

// drawObject draws from so few names, hostnames and paths that objects keep replacing and contesting each other.
func drawObject(t *rapid.T) metav1.Object {
	pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	gateway := "--- {apiVersion: gateway.networking.k8s.io/v1, kind: "
	switch kind := pick("kind", "HTTPRoute", "HTTPRoute", "HTTPRoute", "GRPCRoute", "GRPCRoute", "Service", "EndpointSlice", "Gateway"); kind {
	case "Gateway":
		return parseObjects(gateway + "Gateway, metadata: {name: gw}, spec: {gatewayClassName: shunt, listeners: [" +
			"{name: a, protocol: HTTP, port: 80}, {name: b, protocol: HTTP, port: 81, hostname: " + pick("hostname", "a.test", "'*.test'") + "}]}}")[0]
	case "Service":
		return parseObjects("apiVersion: v1\nkind: Service\nmetadata: {name: " + pick("name", "v1", "v2") + "}\nspec: {ports: [{port: 80}]}")[0]
	case "EndpointSlice":
		return parseObjects(fmt.Sprintf("apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: one, labels: {kubernetes.io/service-name: %s}}\n"+
			"ports: [{port: 80}]\nendpoints: [{addresses: [%s]}]", pick("service", "v1", "v2"), pick("address", "10.0.0.1", "10.0.0.2")))[0]
	default:
		matches := ""
		if kind == "HTTPRoute" {
			matches = "matches: [{path: {value: " + pick("path", "/", "/a", "/a/b") + "}}], "
		}
		return parseObjects(fmt.Sprintf(gateway+"%s, metadata: {name: %s, creationTimestamp: '%s-01-01T00:00:00Z'}, "+
			"spec: {parentRefs: [%s], hostnames: [%s], rules: [{%sbackendRefs: [{name: %s, port: 80, weight: %s}]}]}}",
			kind, pick("name", "a", "b", "c"), pick("year", "2020", "2020", "2021"),
			pick("parent", "{name: gw}", "{name: gw}", "{name: gw, sectionName: b}", "{name: other}"),
			pick("hostnames", "", "a.test", "a.test", "b.test", "a.test, b.test", "'*.test'"), matches, pick("backend", "v1", "v2"), pick("weight", "1", "2")))[0]
	}
}

// winners shows what the table's index holds, which its lists of routes do not.
func winners(table *route.Table) (texts []string) {
	for _, p := range table.Ports {
		for _, host := range []string{"a.test", "b.test", "c.test", "other"} {
			for _, path := range []string{"/", "/a", "/a/b"} {
				if l := p.Listener(host); l != nil {
					if c := l.Match(&route.Request{Host: host, Path: path}); c != nil {
						texts = append(texts, fmt.Sprint(p.Number, host, path, c.Rule.Route.Kind, c.Rule.Route.Name, c.Match.Path, describeRoute(c.Rule.Route)))
					}
				}
			}
		}
	}
	return texts
}

func TestChangedRoutesEqualFresh(t *testing.T) {
	options := Options{Standalone: true}
	describe := func(r *Result) []string {
		return append(winners(r.Table), r.Table.Version, string(must(yaml.Marshal(describeResult(r)))))
	}
	rapid.Check(t, func(t *rapid.T) {
		gateway := rapid.Custom(drawObject).Filter(func(o metav1.Object) bool { return KeyOf(o).Kind == kindGateway })
		translator, present := NewTranslator(options), map[Key]metav1.Object{}
		last := translator.Translate()
		lastText := describe(last)
		for step := range 25 {
			objects := rapid.SliceOfN(rapid.Custom(drawObject), 1, 3).Draw(t, "objects")
			if step == 0 {
				objects = append(objects, gateway.Example(1))
			}
			for _, object := range objects {
				if key := KeyOf(object); key.Kind != kindGateway && rapid.IntRange(0, 4).Draw(t, "delete") == 4 {
					translator.Delete(key)
					delete(present, key)
				} else {
					translator.Set(object)
					present[key] = object
				}
			}
			result, fresh := translator.Translate(), loaded(options, slices.Collect(maps.Values(present)))
			text := describe(result)
			if diff := cmp.Diff(describe(fresh.Translate()), text); diff != "" {
				t.Fatalf("(-fresh +incremental)\n%s", diff)
			}
			if len(translator.services) != len(fresh.services) || len(translator.attached.byListener) != len(fresh.attached.byListener) {
				t.Fatal("a service or a listener has outlived its last route")
			}
			if !slices.Equal(describe(last), lastText) {
				t.Fatal("an earlier result has changed")
			}
			last, lastText = result, text
		}
	})
}

// fleet is the canary scenario and many more routes, each with its own Service.
type fleet struct {
	testing.TB
	base, objects []metav1.Object
	ownHostnames  bool
}

func newFleet(t testing.TB, routes int, ownHostnames bool) *fleet {
	f := &fleet{TB: t, ownHostnames: ownHostnames}
	_, f.base = scenario("canary")
	for i := range routes {
		name := fmt.Sprint("app-", i)
		f.objects = append(f.objects, edit(t, f.base, "v1", func(s *corev1.Service) { s.Name = name }), f.slice(name, 1), f.route(name, 1))
	}
	f.objects = append(f.objects, f.base...)
	return f
}

func (f *fleet) load() *Translator {
	translator := loaded(Options{Standalone: true}, f.objects)
	translator.Translate()
	return translator
}

func (f *fleet) slice(name string, port int32) metav1.Object {
	return edit(f, f.base, "v1", func(s *discoveryv1.EndpointSlice) {
		s.Name, s.Labels[discoveryv1.LabelServiceName], s.Ports[0].Port = name, name, &port
	})
}

func (f *fleet) route(name string, weight int32) metav1.Object {
	return edit(f, f.base, "app", func(r *gatewayv1.HTTPRoute) {
		r.Name, r.Spec.Rules = name, r.Spec.Rules[1:2]
		r.Spec.Rules[0].BackendRefs[0].Name, r.Spec.Rules[0].BackendRefs[0].Weight = gatewayv1.ObjectName(name), &weight
		r.Spec.Rules[0].Matches = []gatewayv1.HTTPRouteMatch{{Path: &gatewayv1.HTTPPathMatch{Value: new("/" + name)}}}
		if f.ownHostnames {
			r.Spec.Hostnames = []gatewayv1.Hostname{gatewayv1.Hostname(name + ".example.com")}
		}
	})
}

// changes returns functions that each make one change and translate it.
func (f *fleet) changes(translator *Translator) map[string]func() {
	var odd int32
	step := func(change func()) func() {
		return func() {
			odd ^= 1
			change()
			translator.Translate()
		}
	}
	return map[string]func(){
		"weight":   step(func() { translator.Set(f.route("app-7", 2+odd)) }),
		"endpoint": step(func() { translator.Set(f.slice("app-7", 2+odd)) }),
		"presence": step(func() {
			if added := f.route("new", 1); !translator.Delete(KeyOf(added)) {
				translator.Set(added)
			}
		}),
	}
}

func TestAChangeAllocatesNothingForOtherRoutes(t *testing.T) {
	const routes = 2000
	for _, ownHostnames := range []bool{true, false} {
		f := newFleet(t, routes, ownHostnames)
		for name, change := range f.changes(f.load()) {
			if allocations := testing.AllocsPerRun(4, change); allocations > routes/8 {
				t.Errorf("%s, ownHostnames=%t: %.0f allocations among %d routes", name, ownHostnames, allocations, routes)
			}
		}
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkTranslate(b *testing.B) {
	for _, n := range []int{5_000, 50_000} {
		for _, ownHostnames := range []bool{true, false} {
			b.Run(fmt.Sprintf("routes=%d/ownHostnames=%t", n, ownHostnames), func(b *testing.B) {
				f := newFleet(b, n, ownHostnames)
				before := liveHeap()
				translator := f.load()
				kept := liveHeap() - before
				b.Run("everything", func(b *testing.B) {
					for b.Loop() {
						f.load()
					}
					b.ReportMetric(kept/float64(n), "kept-B/route")
				})
				changes := f.changes(translator)
				for _, name := range slices.Sorted(maps.Keys(changes)) {
					b.Run(name, func(b *testing.B) {
						for b.Loop() {
							changes[name]()
						}
					})
				}
			})
		}
	}
}
