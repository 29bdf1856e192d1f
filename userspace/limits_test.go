package userspace

import (
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/route"
)

func limited(t *testing.T, limits Limits, script func(*peer)) *gateway {
	return newGateway(t, Options{Limits: limits}).route(to("/ok", named(t, "ok")), to("/", scripted(t, script)))
}

func ignore(p *peer) { _, _ = io.Copy(io.Discard, p.in) }

func flood(p *peer) {
	p.head()
	p.send("HTTP/1.1 200 OK\r\n\r\n")
	piece := noise(64 << 10)
	for range 2000 {
		if _, err := p.Write(piece); err != nil {
			return
		}
	}
}

func TestSlowPeersAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		limits Limits
		sent   string
		want   string
	}{
		"no request":     {Limits{Client: short}, "", ""},
		"idle":           {Limits{Idle: short}, request("GET", "/ok"), "HTTP/1.1 200"},
		"slow head":      {Limits{Head: short}, "GET / HT", "HTTP/1.1 408"},
		"slow body":      {Limits{Client: short}, request("PUT", "/", "Content-Length: 9") + "a", "HTTP/1.1 408"},
		"slow upload":    {Limits{Client: short}, request("PUT", "/", "Content-Length: 9000000") + string(noise(1<<20)), "HTTP/1.1 408"},
		"silent backend": {Limits{Stall: short}, request("GET", "/", "Connection: close"), "HTTP/1.1 504"},
	} {
		t.Run(name, func(t *testing.T) {
			got := limited(t, c.limits, ignore).dial().send(c.sent).rest()
			equal(t, "response", got[:min(len(got), 12)], c.want)
		})
	}
}

func TestDrippingDoesNotExtendTheHeadsTime(t *testing.T) {
	client := limited(t, Limits{Head: short}, ignore).dial().send("GET / HTTP/1.1\r\n")
	go func() {
		for range 100 {
			client.send("A: b\r\n")
			time.Sleep(short / 10)
		}
		client.send("Host: h\r\n\r\n")
	}()
	equal(t, "status", client.answer().StatusCode, 408)
}

func TestProgressExtendsAnExchange(t *testing.T) {
	const pieces = 20
	g := limited(t, Limits{Stall: 2 * short, Idle: short, Head: short}, func(p *peer) {
		p.head()
		p.send(fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", pieces))
		for range pieces {
			p.send(p.take(1))
		}
	})
	client := g.dial().send(request("PUT", "/", fmt.Sprint("Content-Length: ", pieces)))
	client.head()
	for range pieces {
		time.Sleep(short / 5)
		client.send("x").expect("x")
	}
}

func TestClientThatDoesNotReadIsDropped(t *testing.T) {
	g := limited(t, Limits{Client: short}, flood)
	g.dial().send(request("GET", "/"))
	g.awaitCount(200, 1)
	eventually(t, "it is closed", func() bool { return g.connections.Load() == 0 })
}

func TestConnectionsPastTheLimitGet503(t *testing.T) {
	g := limited(t, Limits{Connections: 2}, ignore)
	first, second := g.dial(), g.dial()
	surplus := g.dial()
	equal(t, "surplus", surplus.get("/ok").StatusCode, 503)
	equal(t, "admitted", first.get("/ok").StatusCode, 200)
	second.Close()
	surplus.Close()
	eventually(t, "there is room", func() bool { return g.connections.Load() == 1 })
	equal(t, "later", g.dial().get("/ok").StatusCode, 200)
}

func TestLargeHeadsCannotCrowdOutOrdinaryRequests(t *testing.T) {
	const memory = 2 << 20
	g := limited(t, Limits{Memory: memory}, ignore)
	var last *peer
	for range 40 {
		last = g.dial().send("GET / HTTP/1.1\r\nCookie: " + strings.Repeat("a", 100<<10))
		time.Sleep(5 * time.Millisecond)
	}
	equal(t, "one more large head", last.answer().StatusCode, 503)
	equal(t, "an ordinary request", g.dial().get("/ok").StatusCode, 200)
	equal(t, "within the cap", g.budget.Used() <= memory, true)
}

func TestRequestsPastTheMemoryCapGet503(t *testing.T) {
	g := limited(t, Limits{Memory: 1 << 20}, ignore)
	g.budget.Add(1 << 20)
	equal(t, "at the cap", g.dial().get("/ok").StatusCode, 503)
	g.budget.Add(-1 << 20)
	equal(t, "below it", g.dial().get("/ok").StatusCode, 200)
}

func TestStuckBackendCannotStarveOtherRoutes(t *testing.T) {
	g := limited(t, Limits{Memory: 1 << 20}, ignore)
	var last *peer
	for range 2 * g.budget.Limit / exchangeCost {
		last = g.dial().send(request("GET", "/"))
		time.Sleep(time.Millisecond)
	}
	equal(t, "its own requests", last.answer().StatusCode, 503)
	eventually(t, "another route is served", func() bool { return g.dial().get("/ok").StatusCode == http.StatusOK })
}

func TestDrippingBodyIsDroppedWhileMemoryIsShort(t *testing.T) {
	t.Parallel()
	const taken = 800 << 10
	g := limited(t, Limits{Memory: 1 << 20}, ignore)
	g.budget.Add(taken)
	defer g.budget.Add(-taken)
	client := g.dial().send(request("PUT", "/", "Content-Length: 1000"))
	go func() {
		for range 1000 {
			if _, err := client.Write([]byte("x")); err != nil {
				return
			}
			time.Sleep(short / 2)
		}
	}()
	equal(t, "status", client.answer().StatusCode, 408)
}

func TestRunningOutOfDescriptorsGets503AndBlamesNoEndpoint(t *testing.T) {
	closed := make(chan struct{})
	pooled := scripted(t, func(p *peer) { p.head(); p.send(okResponse).rest(); close(closed) })
	other := named(t, "ok")
	g := serve(t, to("/pooled", pooled), to("/", other))
	client := g.dial()
	client.get("/pooled")
	var files unix.Rlimit
	equal(t, "error", unix.Getrlimit(unix.RLIMIT_NOFILE, &files), nil)
	restore := func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &files) }
	defer restore()
	equal(t, "error", unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: files.Max}), nil)
	equal(t, "status", client.get("/").StatusCode, 503)
	receive(t, closed)
	restore()
	equal(t, "strikes", g.pools.balancer(other).all[0].strikes.Load(), 0)
	equal(t, "later", client.get("/").body, "ok")
}

