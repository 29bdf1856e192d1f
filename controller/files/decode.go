package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.yaml.in/yaml/v4"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/shunt-gateway/shunt/controller"
)

// maxFields bounds the work of validating one object, as the size of a request does on a cluster.
const maxFields = 50_000

// manifest is one object of a kind that Shunt reads.
type manifest struct {
	key      controller.Key
	document Position
	lines    lines
	// object is dropped once the translator has it.
	object controller.Prepared
}

// kind describes a kind that Shunt reads.
type kind struct {
	group         string
	clusterScoped bool
	create        func() metav1.Object
}

func kindOf[T any, P interface {
	*T
	metav1.Object
}](group string, clusterScoped bool) kind {
	return kind{group, clusterScoped, func() metav1.Object { return P(new(T)) }}
}

var kinds = map[string]kind{
	"GatewayClass":     kindOf[gatewayv1.GatewayClass](gatewayv1.GroupName, true),
	"Gateway":          kindOf[gatewayv1.Gateway](gatewayv1.GroupName, false),
	"ListenerSet":      kindOf[gatewayv1.ListenerSet](gatewayv1.GroupName, false),
	"HTTPRoute":        kindOf[gatewayv1.HTTPRoute](gatewayv1.GroupName, false),
	"GRPCRoute":        kindOf[gatewayv1.GRPCRoute](gatewayv1.GroupName, false),
	"TLSRoute":         kindOf[gatewayv1.TLSRoute](gatewayv1.GroupName, false),
	"TCPRoute":         kindOf[gatewayv1.TCPRoute](gatewayv1.GroupName, false),
	"ReferenceGrant":   kindOf[gatewayv1.ReferenceGrant](gatewayv1.GroupName, false),
	"BackendTLSPolicy": kindOf[gatewayv1.BackendTLSPolicy](gatewayv1.GroupName, false),
	"Namespace":        kindOf[corev1.Namespace](corev1.GroupName, true),
	"Service":          kindOf[corev1.Service](corev1.GroupName, false),
	"Secret":           kindOf[corev1.Secret](corev1.GroupName, false),
	"ConfigMap":        kindOf[corev1.ConfigMap](corev1.GroupName, false),
	"EndpointSlice":    kindOf[discoveryv1.EndpointSlice](discoveryv1.GroupName, false),
}

// decoder turns documents into objects, on many goroutines.
type decoder struct {
	// schemas maps a file name to a func() *crd.
	schemas sync.Map
	// layouts maps a hash to the lines that have it.
	layouts sync.Map
	// failures stops the work once there are more errors than will be shown.
	failures atomic.Int64
}

func (d *decoder) decode(doc *document) {
	if d.failures.Load() > maxErrors {
		return
	}
	roots, err := parse(doc.start, doc.text)
	if doc.text = nil; err != nil {
		doc.errs = d.fail(err)
	}
	for _, root := range roots {
		manifests, errs := d.node(doc.start, resolved(root), metav1.TypeMeta{})
		doc.manifests, doc.errs = append(doc.manifests, manifests...), append(doc.errs, errs...)
	}
}

func (d *decoder) fail(errs ...*Error) []*Error {
	d.failures.Add(int64(len(errs)))
	return errs
}

// node decodes an object or a list of them. The items of a typed list may leave their type implied.
func (d *decoder) node(start Position, n *yaml.Node, implied metav1.TypeMeta) ([]*manifest, []*Error) {
	meta := implied
	if kind := child(n, "kind"); kind != nil {
		meta.Kind = kind.Value
	}
	if apiVersion := child(n, "apiVersion"); apiVersion != nil {
		meta.APIVersion = apiVersion.Value
	}
	items := child(n, "items")
	if itemKind, isList := strings.CutSuffix(meta.Kind, "List"); isList && items != nil {
		return d.list(start, items, metav1.TypeMeta{APIVersion: meta.APIVersion, Kind: itemKind})
	}
	if n.Kind == yaml.SequenceNode {
		return d.list(start, n, implied)
	}
	m, errs := d.object(start, n, meta)
	if m == nil {
		return nil, d.fail(errs...)
	}
	return []*manifest{m}, nil
}

func (d *decoder) list(start Position, items *yaml.Node, implied metav1.TypeMeta) ([]*manifest, []*Error) {
	manifests, errs := make([][]*manifest, len(items.Content)), make([][]*Error, len(items.Content))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, item := range items.Content {
		if d.failures.Load() > maxErrors {
			break
		}
		group.Go(func() error {
			manifests[i], errs[i] = d.node(start, resolved(item), implied)
			return nil
		})
	}
	_ = group.Wait()
	return slices.Concat(manifests...), slices.Concat(errs...)
}

