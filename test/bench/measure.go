package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// stand is one row's network, backend and gateways. Each row gets a fresh one.
type stand struct {
	*options
	*rig.Rig
	row         *row
	dir         string
	certificate *fixture.Certificate
	// calls counts those that reached the gRPC backend.
	calls atomic.Int64
	undo  []func()
}

func (s *stand) onClose(undo func())     { s.undo = append(s.undo, undo) }
func (s *stand) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stand) write(name, text string) error {
	return os.WriteFile(s.path(name), []byte(text), 0o600)
}

func (s *stand) setUp(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "shunt-bench-"); err != nil {
		return err
	}
	s.onClose(func() { os.RemoveAll(s.dir) })
	if s.Rig, err = rig.New(); err != nil {
		return err
	}
	s.onClose(s.Close)
	if s.certificate, err = fixture.NewCertificate(); err != nil {
		return err
	}
	if err := errors.Join(
		s.write("pair.pem", string(s.certificate.CertPEM)+string(s.certificate.KeyPEM)),
		s.write("hostnames", strings.Join(s.row.hostnames(), "\n")+"\n"),
		s.write("empty.grpc", "\x00\x00\x00\x00\x00"),
		s.write("upload", string(make([]byte, s.row.upload))),
		s.Client.Sysctl("net.ipv4.ip_local_port_range", "1024 65535"),
		spareTimeWait(s.Client),
		s.setCongestionControl(s.Client),
		s.setCongestionControl(s.Backend),
	); err != nil {
		return err
	}
	return s.startBackend(ctx)
}

func (s *stand) close() {
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
}

// open starts the row's gateways, and returns what will hold their figures.
func (s *stand) open(ctx context.Context) (*result, []*entrant, error) {
	if err := s.setUp(ctx); err != nil {
		return nil, nil, err
	}
	res := &result{row: *s.row, series: map[gateway]*series{}}
	var entrants []*entrant
	for _, g := range s.row.gateways {
		if !slices.Contains(s.gateways, g) {
			continue
		}
		e, err := s.start(ctx, g)
		if res.series[g] = (&series{fault: err}); err == nil {
			e.stand, e.series, res.series[g].ready = s, res.series[g], e.ready
			entrants = append(entrants, e)
		}
	}
	return res, entrants, nil
}

func measureRow(ctx context.Context, o *options, r row) (*result, error) {
	s := &stand{options: o, row: &r}
	defer s.close()
	res, entrants, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	if r.base != nil {
		beside := &stand{options: o, row: r.base}
		defer beside.close()
		var more []*entrant
		if res.ofBase, more, err = beside.open(ctx); err != nil {
			return nil, err
		}
		entrants = append(entrants, more...)
	}

	rounds, length := o.rounds*r.cuts, o.duration/time.Duration(r.cuts)
	if r.sustained {
		rounds, length = 1, o.sustain
	}
	for round := 0; round < rounds && ctx.Err() == nil; round++ {
		// The order is shuffled, so that no gateway always follows the same other.
		for _, i := range rand.Perm(len(entrants)) {
			if e := entrants[i]; e.series.fault == nil {
				e.series.fault = e.stand.measureRound(ctx, e, length)
			}
		}
	}
	for _, e := range entrants {
		if e.gateway == shunt {
			e.series.fault = cmp.Or(e.series.fault, e.stand.checkKernelShare(ctx, e))
		}
	}
	return res, nil
}

func (s *stand) measureRound(ctx context.Context, e *entrant, length time.Duration) error {
	if s.row.secure() || s.row.protocol == plainGRPC {
		if len(e.series.samples) == 0 {
			if _, err := s.h2load(ctx, e, 300*time.Millisecond); err != nil {
				return fmt.Errorf("warm up: %w", err)
			}
		}
		// h2load's start and its handshakes are inside the measurement, so its rounds are longer.
		return s.observe(e, func() (tally, error) { return s.h2load(ctx, e, 2*length) })
	}
	return s.Client.Do(func() error {
		if s.row.ownCores {
			defer runOn(cores...)
			runOn(cores[0])
		}
		g, err := newGenerator(s.row, e.host.Addr(s.row.port()))
		if err != nil {
			return err
		}
		defer g.close()
		// The warm-up opens the connections, and gives most of them a backend connection to each version.
		if _, err := g.run(s.duration/10, min(40*s.row.connections, 2560+4*s.row.connections), 0); err != nil {
			return fmt.Errorf("warm up: %w", err)
		}
		return s.observe(e, func() (tally, error) {
			seen, err := g.run(length, 0, s.row.rate)
			if err != nil || e.gateway == direct || e.gateway == floor {
				return seen, err
			}
			want := s.row.canaryShare() * float64(seen.done)
			if slack := 6*math.Sqrt(want*(1-s.row.canaryShare())) + want/100; math.Abs(float64(seen.canary)-want) > slack {
				err = fmt.Errorf("v2 got %d of %d requests", seen.canary, seen.done)
			}
			return seen, err
		})
	})
}

