// Package loader runs the kernel lanes. It loads, pins and attaches the programs of package bpf, writes
// each route.Table into their maps, and lends them connections.
package loader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/lane"
	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/route"
)

const (
	tick = 200 * time.Millisecond
	// heartbeat is how long the kernel starts new work after the agent's last sign of life.
	heartbeat = 3 * time.Second
	// closeGrace is how long a stopping agent keeps translating for sockets that are still closing.
	closeGrace = 2 * time.Second
)

// Options configure a Loader.
type Options struct {
	// PinPath is a folder on a BPF file system. Elsewhere nothing is pinned.
	PinPath string
	Meter   *meter.Meter
	Log     *slog.Logger
	// Flows, if set, lowers the number of client connections that the kernel holds.
	Flows int
}

// Loader is the kernel's side of one agent, in the process's network namespace.
type Loader struct {
	meter *meter.Meter
	log   *slog.Logger

	objects  bpf.ShuntObjects
	control  *bpf.ShuntControl
	pins     *pins
	attacher *attacher
	wires    *wireTable
	flows    *flowTable
	ids      *directory
	counts   *counts
	steering *steering
	thrift   thrift

	// applying guards the route maps.
	applying sync.Mutex
	routes   *routeMaps
	table    *route.Table

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Start loads the programs and attaches them to every Ethernet interface, now and as they appear.
func Start(o Options) (_ *Loader, err error) {
	ctx, stop := context.WithCancel(context.Background())
	l := &Loader{meter: o.Meter, log: o.Log, ids: newDirectory(), stop: stop}
	defer func() {
		if err != nil {
			err = errors.Join(explain(err), l.release())
		}
	}()
	if l.pins, err = openPins(o.PinPath, o.Log); err != nil {
		return nil, err
	}
	if err := l.load(o.Flows); err != nil {
		return nil, err
	}
	l.beat()
	l.attacher = &attacher{programs: &l.objects.ShuntPrograms, pins: l.pins, shortcuts: shortcuts{m: l.objects.Shortcuts}, log: l.log}
	changed, err := watchNetwork(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.attacher.sync(); err != nil {
		return nil, err
	}
	if err := errors.Join(l.listen(ctx, l.objects.Events, l.flows.notify), l.listenToLog(ctx)); err != nil {
		return nil, err
	}
	l.meter.BeforeRead(l.report)
	l.background.Go(func() { l.maintain(ctx) })
	l.background.Go(func() { l.followNetwork(ctx, changed) })
	return l, nil
}

func explain(err error) error {
	if errors.Is(err, os.ErrPermission) && !errors.As(err, new(*ebpf.VerifierError)) {
		return errors.New("BPF is not permitted: it needs CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON")
	}
	return err
}

func (l *Loader) load(flows int) error {
	spec, err := bpf.LoadShunt()
	if err != nil {
		return err
	}
	ports, err := spareSourcePorts()
	if err != nil {
		return err
	}
	for name, value := range map[string]any{
		bpf.ShuntVarOrderKey:         rand.Uint32() | 1<<30,
		bpf.ShuntVarLogging:          l.meter.Logging(),
		bpf.ShuntVarFirstBoundNs:     uint64(meter.FirstBound),
		bpf.ShuntVarSafeIdleMs:       uint32(lane.SafeIdle.Milliseconds()),
		bpf.ShuntVarStoresAreOrdered: runtime.GOARCH == "amd64",
		bpf.ShuntVarCohortBasis:      route.CohortBasis,
		bpf.ShuntVarCohortPrime:      route.CohortPrime,
		bpf.ShuntVarCohortSpread:     route.CohortSpread,
		bpf.ShuntVarFirstPort:        ports.first,
		bpf.ShuntVarPortCount:        ports.count,
	} {
		if err := spec.Variables[name].Set(value); err != nil {
			return fmt.Errorf("set %s: %w", name, err)
		}
	}
	if l.meter.Logging() {
		spec.Maps[bpf.ShuntMapAccessLog].MaxEntries = logRingSize
	}

	var options ebpf.CollectionOptions
	adopted := l.pins.adopt(spec.Maps[bpf.ShuntMapSteered])
	if adopted != nil {
		defer adopted.Close()
		options.MapReplacements = map[string]*ebpf.Map{bpf.ShuntMapSteered: adopted}
	}
	if err := spec.LoadAndAssign(&l.objects, &options); err != nil {
		return fmt.Errorf("load the BPF programs, which need Linux 6.1: %w", err)
	}
	maps := &l.objects.ShuntMaps
	controls, err := share[bpf.ShuntControl](maps.Controls)
	if err != nil {
		return err
	}
	l.control = &controls[0]
	if l.wires, err = newWireTable(maps, spec.Maps[bpf.ShuntMapWires].InnerMap); err != nil {
		return err
	}
	if l.flows, err = newFlowTable(maps, spec.Maps[bpf.ShuntMapFlows].InnerMap, flows); err != nil {
		return err
	}
	if l.counts, err = newCounts(maps, spec.Types, l.ids, l.meter); err != nil {
		return err
	}
	l.routes, l.steering = newRouteMaps(maps, growth{spec.Maps, l.pins}, l.ids), newSteering(l, ports.count > 0)
	if adopted != nil {
		atomic.StoreUint32(&l.control.Steering, 1)
	}
	return l.pins.pinMaps(maps)
}

// Apply makes a table the one that decides, in Go and in the kernel at once: the kernel leaves every
// request to Go, swap gives Go the table, and the kernel resumes when its maps agree. After an error it
// stays paused until the next table.
func (l *Loader) Apply(table *route.Table, swap func()) error {
	l.applying.Lock()
	defer l.applying.Unlock()
	l.table = table
	return l.rewrite(func() error {
		l.ids.setPorts(table.Ports)
		swap()
		defer l.routes.reportUse(l.meter)
		return l.routes.write(table)
	})
}

// rewrite makes a change to the route maps with the kernel paused, and brings steering up to date.
func (l *Loader) rewrite(change func() error) error {
	generation := atomic.OrUint32(&l.control.Generation, 1) | 1
	if err := change(); err != nil {
		return err
	}
	if err := l.steering.write(l.table); err != nil {
		return err
	}
	atomic.StoreUint32(&l.control.Generation, generation+1)
	return nil
}

// resteer follows a change in the network, or in what is known of it.
func (l *Loader) resteer(forget bool) {
	l.applying.Lock()
	defer l.applying.Unlock()
	if forget {
		l.steering.forgetRoutes()
	}
	if l.table == nil || l.routes.broken || !l.steering.wanted {
		return
	}
	if err := l.rewrite(func() error { return nil }); err != nil {
		l.log.Error("update the steered ports", "error", err)
	}
}

func (l *Loader) followNetwork(ctx context.Context, changed <-chan struct{}) {
	// Nothing announces a new tcx program, or a change in another namespace.
	look := time.NewTicker(time.Second)
	defer look.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-look.C:
			l.attacher.shortcuts.update(l.attacher.attached)
		case <-changed:
			if err := l.attacher.sync(); err != nil {
				l.log.Warn("connections on an interface stay in Go", "error", err)
			}
			l.resteer(true)
		case <-l.steering.checked:
			l.resteer(false)
		}
	}
}

