package loader

import "sync/atomic"

// Lending a connection costs what paysAfter requests in the kernel save. Once wastedPerTick close short of
// that, a new one must first show that it lasts, by provenAfter requests in Go. One a tick is still lent at
// once, and the caution ends with a tick in which none was wasted.
const (
	paysAfter     = 4
	wastedPerTick = 8
	provenAfter   = 16
)

// thrift decides whether a connection is worth lending.
type thrift struct {
	wasted           atomic.Int64
	cautious, probed atomic.Bool
}

// allows takes the number of requests that a connection has had, or a negative one for a tunnel.
func (t *thrift) allows(served int) bool {
	return served < 0 || served >= provenAfter || !t.cautious.Load() || !t.probed.Load() && !t.probed.Swap(true)
}

func (t *thrift) closed(taken uint32) {
	if taken < paysAfter && t.wasted.Add(1) == wastedPerTick {
		t.cautious.Store(true)
	}
}

func (t *thrift) tick() {
	if t.wasted.Swap(0) == 0 {
		t.cautious.Store(false)
	}
	t.probed.Store(false)
}
