package sock

import (
	"sync"
	"sync/atomic"
)

// BufferSize is the most that one read returns, and wideSize the same after ReadWide.
const (
	BufferSize = 32 << 10
	wideSize   = 256 << 10
)

// Memory is plentiful while less than one part in plentyShare is used.
const plentyShare = 8

// Buffer is pooled memory for bytes in transit.
type Buffer [BufferSize]byte

type wideBuffer [wideSize]byte

var (
	buffers     = sync.Pool{New: func() any { return new(Buffer) }}
	wideBuffers = sync.Pool{New: func() any { return new(wideBuffer) }}
)

// Budget counts the memory that traffic holds. Whatever is large or optional may use only half of it,
// so that ordinary requests are still served when that half is gone.
type Budget struct {
	Limit int64
	used  atomic.Int64
}

// Add counts memory that cannot be refused, or with a negative n returns some.
func (b *Budget) Add(n int) { b.used.Add(int64(n)) }

// Admit counts memory for an ordinary request, if there is room.
func (b *Budget) Admit(n int) bool { return b.take(n, b.Limit) }

// Spare counts memory for something large or optional, if there is room.
func (b *Budget) Spare(n int) bool { return b.take(n, b.Limit/2) }

// takeIfPlentiful counts memory that only saves time. Slow clients can hold it for long, and must not use
// up what Spare gives.
func (b *Budget) takeIfPlentiful(n int) bool { return b.take(n, b.Limit/plentyShare) }

// Tight reports whether clients that hold memory and make no progress should be dropped.
func (b *Budget) Tight() bool { return b.Used() > b.Limit/4*3 }

// Used is the memory counted now.
func (b *Budget) Used() int64 { return b.used.Load() }

func (b *Budget) take(n int, limit int64) bool {
	if b.used.Add(int64(n)) > limit {
		b.Add(-n)
		return false
	}
	return true
}

// Get takes a buffer and counts it.
func (b *Budget) Get() *Buffer {
	b.Add(BufferSize)
	return buffers.Get().(*Buffer)
}

// Put returns a buffer.
func (b *Budget) Put(buf *Buffer) {
	b.Add(-BufferSize)
	buffers.Put(buf)
}

// getForRead returns a buffer for putAfterRead, which is wide if that is asked for and there is room.
func (b *Budget) getForRead(wide bool) []byte {
	if wide && b.takeIfPlentiful(wideSize) {
		return wideBuffers.Get().(*wideBuffer)[:]
	}
	return b.Get()[:]
}

func (b *Budget) putAfterRead(buf []byte) {
	if len(buf) == BufferSize {
		b.Put((*Buffer)(buf))
		return
	}
	b.Add(-wideSize)
	wideBuffers.Put((*wideBuffer)(buf))
}