func (l *Loader) beat() { atomic.StoreUint64(&l.control.AliveUntilNs, uint64(monotonic()+heartbeat)) }

func (l *Loader) maintain(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for n := 1; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		l.beat()
		l.thrift.tick()
		if atomic.SwapUint32(&l.control.EventsLost, 0) != 0 {
			l.flows.notifyAll()
		}
		err := errors.Join(l.wires.sweep(), l.flows.sweep())
		if n%5 == 0 {
			_, sweepErr := l.steering.sweep()
			err = errors.Join(err, sweepErr)
		}
		if n%50 == 0 && l.ids.expire(l.flows.backendsInUse) {
			err = errors.Join(err, l.counts.flush())
		}
		if err != nil {
			l.log.Warn("sweep the BPF maps", "error", err)
		}
	}
}

// Drain waits for steered connections to end, and resets those that outlast the context.
func (l *Loader) Drain(ctx context.Context) error { return l.steering.drain(ctx) }

// Close removes everything that the agent put in the kernel. The proxy must have stopped.
func (l *Loader) Close() error {
	for deadline := time.Now().Add(closeGrace); l.wires.closing() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	l.meter.BeforeRead(nil)
	return l.release()
}

func (l *Loader) release() (err error) {
	l.stop()
	l.background.Wait()
	if l.attacher != nil {
		err = l.attacher.close()
	}
	if l.pins != nil {
		err = errors.Join(err, l.pins.remove())
	}
	return errors.Join(err, l.objects.Close())
}

var started, startedAt = time.Now(), kernelClock()

func kernelClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}

// monotonic reads the clock of bpf_ktime_get_ns, without a system call.
func monotonic() time.Duration { return startedAt + time.Since(started) }

func monotonicMillis() uint32 { return uint32(monotonic().Milliseconds()) }

func since(kernelMillis uint32) time.Duration {
	return time.Duration(max(int32(monotonicMillis()-kernelMillis), 0)) * time.Millisecond
}

func wallClock(kernelNanos uint64) time.Time {
	return started.Add(time.Duration(kernelNanos) - startedAt)
}
