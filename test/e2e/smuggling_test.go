package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sync/errgroup"

	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

// hidden is a request that no rule matches, so a backend sees it only if it was smuggled.
const hidden = "GET /secret HTTP/1.1\r\nHost: a\r\n\r\n"

// framings are requests whose end two parsers might put in different places, with the statuses that the
// client may get first. Where the request is well formed, the hidden one is its body.
var framings = func() map[string][]int {
	const head, chunks = "POST /api/x HTTP/1.1\r\nHost: a\r\n", "\r\n0\r\n\r\n" + hidden
	length := fmt.Sprintf("%d\r\n", len(hidden))
	bad, ok := []int{400}, []int{200}
	return map[string][]int{
		head + "Content-Length: " + length + "\r\n" + hidden:                                               ok,
		head + fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(hidden), hidden): ok,

		head + "Content-Length: 38\r\nTransfer-Encoding: chunked\r\n" + chunks:             bad,
		head + "Transfer-Encoding: chunked\r\nContent-Length: 38\r\n" + chunks:             bad,
		head + "Content-Length: 0\r\nContent-Length: " + length + "\r\n" + hidden:          bad,
		head + "Content-Length: 0, " + length + "\r\n" + hidden:                            bad,
		head + "Content-Length: +" + length + "\r\n" + hidden:                              bad,
		head + "Content-Length: 18446744073709551616\r\n\r\n" + hidden:                     bad,
		head + "Content-Length : " + length + "\r\n" + hidden:                              bad,
		head + "Connection: Content-Length\r\nContent-Length: " + length + "\r\n" + hidden: bad,
		head + "Content-Length: 38\r\nTransfer-Encoding:\r\n chunked\r\n" + chunks:         bad,
		head + "Content-Length: 38\r\nX: a\nTransfer-Encoding: chunked\r\n" + chunks:       bad,
		head + "Content-Length: 38\r\nX: a\rTransfer-Encoding: chunked\r\n" + chunks:       bad,
		head + "Host: b\r\n\r\n" + hidden:                                                  bad,
		head + "Transfer-Encoding: chunked, identity\r\n" + chunks:                         {400, 501},
		head + "Transfer-Encoding: \vchunked\r\n" + chunks:                                 {400, 501},
		"POST /api/x HTTP/1.0\r\nHost: a\r\nTransfer-Encoding: chunked\r\n" + chunks:       bad,

		// A backend may answer the head before the gateway has seen the fault in the body.
		head + "Transfer-Encoding: chunked\r\n\r\n2;\nxx\r\n0\r\n" + chunks:       {400, 200},
		head + "Transfer-Encoding: chunked\r\n\r\n10000000000000000\r\n" + chunks: {400, 200},
	}
}()

func TestSmuggling(t *testing.T) { testSmuggling(t, 23) }

func TestLongSmugglingSplitAtEveryByte(t *testing.T) {
	needLong(t)
	testSmuggling(t, 1)
}

func testSmuggling(t *testing.T, stride int) {
	t.Parallel()
	for server := range realServers {
		t.Run(server, func(t *testing.T) {
			inBothLanes(t, func(b *bed) {
				seen := b.startBefore(server)
				var group errgroup.Group
				group.SetLimit(8)
				for request, statuses := range framings {
					for cut := len(request); cut > 0; cut -= stride {
						group.Go(func() error {
							if err := b.sendSplit(request[:cut], request[cut:], statuses); err != nil {
								return fmt.Errorf("%q then %q: %w", request[:cut], request[cut:], err)
							}
							return nil
						})
					}
				}
				b.must(group.Wait())
				b.sendOverHTTP2()
				b.expectPinned(0.3)
				if requests := seen(); strings.Contains(requests, "secret") || !strings.Contains(requests, "POST /api/x") {
					b.Errorf("the server saw %d hidden requests and %d POSTs", strings.Count(requests, "secret"), strings.Count(requests, "POST"))
				}
			})
		})
	}
}

func (b *bed) sendSplit(first, second string, statuses []int) error {
	conn, err := b.tryDial(b.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	reader := bufio.NewReader(conn)
	for range warmUp / 2 {
		fmt.Fprint(conn, plainRequest)
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return err
		}
		if body, err := io.ReadAll(response.Body); string(body) != "GET /api/x\n" {
			return fmt.Errorf("a plain request got %s %q: %w", response.Status, body, err)
		}
	}
	fmt.Fprint(conn, first)
	time.Sleep(2 * time.Millisecond)
	fmt.Fprint(conn, second)
	response, err := http.ReadResponse(reader, nil)
	if err != nil {
		return err
	}
	if !slices.Contains(statuses, response.StatusCode) || response.StatusCode != http.StatusOK && !response.Close {
		return fmt.Errorf("got %s, closing: %v", response.Status, response.Close)
	}
	return nil
}

