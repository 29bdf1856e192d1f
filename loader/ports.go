package loader

import (
	"sync/atomic"

	"github.com/cilium/ebpf"

	"github.com/shunt-gateway/shunt/bpf"
)

// portIndex writes the struct port_index of bpf/wire.h. The wire table's mutex guards it.
type portIndex struct {
	*bpf.ShuntPortIndex
	// sharers counts the wires behind each bit.
	sharers map[uint16]int
}

func newPortIndex(m *ebpf.Map) (portIndex, error) {
	indexes, err := share[bpf.ShuntPortIndex](m)
	if err != nil {
		return portIndex{}, err
	}
	return portIndex{&indexes[0], map[uint16]int{}}, nil
}

func xorPorts(t *bpf.ShuntTuple) uint16 { return t.RemotePort ^ t.LocalPort }

// add lists a wire in place of its tuple's former one, which may be 0. Any other wire keeps its place, so
// that short connections do not push out those that last.
func (x portIndex) add(tuple *bpf.ShuntTuple, id, former uint32) {
	key := xorPorts(tuple)
	x.sharers[key]++
	atomic.OrUint32(&x.Bits[key/32], 1<<(key%32))
	if !atomic.CompareAndSwapUint32(&x.Wires[key], former, id) {
		atomic.CompareAndSwapUint32(&x.Wires[key], 0, id)
	}
}

func (x portIndex) remove(tuple *bpf.ShuntTuple, id uint32) {
	key := xorPorts(tuple)
	atomic.CompareAndSwapUint32(&x.Wires[key], id, 0)
	if x.sharers[key]--; x.sharers[key] == 0 {
		delete(x.sharers, key)
		atomic.AndUint32(&x.Bits[key/32], ^(uint32(1) << (key % 32)))
	}
}