// observe runs a load, and adds what it cost to the series.
func (s *stand) observe(e *entrant, load func() (tally, error)) error {
	if e.agent != nil && len(e.series.samples) == 0 {
		usage, err := fixture.UsageOf(e.agent.PID())
		if err != nil {
			return err
		}
		e.series.memory = usage.Resident + usage.Maps
	}
	runtime.GC()
	settle()

	unusedBefore, errBefore := unusedCPU()
	began := time.Now()
	seen, err := load()
	took := time.Since(began)
	unused, errAfter := unusedCPU()
	if err := errors.Join(err, errBefore, errAfter); err != nil {
		return err
	}

	slices.Sort(seen.latencies)
	got := sample{
		cpu:  micros(took*time.Duration(runtime.NumCPU())-(unused-unusedBefore)) / float64(seen.done),
		rate: float64(seen.done) / took.Seconds(),
	}
	if n := len(seen.latencies); n > 0 {
		got.median, got.tail = micros(seen.latencies[n/2]), micros(seen.latencies[n*99/100])
	}
	e.series.samples = append(e.series.samples, got)
	return nil
}

func micros(d time.Duration) float64 { return float64(d.Nanoseconds()) / 1000 }

// checkKernelShare comes after the last round, since the agent's work on a scrape and its garbage would count
// against whichever gateway ran next. So the share includes the warm-ups, less the requests that opened
// their connections.
func (s *stand) checkKernelShare(ctx context.Context, e *entrant) error {
	metrics, err := e.agent.Metrics(ctx)
	name := cmp.Or(map[protocol]string{plainTCP: "shunt_streams_total", webSocket: "shunt_stream_sent_bytes_total"}[s.row.protocol], "shunt_requests_total")
	all := metrics.Sum(name)
	inKernel := all - metrics.Where("lane", "userspace").Sum(name)
	if s.row.inKernel && s.row.protocol == plainHTTP {
		all -= len(e.series.samples) * s.row.connections
	}
	e.series.kernel = float64(inKernel) / float64(max(1, all))
	if err == nil && s.row.inKernel && e.series.kernel < 0.9 {
		err = fmt.Errorf("the kernel carried only %.1f%%", 100*e.series.kernel)
	}
	return err
}

var h2loadSummary = regexp.MustCompile(`(?s) (\d+) succeeded, 0 failed, 0 errored, 0 timeout.* 0 3xx, 0 4xx, 0 5xx`)

func (s *stand) h2load(ctx context.Context, e *entrant, length time.Duration) (tally, error) {
	r := s.row
	args := []string{
		fmt.Sprintf("--duration=%dms", length.Milliseconds()), fmt.Sprint("--clients=", r.connections),
		fmt.Sprint("--max-concurrent-streams=", r.inFlight/r.connections), "--tls13-ciphers=TLS_AES_128_GCM_SHA256", "--groups=X25519",
		"--connect-to=" + e.host.Addr(r.port()).String(), r.scheme() + "://" + r.hostnames()[0] + r.target(),
	}
	switch r.protocol {
	case secureHTTP:
		args = append(args, "--h1")
	case plainGRPC:
		args = append(args, "--data="+s.path("empty.grpc"), "--header=content-type: application/grpc", "--header=te: trailers")
	}
	if r.upload > 0 {
		args = append(args, "--data="+s.path("upload"))
	}
	before := s.calls.Load()
	output, err := s.Client.Run(ctx, "h2load", args...)
	if err != nil {
		return tally{}, err
	}
	summary := h2loadSummary.FindStringSubmatch(output)
	if summary == nil || summary[1] == "0" {
		_, report, _ := strings.Cut(output, "requests: ")
		return tally{}, fmt.Errorf("h2load reported %.200q", report)
	}
	done, err := strconv.Atoi(summary[1])
	// A gRPC error has the HTTP status 200.
	if calls := int(s.calls.Load() - before); r.protocol == plainGRPC && calls < done {
		return tally{}, fmt.Errorf("only %d of %d calls reached the backend", calls, done)
	}
	return tally{done: done}, err
}
