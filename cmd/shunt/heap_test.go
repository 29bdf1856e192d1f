package main

import (
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shunt-gateway/shunt/route"
)

func runtimeMetric(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func TestCollectorFollowsTheTableUnlessGOGCIsSet(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(defaultGCPercent))
	for _, c := range []struct {
		gogc         string
		large, small uint64
	}{{"", tightGCPercent, defaultGCPercent}, {"100", defaultGCPercent, defaultGCPercent}} {
		t.Setenv("GOGC", c.gogc)
		synctest.Test(t, func(t *testing.T) {
			h := tuneHeap(t.Context())
			percentWith := func(routes int) uint64 {
				h.fit(&route.Table{Ports: []*route.Port{{Listeners: []*route.Listener{{Routes: make([]route.Attachment, routes)}}}}})
				return runtimeMetric("/gc/gogc:percent")
			}
			if large, small := percentWith(manyRoutes), percentWith(1); large != c.large || small != c.small {
				t.Errorf("GOGC=%s: %d%% for a large table and %d%% for a small one", c.gogc, large, small)
			}
		})
	}
}

var garbage []byte

func TestGarbageIsGivenBackOnceTheAgentIsQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		go trimAfterBursts(t.Context())
		time.Sleep(trimInterval / 2)
		trims := func(bytesEachInterval int) bool {
			before := runtimeMetric("/gc/cycles/forced:gc-cycles")
			for range 3 {
				garbage = make([]byte, bytesEachInterval)
				time.Sleep(trimInterval)
			}
			return runtimeMetric("/gc/cycles/forced:gc-cycles") > before
		}
		if busy, after, idle := trims(trimBytes), trims(0), trims(0); busy || !after || idle {
			t.Errorf("trimmed while busy: %t, after that: %t, and again: %t", busy, after, idle)
		}
	})
}
