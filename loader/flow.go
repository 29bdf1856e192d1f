package loader

import (
	"math"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/lane"
	"github.com/shunt-gateway/shunt/route"
)

// The states that bpf/flow.h draws.
const (
	user      = bpf.ShuntFlowStateFLOW_USER
	idle      = bpf.ShuntFlowStateFLOW_IDLE
	waiting   = bpf.ShuntFlowStateFLOW_WAIT
	streaming = bpf.ShuntFlowStateFLOW_STREAM
	offered   = bpf.ShuntFlowStateFLOW_OFFERED
	tunnelled = bpf.ShuntFlowStateFLOW_TUNNEL
	dead      = bpf.ShuntFlowStateFLOW_DEAD
)

// legQuota is how many requests a leg takes before Go picks an endpoint again. It spreads one
// connection's requests over a Service's pods, at the price of one hand-back in that many.
const legQuota = 128

// flow is a watched client connection.
type flow struct {
	*bpf.ShuntFlow
	loader *Loader
	id     uint32
	client *wire
	wake   func()
	// tunnelEnded is set once the flow has been offered as a tunnel.
	tunnelEnded atomic.Pointer[func()]
}

// Open implements userspace.Kernel.
func (l *Loader) Open(client lane.Socket, port *route.Port, trusted bool, served int, wake func()) lane.Flow {
	if !l.thrift.allows(served) {
		return nil
	}
	f := &flow{loader: l, wake: wake}
	portID := l.ids.port(port)
	if portID == 0 {
		return nil
	}
	if !l.flows.add(f) {
		l.countRefusal(errFull)
		return nil
	}
	var err error
	if f.client, err = l.wires.watch(client, bpf.ShuntWire{Flow: f.id}); err != nil {
		l.flows.remove(f)
		l.countRefusal(err)
		return nil
	}
	remote, _ := endsOf(&f.client.Path.Tuple)
	f.Client, f.Port, f.Trusted, f.Taken = f.client.id, portID, flag(trusted), 0
	f.PeerLen = uint8(setText(f.Peer[:], remote.Addr().String()))
	return f
}

// word is the flow's state and, in the upper half, its lock.
func (f *flow) word() *uint64 { return (*uint64)(unsafe.Pointer(&f.State)) }

func (f *flow) state() bpf.ShuntFlowState { return bpf.ShuntFlowState(atomic.LoadUint64(f.word())) }

// move waits until no program holds the flow, and changes its state if it is from. It returns the state
// that it found.
func (f *flow) move(from, to bpf.ShuntFlowState) bpf.ShuntFlowState {
	for tries := 1; ; tries++ {
		word := atomic.LoadUint64(f.word())
		if word <= math.MaxUint32 && (word != uint64(from) || atomic.CompareAndSwapUint64(f.word(), word, uint64(to))) {
			return bpf.ShuntFlowState(word)
		}
		if tries%1024 == 0 {
			runtime.Gosched()
		}
	}
}

func (f *flow) isTunnel() bool { return f.tunnelEnded.Load() != nil }

// notify passes on an event, which may be late.
func (f *flow) notify() {
	switch state, ended := f.state(), f.tunnelEnded.Load(); {
	case ended != nil && state == dead:
		(*ended)()
	case ended == nil && (state == dead || state == user || f.Spent != 0):
		f.wake()
	}
}

// LegMSS implements lane.Flow.
func (f *flow) LegMSS() int {
	return min(int(f.client.Mss)+timestampsSize*int(f.client.Timestamps), math.MaxInt16)
}

// Lend implements lane.Flow.
func (f *flow) Lend(client lane.Position, legs []lane.Leg) {
	f.prepare(client, legs)
	var renewed *route.Service
	for _, leg := range legs {
		if leg.Renew {
			renewed = leg.Service
		}
	}
	for i, leg := range legs {
		w, service := leg.Wire.(*wire), f.loader.ids.service(leg.Service)
		switch {
		case len(leg.Service.Endpoints) == 1:
			w.Quota = math.MaxUint32
		case leg.Renew:
			w.Quota = legQuota
		case leg.Service == renewed || w.service != service:
			w.Quota = 0
		}
		w.service, f.Legs[i].Service = service, service
	}
	f.move(user, idle)
}

func (f *flow) prepare(client lane.Position, legs []lane.Leg) {
	f.client.setPosition(client)
	clear(f.Legs[:])
	for i, leg := range legs {
		w := leg.Wire.(*wire)
		w.setPosition(leg.Position)
		w.Flow, f.Legs[i].Wire = f.id, w.id
	}
	f.Exchange, f.Owed, f.Spent, f.Wanted, f.Held, f.Drawn = bpf.ShuntExchange{}, 0, 0, 0, 0, 0
	f.ActiveMs = monotonicMillis()
}

// Tunnel implements lane.Flow. Ends whose packets the kernel could not exchange are left to Go.
func (f *flow) Tunnel(client lane.Position, leg lane.Leg, to *route.Backend, ended func()) {
	f.tunnelEnded.Store(&ended)
	f.prepare(client, []lane.Leg{leg})
	a, b := f.client, leg.Wire.(*wire)
	clientAddr, _ := endsOf(&a.Path.Tuple)
	legAddr, _ := endsOf(&b.Path.Tuple)
	if a.Timestamps != b.Timestamps || a.Sack != b.Sack || clientAddr.Addr().Is4() != legAddr.Addr().Is4() ||
		min(a.Mss, a.inboundMSS) > b.Mss || b.inboundMSS > a.Mss {
		f.loader.countRefusal(errTCPOptions)
		return
	}
	if f.Exchange.Backend = f.loader.ids.backend(to); f.Exchange.Backend != 0 {
		f.move(user, offered)
	}
}

// Activity implements lane.Flow.
func (f *flow) Activity() (quiet time.Duration, phase lane.Phase) {
	quiet = since(atomic.LoadUint32(&f.ActiveMs))
	switch state := f.state(); {
	case state == idle && quiet > time.Second:
		f.dropSaved()
	case state == streaming && f.loader.wires.at(f.Legs[f.Exchange.Leg].Wire).Reset != 0:
		phase = lane.Stranded
	case state == waiting || state == streaming:
		phase = lane.Busy
	}
	return quiet, phase
}

// dropSaved frees a resting flow's copy of its last request. A packet that comes meanwhile goes to the
// socket, and the kernel then takes nothing until Go has read it.
func (f *flow) dropSaved() {
	if f.Saved == 0 || f.move(idle, user) != idle {
		return
	}
	if f.Held == 0 && f.loader.flows.requests.Delete(unsafe.Pointer(&f.id)) == nil {
		f.Saved = 0
	}
	f.move(user, idle)
}

// Close implements lane.Flow.
func (f *flow) Close() {
	if state := f.move(idle, user); state != idle && state != user {
		f.Abort()
		f.move(dead, user)
	}
	if !f.isTunnel() {
		f.loader.thrift.closed(f.Taken)
	}
	f.client.Close()
	f.loader.flows.remove(f)
}
