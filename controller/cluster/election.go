package cluster

// This is the Lease protocol of client-go's leaderelection, a package that links every API group. No clock
// is compared with another's: a lease has run out when this agent has seen it unchanged for its duration,
// and its holder stops well before that unless it has renewed it.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/shunt-gateway/shunt/route"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	claimInterval = 2 * time.Second
	// leaseTimeout keeps one request that hangs from costing the lease.
	leaseTimeout = renewDeadline/2 - time.Second
)

var errLeaseHeld = errors.New("another agent holds the lease")

type leaseClient interface {
	reader
	create(ctx context.Context, k kind, o object) error
	update(ctx context.Context, k kind, o object) error
}

type elector struct {
	client   leaseClient
	lease    route.Name
	identity string
	log      *slog.Logger

	seen   coordinationv1.LeaseSpec
	seenAt time.Time
	// written is the lease as this agent's last request left it, or nil. A renewal then needs no read.
	written *coordinationv1.Lease
}

func newElector(c leaseClient, options Options) *elector {
	// A restarted container has its Pod's name, and so takes its own lease back at once.
	identity := cmp.Or(options.Pod, rand.Text())
	return &elector{client: c, lease: options.AgentService, identity: identity, log: options.Log.With("lease", options.AgentService.String())}
}

// run calls lead for each term that this agent wins, and returns once ctx has ended and the lease is given up.
func (e *elector) run(ctx context.Context, lead func(context.Context)) {
	for {
		if until, err := e.claim(ctx); err == nil {
			e.log.Info("elected")
			e.serveTerm(ctx, until, lead)
			e.log.Info("no longer elected")
			e.release(context.WithoutCancel(ctx))
		}
		if !sleep(ctx, wait.Jitter(claimInterval, 1)) {
			return
		}
	}
}

func (e *elector) serveTerm(ctx context.Context, until time.Time, lead func(context.Context)) {
	var leader sync.WaitGroup
	defer leader.Wait()
	term, end := context.WithCancel(ctx)
	defer end()
	expiry := time.AfterFunc(time.Until(until), end)
	defer expiry.Stop()

	leader.Go(func() { lead(term) })
	for sleep(term, claimInterval) {
		if until, err := e.claim(term); err == nil {
			expiry.Reset(time.Until(until))
		} else if errors.Is(err, errLeaseHeld) {
			return
		}
	}
}

// claim takes or renews the lease, and returns how long this agent may act on that.
func (e *elector) claim(ctx context.Context) (until time.Time, err error) {
	err = e.edit(ctx, func(spec *coordinationv1.LeaseSpec) error {
		now := metav1.NowMicro()
		until = now.Add(renewDeadline)
		if holder := ptr.Deref(spec.HolderIdentity, ""); holder != e.identity {
			if holder != "" && time.Since(e.seenAt) < time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second {
				return errLeaseHeld
			}
			spec.AcquireTime, spec.LeaseTransitions = &now, new(ptr.Deref(spec.LeaseTransitions, -1)+1)
		}
		spec.HolderIdentity, spec.RenewTime, spec.LeaseDurationSeconds = &e.identity, &now, new(int32(leaseDuration/time.Second))
		return nil
	})
	return until, err
}

// release spares the next agent the wait.
func (e *elector) release(ctx context.Context) {
	// A renewal that was cancelled may still land in between.
	for range 3 {
		err := e.edit(ctx, func(spec *coordinationv1.LeaseSpec) error {
			if ptr.Deref(spec.HolderIdentity, "") != e.identity {
				return errLeaseHeld
			}
			spec.HolderIdentity = new("")
			return nil
		})
		if !apierrors.IsConflict(err) {
			return
		}
	}
}

// edit writes what change makes of the lease, unless another agent writes first.
func (e *elector) edit(ctx context.Context, change func(*coordinationv1.LeaseSpec) error) (err error) {
	defer func() {
		lost := errors.Is(err, errLeaseHeld) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if err != nil && !lost && !errors.Is(err, context.Canceled) {
			e.log.Warn("cannot update the lease", "error", err)
		}
	}()
	lease, write := e.written, e.client.update
	if e.written = nil; lease == nil {
		lease = &coordinationv1.Lease{}
		reading, cancel := context.WithTimeout(ctx, leaseTimeout)
		defer cancel()
		if err := e.client.get(reading, leaseKind, e.lease, lease); apierrors.IsNotFound(err) {
			lease.Namespace, lease.Name, write = e.lease.Namespace, e.lease.Name, e.client.create
		} else if err != nil {
			return err
		}
	}
	if !equality.Semantic.DeepEqual(lease.Spec, e.seen) {
		e.seen, e.seenAt = lease.Spec, time.Now()
	}
	if err := change(&lease.Spec); err != nil {
		return err
	}
	writing, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	if err := write(writing, leaseKind, lease); err != nil {
		return err
	}
	e.written = lease
	return nil
}
