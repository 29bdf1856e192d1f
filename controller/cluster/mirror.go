package cluster

import (
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/shunt-gateway/shunt/controller"
	"github.com/shunt-gateway/shunt/route"
)

// record is what is kept of an object once the translator has seen it. It is replaced, never modified.
type record struct {
	uid     types.UID
	version string
	// revision is the mirror's when the object last changed in a way that translation sees.
	revision uint64
	// kept is what the elected agent needs: a status, one of Shunt's Services or EndpointSlices, the
	// agents' EndpointSlice, or nil.
	kept any
}

// signal wakes one goroutine. Raising it again before that goroutine looks adds nothing.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// mirror follows the cluster's objects. It stands where an informer's cache would, but passes each
// object on to the translator and keeps only a record, so that no route is held twice.
type mirror struct {
	agentService route.Name
	// stale asks for a translation, and unsettled for the elected agent's attention.
	stale, unsettled signal

	mu         sync.Mutex
	translator *controller.Translator
	// records holds a map for each kind that has been listed.
	records  map[string]map[route.Name]*record
	revision uint64
	// wanted holds the Secrets and ConfigMaps that translation asks for, with the version that it was given.
	wanted map[controller.Key]string
	latest translation
}

// translation is a result, with the revision of the mirror that it was made from.
type translation struct {
	*controller.Result
	revision uint64
}

func newMirror(agentService route.Name) *mirror {
	return &mirror{
		agentService: agentService,
		stale:        newSignal(),
		unsettled:    newSignal(),
		translator:   controller.NewTranslator(controller.Options{}),
		records:      map[string]map[route.Name]*record{},
		wanted:       map[controller.Key]string{},
	}
}

func nameOf(object metav1.Object) route.Name {
	return route.Name{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func nameIn(key controller.Key) route.Name {
	return route.Name{Namespace: key.Namespace, Name: key.Name}
}

func keyOf(kind string, name route.Name) controller.Key {
	return controller.Key{Kind: kind, Namespace: name.Namespace, Name: name.Name}
}

// arrival is all that is needed of an object. Making it takes no lock.
type arrival struct {
	name     route.Name
	record   *record
	prepared controller.Prepared
}

func (s kindStore) receive(object metav1.Object) arrival {
	trim(object)
	a := arrival{name: nameOf(object), record: &record{uid: object.GetUID(), version: object.GetResourceVersion(), kept: s.keep(object)}}
	if !s.kind.onDemand {
		a.prepared = controller.Prepare(object)
	}
	return a
}

func (m *mirror) set(k kind, a arrival) {
	name, r := a.name, a.record
	old := m.records[k.Kind][name]
	if old != nil {
		r.revision = old.revision
	}
	m.records[k.Kind][name] = r
	_, wanted := m.wanted[keyOf(k.Kind, name)]
	if wanted || m.translator.Put(a.prepared) {
		r.revision = m.advance()
	}
	if r.kept != nil || old != nil && old.kept != nil {
		m.unsettled.raise()
	}
}

func (m *mirror) delete(k kind, name route.Name) {
	if old := m.records[k.Kind][name]; old != nil && old.kept != nil {
		m.unsettled.raise()
	}
	delete(m.records[k.Kind], name)
	if m.translator.Delete(keyOf(k.Kind, name)) {
		m.advance()
	}
}

func (m *mirror) advance() uint64 {
	m.revision++
	m.stale.raise()
	return m.revision
}

func (m *mirror) keep(object metav1.Object) any {
	switch o := object.(type) {
	case *corev1.Service:
		if isGatewayService(o) {
			return o
		}
	case *discoveryv1.EndpointSlice:
		if isGatewaySlice(o) || m.listsAgents(o) {
			return o
		}
	}
	return statusOf(object)
}

// view is a translation with the records as they were a moment later.
type view struct {
	translation
	records map[string]map[route.Name]*record
}

func (m *mirror) view() view {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := view{translation: m.latest, records: map[string]map[route.Name]*record{}}
	for _, k := range kinds {
		if !k.onDemand {
			v.records[k.Kind] = maps.Clone(m.records[k.Kind])
		}
	}
	return v
}

// covers reports whether the translation was made from the object as it is now.
func (v view) covers(r *record) bool { return r.revision <= v.revision }

// kindStore is the mirror as the reflector of one kind sees it.
type kindStore struct {
	*mirror
	kind kind
}

func (s kindStore) Add(object any) error { return s.Update(object) }

func (s kindStore) Update(object any) error {
	a := s.receive(object.(metav1.Object))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(s.kind, a)
	return nil
}

func (s kindStore) Delete(object any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delete(s.kind, nameOf(object.(metav1.Object)))
	return nil
}

// Replace takes a full list: the first one, or one after a watch that could not be resumed.
func (s kindStore) Replace(objects []any, _ string) error {
	arrivals := make([]arrival, len(objects))
	if err := eachItem(s.kind, objects, func(i int, o metav1.Object) { arrivals[i] = s.receive(o) }); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records[s.kind.Kind] == nil {
		s.records[s.kind.Kind] = map[route.Name]*record{}
		s.stale.raise()
	}
	gone := maps.Clone(s.records[s.kind.Kind])
	for _, a := range arrivals {
		s.set(s.kind, a)
		delete(gone, a.name)
	}
	for name := range gone {
		s.delete(s.kind, name)
	}
	return nil
}

func (kindStore) Resync() error { return nil }
