package loader

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/internal/meter"
)

// maxRouteEntries bounds the kernel memory that a table can take.
const maxRouteEntries = 1 << 20

// growth is what it takes to make another map like one of the programs'.
type growth struct {
	specs map[string]*ebpf.MapSpec
	pins  *pins
}

// growingMap is a batch for a TABLE of bpf/table.h, which it replaces with a larger one when it is full.
type growingMap[K, V comparable] struct {
	batch[K, V]
	spec *ebpf.MapSpec
	pins *pins
	// owner is where the loader keeps the map, to close it.
	owner **ebpf.Map
	outer *ebpf.Map
	limit int
}

func (g *growingMap[K, V]) open(from growth, name string, owner **ebpf.Map, outer *ebpf.Map) {
	g.m, g.spec, g.pins, g.owner, g.outer, g.limit = *owner, from.specs[name], from.pins, owner, outer, maxRouteEntries
}

func (g *growingMap[K, V]) commit() error {
	keys, values := g.keys, g.values
	if err := g.batch.commit(); !errors.Is(err, unix.E2BIG) || int(g.m.MaxEntries()) >= g.limit {
		return err
	}
	if err := g.grow(len(keys)); err != nil {
		return fmt.Errorf("enlarge %s: %w", g.spec.Name, err)
	}
	return putAll(g.m, keys, values)
}

// grow leaves half the buckets empty, which keeps their chains short.
func (g *growingMap[K, V]) grow(more int) error {
	spec := *g.spec
	spec.MaxEntries = uint32(min(2*(int(g.m.MaxEntries())+more), g.limit))
	larger, err := ebpf.NewMap(&spec)
	if err != nil {
		return err
	}
	copied := batch[K, V]{m: larger}
	if err := errors.Join(scan(g.m, func(key *K, value []V) { copied.put(*key, value[0]) }), copied.commit()); err != nil {
		return errors.Join(err, larger.Close())
	}
	if err := g.outer.Put(uint32(0), larger); err != nil {
		return errors.Join(err, larger.Close())
	}
	smaller := g.m
	g.m, *g.owner = larger, larger
	return errors.Join(smaller.Close(), g.pins.pin(spec.Name, larger))
}

func (g *growingMap[K, V]) reportUse(to *meter.Meter, entries int) {
	to.SetMapUse(g.spec.Name, meter.MapUse{Entries: entries, Capacity: g.limit})
}
