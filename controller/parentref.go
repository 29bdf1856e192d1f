package controller

import (
	"unique"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// parentRef is a ParentReference as it was written. Thousands of routes share one copy.
type parentRef struct{ fields unique.Handle[parentFields] }

type parentFields struct {
	group     optional[gatewayv1.Group]
	kind      optional[gatewayv1.Kind]
	namespace optional[gatewayv1.Namespace]
	name      gatewayv1.ObjectName
	section   optional[gatewayv1.SectionName]
	port      optional[gatewayv1.PortNumber]
}

func newParentRef(ref gatewayv1.ParentReference) parentRef {
	return parentRef{unique.Make(parentFields{
		optionalOf(ref.Group), optionalOf(ref.Kind), optionalOf(ref.Namespace), ref.Name, optionalOf(ref.SectionName), optionalOf(ref.Port),
	})}
}

func (p parentRef) written() gatewayv1.ParentReference {
	f := p.fields.Value()
	return gatewayv1.ParentReference{
		Group: f.group.pointer(), Kind: f.kind.pointer(), Namespace: f.namespace.pointer(), Name: f.name,
		SectionName: f.section.pointer(), Port: f.port.pointer(),
	}
}

// optional is what a pointer says, in a form that compares by value.
type optional[T comparable] struct {
	value T
	set   bool
}

func optionalOf[T comparable](pointer *T) optional[T] {
	if pointer == nil {
		return optional[T]{}
	}
	return optional[T]{*pointer, true}
}

func (o optional[T]) pointer() *T {
	if !o.set {
		return nil
	}
	return new(o.value)
}
