package e2e

import (
	"fmt"
	"io/fs"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shunt-gateway/shunt/examples"
	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// patience bounds each wait. Nothing that works comes near it, even with loss on a busy machine.
const patience = 60 * time.Second

// bed is one test's world: a rig, the origins v1 and v2, a folder of manifests, and an agent.
type bed struct {
	*testing.T
	*rig.Rig
	kernel    bool
	dir, pins string
	ledger    *ledger
	agent     *rig.Agent
	// home is where the agent runs, and address is what clients dial.
	home    *rig.Namespace
	address netip.AddrPort
	// forwardedFor is the X-Forwarded-For that every request must arrive with.
	forwardedFor string
}

// inBothLanes runs a test with the kernel lanes on and off, in parallel with others.
func inBothLanes(t *testing.T, test func(*bed)) {
	t.Parallel()
	eachLane(t, func(t *testing.T, kernel bool) {
		t.Parallel()
		test(newBed(t, kernel))
	})
}

// aloneInBothLanes is for tests that measure time or memory, and so run one at a time.
func aloneInBothLanes(t *testing.T, test func(*bed)) {
	eachLane(t, func(t *testing.T, kernel bool) { test(newBed(t, kernel)) })
}

func eachLane(t *testing.T, test func(t *testing.T, kernel bool)) {
	t.Run("go", func(t *testing.T) { test(t, false) })
	t.Run("kernel", func(t *testing.T) { test(t, true) })
}

// newBed returns a bed whose Gateway and Services are written, and whose agent is yet to start.
func newBed(t *testing.T, kernel bool) *bed {
	r := rigtest.New(t)
	b := &bed{
		T: t, Rig: r, kernel: kernel, dir: t.TempDir(), pins: filepath.Join(rigtest.BPFFS(t), "shunt"),
		ledger: newLedger(), home: r.Gateway.Namespace, address: r.Gateway.Addr(80), forwardedFor: r.Client.IPv4.String(),
	}
	rigtest.Serve(t, r.Backend, rig.PortV1, origin{"v1", b.ledger})
	rigtest.Serve(t, r.Backend, rig.PortV2, origin{"v2", b.ledger})
	b.write("gateway.yaml", b.example("gateway.yaml"))
	b.backendsAt(r.Backend.IPv4)
	t.Cleanup(b.report)
	return b
}

// sub runs a subtest on the same bed.
func (b *bed) sub(name string, test func(*bed)) {
	b.Run(name, func(t *testing.T) {
		inner := *b
		inner.T = t
		test(&inner)
	})
}

func (b *bed) report() {
	for _, fault := range b.ledger.faults() {
		b.Error(fault)
	}
	if b.Failed() && b.agent != nil {
		output := b.agent.Output()
		b.Logf("the agent printed:\n%s", output[max(0, len(output)-4000):])
	}
}

func (b *bed) must(err error) {
	b.Helper()
	rigtest.Must(b, err)
}

func (b *bed) example(names ...string) (manifest string) {
	for _, name := range names {
		text, err := fs.ReadFile(examples.Files, name)
		b.must(err)
		manifest += "---\n" + string(text)
	}
	return manifest
}

func (b *bed) write(name, text string) {
	b.Helper()
	b.must(os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o644))
}

// change rewrites a manifest, and waits until the agent serves it.
func (b *bed) change(name, text string) {
	b.Helper()
	b.must(b.agent.Reload(b.Context(), func() error { b.write(name, text); return nil }))
}

func (b *bed) backendsAt(ips ...netip.Addr) {
	var v1, v2 []netip.AddrPort
	for _, ip := range ips {
		v1, v2 = append(v1, netip.AddrPortFrom(ip, rig.PortV1)), append(v2, netip.AddrPortFrom(ip, rig.PortV2))
	}
	b.write("backends.yaml", fixture.Service("my-app-v1", "", v1...)+fixture.Service("my-app-v2", "", v2...))
}

func (b *bed) useIPv6() {
	b.address, b.forwardedFor = b.Gateway.Addr6(80), b.Client.IPv6.String()
	b.backendsAt(b.Backend.IPv6)
}

