package cluster

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/shunt-gateway/shunt/route"
)

// election is one Lease with an API server's rules for writing it, in the bubble's time.
type election struct {
	*testing.T
	mu             sync.Mutex
	lease          *coordinationv1.Lease
	writes         int
	leader, cutOff string
	// latency is how long a request takes to arrive.
	latency time.Duration
}

type candidate struct {
	*election
	name string
	stop func()
}

func (c *candidate) get(ctx context.Context, _ kind, _ route.Name, into object) error {
	if !sleep(ctx, c.latency) {
		return ctx.Err()
	}
	// Requests overlap, so that candidates race.
	defer sleep(ctx, 10*time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.cutOff == c.name:
		return errors.New("unreachable")
	case c.lease == nil:
		return apierrors.NewNotFound(schema.GroupResource{}, "")
	}
	c.lease.DeepCopyInto(into.(*coordinationv1.Lease))
	return nil
}

func (c *candidate) create(ctx context.Context, k kind, o object) error { return c.update(ctx, k, o) }

func (c *candidate) update(ctx context.Context, _ kind, o object) error {
	if !sleep(ctx, c.latency) {
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cutOff == c.name {
		return errors.New("unreachable")
	}
	if c.lease != nil && c.lease.ResourceVersion != o.GetResourceVersion() {
		return apierrors.NewConflict(schema.GroupResource{}, "", nil)
	}
	c.writes++
	o.SetResourceVersion(strconv.Itoa(c.writes))
	c.lease = o.(*coordinationv1.Lease).DeepCopy()
	return nil
}

func (e *election) enter(name string) *candidate {
	ctx, cancel := context.WithCancel(e.Context())
	var running sync.WaitGroup
	c := &candidate{e, name, func() { cancel(); running.Wait() }}
	e.Cleanup(c.stop)
	running.Go(func() {
		newElector(c, Options{Pod: name, Log: slog.New(slog.DiscardHandler)}).run(ctx, func(term context.Context) {
			if other := e.swap(&e.leader, name); other != "" {
				e.Errorf("%s was elected while %s led", name, other)
			}
			<-term.Done()
			e.swap(&e.leader, "")
		})
	})
	return c
}

func (e *election) swap(field *string, value string) (old string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	old, *field = *field, value
	return old
}

func (e *election) leaderAfter(d time.Duration) string {
	time.Sleep(d)
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leader
}

func TestOneAgentLeadsAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &election{T: t}
		candidates := map[string]*candidate{"a": e.enter("a"), "b": e.enter("b"), "c": e.enter("c")}
		first := e.leaderAfter(time.Second)
		if later := e.leaderAfter(time.Hour); first == "" || later != first {
			t.Fatalf("%q led at first, and %q an hour later", first, later)
		}

		e.swap(&e.cutOff, first)
		if got := e.leaderAfter(renewDeadline / 2); got != first {
			t.Errorf("%q leads after a short outage, want %q", got, first)
		}
		if got := e.leaderAfter(renewDeadline/2 + time.Millisecond); got != "" {
			t.Errorf("%q leads after the deadline for renewal", got)
		}
		second := e.leaderAfter(leaseDuration)
		if second == "" || second == first {
			t.Fatalf("%q leads after %q was cut off", second, first)
		}

		candidates[second].stop()
		if third := e.leaderAfter(2*claimInterval + time.Second); third == "" || third == first || third == second {
			t.Errorf("%q leads after %q has stopped", third, second)
		}
	})
}

func TestASlowAPIServerCostsNoTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &election{T: t, latency: 3500 * time.Millisecond}
		e.enter("a")
		e.enter("b")
		first := e.leaderAfter(leaseDuration)
		for second := range 100 {
			if got := e.leaderAfter(time.Second); got == "" || got != first {
				t.Fatalf("%q led at first, and %q after %d more seconds", first, got, second)
			}
		}
	})
}
