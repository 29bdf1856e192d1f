package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// forger sends segments from addresses in 10.202.0.0/16, which the node routes to a host that ignores them.
type forger struct {
	*bed
	socket int
	sent   uint32
}

func (b *bed) newForger() *forger {
	f, host := &forger{bed: b}, b.addHost("forger")
	b.must(host.Sysctl("net.ipv4.ip_forward", "0"))
	b.run(b.Node, "ip", "route", "add", "10.202.0.0/16", "via", host.IPv4.String())
	b.must(host.Do(func() (err error) {
		f.socket, err = syscall.Socket(syscall.AF_INET, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, syscall.IPPROTO_RAW)
		return err
	}))
	b.Cleanup(func() { syscall.Close(f.socket) })
	return f
}

// knock begins handshakes on a port of the gateway, and pretends to finish every fourth by a guess.
func (f *forger) knock(port uint16, count int) {
	const syn, ack = 0x02, 0x10
	for range count {
		f.sent++
		from := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 202, byte(f.sent >> 8), byte(f.sent)}), uint16(1024+f.sent>>16))
		seq := f.sent * 0x9e3779b1
		if f.send(from, f.Gateway.Addr(port), syn, seq, 0); f.sent%4 == 0 {
			f.send(from, f.Gateway.Addr(port), ack, seq+1<<30, ^seq)
		}
	}
}

func (f *forger) send(from, to netip.AddrPort, flags byte, seq, ack uint32) {
	const size = 20
	addresses := slices.Concat(from.Addr().AsSlice(), to.Addr().AsSlice())
	tcp := binary.BigEndian.AppendUint32(nil, uint32(from.Port())<<16|uint32(to.Port()))
	tcp = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(tcp, seq), ack)
	tcp = append(tcp, size<<2, flags, 0xff, 0xff, 0, 0, 0, 0)
	sum := uint32(syscall.IPPROTO_TCP + size)
	for word := range slices.Chunk(slices.Concat(addresses, tcp), 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	binary.BigEndian.PutUint16(tcp[16:], ^uint16(sum%0xffff))
	// Linux fills in the IP header's length and checksum.
	packet := slices.Concat([]byte{0x45, 0, 0, 0, 0, 0, 0, 0, 64, syscall.IPPROTO_TCP, 0, 0}, addresses, tcp)
	f.must(syscall.Sendto(f.socket, packet, 0, &syscall.SockaddrInet4{Addr: to.Addr().As4()}))
}

func (b *bed) mapEntries(name string) int {
	return b.metrics().By("shunt_bpf_map_entries", "map")[name]
}

func (b *bed) expectGrowthUnder(limit int, before fixture.Usage) {
	b.Helper()
	now := b.usage()
	grown := now.Resident + now.Maps - before.Resident - before.Maps
	if b.Logf("the agent grew by %d KiB", grown>>10); grown > limit {
		b.Errorf("want under %d KiB", limit>>10)
	}
}

// Each port gets more SYNs than the steered lane has source ports.
func TestSYNFlood(t *testing.T) {
	const rounds, perRound = 40, 1000
	inBothLanes(t, func(plain *bed) {
		b := withStreams(plain)
		forger := b.newForger()
		b.start(split(1, 0) + steered.split(1, 0))
		established := b.openInKernel(steered)
		b.load(4, 100, apiMix)
		before, mostEntries := b.usage(), 0
		b.underLoad(func() {
			for range rounds {
				forger.knock(b.address.Port(), perRound)
				forger.knock(steered.port, perRound)
				c, s := b.warm(), b.open(steered)
				b.must(errors.Join(s.ping(), established.ping(), s.Close(), c.Close()))
				mostEntries = max(mostEntries, b.mapEntries("steered"))
			}
			time.Sleep(1200 * time.Millisecond) // The entries are counted once a second.
		})
		mostEntries = max(mostEntries, b.mapEntries("steered"))
		b.expectGrowthUnder(16<<20, before)
		b.expectPinned(0.7)
		cookies := rigtest.Counter(b, b.home, "TcpExtSyncookiesSent")
		if b.Logf("%d SYNs got cookies, and %d steered entries were held", cookies, mostEntries); cookies < rounds*perRound/2 {
			b.Error("the flood did not fill the listeners' queues")
		}
		// Twice the limit on half-open connections, each with two entries.
		if mostEntries > 4*2048+100 {
			b.Error("half-open connections are not limited")
		}

		b.within(40*time.Second, func() error {
			if entries := b.mapEntries("steered"); entries > 10 {
				return fmt.Errorf("%d steered entries are left", entries)
			}
			return nil
		})
		b.must(established.ping())
		b.openInKernel(steered)
	})
}

