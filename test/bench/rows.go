package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
)

// rule is the routing work that a gateway does. Each also splits /api 90/10 and sets forwarding headers.
type rule int

const (
	byWeight rule = iota
	byHeader
	byQuery
	byRegexp
	// setHeader sets a request header.
	setHeader
	// filtered also rewrites the path and sets a response header.
	filtered
)

type protocol int

const (
	plainHTTP protocol = iota
	secureHTTP
	secureHTTP2
	plainGRPC
	plainTCP
	webSocket
)

// row is one kind of work, done by several gateways.
type row struct {
	name, title string
	gateways    []gateway
	figure      figure
	targets     []target
	// base is the row that a target wants beside this one.
	base *row

	protocol protocol
	rule     rule
	// routes is the number of hostnames with a route each, if there is more than one.
	routes int
	// download and upload are the sizes of bodies. With no download, the response has three bytes.
	download, upload int
	header           string
	// reno replaces the machine's congestion control, which decides most of what a large response costs.
	// It is the one loss-based kind that every namespace may choose.
	reno bool

	// connections are open at once, and inFlight of them have a request outstanding.
	connections, inFlight int
	// perConnection is how many requests a connection carries before it is replaced; 0 is no limit.
	perConnection int
	// rate, in requests a second, replaces sending as fast as the answers come.
	rate      int
	sustained bool
	// cuts divides each round into that many. The hypervisor stops the machine for a millisecond in most
	// long rounds, and that would be every gateway's tail.
	cuts int
	// ownCores keeps the client and the backend to a core each. Left to the scheduler they often share one,
	// which is faster, while each hop through a proxy wakes the other.
	ownCores bool
	// inKernel means that the row counts only if the kernel carried nearly all of Shunt's traffic.
	inKernel bool
}

const (
	manyRoutes  = 5000
	closeHeader = "Connection: close\r\n"
)

// browserHeader brings a request's head to about 700 bytes.
var browserHeader = "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36\r\n" +
	"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8\r\n" +
	"Accept-Encoding: gzip, deflate, br, zstd\r\nAccept-Language: en-GB,en;q=0.9\r\nReferer: http://app.example.test/orders\r\n" +
	"Sec-Fetch-Dest: document\r\nSec-Fetch-Mode: navigate\r\nSec-Fetch-Site: same-origin\r\n" +
	"Cookie: session=" + strings.Repeat("0123456789abcdef", 14) + "\r\n"

