package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// Each peer gets only the rules that the row needs, no access log, and kept-alive backend connections.

func (s *stand) haproxyConfig() string {
	r := s.row
	mode, bind, server, frontend := "http", "", "", `
  http-request set-header X-Forwarded-For %[src]
  http-request set-header X-Forwarded-Proto `+r.scheme()
	switch r.protocol {
	case secureHTTP, secureHTTP2:
		bind = "ssl alpn h2,http/1.1 crt " + s.path("pair.pem")
	case plainGRPC:
		bind, server = "proto h2", "proto h2"
	case plainTCP:
		mode, frontend = "tcp", ""
	}
	const set = "\n  http-request set-header X-Release canary"
	frontend += map[rule]string{
		byHeader:  "\n  use_backend canary if { req.fhdr(x-canary) -m str true } { path_beg /api/ }",
		byQuery:   "\n  use_backend canary if { url_param(version) -m str v2 } { path_beg /api/ }",
		byRegexp:  "\n  use_backend canary if { path_reg ^/users/[0-9]+$ }",
		setHeader: set,
		filtered:  set + "\n  http-request set-path /v2%[path,bytes(4)] if { path_beg /api/ }\n  http-response set-header X-Served-By gateway",
	}[r.rule]
	prefix := "/api/"
	if r.rule == filtered {
		prefix = "/v2/"
	}
	reuse := "http-reuse always"
	switch r.protocol {
	case plainTCP:
		frontend, reuse = "\n  default_backend split", ""
	case plainGRPC:
		frontend += "\n  default_backend split"
	default:
		frontend += fmt.Sprintf("\n  use_backend split if { path_beg %s } { req.hdr(host),host_only -m str -f %s }", prefix, s.path("hostnames"))
	}
	bufferSize := 16 << 10
	switch {
	case r.download == largeSize:
		frontend += "\n  option splice-response"
	case r.upload+r.download > 0:
		bufferSize = 2 * (r.upload + r.download)
	}
	return fmt.Sprintf(`
global
  nbthread %d
  maxconn %d
  maxpipes 64
  tune.pipesize 1048576
  tune.bufsize %d
  tune.pool-low-fd-ratio 90
  tune.pool-high-fd-ratio 95
defaults
  mode %s
  timeout connect 5s
  timeout client 5m
  timeout server 5m
frontend gateway
  bind :%d backlog 4096 %s%s
backend split
  balance roundrobin
  %[8]s
  server v1 %[9]s weight 90 %[11]s
  server v2 %[10]s weight 10 %[11]s
backend canary
  %[8]s
  server v2 %[10]s %[11]s
`, s.workers, r.connections+200, bufferSize, mode, r.port(), bind, frontend, reuse, s.Backend.Addr(rig.PortV1), s.Backend.Addr(rig.PortV2), server)
}

const nginxBodyBuffer = 128 << 10

func nginxPreamble(workers int) string {
	return fmt.Sprintf("worker_processes %d;\nevents { worker_connections 19000; }\n", workers)
}

func (s *stand) nginxHTTPSettings() string {
	return fmt.Sprintf(`  access_log off;
  keepalive_requests 1000000000;
  keepalive_timeout 1h;
  client_body_buffer_size %[2]d;
  server_names_hash_max_size 262144;
  server_names_hash_bucket_size 128;
  ssl_protocols TLSv1.3;
  ssl_certificate %[1]s;
  ssl_certificate_key %[1]s;`, s.path("pair.pem"), nginxBodyBuffer)
}

func (s *stand) nginxListen() string {
	features := map[protocol]string{secureHTTP: "ssl", secureHTTP2: "ssl http2", plainGRPC: "http2"}[s.row.protocol]
	return fmt.Sprintf("listen %d %s reuseport backlog=4096;", s.row.port(), features)
}

