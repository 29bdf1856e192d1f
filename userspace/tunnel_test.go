package userspace

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/route"
)

const upgradeResponse = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

var upgradeRequest = request("GET", "/", "Connection: Upgrade", "Upgrade: websocket")

func echoBytes(p *peer) { _, _ = io.Copy(p, p.in) }

func echoAfterUpgrade(p *peer) {
	p.head()
	echoBytes(p.send(upgradeResponse))
}

func serveTCP(t *testing.T, limits Limits, service *route.Service) *gateway {
	return newGateway(t, Options{Limits: limits}).open(&route.Port{Listeners: []*route.Listener{listen(route.TCP, "", to("/", service))}})
}

func expectReset(t *testing.T, p *peer) {
	t.Helper()
	_, err := io.ReadAll(p.in)
	equal(t, "reset", errors.Is(err, syscall.ECONNRESET), true)
}

func TestWebSocketOutlivesItsEndpointsRemoval(t *testing.T) {
	g := serve(t, to("/", scripted(t, echoAfterUpgrade)))
	client := g.dial()
	client.send(upgradeRequest).expect(upgradeResponse)
	g.route(to("/", named(t, "new")))
	client.send("ping").expect("ping")
	equal(t, "a new request", g.dial().get("/").body, "new")
	g.awaitCount(101, 1)
}

func TestRefusedUpgradeMakesNoTunnel(t *testing.T) {
	service, heads := recorder(t, okResponse)
	client := serve(t, to("/", service), weighted(to("/admin", service), 0)).dial()
	client.send(upgradeRequest + request("GET", "/admin")).expect(okResponse)
	equal(t, "the request behind it", client.answer().StatusCode, 500)
	equal(t, "requests forwarded", len(heads), 1)
}

func TestTCPRouteCopiesEveryByteAndHalfCloses(t *testing.T) {
	g := serveTCP(t, Limits{}, merged(refusing(t), scripted(t, echoBytes)))
	data := string(noise(8 << 20))
	for range 2 {
		client := g.dial()
		go func() { client.send(data).closeWrite() }()
		equal(t, "echo", client.rest(), data)
	}
	eventually(t, "both are counted", func() bool {
		total, _ := g.counted()
		return total.Streams[0].Stream == meter.Stream{Connections: 2, Received: 16 << 20, Sent: 16 << 20}
	})
}

// A client under Nagle's algorithm would wait 40 ms to send more.
func TestTCPRouteAcknowledgesAtOnceAfterAGreeting(t *testing.T) {
	heard := make(chan string)
	client := serveTCP(t, Limits{}, scripted(t, func(p *peer) {
		heard <- p.send("220").take(1)
		p.rest()
	})).dial()
	client.expect("220")
	client.send("a")
	equal(t, "the backend got", receive(t, heard), "a")
	_ = must(client.Conn.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) {
		equal(t, "unacknowledged bytes", must(unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)), 0)
	})
}

func TestTCPRouteResets(t *testing.T) {
	t.Run("with no endpoint", func(t *testing.T) {
		g := serveTCP(t, Limits{}, &route.Service{})
		// The reset may be so quick that the dial reports it.
		conn, err := net.Dial("tcp", g.address)
		if err == nil {
			defer conn.Close()
			_, err = newPeer(t, conn).in.ReadByte()
		}
		equal(t, "reset", errors.Is(err, syscall.ECONNRESET), true)
	})
	t.Run("when the backend does", func(t *testing.T) {
		expectReset(t, serveTCP(t, Limits{}, scripted(t, func(p *peer) { p.take(1); p.reset() })).dial().send("x"))
	})
	t.Run("when idle", func(t *testing.T) { expectReset(t, serveTCP(t, Limits{Stream: short}, scripted(t, echoBytes)).dial()) })
	t.Run("at the drain's deadline", func(t *testing.T) {
		g := serveTCP(t, Limits{}, scripted(t, echoBytes))
		client := g.dial()
		client.send("a").expect("a")
		ctx, deadline := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- g.Shutdown(ctx) }()
		g.awaitClosed()
		client.send("b").expect("b")
		deadline()
		expectReset(t, client)
		equal(t, "error", receive(t, stopped), context.Canceled)
	})
}
