package route_test

import (
	"flag"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/shunt-gateway/shunt/route"
)

// check runs a property on a fixed sequence of inputs, unless flags ask for others.
func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}

// The vocabulary is small, so that rules and requests often collide.
var (
	literalPaths = []string{"/", "/", "/a", "/a/", "/ab", "/a/b", "/a/b/c", "/b", "=/", "=/a", "=/a/", "=/a/b"}
	patternPaths = []string{"~/a.*", "~/a/.*", "~/a/[a-c]", "~.*/b", "~(?i)/A/B", "~/a|/b/a", "~/a/b(/c)?", "~/.*"}
	literalTests = []string{"h:1", "H:2", "g:1", "?q=1", "?q=2", "?p=1"}
	patternTests = []string{"g:~1.*", "h:~[12]", "?p=~.*"}
	routeHosts   = []string{"a.x.test", "b.x.test", "*.x.test", "*.test", "y.test"}
	requestHosts = []string{"a.x.test", "b.x.test", "c.x.test", "d.a.x.test", "x.test", "y.test", "other"}
	requestPaths = []string{"/", "/a", "/a/", "/ab", "/a/b", "/a/b/", "/a/b/c", "/a/c", "/a/z", "/b", "/b/a", "/z/b", "/A/B", "/z"}
	orders       = []route.Precedence{route.Standard, route.Ordered}
)

func drawMatch(t *rapid.T, patterns bool) string {
	paths, tests := literalPaths, literalTests
	if patterns {
		paths, tests = slices.Concat(paths, patternPaths), slices.Concat(tests, patternTests)
	}
	words := rapid.SliceOfNDistinct(rapid.SampledFrom(tests), 0, 2, func(s string) string { return strings.ToLower(s[:2]) }).Draw(t, "conditions")
	method := rapid.SampledFrom([]string{"", "", "", "GET", "POST"}).Draw(t, "method")
	return strings.Join(append(words, method, rapid.SampledFrom(paths).Draw(t, "path")), " ")
}

func drawRoute(t *rapid.T, name string, patterns bool) route.Attachment {
	var rules []string
	for range rapid.IntRange(1, 3).Draw(t, "rules") {
		matches := []string{drawMatch(t, patterns)}
		if rapid.IntRange(0, 3).Draw(t, "second match") == 3 {
			matches = append(matches, drawMatch(t, patterns))
		}
		rules = append(rules, strings.Join(matches, " | ")+" -> "+rapid.SampledFrom([]string{"v1", "v2", "v3", "v1*9 v2"}).Draw(t, "backends"))
	}
	r := routeOf(name, rules...)
	r.Name.Namespace = rapid.SampledFrom([]string{"ns", "ns", "ns-b"}).Draw(t, "namespace")
	r.Created = time.Unix(rapid.Int64Range(0, 1).Draw(t, "created"), 0)
	return route.Attachment{Route: r, Hostnames: rapid.SliceOfN(rapid.SampledFrom(routeHosts), 0, 2).Draw(t, "hostnames")}
}

func drawRoutes(t *rapid.T, patterns bool) (routes []route.Attachment) {
	names := rapid.Permutation([]string{"a", "b", "c", "d", "e"}).Draw(t, "names")
	for _, name := range names[:rapid.IntRange(1, len(names)).Draw(t, "routes")] {
		routes = append(routes, drawRoute(t, name, patterns))
	}
	return routes
}

func drawRequest(t *rapid.T) *route.Request {
	words := rapid.SliceOfN(rapid.SampledFrom([]string{"h:1", "H:1", "h:2", "g:1", "G:12", "POST", "PUT"}), 0, 3).Draw(t, "fields")
	query := rapid.SliceOfN(rapid.SampledFrom([]string{"q=1", "q=2", "%71=%31", "p=1", "p", "Q=1"}), 0, 3).Draw(t, "query")
	target := rapid.SampledFrom(requestHosts).Draw(t, "host") + rapid.SampledFrom(requestPaths).Draw(t, "path")
	return requestOf(strings.Join(append(words, target+"?"+strings.Join(query, "&")), " "))
}

func tableWith(order route.Precedence, routes []route.Attachment) *route.Table {
	return compile(portOf(order, &route.Listener{Name: "http", Routes: routes}))
}

// entry is one match, for a matcher that follows the written rules with no index and no shared code.
type entry struct {
	rule  *route.Rule
	match *route.Match
}

