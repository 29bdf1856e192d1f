// Package meter counts what the agent carries, in the same series for every lane, and writes the access
// log. Go reports one request at a time; the kernel's counts arrive in bulk just before they are read.
package meter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shunt-gateway/shunt/route"
)

// Lane is what carried a request or a connection.
type Lane string

// The lanes.
const (
	Userspace Lane = "userspace"
	Pinned    Lane = "pinned"
	Steered   Lane = "steered"
)

// Target is where traffic went. Rule and Backend may be nil, or of an older table.
type Target struct {
	// Gateway is read only when Rule is nil.
	Gateway route.Name
	Rule    *route.Rule
	Backend *route.Backend
}

// Request is one finished HTTP exchange.
type Request struct {
	Target
	// Lane is Userspace if empty.
	Lane Lane
	// Code is the status that the client got, or 499 if it left before one was sent.
	Code int
	// Duration runs from the request's head to the response's last byte.
	Duration time.Duration
	// Received and Sent count heads and bodies on the client's side.
	Received, Sent uint64
}

// Batch is a number of exchanges with one status, not reported before.
type Batch struct {
	Latency        Histogram
	Received, Sent uint64
}

// Stream is traffic, not reported before, on connections that are not read as HTTP: steered ones, TCP
// and TLS routes, and WebSockets after the upgrade.
type Stream struct {
	// Connections counts those that began.
	Connections    uint64
	Received, Sent uint64
}

// MapUse is how full one BPF map is.
type MapUse struct {
	Entries  int `json:"entries"`
	Capacity int `json:"capacity"`
}

// Meter is a prometheus.Collector. Its methods may be called from any goroutine.
type Meter struct {
	log     *accessLog
	dropped atomic.Uint64

	// reading admits one reader at a time, so that flush never overlaps itself.
	reading sync.Mutex
	flush   func()

	mu     sync.RWMutex
	series map[Labels]*series
	// shortcuts leads to the same series by pointers, which spares a request the hashing of six names. Each
	// table empties it, so that it keeps no old route alive.
	shortcuts map[shortcut]*series
	table     *route.Table
	// kept is the number of series that the latest sweep left.
	kept      int
	open      map[route.Name]int64
	handbacks map[string]uint64
	maps      map[string]MapUse
	applies   Histogram
}

// New returns an empty meter with no access log.
func New() *Meter {
	return &Meter{
		series:    map[Labels]*series{},
		shortcuts: map[shortcut]*series{},
		open:      map[route.Name]int64{},
		handbacks: map[string]uint64{},
		maps:      map[string]MapUse{},
	}
}

// Observe counts one request. It allocates only for the first one of its series.
func (m *Meter) Observe(r Request) {
	if r.Lane == "" {
		r.Lane = Userspace
	}
	s := m.lockAgain(r.Target)
	defer s.mu.Unlock()
	s.outcome(r.Lane, r.Code).Count++
	s.Latency.observe(r.Duration)
	s.Received += r.Received
	s.Sent += r.Sent
}

// AddPinned counts requests that the kernel carried. Their number is that of the histogram's samples.
func (m *Meter) AddPinned(to Target, code int, b Batch) {
	s := m.lock(to)
	defer s.mu.Unlock()
	s.outcome(Pinned, code).Count += b.Latency.Count()
	s.Latency.Add(b.Latency)
	s.Received += b.Received
	s.Sent += b.Sent
}

// AddStream counts connections and their bytes.
func (m *Meter) AddStream(to Target, lane Lane, more Stream) {
	s := m.lock(to)
	defer s.mu.Unlock()
	total := s.stream(lane)
	total.Connections += more.Connections
	total.Received += more.Received
	total.Sent += more.Sent
}

// AddOpen changes the number of a Gateway's open client connections: by 1 at accept and -1 at close.
func (m *Meter) AddOpen(gateway route.Name, delta int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.open[gateway] += delta
}

// AddHandbacks counts requests that the kernel left to Go. A reason is one of a fixed set of short
// snake_case names.
func (m *Meter) AddHandbacks(reason string, count uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handbacks[reason] += count
}

// SetMapUse records how full a BPF map is.
func (m *Meter) SetMapUse(name string, use MapUse) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.maps[name] = use
}

// ObserveApply records how long a new table took to reach every lane.
func (m *Meter) ObserveApply(took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applies.observe(took)
}

// BeforeRead registers the function that adds the kernel's counts. It runs before each scrape and
// snapshot, never twice at once. Passing nil removes it, and waits for a call in progress.
func (m *Meter) BeforeRead(flush func()) {
	m.reading.Lock()
	defer m.reading.Unlock()
	m.flush = flush
}
