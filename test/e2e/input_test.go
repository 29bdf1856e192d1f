package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/shunt-gateway/shunt/internal/rig"
	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// badRoutes are manifests with what their error must name, besides the file.
var badRoutes = map[string]struct {
	manifest string
	names    []string
}{
	"syntax error":    {split(0, 1) + "  oops: [", []string{"routes.yaml:", "YAML"}},
	"unknown field":   {strings.ReplaceAll(split(0, 1), "weight", "wieght"), []string{"HTTPRoute", "app", "wieght"}},
	"negative weight": {split(-1, 1), []string{"HTTPRoute", "app", "backendRefs[0].weight"}},
	"bad regular expression": {
		httpRoute(`matches: [{path: {type: RegularExpression, value: "/(x"}}], ` + fixture.To("my-app-v2")),
		[]string{"HTTPRoute", "app", "matches[0].path"},
	},
}

func TestBadManifestAtStart(t *testing.T) {
	t.Parallel()
	b := newBed(t, false)
	for name, bad := range badRoutes {
		b.sub(name, func(b *bed) {
			b.write("routes.yaml", bad.manifest)
			b.expectContains(b.expectExit1(b.command()), append(bad.names, "routes.yaml")...)
		})
	}
}

func (b *bed) expectExit1(cmd *exec.Cmd) (output string) {
	b.Helper()
	p, err := b.home.Start(cmd)
	b.must(err)
	defer time.AfterFunc(patience, p.Kill).Stop()
	if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); !ok || exit.ExitCode() != 1 {
		b.Errorf("ended with %v, want exit 1:\n%s", p.Wait(), p.Output())
	}
	return p.Output()
}

// expectComplaint makes a change, and waits for the agent to print these words.
func (b *bed) expectComplaint(change func(), words ...string) {
	b.Helper()
	from := len(b.agent.Output())
	change()
	b.within(10*time.Second, func() error {
		printed := b.agent.Output()[from:]
		for _, word := range words {
			if !strings.Contains(printed, word) {
				return fmt.Errorf("no %q in %q", word, printed)
			}
		}
		return nil
	})
}

func TestBadManifestOnReloadKeepsLastTable(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		b.start(split(1, 0))
		c := b.warm()
		for _, bad := range badRoutes {
			b.expectComplaint(func() { b.write("routes.yaml", bad.manifest) }, append(bad.names, "routes.yaml")...)
			b.expectReaches(c, call{}, "v1")
		}
		b.change("routes.yaml", split(0, 1))
		b.expectComplaint(func() { b.write("gateway.yaml", "") }, "gateway.yaml")
		b.expectComplaint(func() { b.must(os.Remove(filepath.Join(b.dir, "gateway.yaml"))) }, "no Gateway")
		b.expectReaches(c, call{}, "v2")
	})
}

func TestHugeManifestsHarmNoTraffic(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	inBothLanes(t, func(b *bed) {
		b.start(split(1, 0))
		before := b.usage()
		b.underLoad(func() {
			b.expectComplaint(func() { b.write("hostile.yaml", bomb) }, "hostile.yaml", "aliases")
			b.expectComplaint(func() { b.write("hostile.yaml", strings.Repeat("[", 100_000)) }, "hostile.yaml", "depth")
			b.expectComplaint(func() { b.must(os.Truncate(filepath.Join(b.dir, "hostile.yaml"), 1<<32)) }, "hostile.yaml", "MiB")
		})
		b.expectGrowthUnder(64<<20, before)
	})
}

func TestOtherNamespacesNeedAGrant(t *testing.T) {
	elsewhere := strings.NewReplacer("metadata: {", "metadata: {namespace: other, ")
	grant := func(from, to string) string {
		return fmt.Sprintf(`---
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata: {namespace: other, name: %s}
spec: {from: [{group: gateway.networking.k8s.io, kind: %s, namespace: default}], to: [{group: "", kind: %s}]}
`, strings.ToLower(to), from, to)
	}
	inBothLanes(t, func(b *bed) {
		certificate := b.newCertificate()
		handshake := func() error {
			conn, err := b.tryDial(b.Gateway.Addr(443))
			if err != nil {
				return err
			}
			defer conn.Close()
			return tls.Client(conn, certificate.Client("app.example.test")).Handshake()
		}
		theirs := elsewhere.Replace(fixture.Service("theirs", "", b.Backend.Addr(rig.PortV2)) + certificate.Secret())
		b.write("other.yaml", theirs+grant("HTTPRoute", "Service")+grant("Gateway", "Secret"))
		b.write("gateway.yaml", fixture.Gateway("", fixture.HTTP, strings.Replace(fixture.HTTPS, "name: certificate", "name: certificate, namespace: other", 1)))
		b.start(httpRoute(fixture.To("theirs, namespace: other")))
		c := b.warm()
		b.expectReaches(c, call{}, "v2")
		b.must(handshake())

		b.change("other.yaml", theirs)
		b.expectStatus(c, call{}, http.StatusInternalServerError)
		if handshake() == nil {
			b.Error("the other namespace's certificate is served without a grant")
		}
		b.expectPinned(0.5)
	})
}

