package main

// All of the agent's tuning of the garbage collector is here.

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/shunt-gateway/shunt/route"
)

const (
	manyRoutes       = 1000
	defaultGCPercent = 100
	// Loading makes twenty times more garbage than it keeps. Early collections pack what stays into fewer pages.
	loadGCPercent = 60
	// tightGCPercent leaves a large table's heap about as much room for garbage as a small one has by default.
	tightGCPercent = 30

	trimInterval = time.Second
	// An agent is quiet in an interval in which it allocates less than quietBytes.
	quietBytes = 256 << 10
	// trimBytes is the garbage that is worth a collection of its own.
	trimBytes = 4 << 20
)

// heapTuner keeps the agent's memory near what it needs. The runtime alone would double a large table, which
// seldom changes, with room for garbage, and would take minutes to give back what a burst of work has left.
type heapTuner struct {
	// percent is 0 if GOGC has chosen.
	percent int
	served  bool
}

func tuneHeap(ctx context.Context) *heapTuner {
	// Nothing reads a heap profile.
	runtime.MemProfileRate = 0
	h := &heapTuner{}
	if os.Getenv("GOGC") == "" {
		h.percent = loadGCPercent
		debug.SetGCPercent(h.percent)
	}
	go trimAfterBursts(ctx)
	return h
}

// fit is called with each table once it serves.
func (h *heapTuner) fit(table *route.Table) {
	routes, percent := 0, defaultGCPercent
	for _, p := range table.Ports {
		for _, l := range p.Listeners {
			routes += len(l.Routes)
		}
	}
	if routes >= manyRoutes {
		percent = tightGCPercent
	}
	if h.percent != 0 && h.percent != percent {
		h.percent = percent
		debug.SetGCPercent(percent)
	}
	// Loading BPF and the first routes leaves the most, and traffic may allow no quiet interval after it.
	if !h.served {
		h.served = true
		go trim()
	}
}

// trimAfterBursts gives back the garbage of a reload, a full list from the API server or a large scrape.
func trimAfterBursts(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var last, trimmed uint64
	for ticks := time.Tick(trimInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-last < quietBytes && now-trimmed > trimBytes {
			trim()
			trimmed = now
		}
		last = now
	}
}

// trim collects twice, since pools and weak references let go only in the second cycle.
func trim() {
	runtime.GC()
	debug.FreeOSMemory()
}
