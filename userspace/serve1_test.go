package userspace

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shunt-gateway/shunt/route"
)

const forwarding = "X-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Proto: http\r\n"

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

func TestForwardedHead(t *testing.T) {
	const start = "GET /a HTTP/1.1\r\nHost: h\r\n"
	for name, c := range map[string]struct {
		sent, want string
		trusted    bool
	}{
		"lines are kept as they are": {
			sent: "GET //a/%7e?x=%zz HTTP/1.1\r\nx-odd:\t v \r\nhOsT:h\r\nConnection: Keep-Alive\r\nx-odd:\r\n",
			want: "GET //a/%7e?x=%zz HTTP/1.1\r\nx-odd:\t v \r\nhOsT:h\r\nConnection: Keep-Alive\r\nx-odd:\r\n" + forwarding,
		},
		"hop-by-hop fields go": {
			sent: start + "Connection: keep-alive, X-Hop\r\nx-hop: 1\r\nKeep-Alive: 5\r\nTE: trailers\r\nProxy-Authorization: x\r\nA: b\r\n",
			want: start + "A: b\r\n" + forwarding,
		},
		"Connection cannot remove the gateway's fields": {sent: start + "Connection: X-Forwarded-For\r\n", want: start + forwarding},
		"forged forwarding fields go": {
			sent: start + "X-Forwarded-For: 1.1.1.1\r\nX_Forwarded_Host: e\r\nForwarded: for=e\r\nx-real_ip: e\r\n",
			want: start + forwarding,
		},
		"a trusted peer is appended": {
			sent: start + "X-Forwarded-For: 1.1.1.1\r\nX-Forwarded-Proto: https\r\nx-forwarded-for: 2.2.2.2\r\nX-Real-IP: r\r\n", trusted: true,
			want: start + "X-Forwarded-Proto: https\r\nX-Real-IP: r\r\nX-Forwarded-For: 1.1.1.1, 2.2.2.2, 127.0.0.1\r\n",
		},
		"a trusted peer that says nothing": {sent: start, want: start + forwarding, trusted: true},
		"no upgrade to HTTP/2": {
			sent: start + "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n", want: start + forwarding,
		},
		"dot segments are resolved":         {sent: "GET /b/%2e%2e/a?q=.. HTTP/1.1\r\nHost: h\r\n", want: "GET /a?q=.. HTTP/1.1\r\nHost: h\r\n" + forwarding},
		"an absolute target names the host": {sent: "GET http://h/a HTTP/1.1\r\nHost: other\r\n", want: start + forwarding},
		"equal lengths become one": {
			sent: start + "Content-Length: 0\r\nContent-Length: 0\r\n", want: start + "Content-Length: 0\r\n" + forwarding,
		},
		"a line end before the request": {sent: "\r\n" + start, want: start + forwarding},
	} {
		t.Run(name, func(t *testing.T) {
			service, heads := recorder(t, okResponse)
			var options Options
			if c.trusted {
				options.TrustedProxies = loopback
			}
			newGateway(t, options).route(to("/", service)).dial().send(c.sent + "\r\n").expect(okResponse)
			equal(t, "head", receive(t, heads), c.want+"\r\n")
		})
	}
}

func TestForwardedResponse(t *testing.T) {
	const chunked = "HTTP/1.1 200 Fine\r\nConnection: keep-alive\r\nKeep-Alive: timeout=5\r\ntransfer-encoding:chunked\r\n\r\n" +
		"002;a=b\r\nhi\r\nA\r\n0123456789\r\n0\r\nSum:  1\r\n\r\n"
	for name, c := range map[string]struct{ method, sent, want string }{
		"chunks are kept as they are": {sent: chunked, want: chunked},
		"HEAD":                        {method: "HEAD", sent: "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"},
		"not modified":                {sent: "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"},
		"no reason":                   {sent: "HTTP/1.1 204\r\n\r\n"},
		"interim":                     {sent: "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + okResponse},
		"hop-by-hop fields go": {
			sent: "HTTP/1.1 200 OK\r\nConnection: close, a\r\nA: 1\r\nKeep-Alive: 1\r\nContent-Length: 2\r\n\r\nok", want: okResponse,
		},
		"HTTP/1.0": {sent: "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", want: okResponse},
		"until close": {
			sent: "HTTP/1.1 200 OK\r\n\r\nok", want: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			client := serve(t, to("/", scripted(t, func(p *peer) { p.head(); p.send(c.sent) }))).dial()
			for range 2 {
				client.send(request(cmp.Or(c.method, "GET"), "/")).expect(cmp.Or(c.want, c.sent))
			}
		})
	}
}

