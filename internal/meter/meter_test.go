package meter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/shunt-gateway/shunt/route"
)

var gateway = route.Name{Namespace: "ns", Name: "gw"}

// tableOf returns a table with one rule, and a target for each of its backends.
func tableOf(name string, backends ...string) (*route.Table, []Target) {
	r := &route.Route{Name: route.Name{Namespace: "ns", Name: name}, Gateway: gateway}
	rule := &route.Rule{Route: r}
	r.Rules = []*route.Rule{rule}
	var targets []Target
	for _, backend := range backends {
		b := &route.Backend{Name: backend, Weight: 1}
		rule.Backends, targets = append(rule.Backends, b), append(targets, Target{Rule: rule, Backend: b})
	}
	listener := &route.Listener{Routes: []route.Attachment{{Route: r}}}
	return &route.Table{Ports: []*route.Port{{Gateway: gateway, Listeners: []*route.Listener{listener}}}}, targets
}

func scrape(t *testing.T, m *Meter) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(m)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&page, family); err != nil {
			t.Fatal(err)
		}
	}
	return page.String()
}

func TestLanesShareTheirSeries(t *testing.T) {
	m := New()
	table, to := tableOf("r", "v1", "v2")
	m.Retain(table)
	m.Observe(Request{Target: to[0], Code: 200, Duration: 16 * time.Microsecond, Received: 1, Sent: 10})
	m.Observe(Request{Target: to[0], Code: 500, Duration: time.Hour})
	m.Observe(Request{Target: Target{Gateway: gateway}, Code: 404})
	m.AddStream(to[0], Steered, Stream{Connections: 2, Sent: 7})
	m.AddOpen(gateway, 1)
	m.BeforeRead(func() {
		m.AddPinned(to[0], 200, Batch{Latency: Histogram{Buckets: [13]uint64{1: 5}}, Received: 5, Sent: 50})
		m.AddHandbacks("body", 3)
		m.SetMapUse("flows", MapUse{Entries: 1, Capacity: 8})
	})
	page := scrape(t, m)
	const v1 = `gateway="ns/gw",route="ns/r",rule="0"`
	for _, want := range []string{
		`shunt_requests_total{backend="v1",code="200",gateway="ns/gw",lane="userspace",route="ns/r",rule="0"} 1`,
		`shunt_requests_total{backend="v1",code="200",gateway="ns/gw",lane="pinned",route="ns/r",rule="0"} 5`,
		`shunt_requests_total{backend="",code="404",gateway="ns/gw",lane="userspace",route="",rule=""} 1`,
		`shunt_request_duration_seconds_bucket{backend="v1",` + v1 + `,le="1.6e-05"} 1`,
		`shunt_request_duration_seconds_bucket{backend="v1",` + v1 + `,le="6.4e-05"} 6`,
		`shunt_request_duration_seconds_bucket{backend="v1",` + v1 + `,le="67.108864"} 6`,
		`shunt_request_duration_seconds_count{backend="v1",` + v1 + `} 7`,
		`shunt_request_bytes_total{backend="v1",` + v1 + `} 6`,
		`shunt_response_bytes_total{backend="v1",` + v1 + `} 60`,
		`shunt_backend_share{backend="v2",` + v1 + `} 0.5`,
		`shunt_streams_total{backend="v1",gateway="ns/gw",lane="steered",route="ns/r",rule="0"} 2`,
		`shunt_open_connections{gateway="ns/gw"} 1`,
		`shunt_handbacks_total{reason="body"} 3`,
		`shunt_bpf_map_capacity{map="flows"} 8`,
	} {
		if !strings.Contains(page, want+"\n") {
			t.Errorf("no line %s", want)
		}
	}
}

