package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shunt-gateway/shunt/controller/files"
	"github.com/shunt-gateway/shunt/internal/admin"
	"github.com/shunt-gateway/shunt/internal/meter"
	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace"
)

const defaultAdminAddr = "127.0.0.1:9901"

type runFlags struct {
	files   fileFlags
	cluster clusterFlags
	kernel  kernelFlags

	adminAddr, accessLog, logLevel, cpuProfile string
	trustedProxies                             []string
	drainTimeout                               time.Duration
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [-f PATH...]",
		Short: "Run the agent, fed by a cluster or by files",
		Long: "Run the agent. It watches the cluster that it runs in or that --kubeconfig names, or with -f,\n" +
			"manifests that it reloads when they change. SIGTERM drains its connections.",
		Example: "  shunt run -f gateway.yaml -f routes/ --backend my-app-v1:80=127.0.0.1:8081",
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	f.files.register(cmd)
	f.cluster.register(flags)
	f.kernel.register(cmd)
	flags.StringVar(&f.adminAddr, "admin-addr", defaultAdminAddr, "`HOST:PORT` for probes, metrics and status")
	flags.StringSliceVar(&f.trustedProxies, "trusted-proxies", nil, "peers whose forwarding headers are believed, as `CIDR,...`")
	flags.StringVar(&f.accessLog, "access-log", "", "append a line of JSON per request to this `FILE`, or with - to standard output")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", 25*time.Second, "how long a stopping agent waits for open requests and tunnels")
	addChoice(cmd, &f.logLevel, "log-level", "", "least severe messages to log", "info", "debug", "warn", "error")
	flags.StringVar(&f.cpuProfile, "cpu-profile", "", "write a CPU profile of the whole run to this `FILE`")
	flags.Lookup("cpu-profile").Hidden = true
	cmd.MarkFlagsMutuallyExclusive("filename", "kubeconfig")
	return cmd
}

// agent gives each new table to everything that serves or reports it.
type agent struct {
	log   *slog.Logger
	meter *meter.Meter
	admin *admin.Server
	proxy *userspace.Proxy
	// kernel is nil when Go carries everything.
	kernel  kernelLanes
	version string
	heap    *heapTuner
}

func (f *runFlags) run(ctx context.Context, args []string) (err error) {
	source, err := f.files.source(args)
	if err != nil {
		return err
	}
	trusted, err := parsePrefixes(f.trustedProxies)
	if err != nil {
		return fmt.Errorf("--trusted-proxies: %w", err)
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.logLevel)); err != nil {
		return err
	}
	a := &agent{log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), meter: meter.New()}
	a.heap = tuneHeap(ctx)
	// A reader of the logs that goes away must not take the traffic with it.
	signal.Ignore(syscall.SIGPIPE)

	stopProfile, err := f.startProfile()
	if err != nil {
		return err
	}
	defer stopProfile()
	stopAccessLog, err := f.startAccessLog(a.meter)
	if err != nil {
		return err
	}
	defer stopAccessLog()

	// A wrong manifest, or a second agent started by mistake, stops before the kernel is touched.
	first, err := a.load(source)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.adminAddr)
	if err != nil {
		return fmt.Errorf("listen on --admin-addr: %w", err)
	}
	defer listener.Close()

	about := describeAgent(source)
	a.kernel, err = f.kernel.start(a.meter, a.log)
	switch {
	case err == nil:
		about.Kernel.Enabled = true
		defer func() { err = errors.Join(err, a.kernel.Close()) }()
	case f.kernel.required():
		return fmt.Errorf("start the kernel lanes: %w", err)
	default:
		about.Kernel.Reason = err.Error()
		a.log.Warn("the kernel lanes are off; Go carries every request", "reason", err)
	}
	a.proxy = userspace.New(userspace.Options{Kernel: a.kernel, Meter: a.meter, TrustedProxies: trusted, Log: a.log})
	defer a.drain(f.drainTimeout)

	a.admin = admin.New(about, a.meter)
	go func() { _ = a.admin.HTTP().Serve(listener) }() // It ends when the listener is closed.
	context.AfterFunc(ctx, a.admin.Drain)
	a.log.Info("started", "version", about.Build, "admin", listener.Addr(), "kernel", about.Kernel.Enabled)

	if source == nil {
		return f.cluster.watch(ctx, a.log, a.update)
	}
	// At the start, a port that cannot be opened is a mistake to stop for; later it must not harm the rest.
	if err := a.apply(first); err != nil {
		return err
	}
	a.admin.Applied(first, nil)
	return source.Watch(ctx, a.update, a.log)
}

// load returns the files' first table, or nil for a cluster.
func (a *agent) load(source *files.Source) (*route.Table, error) {
	if source == nil {
		return nil, nil
	}
	result, err := source.Load()
	if err != nil {
		return nil, err
	}
	source.LogWarnings(result, a.log)
	return result.Table, nil
}

func (a *agent) update(table *route.Table) {
	err := a.apply(table)
	if err != nil {
		a.log.Error("apply the routes", "error", err)
	}
	a.admin.Applied(table, err)
}

func (a *agent) apply(table *route.Table) error {
	started := time.Now()
	a.meter.Retain(table)
	var proxyErr error
	swap := func() { proxyErr = a.proxy.Apply(table) }
	if a.kernel == nil {
		swap()
	} else if err := a.kernel.Apply(table, swap); err != nil {
		a.log.Error("put the routes into the kernel", "error", err)
	}
	took := time.Since(started)
	a.meter.ObserveApply(took)
	a.heap.fit(table)
	if table.Version != a.version && proxyErr == nil {
		a.version = table.Version
		a.log.Info("serving", "table", table.Version, "ports", len(table.Ports), "took", took)
	}
	return proxyErr
}

func (a *agent) drain(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := a.proxy.Shutdown(ctx); err != nil {
		a.log.Warn("closed the connections that outlasted --drain-timeout", "error", err)
	}
	if a.kernel == nil {
		return
	}
	if err := a.kernel.Drain(ctx); err != nil {
		a.log.Warn("drain the steered connections", "error", err)
	}
}

func describeAgent(source *files.Source) admin.Agent {
	about := admin.Agent{Build: buildVersion()}
	about.Node, _ = os.Hostname() // The name is only shown.
	if source != nil {
		for _, path := range source.Paths {
			if absolute, err := filepath.Abs(path); err == nil {
				about.Files = append(about.Files, absolute)
			}
		}
	}
	return about
}

// parsePrefixes reads a bare address as a prefix that holds only itself.
func parsePrefixes(texts []string) (prefixes []netip.Prefix, err error) {
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil {
			text = fmt.Sprint(addr, "/", addr.BitLen())
		}
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("%q is neither an address nor a range such as 10.0.0.0/8", text)
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	return prefixes, nil
}

func (f *runFlags) startAccessLog(m *meter.Meter) (stop func(), err error) {
	switch f.accessLog {
	case "":
		return func() {}, nil
	case "-":
		return m.LogTo(os.Stdout), nil
	}
	file, err := os.OpenFile(f.accessLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return nil, fmt.Errorf("open the access log: %w", err)
	}
	finish := m.LogTo(file)
	return func() { finish(); file.Close() }, nil
}

func (f *runFlags) startProfile() (stop func(), err error) {
	if f.cpuProfile == "" {
		return func() {}, nil
	}
	file, err := os.Create(f.cpuProfile)
	if err != nil {
		return nil, fmt.Errorf("create the CPU profile: %w", err)
	}
	return func() { pprof.StopCPUProfile(); file.Close() }, pprof.StartCPUProfile(file)
}
