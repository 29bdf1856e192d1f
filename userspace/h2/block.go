package h2

// The framer can decode header blocks too, but makes a kilobyte of garbage for each.

import (
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/http1"
)

// maxBlock is twice the limit, so that a head somewhat over it gets 431 and does not end the connection.
const maxBlock = 2 * http1.MaxHead

const errCompression = http2.ConnectionError(http2.ErrCodeCompression)

// The pseudo-header fields.
const (
	pseudoMethod = iota
	pseudoScheme
	pseudoAuthority
	pseudoPath
	pseudoProtocol
	pseudoStatus
)

var pseudoNames = [...]string{":method", ":scheme", ":authority", ":path", ":protocol", ":status"}

// headerBlock is a HEADERS frame and its continuations, decoded.
type headerBlock struct {
	http2.FrameHeader
	dependsOn uint32

	// pseudos has a bit for each of pseudo that was sent.
	pseudo  [len(pseudoNames)]string
	pseudos uint8
	fields  []route.Field

	size      uint32
	malformed bool
}

var headerBlocks = sync.Pool{New: func() any { return new(headerBlock) }}

func (b *headerBlock) endsStream() bool { return b.Flags.Has(http2.FlagHeadersEndStream) }

func (b *headerBlock) truncated() bool { return b.size > maxBlock }

// recycle leaves the strings valid.
func (b *headerBlock) recycle() {
	if cap(b.fields) <= http1.OrdinaryFields {
		clear(b.fields)
		*b = headerBlock{fields: b.fields[:0]}
		headerBlocks.Put(b)
	}
}

func (b *headerBlock) add(f hpack.HeaderField) {
	at := -1
	if f.IsPseudo() {
		at = slices.Index(pseudoNames[:], f.Name)
		b.malformed = at < 0 || b.pseudos&(1<<at) != 0 || len(b.fields) > 0
	} else {
		b.malformed = !httpguts.ValidHeaderFieldName(f.Name) || strings.ToLower(f.Name) != f.Name
	}
	b.malformed = b.malformed || !httpguts.ValidHeaderFieldValue(f.Value)
	b.size += f.Size()
	switch {
	case b.truncated():
	case at < 0:
		b.fields = append(b.fields, route.Field{Name: f.Name, Value: f.Value})
	default:
		b.pseudo[at], b.pseudos = f.Value, b.pseudos|1<<at
		b.malformed = b.malformed || b.pseudos > 1<<pseudoStatus // It is a request's and a response's.
	}
}

// blockReader holds a peer's HPACK table.
type blockReader struct {
	decoder *hpack.Decoder
	current *headerBlock
}

func (r *blockReader) reset() {
	r.decoder = hpack.NewDecoder(tableSize, func(f hpack.HeaderField) {
		if r.current.add(f); r.current.malformed || r.current.truncated() {
			// The rest only keeps the table in step.
			r.decoder.SetEmitEnabled(false)
		}
	})
	r.decoder.SetMaxStringLength(maxBlock)
}

// readFrame is the framer's, but returns a *headerBlock in place of HEADERS and CONTINUATION frames.
func (r *blockReader) readFrame(from *http2.Framer) (http2.Frame, error) {
	frame, err := from.ReadFrame()
	first, ok := frame.(*http2.HeadersFrame)
	if !ok || err != nil {
		return frame, err
	}
	b := headerBlocks.Get().(*headerBlock)
	b.FrameHeader, b.dependsOn = first.FrameHeader, first.Priority.StreamDep
	r.current = b
	err = r.decode(from, first.HeaderBlockFragment(), first.HeadersEnded())
	if r.current = nil; err == nil && b.malformed {
		err = http2.StreamError{StreamID: b.StreamID, Code: http2.ErrCodeProtocol}
	}
	return b, err
}

func (r *blockReader) decode(from *http2.Framer, fragment []byte, last bool) error {
	for r.decoder.SetEmitEnabled(true); ; {
		if _, err := r.decoder.Write(fragment); err != nil || last && r.decoder.Close() != nil {
			return errCompression
		}
		switch {
		case last:
			return nil
		case !r.decoder.EmitEnabled():
			return errProtocol
		}
		frame, err := from.ReadFrame()
		if err != nil {
			return err
		}
		next := frame.(*http2.ContinuationFrame) // The framer allows no other here.
		fragment, last = next.HeaderBlockFragment(), next.HeadersEnded()
	}
}
