package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/shunt-gateway/shunt/controller"
	"github.com/shunt-gateway/shunt/route"
)

const gatewayYAML = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: gw
spec:
  gatewayClassName: shunt
  listeners:
  - {name: http, protocol: HTTP, port: 8080}
`

const routeYAML = `apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: app
spec:
  parentRefs:
  - name: gw
  rules:
  - matches:
    - path:
        type: PathPrefix
        value: /api
    backendRefs:
    - name: v1
      port: 80
      weight: 90
    - name: v2
      port: 80
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(path, text string) { must(0, os.WriteFile(path, []byte(text), 0o600)) }

func routeWith(old, replacement string) string {
	return strings.Replace(routeYAML, old, replacement, 1)
}

// sourceOf makes a folder the working directory, with a Gateway in it and routes in app.yaml.
func sourceOf(t *testing.T, routes string) *Source {
	t.Chdir(t.TempDir())
	write("gateway.yaml", gatewayYAML)
	write("app.yaml", routes)
	return &Source{Paths: []string{"."}, Backends: []Backend{must(ParseBackend("v1:80=127.0.0.1:1")), must(ParseBackend("v2:80=127.0.0.1:2"))}}
}

func firstRule(table *route.Table) *route.Rule {
	return table.Ports[0].Listeners[0].Routes[0].Route.Rules[0]
}

