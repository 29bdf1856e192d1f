package loader

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/shunt-gateway/shunt/route"
)

// Tables and requests draw on the same few words, so that they meet. The long ones stand on both sides of
// the kernel's limits, and differ only at the end.
var (
	stem       = strings.Repeat("abcdefgh", 8)
	hostLabels = []string{"a", "a", "b", "b", "api", "x-1", stem[:55], stem[:56], stem[:56] + "x", stem[:56] + "y"}
	pathWords  = []string{"a", "a", "b", "b", "A", "ab", "a.b", "v1", "12345678", stem[:15], stem[:16], stem[:55], stem[:56], stem[:56] + "x", stem + "y"}
	names      = []string{"k", "k", "K", "user", "x-a", "x_a", "User-Agent", "cookie", stem}
	values     = []string{"1", "1", "2", "on", "On", "a=b", "a,b", "12345678", "123456789", stem, stem + "x", stem + "y"}
	verbs      = []string{"GET", "GET", "GET", "POST", "PUT", "HEAD", "DELETE", "PATCH", "OPTIONS"}
	oddFields  = []string{
		"Connection: keep-alive", "Connection: Keep-Alive", "Connection: close", "Connection: k", "Keep-Alive: timeout=5", "TE: trailers",
		"X-Forwarded-For: 192.0.2.1", "x-forwarded-for: 192.0.2.2, 192.0.2.3", "X-Forwarded-For:", "X-Forwarded-Proto: https",
		"X-Forwarded-Host: b", "X_Forwarded_For: 192.0.2.4", "X-Real-IP: 192.0.2.5", "x_real_ip: 1", "Forwarded: for=192.0.2.6", "X-Forwarded-: 1",
		"Proxy-Connection: keep-alive", "Proxy-Authorization: a", "Proxy-Authenticate: a", "Proxy: a", "Expect: 100-continue", "Upgrade: h2c",
		"HTTP2-Settings: a", "Trailer: a", "Content-Type: application/grpc", "Content-Length: 0", "Content-Length: 00", "Host: b",
		"Transfer-Encoding: chunked", "Transfer-Encoding: identity", "Via: 1.1 a", "Max-Forwards: 0", "k:1", "k:", "k: ", "k:  1", "k: 1 ", "k: \xff",
	}
	oddBytes = []string{
		" ", "\t", "\r", "\n", "\r\n", "\r\n ", "\x00", "\x7f", "\x80", "\xff", "%", "%2f", "%61", "%2e", "/", "//", "/.", "/..", ".", "\\", ";", "?",
		"#", "&", "=", "+", ":", ",", "\"", "[", "]", "@", "*", "_", "-", "0", "9", "A", "~", "{", "|", "<", "^", "`",
	}
)

type generator struct {
	*rand.Rand
	// endpoint returns an address that no other backend has.
	endpoint func() netip.AddrPort
	routes   []*route.Route
	made     int
	table    *route.Table
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) pick(from ...string) string { return oneOf(g.Rand, from...) }

func several[T any](n int, one func() T) (all []T) {
	for range n {
		all = append(all, one())
	}
	return all
}

func (g *generator) join(n int, separator string, words []string) string {
	return strings.Join(several(n, func() string { return g.pick(words...) }), separator)
}

func (g *generator) hostname() string { return g.join(1+g.IntN(2), ".", hostLabels) + ".test" }

func (g *generator) hostPattern() string {
	return g.pick("*.test", "*."+g.pick(hostLabels...)+".test", g.hostname(), g.hostname())
}

func (g *generator) path() string {
	return "/" + g.join(oneOf(g.Rand, 0, 1, 1, 1, 2, 2, 3), "/", pathWords)
}

func (g *generator) condition() route.Condition {
	c := route.Condition{Name: g.pick(names...), Value: g.pick(values...)}
	if g.chance(10) {
		c.Pattern, _ = route.CompilePattern(g.pick("[0-9]+", "o.*", ".*")) // They are valid.
	}
	if g.chance(4) {
		c.Name = g.pick(stem+"x", "x-forwarded-for", "x-forwarded-proto", "host", "content-length", "connection")
	}
	return c
}

