package route

// A table is compiled from the one before it. What that costs for an unchanged route is a comparison of
// two pointers and the copy of a map entry; only the hostnames of the other routes are indexed again.

import (
	"maps"
	"slices"
)

// Compile indexes ports and makes them a table. It reuses the index of each hostname whose routes are
// those of previous, which may be nil.
func Compile(version string, ports []*Port, previous *Table) *Table {
	type place struct {
		gateway  Name
		port     uint16
		hostname string
		order    Precedence
	}
	old := map[place]listenerIndex{}
	if previous != nil {
		for _, p := range previous.Ports {
			for _, l := range p.Listeners {
				old[place{p.Gateway, p.Number, l.Hostname, p.Precedence}] = l.listenerIndex
			}
		}
	}
	for _, p := range ports {
		p.listeners = make(hostIndex[*Listener], len(p.Listeners))
		for _, l := range p.Listeners {
			p.listeners[hostKey(l.Hostname)] = l
			l.index(p.Precedence, old[place{p.Gateway, p.Number, l.Hostname, p.Precedence}])
		}
	}
	return &Table{Version: version, Ports: ports}
}

type listenerIndex struct {
	hosts   hostIndex[*Host]
	indexed []Attachment
}

// hostChange holds the routes that leave one hostname, and those that join it.
type hostChange [2][]*Route

func (l *Listener) index(order Precedence, old listenerIndex) {
	changes := map[string]hostChange{}
	for side, attachments := range Differences(old.indexed, l.Routes) {
		for _, a := range attachments {
			names := a.Hostnames
			if len(names) == 0 {
				names = []string{l.Hostname}
			}
			for _, name := range names {
				change := changes[hostKey(name)]
				if routes := change[side]; len(routes) == 0 || routes[len(routes)-1] != a.Route {
					change[side] = append(routes, a.Route)
					changes[hostKey(name)] = change
				}
			}
		}
	}
	l.listenerIndex = listenerIndex{old.hosts, l.Routes}
	if len(changes) == 0 {
		return
	}
	if l.hosts = maps.Clone(old.hosts); l.hosts == nil {
		l.hosts = make(hostIndex[*Host], len(changes))
	}
	for key, change := range changes {
		if h := changeHost(old.hosts[key], key, change, order); h != nil {
			l.hosts[key] = h
		} else {
			delete(l.hosts, key)
		}
	}
}

// Differences returns the attachments that only before has, and those that only after has. Some that both
// have may be in both results, unless the lists are oldest first.
func Differences(before, after []Attachment) (only [2][]Attachment) {
	for len(before) > 0 && len(after) > 0 && before[len(before)-1].equal(&after[len(after)-1]) {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	for len(before) > 0 && len(after) > 0 {
		a, b := &before[0], &after[0]
		if a.equal(b) {
			before, after = before[1:], after[1:]
			continue
		}
		order := CompareAge(a.Route, b.Route)
		if order <= 0 {
			only[0], before = append(only[0], *a), before[1:]
		}
		if order >= 0 {
			only[1], after = append(only[1], *b), after[1:]
		}
	}
	return [2][]Attachment{append(only[0], before...), append(only[1], after...)}
}

func (a *Attachment) equal(b *Attachment) bool {
	x, y := a.Hostnames, b.Hostnames
	return a.Route == b.Route && len(x) == len(y) && (len(x) == 0 || &x[0] == &y[0] || slices.Equal(x, y))
}
