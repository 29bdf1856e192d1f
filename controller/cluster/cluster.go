// Package cluster feeds the translator from a Kubernetes API server, and writes back what comes of it.
//
//	watches → mirror → translate → apply         on every agent, at once
//	             └───→ writer → API server       on the elected agent, at its own pace
//
// The writer keeps no queue. Each pass compares what the cluster should hold with what the mirror shows,
// and writes the difference, so a new leader or a failed write needs no recovery.
package cluster

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/shunt-gateway/shunt/route"
)

// leaveTimeout allows for the election of another agent, which then takes this one out of the Services.
const leaveTimeout = 12 * time.Second

// Options configure Run.
type Options struct {
	// AgentService is the Service that selects the agents' Pods. The Lease has the same name.
	AgentService route.Name
	// Pod is this agent's, or empty outside the cluster.
	Pod string
	// LeaveDelay is the time that kube-proxy and load balancers get to notice that this agent has left.
	LeaveDelay time.Duration
	Log        *slog.Logger
}

// Run calls apply with the first full table, and then after every change; it outlasts the API server's
// absence. When ctx ends it gives up the lease, and carries on until no Service sends to this agent.
func Run(ctx context.Context, config *rest.Config, options Options, apply func(*route.Table)) error {
	ctx = logr.NewContextWithSlogLogger(ctx, options.Log)
	c, err := newClient(config)
	if err != nil {
		return err
	}
	m := newMirror(options.AgentService)

	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	var server sync.WaitGroup
	defer server.Wait()
	defer stopWatching()
	for _, k := range kinds {
		go kindStore{m, k}.follow(watching, c, options.Log)
	}
	ready := make(chan struct{})
	server.Go(func() { m.serve(watching, c, options.Log, apply, ready) })

	select {
	case <-ctx.Done():
		return nil
	case <-ready:
	}
	newElector(c, options).run(ctx, func(ctx context.Context) { newWriter(c, m, options.Log).run(ctx) })
	if options.Pod != "" {
		m.awaitRemoval(watching, options)
	}
	return nil
}

func (m *mirror) awaitRemoval(ctx context.Context, options Options) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	for m.awaitsRemoval(m.view(), options.Pod) {
		if !sleep(ctx, 100*time.Millisecond) {
			options.Log.Warn("stopping while still in a Gateway's EndpointSlice")
			break
		}
	}
	time.Sleep(options.LeaveDelay)
}
