package cluster

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/shunt-gateway/shunt/controller"
)

// Read translates the cluster's objects once, as the agents do. If the caller may not read the
// Secrets and ConfigMaps, they count as valid, and the table is fit only to be looked at.
func Read(ctx context.Context, config *rest.Config) (*controller.Result, error) {
	c, err := newClient(config)
	if err != nil {
		return nil, err
	}
	lists := make([][]metav1.Object, len(kinds))
	var reads errgroup.Group
	for i, k := range kinds {
		if !k.onDemand {
			reads.Go(func() (err error) {
				lists[i], err = k.list(ctx, c)
				return err
			})
		}
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	objects := slices.Concat(lists...)
	translator := load(controller.Options{}, objects)
	wanted, errs := fetch(ctx, c, translator.Translate().Wanted())
	if slices.ContainsFunc(errs, apierrors.IsForbidden) {
		translator = load(controller.Options{Inspect: true}, objects)
	}
	for i, err := range errs {
		if err == nil {
			translator.Set(wanted[i])
		} else if failed(err) {
			return nil, err
		}
	}
	return translator.Translate(), nil
}

func load(options controller.Options, objects []metav1.Object) *controller.Translator {
	translator := controller.NewTranslator(options)
	for _, object := range objects {
		translator.Set(object)
	}
	return translator
}

func (k kind) list(ctx context.Context, c client) ([]metav1.Object, error) {
	list, err := c.list(ctx, k, metav1.ListOptions{})
	// A kind that is not installed is forbidden to a caller whose role leaves it out.
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		if absent := c.discover(ctx, k); meta.IsNoMatchError(absent) {
			err = absent
		}
	}
	switch {
	case meta.IsNoMatchError(err) && k.optional:
		return nil, nil
	case meta.IsNoMatchError(err):
		return nil, fmt.Errorf("the cluster lacks the Gateway API CRDs: %w", err)
	case err != nil:
		return nil, fmt.Errorf("list %s objects: %w", k.Kind, err)
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return nil, err
	}
	objects := make([]metav1.Object, len(items))
	return objects, eachItem(k, items, func(i int, o metav1.Object) {
		trim(o)
		objects[i] = o
	})
}
