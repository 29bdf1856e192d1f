package loader

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/bpf"
	"github.com/shunt-gateway/shunt/internal/lane"
)

const (
	// afterClose keeps a closed connection's translation for a retransmitted FIN.
	afterClose = time.Second
	// afterSilence is longer than TCP waits between two retransmissions.
	afterSilence = 150 * time.Second

	timestampsSize = 12
	// minMSS is what every IPv4 path carries.
	minMSS = 536 - timestampsSize
)

// Bits of tcpi_options.
const (
	optionTimestamps  = 1
	optionSACK        = 2
	optionWindowScale = 4
	optionECN         = 8
	optionMicroStamps = 64
)

// Why a socket is not watched. The texts are labels of shunt_handbacks_total.
var (
	errLocal      = errors.New("local_connection")
	errTCPOptions = errors.New("tcp_options")
	errFull       = errors.New("table_full")
)

// wireTable is the wires array and the tuples that lead to it.
type wireTable struct {
	*slots[bpf.ShuntWire]
	tuples *ebpf.Map

	mu sync.Mutex
	// resting are the slots that the latest sweep emptied. A program may be using one until the next.
	resting []uint32
	// owners tells a lingering wire whether a new connection has taken its tuple.
	owners    map[bpf.ShuntTuple]uint32
	lingering []lingering
	ports     portIndex
}

// lingering is a wire whose socket is closed but may still have packets.
type lingering struct {
	id uint32
	// progress is a sum of its marks, and since is when that last changed.
	progress uint32
	since    time.Duration
}

func newWireTable(maps *bpf.ShuntMaps, page *ebpf.MapSpec) (*wireTable, error) {
	s, err := newSlots[bpf.ShuntWire](maps.Wires, page, 0)
	if err != nil {
		return nil, err
	}
	ports, err := newPortIndex(maps.PortIndexes)
	if err != nil {
		return nil, err
	}
	return &wireTable{slots: s, tuples: maps.Tuples, owners: map[bpf.ShuntTuple]uint32{}, ports: ports}, nil
}

// wire is a watched socket.
type wire struct {
	*bpf.ShuntWire
	table *wireTable
	id    uint32
	// service is the id that a leg was last lent for.
	service uint32
	// inboundMSS is the largest payload that the peer was told it may send.
	inboundMSS uint16
}

// Track implements userspace.Kernel.
func (l *Loader) Track(leg lane.Socket) lane.Wire {
	w, err := l.wires.watch(leg, bpf.ShuntWire{Dialed: 1})
	if err != nil {
		l.countRefusal(err)
		return nil
	}
	return w
}

func (l *Loader) countRefusal(err error) {
	if errors.Is(err, errLocal) || errors.Is(err, errTCPOptions) || errors.Is(err, errFull) {
		l.meter.AddHandbacks(err.Error(), 1)
	}
}

func (t *wireTable) watch(conn lane.Socket, entry bpf.ShuntWire) (*wire, error) {
	remote, local := conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort()
	if remote.Addr().IsLoopback() || remote.Addr() == local.Addr() || remote.Addr().Zone() != "" {
		return nil, errLocal
	}
	info, err := tcpInfo(conn)
	if err != nil {
		return nil, err
	}
	// The kernel's packets cannot take part in ECN, and their clock counts milliseconds.
	if info.Options&(optionECN|optionMicroStamps) != 0 || info.Snd_mss < minMSS {
		return nil, errTCPOptions
	}
	entry.HeardMs = monotonicMillis()
	entry.Path.Tuple, entry.Mss = tupleOf(remote, local), uint16(info.Snd_mss)
	entry.Timestamps, entry.Sack = flag(info.Options&optionTimestamps != 0), flag(info.Options&optionSACK != 0)
	if info.Options&optionWindowScale != 0 {
		// The scales are bit fields, in the byte after the options.
		scales := *(*uint8)(unsafe.Add(unsafe.Pointer(&info.Options), 1))
		entry.PeerScale, entry.OwnScale = scales&15, scales>>4
	}

	id, ok := t.take()
	if !ok {
		return nil, errFull
	}
	w := &wire{ShuntWire: t.at(id), table: t, id: id, inboundMSS: uint16(info.Advmss)}
	*w.ShuntWire = entry
	t.mu.Lock()
	t.ports.add(&entry.Path.Tuple, id, t.owners[entry.Path.Tuple])
	t.owners[entry.Path.Tuple] = id
	t.mu.Unlock()
	if t.tuples.Put(unsafe.Pointer(&w.Path.Tuple), unsafe.Pointer(&w.id)) != nil {
		w.Close()
		return nil, errFull
	}
	return w, nil
}

func tcpInfo(conn lane.Socket) (info *unix.TCPInfo, err error) {
	err = withSocket(conn, func(fd int) error {
		info, err = unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		return err
	})
	return info, err
}

func withSocket(conn lane.Socket, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(raw.Control(func(fd uintptr) { err = use(int(fd)) }), err)
}

func flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

func (w *wire) setPosition(at lane.Position) { w.Read, w.Written = uint32(at.Read), uint32(at.Written) }

// Idle implements lane.Wire.
func (w *wire) Idle() time.Duration { return since(w.HeardMs) }

// Close implements lane.Wire.
func (w *wire) Close() {
	w.Flow, w.Frozen = 0, 0
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	w.table.lingering = append(w.table.lingering, lingering{id: w.id, since: monotonic()})
}

// isOver reports whether the socket has nothing more to send.
func isOver(w *bpf.ShuntWire) bool {
	return w.Reset != 0 || w.Muted != 0 || w.FinOut != 0 && w.FinIn != 0 && w.SndAcked == w.SndHigh
}

func (t *wireTable) expired(l *lingering, now time.Duration) bool {
	w := t.at(l.id)
	// A socket that only probes a closed window shows in the time at which it last sent.
	if progress := w.SndAcked + w.RcvHigh + w.LinkMs; progress != l.progress && !isOver(w) {
		l.progress, l.since = progress, now
	}
	quiet := now - l.since
	return w.Skip == 0 && w.Muted == 0 || isOver(w) && quiet > afterClose || quiet > afterSilence
}

// sweep removes the wires that no longer need translation.
func (t *wireTable) sweep() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.give(t.resting...)
	t.resting = t.resting[:0]
	var stale []bpf.ShuntTuple
	now := monotonic()
	kept := t.lingering[:0]
	for _, l := range t.lingering {
		tuple := t.at(l.id).Path.Tuple
		switch {
		case t.owners[tuple] != l.id:
		case t.expired(&l, now):
			delete(t.owners, tuple)
			stale = append(stale, tuple)
		default:
			kept = append(kept, l)
			continue
		}
		t.ports.remove(&tuple, l.id)
		t.resting = append(t.resting, l.id)
	}
	t.lingering = kept
	return deleteKeys(t.tuples, stale)
}

// closing reports whether a closed socket still has translated bytes or a FIN to deliver.
func (t *wireTable) closing() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.lingering, func(l lingering) bool {
		w := t.at(l.id)
		return w.Skip != 0 && !isOver(w) && (w.FinOut == 0 || w.SndAcked != w.SndHigh)
	})
}