func rows() []row {
	var (
		kernel     = []gateway{direct, floor, shunt, haproxy, nginx, traefik}
		scaled     = []gateway{direct, floor, shunt, haproxy, nginx}
		inGo       = []gateway{direct, shunt, haproxy, nginx, traefik}
		scaledInGo = []gateway{direct, shunt, haproxy, nginx}

		pinned   = []target{lessThanPeer(shunt, 3, 4)}
		bothWays = []target{lessThanPeer(shunt, 3, 4), lessThanPeer(shuntGo, 1, 1.3)}
		level    = []target{lessThanPeer(shunt, 1, 1.3)}
		secure   = []target{lessThan(traefik, 2), lessThanPeer(shunt, 1/1.5, 1)}
	)
	// Each connection takes a descriptor for the client and one for its leg.
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It cannot fail for a known resource.
	crowd := int(min(10_000, limit.Cur*19/40))

	all := []row{
		{name: "weight", title: "Weights, small head", gateways: allGateways, targets: bothWays, inKernel: true},
		{name: "header", title: "Header rule", gateways: kernel, targets: pinned, rule: byHeader, inKernel: true},
		{name: "query", title: "Query rule", gateways: kernel, targets: pinned, rule: byQuery, inKernel: true},
		{name: "head-700", title: "Weights, 700-byte head", gateways: allGateways, targets: bothWays, header: browserHeader, inKernel: true},
		{name: "header-700", title: "Header rule, 700-byte head", gateways: scaled, targets: pinned, rule: byHeader, header: browserHeader, inKernel: true},
		{name: "set-header", title: "Request header filter", gateways: scaled, targets: pinned, rule: setHeader, inKernel: true},
		{name: "medium", title: "50 KB responses, with Reno", gateways: allGateways, targets: bothWays, download: 50_000, reno: true, connections: 16, inKernel: true},
		{name: "large", title: "1 MiB responses", gateways: allGateways, targets: bothWays, download: largeSize, connections: 8, inKernel: true},
		{name: "large-reno", title: "1 MiB responses, with Reno", gateways: allGateways, targets: bothWays, download: largeSize, reno: true, connections: 8, inKernel: true},
		{name: "latency", title: "One connection", gateways: allGateways, figure: medianLatency, targets: []target{lessThanPeer(shunt, 5, 10)}, connections: 1, inKernel: true},
		{name: "latency-cores", title: "One connection, a core for each end", gateways: allGateways, figure: medianLatency, targets: []target{lessThanPeer(shunt, 5, 10)}, connections: 1, ownCores: true, inKernel: true},
		{name: "p99", title: "5,000 requests a second", gateways: allGateways, figure: tailLatency, targets: []target{lessThanPeer(shunt, 2, 4)}, rate: 5000, cuts: 4, inKernel: true},

		{name: "routes", title: "5,000 routes", gateways: scaled, targets: []target{scalesFrom("weight"), memoryUnder(80, 40), readyWithin(3, 1)}, routes: manyRoutes, inKernel: true},
		{name: "routes-10x", title: "50,000 routes", gateways: scaled, targets: []target{growsWithRoutes("routes")}, routes: 10 * manyRoutes, inKernel: true},
		{name: "routes-latency", title: "5,000 routes, one connection", gateways: scaled, figure: medianLatency, targets: []target{scalesFrom("latency-cores")}, routes: manyRoutes, connections: 1, ownCores: true, inKernel: true},
		{name: "connections", title: fmt.Sprintf("Header rule, %s connections", grouped(float64(crowd))), gateways: scaled, targets: []target{scalesFrom("header")}, rule: byHeader, connections: crowd, inFlight: 64, inKernel: true},

		{name: "regexp", title: "Regular-expression path", gateways: inGo, targets: level, rule: byRegexp},
		{name: "regexp-routes", title: "Regular-expression path, 5,000 routes", gateways: scaledInGo, targets: level, rule: byRegexp, routes: manyRoutes},
		{name: "regexp-connections", title: "Regular-expression path, 5,000 connections", gateways: scaledInGo, targets: level, rule: byRegexp, connections: 5000, inFlight: 64},
		{name: "filters", title: "Rewrite and header filters", gateways: inGo, targets: level, rule: filtered},
		{name: "upload", title: "64 KiB uploads", gateways: inGo, targets: level, upload: 64 << 10, connections: 16},
		{name: "upload-large", title: "900 KiB uploads", gateways: inGo, targets: level, upload: 900 << 10, connections: 8},
		{name: "close", title: "Connection: close", gateways: inGo, targets: level, header: closeHeader, perConnection: 1},

		{name: "tls", title: "HTTP/1.1 over TLS", gateways: inGo, targets: secure, protocol: secureHTTP, connections: 32},
		{name: "tls-large", title: "1 MiB responses over TLS", gateways: inGo, targets: secure, protocol: secureHTTP, download: largeSize, connections: 8},
		{name: "tls-upload", title: "900 KiB uploads over TLS", gateways: inGo, targets: secure, protocol: secureHTTP, upload: 900 << 10, connections: 8},
		{name: "http2", title: "HTTP/2 over TLS", gateways: inGo, targets: secure, protocol: secureHTTP2, connections: 8, inFlight: 64},
		{name: "grpc", title: "Unary gRPC", gateways: inGo, targets: secure, protocol: plainGRPC, connections: 8, inFlight: 64},
	}
	for _, n := range []int{1, 2, 5, 20} {
		all = append(all, row{
			name: fmt.Sprint("short-", n), title: fmt.Sprint("Requests per connection: ", n),
			gateways: []gateway{direct, shunt, shuntGo, haproxy}, targets: []target{noDearerThanGo(1.05)}, perConnection: n,
		})
	}
	all = append(all,
		row{name: "steered", title: "New TCP connections", gateways: allGateways, targets: []target{lessThan(haproxy, 3)}, protocol: plainTCP, perConnection: 1, inKernel: true},
		row{name: "sustained", title: "10,000 new TCP connections a second", gateways: []gateway{shunt}, figure: requestRate, targets: []target{keepsRate()},
			protocol: plainTCP, header: closeHeader, perConnection: 1, connections: 256, rate: 10_000, sustained: true, inKernel: true},
		row{name: "tunnel", title: "Bulk transfer in a WebSocket", gateways: allGateways, figure: throughput, targets: []target{shareOfDirect(0.9)}, protocol: webSocket, download: largeSize, connections: 4, inKernel: true},
	)
	for i := range all {
		r := &all[i]
		r.cuts = cmp.Or(r.cuts, 1)
		r.connections = cmp.Or(r.connections, 64)
		r.inFlight = cmp.Or(r.inFlight, r.connections)
		for _, t := range r.targets {
			if at := slices.IndexFunc(all[:i], func(other row) bool { return other.name == t.beside }); at >= 0 {
				r.base = new(all[at])
				r.base.gateways = scaledInGo
			}
		}
	}
	return all
}

// hostnames returns those that have a route. Requests go to each in turn.
func (r *row) hostnames() []string {
	names := make([]string, max(1, r.routes))
	for i := range names {
		names[i] = fmt.Sprintf("app-%d.example.test", i)
	}
	return names
}

func (r *row) target() string {
	switch {
	case r.protocol == plainGRPC:
		return "/grpc.health.v1.Health/Check"
	case r.download > 0:
		return "/api/download"
	case r.upload > 0:
		return "/api/upload"
	case r.rule == byQuery:
		return "/api/orders?page=2&version=v2"
	case r.rule == byRegexp:
		return "/users/12345"
	}
	return "/api/orders"
}

func (r *row) request(hostname string) []byte {
	method, header := "GET", r.header
	if r.rule == byHeader {
		header += "X-Canary: true\r\n"
	}
	if r.upload > 0 {
		method, header = "POST", header+fmt.Sprintf("Content-Length: %d\r\n", r.upload)
	}
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\n%s\r\n%s", method, r.target(), hostname, header, make([]byte, r.upload))
}

// canaryShare is the share of requests that a gateway must send to v2.
func (r *row) canaryShare() float64 {
	switch {
	case r.protocol == webSocket:
		return 0
	case r.rule == byHeader || r.rule == byQuery || r.rule == byRegexp:
		return 1
	}
	return 0.1
}

// port is the one that clients dial, on a gateway and on the backend alike.
func (r *row) port() uint16 {
	switch r.protocol {
	case secureHTTP, secureHTTP2:
		return 443
	case plainTCP:
		return 9000
	}
	return 80
}

func (r *row) secure() bool { return r.port() == 443 }

func (r *row) scheme() string {
	if r.secure() {
		return "https"
	}
	return "http"
}