func split90(t *testing.T, result *controller.Result, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	rule := firstRule(result.Table)
	got := fmt.Sprint(rule.Route.Name, " ", rule.Matches[0].Path)
	for _, b := range rule.Backends {
		got += fmt.Sprint(" ", b.Weight, b.Service.Endpoints)
	}
	if want := "default/app /api 90 [127.0.0.1:1] 1 [127.0.0.1:2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFormsOfOneRoute(t *testing.T) {
	asJSON := string(must(yaml.YAMLToJSON([]byte(routeYAML))))
	for name, text := range map[string]string{
		"plain":             routeYAML,
		"JSON":              strings.ReplaceAll(asJSON, ",", ",\n\t"),
		"JSON array":        "[" + asJSON + "]",
		"CRLF":              strings.ReplaceAll("---\n"+routeYAML+"---\n", "\n", "\r\n"),
		"CR":                strings.ReplaceAll("---\n---\n"+routeYAML, "\n", "\r"),
		"BOM":               "\ufeff" + routeYAML,
		"UTF-16":            must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(routeYAML)),
		"empty documents":   "---\n# nothing\n--- # the route\n" + routeYAML + "...\n---\n\n---",
		"directive":         "%YAML 1.1\n---\n" + routeYAML,
		"older version":     routeWith("/v1", "/v1beta1"),
		"null is a default": routeYAML + "      weight:\n",
		"whole float":       routeWith("90", "90.0"),
		"merge":             strings.Replace(routeWith("- name: v1", "- &first\n      name: v1"), "v2\n      port: 80", "v2\n      <<: *first\n      weight: 1", 1),
		"kubectl list": "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: \"\"}\nitems:\n- " + strings.ReplaceAll(
			routeWith("name: app", "name: app\n  creationTimestamp: 2026-01-01T00:00:00Z\n  generation: 4\n  uid: a-b")+"status: {parents: [], newer: true}", "\n", "\n  "),
		"typed list": `{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRouteList", "items": [{` + asJSON[strings.Index(asJSON, `"metadata"`):] + "]}",
		"other kinds": routeYAML + "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, any: thing}\n" +
			"---\n{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: gw}}\n",
	} {
		t.Run(name, func(t *testing.T) {
			result, err := sourceOf(t, text).Load()
			split90(t, result, err)
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const app = "HTTPRoute default/app: "
	const slice = "apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: a, labels: {kubernetes.io/service-name: a}}\n"
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"syntax":          {"---\n---\n" + routeWith("name: app", "name: a: b"), "app.yaml:6: invalid YAML: mapping values"},
		"indentation":     {routeWith("    - name: v2", "   - name: v2"), "app.yaml:17: invalid YAML"},
		"open quote":      {"---\n---\n" + routeWith("/api", `"/api`), "from line 14"},
		"unknown field":   {"# a\n---\n" + routeWith("weight", "wieght"), "app.yaml:18: " + app + "spec.rules[0].backendRefs[0].wieght: unknown field"},
		"wrong case":      {routeWith("weight", "Weight"), "app.yaml:16: " + app + "spec.rules[0].backendRefs[0].Weight: unknown field"},
		"negative weight": {routeWith("90", "-1"), "app.yaml:16: " + app + "spec.rules[0].backendRefs[0].weight: Invalid value: -1: should be greater than or equal to 0"},
		"percentage":      {routeWith("90", "90%"), "app.yaml:16: " + app + "spec.rules[0].backendRefs[0].weight: Invalid value"},
		"unquoted":        {routeWith("- path:", "- headers: [{name: a, value: true}]\n      path:"), "put the value in quotes"},
		"regexp":          {routeWith("PathPrefix\n        value: /api", "RegularExpression\n        value: /a("), "app.yaml:12: " + app + `spec.rules[0].matches[0].path.value: "/a(" is not an RE2`},
		"CEL":             {routeWith("      port: 80\n", ""), "app.yaml:14: " + app + "spec.rules[0].backendRefs[0]: Invalid value: Must have port for Service reference"},
		"costly regexp":   {routeWith("PathPrefix\n        value: /api", "RegularExpression\n        value: /"+strings.Repeat("a{999}", 60)), "regular expressions are too large"},
		"repeated key":    {routeWith("weight: 90", "weight: 90\n      weight: 9"), "app.yaml:17: " + app + `the key "weight" appears twice`},
		"defined twice":   {routeYAML + "---\n" + routeYAML, "app.yaml:20: " + app + "already defined at app.yaml:1"},
		"annotation":      {routeWith("name: app", "name: app\n  annotations:\n    shunt-gateway.github.io/cohort: uid"), "app.yaml:6: " + app + "metadata.annotations[shunt-gateway.github.io/cohort]"},
		"no name":         {routeWith("name: app", "labels: {}"), "metadata.name: Required value"},
		"no kind":         {routeWith("kind: HTTPRoute\n", ""), "app.yaml:1: not a Kubernetes object"},
		"mistyped kind":   {routeWith("HTTPRoute", "HttpRoute"), `app.yaml:1: kind: the Gateway API has no kind "HttpRoute"`},
		"no group":        {routeWith("gateway.networking.k8s.io/", ""), "app.yaml:1: " + app + "apiVersion: Unsupported value"},
		"unknown version": {routeWith("/v1", "/v9"), "app.yaml:1: " + app + "apiVersion: Unsupported value"},
		"template":        {routeWith("90", "{{ .Values.weight }}"), "app.yaml:16: " + app + "a key must be a string"},
		"escape sequence": {routeWith("weight", `"\e[2J"`), `\x1b[2J`},
		"address":         {slice + "endpoints:\n- addresses: [db.example.com]\n", "app.yaml:5: EndpointSlice default/a: endpoints[0].addresses[0]"},
		"port":            {slice + "ports:\n- port: 70000\n", "app.yaml:5: EndpointSlice default/a: ports[0].port"},
		"mistyped port":   {slice + "ports:\n- port: http\n", "app.yaml:4: EndpointSlice default/a: ports.port: must be of type int32"},
		"nested aliases":  {bomb, "aliases expand the document too much"},
		"long aliases":    {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", "aliases expand the document too much"},
		"cyclic alias":    {"a: &a [*a]", "aliases expand the document too much"},
		"deep":            {strings.Repeat("[", 100_000), "exceeded max depth"},
		"dense":           {"[" + strings.Repeat("1,", maxDocumentEntries) + "]", "more than 600000 entries"},
		"dense together":  {strings.Repeat("---\n["+strings.Repeat("1,", 250_000)+"]\n", 11), "more than 5000000 entries"},
		"wide":            {routeYAML + "  hostnames: [" + strings.Repeat("a,", maxFields) + "]", "more than 50000 fields"},
		"many documents":  {strings.Repeat("---\n", maxDocuments+1), "more than 250000 documents"},
		"many mistakes":   {strings.Repeat("---\na\n", 1000), "further errors are not shown"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := sourceOf(t, c.text).Load(); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got  %.500v\nwant %s", err, c.want)
			}
		})
	}
}

func TestHugeFileIsRefusedUnread(t *testing.T) {
	s := sourceOf(t, "")
	must(0, os.Truncate("app.yaml", 1<<40))
	if _, err := s.Load(); err == nil || !strings.Contains(err.Error(), "app.yaml: the manifests are larger than") {
		t.Errorf("error = %v", err)
	}
}

func TestNoGateway(t *testing.T) {
	s := sourceOf(t, routeYAML)
	write("gateway.yaml", strings.Replace(gatewayYAML, "shunt", "other", 1))
	if _, err := s.Load(); !errors.Is(err, ErrNoGateway) {
		t.Errorf("error = %v, want ErrNoGateway", err)
	}
}

func TestFolderReadsOnlyManifests(t *testing.T) {
	s := sourceOf(t, routeYAML)
	must(0, os.Mkdir("sub.yaml", 0o700))
	for _, name := range []string{".app.yaml", "app.yaml~", "README.md", filepath.Join("sub.yaml", "a.yaml")} {
		write(name, "{")
	}
	s.Paths = append(s.Paths, "./app.yaml")
	result, err := s.Load()
	split90(t, result, err)
}

