package h2

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// randomBlocks writes a connection's header blocks, of which some are malformed, too large or damaged.
func randomBlocks(random *rand.Rand) []byte {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var wire, block bytes.Buffer
	framer, encoder := http2.NewFramer(&wire, nil), hpack.NewEncoder(&block)
	for id := uint32(1); id < 16; id += 2 {
		var fields []hpack.HeaderField
		for _, at := range random.Perm(len(pseudoNames))[:random.IntN(4)] {
			fields = append(fields, hpack.HeaderField{Name: pseudoNames[at], Value: pick("", "GET", "/a", "200")})
		}
		for range random.IntN(5) {
			fields = append(fields, hpack.HeaderField{Name: pick("a", "cookie", "x-b_c"), Value: pick("", " v\t", "é", strings.Repeat("v", 3000))})
		}
		switch at := random.IntN(len(fields) + 1); random.IntN(10) {
		case 0:
			fields = slices.Insert(fields, at, hpack.HeaderField{Name: pick("", ":", ":other", ":path", ":Path", "A", "a b", "a:", "é")})
		case 1:
			fields = slices.Insert(fields, at, hpack.HeaderField{Name: pick("a", ":path"), Value: pick("a\r\nb: c", "\n", "\x00", "\x7f")})
		case 2:
			fields = append(fields, slices.Repeat([]hpack.HeaderField{{Name: "a", Value: strings.Repeat("v", 3000)}}, 80+random.IntN(10))...)
		}
		block.Reset()
		for _, f := range fields {
			_ = encoder.WriteField(f)
		}
		text := block.Bytes()
		if len(text) > 0 && random.IntN(30) == 0 {
			text[random.IntN(len(text))] = byte(random.Uint32())
		}
		cut, split := len(text), random.IntN(4) == 0
		if split {
			cut = random.IntN(cut + 1)
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: text[:cut], EndHeaders: !split, EndStream: id%4 == 1})
		if split {
			_ = framer.WriteContinuation(id, true, text[cut:])
		}
	}
	return wire.Bytes()
}

// outcome describes a read in the same words, whoever decoded it.
func outcome(frame http2.Frame, err error) (kind, detail string) {
	if broken, ok := errors.AsType[http2.StreamError](err); ok {
		return "malformed", fmt.Sprint(broken.StreamID, broken.Code)
	}
	if err != nil {
		return "ended", ""
	}
	var lines []string
	truncated := false
	switch f := frame.(type) {
	case *headerBlock:
		for at, name := range pseudoNames {
			if f.pseudos&(1<<at) != 0 {
				lines = append(lines, name+"="+f.pseudo[at])
			}
		}
		slices.Sort(lines)
		for _, field := range f.fields {
			lines = append(lines, field.Name+"="+field.Value)
		}
		truncated = f.truncated()
		defer f.recycle()
	case *http2.MetaHeadersFrame:
		for _, field := range f.Fields {
			lines = append(lines, field.Name+"="+field.Value)
		}
		slices.Sort(lines[:len(f.PseudoFields())])
		truncated = f.Truncated
	}
	return map[bool]string{false: "whole", true: "truncated"}[truncated], fmt.Sprint(frame.Header(), lines)
}

func TestBlocksAreReadAsTheFramerWouldReadThem(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for trial := range 1000 {
		wire := randomBlocks(random)
		reference, framer := http2.NewFramer(nil, bytes.NewReader(wire)), http2.NewFramer(nil, bytes.NewReader(wire))
		reference.ReadMetaHeaders, reference.MaxHeaderListSize = hpack.NewDecoder(tableSize, nil), maxBlock
		var blocks blockReader
		for blocks.reset(); ; {
			wantKind, want := outcome(reference.ReadFrame())
			kind, got := outcome(blocks.readFrame(framer))
			// A CONTINUATION after a wrong pseudo-header field ends the connection. The framer ends only the stream.
			if kind == "ended" && wantKind == "malformed" {
				break
			}
			if seen[kind]++; kind != wantKind || got != want {
				t.Fatalf("trial %d: got %s %.300q, want %s %.300q", trial, kind, got, wantKind, want)
			}
			if kind == "ended" {
				break
			}
		}
	}
	if min(seen["whole"], seen["truncated"], seen["malformed"]) < 50 {
		t.Errorf("the blocks were not varied: %v", seen)
	}
}
