package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	goruntime "runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/controller"
	"github.com/shunt-gateway/shunt/route"
)

const (
	requestTimeout   = 10 * time.Second
	parallelRequests = 8
)

var scheme = runtime.NewScheme()

func init() {
	utilruntime.Must(metav1.AddMetaToScheme(scheme))
	utilruntime.Must(coordinationv1.AddToScheme(scheme))
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(discoveryv1.AddToScheme(scheme))
	utilruntime.Must(gatewayv1.Install(scheme))
}

type object interface {
	metav1.Object
	runtime.Object
}

// client makes requests by kind. The typed clients of client-go and controller-runtime would link every
// API group of Kubernetes, which doubles the binary and so the pages that an agent keeps resident.
type client struct{ rest *rest.RESTClient }

func newClient(config *rest.Config) (client, error) {
	config = rest.CopyConfig(config)
	// Rate limits are left to the API server's own fairness.
	config.QPS = -1
	config.UserAgent = rest.DefaultKubernetesUserAgent()
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	c, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return client{}, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	return client{c}, nil
}

// request is for one object, or for all of the kind where the name or its namespace is empty.
func (c client) request(verb string, k kind, name route.Name) *rest.Request {
	r := c.rest.Verb(verb).AbsPath(k.apiPath()).NamespaceIfScoped(name.Namespace, name.Namespace != "").Resource(k.resource)
	if name.Name != "" {
		r.Name(name.Name)
	}
	if k.Group != gatewayv1.GroupName {
		r.SetHeader("Accept", runtime.ContentTypeProtobuf+", "+runtime.ContentTypeJSON)
	}
	return r
}

// write is a request with a body of JSON, whatever contentType calls it.
func (c client) write(verb string, k kind, name route.Name, contentType string, body any) *rest.Request {
	return c.request(verb, k, name).Param("fieldManager", controller.Class).SetHeader("Content-Type", contentType).Body(encode(body))
}

func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Errorf("encode an API object: %w", err))
	}
	return text
}

func (c client) get(ctx context.Context, k kind, name route.Name, into object) error {
	return c.request(http.MethodGet, k, name).Do(ctx).Into(into)
}

func (c client) create(ctx context.Context, k kind, o object) error {
	return c.store(ctx, http.MethodPost, k, route.Name{Namespace: o.GetNamespace()}, o)
}

// update fails with a conflict if anyone has written since the object was read.
func (c client) update(ctx context.Context, k kind, o object) error {
	return c.store(ctx, http.MethodPut, k, nameOf(o), o)
}

// store gives the object its new version, so that it can be updated without another read.
func (c client) store(ctx context.Context, verb string, k kind, name route.Name, o object) error {
	stored := k.newObject()
	if err := c.write(verb, k, name, runtime.ContentTypeJSON, o).Do(ctx).Into(stored); err != nil {
		return err
	}
	o.SetResourceVersion(stored.GetResourceVersion())
	return nil
}

// list leaves the items of the Gateway API, which are many times larger than what is kept of them, for
// eachItem to decode.
func (c client) list(ctx context.Context, k kind, options metav1.ListOptions) (runtime.Object, error) {
	result := c.all(k, options, "PartialObjectMetadataList").Do(ctx)
	text, err := result.Raw()
	if err != nil || k.Group != gatewayv1.GroupName {
		return result.Get()
	}
	list := &metav1.List{}
	err = utiljson.Unmarshal(text, list)
	for i := range list.Items {
		// A reflector that joins pages reads only Object.
		list.Items[i].Object = &runtime.Unknown{Raw: list.Items[i].Raw}
	}
	return list, err
}

// eachItem calls use, on every core, with the objects of a list.
func eachItem[Item any](k kind, items []Item, use func(i int, o metav1.Object)) error {
	var group errgroup.Group
	workers := goruntime.GOMAXPROCS(0)
	for first := range workers {
		group.Go(func() error {
			for i := first; i < len(items); i += workers {
				item := any(items[i])
				if raw, ok := item.(*runtime.Unknown); ok {
					item = k.newObject()
					if err := utiljson.Unmarshal(raw.Raw, item); err != nil {
						return fmt.Errorf("decode a %s: %w", k.Kind, err)
					}
				}
				use(i, item.(metav1.Object))
			}
			return nil
		})
	}
	return group.Wait()
}

func (c client) watch(ctx context.Context, k kind, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return c.all(k, options, "PartialObjectMetadata").Watch(ctx)
}

func (c client) all(k kind, options metav1.ListOptions, metadataKind string) *rest.Request {
	r := c.request(http.MethodGet, k, route.Name{}).SpecificallyVersionedParams(&options, runtime.NewParameterCodec(scheme), k.GroupVersion())
	if k.onDemand {
		as := ";as=" + metadataKind + ";g=meta.k8s.io;v=v1"
		r.SetHeader("Accept", runtime.ContentTypeProtobuf+as+","+runtime.ContentTypeJSON+as)
	}
	return r
}

// discover returns an error that satisfies meta.IsNoMatchError if the cluster does not serve the kind.
func (c client) discover(ctx context.Context, k kind) error {
	var served metav1.APIResourceList
	if err := c.rest.Get().AbsPath(k.apiPath()).Timeout(requestTimeout).Do(ctx).Into(&served); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == k.resource }) {
		return &meta.NoKindMatchError{GroupKind: k.GroupKind(), SearchedVersions: []string{k.Version}}
	}
	return nil
}

// inParallel makes n requests, a few at a time, and returns the outcome of each.
func inParallel(ctx context.Context, n int, request func(ctx context.Context, i int) error) []error {
	errs := make([]error, n)
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i := range n {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			errs[i] = request(ctx, i)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return errs
}
