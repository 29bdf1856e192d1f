package main

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
)

func TestVerdicts(t *testing.T) {
	costs := func(cpu ...float64) *series {
		s := &series{}
		for _, c := range cpu {
			s.samples = append(s.samples, sample{cpu: c})
		}
		return s
	}
	for name, test := range map[string]struct {
		shunt *series
		want  verdict
	}{
		"a fifth":          {costs(14, 24, 34), aimMet},
		"under a third":    {costs(16, 26, 36), met},
		"a half":           {costs(20, 30, 40), missed},
		"below direct":     {costs(1, 11, 21), aimMet},
		"lost in noise":    {costs(-10, 20.1, 50), missed},
		"a failed request": {&series{samples: costs(11, 21, 31).samples, fault: errors.New("reset")}, unmeasured},
	} {
		r := &result{series: map[gateway]*series{direct: costs(10, 20, 30), haproxy: costs(50, 60, 70), nginx: costs(30, 40, 50), shunt: test.shunt}}
		if measured, got := lessThanPeer(shunt, 3, 4).judge(r, nil); got != test.want {
			t.Errorf("%s: %s (%s), want %s", name, got, measured, test.want)
		}
	}
}

func TestPeersDoTheWork(t *testing.T) {
	rigtest.NeedRoot(t)
	rigtest.NeedTool(t, "nginx")
	rigtest.NeedTool(t, "haproxy")
	o := &options{gateways: []gateway{direct, haproxy, nginx}, rounds: 1, workers: 1, duration: 50 * time.Millisecond}
	for _, r := range rows() {
		if !regexp.MustCompile("^(weight|query|filters|short-2)$").MatchString(r.name) {
			continue
		}
		res, err := measureRow(t.Context(), o, r)
		rigtest.Must(t, err)
		if faults := res.faults(); len(faults) > 0 || !(res.estimate(haproxy, requestRate.of).value > 0) {
			t.Errorf("%s: no figure: %v", r.name, faults)
		}
	}
}
