package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// sample is one round of one gateway. Times are in microseconds, and cpu is per request.
type sample struct{ cpu, median, tail, rate float64 }

// series is one gateway's rounds in a row. After a fault it has no figures.
type series struct {
	samples []sample
	fault   error
	// The rest is known only for Shunt: the share of its traffic that the kernel carried, its bytes, its start.
	kernel float64
	memory int
	ready  time.Duration
}

// figure is what a row is judged by.
type figure int

const (
	cpuPerRequest figure = iota
	medianLatency
	tailLatency
	requestRate
	throughput
)

func (f figure) String() string {
	return [...]string{"CPU µs per request", "median latency µs", "p99 latency µs", "requests a second", "Gbit/s"}[f]
}

func (f figure) of(s sample) float64 {
	return [...]float64{s.cpu, s.median, s.tail, s.rate, s.rate * largeSize * 8 / 1e9}[f]
}

// isCost reports whether less is better, and so whether a gateway adds to it.
func (f figure) isCost() bool { return f <= tailLatency }

// estimate is a median, with half the interquartile range. Both are NaN if nothing was measured.
type estimate struct {
	value, spread float64
	rounds        int
}

// doubt is two standard errors of the median, were the rounds normally distributed.
func (e estimate) doubt() float64 { return 2 * 1.86 * e.spread / math.Sqrt(float64(e.rounds)) }

func estimateOf(values []float64) estimate {
	if len(values) == 0 {
		return estimate{math.NaN(), math.NaN(), 0}
	}
	slices.Sort(values)
	quantile := func(q float64) float64 {
		at, fraction := math.Modf(q * float64(len(values)-1))
		return values[int(at)]*(1-fraction) + values[min(int(at)+1, len(values)-1)]*fraction
	}
	return estimate{quantile(0.5), (quantile(0.75) - quantile(0.25)) / 2, len(values)}
}

func (e estimate) String() string {
	switch {
	case math.IsNaN(e.value):
		return "–"
	case math.Abs(e.value) >= 100:
		return grouped(e.value) + " ±" + grouped(e.spread)
	}
	return fmt.Sprintf("%.1f ±%.1f", e.value, e.spread)
}

// grouped rounds a number, and separates its thousands.
func grouped(n float64) string {
	return message.NewPrinter(language.English).Sprintf("%.0f", n)
}

type result struct {
	row
	series map[gateway]*series
	// ofBase is the base row's, from the same rounds.
	ofBase *result
}

func (r *result) samples(g gateway) []sample {
	if s := r.series[g]; s != nil && s.fault == nil {
		return s.samples
	}
	return nil
}

func (r *result) estimate(g gateway, of func(sample) float64) estimate {
	var values []float64
	for _, s := range r.samples(g) {
		values = append(values, of(s))
	}
	return estimateOf(values)
}

func (r *result) total(g gateway) estimate { return r.estimate(g, r.figure.of) }

// added subtracts the direct connection's figure round by round, which cancels the machine's drift.
func (r *result) added(g gateway) estimate {
	own, base := r.samples(g), r.samples(direct)
	var values []float64
	for i := range min(len(own), len(base)) {
		values = append(values, r.figure.of(own[i])-r.figure.of(base[i]))
	}
	return estimateOf(values)
}

// shown is what the tables and the chart give for a gateway.
func (r *result) shown(g gateway) estimate {
	if r.figure.isCost() && g != direct {
		return r.added(g)
	}
	return r.total(g)
}

// peer returns whichever of HAProxy and nginx adds less.
func (r *result) peer() gateway {
	if own := r.added(haproxy).value; r.added(nginx).value < own || math.IsNaN(own) {
		return nginx
	}
	return haproxy
}

func (r *result) faults() (faults []error) {
	for _, g := range r.gateways {
		if s := r.series[g]; s != nil && s.fault != nil {
			faults = append(faults, fmt.Errorf("%s, %s: %w", r.name, g, s.fault))
		}
	}
	if r.ofBase != nil {
		faults = append(faults, r.ofBase.faults()...)
	}
	return faults
}
