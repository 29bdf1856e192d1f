package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// The tests in this file are faults that users have met in other gateways.

func TestWeightsFlipOnOneGRPCConnection(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		// Each version knows only the service of its own name.
		for i, version := range []string{"v1", "v2"} {
			port := uint16(7001 + i)
			l, err := b.Backend.Listen("tcp", fmt.Sprintf(":%d", port))
			b.must(err)
			server, checks := grpc.NewServer(), health.NewServer()
			checks.SetServingStatus(version, grpc_health_v1.HealthCheckResponse_SERVING)
			grpc_health_v1.RegisterHealthServer(server, checks)
			go func() { _ = server.Serve(l) }() // It ends only when it is stopped.
			b.Cleanup(server.Stop)
			b.write(version+".yaml", fixture.Service("rpc-"+version, "kubernetes.io/h2c", b.Backend.Addr(port)))
		}
		b.start(fixture.Route("GRPCRoute", "rpc", "", fixture.Split("rpc", 100, 0)))
		dialled := make(chan net.Conn, 1)
		dialled <- b.dial().Conn
		close(dialled)
		conn, err := grpc.NewClient("passthrough:///app.example.test", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
				if only, ok := <-dialled; ok {
					return only, nil
				}
				return nil, net.ErrClosed
			}))
		b.must(err)
		defer conn.Close()
		expect := func(version string) {
			for range 20 {
				_, err := grpc_health_v1.NewHealthClient(conn).Check(b.Context(), &grpc_health_v1.HealthCheckRequest{Service: version})
				b.must(err)
			}
		}
		expect("v1")
		b.change("routes.yaml", fixture.Route("GRPCRoute", "rpc", "", fixture.Split("rpc", 0, 100)))
		expect("v2")
	})
}

func TestOddBackends(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		at := func(path, backends string) string { return "matches: [{path: {value: " + path + "}}], " + backends }
		b.write("odd.yaml", fixture.Service("empty", "")+
			strings.Replace(fixture.Service("headless", "", b.Backend.Addr(rig.PortV2)), "spec: {", "spec: {clusterIP: None, ", 1)+
			strings.Replace(fixture.Service("external", ""), "spec: {", "spec: {type: ExternalName, externalName: example.test, ", 1))
		b.start(split(1, 0))
		b.change("routes.yaml", httpRoute(
			at("/zero", "backendRefs: [{name: my-app-v1, port: 80, weight: 0}]"),
			at("/empty", fixture.To("empty")),
			at("/headless", fixture.To("headless")),
			at("/external", fixture.To("external")),
			at("/half", "backendRefs: [{name: my-app-v1, port: 80}, {name: empty, port: 80}]"),
			fixture.To("my-app-v1"),
		))
		c := b.warm()
		b.expectStatus(c, call{Target: "/zero"}, http.StatusInternalServerError)
		b.expectStatus(c, call{Target: "/external"}, http.StatusInternalServerError)
		b.expectStatus(c, call{Target: "/empty"}, http.StatusServiceUnavailable)
		b.expectReaches(c, call{Target: "/headless"}, "v2")

		const requests = 1000
		delivered := 0
		for range requests {
			request := call{Target: "/half"}
			b.must(c.send(&request))
			response, err := c.readHead(request)
			b.must(err)
			b.must(response.Body.Close())
			if b.ledger.has(request.ID) {
				delivered++
			}
		}
		b.expectShare("the half that works", delivered, requests, 0.5)
	})
}

func TestRegularExpressionBeatsPrefix(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		b.write("gateway.yaml", fixture.Gateway("", fixture.HTTP))
		b.start(httpRoute(fixture.To("my-app-v1"), `matches: [{path: {type: RegularExpression, value: "/u/[0-9]+"}}], `+fixture.To("my-app-v2")))
		b.expectReaches(b.warm(), call{Target: "/u/7"}, "v2")
	})
}

func TestMisdirectedRequest(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		listener := func(name string) string {
			return strings.Replace(fixture.HTTPS, "name: https", "name: "+name+", hostname: "+name+".example.test", 1)
		}
		certificate := b.newCertificate()
		b.write("gateway.yaml", fixture.Gateway("", listener("a"), listener("b"))+certificate.Secret())
		b.start(split(1, 0))
		transport := &http.Transport{DialContext: b.Client.DialContext, TLSClientConfig: certificate.Client("a.example.test"), ForceAttemptHTTP2: true}
		defer transport.CloseIdleConnections()
		request, err := http.NewRequest(http.MethodGet, "https://"+b.Gateway.IPv4.String(), nil)
		b.must(err)
		request.Host = "b.example.test"
		response, err := transport.RoundTrip(request)
		b.must(err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusMisdirectedRequest || response.ProtoMajor != 2 {
			b.Errorf("got %s %s", response.Proto, response.Status)
		}
	})
}

