package controller

import (
	"cmp"
	"reflect"
	"slices"
)

// service returns the one that routes share, and makes it on first use.
func (t *Translator) service(key serviceKey) *service {
	list := t.services[key.Service]
	at, found := findService(list, key)
	if !found {
		list = slices.Insert(list, at, t.newService(key))
		t.services[key.Service] = list
	}
	return list[at]
}

// findService searches one Service's list, which is in order of port.
func findService(list []*service, key serviceKey) (at int, found bool) {
	at, _ = slices.BinarySearchFunc(list, key.Port, func(s *service, port int32) int { return cmp.Compare(s.key.Port, port) })
	for ; at < len(list) && list[at].key.Port == key.Port; at++ {
		if list[at].key == key {
			return at, true
		}
	}
	return at, false
}

// updateServices returns the routes that use a service that it has replaced, with repeats.
func (t *Translator) updateServices() (outdated []*routeState) {
	update := func(list []*service) {
		for i, old := range list {
			if !t.store.changed.hasAny(old.reads) {
				continue
			}
			s := t.newService(old.key)
			s.reuse(old)
			if s.served == old.served && reflect.DeepEqual(s.problem, old.problem) && reflect.DeepEqual(s.policies, old.policies) {
				old.reads = s.reads
			} else {
				list[i], old.replaced = s, true
				outdated, t.unused = append(outdated, old.users...), append(t.unused, s)
			}
		}
	}
	if t.store.changed.wide {
		for _, list := range t.services {
			update(list)
		}
	} else {
		for name := range t.store.changed.services {
			update(t.services[name])
		}
	}
	return outdated
}

func (state *routeState) useServices() {
	for _, b := range state.builds {
		for _, s := range b.services {
			s.users, s.uses = append(s.users, state), s.uses+1
		}
	}
}

// leaveServices takes retired routes off a list only once they are a fair part of it, so that the cost for each is constant.
func (t *Translator) leaveServices(state *routeState) {
	for _, b := range state.builds {
		for _, s := range b.services {
			if s.uses--; s.uses == 0 {
				t.unused = append(t.unused, s)
			}
			if len(s.users) > s.uses+s.uses/8 {
				s.users = slices.DeleteFunc(s.users, func(user *routeState) bool { return user.retired })
			}
		}
	}
}

func (t *Translator) dropUnusedServices() {
	for _, s := range t.unused {
		if s.uses > 0 || s.replaced {
			continue
		}
		name := s.key.Service
		if at, found := findService(t.services[name], s.key); found {
			t.services[name] = slices.Delete(t.services[name], at, at+1)
		}
		if len(t.services[name]) == 0 {
			delete(t.services, name)
		}
		delete(t.wantedByService, s.key)
	}
	t.unused = nil
}
