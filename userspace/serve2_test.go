package userspace

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/h2"
)

// framer is an HTTP/2 client that sends whatever it is told to. A failed write shows in what it reads.
type framer struct {
	*http2.Framer
	id     uint32
	encode func(pairs ...string) []byte
}

func (p *peer) frames(settings ...http2.Setting) *framer {
	p.send(http2.ClientPreface)
	f := &framer{Framer: http2.NewFramer(p, p.in), encode: encode}
	f.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = f.WriteSettings(settings...)
	return f
}

var getRoot = []string{":method", "GET", ":scheme", "http", ":authority", "example.com", ":path", "/"}

func encode(pairs ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, f := range fields(pairs...) {
		_ = encoder.WriteField(hpack.HeaderField{Name: f.Name, Value: f.Value, Sensitive: true})
	}
	return block.Bytes()
}

// indexing makes heads use the dynamic table, as a browser's do.
func (f *framer) indexing() *framer {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	f.encode = func(pairs ...string) []byte {
		block.Reset()
		for _, field := range fields(pairs...) {
			_ = encoder.WriteField(hpack.HeaderField{Name: field.Name, Value: field.Value})
		}
		return block.Bytes()
	}
	return f
}

func (f *framer) open(end bool, pairs ...string) *framer {
	f.id += 1 + f.id%2
	pieces := slices.Collect(slices.Chunk(f.encode(pairs...), 16<<10))
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: f.id, BlockFragment: pieces[0], EndStream: end, EndHeaders: len(pieces) == 1})
	for i, piece := range pieces[1:] {
		_ = f.WriteContinuation(f.id, i == len(pieces)-2, piece)
	}
	return f
}

// outcome returns the latest stream's status or reset code, or how the connection ended.
func (f *framer) outcome() string {
	for {
		frame, err := f.ReadFrame()
		if err != nil {
			return err.Error()
		}
		ours := frame.Header().StreamID == f.id
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			if ours {
				return frame.PseudoValue("status")
			}
		case *http2.RSTStreamFrame:
			if ours {
				return frame.ErrCode.String()
			}
		case *http2.GoAwayFrame:
			return "GOAWAY " + frame.ErrCode.String()
		}
	}
}

func with(name, value string) []string {
	pairs := slices.Clone(getRoot)
	if at := slices.Index(pairs, name); at >= 0 {
		pairs[at+1] = value
		return pairs
	}
	return append(pairs, name, value)
}

func TestHTTP2RequestBecomesOneHTTP1Request(t *testing.T) {
	service, heads := recorder(t, okResponse)
	f := serve(t, to("/", service)).dial().frames()
	f.open(true, slices.Concat(getRoot, []string{"cookie", "a=1", "host", "example.com", "te", "trailers", "cookie", "b=2", "x-forwarded-for", "e"})...)
	equal(t, "status", f.outcome(), "200")
	equal(t, "head", receive(t, heads), "GET / HTTP/1.1\r\nhost: example.com\r\ncookie: a=1; b=2\r\n"+forwarding+"\r\n")
}

func TestHTTP2CannotSmuggle(t *testing.T) {
	var connections atomic.Int32
	f := serve(t, to("/", scripted(t, func(*peer) { connections.Add(1) }))).dial().frames()
	for _, c := range []struct{ name, value, want string }{
		{":path", "/ HTTP/1.1\r\nA: b", "PROTOCOL_ERROR"},
		{"a", "b\r\nc: d", "PROTOCOL_ERROR"},
		{"a: b", "c", "PROTOCOL_ERROR"},
		{"Upper", "c", "PROTOCOL_ERROR"},
		{":path", "/a b", "400"},
		{":path", "http://other/", "400"},
		{":path", "", "400"},
		{":method", "GET /admin", "400"},
		{":authority", "a b", "400"},
		{":scheme", "", "400"},
		{"host", "other", "400"},
		{"transfer-encoding", "chunked", "400"},
		{"connection", "upgrade", "400"},
		{"te", "trailers, gzip", "400"},
		{"content-length", "5", "400"},
		{":method", "CONNECT", "405"},
		{":path", "/" + strings.Repeat("a", 40<<10), "414"},
		{"a", strings.Repeat("a", 140<<10), "431"},
	} {
		equal(t, fmt.Sprintf("%s: %.20q", c.name, c.value), f.open(true, with(c.name, c.value)...).outcome(), c.want)
	}
	equal(t, "backend connections", connections.Load(), 0)
}

func TestHTTP2BodyNeverExceedsItsLength(t *testing.T) {
	for _, body := range []string{"a", "abc" + request("GET", "/smuggled")} {
		begun, seen := make(chan struct{}), make(chan string, 1)
		f := serve(t, to("/", scripted(t, func(p *peer) {
			p.head()
			close(begun)
			seen <- p.rest()
		}))).dial().frames().open(false, with("content-length", "3")...)
		receive(t, begun)
		_ = f.WriteData(f.id, true, []byte(body))
		equal(t, "status", f.outcome(), "400")
		equal(t, "the backend's body", receive(t, seen), "")
	}
}

