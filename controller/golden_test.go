package controller

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/shunt-gateway/shunt/route"
)

var update = flag.Bool("update", false, "rewrite testdata/*.out.yaml")

func scenarioNames() (names []string) {
	for _, path := range must(filepath.Glob("testdata/*.in.yaml")) {
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".in.yaml"))
	}
	return names
}

func TestScenarios(t *testing.T) {
	for _, name := range scenarioNames() {
		t.Run(name, func(t *testing.T) {
			got := must(yaml.Marshal(describeResult(loaded(scenario(name)).Translate())))
			golden := "testdata/" + name + ".out.yaml"
			if *update {
				must(0, os.WriteFile(golden, got, 0o644))
			}
			if diff := cmp.Diff(string(must(os.ReadFile(golden))), string(got)); diff != "" {
				t.Errorf("(-want +got; -update accepts it)\n%s", diff)
			}
		})
	}
}

// outline is a part of a golden file. It leaves out zero values.
type outline map[string]any

func (o outline) put(key string, value any) outline {
	switch text := string(must(json.Marshal(value))); text {
	case "null", `""`, "0", "false", "[]", "{}":
	default:
		o[key] = value
	}
	return o
}

func describeResult(r *Result) outline {
	ports, routes := outline{}, outline{}
	for _, p := range r.Table.Ports {
		port := outline{}.put("ordered", p.Precedence == route.Ordered).put("steer", p.Steer).put("proxyProtocol", p.ProxyProtocol)
		for _, l := range p.Listeners {
			attached := []string{}
			for _, a := range l.Routes {
				attached = append(attached, strings.TrimSuffix(fmt.Sprint(a.Route.Name, " ", a.Hostnames), " []"))
				routes[fmt.Sprint(a.Route.Kind, " ", a.Route.Name, " on ", a.Route.Gateway.Name)] = describeRoute(a.Route)
			}
			protocol := []string{"HTTP", "HTTPS", "TLS passthrough", "TLS", "TCP"}[l.Protocol]
			port[strings.TrimSpace(l.Name+" "+protocol+" "+l.Hostname)] = outline{}.put("routes", attached).
				put("certificates", len(l.Certificates)).put("verifiesClients", l.ClientCAs != nil).put("optionally", l.ClientCertOptional)
		}
		ports[fmt.Sprintf("%s:%d at %s", p.Gateway, p.Number, strings.Replace(p.Bind.String(), "invalid AddrPort", fmt.Sprint("*:", p.Bind.Port()), 1))] = port
	}
	var problems, wanted []string
	for _, p := range r.Problems() {
		problems = append(problems, map[bool]string{true: "malformed "}[p.Malformed]+p.String())
	}
	for _, key := range r.Wanted() {
		wanted = append(wanted, key.String())
	}
	services := outline{}
	for _, s := range r.Services() {
		if !r.sites[0].standalone {
			services[s.Name] = outline{"labels": s.Labels, "owner": s.OwnerReferences[0].Name, "spec": s.Spec}.put("annotations", s.Annotations)
		}
	}
	return outline{}.put("ports", ports).put("routes", routes).put("problems", problems).put("wanted", wanted).
		put("services", services).put("status", describeStatuses(r))
}

func describeRoute(r *route.Route) outline {
	all := outline{}.put("cohort", r.Cohort)
	for _, rule := range r.Rules {
		var matches []string
		for _, m := range rule.Matches {
			text := strings.TrimSpace(fmt.Sprint(m.Method, " ", []string{"exact", "regexp", "prefix"}[m.PathKind], " ", m.Path))
			for i, conditions := range [][]route.Condition{m.Headers, m.Query} {
				for _, c := range conditions {
					text += " " + []string{"", "?"}[i] + c.Name + map[bool]string{true: "=", false: "~"}[c.Pattern == nil] + c.Value
				}
			}
			matches = append(matches, text)
		}
		var backends []any
		for _, b := range rule.Backends {
			text := fmt.Sprint(b.Weight, " to ", b.Name, " ", describeService(b.Service), b.Invalid)
			if filters := describeFilters(b.Filters); len(filters) > 0 {
				backends = append(backends, outline{text: filters})
			} else {
				backends = append(backends, text)
			}
		}
		all[strings.TrimSpace(fmt.Sprint("rule ", rule.Index, " ", rule.Name))] = describeFilters(rule.Filters).
			put("matches", matches).put("backends", backends).put("invalid", rule.Invalid).put("retry", rule.Retry).put("session", rule.Session).
			put("requestSeconds", rule.RequestTimeout.Seconds()).put("backendSeconds", rule.BackendTimeout.Seconds())
	}
	return all
}