func TestMalformedRequestsReachNoBackend(t *testing.T) {
	const start = "POST / HTTP/1.1\r\nHost: h\r\n"
	const chunked = start + "Transfer-Encoding: chunked\r\n\r\n"
	var connections atomic.Int32
	g := serve(t, to("/", scripted(t, func(*peer) { connections.Add(1) })))
	for text, want := range map[string]int{
		start + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": 400,
		start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab":                 400,
		start + "Content-Length: +1\r\n\r\na":                                      400,
		start + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n":                400,
		start + "Host: h\r\n\r\n":                                                  400,
		start + "A: b\r\n c\r\n\r\n":                                               400,
		start + "A: b\nC: d\r\n\r\n":                                               400,
		start + "A : b\r\n\r\n":                                                    400,
		start + "Connection: content-length\r\n\r\n":                               400,
		chunked + "1\na\r\n0\r\n\r\n":                                              400,
		chunked + "1\r\nab\r\n0\r\n\r\n":                                           400,
		"\x16\x03\x01\x02\x00":                                                     400,
		request("GET", "/a/..%2fb", "Connection: close"):                           400,
		request("CONNECT", "h:443"):                                                405,
		request("GET", "/"+strings.Repeat("a", 40<<10)):                            414,
		start + "Cookie: " + strings.Repeat("a", 200<<10):                          431,
		start + strings.Repeat("A: b\r\n", 1001) + "\r\n":                          431,
		"GET / HTTP/3.0\r\nHost: h\r\n\r\n":                                        505,
	} {
		client := g.dial().send(text)
		equal(t, fmt.Sprintf("status for %.80q", text), client.answer().StatusCode, want)
		equal(t, "what follows", client.rest(), "")
	}
	equal(t, "backend connections", connections.Load(), 0)
}

func TestMalformedResponsesGet502(t *testing.T) {
	for _, text := range []string{
		"",
		"SSH-2.0-x\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
		"HTTP/1.1 200 OK\nContent-Length: 0\n\n",
		"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: unasked\r\n\r\n",
		strings.Repeat("HTTP/1.1 200 OK\r\n", 10000),
	} {
		g := serve(t, to("/", scripted(t, func(p *peer) { p.head(); p.send(text) })))
		equal(t, fmt.Sprintf("status for %.80q", text), g.dial().get("/").StatusCode, 502)
	}
}

func TestSurplusResponseReachesNoClient(t *testing.T) {
	late := make(chan struct{}, 3)
	g := serve(t, to("/", scripted(t, func(p *peer) {
		p.head()
		p.send(okResponse)
		time.Sleep(5 * time.Millisecond)
		p.send("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nevil")
		late <- struct{}{}
		p.head()
	})))
	for range 3 {
		equal(t, "body", g.dial().get("/").body, "ok")
		receive(t, late)
	}
}

func TestTruncatedResponseStaysTruncated(t *testing.T) {
	for _, text := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok",
		"HTTP/1.1 200 OK\r\nContent-Length: 900000\r\n\r\nok",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n",
	} {
		g := serve(t, to("/", scripted(t, func(p *peer) { p.head(); p.send(text) })))
		equal(t, "bytes", g.dial().send(request("GET", "/")).rest(), text)
		response, err := httpClient(t, route.HTTP2).Get(g.url("/"))
		if err == nil {
			_, err = io.ReadAll(response.Body)
		}
		equal(t, "HTTP/2 reports an error", err != nil, true)
	}
}

func echoPathAndBody(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = fmt.Fprint(w, r.URL.Path, string(body))
}

func TestPipelinedRequestsSplitAnywhere(t *testing.T) {
	g := serve(t, to("/", backend(t, echoPathAndBody)))
	text := post("one") + request("PUT", "/2", "Transfer-Encoding: chunked") + "3\r\ntwo\r\n0\r\nA: b\r\n\r\n" + request("GET", "/3")
	for at := range len(text) {
		client := g.dial().send(text[:at])
		time.Sleep(time.Millisecond)
		client.send(text[at:]).closeWrite()
		for _, want := range []string{"/one", "/2two", "/3"} {
			equal(t, fmt.Sprint("body when split at ", at), client.answer().body, want)
		}
		equal(t, "what follows", client.rest(), "")
	}
}

