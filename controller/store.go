package controller

import (
	"hash/maphash"
	"slices"

	"github.com/shunt-gateway/shunt/route"
)

// A topic is the hash of an object's or a group's Key. A collision only costs needless work.
type topic uint64

var topicSeed = maphash.MakeSeed()

func topicOf(key Key) topic { return topic(maphash.Comparable(topicSeed, key)) }

type topicSet struct {
	topics map[topic]struct{}
	// filter has a bit for the low byte of each topic, which spares nearly every lookup in a small set.
	filter [4]uint64
	// services names the Services among the topics, or whose EndpointSlices are. What reads those is found
	// by name; wide is set by any other topic, whose readers have to be searched for.
	services map[route.Name]struct{}
	wide     bool
}

func (s *topicSet) add(key Key) {
	if s.topics == nil {
		s.topics, s.services = map[topic]struct{}{}, map[route.Name]struct{}{}
	}
	t := topicOf(key)
	if key.Kind == kindService || key.Kind == kindEndpointSlice {
		s.services[key.name()] = struct{}{}
	} else {
		s.wide = true
	}
	s.topics[t] = struct{}{}
	s.filter[t/64%4] |= 1 << (t % 64)
}

func (s *topicSet) hasAny(topics []topic) bool {
	for _, t := range topics {
		if s.filter[t/64%4]&(1<<(t%64)) == 0 {
			continue
		}
		if _, ok := s.topics[t]; ok {
			return true
		}
	}
	return false
}

// entry is one stored object.
type entry struct {
	identity
	// value is the object, or the form of it that translation works on.
	value any
	// groups are the lists that hold the entry, such as that of one Service's EndpointSlices.
	groups []Key
}

// store holds the objects and notes which have changed since the last translation.
type store struct {
	entries map[Key]*entry
	// groups are in order of age.
	groups  map[Key][]*entry
	changed topicSet
	// routes are not among the changed topics: nothing reads one, so they are followed one by one.
	routes delta[*routeSpec]
	// policyDigests is the sum over ReferenceGrants and BackendTLSPolicies.
	policyDigests uint64
}

func newStore() *store {
	return &store{entries: map[Key]*entry{}, groups: map[Key][]*entry{}}
}

// put reports whether the entry differs from the one that it would replace.
func (s *store) put(e *entry) bool {
	if old := s.entries[e.key]; old != nil && old.digest == e.digest {
		return false
	}
	s.delete(e.key)
	s.entries[e.key] = e
	for _, group := range e.groups {
		if at, found := slices.BinarySearchFunc(s.groups[group], e, compareEntries); !found {
			s.groups[group] = slices.Insert(s.groups[group], at, e)
		}
	}
	s.policyDigests += e.policyDigest()
	s.touch(e, s.routes.add)
	return true
}

func (s *store) delete(key Key) bool {
	e := s.entries[key]
	if e == nil {
		return false
	}
	delete(s.entries, key)
	for _, group := range e.groups {
		if at, found := slices.BinarySearchFunc(s.groups[group], e, compareEntries); found {
			s.groups[group] = slices.Delete(s.groups[group], at, at+1)
		}
		if len(s.groups[group]) == 0 {
			delete(s.groups, group)
		}
	}
	s.policyDigests -= e.policyDigest()
	s.touch(e, s.routes.remove)
	return true
}

func (s *store) touch(e *entry, noteRoute func(*routeSpec)) {
	if spec := valueOf[routeSpec](e); spec != nil {
		noteRoute(spec)
		return
	}
	s.changed.add(e.key)
	for _, group := range e.groups {
		s.changed.add(group)
	}
}

func compareEntries(a, b *entry) int { return a.compareAge(&b.identity) }

func (e *entry) policyDigest() uint64 {
	if e.key.Kind == kindReferenceGrant || e.key.Kind == kindBackendTLSPolicy {
		return e.digest
	}
	return 0
}

// reader reads the store on behalf of one result, and notes what that result depends on.
type reader struct {
	*Translator
	reads  []topic
	wanted []Key
}

func (t *Translator) reader() *reader { return &reader{Translator: t} }

func (r *reader) dependOn(key Key) {
	// Neighbours often repeat; a full search would be quadratic on a Gateway with many certificates.
	if t := topicOf(key); len(r.reads) == 0 || r.reads[len(r.reads)-1] != t {
		r.reads = append(r.reads, t)
	}
}

func (r *reader) group(key Key) []*entry {
	r.dependOn(key)
	return r.store.groups[key]
}

// get returns an object's stored value, or nil.
func get[T any](r *reader, key Key) *T {
	r.dependOn(key)
	if key.Kind == kindSecret || key.Kind == kindConfigMap {
		r.wanted = append(r.wanted, key)
	}
	if e := r.store.entries[key]; e != nil {
		return valueOf[T](e)
	}
	return nil
}

func valueOf[T any](e *entry) *T {
	value, _ := e.value.(*T)
	return value
}