// crowd opens connections that send this text and then wait.
func (b *bed) crowd(count int, text string) []net.Conn {
	conns := make([]net.Conn, count)
	b.inParallel(count, func(i int) error {
		conn, err := b.tryDial(b.address)
		if err == nil {
			conns[i] = conn
			b.Cleanup(func() { conn.Close() })
			_, _ = io.WriteString(conn, text) // The gateway may have refused it already.
		}
		return err
	})
	return conns
}

func TestConnectionFlood(t *testing.T) {
	const files, admitted, flood = 6000, 4800, 6500
	aloneInBothLanes(t, func(b *bed) {
		b.write("routes.yaml", split(1, 1))
		b.launch(b.commandAfter(fmt.Sprint("ulimit -n ", files)))
		b.load(4, 100, apiMix)
		before := b.usage()
		b.underLoad(func() {
			crowd := b.crowd(flood, "")
			// Those past the limit are closed, at once or when they have had time to ask.
			b.within(20*time.Second, func() error {
				if open := b.metrics().Sum("shunt_open_connections"); open != admitted {
					return fmt.Errorf("%d connections are open, want %d", open, admitted)
				}
				return nil
			})
			b.expectStatus(b.dial(), call{}, http.StatusServiceUnavailable)
			b.expectGrowthUnder(flood*16<<10, before)
			for _, conn := range crowd {
				conn.Close()
			}
		})
		b.expectAllClosed()
		b.warm()
		if now := b.usage().Descriptors; now > before.Descriptors+20 {
			b.Errorf("%d descriptors are open, and %d were", now, before.Descriptors)
		}
	})
}

// The heads come to twice the agent's memory limit.
func TestFloodWithinAMemoryLimit(t *testing.T) {
	if *cgroups == "" {
		t.Skip("needs -cgroups: run by make test-kernels")
	}
	const limit, head = 128 << 20, 120 << 10
	aloneInBothLanes(t, func(b *bed) {
		dir, err := os.MkdirTemp(*cgroups, "shunt")
		b.must(err)
		b.must(os.WriteFile(filepath.Join(dir, "memory.max"), fmt.Append(nil, limit), 0))
		b.write("routes.yaml", split(1, 1))
		b.launch(b.commandAfter(fmt.Sprintf("echo $$ >%q/cgroup.procs", dir)))
		defer os.Remove(dir)
		defer b.agent.Kill()
		b.underLoad(func() {
			b.crowd(2*limit/head, "GET / HTTP/1.1\r\nCookie: "+strings.Repeat("c", head))
			b.warm()
		})
		peak, err := os.ReadFile(filepath.Join(dir, "memory.peak"))
		b.must(err)
		b.Logf("the most bytes in use: %s", peak)
		if refused := b.metrics().By("shunt_requests_total", "code"); refused["503"] == 0 {
			b.Errorf("no request got 503: %v", refused)
		}
	})
}

// commandAfter returns the agent's command, behind a shell command that sets its limits.
func (b *bed) commandAfter(setUp string) *exec.Cmd {
	return exec.Command("sh", append([]string{"-c", setUp + ` && exec "$@"`, "sh"}, b.command().Args...)...)
}
