package loader

// These tests play clients and backends, packet by packet, on a tap device. Behind it run the real
// programs, loader, proxy and sockets, in a network namespace that only this process has.

import (
	"context"
	"errors"
	testflag "flag"
	"log"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/internal/lane"
	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace"
)

const (
	// isolatedVar holds the id of the process that has moved, so that its children move again.
	isolatedVar = "SHUNT_TEST_ISOLATED"
	tapName     = "tap0"
	testFlows   = 4096
	// Clients whose port is at least goOnlyPort are never lent.
	goOnlyPort = 50000
)

var (
	long = testflag.Bool("long", false, "also run the slow tests, whose names begin with TestLong")

	gatewayV4, gatewayV6 = netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("fd00::1")
	gatewayMAC           = net.HardwareAddr{2, 0, 0, 0, 0, 1}
	trustedProxies       = []netip.Prefix{netip.MustParsePrefix("10.3.0.0/16"), netip.MustParsePrefix("fd00:3::/32")}

	notIsolated error
	openTap     = sync.OnceValues(createTap)
	running     *gateway
)

func TestMain(m *testing.M) {
	if pid := strconv.Itoa(os.Getpid()); os.Getenv(isolatedVar) != pid {
		// Only one thread moves, and exec makes it the whole process.
		runtime.LockOSThread()
		if notIsolated = unix.Unshare(unix.CLONE_NEWNET); notIsolated == nil {
			log.Fatal(errors.Join(os.Setenv(isolatedVar, pid), unix.Exec("/proc/self/exe", os.Args, os.Environ())))
		}
	}
	// Coverage varies with timing, so the fuzzer would spend all its time shrinking inputs that pass.
	if err := testflag.Set("test.fuzzminimizetime", "0"); err != nil {
		log.Fatal(err)
	}
	if path := os.Getenv(objectVar); path != "" {
		var err error
		if compiledPrograms, err = os.ReadFile(path); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

func needLong(t *testing.T) {
	t.Helper()
	if !*long {
		t.Skip("slow: run by make test-long")
	}
}

func createTap() (int, error) {
	for name, value := range map[string]string{"tcp_invalid_ratelimit": "0", "tcp_no_metrics_save": "1"} {
		if err := os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0); err != nil {
			return 0, err
		}
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	request, _ := unix.NewIfreq(tapName) // The name is short enough.
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return 0, err
	}
	tap, err := netlink.LinkByName(tapName)
	if err != nil {
		return 0, err
	}
	// With no queue, what a frame makes the programs send can be read as soon as its write returns.
	noQueue := &netlink.GenericQdisc{QdiscType: "noqueue", QdiscAttrs: netlink.QdiscAttrs{LinkIndex: tap.Attrs().Index, Parent: netlink.HANDLE_ROOT}}
	return fd, errors.Join(netlink.LinkSetHardwareAddr(tap, gatewayMAC), netlink.LinkSetTxQLen(tap, 1<<14), netlink.QdiscAdd(noQueue),
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}),
		connect(tap, netip.PrefixFrom(gatewayV4, 8)), connect(tap, netip.PrefixFrom(gatewayV6, 16)))
}

// connect gives an interface an address, and a route on which sockets retransmit soon.
func connect(device netlink.Link, address netip.Prefix) error {
	mask := net.CIDRMask(address.Bits(), address.Addr().BitLen())
	own := &netlink.Addr{IPNet: &net.IPNet{IP: address.Addr().AsSlice(), Mask: mask}, Flags: unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE}
	return errors.Join(netlink.LinkSetARPOff(device), netlink.LinkSetUp(device), netlink.AddrAdd(device, own), netlink.RouteAdd(&netlink.Route{
		LinkIndex: device.Attrs().Index, Dst: &net.IPNet{IP: address.Masked().Addr().AsSlice(), Mask: mask}, RtoMin: 10, RtoMinLock: true,
	}))
}

// gateway is an agent whose flows the tests can see and disturb.
type gateway struct {
	*Loader
	proxy    *userspace.Proxy
	tap      int
	capacity int
	// watched holds a *watchedFlow for each client's address.
	watched sync.Map
	// dawdles makes Go pause around its calls, so that packets get between them.
	dawdles atomic.Bool
}