func TestSessionPersistence(t *testing.T) {
	const users = 1000
	inBothLanes(t, func(b *bed) {
		b.start(httpRoute(
			`matches: [{headers: [{name: X-Canary, value: "true"}]}], `+fixture.To("my-app-v2"),
			"sessionPersistence: {sessionName: version}, "+fixture.Split("my-app", 95, 5),
		))
		c, onCanary, stable := b.dial(), 0, ""
		for user := range users {
			response, err := c.do(call{})
			b.must(err)
			cookies, version := response.Cookies(), response.Header.Get("X-Backend")
			if len(cookies) != 1 {
				b.Fatalf("got the cookies %v", cookies)
			}
			returning, visits := call{Header: "Cookie: version=" + cookies[0].Value + "\r\n"}, 2
			if user < 10 {
				visits = 100
			}
			if reached := b.repeat(c, visits, returning); reached[version] != visits {
				b.Fatalf("a user of %s reached %v", version, reached)
			}
			if version == "v2" {
				onCanary++
			} else {
				stable = returning.Header
			}
		}
		b.expectShare("the canary", onCanary, users, 0.05)
		b.expectReaches(c, call{Header: stable + "X-Canary: true\r\n"}, "v2")
	})
}

func TestFailingCanaryHasItsOwnSeries(t *testing.T) {
	const requests = 1000
	inBothLanes(t, func(b *bed) {
		rigtest.Serve(b, b.Backend, 7001, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
		b.write("backends.yaml", fixture.Service("my-app-v1", "", b.Backend.Addr(rig.PortV1))+fixture.Service("my-app-v2", "", b.Backend.Addr(7001)))
		b.start(b.example("canary/weighted.yaml"))
		c, codes := b.dial(), map[int]int{}
		for range requests {
			b.must(c.send(&call{}))
			response, err := c.readHead(call{})
			b.must(err)
			codes[response.StatusCode]++
		}
		b.expectCounted(requests, 0.9)
		for backend, code := range map[string]int{"default/my-app-v1:80": 200, "default/my-app-v2:80": 500} {
			if counted := b.metrics().Where("backend", backend).By("shunt_requests_total", "code"); len(counted) != 1 || counted[fmt.Sprint(code)] != codes[code] {
				b.Errorf("%s answered %d times with %d, and its series say %v", backend, codes[code], code, counted)
			}
		}
	})
}

func TestIPv6Only(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		b.useIPv6()
		for _, host := range []*rig.Host{b.Client, b.Gateway, b.Backend} {
			b.run(host.Namespace, "ip", "-4", "address", "flush", "dev", rig.Device)
		}
		b.write("routes.yaml", split(1, 1))
		_, err := b.home.Start(b.command("--admin-addr=:9901")) // As the chart has it.
		b.must(err)
		probe := func(path string) string {
			return b.run(b.Node, "curl", "-sSf", "--noproxy", "*", "--retry", "30", "--retry-delay", "1", "--retry-all-errors",
				"http://"+b.Gateway.Addr6(9901).String()+path)
		}
		probe("/healthz")
		probe("/readyz")
		b.load(2, 100, apiMix)
		lane := map[bool]string{true: "pinned", false: "userspace"}[b.kernel]
		b.within(5*time.Second, func() error {
			if !regexp.MustCompile(`shunt_requests_total\{.*lane="` + lane + `".*\} [1-9]`).MatchString(probe("/metrics")) {
				return fmt.Errorf("no request is counted in the lane %s", lane)
			}
			return nil
		})
	})
}

func TestProxyProtocol(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		b.write("gateway.yaml", fixture.Gateway(`shunt-gateway.github.io/proxy-protocol: "true"`, fixture.HTTP))
		b.start(split(1, 0), "--trusted-proxies", b.Client.IPv4.String()+"/32")
		c := b.dial()
		_, err := io.WriteString(c, "PROXY TCP4 192.0.2.7 192.0.2.1 4000 80\r\n")
		b.must(err)
		c.forwardedFor = "192.0.2.7"
		b.repeat(c, 100, call{})
	})
}
