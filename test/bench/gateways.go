package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// gateway is something that stands between the client and the backend.
type gateway string

const (
	direct  gateway = "direct"
	floor   gateway = "floor"
	shunt   gateway = "shunt"
	shuntGo gateway = "shunt-go"
	haproxy gateway = "haproxy"
	nginx   gateway = "nginx"
	traefik gateway = "traefik"
)

var allGateways = []gateway{direct, floor, shunt, shuntGo, haproxy, nginx, traefik}

func (g gateway) title() string {
	return map[gateway]string{
		direct: "direct", floor: "floor", shunt: "Shunt", shuntGo: "Shunt, kernel off", haproxy: "HAProxy", nginx: "nginx", traefik: "Traefik",
	}[g]
}

// entrant is a gateway that is running.
type entrant struct {
	gateway
	stand  *stand
	series *series
	host   *rig.Host
	// agent is nil unless the gateway is Shunt.
	agent *rig.Agent
	ready time.Duration
}

func (s *stand) start(ctx context.Context, g gateway) (e *entrant, err error) {
	e = &entrant{gateway: g, host: s.Backend}
	if g == direct {
		return e, nil
	}
	if e.host, err = s.AddHost(string(g)); err != nil {
		return nil, err
	}
	if err := errors.Join(spareTimeWait(e.host), s.setCongestionControl(e.host)); err != nil {
		return nil, err
	}
	switch g {
	case floor:
		err = s.attachFloor(e.host)
	case haproxy:
		_, err = fixture.StartHAProxy(ctx, e.host, s.row.port(), s.dir, s.haproxyConfig())
	case nginx:
		_, err = fixture.StartNginx(ctx, e.host, s.row.port(), s.dir, s.nginxConfig())
	case traefik:
		err = s.startTraefik(ctx, e.host)
	default:
		err = s.startShunt(ctx, e)
	}
	return e, err
}

// spareTimeWait keeps a host that opens many connections from running out of ports.
func spareTimeWait(host *rig.Host) error {
	return errors.Join(host.Sysctl("net.ipv4.tcp_tw_reuse", "1"), host.Sysctl("net.ipv4.tcp_max_tw_buckets", "4096"))
}

func (s *stand) setCongestionControl(host *rig.Host) error {
	if !s.row.reno {
		return nil
	}
	return host.Sysctl("net.ipv4.tcp_congestion_control", "reno")
}

func (s *stand) startShunt(ctx context.Context, e *entrant) error {
	pins, err := rig.NewBPFFS()
	if err != nil {
		return err
	}
	s.onClose(pins.Close)
	manifests := string(e.gateway) + ".yaml"
	if err := s.write(manifests, s.shuntManifests()); err != nil {
		return err
	}
	cmd := exec.Command(s.shunt, "run", "-f", s.path(manifests), "--pin-path", filepath.Join(pins.Path(), "shunt"),
		map[gateway]string{shunt: "--kernel=on", shuntGo: "--kernel=off"}[e.gateway])
	cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", s.workers))
	if s.profiles != "" {
		cmd.Args = append(cmd.Args, "--cpu-profile", filepath.Join(s.profiles, s.row.name+"-"+string(e.gateway)+".pprof"))
	}
	began := time.Now()
	if e.agent, err = e.host.StartAgent(ctx, cmd); err != nil {
		return err
	}
	e.ready = time.Since(began)
	s.onClose(func() { _ = e.agent.Stop(5 * time.Second) }) // The figures are taken; this only completes the profile.
	return nil
}

func (s *stand) shuntManifests() string {
	const (
		api = "matches: [{path: {value: /api}}], "
		set = "{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: X-Release, value: canary}]}}"
	)
	kind, listener, appProtocol := "HTTPRoute", fixture.HTTP, ""
	split, canary := fixture.Split("app", 90, 10), fixture.To("app-v2")
	rules := map[rule][]string{
		byWeight:  {api + split},
		byHeader:  {`matches: [{path: {value: /api}, headers: [{name: X-Canary, value: "true"}]}], ` + canary, api + split},
		byQuery:   {"matches: [{path: {value: /api}, queryParams: [{name: version, value: v2}]}], " + canary, api + split},
		byRegexp:  {`matches: [{path: {type: RegularExpression, value: "/users/[0-9]+"}}], ` + canary, api + split},
		setHeader: {api + "filters: [" + set + "], " + split},
		filtered: {api + "filters: [" + set + ", {type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: X-Served-By, value: gateway}]}}, " +
			"{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}}}], " + split},
	}[s.row.rule]
	hostnames := s.row.hostnames()
	switch s.row.protocol {
	case secureHTTP, secureHTTP2:
		listener = fixture.HTTPS
	case plainGRPC:
		kind, rules, appProtocol = "GRPCRoute", []string{split}, "kubernetes.io/h2c"
	case plainTCP:
		kind, rules, listener, hostnames = "TCPRoute", []string{split}, fixture.TCP, []string{""}
	}
	var text strings.Builder
	text.WriteString(fixture.Gateway("", listener) + s.certificate.Secret() +
		fixture.Service("app-v1", appProtocol, s.Backend.Addr(rig.PortV1)) + fixture.Service("app-v2", appProtocol, s.Backend.Addr(rig.PortV2)))
	for i, hostname := range hostnames {
		text.WriteString(fixture.Route(kind, fmt.Sprint("app-", i), hostname, rules...))
	}
	return text.String()
}
