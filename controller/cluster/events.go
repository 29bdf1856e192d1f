package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/controller"
	"github.com/shunt-gateway/shunt/route"
)

var findingReasons = map[route.FindingKind]string{route.Shadowed: "ShadowedRule", route.Unreachable: "UnreachableRule"}

// lintEvents holds the warnings for one version of the routes.
type lintEvents struct {
	version string
	events  map[string]*lintEvent
}

type lintEvent struct {
	event *corev1.Event
	sent  bool
}

func (w *writer) lintWrites(v view) (writes []write) {
	// The version leaves out Services, without which a Gateway's routes are not in the table.
	if version := fmt.Sprint(v.Table.Version, len(v.Table.Ports)); version != w.lint.version {
		w.lint = lintEvents{version, lint(v, w.lint.events)}
	}
	for _, e := range w.lint.events {
		if !e.sent {
			writes = append(writes, write{controller.KeyOf(e.event), func(ctx context.Context) error {
				err := w.record(ctx, e.event.DeepCopy())
				e.sent = err == nil
				return err
			}})
		}
	}
	return writes
}

func lint(v view, previous map[string]*lintEvent) map[string]*lintEvent {
	events := map[string]*lintEvent{}
	for _, finding := range route.Lint(v.Table) {
		source := finding.Rule.Route
		r := v.records[string(source.Kind)][source.Name]
		if r == nil {
			continue
		}
		event := warning(corev1.ObjectReference{
			APIVersion: gatewayv1.GroupVersion.String(), Kind: string(source.Kind),
			Namespace: source.Name.Namespace, Name: source.Name.Name, UID: r.uid,
		}, findingReasons[finding.Kind], fmt.Sprintf("rule %s %s. Fix: %s", finding.Rule.Label(), finding.Message, finding.Fix))
		events[event.Name] = &lintEvent{event: event, sent: previous[event.Name] != nil && previous[event.Name].sent}
	}
	return events
}

// warning names an event for its content, so that no agent records it a second time while it lasts.
func warning(about corev1.ObjectReference, reason, message string) *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: about.Namespace, Name: controller.Class + "." + digest(about, reason, message)},
		InvolvedObject: about,
		Type:           corev1.EventTypeWarning,
		Reason:         reason,
		Message:        message,
		Source:         corev1.EventSource{Component: controller.Class},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
}

func (w *writer) record(ctx context.Context, event *corev1.Event) error {
	if err := w.client.create(ctx, eventKind, event); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
