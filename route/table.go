// Package route is the compiled routing table: which rule a request matches, which backend it gets,
// and what the kernel may decide alone. It does no I/O and knows nothing of Kubernetes.
//
// A table is a tree, and nothing in it changes once Compile has returned:
//
//	Table → Port → Listener → Attachment → Route → Rule → Backend → Service
//
// Successive tables share the Routes and Services that did not change, so a pointer comparison tells
// a consumer what it may keep.
package route

import (
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"time"
)

// Name identifies a namespaced object.
type Name struct{ Namespace, Name string }

func (n Name) String() string { return n.Namespace + "/" + n.Name }

// Table is everything that one agent serves.
type Table struct {
	// Version is equal on agents that serve the same configuration.
	Version string
	Ports   []*Port
}

// Precedence is the order in which rules that match one request are ranked.
type Precedence uint8

// The orders. Standard is the Gateway API's; Ordered reads each route from top to bottom.
const (
	Standard Precedence = iota
	Ordered
)

// Port is one listening socket: the listeners of a Gateway that share a port number.
type Port struct {
	Gateway Name
	// Number is the port that clients dial.
	Number uint16
	// Bind is where the agent listens. An invalid address means every address.
	Bind       netip.AddrPort
	Precedence Precedence
	// Steer asks for one decision per connection on plain HTTP listeners.
	Steer bool
	// ProxyProtocol expects a PROXY header from trusted peers.
	ProxyProtocol bool
	Listeners     []*Listener

	listeners hostIndex[*Listener]
}

// Protocol is what a listener speaks. One port holds only HTTP, only TCP, or any mix of the others.
type Protocol uint8

// The protocols.
const (
	HTTP Protocol = iota
	HTTPS
	TLSPassthrough
	TLSTerminate
	TCP
)

// Listener serves the requests whose host, or SNI, it matches best among its port's listeners.
type Listener struct {
	Name string
	// Hostname is exact, "*.suffix", or empty for any.
	Hostname     string
	Protocol     Protocol
	Certificates []tls.Certificate
	// ClientCAs, when set, makes the listener ask for a client certificate.
	ClientCAs *x509.CertPool
	// ClientCertOptional admits clients whose certificate is missing or invalid.
	ClientCertOptional bool
	// Routes has no route twice. Tables compile fastest if it is oldest first.
	Routes []Attachment

	listenerIndex
}

// Attachment binds a route to a listener.
type Attachment struct {
	Route *Route
	// Hostnames is the intersection of the route's and the listener's; empty means the listener's.
	Hostnames []string
}

// Kind is the kind of object that a route came from.
type Kind string

// The kinds.
const (
	HTTPRoute Kind = "HTTPRoute"
	GRPCRoute Kind = "GRPCRoute"
	TLSRoute  Kind = "TLSRoute"
	TCPRoute  Kind = "TCPRoute"
)

// Route is a route object as one Gateway serves it; Gateways never share a Route.
type Route struct {
	Kind       Kind
	Name       Name
	Gateway    Name
	Created    time.Time
	Generation int64
	// Cohort, when set, replaces the random draw in each of the route's rules.
	Cohort *Cohort
	Rules  []*Rule
}

// Rule sends the requests that satisfy any of its matches to its backends.
type Rule struct {
	Route *Route
	// Index is the rule's position in the route's spec.
	Index int
	Name  string
	// Matches is never empty: a rule that takes everything has the prefix "/".
	Matches  []Match
	Filters  Filters
	Backends []*Backend
	// Invalid is why every request that matches gets 500, or empty.
	Invalid string
	// RequestTimeout covers all attempts and BackendTimeout each one. Zero is none.
	RequestTimeout, BackendTimeout time.Duration
	Retry                          *Retry
	Session                        *Session
}

// Backend is one share of a rule's requests.
type Backend struct {
	// Name is "namespace/service:port".
	Name   string
	Weight uint32
	// Service is nil exactly when Invalid says why this share gets 500.
	Service *Service
	Invalid string
	Filters Filters
}

// AppProtocol is what the agent speaks to a Service.
type AppProtocol uint8

// The protocols. HTTP2 is by prior knowledge, or by ALPN under TLS.
const (
	HTTP1 AppProtocol = iota
	HTTP2
)

// Service is one port of a Kubernetes Service.
type Service struct {
	// Name is "namespace/service:port".
	Name string
	// Endpoints take new requests. They are sorted; with none, requests get 503.
	Endpoints []netip.AddrPort
	Protocol  AppProtocol
	// TLS is nil for plain text. It keeps its address for as long as its settings do not change.
	TLS *tls.Config
}

// Retry is a rule's retry policy.
type Retry struct {
	Codes    []int
	Attempts int
	Backoff  time.Duration
}

// Carrier is the place in a request that holds a named value.
type Carrier uint8

// The carriers.
const (
	InCookie Carrier = iota
	InHeader
)

// Session keeps a client on the backend that first served it.
type Session struct {
	Carrier Carrier
	Name    string
	// Lifetime ends a session that long after it began. Zero is never.
	Lifetime time.Duration
	// Permanent gives the cookie an expiry, so that it outlives the browser's session.
	Permanent bool
}

// Cohort names the value whose hash picks a request's backend.
type Cohort struct {
	Carrier Carrier
	Name    string
}
