package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

const largeSize = 1 << 20

// startBackend serves v1 and v2 on their ports, and v1 also on the row's, for clients without a gateway.
func (s *stand) startBackend(ctx context.Context) error {
	if s.row.protocol != plainGRPC && s.row.protocol != webSocket {
		return s.startNginxBackend(ctx)
	}
	for _, port := range []uint16{s.row.port(), rig.PortV1, rig.PortV2} {
		l, err := s.Backend.Listen("tcp", fmt.Sprintf(":%d", port))
		if err != nil {
			return err
		}
		if s.row.protocol == webSocket {
			server := rig.Serve(l, http.HandlerFunc(serveBulk))
			s.onClose(func() { server.Close() })
			continue
		}
		server := grpc.NewServer(grpc.NumStreamWorkers(8))
		grpc_health_v1.RegisterHealthServer(server, &healthServer{calls: &s.calls})
		go func() { _ = server.Serve(l) }() // It ends only when it is stopped.
		s.onClose(server.Stop)
	}
	return nil
}

func (s *stand) startNginxBackend(ctx context.Context) error {
	if err := errors.Join(os.Mkdir(s.path("api"), 0o700), s.write("api/download", string(make([]byte, s.row.download))), s.write("api/upload", "")); err != nil {
		return err
	}
	server := func(version int, listen string) string {
		return fmt.Sprintf(`
  server {
    %s
    add_header X-Version %d;
    location / { return 200 'ok\n'; }
    location = /api/download { }
    # "return" answers at once; a mirror makes nginx read the whole body first.
    location = /api/upload { mirror /mirror; error_page 405 = @stored; }
    location @stored { return 200 'ok\n'; }
  }`, listen, version)
	}
	// The pools of all the gateways together may need more descriptors than one worker can hold.
	config := nginxPreamble(1+s.row.connections/4000) + fmt.Sprintf("http {\n%s\n  root %s;\n  sendfile on;\n  tcp_nopush on;%s%s\n}\n",
		s.nginxHTTPSettings(), s.dir,
		server(1, s.nginxListen()+fmt.Sprintf(" listen %d reuseport backlog=4096;", rig.PortV1)),
		server(2, fmt.Sprintf("listen %d reuseport backlog=4096;", rig.PortV2)))
	if s.row.ownCores {
		config += "worker_cpu_affinity 1" + strings.Repeat("0", cores[len(cores)-1]) + ";\n"
	}
	_, err := fixture.StartNginx(ctx, s.Backend, rig.PortV2, s.dir, config)
	return err
}

type healthServer struct {
	grpc_health_v1.UnimplementedHealthServer
	calls *atomic.Int64
}

func (h *healthServer) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	h.calls.Add(1)
	return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}, nil
}

const upgradeRequest = "GET /api/socket HTTP/1.1\r\nHost: app-0.example.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"

const upgradeResponse = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"

var bulkResponse = fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", largeSize, make([]byte, largeSize))

// serveBulk accepts an upgrade, and then answers each message with 1 MiB. Gateways see only a byte
// stream, so it is framed as HTTP for the load generator's sake.
func serveBulk(w http.ResponseWriter, _ *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	message := make([]byte, 4096)
	for reply := []byte(upgradeResponse); ; reply = bulkResponse {
		if _, err := conn.Write(reply); err != nil {
			return
		}
		if _, err := conn.Read(message); err != nil {
			return
		}
	}
}