func httpRoute(rules ...string) string { return fixture.Route("HTTPRoute", "app", "", rules...) }

func split(v1, v2 int) string { return httpRoute(fixture.Split("my-app", v1, v2)) }

func (b *bed) command(flags ...string) *exec.Cmd {
	mode := map[bool]string{true: "--kernel=on", false: "--kernel=off"}[b.kernel]
	return exec.Command(shunt, append([]string{"run", "-f", b.dir, "--pin-path", b.pins, mode}, flags...)...)
}

func (b *bed) start(routes string, flags ...string) {
	b.Helper()
	b.write("routes.yaml", routes)
	b.launch(b.command(flags...))
}

func (b *bed) launch(cmd *exec.Cmd) {
	b.Helper()
	var err error
	b.agent, err = b.home.StartAgent(b.Context(), cmd)
	b.must(err)
}

// run runs a program in a namespace, and returns its output.
func (b *bed) run(ns *rig.Namespace, program string, args ...string) string {
	b.Helper()
	output, err := ns.Run(b.Context(), rigtest.NeedTool(b, program), args...)
	b.must(err)
	return output
}

func (b *bed) addHost(name string) *rig.Host {
	host, err := b.AddHost(name)
	b.must(err)
	return host
}

func (b *bed) metrics() rig.Metrics {
	b.Helper()
	metrics, err := b.agent.Metrics(b.Context())
	b.must(err)
	return metrics
}

func (b *bed) usage() fixture.Usage {
	usage, err := fixture.UsageOf(b.agent.PID())
	b.must(err)
	return usage
}

// segments counts the TCP segments that reached a socket in the agent's namespace.
func (b *bed) segments() int { return int(rigtest.Counter(b, b.home, "TcpInSegs")) }

// within waits for check to return nil.
func (b *bed) within(limit time.Duration, check func() error) {
	b.Helper()
	deadline := time.Now().Add(limit)
	for {
		late := time.Now().After(deadline)
		err := check()
		if err == nil {
			return
		}
		if late {
			b.Fatalf("after %v: %v", limit, err)
		}
		time.Sleep(25 * time.Millisecond)
	}
}

// expectCounted checks that the agent has counted exactly these requests, and that the kernel, if it is
// on, carried at least a share of them.
func (b *bed) expectCounted(requests int, share float64) {
	b.Helper()
	b.within(15*time.Second, func() error {
		if _, all := b.metrics().Requests(); all != requests {
			return fmt.Errorf("counted %d requests, want %d; hand-backs: %v", all, requests, b.metrics().Handbacks())
		}
		return nil
	})
	b.expectPinned(share)
}

func (b *bed) expectPinned(share float64) {
	b.Helper()
	metrics := b.metrics()
	pinned, all := metrics.Requests()
	switch {
	case !b.kernel && pinned != 0:
		b.Errorf("%d requests were pinned with the kernel off", pinned)
	case b.kernel && float64(pinned) < share*float64(all):
		b.Errorf("pinned %d of %d, want %.0f%%; hand-backs: %v", pinned, all, 100*share, metrics.Handbacks())
	case b.kernel:
		b.Logf("pinned %d of %d; hand-backs: %v", pinned, all, metrics.Handbacks())
	}
}

// expectAllClosed waits until the agent holds no client, and no origin is still answering.
func (b *bed) expectAllClosed() {
	b.Helper()
	b.within(10*time.Second, func() error {
		open, answering := b.metrics().Sum("shunt_open_connections"), b.ledger.answering.Load()
		if open != 0 || answering != 0 {
			return fmt.Errorf("the agent holds %d connections, and the origins are answering %d requests", open, answering)
		}
		return nil
	})
}

// expectShare allows five standard deviations, which a fair draw exceeds once in two million runs.
func (b *bed) expectShare(what string, got, total int, share float64) {
	b.Helper()
	mean := share * float64(total)
	if math.Abs(float64(got)-mean) > 5*math.Sqrt(mean*(1-share)) {
		b.Errorf("%s got %d of %d, want about %.0f", what, got, total, mean)
	}
}

func (b *bed) expectContains(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}
