// Bench measures Shunt beside a direct connection, the floor, HAProxy, nginx and Traefik. Each does the
// same work in a namespace of its own, behind a routing node. docs/testing.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	shunt, out, profiles string
	rows                 *regexp.Regexp
	gateways             []gateway
	rounds, workers      int
	duration, sustain    time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() *options {
	o := &options{rows: regexp.MustCompile(""), gateways: allGateways}
	flag.StringVar(&o.shunt, "shunt", "bin/shunt", "the `binary` to measure")
	flag.StringVar(&o.out, "out", "bin", "`folder` for bench.md and bench.svg")
	flag.StringVar(&o.profiles, "cpu-profile", "", "`folder` for a CPU profile of Shunt in each row")
	flag.IntVar(&o.rounds, "rounds", 11, "interleaved rounds in each row")
	flag.IntVar(&o.workers, "workers", max(1, runtime.NumCPU()/2), "threads or processes of each gateway")
	flag.DurationVar(&o.duration, "duration", 400*time.Millisecond, "length of a round")
	flag.DurationVar(&o.sustain, "sustain", time.Minute, "length of the row \"sustained\"")
	var names []string
	for _, r := range rows() {
		names = append(names, r.name)
	}
	flag.Func("rows", "`regexp` for the whole name of the rows to run: "+strings.Join(names, " "), func(s string) (err error) {
		o.rows, err = regexp.Compile("^(" + s + ")$")
		return err
	})
	flag.Func("gateways", fmt.Sprint("comma-separated `list` out of ", allGateways, "; direct always runs"), func(s string) error {
		o.gateways = []gateway{direct}
		for name := range strings.SplitSeq(s, ",") {
			if !slices.Contains(allGateways, gateway(name)) {
				return fmt.Errorf("unknown gateway %q", name)
			}
			o.gateways = append(o.gateways, gateway(name))
		}
		return nil
	})
	flag.Parse()
	return o
}

func run(ctx context.Context, o *options) error {
	chosen := slices.DeleteFunc(rows(), func(r row) bool { return !o.rows.MatchString(r.name) })
	if len(chosen) == 0 || o.rounds < 1 || o.workers < 1 || o.duration <= 0 || o.sustain <= 0 {
		return errors.New("nothing to measure; see -help")
	}
	if _, err := exec.LookPath("traefik"); err != nil && slices.Contains(o.gateways, traefik) {
		fmt.Println("Traefik is not on PATH, and is left out.")
		o.gateways = slices.DeleteFunc(slices.Clone(o.gateways), func(g gateway) bool { return g == traefik })
	}

	rep := &report{setting: describeSetting(ctx, o), results: map[string]*result{}}
	fmt.Println(rep.setting)
	var faults []error
	for _, r := range chosen {
		res, err := measureRow(ctx, o, r)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", r.name, err))
			fmt.Printf("\n%s: %v\n", r.name, err)
			continue
		}
		faults = append(faults, res.faults()...)
		rep.add(res)
		res.print(os.Stdout)
	}
	rep.printVerdicts(os.Stdout)

	markdown, chart := filepath.Join(o.out, "bench.md"), filepath.Join(o.out, "bench.svg")
	fmt.Printf("\nWriting %s and %s\n", markdown, chart)
	return errors.Join(append(faults, os.WriteFile(markdown, rep.markdown(), 0o644), os.WriteFile(chart, rep.chart(), 0o644))...)
}

// describeSetting names the machine, the peers' versions and the method.
func describeSetting(ctx context.Context, o *options) string {
	find := func(pattern string, command ...string) string {
		output, _ := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput() // A missing one is unknown.
		if match := regexp.MustCompile(pattern).FindSubmatch(output); match != nil {
			return string(match[1])
		}
		return "unknown"
	}
	parts := []string{
		fmt.Sprintf("%d cores (%s)", runtime.NumCPU(), find(`model name\s*: (.*)`, "cat", "/proc/cpuinfo")),
		"Linux " + find(`(\d+\.\d+)`, "uname", "-r") + " with " + find(`(\w+)`, "cat", "/proc/sys/net/ipv4/tcp_congestion_control"),
	}
	for _, peer := range [][]string{{"haproxy", "-v"}, {"nginx", "-v"}, {"traefik", "version"}} {
		if g := gateway(peer[0]); slices.Contains(o.gateways, g) {
			parts = append(parts, g.title()+" "+find(`(\d+\.\d+\.\d+)`, peer...))
		}
	}
	return fmt.Sprintf("%s. Workers per gateway: %d. Medians of %d interleaved rounds of %v, ± half the interquartile range.",
		strings.Join(parts, ", "), o.workers, o.rounds, o.duration)
}
