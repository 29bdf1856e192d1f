package main

import (
	"fmt"
	"math"
)

// target is something that Shunt must reach in a row.
type target struct {
	want string
	// beside names a row that must be measured in the same rounds.
	beside string
	// judge returns what was measured, and its verdict. Earlier rows are there by name.
	judge func(r *result, earlier map[string]*result) (string, verdict)
}

type verdict string

const (
	aimMet     verdict = "aim met"
	met        verdict = "met"
	missed     verdict = "MISSED"
	unmeasured verdict = "not measured"
)

var noAim = math.NaN()

// atLeast judges a figure of which more is better.
func atLeast(got, must, aim float64, format string, args ...any) (string, verdict) {
	measured := fmt.Sprintf(format, args...)
	switch {
	case math.IsNaN(got):
		return "–", unmeasured
	case got >= aim:
		return measured, aimMet
	case got >= must:
		return measured, met
	}
	return measured, missed
}

func atMost(got, must, aim float64, format string, args ...any) (string, verdict) {
	return atLeast(-got, -must, -aim, format, args...)
}

func timesLess(ratio float64) string {
	switch {
	case ratio == 1:
		return "level"
	case ratio < 1:
		return fmt.Sprintf("%.2f× more", 1/ratio)
	}
	return fmt.Sprintf("%.3g× less", ratio)
}

func compareAdded(r *result, own, other gateway, must, aim float64) (string, verdict) {
	ours, theirs := r.added(own), r.added(other)
	if theirs.value < theirs.doubt() {
		return other.title() + " is within the noise", unmeasured
	}
	if ours.value < -ours.doubt() && r.figure == cpuPerRequest {
		return atLeast(math.Inf(1), must, aim, "less than a direct connection")
	}
	if ours.value <= ours.doubt() {
		// A ratio to noise would be as large as luck makes it, so this takes the most that it could be.
		ratio := theirs.value / (math.Abs(ours.value) + ours.doubt())
		return atLeast(ratio, must, aim, "within the noise; at worst, %s than %s", timesLess(ratio), other.title())
	}
	ratio := theirs.value / ours.value
	return atLeast(ratio, must, aim, "%s than %s", timesLess(ratio), other.title())
}

func lessThanPeer(g gateway, must, aim float64) target {
	want := fmt.Sprintf("against the better peer: %s (aim: %s)", timesLess(must), timesLess(aim))
	if g == shuntGo {
		want = "kernel off, " + want
	}
	return target{want: want, judge: func(r *result, _ map[string]*result) (string, verdict) {
		return compareAdded(r, g, r.peer(), must, aim)
	}}
}

func lessThan(other gateway, must float64) target {
	return target{want: timesLess(must) + " than " + other.title(), judge: func(r *result, _ map[string]*result) (string, verdict) {
		return compareAdded(r, shunt, other, must, noAim)
	}}
}

func noDearerThanGo(must float64) target {
	return target{want: fmt.Sprintf("at most %.2f× the added cost with the kernel off", must), judge: func(r *result, _ map[string]*result) (string, verdict) {
		ratio := r.added(shunt).value / r.added(shuntGo).value
		return atMost(ratio, must, noAim, "%.2f×; of the whole cost, %.2f×", ratio, r.total(shunt).value/r.total(shuntGo).value)
	}}
}

func scalesFrom(name string) target {
	want := fmt.Sprintf("within 15%% of the row %q, or of how the peer scales", name)
	return target{want: want, beside: name, judge: func(r *result, _ map[string]*result) (string, verdict) {
		base := r.ofBase
		ours, theirs := r.added(shunt).value/base.added(shunt).value, r.added(r.peer()).value/base.added(r.peer()).value
		allowed := 1.15
		if theirs > 1 {
			allowed *= theirs
		}
		return atMost(ours, allowed, noAim, "%.2f×; %s %.2f×", ours, r.peer().title(), theirs)
	}}
}

func growsWithRoutes(name string) target {
	return target{want: fmt.Sprintf("memory and start grow no faster than the routes, from the row %q", name), judge: func(r *result, earlier map[string]*result) (string, verdict) {
		base := earlier[name]
		if base == nil || base.samples(shunt) == nil || r.samples(shunt) == nil {
			return "–", unmeasured
		}
		was, is := base.series[shunt], r.series[shunt]
		memory, start := float64(is.memory)/float64(was.memory), is.ready.Seconds()/was.ready.Seconds()
		return atMost(max(memory, start), float64(r.routes)/float64(base.routes), noAim,
			"%.0f MB, %.1f×; %.1f s, %.1f×", float64(is.memory)/1e6, memory, is.ready.Seconds(), start)
	}}
}

// ofAgent judges something that is known once for Shunt's process.
func ofAgent(what, unit string, must, aim float64, read func(*series) float64) target {
	return target{want: fmt.Sprintf("%s: %g %s (aim: %g)", what, must, unit, aim), judge: func(r *result, _ map[string]*result) (string, verdict) {
		if r.samples(shunt) == nil {
			return "–", unmeasured
		}
		got := read(r.series[shunt])
		return atMost(got, must, aim, "%.3g %s", got, unit)
	}}
}

func memoryUnder(must, aim float64) target {
	return ofAgent("memory, with BPF maps", "MB", must, aim, func(s *series) float64 { return float64(s.memory) / 1e6 })
}

func readyWithin(must, aim float64) target {
	return ofAgent("start to ready, from a file", "s", must, aim, func(s *series) float64 { return s.ready.Seconds() })
}

func keepsRate() target {
	return target{want: "the rate kept, with no failure", judge: func(r *result, _ map[string]*result) (string, verdict) {
		rate := r.total(shunt).value
		return atLeast(rate, 0.99*float64(r.rate), noAim, "%s a second", grouped(rate))
	}}
}

func shareOfDirect(must float64) target {
	return target{want: fmt.Sprintf("%.0f%% of a direct connection", 100*must), judge: func(r *result, _ map[string]*result) (string, verdict) {
		share := r.total(shunt).value / r.total(direct).value
		return atLeast(share, must, noAim, "%.0f%%", 100*share)
	}}
}
