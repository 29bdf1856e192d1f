package userspace

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

const (
	// acceptPause lets descriptors come free after a failed accept. It is also how long a stopping
	// listener goes on accepting, since closing resets the connections that are still in its queue.
	acceptPause = 20 * time.Millisecond
)

// listener is a listening socket and the clients that came through it.
type listener struct {
	proxy    *Proxy
	bind     netip.AddrPort
	socket   *sock.Listener
	tickets  *tls.Config
	draining atomic.Bool

	open    sync.WaitGroup
	mu      sync.Mutex
	clients map[*client]struct{}
}

func (p *Proxy) listen(port *route.Port) (*listener, error) {
	address := ":" + strconv.Itoa(int(port.Bind.Port()))
	if port.Bind.Addr().IsValid() {
		address = port.Bind.String()
	}
	socket, err := sock.Listen(p.alive, address)
	if err != nil {
		return nil, fmt.Errorf("open port %d of Gateway %s: %w", port.Number, port.Gateway, err)
	}
	l := &listener{proxy: p, bind: port.Bind, socket: socket, clients: map[*client]struct{}{}}
	l.tickets = sock.NewTickets()
	p.running.Go(l.serve)
	return l, nil
}

// port returns what the current table says of this socket, or nil.
func (l *listener) port() *route.Port { return l.proxy.config.Load().ports[l.bind] }

// close frees the address at once, for another listener to take.
func (l *listener) close() {
	l.draining.Store(true)
	l.socket.Close()
}

// retire stops listening once the queue is empty.
func (l *listener) retire() {
	l.draining.Store(true)
	l.socket.StopAt(time.Now().Add(acceptPause))
}

func (l *listener) serve() {
	l.accept()
	l.socket.Close()
	l.each((*client).drain)
	stop := context.AfterFunc(l.proxy.alive, func() { l.each((*client).kill) })
	l.open.Wait()
	stop()
}

func (l *listener) accept() {
	warn := rate.Sometimes{Interval: time.Minute}
	for failing := false; ; {
		conn, err := l.socket.Accept()
		switch {
		case err == net.ErrClosed:
			return
		case err == nil:
			l.admit(conn)
		case !failing:
			l.proxy.freeDescriptors()
		default:
			warn.Do(func() {
				l.proxy.options.Log.Warn("cannot accept connections", "address", l.socket.Addr(), "error", err)
			})
			time.Sleep(acceptPause)
			l.proxy.freeDescriptors()
		}
		failing = err != nil
	}
}

func (l *listener) admit(conn sock.Accepted) {
	p, port := l.proxy, l.port()
	surplus := p.connections.Add(1) - p.limits.Connections
	if surplus > p.limits.surplus() || port == nil {
		p.connections.Add(-1)
		conn.Close()
		return
	}
	if p.heldLegs.Load() > 0 && !p.canHoldLeg() {
		p.recallLegs()
	}
	c := &client{proxy: p, listener: l, gateway: port.Gateway}
	// A branch, since QEMU 7.2 can store a comparison wrongly when the store is the first to touch a page.
	if surplus > 0 {
		c.surplus = true
	}
	c.Adopt(conn, &p.budget)
	p.options.Meter.AddOpen(c.gateway, 1)
	l.open.Add(1)
	l.mu.Lock()
	l.clients[c] = struct{}{}
	l.mu.Unlock()
	p.workers.start(c)
}

func (l *listener) forget(c *client) {
	l.mu.Lock()
	delete(l.clients, c)
	l.mu.Unlock()
	l.proxy.connections.Add(-1)
	l.proxy.options.Meter.AddOpen(c.gateway, -1)
	l.open.Done()
}

func (l *listener) each(visit func(*client)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.clients {
		visit(c)
	}
}