// gatewayWith keeps one gateway from test to test, since the verifier takes its time.
func gatewayWith(t testing.TB, flows int) *gateway {
	t.Helper()
	if notIsolated != nil {
		rigtest.Missing(t, "needs a network namespace: %v", notIsolated)
	}
	if running != nil && running.capacity == flows {
		return running
	}
	if old := running; old != nil {
		running = nil
		_ = old.proxy.Shutdown(expiredContext()) // It reports the deadline.
		rigtest.Must(t, old.Close())
	}
	tap, err := openTap()
	rigtest.Must(t, err)
	l, err := Start(Options{PinPath: os.TempDir(), Meter: meter.New(), Log: slog.New(slog.DiscardHandler), Flows: flows})
	rigtest.Must(t, err)
	running = &gateway{Loader: l, tap: tap, capacity: flows}
	running.proxy = userspace.New(userspace.Options{Kernel: running, Meter: l.meter, TrustedProxies: trustedProxies})
	return running
}

func expiredContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (g *gateway) serve(table *route.Table) error {
	var bindErr error
	err := g.Apply(table, func() { bindErr = g.proxy.Apply(table) })
	return errors.Join(err, bindErr)
}

func (g *gateway) Open(client lane.Socket, port *route.Port, trusted bool, _ int, wake func()) lane.Flow {
	from := client.RemoteAddr().(*net.TCPAddr).AddrPort()
	if from.Port() >= goOnlyPort {
		return nil
	}
	g.dawdle()
	w := &watchedFlow{gateway: g, poke: wake}
	// The tests close connections by the hundred, and need each next one lent all the same.
	f, ok := g.Loader.Open(client, port, trusted, provenAfter, w.wakeWithCause).(*flow)
	if !ok {
		return nil
	}
	w.lending.Lock()
	defer w.lending.Unlock()
	w.flow = f
	g.watched.Store(netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), w)
	return w
}

func (g *gateway) dawdle() {
	if g.dawdles.Load() && rand.N(3) == 0 {
		time.Sleep(rand.N(time.Millisecond))
	}
}

type watchedFlow struct {
	*flow
	gateway *gateway
	// poke wakes Go for no reason.
	poke    func()
	lending sync.Mutex
	lent    bool
	// doomed turns the next Reclaim into what Go does at a deadline.
	doomed, closed atomic.Bool
}

func (f *watchedFlow) Lend(client lane.Position, legs []lane.Leg) {
	f.gateway.dawdle()
	f.lending.Lock()
	defer f.lending.Unlock()
	f.flow.Lend(client, legs)
	f.lent = true
}

// wakeWithCause drops events that come late, so that a loan ends only when a test means it to.
func (f *watchedFlow) wakeWithCause() {
	f.lending.Lock()
	defer f.lending.Unlock()
	if f.flow != nil && f.lent && (f.state() != idle || f.Spent != 0) {
		f.poke()
	}
}

func (f *watchedFlow) Reclaim() (lane.Handback, bool) {
	f.gateway.dawdle()
	defer f.gateway.dawdle()
	if !f.doomed.Load() {
		f.lending.Lock()
		defer f.lending.Unlock()
		back, ok := f.flow.Reclaim()
		f.lent = !ok
		return back, ok
	}
	back := f.Abort()
	back.Dead, back.Spent = true, 1<<lane.MaxLegs-1
	return back, true
}

func (f *watchedFlow) Close() {
	f.gateway.dawdle()
	f.closed.Store(true)
	f.flow.Close()
}

var testGateway = route.Name{Namespace: "test", Name: "gateway"}

func backendAt(endpoints ...netip.AddrPort) *route.Backend {
	name := "test/" + endpoints[0].String()
	return &route.Backend{Name: name, Weight: 1, Service: &route.Service{Name: name, Endpoints: endpoints}}
}

func prefixRule(prefix string, backends ...*route.Backend) *route.Rule {
	return &route.Rule{Matches: []route.Match{{PathKind: route.PathPrefix, Path: prefix}}, Backends: backends}
}

func routeOf(name string, rules ...*route.Rule) *route.Route {
	r := &route.Route{Kind: route.HTTPRoute, Name: route.Name{Namespace: "test", Name: name}, Gateway: testGateway, Rules: rules}
	for i, rule := range rules {
		rule.Route, rule.Index = r, i
	}
	return r
}

func portOf(listeners ...*route.Listener) *route.Port {
	return &route.Port{Gateway: testGateway, Number: 80, Bind: netip.AddrPortFrom(netip.Addr{}, 80), Listeners: listeners}
}

func tableOf(routes ...*route.Route) *route.Table {
	l := &route.Listener{}
	for _, r := range routes {
		if l.Routes = append(l.Routes, route.Attachment{Route: r}); r.Kind == route.TCPRoute {
			l.Protocol = route.TCP
		}
	}
	return route.Compile("", []*route.Port{portOf(l)}, nil)
}