func describeService(s *route.Service) string {
	if s == nil {
		return ""
	}
	text := fmt.Sprint(s.Endpoints, map[route.AppProtocol]string{route.HTTP2: " HTTP/2"}[s.Protocol])
	if c := s.TLS; c != nil {
		text += fmt.Sprintf(" TLS %s %v ownRoots=%t clientCertificate=%t", c.ServerName, c.NextProtos, c.RootCAs != nil, c.GetClientCertificate != nil)
	}
	return text
}

func describeFilters(f route.Filters) outline {
	var mirrors []string
	for _, m := range f.Mirrors {
		mirrors = append(mirrors, fmt.Sprint(m.Fraction, " to ", m.Service.Name, " ", describeService(m.Service)))
	}
	all := outline{}.put("redirect", f.Redirect).put("rewrite", f.Rewrite).put("cors", f.CORS).put("mirrors", mirrors)
	for name, e := range map[string]*route.HeaderEdit{"request": f.Request, "response": f.Response} {
		if e != nil {
			all[name] = fmt.Sprintf("set %q add %q remove %q", e.Set, e.Add, e.Remove)
		}
	}
	return all
}

func describeStatuses(r *Result) outline {
	all, out := r.Statuses(), outline{}
	listener := func(parent outline, l gatewayv1.ListenerStatus) {
		var kinds []gatewayv1.Kind
		for _, kind := range l.SupportedKinds {
			kinds = append(kinds, kind.Kind)
		}
		parent[fmt.Sprintf("listener %s %v with %d", l.Name, kinds, l.AttachedRoutes)] = describeConditions(l.Conditions)
	}
	for key, s := range all.Classes {
		out[key.String()] = outline{"conditions": describeConditions(s.Conditions), "features": len(s.SupportedFeatures)}
	}
	for key, s := range all.Gateways {
		status := outline{"conditions": describeConditions(s.Conditions)}.put("addresses", s.Addresses).put("listenerSets", s.AttachedListenerSets)
		for _, l := range s.Listeners {
			listener(status, l)
		}
		out[key.String()] = status
	}
	for key, s := range all.ListenerSets {
		status := outline{"conditions": describeConditions(s.Conditions)}
		for _, l := range s.Listeners {
			listener(status, gatewayv1.ListenerStatus(l))
		}
		out[key.String()] = status
	}
	for key, verdict := range r.Verdicts() {
		s := verdict.Status()
		if len(s.Parents) == 0 {
			continue
		}
		status := outline{}
		for i, p := range s.Parents {
			status[fmt.Sprint("parent ", i, " ", p.ParentRef.Name)] = describeConditions(p.Conditions)
		}
		out[key.String()] = status
	}
	for key, s := range all.Policies {
		status := outline{}
		for _, a := range s.Ancestors {
			status["ancestor "+string(a.AncestorRef.Name)] = describeConditions(a.Conditions)
		}
		out[key.String()] = status
	}
	return out
}

// describeConditions writes "Accepted" for one that is plainly true. It panics on any that an API server would refuse.
func describeConditions(list []metav1.Condition) (texts []string) {
	for _, c := range list {
		c.LastTransitionTime = metav1.Unix(1, 0)
		must(0, metavalidation.ValidateCondition(c, nil).ToAggregate())
		text := c.Type
		if c.Status != metav1.ConditionTrue || c.Reason != c.Type {
			text = strings.TrimSpace(fmt.Sprint(c.Type, "=", c.Status, " ", c.Reason, " ", c.Message))
		}
		if c.ObservedGeneration != 0 {
			text += fmt.Sprint(" @", c.ObservedGeneration)
		}
		texts = append(texts, text)
	}
	return texts
}
