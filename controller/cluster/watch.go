package cluster

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	retryInterval = time.Second
	// crdInterval is how often an absent optional CRD is looked for.
	crdInterval = 15 * time.Second
)

// follow keeps one kind in the mirror up to date until ctx ends.
func (s kindStore) follow(ctx context.Context, c client, log *slog.Logger) {
	if !s.awaitCRD(ctx, c, log) {
		return
	}
	source := &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.list(ctx, s.kind, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.watch(ctx, s.kind, options)
		},
	}
	toolscache.NewReflectorWithOptions(plainList{source}, nil, s, toolscache.ReflectorOptions{
		Name:            s.kind.Kind,
		TypeDescription: s.kind.Kind,
		// By default an agent could stay behind for a minute after the API server is back.
		Backoff: &wait.Backoff{Duration: retryInterval / 2, Factor: 2, Jitter: 1, Steps: 4, Cap: 4 * retryInterval},
	}).RunWithContext(ctx)
}

// plainList makes a reflector start with a list. A streamed one ends only at the API server's next
// bookmark, which adds one or two seconds to every start.
type plainList struct{ *toolscache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }

// awaitCRD returns true once the cluster serves the kind. Until then an optional kind counts as empty.
func (s kindStore) awaitCRD(ctx context.Context, c client, log *slog.Logger) bool {
	for reported := ""; ; {
		err := c.discover(ctx, s.kind)
		if err == nil {
			return true
		}
		pause, level, message := retryInterval, slog.LevelError, "cannot reach the API server"
		if meta.IsNoMatchError(err) && s.kind.optional {
			pause, level, message = crdInterval, slog.LevelWarn, "carrying on without an optional Gateway API CRD"
			_ = s.Replace(nil, "") // an empty list cannot fail
		} else if meta.IsNoMatchError(err) {
			message = "waiting for the Gateway API CRDs to be installed"
		}
		if message != reported {
			log.Log(ctx, level, message, "kind", s.kind.Kind, "error", err)
			reported = message
		}
		if !sleep(ctx, pause) {
			return false
		}
	}
}

// sleep returns false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
