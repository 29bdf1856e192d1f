package cluster

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/shunt-gateway/shunt/route"
)

// apiBehindPrefix serves only the Gateway API's required kinds, and leaves each list to the caller.
func apiBehindPrefix(t *testing.T, list http.HandlerFunc) *rest.Config {
	const prefix = "/clusters/one"
	server := httptest.NewServer(http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == kindNamed("Gateway").apiPath():
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "APIResourceList", "resources": [{"name": "gatewayclasses"}, {"name": "gateways"}, {"name": "httproutes"}]}`)
		case r.URL.Query().Has("watch"):
			<-r.Context().Done()
		default:
			list(w, r)
		}
	})))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL + prefix}
}

// An API server pages a list that its watch cache does not answer, as after a watch has expired.
func TestAListInPagesArrivesWhole(t *testing.T) {
	config := apiBehindPrefix(t, func(w http.ResponseWriter, r *http.Request) {
		name, next := "first", "more"
		if r.URL.Query().Get("continue") == next {
			name, next = "second", ""
		}
		fmt.Fprintf(w, `{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRouteList", "metadata": {"resourceVersion": "7", "continue": %q},
			"items": [{"metadata": {"namespace": "default", "name": %q}}]}`, next, name)
	})
	c, err := newClient(config)
	if err != nil {
		t.Fatal(err)
	}
	m := newMirror(route.Name{})
	go kindStore{m, kindNamed("HTTPRoute")}.follow(t.Context(), c, slog.New(slog.DiscardHandler))
	select {
	case <-m.stale:
	case <-time.After(10 * time.Second):
		t.Fatal("the routes were never listed")
	}
	if got := m.view().records["HTTPRoute"]; len(got) != 2 {
		t.Errorf("routes = %v, want one from each page", got)
	}
}

// An API server authorises a request before it looks whether the kind exists.
func TestReadNeedsNoRightToAKindThatIsNotInstalled(t *testing.T) {
	for forbidden, wantError := range map[string]bool{"listenersets": false, "httproutes": true} {
		_, err := Read(t.Context(), apiBehindPrefix(t, func(w http.ResponseWriter, r *http.Request) {
			for _, k := range kinds {
				if k.resource == path.Base(r.URL.Path) && k.resource != forbidden {
					fmt.Fprintf(w, `{"apiVersion": %q, "kind": "%sList"}`, k.GroupVersion(), k.Kind)
					return
				}
			}
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403, "message": "not yours"}`)
		}))
		if (err != nil) != wantError || wantError && !strings.Contains(err.Error(), "not yours") {
			t.Errorf("with %s forbidden: error = %v, want one: %t", forbidden, err, wantError)
		}
	}
}

func TestAWrittenObjectHasItsNewVersion(t *testing.T) {
	c, err := newClient(apiBehindPrefix(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"resourceVersion": %q}}`, r.Method)
	}))
	if err != nil {
		t.Fatal(err)
	}
	lease := leaseKind.newObject()
	if err := c.create(t.Context(), leaseKind, lease); err != nil || lease.GetResourceVersion() != http.MethodPost {
		t.Errorf("after create: version %q, error %v", lease.GetResourceVersion(), err)
	}
	if err := c.update(t.Context(), leaseKind, lease); err != nil || lease.GetResourceVersion() != http.MethodPut {
		t.Errorf("after update: version %q, error %v", lease.GetResourceVersion(), err)
	}
}