func TestChunkedRequestKeepsItsFramingButNoForgedTrailer(t *testing.T) {
	const chunks = "02;x=y\r\nhi\r\n0\r\n"
	bodies := make(chan string, 1)
	g := serve(t, to("/", scripted(t, func(p *peer) {
		p.head()
		bodies <- p.head()
		p.send(okResponse)
	})))
	g.dial().send(request("POST", "/", "Transfer-Encoding: chunked") + chunks + "X-Forwarded-For: e\r\nsum:1\r\nHost: e\r\n\r\n").expect(okResponse)
	equal(t, "body", receive(t, bodies), chunks+"sum:1\r\n\r\n")
}

func TestHTTP10(t *testing.T) {
	g := serve(t, to("/sized", named(t, "ok")), to("/", scripted(t, func(p *peer) {
		p.head()
		p.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n")
	})))
	client := g.dial()
	for range 2 {
		got := client.send("GET /sized HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").answer()
		equal(t, "Connection", got.Header.Get("Connection"), "keep-alive")
	}
	equal(t, "response", client.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").rest(), "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok")
	equal(t, "ends with the body", strings.HasSuffix(g.dial().send("GET /sized HTTP/1.0\r\n\r\n").rest(), "ok"), true)
}

func TestExpectContinue(t *testing.T) {
	g := serve(t, to("/", backend(t, echoPathAndBody)), to("/denied", backend(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	})))
	client := g.dial().send(request("POST", "/", "Expect: 100-continue", "Content-Length: 2"))
	client.expect("HTTP/1.1 100 Continue\r\n\r\n")
	equal(t, "body", client.send("hi").answer().body, "/hi")
	denied := client.send(request("POST", "/denied", "Expect: 100-continue", "Content-Length: 2")).answer()
	equal(t, "status", denied.StatusCode, 403)
	equal(t, "closes", denied.Close, true)
}

func TestEarlyResponseDuringUpload(t *testing.T) {
	const size = 8 << 20
	head := request("POST", "/", fmt.Sprint("Content-Length: ", size))
	t.Run("a refusal ends it", func(t *testing.T) {
		client := serve(t, to("/", scripted(t, func(p *peer) {
			p.head()
			p.send("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
			time.Sleep(time.Second)
		}))).dial()
		go client.send(head + string(noise(size)))
		got := client.answer()
		equal(t, "status", got.StatusCode, 413)
		equal(t, "closes", got.Close, true)
	})
	t.Run("an acceptance lets it finish", func(t *testing.T) {
		client := serve(t, to("/", scripted(t, func(p *peer) {
			for p.head() != "" {
				p.send(okResponse).take(size)
			}
		}))).dial()
		for range 2 {
			client.send(head).expect(okResponse)
			client.send(string(noise(size)))
		}
	})
}

func TestSlowReadersHoldBackTheBackend(t *testing.T) {
	const readers, memory = 12, 8 << 20
	blocked := make(chan bool, readers)
	g := newGateway(t, Options{Limits: Limits{Memory: memory}}).route(to("/", scripted(t, func(p *peer) {
		p.head()
		p.send("HTTP/1.1 200 OK\r\n\r\n")
		piece := noise(1 << 20)
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			p.SetDeadline(time.Now().Add(300 * time.Millisecond))
			_, err = p.Write(piece)
		}
		blocked <- err != nil
	})))
	for range readers {
		g.dial().send(request("GET", "/"))
	}
	for range readers {
		equal(t, "the backend's writes blocked", receive(t, blocked), true)
	}
	// Together they may take an eighth of the cap for wide reads.
	equal(t, "memory stays small", g.budget.Used() < memory/8+readers*80<<10, true)
}

func TestClientsShareOneBackendConnection(t *testing.T) {
	g := serve(t, to("/", backend(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) })))
	first := g.dial().get("/", "Connection: close")
	equal(t, "closes", first.Close, true)
	for i := range uint64(5) {
		g.awaitCount(200, i+1)
		equal(t, "backend's peer", g.dial().get("/").body, first.body)
	}
}

func TestBytesAreCountedAsTheClientSeesThem(t *testing.T) {
	const size = 1 << 20
	response := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", size, noise(size))
	g := serve(t, to("/", scripted(t, func(p *peer) {
		p.head()
		p.take(size)
		p.send(response)
	})))
	sent := post(string(noise(size)))
	g.dial().send(sent).expect(response)
	g.awaitCount(200, 1)
	total, _ := g.counted()
	equal(t, "received", total.Received, uint64(len(sent)))
	equal(t, "sent", total.Sent, uint64(len(response)))
}
