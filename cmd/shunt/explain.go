package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/shunt-gateway/shunt/controller"
	"github.com/shunt-gateway/shunt/route"
)

type explainFlags struct {
	files           fileFlags
	kube            kubeFlags
	output          outputFlags
	method, gateway string
	headers         []string
	all, trusted    bool
}

func newExplainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain [-f PATH...] [-X METHOD] [-H 'K: V']... URL",
		Short: "Show which rule a request gets, why the others lose, and its lane",
		Long: "Put a request to the matcher that serves traffic, with the routes of a cluster or of files. Nothing\n" +
			"is sent to the URL. Use tcp://HOST:PORT or tls://SNI:PORT for a TCPRoute or a TLSRoute.",
		Example: "  shunt explain -H 'X-Canary: true' http://shop.example.com/api/cart\n  shunt explain -f deploy/ -X POST /api/orders",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give the URL to explain, such as http://example.com/api")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRun:            dieOnSignal,
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := f.explain(cmd.Context(), args[:len(args)-1], args[len(args)-1])
			if err != nil {
				return err
			}
			return f.output.write(cmd.OutOrStdout(), r)
		},
	}
	f.files.register(cmd)
	f.kube.register(cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.method, "request", "X", http.MethodGet, "the request's `METHOD`")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a request header, as `'NAME: VALUE'`; repeatable")
	flags.StringVar(&f.gateway, "gateway", "", "the Gateway to ask, as `[NAMESPACE/]NAME`, if several could take the request")
	flags.BoolVar(&f.trusted, "trusted", false, "the request comes from one of the agent's --trusted-proxies, so its forwarding headers count")
	flags.BoolVar(&f.all, "all", false, "list every losing rule, however many there are")
	return cmd
}

func (f *explainFlags) explain(ctx context.Context, paths []string, url string) (*explanation, error) {
	q, err := newQuestion(f.method, url, f.headers)
	if err != nil {
		return nil, err
	}
	if !f.trusted {
		q.routed.Fields = route.DropFields(q.routed.Fields, route.IsForwarding)
	}
	source, err := f.files.source(paths)
	if err != nil {
		return nil, err
	}
	in, err := inspect(ctx, source, &f.kube)
	if err != nil {
		return nil, err
	}
	port, err := f.choosePort(in, q)
	if err != nil {
		return nil, err
	}
	return in.explain(port, q, f.all), nil
}

// choosePort finds the one Gateway port that a question is about.
func (f *explainFlags) choosePort(in *inspection, q *question) (*route.Port, error) {
	// A port appears once for each address that it is bound to.
	all := slices.CompactFunc(slices.Clone(in.Table.Ports), func(a, b *route.Port) bool { return a.Gateway == b.Gateway && a.Number == b.Number })
	ports := filter(all, func(p *route.Port) bool {
		return (f.gateway == "" || f.gateway == p.Gateway.Name || f.gateway == p.Gateway.String()) &&
			(q.port == 0 || q.port == p.Number) &&
			slices.ContainsFunc(p.Listeners, func(l *route.Listener) bool { return l.Protocol.Scheme() == q.scheme })
	})
	if len(ports) == 0 {
		return nil, fmt.Errorf("no Gateway%s listens for %s; there are: %s",
			strings.TrimRight(" "+f.gateway, " "), q.origin(), cmp.Or(listPorts(all), "none that Shunt serves"))
	}
	winner := func(p *route.Port) *route.Candidate {
		if l := p.Listener(q.routed.Host); l != nil {
			return l.Match(&q.routed)
		}
		return nil
	}
	statuses := sync.OnceValue(in.Statuses)
	hasAddress := func(p *route.Port) bool {
		status := statuses().Gateways[controller.Key{Kind: "Gateway", Namespace: p.Gateway.Namespace, Name: p.Gateway.Name}]
		host := strings.Trim(q.serverName, "[]")
		return p.Bind.Addr().String() == host ||
			slices.ContainsFunc(status.Addresses, func(a gatewayv1.GatewayStatusAddress) bool { return a.Value == host })
	}
	for _, preferred := range []func(*route.Port) bool{
		func(p *route.Port) bool { return len(ports) > 1 && hasAddress(p) },
		func(p *route.Port) bool {
			c := winner(p)
			return f.kube.selects(p.Gateway.Namespace) || c != nil && f.kube.selectsRule(c.Rule)
		},
		func(p *route.Port) bool {
			return p.Number == map[string]uint16{"http": 80, "https": 443, "tls": 443}[q.scheme]
		},
		func(p *route.Port) bool { return winner(p) != nil },
		func(p *route.Port) bool { return p.Listener(q.routed.Host) != nil },
	} {
		if fewer := filter(ports, preferred); len(fewer) > 0 {
			ports = fewer
		}
	}
	if len(ports) > 1 {
		return nil, fmt.Errorf("choose with --gateway, or a port in the URL, among: %s", listPorts(ports))
	}
	return ports[0], nil
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(each T) bool { return !keep(each) })
}

func listPorts(ports []*route.Port) string {
	var names []string
	for _, p := range ports {
		names = append(names, fmt.Sprintf("%s (%s, port %d)", p.Gateway, p.Listeners[0].Protocol.Scheme(), p.Number))
	}
	return strings.Join(names, ", ")
}