func TestSlowHeadsGet408(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		b.start(split(1, 0))
		const begun = "GET /api/x HTTP/1.1\r\nHost: app\r\nX-Slow: "
		lent := b.warm()
		_, err := io.WriteString(lent, begun)
		b.must(err)
		slow := append(b.crowd(200, begun), lent)
		b.load(4, 100, apiMix)
		for _, conn := range slow {
			if response, err := b.over(conn).readHead(call{}); err != nil || response.StatusCode != http.StatusRequestTimeout {
				b.Fatalf("got %v, %v; want 408", response, err)
			}
			conn.Close()
		}
		b.expectAllClosed()
		b.expectPinned(0.5)
	})
}

func TestHalfWrittenFileDropsNoRoute(t *testing.T) {
	aloneInBothLanes(t, func(b *bed) {
		b.start(split(1, 0))
		b.underLoad(func() {
			routes := split(0, 1)
			for i := range 20 {
				b.write("routes.yaml", routes[:len(routes)*i/20])
				time.Sleep(15 * time.Millisecond)
			}
			b.change("routes.yaml", routes)
		})
		b.expectReaches(b.dial(), call{}, "v2")
	})
}

func TestManifestFormats(t *testing.T) {
	t.Parallel()
	b := newBed(t, false)
	b.start(split(1, 0))
	c, routes := b.dial(), split(0, 1)
	asJSON, err := yaml.YAMLToJSON([]byte(routes))
	b.must(err)
	for name, manifest := range map[string]string{
		"JSON":            string(asJSON),
		"list":            "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: \"\"}\nitems:\n- " + string(asJSON),
		"CRLF":            strings.ReplaceAll(routes, "\n", "\r\n"),
		"BOM":             "\ufeff" + routes,
		"empty documents": "---\n---\n# nothing\n" + routes + "---\n",
		"other kinds":     "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: app}\nspec: {replicas: 2}\n" + routes,
	} {
		b.sub(name, func(b *bed) {
			b.change("routes.yaml", manifest)
			b.expectReaches(c, call{}, "v2")
			b.change("routes.yaml", split(1, 0))
		})
	}
}

// An origin reports any request without an order, so these also prove that no backend was reached.
func TestRefusedRequests(t *testing.T) {
	const line, host = "GET /api/x HTTP/1.1\r\n", "Host: app\r\n"
	refusals := map[string]int{
		"nonsense\r\n\r\n":                          http.StatusBadRequest,
		"GET /api/a b HTTP/1.1\r\n" + host + "\r\n": http.StatusBadRequest,
		line + "\r\n":                               http.StatusBadRequest,
		line + host + "X-\x00: 1\r\n\r\n":           http.StatusBadRequest,
		line + host + "X: a\x00b\r\n\r\n":           http.StatusBadRequest,
		line + host + "No colon\r\n\r\n":            http.StatusBadRequest,
		line + host + "Connection: Host\r\n\r\n":    http.StatusBadRequest,

		"GET /api/..%2Fsecret HTTP/1.1\r\n" + host + "\r\n":   http.StatusBadRequest,
		"GET /api/..;/secret HTTP/1.1\r\n" + host + "\r\n":    http.StatusBadRequest,
		"GET /api/..\\secret HTTP/1.1\r\n" + host + "\r\n":    http.StatusBadRequest,
		"GET /api/../secret HTTP/1.1\r\n" + host + "\r\n":     http.StatusNotFound,
		"GET /api/%2e%2E/secret HTTP/1.1\r\n" + host + "\r\n": http.StatusNotFound,

		"GET /api/" + strings.Repeat("a", 1<<20) + " HTTP/1.1\r\n" + host + "\r\n": http.StatusRequestURITooLong,
		line + host + "Cookie: " + strings.Repeat("a", 1<<20) + "\r\n\r\n":         http.StatusRequestHeaderFieldsTooLarge,
	}
	inBothLanes(t, func(b *bed) {
		b.start(b.example("canary/weighted.yaml"))
		for request, status := range refusals {
			c := b.warm()
			go func() { _, _ = io.WriteString(c, request) }() // The gateway need not read it all.
			if response, err := c.readHead(call{}); err != nil || response.StatusCode != status {
				b.Errorf("%.60q got %v, %v; want %d", request, response, err, status)
			}
			c.Close()
		}
		b.repeat(b.warm(), 3, call{Header: "Cookie: jar=" + strings.Repeat("c", 64<<10) + "\r\n"})
		b.expectPinned(0.4)
	})
}