// object returns nothing at all for a kind that is not Shunt's.
func (d *decoder) object(start Position, n *yaml.Node, meta metav1.TypeMeta) (*manifest, []*Error) {
	gvk := meta.GroupVersionKind()
	k, known := kinds[gvk.Kind]
	here := start.down(n.Line)
	switch {
	case n.Kind != yaml.MappingNode || meta.Kind == "" || meta.APIVersion == "":
		return nil, []*Error{{Position: here, Message: "not a Kubernetes object: it needs an apiVersion and a kind"}}
	case !known && gvk.Group == gatewayv1.GroupName && gvk.Kind != "UDPRoute":
		return nil, []*Error{{Position: here, Field: "kind", Message: fmt.Sprintf("the Gateway API has no kind %q", gvk.Kind)}}
	case !known || gvk.Group != k.group && gvk.Group != "":
		return nil, nil
	}
	c := converter{lines: lines{{rootPath, int32(n.Line)}}}
	content := c.mapping(n, rootPath)
	m := &manifest{key: keyOf(gvk.Kind, k, content), lines: c.lines}
	if c.err != nil {
		return nil, []*Error{{Position: start.down(c.err.line), Object: m.key, Message: c.err.message}}
	}
	if len(m.lines) > maxFields {
		return nil, []*Error{{Position: here, Object: m.key, Message: fmt.Sprintf("the object has more than %d fields", maxFields)}}
	}
	object := k.create()
	var errs []*Error
	for _, e := range d.fill(object, k, meta, content) {
		errs = append(errs, &Error{Position: start.down(m.lines.find(e.Field)), Object: m.key, Field: e.Field, Message: describe(e)})
	}
	if len(errs) > 0 {
		slices.SortFunc(errs, func(a, b *Error) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Error(), b.Error())) })
		return nil, errs
	}
	if k.group != gatewayv1.GroupName {
		m.lines = m.lines[:1]
	}
	object.SetNamespace(m.key.Namespace)
	m.lines, m.object = d.share(m.lines), controller.Prepare(object)
	return m, nil
}

func keyOf(name string, k kind, content map[string]any) controller.Key {
	metadata, _ := content["metadata"].(map[string]any)
	key := controller.Key{Kind: name}
	key.Name, _ = metadata["name"].(string)
	if !k.clusterScoped {
		namespace, _ := metadata["namespace"].(string)
		key.Namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	}
	return key
}

// fill defaults and validates an object's content, and decodes it.
func (d *decoder) fill(object metav1.Object, k kind, meta metav1.TypeMeta, content map[string]any) field.ErrorList {
	gvk := meta.GroupVersionKind()
	delete(content, "status")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		delete(metadata, "managedFields")
	}
	var schema *crd
	if gvk.Group == gatewayv1.GroupName {
		schema = d.schema(gvk.Kind, gvk.Version)
	}
	if gvk.Group != k.group || schema == nil && gvk.Version != "v1" {
		expected := metav1.GroupVersion{Group: k.group, Version: "v1"}
		return field.ErrorList{field.NotSupported(field.NewPath("apiVersion"), meta.APIVersion, []string{expected.String()})}
	}
	var errs field.ErrorList
	if schema != nil {
		errs = schema.apply(content)
	}
	unknown, mistyped := unmarshal(content, object)
	// A schema names a value of the wrong type more exactly than decoding does.
	if len(errs) == 0 && mistyped != nil {
		return append(unknown, mistyped)
	}
	if secret, ok := object.(*corev1.Secret); ok {
		mergeStringData(secret)
	}
	if errs = append(errs, unknown...); mistyped == nil {
		errs = append(errs, checkBuiltIn(object)...)
	}
	return errs
}

func unmarshal(content map[string]any, object metav1.Object) (unknown field.ErrorList, mistyped *field.Error) {
	text, err := json.Marshal(content)
	var strict []error
	if err == nil {
		strict, err = strictjson.UnmarshalStrict(text, object)
	}
	for _, e := range strict {
		if located, ok := errors.AsType[strictjson.FieldError](e); ok {
			unknown = append(unknown, &field.Error{Field: located.FieldPath(), Detail: "unknown field"})
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return unknown, &field.Error{Field: wrong.Field, Detail: fmt.Sprintf("must be of type %s, not %s", wrong.Type, wrong.Value)}
	}
	if err != nil {
		return unknown, &field.Error{Detail: err.Error()}
	}
	return unknown, nil
}

func mergeStringData(secret *corev1.Secret) {
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	for key, value := range secret.StringData {
		data[key] = []byte(value)
	}
	secret.Data = data
}

// describe words an API server's error without its repetition of the field.
func describe(e *field.Error) string {
	if e.Type == "" {
		return e.Detail
	}
	message := strings.ReplaceAll(e.ErrorBody(), e.Field+" in body ", "")
	if e.Type == field.ErrorTypeTypeInvalid && strings.Contains(message, "must be of type string") {
		message += "; put the value in quotes"
	}
	return message
}