func (e entry) accepts(r *route.Request) bool {
	m := e.match
	whole := func(expr, text string) bool { return regexp.MustCompile(`\A(` + expr + `)\z`).MatchString(text) }
	passes := func(c route.Condition, values []string) bool {
		return len(values) > 0 && (c.Pattern == nil && values[0] == c.Value || c.Pattern != nil && whole(c.Value, values[0]))
	}
	ok := m.Method == "" || m.Method == r.Method
	for _, c := range m.Headers {
		var lines []string
		for _, f := range r.Fields {
			if strings.EqualFold(f.Name, c.Name) {
				lines = append(lines, f.Value)
			}
		}
		ok = ok && lines != nil && passes(c, []string{strings.Join(lines, ",")})
	}
	query, _ := url.ParseQuery(r.Query)
	for _, c := range m.Query {
		ok = ok && passes(c, query[c.Name])
	}
	switch m.PathKind {
	case route.PathExact:
		return ok && r.Path == m.Path
	case route.PathRegexp:
		return ok && whole(m.Path, r.Path)
	}
	return ok && strings.HasPrefix(r.Path+"/", strings.TrimSuffix(m.Path, "/")+"/")
}

// key sorts as text, best first.
func (e entry) key(order route.Precedence) string {
	m, r := e.match, e.rule.Route
	length, method := len(strings.TrimSuffix(m.Path, "/")), min(len(m.Method), 1)
	if m.PathKind != route.PathPrefix {
		length = 0
	}
	path, age := fmt.Sprintf("%d %02d", m.PathKind, 99-length), fmt.Sprint(r.Created.Unix(), " ", r.Name.Namespace, "/", r.Name.Name)
	if order == route.Ordered {
		return fmt.Sprint(9-method-len(m.Headers)-len(m.Query), path, age)
	}
	return fmt.Sprint(path, 9-method, 9-len(m.Headers), 9-len(m.Query), age)
}

func inOrder(order route.Precedence, routes []*route.Route) (all []entry) {
	for _, exact := range []bool{true, false} {
		var lists [][]entry
		for _, r := range routes {
			var list []entry
			for _, rule := range r.Rules {
				for i := range rule.Matches {
					if (rule.Matches[i].PathKind == route.PathExact) == exact {
						list = append(list, entry{rule, &rule.Matches[i]})
					}
				}
			}
			lists = append(lists, list)
		}
		for {
			best := -1
			for i, list := range lists {
				if len(list) > 0 && (best < 0 || list[0].key(order) < lists[best][0].key(order)) {
					best = i
				}
			}
			if best < 0 {
				break
			}
			all, lists[best] = append(all, lists[best][0]), lists[best][1:]
		}
	}
	if order == route.Standard {
		slices.SortStableFunc(all, func(a, b entry) int { return strings.Compare(a.key(order), b.key(order)) })
	}
	return all
}

func bruteForce(order route.Precedence, attached []route.Attachment, r *route.Request) *route.Match {
	patterns, labels := []string{r.Host}, strings.Split(r.Host, ".")
	for i := 1; i < len(labels); i++ {
		patterns = append(patterns, "*."+strings.Join(labels[i:], "."))
	}
	for _, pattern := range append(patterns, "") {
		var routes []*route.Route
		for _, a := range attached {
			if slices.Contains(a.Hostnames, pattern) || pattern == "" && len(a.Hostnames) == 0 {
				routes = append(routes, a.Route)
			}
		}
		for _, e := range inOrder(order, routes) {
			if e.accepts(r) {
				return e.match
			}
		}
	}
	return nil
}

func copyOf(r *route.Route) *route.Route {
	copied := *r
	copied.Rules = nil
	for _, rule := range r.Rules {
		copied.Rules = append(copied.Rules, &route.Rule{Route: &copied, Index: rule.Index, Matches: slices.Clone(rule.Matches)})
	}
	return &copied
}

func TestIndexAgreesWithBruteForce(t *testing.T) {
	check(t, func(t *rapid.T) {
		order, routes := rapid.SampledFrom(orders).Draw(t, "order"), drawRoutes(t, true)
		// The table reuses what it can of one that had another order, or other routes, or copies of these.
		earlier := slices.Clone(routes)
		switch at := rapid.IntRange(0, len(routes)-1).Draw(t, "changed"); rapid.IntRange(0, 3).Draw(t, "change") {
		case 0:
			earlier = slices.Delete(earlier, at, at+1)
		case 1:
			earlier = slices.Insert(earlier, at, drawRoute(t, "gone", true))
		case 2:
			earlier[at] = drawRoute(t, routes[at].Route.Name.Name, true)
		case 3:
			earlier[at].Route = copyOf(routes[at].Route)
		}
		previous := tableWith(rapid.SampledFrom([]route.Precedence{order, order, 1 - order}).Draw(t, "previous order"), earlier)
		table := route.Compile("", []*route.Port{portOf(order, &route.Listener{Routes: routes})}, previous)
		for range 15 {
			r := drawRequest(t)
			var got *route.Match
			if c := winnerOf(table, r); c != nil {
				got = c.Match
			}
			if want := bruteForce(order, routes, r); got != want {
				t.Fatalf("%+v: the index chose %v, brute force %v", r, got, want)
			}
		}
	})
}
