package userspace

import (
	"io"
	"net"
	"runtime/debug"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/shunt-gateway/shunt/route"
)

// raceDetector is set in a build whose stacks are larger and whose pools drop things on purpose.
var raceDetector = func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

// roundTripper returns a function that makes one request, with a client and a backend that allocate nothing.
func roundTripper(t testing.TB, filters route.Filters, text string) func() {
	response := []byte(okResponse)
	g := newGateway(t, Options{TrustedProxies: loopback}).route(filtered(filters, to("/", scripted(t, func(p *peer) {
		for in := make([]byte, 4096); ; {
			if _, err := p.Read(in); err != nil {
				return
			}
			_, _ = p.Write(response)
		}
	}))))
	client := must(net.Dial("tcp", g.address))
	t.Cleanup(func() { client.Close() })
	out, in := []byte(text), make([]byte, len(okResponse))
	return func() {
		must(client.Write(out))
		if must(io.ReadFull(client, in)); string(in) != okResponse {
			t.Fatalf("got %q", in)
		}
	}
}

func TestRequestsAllocateNothing(t *testing.T) {
	edit := route.Filters{Rewrite: &route.Rewrite{Path: &route.PathEdit{Prefix: true, Value: "/v2"}}, Request: &route.HeaderEdit{Set: fields("A", "b"), Remove: []string{"C"}}}
	for _, text := range []string{
		request("GET", "/a/b?c=d", "C: d", "Connection: keep-alive", "X-Forwarded-For: 192.0.2.7"),
		post("a body"),
		request("PUT", "/", "Transfer-Encoding: chunked") + "1\r\na\r\n0\r\n\r\n",
	} {
		if n := testing.AllocsPerRun(1000, roundTripper(t, edit, text)); n > 0 && !raceDetector {
			t.Errorf("%v allocations for %q", n, text)
		}
	}
}

func BenchmarkHTTP1(b *testing.B) {
	roundTrip := roundTripper(b, route.Filters{}, request("GET", "/"))
	b.ReportAllocs()
	for b.Loop() {
		roundTrip()
	}
}

func BenchmarkNewConnection(b *testing.B) {
	service := scripted(b, func(p *peer) {
		for p.head() != "" {
			p.send(okResponse)
		}
	})
	g, text := serve(b, to("/", service)), request("GET", "/", "Connection: close")
	for b.Loop() {
		client := newPeer(b, must(net.Dial("tcp", g.address)))
		client.send(text).rest()
		client.Close()
	}
}

func BenchmarkGRPC(b *testing.B) {
	service, _ := grpcBackend(b)
	client := serve(b, to("/", service)).dialGRPC()
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			equal(b, "code", call(b, client, codes.OK), codes.OK)
		}
	})
}
