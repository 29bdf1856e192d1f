package cluster

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/shunt-gateway/shunt/route"
)

// Agent is an agent's Pod.
type Agent struct {
	Namespace, Name, Node string
	Ready                 bool

	client client
	port   int32
}

// Agents lists the running agents in every namespace, those that are draining too.
func Agents(ctx context.Context, config *rest.Config) ([]Agent, error) {
	c, err := newClient(config)
	if err != nil {
		return nil, err
	}
	pods, err := c.list(ctx, podKind, metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/name=shunt",
		FieldSelector: "status.phase=Running",
	})
	if err != nil {
		return nil, fmt.Errorf("list the agents: %w", err)
	}
	var agents []Agent
	for _, pod := range pods.(*corev1.PodList).Items {
		ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		for _, container := range pod.Spec.Containers {
			if at := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == "admin" }); at >= 0 {
				agents = append(agents, Agent{
					Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, Ready: ready,
					client: c, port: container.Ports[at].ContainerPort,
				})
				break
			}
		}
	}
	return agents, nil
}

// Get reads a page of the agent's admin address through the API server.
func (a Agent) Get(ctx context.Context, path string) ([]byte, error) {
	target := route.Name{Namespace: a.Namespace, Name: fmt.Sprintf("http:%s:%d", a.Name, a.port)}
	page, err := a.client.request(http.MethodGet, podKind, target).SubResource("proxy").Suffix(path).DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("get %s from agent %s/%s: %w", path, a.Namespace, a.Name, err)
	}
	return page, nil
}