func (s *stand) nginxConfig() string {
	r := s.row
	servers := fmt.Sprintf("server %s weight=90; server %s weight=10;", s.Backend.Addr(rig.PortV1), s.Backend.Addr(rig.PortV2))
	if r.protocol == plainTCP {
		return "load_module /usr/lib/nginx/modules/ngx_stream_module.so;\n" + nginxPreamble(s.workers) +
			fmt.Sprintf("stream {\n  upstream split { %s }\n  server { %s proxy_pass split; }\n}\n", servers, s.nginxListen())
	}
	const api = "location /api/ { proxy_pass http://split; }"
	locations := map[rule]string{
		byWeight:  api,
		byHeader:  `location /api/ { if ($http_x_canary = "true") { proxy_pass http://canary; } proxy_pass http://split; }`,
		byQuery:   `location /api/ { if ($arg_version = "v2") { proxy_pass http://canary; } proxy_pass http://split; }`,
		byRegexp:  api + " location ~ ^/users/[0-9]+$ { proxy_pass http://canary; }",
		setHeader: api,
		filtered:  "location /api/ { add_header X-Served-By gateway; proxy_pass http://split/v2/; }",
	}[r.rule]
	settings := `proxy_set_header Connection "";`
	switch {
	case r.protocol == plainGRPC:
		locations = "location / { grpc_set_header X-Forwarded-For $remote_addr; grpc_set_header X-Forwarded-Proto $scheme; grpc_pass grpc://split; }"
	case r.protocol == webSocket:
		settings = "proxy_set_header Connection upgrade; proxy_set_header Upgrade $http_upgrade;"
	case r.rule == setHeader || r.rule == filtered:
		settings += " proxy_set_header X-Release canary;"
	}
	if r.download > 0 {
		settings += " proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;"
	}
	if r.upload > nginxBodyBuffer {
		// It would write the body to a file first.
		settings += " proxy_request_buffering off;"
	}
	var hosts strings.Builder
	listen := s.nginxListen()
	for _, hostname := range r.hostnames() {
		fmt.Fprintf(&hosts, "  server { %s server_name %s; %s }\n", listen, hostname, locations)
		listen = fmt.Sprintf("listen %d;", r.port())
	}
	const pool = "keepalive 1024; keepalive_requests 1000000000;"
	return nginxPreamble(s.workers) + fmt.Sprintf(`http {
%s
  upstream split { %s %s }
  upstream canary { server %s; %[3]s }
  proxy_http_version 1.1;
  proxy_set_header Host $http_host;
  proxy_set_header X-Forwarded-For $remote_addr;
  proxy_set_header X-Forwarded-Proto $scheme;
  %[5]s
%[6]s}
`, s.nginxHTTPSettings(), servers, pool, s.Backend.Addr(rig.PortV2), settings, hosts.String())
}

func (s *stand) startTraefik(ctx context.Context, host *rig.Host) error {
	if err := s.write("traefik-routes.yaml", s.traefikConfig()); err != nil {
		return err
	}
	_, err := fixture.StartServer(ctx, host, s.row.port(), "env", fmt.Sprint("GOMAXPROCS=", s.workers), "traefik",
		"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--serversTransport.maxIdleConnsPerHost=1024",
		fmt.Sprintf("--entryPoints.gateway.address=:%d", s.row.port()), "--providers.file.filename="+s.path("traefik-routes.yaml"))
	// Traefik listens a moment before it has read its routes.
	time.Sleep(500 * time.Millisecond)
	return err
}

func (s *stand) traefikConfig() string {
	r := s.row
	services := func(field, scheme string) string {
		return fmt.Sprintf(`  services:
    split: {weighted: {services: [{name: v1, weight: 90}, {name: v2, weight: 10}]}}
    v1: {loadBalancer: {servers: [{%[1]s: "%[2]s%[3]s"}]}}
    v2: {loadBalancer: {servers: [{%[1]s: "%[2]s%[4]s"}]}}
`, field, scheme, s.Backend.Addr(rig.PortV1), s.Backend.Addr(rig.PortV2))
	}
	if r.protocol == plainTCP {
		return "tcp:\n  routers: {split: {rule: 'HostSNI(`*`)', service: split}}\n" + services("address", "")
	}
	api, scheme, extra := "Host(`"+r.hostnames()[0]+"`) && PathPrefix(`/api/`)", "http://", ""
	switch {
	case r.protocol == plainGRPC:
		api, scheme = "PathPrefix(`/`)", "h2c://"
	case r.secure():
		extra = ", tls: {}"
	case r.rule == filtered:
		extra = ", middlewares: [headers, rewrite]"
	}
	routers := fmt.Sprintf("    split: {rule: '%s', service: split, priority: 1%s}\n", api, extra)
	if canary, ok := map[rule]string{
		byHeader: api + " && Header(`X-Canary`, `true`)",
		byQuery:  api + " && Query(`version`, `v2`)",
		byRegexp: "PathRegexp(`^/users/[0-9]+$`)",
	}[r.rule]; ok {
		routers += fmt.Sprintf("    canary: {rule: '%s', service: v2, priority: 2}\n", canary)
	}
	return fmt.Sprintf(`tls: {certificates: [{certFile: %[1]s, keyFile: %[1]s}]}
http:
  middlewares:
    headers: {headers: {customRequestHeaders: {X-Release: canary}, customResponseHeaders: {X-Served-By: gateway}}}
    rewrite: {replacePathRegex: {regex: "^/api/(.*)", replacement: "/v2/$1"}}
  routers:
%s%s`, s.path("pair.pem"), routers, services("url", scheme))
}
