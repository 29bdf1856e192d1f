package userspace

import (
	"net/http"
	"slices"
	"strings"

	"github.com/shunt-gateway/shunt/route"
)

// match finds the request's rule in the current table.
func (x *exchange) match() error {
	r, c := &x.request, x.client
	if r.Target == "*" {
		return errNoRoute
	}
	rawPath, query, _ := strings.Cut(r.Target, "?")
	path, hadDots, err := route.NormalizePath(rawPath)
	if err != nil {
		return refusal(http.StatusBadRequest, err.Error())
	}
	if hadDots {
		r.SetTarget(path + r.Target[len(rawPath):])
	}
	x.sentAs.host, x.sentAs.target = r.Host, r.Target
	if !c.trusted {
		r.Fields = route.DropFields(r.Fields, route.IsForwarding)
	}
	x.asked = route.Request{Method: r.Method, Host: route.Hostname(r.Host), Path: path, Query: query, Fields: r.Fields}
	l, err := x.listener()
	if err != nil {
		return err
	}
	if x.candidate = l.Match(&x.asked); x.candidate == nil {
		return errNoRoute
	}
	x.target.Rule = x.candidate.Rule
	return nil
}

// listener returns the one for the request's host, if this connection may reach it.
func (x *exchange) listener() (*route.Listener, error) {
	c := x.client
	x.config = x.proxy.config.Load()
	if x.port = x.config.ports[c.listener.bind]; x.port == nil || x.port.Gateway != c.gateway {
		x.dismiss()
		return nil, errNoRoute
	}
	switch l := x.port.Listener(x.asked.Host); {
	case l == nil:
		return nil, errNoRoute
	case c.TLS == nil && l.Protocol == route.HTTP:
		return l, nil
	case c.TLS != nil && l != x.port.Listener(c.serverName):
		return nil, errMisdirected
	case c.TLS == nil || l.Protocol != route.HTTPS || !c.satisfies(l):
		x.dismiss()
		return nil, errMisdirected
	default:
		return l, nil
	}
}

// dismiss ends a connection that the table has changed under, so that the client opens another.
func (x *exchange) dismiss() {
	x.closing = true
	if conn := x.client.multiplexed.Load(); conn != nil {
		conn.Drain()
	}
}

// pick returns the backend of the client's session, or the one that the kernel drew, or draws one.
func (x *exchange) pick() *route.Backend {
	rule := x.target.Rule
	if rule.Session != nil {
		if b := x.session.restore(rule, &x.asked); b != nil {
			return b
		}
	}
	if l := x.client.loan; l != nil && l.drawn != nil && slices.Contains(rule.Backends, l.drawn) {
		return l.drawn
	}
	return rule.Pick(rule.Point(&x.asked))
}