// unasked is a response that no request asked for.
const unasked = "HTTP/1.1 418 Unasked\r\nContent-Length: 0\r\n\r\n"

// ambiguousResponses would leave the unasked one to the next request, in one reading or another.
var ambiguousResponses = func() []string {
	const head = "HTTP/1.1 200 OK\r\n"
	length := fmt.Sprintf("%d\r\n", len(unasked))
	return []string{
		head + "Content-Length: 0\r\nContent-Length: " + length + "\r\n",
		head + "Content-Length: 0, " + length + "\r\n",
		head + "Content-Length : " + length + "\r\n",
		head + "Content-Length: +" + length + "\r\n",
		head + "Content-Length: 50\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		head + "Content-Length: 50\r\nTransfer-Encoding:\r\n chunked\r\n\r\n0\r\n\r\n",
		head + "Content-Length: 50\r\nX: a\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	}
}()

func TestResponseSmugglingSplitAtEveryByte(t *testing.T) {
	inBothLanes(t, func(b *bed) {
		b.serveTCP(realPort, func(conn net.Conn) {
			for reader := bufio.NewReader(conn); ; {
				request, err := http.ReadRequest(reader)
				if err != nil {
					return
				}
				var which, cut int
				if _, err := fmt.Sscanf(request.URL.Path, "/%d/%d", &which, &cut); err != nil {
					fmt.Fprint(conn, plainResponse)
					continue
				}
				fmt.Fprint(conn, ambiguousResponses[which][:cut])
				time.Sleep(2 * time.Millisecond)
				fmt.Fprint(conn, ambiguousResponses[which][cut:]+unasked)
			}
		})
		b.write("backends.yaml", fixture.Service("scripted", "", b.Backend.Addr(realPort)))
		b.start(httpRoute(fixture.To("scripted")))
		for which, response := range ambiguousResponses {
			c := b.dial()
			for cut := range len(response) + 1 {
				for range warmUp / 2 {
					b.expectStatus(c, call{}, http.StatusOK)
				}
				b.expectStatus(c, call{Target: fmt.Sprintf("/%d/%d", which, cut)}, http.StatusBadGateway)
			}
		}
		b.expectPinned(0.3)
	})
}

// sendOverHTTP2 sends fields that would split or reframe the request if they were copied into HTTP/1.1.
func (b *bed) sendOverHTTP2() {
	for _, forged := range [][2]string{
		{"x", "harmless"},
		{"content-length", "0"},
		{"transfer-encoding", "chunked"},
		{"x", "a\r\n\r\n" + hidden},
		{"x: a\r\ncontent-length", "0"},
		{":path", "/api/x HTTP/1.1\r\nHost: a\r\n\r\nGET /secret"},
		{":method", "GET /secret HTTP/1.1\r\nX: "},
		{":method", "GET /secret?"},
		{":authority", "a\r\n\r\n" + hidden},
	} {
		fields := map[string]string{":method": "POST", ":scheme": "http", ":authority": "a", ":path": "/api/h2"}
		fields[forged[0]] = forged[1]
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			b.must(encoder.WriteField(hpack.HeaderField{Name: name, Value: fields[name]}))
		}
		var frames bytes.Buffer
		frames.WriteString(http2.ClientPreface)
		c := b.dial()
		framer := http2.NewFramer(&frames, c)
		framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
		b.must(errors.Join(
			framer.WriteSettings(),
			framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true}),
			framer.WriteData(1, true, []byte(hidden)),
		))
		_, err := frames.WriteTo(c)
		b.must(err)
		if status := awaitStatus(framer); forged[1] == "harmless" && status != "200" {
			b.Errorf("a harmless HTTP/2 request got %q", status)
		}
		c.Close()
	}
}

// awaitStatus returns the status of the first response, or "" if the stream or the connection is refused.
func awaitStatus(framer *http2.Framer) string {
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return ""
		}
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			return frame.PseudoValue("status")
		case *http2.RSTStreamFrame, *http2.GoAwayFrame:
			return ""
		}
	}
}