func TestHTTP2FloodsEndOnlyTheirConnection(t *testing.T) {
	g := serve(t, to("/", named(t, "ok")))
	for name, step := range map[string]func(f *framer, first bool){
		"reset": func(f *framer, _ bool) {
			_ = f.open(true, with(":path", "*")...).WriteRSTStream(f.id, http2.ErrCodeCancel)
		},
		"provoked reset": func(f *framer, _ bool) { f.open(true, with("Upper", "")...) },
		"ping":           func(f *framer, _ bool) { _ = f.WritePing(false, [8]byte{}) },
		"settings":       func(f *framer, _ bool) { _ = f.WriteSettings() },
		"priority":       func(f *framer, _ bool) { _ = f.WritePriority(1, http2.PriorityParam{}) },
		"empty data": func(f *framer, first bool) {
			if first {
				f.open(false, getRoot...)
			}
			_ = f.WriteData(1, false, nil)
		},
		"continuation": func(f *framer, first bool) {
			if first {
				_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: encode(getRoot...)})
			}
			for range 3 {
				_ = f.WriteContinuation(1, false, nil)
			}
		},
	} {
		f := g.dial().frames()
		for i := range 20_000 {
			step(f, i == 0)
		}
		f.id = 0
		equal(t, name, f.outcome(), "GOAWAY ENHANCE_YOUR_CALM")
		equal(t, "another client", g.dial().frames().open(true, getRoot...).outcome(), "200")
	}
}

func TestParkedHTTP2ConnectionServesOn(t *testing.T) {
	t.Parallel()
	id := newIdentity("example.com")
	config := id.client("example.com")
	config.NextProtos = []string{"h2"}
	service, heads := recorder(t, okResponse)
	g := newGateway(t, Options{}).listen(id.listen(route.HTTPS, "", service))
	dial := func() *framer { return newPeer(t, tls.Client(g.dial().Conn, config)).frames().indexing() }
	// More fields than the table holds, and more entries than an index of one byte reaches.
	many := slices.Clone(getRoot)
	for i := range 120 {
		many = append(many, fmt.Sprint("x", i), "v")
	}
	last := slices.Concat(getRoot, many[len(many)-200:])
	f, drained := dial(), dial()
	equal(t, "status", f.open(true, many...).outcome()+f.open(true, last...).outcome(), "200200")
	receive(t, heads)
	before := receive(t, heads)
	equal(t, "a refused head", f.open(true, with("Upper", "c")...).outcome(), "PROTOCOL_ERROR")
	equal(t, "status", drained.open(true, getRoot...).outcome(), "200")
	receive(t, heads)

	rpc, _ := grpcBackend(t)
	client := serve(t, to("/", rpc)).dialGRPC()
	equal(t, "code", call(t, client, codes.OK), codes.OK)

	time.Sleep(parkAfter + short)
	equal(t, "status", f.open(true, last...).outcome(), "200")
	equal(t, "the head, from the table", receive(t, heads), before)
	equal(t, "code", call(t, client, codes.OK), codes.OK)
	go func() { _ = g.Shutdown(t.Context()) }() // The test ends before it does.
	equal(t, "a drain", drained.outcome(), "GOAWAY NO_ERROR")
}

func TestHTTP2RequestNeedsANewStream(t *testing.T) {
	f := serve(t, to("/", named(t, "ok"))).dial().frames()
	f.id = 3
	equal(t, "stream 5", f.open(true, getRoot...).outcome(), "200")
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: f.id, BlockFragment: encode("late", "trailer"), EndStream: true, EndHeaders: true})
	equal(t, "after late trailers", f.open(true, getRoot...).outcome(), "200")
	f.id = 1
	equal(t, "stream 3", f.open(true, getRoot...).outcome(), "GOAWAY PROTOCOL_ERROR")
}

func TestHTTP2StreamsAreLimited(t *testing.T) {
	f := serve(t, to("/", scripted(t, func(p *peer) { p.rest() }))).dial().frames()
	for range h2.MaxStreams + 1 {
		f.open(true, getRoot...)
	}
	equal(t, "one too many", f.outcome(), "REFUSED_STREAM")
}

func TestHTTP2ClientThatOpensNoWindowIsDropped(t *testing.T) {
	g := newGateway(t, Options{Limits: Limits{Client: short, Idle: short}}).route(to("/", named(t, "ok")))
	f := g.dial().frames(http2.Setting{ID: http2.SettingInitialWindowSize}).open(true, getRoot...)
	for _, want := range []string{"200", "CANCEL", "GOAWAY NO_ERROR"} {
		equal(t, "next", f.outcome(), want)
	}
}
