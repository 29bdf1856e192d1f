package controller

import (
	"maps"
	"slices"

	"github.com/shunt-gateway/shunt/route"
)

// ports builds the table's sockets. They are new each time, since route.Compile indexes them in place.
func (r *Result) ports(attached map[*listener][]route.Attachment) (all []*route.Port) {
	for _, s := range r.sites {
		byNumber := map[int32][]*listener{}
		for l := range contenders(s.parents...) {
			if s.serves(l) {
				byNumber[l.port] = append(byNumber[l.port], l)
			}
		}
		for _, number := range slices.Sorted(maps.Keys(byNumber)) {
			for _, bind := range s.binds[number] {
				port := &route.Port{
					Gateway: s.key.name(), Number: portOf(number), Bind: bind,
					Precedence: s.precedence, Steer: s.steer, ProxyProtocol: s.proxyProtocol,
				}
				for _, l := range byNumber[number] {
					served := l.served
					served.Routes = attached[l]
					port.Listeners = append(port.Listeners, &served)
				}
				s.ports[number], all = port, append(all, port)
			}
		}
	}
	return all
}