func (g *generator) match() route.Match {
	m := route.Match{PathKind: oneOf(g.Rand, route.PathPrefix, route.PathPrefix, route.PathExact), Path: g.path()}
	if m.Path != "/" && g.chance(15) {
		m.Path += "/"
	}
	if g.chance(5) {
		m.PathKind, m.Path = route.PathRegexp, g.pick("", "", "", "(?i)")+m.Path+g.pick(".*", "/[ab]", "b?", "|/b")
		m.Pattern, _ = route.CompilePattern(m.Path) // It is valid.
	}
	if g.chance(25) {
		m.Method = g.pick(append(verbs, "TRACE")...)
	}
	m.Headers, m.Query = several(oneOf(g.Rand, 0, 0, 1, 1, 2), g.condition), several(oneOf(g.Rand, 0, 0, 0, 1, 2), g.condition)
	return m
}

func (g *generator) filters() (f route.Filters) {
	field := func() route.Field { return route.Field{Name: g.pick(names...), Value: g.pick(values...)} }
	if g.chance(25) {
		f.Request = &route.HeaderEdit{
			Set: several(g.IntN(3), field), Add: several(g.IntN(3), field),
			Remove: several(oneOf(g.Rand, 0, 1, 2, 9), func() string { return g.pick(names...) }),
		}
	}
	return f
}

func (g *generator) rule() *route.Rule {
	r := &route.Rule{Matches: several(1+g.IntN(2), g.match), Filters: g.filters()}
	r.Backends = several(oneOf(g.Rand, 1, 1, 2, 3), func() *route.Backend {
		b := backendAt(g.endpoint())
		b.Weight, b.Filters = oneOf[uint32](g.Rand, 0, 2, 2, 2, 3, 3, 3), g.filters()
		return b
	})
	if g.chance(4) {
		r.Filters.Rewrite = &route.Rewrite{Hostname: "other.test"}
	}
	return r
}

func (g *generator) route() *route.Route {
	rules := several(1+g.IntN(6), g.rule)
	if g.chance(8) {
		// More candidates on one path than the kernel's lists hold.
		for i := range maxCandidates + 6 {
			r := g.rule()
			r.Matches = []route.Match{{PathKind: route.PathPrefix, Path: "/a", Headers: []route.Condition{{Name: "n", Value: fmt.Sprint(i)}}}}
			rules = append(rules, r)
		}
	}
	if g.chance(70) {
		rules = append(rules, prefixRule("/", backendAt(g.endpoint())))
	}
	g.made++
	r := routeOf(fmt.Sprint("generated-", g.made), rules...)
	if g.chance(60) {
		r.Cohort = &route.Cohort{Carrier: oneOf(g.Rand, route.InHeader, route.InCookie), Name: g.pick(names...)}
	}
	return r
}

// nextTable keeps some routes of the one before. The fixed listener is served unchanged.
func (g *generator) nextTable(fixed route.Listener) *route.Table {
	g.routes = append(slices.DeleteFunc(g.routes, func(*route.Route) bool { return g.chance(40) }), several(1+g.IntN(4), g.route)...)
	port := portOf(&fixed)
	port.Precedence = oneOf(g.Rand, route.Standard, route.Ordered)
	for _, hostname := range append(several(g.IntN(3), g.hostPattern), "") {
		if slices.ContainsFunc(port.Listeners, func(l *route.Listener) bool { return l.Hostname == hostname }) {
			continue
		}
		l := &route.Listener{Name: hostname, Hostname: hostname}
		for _, r := range g.routes {
			within := slices.DeleteFunc(several(g.IntN(3), g.hostPattern), func(name string) bool {
				suffix, wild := strings.CutPrefix(hostname, "*")
				return hostname != "" && (!wild || !strings.HasSuffix(name, suffix))
			})
			if g.chance(75) {
				l.Routes = append(l.Routes, route.Attachment{Route: r, Hostnames: within})
			}
		}
		port.Listeners = append(port.Listeners, l)
	}
	g.table = route.Compile("", []*route.Port{port}, g.table)
	return g.table
}

