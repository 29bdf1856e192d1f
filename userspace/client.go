package userspace

import (
	"crypto/x509"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/h2"
	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

// lingerTime is how long a closing connection discards what its client is still sending.
const lingerTime = 2 * time.Second

// ending is how a connection is closed.
type ending uint8

const (
	closeNow ending = iota
	closeLingering
	closeWithReset
)

// client is an accepted connection.
type client struct {
	http1.Stream
	proxy    *Proxy
	listener *listener
	gateway  route.Name

	// address is the peer's, or the one that its PROXY header gave, and host is that without the port.
	address netip.AddrPort
	host    string
	// serverName is the SNI, and verifiedBy the authorities that the client's certificate satisfied.
	serverName       string
	verifiedBy       *x509.CertPool
	trusted, proxied bool
	// surplus marks a connection past the limit, which gets only a refusal.
	surplus bool
	ending  ending

	idle   idleness
	served int
	loan   *loan
	// wake is what the kernel calls.
	wake func()
	// current is the HTTP/1 exchange in progress, and multiplexed the HTTP/2 connection.
	current     atomic.Pointer[exchange]
	multiplexed atomic.Pointer[h2.Conn]
}

func (c *client) run() {
	port := c.listener.port()
	if port == nil || len(port.Listeners) == 0 || !c.identify(port) {
		c.close()
		return
	}
	l := port.Listeners[0]
	if l.Protocol != route.HTTP && l.Protocol != route.TCP {
		if l = c.handshake(); l == nil {
			c.close()
			return
		}
	}
	switch {
	case l.Protocol != route.HTTP && l.Protocol != route.HTTPS:
		c.serveStream(port, l)
	case c.TLS != nil && c.TLS.ConnectionState().NegotiatedProtocol == http2.NextProtoTLS:
		c.serveHTTP2()
	default:
		c.idle.restart(sock.Now(), c.proxy.limits.Client)
		c.serveHTTP1()
	}
}

// identify learns who the client is, and reports whether it may go on.
func (c *client) identify(port *route.Port) bool {
	c.setAddress(c.Remote())
	if c.proxied = port.ProxyProtocol && c.trusted; !c.proxied {
		return true
	}
	c.Until(sock.Now().Add(c.proxy.limits.Head), 0)
	source, err := readProxyHeader(c)
	if err != nil {
		c.proxy.options.Log.Debug("no PROXY header from a trusted peer", "peer", c.address, "error", err)
		return false
	}
	if source.IsValid() {
		c.setAddress(source)
	}
	return true
}

func (c *client) setAddress(address netip.AddrPort) {
	addr := address.Addr().Unmap().WithZone("")
	c.address, c.host = netip.AddrPortFrom(addr, address.Port()), addr.String()
	c.trusted = slices.ContainsFunc(c.proxy.options.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func (c *client) scheme() string {
	if c.TLS != nil {
		return "https"
	}
	return "http"
}

// leaving reports whether the connection should carry as few further requests as it can.
func (c *client) leaving() bool { return c.surplus || c.listener.draining.Load() }

// drain makes a connection notice that it is leaving.
func (c *client) drain() {
	c.Signal(sock.Wake)
	if conn := c.multiplexed.Load(); conn != nil {
		conn.Drain()
	}
}

// kill ends a connection, whatever it is waiting for.
func (c *client) kill() {
	c.Interrupt()
	if x := c.current.Load(); x != nil {
		x.watch.abort(&c.Stream, errShutDown)
	}
}

func (c *client) close() {
	if c.loan != nil {
		c.loan.releaseLegs()
	}
	if c.ending == closeLingering {
		c.Linger(lingerTime)
	}
	if c.loan != nil {
		c.loan.flow.Close()
	}
	if c.ending == closeWithReset {
		c.Reset()
	} else {
		c.Close()
	}
	c.listener.forget(c)
}