func TestSeriesLiveAsLongAsTheirRoute(t *testing.T) {
	m := New()
	counts := func() map[string]uint64 {
		found := map[string]uint64{}
		for labels, c := range m.Snapshot().Series {
			found[labels.Backend] = c.Latency.Count()
		}
		return found
	}
	expect := func(when string, want map[string]uint64) {
		t.Helper()
		if diff := cmp.Diff(want, counts()); diff != "" {
			t.Errorf("%s: %s", when, diff)
		}
	}
	first, old := tableOf("r", "v1", "v2")
	m.Retain(first)
	m.Observe(Request{Target: old[0]})
	m.Observe(Request{Target: old[1]})

	second, current := tableOf("r", "v1")
	m.Retain(second)
	m.Observe(Request{Target: old[0]})
	m.Observe(Request{Target: current[0]})
	expect("after a change", map[string]uint64{"v1": 3, "v2": 1})

	m.sweep(time.Now().Add(linger + time.Second))
	expect("long after v2 was taken out", map[string]uint64{"v1": 3})

	m.Observe(Request{Target: old[1]})
	m.sweep(time.Now())
	m.sweep(time.Now().Add(linger + time.Second))
	m.Observe(Request{Target: old[1]})
	expect("after two very late requests to v2", map[string]uint64{"v1": 3, "v2": 1})

	other, _ := tableOf("other")
	m.Retain(other)
	m.Observe(Request{Target: old[0]})
	expect("after the route was deleted", map[string]uint64{})
}

func TestAnUnscrapedMeterDoesNotGrow(t *testing.T) {
	m := New()
	for i := range 10000 {
		table, to := tableOf(fmt.Sprint(i), "v1")
		m.Retain(table)
		m.Observe(Request{Target: to[0]})
	}
	if len(m.series) > 2000 || len(m.shortcuts) > 1 {
		t.Errorf("%d series and %d shortcuts for one route", len(m.series), len(m.shortcuts))
	}
}

func TestObserveDoesNotAllocate(t *testing.T) {
	m := New()
	_, to := tableOf("r", "v1")
	if allocs := testing.AllocsPerRun(100, func() { m.Observe(Request{Target: to[0], Code: 200}) }); allocs != 0 {
		t.Errorf("Observe allocates %v times", allocs)
	}
}

func TestAccessLogLine(t *testing.T) {
	m := New()
	var out bytes.Buffer
	stop := m.LogTo(&out)
	_, to := tableOf("r", "v1")
	m.Log(&Record{
		Request: Request{Target: to[0], Lane: Pinned, Code: 200, Duration: 1500 * time.Microsecond, Received: 3, Sent: 4},
		Started: time.Unix(0, 0), Client: netip.MustParseAddrPort("192.0.2.1:5"),
		Method: "GET", Host: "a\n\"b", Path: "/x?token=secret", Protocol: "HTTP/1.1",
	})
	stop()
	want := `{"time":"1970-01-01T00:00:00Z","client":"192.0.2.1:5","method":"GET","host":"a\n\"b","path":"/x","protocol":"HTTP/1.1",` +
		`"code":200,"duration_ms":1.5,"bytes_received":3,"bytes_sent":4,"gateway":"ns/gw","route":"ns/r","rule":"0","backend":"v1",` +
		`"endpoint":"","lane":"pinned"}` + "\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestEveryRecordIsWrittenOrCountedAsDropped(t *testing.T) {
	const records = 2 * logQueue
	m := New()
	reader, writer := io.Pipe()
	stop := m.LogTo(writer)
	for range records {
		m.Log(&Record{})
	}
	go func() {
		stop()
		<-m.log.done
		writer.Close()
	}()
	var written uint64
	for decoder := json.NewDecoder(reader); decoder.More(); written++ {
		if err := decoder.Decode(new(struct{})); err != nil {
			t.Fatal(err)
		}
	}
	if dropped := m.Snapshot().LogDropped; dropped == 0 || written+dropped != records {
		t.Errorf("%d written and %d dropped, of %d", written, dropped, records)
	}
}
