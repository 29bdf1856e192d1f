package cluster

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/shunt-gateway/shunt/controller"
)

const (
	// batchSize bounds a pass, so that a backlog of route statuses never holds up a Service.
	batchSize = 200
	// failurePause is how long an object is left alone after a write to it has failed.
	failurePause = 3 * time.Second
	// minimumRest lets the watches bring back what a pass has written before the next one looks.
	minimumRest = 50 * time.Millisecond
)

// write is one request that brings the cluster closer to a translation.
type write struct {
	key  controller.Key
	send func(context.Context) error
}

// writer does the elected agent's work for one term.
type writer struct {
	client client
	mirror *mirror
	log    *slog.Logger
	paused map[controller.Key]time.Time
	lint   lintEvents
	// agreed holds the routes whose status is known to be what their verdict asks.
	agreed map[*record]controller.Verdict
}

func newWriter(c client, m *mirror, log *slog.Logger) *writer {
	return &writer{client: c, mirror: m, log: log, paused: map[controller.Key]time.Time{}}
}

func (w *writer) run(ctx context.Context) {
	for {
		start := time.Now()
		writes := w.plan(w.mirror.view())
		// Planning reads every route. Resting in proportion keeps it to a small share of one core.
		rest := max(minimumRest, 5*time.Since(start))
		w.send(ctx, writes)
		if !sleep(ctx, rest) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-w.mirror.unsettled:
		}
	}
}

func (w *writer) plan(v view) []write {
	maps.DeleteFunc(w.paused, func(_ controller.Key, until time.Time) bool { return !time.Now().Before(until) })
	services := v.Services()
	writes := slices.Concat(w.serviceWrites(v, services), w.sliceWrites(v, services), w.statusWrites(v), w.lintWrites(v))
	writes = slices.DeleteFunc(writes, func(wr write) bool { return !w.paused[wr.key].IsZero() })
	if len(writes) > batchSize {
		w.mirror.unsettled.raise()
		return writes[:batchSize]
	}
	return writes
}

func (w *writer) send(ctx context.Context, writes []write) {
	errs := inParallel(ctx, len(writes), func(ctx context.Context, i int) error { return writes[i].send(ctx) })
	for i, err := range errs {
		// These two mean that the object has changed, and its watch will bring another pass.
		if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
			continue
		}
		w.log.Warn("will write again", "object", writes[i].key.String(), "error", err)
		w.paused[writes[i].key] = time.Now().Add(failurePause)
		time.AfterFunc(failurePause, w.mirror.unsettled.raise)
	}
}