func TestMissingBackendIsAWarning(t *testing.T) {
	s := sourceOf(t, routeWith("name: v2", "name: v3"))
	const want = "[app.yaml:17: HTTPRoute default/app: spec.rules[0].backendRefs[1]: Service default/v3 does not exist]"
	if got := fmt.Sprint(s.Warnings(must(s.Load()))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	inspected := &Source{Paths: s.Paths, Inspect: true}
	if got := inspected.Warnings(must(inspected.Load())); len(got) > 0 {
		t.Errorf("inspecting without any Service: %v", got)
	}
}

func TestWhatWouldSilentlyServeNothingIsAWarning(t *testing.T) {
	const set = "---\n{apiVersion: gateway.networking.k8s.io/v1, kind: ListenerSet, metadata: {name: a},\n" +
		"  spec: {parentRef: {name: typo}, listeners: [{name: a, protocol: HTTP, port: 81}]}}\n"
	for text, want := range map[string]string{
		routeWith("name: gw", "name: typo"):                         "app.yaml:7: HTTPRoute default/app: spec.parentRefs[0]: Gateway default/typo does not exist",
		routeWith("name: gw", "{name: a, kind: ListenerSet}") + set: "spec.parentRefs[0]: Gateway default/typo does not exist",
		routeWith("  - name: gw\n", ""):                             "spec.parentRefs: the route names no Gateway",
		routeWith("v2", "v3") + "---\n{apiVersion: v1, kind: Service, metadata: {name: v3}, spec: {ports: [{port: 80}]}}": "default/v3:80 has no ready endpoint",
	} {
		s := sourceOf(t, text)
		if got := s.Warnings(must(s.Load())); len(got) != 1 || !strings.Contains(got[0].Error(), want) {
			t.Errorf("got  %v\nwant %s", got, want)
		}
	}
}

func TestReloadKeepsUnchangedRoutesAndFollowsTheirLines(t *testing.T) {
	s := sourceOf(t, "---\n"+routeYAML)
	rule := firstRule(must(s.Load()).Table)
	for _, broken := range []string{"{", "", routeWith("90", "-1")} {
		write("app.yaml", broken)
		if _, err := s.Load(); err == nil {
			t.Errorf("%q was loaded", broken)
		}
	}
	write("app.yaml", "# one\n# two\n---\n"+routeYAML)
	if firstRule(must(s.Load()).Table) != rule {
		t.Error("an unchanged route was rebuilt")
	}
	if got := s.LocateRule(rule).String(); got != "app.yaml:12" {
		t.Errorf("the rule is at %s, want app.yaml:12", got)
	}
	must(0, os.Remove("app.yaml"))
	if routes := must(s.Load()).Table.Ports[0].Listeners[0].Routes; len(routes) > 0 {
		t.Error("a deleted file's route still serves")
	}
}

func TestParseBackend(t *testing.T) {
	for flag, want := range map[string]string{
		"app:80=127.0.0.1:8081":    "default/app:80 [127.0.0.1:8081]",
		"shop/app:80=[::1]:8081":   "shop/app:80 [[::1]:8081]",
		"app:80=localhost:8081":    "default/app:80 [127.0.0.1:8081]",
		"app=127.0.0.1:8081":       "",
		"app:80":                   "",
		"app:80=127.0.0.1":         "",
		"app:80=:8081":             "",
		"app:80=127.0.0.1:65536":   "",
		"app:80=http://[::1]:8081": "",
	} {
		b, err := ParseBackend(flag)
		if got := fmt.Sprint(b.ServicePort, " ", b.Endpoints); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("ParseBackend(%q) = %s, %v; want %q", flag, got, err, want)
		}
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkLoad(b *testing.B) {
	for _, routes := range []int{5_000, 50_000} {
		b.Run(fmt.Sprint("routes=", routes), func(b *testing.B) {
			var text strings.Builder
			text.WriteString(gatewayYAML)
			for i := range routes {
				text.WriteString("---\n" + strings.NewReplacer("app", fmt.Sprint("app-", i), "/api", fmt.Sprint("/api/", i)).Replace(routeYAML))
			}
			path := filepath.Join(b.TempDir(), "routes.yaml")
			write(path, text.String())
			var source *Source
			before := liveHeap()
			for b.Loop() {
				source = &Source{Paths: []string{path}}
				must(source.Load())
			}
			b.ReportMetric((liveHeap()-before)/float64(routes), "kept-B/route")
			runtime.KeepAlive(source)
		})
	}
}
