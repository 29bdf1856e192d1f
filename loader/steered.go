package loader

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/bpf"
)

// How long a steered connection's entries outlast its latest packet, in seconds.
const (
	closedExpiry = 1
	// halfOpenExpiry lets either side repeat its part of the handshake three times.
	halfOpenExpiry = 5
	// idleExpiry is above TCP keepalive's default of two hours.
	idleExpiry = 3 * 60 * 60
)

// connection is both entries of a steered connection. Each one's path is the other's key.
type connection struct{ toBackend, toClient bpf.ShuntSteer }

func (c *connection) isOpen() bool {
	a, b := &c.toBackend, &c.toClient
	// When the last two packets pass on two CPUs at once, neither sees that it ends the connection.
	finished := a.Fin != 0 && b.Fin != 0 && a.Acked == b.High && b.Acked == a.High
	return a.Closed == 0 && a.Answered != 0 && b.Answered != 0 && !finished
}

func (c *connection) expired(now uint32) bool {
	quiet := int32(now - max(c.toBackend.Seen, c.toClient.Seen))
	return quiet > idleExpiry || !c.isOpen() && quiet > halfOpenExpiry
}

// sweep deletes the connections that have ended, recounts the half-open ones, and returns the open ones.
func (s *steering) sweep() (open []connection, err error) {
	l := s.loader
	if atomic.LoadUint32(&l.control.Steering) == 0 {
		return nil, nil
	}
	now := uint32(monotonic() / time.Second)
	var ended []bpf.ShuntTuple
	live := map[bpf.ShuntTuple]bpf.ShuntSteer{}
	entries, halfOpen := 0, int32(0)
	err = scan(l.objects.Steered, func(key *bpf.ShuntTuple, values []bpf.ShuntSteer) {
		entries++
		if entry := &values[0]; entry.Closed == 0 {
			live[*key] = *entry
		} else if int32(now-entry.Seen) > closedExpiry {
			ended = append(ended, *key)
		}
	})
	for key, entry := range live {
		// The other entry may be missing, which leaves this one half open.
		c := connection{entry, live[entry.To.Tuple]}
		switch {
		case c.expired(now):
			ended = append(ended, key)
		case entry.FromClient == 0:
		case c.isOpen():
			open = append(open, c)
		case entry.Answered == 0:
			halfOpen++
		}
	}
	setMapUse(l.meter, bpf.ShuntMapSteered, l.objects.Steered, entries)
	return open, errors.Join(err, s.expire(ended, now), l.objects.HalfOpen.Set(halfOpen))
}

func (s *steering) drain(ctx context.Context) error {
	for {
		open, err := s.sweep()
		if err != nil || len(open) == 0 {
			return err
		}
		select {
		case <-time.After(tick):
		case <-ctx.Done():
			for _, c := range open {
				err = errors.Join(err, sendReset(&c.toBackend), sendReset(&c.toClient))
			}
			return errors.Join(err, fmt.Errorf("reset %d steered connections", len(open)))
		}
	}
}

// sendReset resets the peer that an entry leads to. A socket in repair mode can take any place in any
// connection without a handshake, and resets it when it is closed.
func sendReset(entry *bpf.ShuntSteer) error {
	const sendQueue = 2
	remote, local := endsOf(&entry.To.Tuple)
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) {
			err = errors.Join(
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_REPAIR, unix.TCP_REPAIR_ON),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_REPAIR_QUEUE, sendQueue),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUEUE_SEQ, int(int32(entry.High))))
		}), err)
	}}
	conn, err := dialer.DialTCP(context.Background(), "tcp", local, remote)
	if err != nil {
		return err
	}
	return errors.Join(withSocket(conn, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, unix.TCP_REPAIR_OFF_NO_WP)
	}), conn.SetLinger(0), conn.Close())
}

// expire has the kernel delete entries that have seen no packet since the scan. A closed entry's key may
// have gone to a new connection meanwhile, which a plain delete would cut.
func (s *steering) expire(keys []bpf.ShuntTuple, now uint32) error {
	const headroom, perRun = 14, 96
	for some := range slices.Chunk(keys, perRun) {
		tuples := unsafe.Slice((*byte)(unsafe.Pointer(&some[0])), len(some)*int(unsafe.Sizeof(some[0])))
		skb := socketBuffer{ControlBlock: [5]uint32{now - closedExpiry}}
		if _, err := s.loader.objects.ShuntExpire.Run(&ebpf.RunOptions{Data: append(make([]byte, headroom), tuples...), Context: skb}); err != nil {
			return fmt.Errorf("expire steered connections: %w", err)
		}
	}
	return nil
}
