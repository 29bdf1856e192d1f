package userspace

import (
	"cmp"
	"math"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// A cgroup's memory limit is shared out: a quarter for requests in flight, as much again for their garbage,
// and half for connections, at idleCost each.
const idleCost = 12 << 10

// Limits bound what clients and backends can make the proxy wait for and hold. Zero is the default, and
// docs/limits.md gives the reasons.
type Limits struct {
	// Idle is how long a client's connection may stay unused.
	Idle time.Duration
	// Head is how long a request's head, a TLS handshake or a PROXY header may take.
	Head time.Duration
	// Client is how long a client may leave a body unsent or a response unread.
	Client time.Duration
	// Stall is how long an exchange with no timeout of its own may make no progress.
	Stall time.Duration
	// Stream is Stall for tunnels and gRPC calls.
	Stream time.Duration
	// Connect is how long an endpoint may take to accept a connection.
	Connect time.Duration
	// Grace is how long a draining connection waits for one more request.
	Grace time.Duration
	// Connections is the number of clients served at once.
	Connections int64
	// Memory is the bytes that requests in flight may hold.
	Memory int64
}

func (l Limits) orDefaults() *Limits { return l.within(memoryLimit()) }

// within fills in the defaults for a process that may use this much memory.
func (l Limits) within(memory int64) *Limits {
	return &Limits{
		Idle:        cmp.Or(l.Idle, 620*time.Second),
		Head:        cmp.Or(l.Head, 10*time.Second),
		Client:      cmp.Or(l.Client, time.Minute),
		Stall:       cmp.Or(l.Stall, 5*time.Minute),
		Stream:      cmp.Or(l.Stream, time.Hour),
		Connect:     cmp.Or(l.Connect, 5*time.Second),
		Grace:       cmp.Or(l.Grace, 2*time.Second),
		Connections: cmp.Or(l.Connections, min(connectionLimit(), memory/2/idleCost)),
		Memory:      cmp.Or(l.Memory, min(256<<20, memory/4)),
	}
}

// surplus is how many connections past the limit are kept long enough to be told 503. They take at most
// half of the descriptors that are left for backends.
func (l *Limits) surplus() int64 { return min(max(l.Connections/8, 16), 1024) }

func memoryLimit() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		return math.MaxInt64 // There is no cgroup, or it has no limit.
	}
	return int64(min(limit, math.MaxInt64))
}

// connectionLimit leaves a fifth of the descriptors for backends.
func connectionLimit() int64 {
	const most = 100_000
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return most
	}
	return int64(min(files.Cur/5*4, most))
}
