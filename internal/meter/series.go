package meter

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shunt-gateway/shunt/route"
)

// linger is how long a series outlives its rule or backend while its route remains, so that the last
// errors of a canary that was just taken out are still scraped.
const linger = 10 * time.Minute

// Labels name a series. All but Gateway are zero for requests that matched no rule, and Backend is
// empty for those that the gateway answered before it drew one.
type Labels struct {
	Gateway, Route route.Name
	Rule, Backend  string
}

// Labels returns the name of the series that counts the target's traffic.
func (t Target) Labels() Labels {
	if t.Rule == nil {
		return Labels{Gateway: t.Gateway}
	}
	l := Labels{Gateway: t.Rule.Route.Gateway, Route: t.Rule.Route.Name, Rule: t.Rule.Label()}
	if t.Backend != nil {
		l.Backend = t.Backend.Name
	}
	return l
}

func (l Labels) ofRoute() Labels { return Labels{Gateway: l.Gateway, Route: l.Route} }

func (l Labels) routeName() string {
	if l.Route == (route.Name{}) {
		return ""
	}
	return l.Route.String()
}

// Counts is the traffic of one series.
type Counts struct {
	Outcomes       []Outcome
	Latency        Histogram
	Received, Sent uint64
	Streams        []LaneStream
}

// Outcome counts the requests that ended with one status in one lane.
type Outcome struct {
	Lane  Lane
	Code  int
	Count uint64
}

// LaneStream is one lane's part of a series' connections.
type LaneStream struct {
	Lane Lane
	Stream
}

type series struct {
	mu sync.Mutex
	Counts
	// orphaned is when a sweep first missed the series in the table. Meter.mu guards it.
	orphaned time.Time
}

func (c *Counts) outcome(lane Lane, code int) *Outcome {
	for i := range c.Outcomes {
		if o := &c.Outcomes[i]; o.Code == code && o.Lane == lane {
			return o
		}
	}
	c.Outcomes = append(c.Outcomes, Outcome{Lane: lane, Code: code})
	return &c.Outcomes[len(c.Outcomes)-1]
}

func (c *Counts) stream(lane Lane) *Stream {
	at := slices.IndexFunc(c.Streams, func(s LaneStream) bool { return s.Lane == lane })
	if at < 0 {
		at, c.Streams = len(c.Streams), append(c.Streams, LaneStream{Lane: lane})
	}
	return &c.Streams[at].Stream
}

// lock returns the target's series, locked, and creates it on first use.
func (m *Meter) lock(to Target) *series { return lockBy(m, m.series, to.Labels(), to) }

type shortcut struct {
	rule    *route.Rule
	backend *route.Backend
}

// lockAgain is lock for a target that is likely to come back.
func (m *Meter) lockAgain(to Target) *series {
	if to.Rule == nil {
		return m.lock(to)
	}
	return lockBy(m, m.shortcuts, shortcut{to.Rule, to.Backend}, to)
}

// lockBy looks for the series under a key in one of the meter's maps, and lists it there if it is not.
func lockBy[K comparable](m *Meter, index map[K]*series, key K, to Target) *series {
	m.mu.RLock()
	s := index[key]
	m.mu.RUnlock()
	if s == nil {
		labels := to.Labels()
		m.mu.Lock()
		if s = m.series[labels]; s == nil {
			s = &series{}
			m.series[labels] = s
		}
		index[key] = s
		m.mu.Unlock()
	}
	s.mu.Lock()
	return s
}

// Retain names the table that is about to serve. Series of other routes are gone by the next read.
func (m *Meter) Retain(table *route.Table) {
	const slack = 1024
	m.mu.Lock()
	m.table = table
	clear(m.shortcuts)
	crowded := len(m.series) > 2*m.kept+slack
	m.mu.Unlock()
	// An agent that nobody scrapes must not grow either.
	if crowded {
		m.sweep(time.Now())
	}
}

func (m *Meter) sweep(now time.Time) {
	m.mu.RLock()
	table, live := m.table, map[Labels]bool{}
	for l := range m.series {
		live[l.ofRoute()] = false
	}
	m.mu.RUnlock()
	if table == nil {
		return
	}
	markLive(live, table)

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.table != table {
		return
	}
	before := len(m.series)
	maps.DeleteFunc(m.series, func(l Labels, s *series) bool {
		routeIsLive, lookedFor := live[l.ofRoute()]
		if live[l] || !lookedFor {
			s.orphaned = time.Time{}
			return false
		}
		if s.orphaned.IsZero() {
			s.orphaned = now
		}
		return !routeIsLive || now.Sub(s.orphaned) > linger
	})
	maps.DeleteFunc(m.open, func(gateway route.Name, open int64) bool {
		return open == 0 && !live[Labels{Gateway: gateway}]
	})
	if len(m.series) < before {
		clear(m.shortcuts)
	}
	m.kept = len(m.series)
}

// markLive sets the labels of a table's Gateways, and of the rules and backends of the routes that live
// already names. Routes that have had no traffic cost a scrape no memory.
func markLive(live map[Labels]bool, table *route.Table) {
	for _, p := range table.Ports {
		live[Labels{Gateway: p.Gateway}] = true
	}
	for r := range table.Routes() {
		own := Labels{Gateway: r.Gateway, Route: r.Name}
		if _, counted := live[own]; !counted {
			continue
		}
		live[own] = true
		for _, rule := range r.Rules {
			live[Target{Rule: rule}.Labels()] = true
			for _, b := range rule.Backends {
				live[Target{Rule: rule, Backend: b}.Labels()] = true
			}
		}
	}
}
