// Package controller translates Kubernetes objects into a route.Table, the statuses that they should
// have and a Service for each Gateway. It does no I/O: the file and cluster sources feed it.
//
// Translation goes in three steps, and each result remembers which objects it read:
//
//	gateway   a Gateway and its ListenerSets: listeners, certificates, conflicts
//	service   one port of a Service: endpoints, protocol, TLS
//	route     the listeners that a route attaches to, and its rules with their services
//
// Only results that read a changed object are made again. When an EndpointSlice changes, one service
// is rebuilt, then the routes that use it, and every other *route.Route keeps its address. A change to
// a route or a Service looks at no other route, and only copies the lists that hold it.
package controller

import (
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shunt-gateway/shunt/route"
)

const (
	// Name is the controllerName of Shunt's GatewayClasses.
	Name = AnnotationPrefix + "gateway-controller"
	// Class is the GatewayClass that needs no object when the source is files.
	Class = "shunt"
)

// ServicePort names one port of a Service.
type ServicePort struct {
	Service route.Name
	Port    int32
}

func (p ServicePort) String() string { return fmt.Sprintf("%s:%d", p.Service, p.Port) }

// Options configure a Translator. The zero value is for a cluster.
type Options struct {
	// Standalone makes listeners bind their own port, with no Service in front of them.
	Standalone bool
	// Endpoints take the place of a Service port's EndpointSlices. The Service need not exist.
	Endpoints map[ServicePort][]netip.AddrPort
	// Inspect is for a table that is looked at and never serves: absent Secrets and ConfigMaps count as
	// valid. AssumeServices does the same for absent Services.
	Inspect, AssumeServices bool
}

// Translator holds the objects and what was made of them. It is not safe for concurrent use.
type Translator struct {
	options Options
	store   *store

	// gateways and routes are in order of age, and are replaced, never modified: Results share them.
	gateways []*gateway
	routes   []*routeState
	parents  map[Key]*parent
	services map[route.Name][]*service
	// unused holds the services that may have lost their last route in this translation.
	unused []*service
	// wantedByService has the few services that read Secrets or ConfigMaps.
	wantedByService map[serviceKey][]Key
	attached        attachments
	// routeDigests is the sum over the routes that have a parent.
	routeDigests uint64
	// holders has the Gateway that each target port was last bound for.
	holders map[int32]Key
	last    *Result
}

// NewTranslator returns a Translator with no objects.
func NewTranslator(options Options) *Translator {
	return &Translator{
		options:         options,
		store:           newStore(),
		parents:         map[Key]*parent{},
		services:        map[route.Name][]*service{},
		wantedByService: map[serviceKey][]Key{},
		attached:        attachments{byListener: map[*listener][]route.Attachment{}},
		last:            &Result{},
	}
}

// Set adds or replaces an object, which must not be modified afterwards. It reports whether anything
// that translation reads has changed.
func (t *Translator) Set(object metav1.Object) bool { return t.Put(Prepare(object)) }

// Put is the second half of Set, for callers that Prepare many objects at once.
func (t *Translator) Put(object Prepared) bool {
	return object.entry != nil && t.store.put(object.entry)
}

// Delete removes an object and reports whether it was there.
func (t *Translator) Delete(key Key) bool { return t.store.delete(key) }

// Translate brings everything up to date with the calls to Set and Delete so far. If they concerned
// nothing in use, the Result has the same Table as the last.
func (t *Translator) Translate() *Result {
	gateways := t.gateways
	t.updateGateways()
	change := t.updateRoutes(t.updateServices())
	t.attached.update(change, t.routes)
	t.dropUnusedServices()
	t.store.changed, t.store.routes = topicSet{}, delta[*routeSpec]{}

	r := &Result{Table: t.last.Table, classes: t.classes(), sites: t.last.sites, routes: t.routes, displaced: t.attached.displaced}
	version := t.version()
	if r.Table == nil || r.Table.Version != version || !slices.Equal(t.gateways, gateways) || !change.empty() {
		r.sites = t.place()
		r.Table = route.Compile(version, r.ports(t.attached.byListener), t.last.Table)
	}
	for _, g := range t.gateways {
		r.wanted = append(r.wanted, g.wanted...)
	}
	for _, wanted := range t.wantedByService {
		r.wanted = append(r.wanted, wanted...)
	}
	t.last = r
	return r
}

// version sums the digests of the Gateway API objects in use. Services, endpoints and Secrets are left
// out, so that it holds still while pods come and go, and can be computed without reading them.
func (t *Translator) version() string {
	sum := t.store.policyDigests + t.routeDigests
	for _, p := range t.parents {
		sum += p.digest
	}
	return fmt.Sprintf("%016x", sum)
}

// Result is one translation. It never changes, and any goroutine may use it.
type Result struct {
	Table *route.Table

	classes   []*class
	sites     []*site
	routes    []*routeState
	displaced displacements
	wanted    []Key
}

// HasGateway reports whether any Gateway is Shunt's.
func (r *Result) HasGateway() bool { return len(r.sites) > 0 }

// Wanted lists the Secrets and ConfigMaps that were looked for. No others affect the result.
func (r *Result) Wanted() []Key {
	return slices.Compact(slices.SortedFunc(slices.Values(r.wanted), Key.compare))
}
