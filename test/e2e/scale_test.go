package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// TestLongIdleConnectionsAreCheap opens 50,000 connections, or as many as the limit on open files allows.
// `make test-scale` runs it in a guest that allows them all.
func TestLongIdleConnectionsAreCheap(t *testing.T) {
	needLong(t)
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	// The agent keeps a fifth of its descriptors from clients.
	descriptors := int(min(limit.Cur, 1<<20)) * 79 / 100
	// A connection that has been lent also holds a leg, here and in the agent.
	for name, idle := range map[string]struct {
		connections, requests int
		pinned                float64
	}{
		"after one request": {min(50_000, descriptors), 1, 0},
		"after several":     {min(50_000, descriptors/2), 4, 0.2},
	} {
		t.Run(name, func(t *testing.T) {
			aloneInBothLanes(t, func(b *bed) {
				b.backendsAt(b.spread(b.Backend)...)
				fronts := b.spread(b.Gateway)
				b.start(split(1, 0))
				b.warm()
				before := b.usage()
				clients := make([]*client, idle.connections)
				b.inParallel(len(clients), func(i int) error {
					conn, err := b.tryDial(netip.AddrPortFrom(fronts[i%len(fronts)], b.address.Port()))
					if err != nil {
						return err
					}
					b.Cleanup(func() { conn.Close() })
					clients[i] = b.over(conn)
					for sent := 0; sent < idle.requests && err == nil; sent++ {
						_, err = clients[i].do(call{})
					}
					return err
				})
				b.expectCheap(len(clients), before)
				b.Logf("map entries: %v", b.metrics().By("shunt_bpf_map_entries", "map"))
				b.expectPinned(idle.pinned)
				b.inParallel(len(clients), func(i int) error {
					_, err := clients[i].do(call{})
					return err
				})
				if strings.Contains(b.agent.Output(), "too many open files") {
					b.Error("the agent ran out of descriptors below its limit on clients")
				}
			})
		})
	}
}

func TestLongIdleSecureConnectionsAreCheap(t *testing.T) {
	needLong(t)
	const connections = 10_000
	for _, protocol := range []string{"http/1.1", "h2"} {
		t.Run(strings.TrimSuffix(protocol, "/1.1"), func(t *testing.T) {
			b := newBed(t, false)
			certificate := b.newCertificate()
			b.write("secret.yaml", certificate.Secret())
			b.write("gateway.yaml", fixture.Gateway("", fixture.HTTPS))
			rigtest.Serve(t, b.Backend, 8000, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			b.write("backends.yaml", fixture.Service("app", "", b.Backend.Addr(8000)))
			b.start(httpRoute(fixture.To("app")))
			before, config := b.usage(), certificate.Client("app.example.test")
			b.inParallel(connections, func(int) error {
				// A transport of its own keeps each connection open.
				transport := &http.Transport{DialContext: b.Client.DialContext, TLSClientConfig: config.Clone(), ForceAttemptHTTP2: protocol == "h2"}
				b.Cleanup(transport.CloseIdleConnections)
				response, err := transport.RoundTrip(httptest.NewRequest(http.MethodGet, "https://"+b.Gateway.Addr(443).String(), nil))
				if err == nil && (response.Body.Close() != nil || response.StatusCode != http.StatusOK || response.ProtoAtLeast(2, 0) != (protocol == "h2")) {
					err = fmt.Errorf("got %s %s", response.Proto, response.Status)
				}
				return err
			})
			b.expectCheap(connections, before)
		})
	}
}

// expectCheap waits until the agent has parked its connections, and weighs them.
func (b *bed) expectCheap(connections int, before fixture.Usage) {
	b.Helper()
	time.Sleep(8 * time.Second)
	after := b.usage()
	each := (after.Resident + after.Maps - before.Resident - before.Maps) / connections
	b.Logf("%d connections cost %d bytes each: %+v, from %+v", connections, each, after, before)
	if after.Descriptors < connections || each > 12_000 {
		b.Error("want them all open, at under 12 KB each")
	}
}

// spread gives a host more addresses, since one has too few ports for all the connections to it.
func (b *bed) spread(host *rig.Host) []netip.Addr {
	addresses := []netip.Addr{host.IPv4}
	for i := range 7 {
		addresses = append(addresses, addresses[i].Next())
	}
	b.must(host.AddAddrs(rig.Device, addresses[1:]...))
	return addresses
}

// inParallel calls f for each number below count, several at a time, until one fails.
func (b *bed) inParallel(count int, f func(int) error) {
	b.Helper()
	const workers = 32
	group, ctx := errgroup.WithContext(b.Context())
	for first := range workers {
		group.Go(func() (err error) {
			for i := first; i < count && err == nil && ctx.Err() == nil; i += workers {
				err = f(i)
			}
			return err
		})
	}
	b.must(group.Wait())
}

// TestLongSoak repeats a cycle of traffic, route changes, streams and broken connections. What the agent
// holds between cycles must be no more in the last third than it was in the first.
func TestLongSoak(t *testing.T) {
	needLong(t)
	t.Parallel()
	b := withStreams(newBed(t, true))
	b.write("streams.yaml", steered.split(1, 1)+passthrough.split(1, 1)+
		fixture.Route("HTTPRoute", "socket", "", "matches: [{path: {value: /chat}}], "+fixture.Split("socket", 1, 1)))
	b.start(split(1, 1))

	held := map[string][]int{}
	for cycle, end := 1, time.Now().Add(*soakTime); time.Now().Before(end); cycle++ {
		b.underLoad(func() {
			b.change("routes.yaml", changingRoutes(cycle))
			b.load(30, 30, wideMix)
			for _, kind := range streamKinds {
				s := b.open(kind)
				b.must(s.ping())
				s.Close()
			}
			broken := b.warm()
			streaming(b.bed, broken, 1<<28)
			reset(broken.Conn)
			broken = b.warm()
			b.expectStatus(broken, call{order: order{Upload: 1, HangUp: beforeHead}}, http.StatusBadGateway)
			broken.Close()
		})
		b.expectAllClosed()
		time.Sleep(time.Second)

		metrics, usage := b.metrics(), b.usage()
		now := metrics.By("shunt_bpf_map_entries", "map")
		now["resident KiB"], now["BPF KiB"], now["descriptors"] = usage.Resident>>10, usage.Maps>>10, usage.Descriptors
		now["goroutines"], now["series"] = metrics.Sum("go_goroutines"), len(metrics)
		for name, value := range now {
			held[name] = append(held[name], value)
		}
	}
	for name, samples := range held {
		third := (len(samples) + 2) / 3
		early, late := slices.Max(samples[:third]), slices.Sorted(slices.Values(samples[len(samples)-third:]))[third/2]
		b.Logf("%s: at most %d in the first third, a median of %d in the last", name, early, late)
		if late > early+early/10+5 {
			b.Errorf("%s grew: %v", name, samples)
		}
	}
	b.expectPinned(0.5)
}
