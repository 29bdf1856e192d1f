// Package lane holds what the proxy and the loader say to each other when a connection passes between
// Go and the kernel. bpf/flow.h draws the states.
package lane

import (
	"net"
	"syscall"
	"time"

	"github.com/shunt-gateway/shunt/route"
)

// MaxLegs is the number of backend connections that one client connection may hold.
const MaxLegs = 8

// MaxRequest is more than any request that the kernel takes, with its body.
const MaxRequest = 2048

// SafeIdle is below the keep-alive timeout of every common server. A request that cannot be repeated
// takes no connection that has idled longer, which might be closing as the request arrives.
const SafeIdle = time.Second

// Socket is a TCP connection. Its addresses are *net.TCPAddr.
type Socket interface {
	syscall.Conn
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
}

// Position counts every byte that Go has read from a socket and written to it since it was opened.
type Position struct{ Read, Written uint64 }

// Wire is the kernel's record of a connection to a backend. It stays with the socket, in the pool too.
type Wire interface {
	// Idle is the time since the backend last sent on a leg.
	Idle() time.Duration
	// Close is called once, just before the socket is closed.
	Close()
}

// Leg is an idle backend connection that the kernel may use for one client.
type Leg struct {
	Wire     Wire
	Position Position
	// Service is the one whose requests the leg takes.
	Service *route.Service
	// Renew is set on the leg that served Go's latest request. It replaces any other leg to that
	// Service, for a new quota of requests; when that is spent, Go gets to choose an endpoint again.
	Renew bool
}

// Flow is the kernel's record of a client connection. One goroutine uses it.
type Flow interface {
	// LegMSS is the TCP_MAXSEG that a leg must have been dialled with, so that its segments fit the
	// client's path.
	LegMSS() int
	// Lend lets the kernel carry the next requests. Go must have nothing buffered, and touches neither
	// the legs nor the client, except to wait for the client to be readable, until Reclaim succeeds.
	Lend(client Position, legs []Leg)
	// Reclaim takes a lent flow back. Go calls it when the client is readable, when it is woken, at a
	// deadline, and to drain. It fails only while a response is streaming through the kernel, which
	// then wakes Go at the end of that response.
	Reclaim() (back Handback, ok bool)
	// Abort takes the flow back in any state. Go then resets the client and every leg.
	Abort() Handback
	// Activity tells how long ago the kernel last saw the flow move, and what it is doing.
	// The flow stays lent, so Go can extend a deadline at no cost to it. One that is found resting
	// frees the copy of its last request.
	Activity() (quiet time.Duration, phase Phase)
	// Tunnel tells the kernel that from these positions on, Go copies bytes unchanged between the client
	// and the leg. Go goes on copying; the kernel takes over when nothing is in flight, after which both
	// sockets stay silent. When such a tunnel has ended, and never before, it calls ended, perhaps twice.
	// That must not block, and Go then calls Abort.
	Tunnel(client Position, leg Leg, to *route.Backend, ended func())
	// Close is called once, just before the client's socket is closed, and never while lent or tunnelled
	// without an Abort.
	Close()
}

// Phase is what a lent flow is doing.
type Phase uint8

// The phases. Stranded is the end of a response whose backend has reset its leg: what the client has not
// acknowledged soon is lost.
const (
	Resting Phase = iota
	Busy
	Stranded
)

// Handback is the work that the kernel leaves to Go. Its zero value means: read the next request.
type Handback struct {
	// Unread is the start of the next request, which precedes whatever the client's socket holds.
	Unread []byte
	// Drawn is the backend that the kernel drew for the next request. Go uses it if it belongs to the
	// rule that the request matches, since a second draw would favour the legs that exist.
	Drawn *route.Backend
	// Exchange is a request that the kernel began and Go must finish and count.
	Exchange *Exchange
	// Spent has bit i set if legs[i] of the last Lend must be reset, once Exchange is done with it.
	Spent uint8
	// Dead means that the client and the exchange's leg must be reset. Exchange is then only counted.
	Dead bool
}

// Exchange is a request that the kernel has forwarded.
type Exchange struct {
	// Rule and Backend may be of an older table, or their namesakes in a newer one.
	Rule    *route.Rule
	Backend *route.Backend
	// Leg is an index into the legs of the last Lend.
	Leg     int
	Started time.Time
	// Request is the whole request as forwarded, with its forwarding headers and filters applied.
	Request []byte
	// Received is the size of the request as the client sent it.
	Received int
	// Resend means that Go must first write Request on the leg. TCP drops what the backend already has.
	Resend bool
	// Unseen means that the backend had closed the leg before the request reached it.
	Unseen bool
	// Response is nil if the client has seen none of it, and Go then reads it from the leg as usual.
	Response *Progress
}

// Progress is how much of a response the kernel has delivered.
type Progress struct {
	Status int
	Sent   uint64
	// Verbatim is how many bytes Go relays from the leg as they come. The client may have some already.
	Verbatim int64
	// Framing is nil if the response ends there. Otherwise it puts a new chunk scanner in the state that
	// the response is then in: Go feeds it these bytes, sends them nowhere, and relays the rest.
	Framing []byte
}
