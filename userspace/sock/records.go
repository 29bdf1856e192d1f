package sock

import (
	"sync"
	"sync/atomic"
	"syscall"
)

// recordRoom holds two full TLS records. They go out with a third, which is all that one 64 KiB packet takes.
const recordRoom = 40 << 10

var recordBuffers = sync.Pool{New: func() any { return new([recordRoom]byte) }}

// records joins TLS records, which crypto/tls writes one by one, into fewer calls and packets.
type records struct {
	// coming is at most what the current write has yet to encrypt, so the last record is never held.
	coming atomic.Int64
	// held is guarded by the lock under which crypto/tls writes, as its reader may write too.
	held []byte
	// failure ends all reading. crypto/tls reports some errors only once, and those may come with data.
	failure error
}

// encrypt is transmit through TLS.
func (c *Conn) encrypt(first, second []byte) error {
	c.coming.Store(int64(len(first) + len(second)))
	for _, p := range [...][]byte{first, second} {
		if len(p) == 0 {
			continue
		}
		if _, err := c.TLS.Write(p); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) sendRecord(record []byte) error {
	more := c.coming.Add(-int64(len(record))) > 0
	if more && c.held == nil && c.budget.takeIfPlentiful(recordRoom) {
		c.held = recordBuffers.Get().(*[recordRoom]byte)[:0]
	}
	if more && len(record) <= cap(c.held)-len(c.held) {
		c.held = append(c.held, record...)
		return nil
	}
	defer c.releaseRecords()
	return c.transmit(c.held, record)
}

func (c *Conn) releaseRecords() {
	if c.held != nil {
		c.budget.Add(-recordRoom)
		recordBuffers.Put((*[recordRoom]byte)(c.held[:recordRoom]))
		c.held = nil
	}
}

// decrypt reads without waiting. crypto/tls returns one record at a time, and a large one is seldom the last.
func (c *Conn) decrypt(p []byte) (n int, err error) {
	const large = 4 << 10
	err = c.failure
	for got := large; got >= large && err == nil && n < len(p); n += got {
		got, err = c.TLS.Read(p[n:])
	}
	if err != nil && err != syscall.EAGAIN {
		c.failure = err
	}
	return n, err
}
