package loader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/bpf"
)

// share maps an array into memory. It stays mapped for the life of the process, since a connection that
// outlasts the drain may still close its flow.
func share[T any](m *ebpf.Map) ([]T, error) {
	entries := int(m.MaxEntries())
	memory, err := unix.Mmap(m.FD(), 0, entries*int(unsafe.Sizeof(*new(T))), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s into memory: %w", m, err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), entries), nil
}

// batch collects changes to a hash map.
type batch[K, V comparable] struct {
	m       *ebpf.Map
	keys    []K
	values  []V
	deleted []K
	// replaced counts the entries that replace has put in the map.
	replaced int
}

func (b *batch[K, V]) put(key K, value V) {
	b.keys, b.values = append(b.keys, key), append(b.values, value)
}

func (b *batch[K, V]) remove(key K) { b.deleted = append(b.deleted, key) }

// commit deletes and then writes.
func (b *batch[K, V]) commit() error {
	defer b.clear()
	if err := deleteKeys(b.m, b.deleted); err != nil {
		return err
	}
	return putAll(b.m, b.keys, b.values)
}

func (b *batch[K, V]) clear() { b.keys, b.values, b.deleted = nil, nil, nil }

func putAll[K, V any](m *ebpf.Map, keys []K, values []V) error {
	if len(keys) == 0 {
		return nil
	}
	if _, err := m.BatchUpdate(keys, values, nil); err != nil {
		return fmt.Errorf("write %s, which holds %d entries: %w", m, m.MaxEntries(), err)
	}
	return nil
}

// deleteKeys passes over keys that are gone.
func deleteKeys[K any](m *ebpf.Map, keys []K) error {
	for len(keys) > 0 {
		n, err := m.BatchDelete(keys, nil)
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("delete from %s: %w", m, err)
		}
		keys = keys[min(n+1, len(keys)):]
	}
	return nil
}

// scan visits each entry of a hash map. A per-CPU map has a value for each possible CPU.
func scan[K, V any](m *ebpf.Map, visit func(key *K, values []V)) error {
	const size = 256
	width := 1
	if m.Type() == ebpf.PerCPUHash || m.Type() == ebpf.PerCPUArray {
		width = ebpf.MustPossibleCPU()
	}
	keys, values := make([]K, size), make([]V, size*width)
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := m.BatchLookup(cursor, keys, values, nil)
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("read %s: %w", m, err)
		}
		for i := range n {
			visit(&keys[i], values[i*width:][:width])
		}
		if err != nil {
			return nil
		}
	}
}

// reset empties the map and the batch.
func (b *batch[K, V]) reset() error {
	b.clear()
	b.replaced = 0
	return errors.Join(scan(b.m, func(key *K, _ []V) { b.remove(*key) }), b.commit())
}

type entry[K, V comparable] struct {
	key   K
	value V
}

func appendEntry[K, V comparable](entries []entry[K, V], key K, value V) []entry[K, V] {
	return append(entries, entry[K, V]{key, value})
}

// replace turns one set of the map's entries into another, and writes only where they differ.
func (b *batch[K, V]) replace(written *[]entry[K, V], wanted []entry[K, V]) {
	old := make(map[K]V, len(*written))
	for _, e := range *written {
		old[e.key] = e.value
	}
	for _, e := range wanted {
		if value, ok := old[e.key]; !ok || value != e.value {
			b.put(e.key, e.value)
		}
		delete(old, e.key)
	}
	for key := range old {
		b.remove(key)
	}
	b.replaced += len(wanted) - len(*written)
	*written = wanted
}

// setText copies as much of a text as fits, and returns how much that was.
func setText(field []int8, text string) int {
	return copy(unsafe.Slice((*byte)(unsafe.Pointer(&field[0])), len(field)), text)
}

// setName leaves room for the zero that makes bpftool print a string.
func setName(field []int8, name string) { setText(field[:len(field)-1], name) }

const maxLiteral = len(bpf.ShuntLiteral{}.Text)

func literal(text string) (l bpf.ShuntLiteral) {
	l.Len = uint32(setText(l.Text[:], text))
	return l
}

// swapOrder converts a port between host and network order.
func swapOrder(port uint16) uint16 {
	var b [2]byte
	binary.BigEndian.PutUint16(b[:], port)
	return binary.NativeEndian.Uint16(b[:])
}

func tupleOf(remote, local netip.AddrPort) (t bpf.ShuntTuple) {
	t.Remote.Bytes, t.RemotePort = remote.Addr().As16(), swapOrder(remote.Port())
	t.Local.Bytes, t.LocalPort = local.Addr().As16(), swapOrder(local.Port())
	return t
}

func endsOf(t *bpf.ShuntTuple) (remote, local netip.AddrPort) {
	return netip.AddrPortFrom(netip.AddrFrom16(t.Remote.Bytes).Unmap(), swapOrder(t.RemotePort)),
		netip.AddrPortFrom(netip.AddrFrom16(t.Local.Bytes).Unmap(), swapOrder(t.LocalPort))
}