// memoryInUse counts live objects and stacks. The gaps between objects here are mostly the clients' garbage.
func memoryInUse() int {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}

// browserHead fills about a quarter of an HPACK table.
var browserHead = func() []string {
	pairs := with(":method", "POST")
	for i := range 16 {
		pairs = append(pairs, fmt.Sprint("x-field-", i), strings.Repeat("v", 30))
	}
	return pairs
}()

func TestIdleConnectionsAreSmall(t *testing.T) {
	const count, limit = 1000, 12_000
	id := newIdentity("example.com")
	secure := func(conn net.Conn, protocol string) *peer {
		config := id.client("example.com")
		config.NextProtos = []string{protocol}
		return newPeer(t, tls.Client(conn, config))
	}
	for _, c := range []struct {
		name     string
		protocol route.Protocol
		use      func(net.Conn)
	}{
		{"plain", route.HTTP, func(conn net.Conn) { newPeer(t, conn).get("/") }},
		{"TLS", route.HTTPS, func(conn net.Conn) { secure(conn, "http/1.1").get("/") }},
		{"TLS after an upload", route.HTTPS, func(conn net.Conn) { secure(conn, "http/1.1").send(post(string(noise(32 << 10)))).answer() }},
		{"HTTP2", route.HTTPS, func(conn net.Conn) { secure(conn, "h2").frames().open(true, getRoot...).outcome() }},
		{"HTTP2 after a browser's upload", route.HTTPS, func(conn net.Conn) {
			f := secure(conn, "h2").frames().indexing().open(false, browserHead...)
			_ = f.WriteData(f.id, true, noise(16<<10))
			f.outcome()
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := newGateway(t, Options{}).listen(id.listen(c.protocol, "", named(t, "ok")))
			kept := make([]int, 0, count)
			t.Cleanup(func() {
				for _, fd := range kept {
					unix.Close(fd)
				}
			})
			before := memoryInUse()
			for range count {
				conn := must(net.Dial("tcp", g.address))
				c.use(conn)
				// Only the descriptor is kept, so that the clients take none of the memory.
				_ = must(conn.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) { kept = append(kept, must(unix.Dup(int(fd)))) })
				conn.Close()
			}
			g.awaitCount(200, count)
			eventually(t, "no buffer is held", func() bool { return g.budget.Used() == 0 })
			each := (memoryInUse() - before) / count
			if each >= limit {
				time.Sleep(parkAfter + short)
				each = (memoryInUse() - before) / count
			}
			t.Logf("%d bytes for each idle connection", each)
			equal(t, fmt.Sprint(each, " bytes is within the limit"), each < limit || raceDetector, true)
		})
	}
}

func TestShareOfAMemoryLimit(t *testing.T) {
	small, none := Limits{}.within(128<<20), Limits{}.within(math.MaxInt64)
	equal(t, "for requests", small.Memory, 32<<20)
	equal(t, "connections", small.Connections, min(5461, connectionLimit()))
	equal(t, "for requests, with no limit", none.Memory, 256<<20)
	equal(t, "connections, with no limit", none.Connections, connectionLimit())
}

func TestParkedConnectionServesOn(t *testing.T) {
	t.Parallel()
	g, k := withKernel(t, Limits{}, to("/", named(t, "ok")), to("/none"))
	k.moving.Store(true)
	lent, _ := g.lentClient(k)
	plain := g.dial()
	plain.get("/none")
	time.Sleep(parkAfter + short)
	equal(t, "reclaims", k.reclaims.Load(), 0)
	equal(t, "bodies", lent.get("/").body+plain.get("/").body, "okok")
}