// request is aimed at one of the table's matches, more or less.
func (g *generator) request() string {
	listener := oneOf(g.Rand, g.table.Ports[0].Listeners[1:]...)
	hosts, r := []string{listener.Hostname}, oneOf(g.Rand, g.routes...)
	if len(listener.Routes) > 0 {
		a := oneOf(g.Rand, listener.Routes...)
		hosts, r = append(hosts, a.Hostnames...), a.Route
	}
	m := oneOf(g.Rand, oneOf(g.Rand, r.Rules...).Matches...)
	host, method, target := strings.Replace(g.pick(hosts...), "*", g.join(1+g.IntN(2), ".", hostLabels), 1), m.Method, m.Path
	if host == "" {
		host = g.hostname()
	}
	if g.chance(10) {
		host = g.pick(g.hostname(), g.hostname(), "test", "10.0.0.1", "[fd00::1]", ".a.test", "a..test", "a.test.")
	}
	host = g.pick(host, host, host, strings.ToUpper(host)) + g.pick("", "", "", "", ":80", ":99999")
	if method == "" || g.chance(10) {
		method = g.pick(verbs...)
	}
	if m.PathKind == route.PathRegexp || g.chance(10) {
		target = g.path()
	} else if g.chance(40) {
		target = strings.TrimSuffix(target, "/") + g.pick("/", "x", g.path(), g.path())
	}

	pairs := func(wanted []route.Condition, between string) (lines []string) {
		for _, c := range append(several(g.IntN(3), g.condition), wanted...) {
			if g.chance(90) {
				lines = append(lines, c.Name+between+c.Value)
			}
		}
		return lines
	}
	if query := pairs(m.Query, "="); len(query) > 0 {
		target += "?" + strings.Join(query, g.pick("&", "&", "&", "&&"))
	}
	fields, body := append(pairs(m.Headers, ": "), "Host: "+host), ""
	if c := r.Cohort; c != nil && g.chance(85) {
		user := g.pick(fmt.Sprint(g.Uint32()), fmt.Sprint(g.Uint32()), fmt.Sprint(g.Uint32()), `"q"`, "", " 1", strings.Repeat(stem, 4)+g.pick("", "x"))
		if c.Carrier == route.InHeader {
			fields = append(fields, c.Name+": "+user)
		} else {
			fields = append(fields, "Cookie: "+strings.Join(append(pairs(nil, "="), c.Name+"="+user), g.pick("; ", "; ", ";", " ; ")))
		}
	}
	for g.chance(20) {
		fields = append(fields, g.pick(g.pick(oddFields...), g.pick(oddFields[6:16]...)))
	}
	if g.chance(20) {
		body = filler("body", g.IntN(100))
		fields = append(fields, fmt.Sprint("Content-Length: ", len(body)))
	}
	g.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	return method + " " + target + " HTTP/1.1\r\n" + strings.Join(fields, "\r\n") + "\r\n\r\n" + body
}

// mutate inserts, replaces or deletes a little, most often in the first line.
func (g *generator) mutate(text string) string {
	at := g.IntN(min(len(text), oneOf(g.Rand, 40, len(text))))
	return text[:at] + g.pick("", g.pick(oddBytes...), g.pick(oddBytes...), string([]byte{byte(g.Uint32())})) + text[at+g.IntN(2):]
}

func (g *generator) response() string {
	status := g.pick("200 OK", "200 OK", "200 OK", "200 ", "201 Created", "204 No Content", "304 Not Modified", "404 Not Found", "599 \xff", "205 R")
	fields, body := several(g.IntN(3), func() string { return g.pick(names[:8]...) + ": " + g.pick(values[:9]...) }), ""
	if g.chance(25) {
		fields = append(fields, g.pick(oddFields...))
	}
	if g.chance(5) {
		fields = append(fields, "Set-Cookie: "+filler("cookie", 400+g.IntN(200)))
	}
	switch {
	case g.chance(40):
		body = filler("body", g.IntN(20))
		fields = append(fields, fmt.Sprint("Content-Length: ", len(body)))
	case g.chance(90):
		fields = append(fields, "Transfer-Encoding: chunked")
		for range g.IntN(3) {
			chunk := g.pick("x", "0\r\n\r\n", "0123456789", "0123456789abcdefg")
			body += fmt.Sprintf(g.pick("%x", "%x", "%X", "%03x", "%08x", "%09x", "%x;a=b")+"\r\n%s\r\n", len(chunk), chunk)
		}
		body += g.pick("0\r\n\r\n", "0\r\n\r\n", "0\r\n\r\n", "000\r\n\r\n", "0\r\nk: 1\r\n\r\n")
	}
	if g.chance(85) && (strings.HasPrefix(status, "204") || strings.HasPrefix(status, "304")) {
		body = ""
	}
	return "HTTP/1.1 " + status + "\r\n" + strings.Join(append(fields, ""), "\r\n") + "\r\n" + body
}
