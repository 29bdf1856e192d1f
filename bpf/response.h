// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Finds where a response ends, without changing it.
#pragma once

#include "request.h"

// Most heads are short, and the body behind them need not be copied.
#define HEAD_GUESS 512
// The bytes of chunk framing that one packet may hold.
#define FRAMING_MAX 4096

// Parses the first len bytes of the payload. Returns the status or an enum scan.
GLOBAL scan_response(struct __sk_buff *skb, struct packet *p, struct head *h, __u32 len)
{
	if (!p || !h || !load_text(skb, &h->text, 0, p->payload_at, len))
		return SCAN_BAD;
	struct text *t = &h->text;
	int line_end = find_line_end(t, 0), status = (t->bytes[9] - '0') * 100 + (t->bytes[10] - '0') * 10 + t->bytes[11] - '0';
	bool digits = !(failing(in_range(WORD(t->bytes + 9), '0', '9')) & first_bytes(3));

	if (line_end < 0)
		return line_end;
	if (line_end < 13 || !STARTS(t->bytes, "HTTP/1.1 ", 0) || t->bytes[12] != ' ' || !digits || status < 200 || status > 599)
		return SCAN_BAD;
	return scan_fields(h, line_end + 2) ?: status;
}

// Reads the head at the start of the payload into a framing. Returns the status, or 0 if Go must judge.
GLOBAL parse_response(struct __sk_buff *skb, struct packet *p, bool is_head, struct framing *out)
{
	struct message *m = LOOKUP(messages, 0);

	if (!p || !m || !out)
		return 0;
	struct head *h = &m->head;
	int status = scan_response(skb, p, h, MIN(p->len, HEAD_GUESS));

	if (status == SCAN_SHORT && p->len > HEAD_GUESS)
		status = scan_response(skb, p, h, MIN(p->len, TEXT_MAX - 1));
	if (status < 0 || h->kinds & KIND(FIELD_FOR_GO))
		return 0;

	bool chunked = h->kinds & KIND(FIELD_CHUNKED), sized = h->kinds & KIND(FIELD_LENGTH);
	*out = (struct framing){ .limit = p->seq + h->end, .phase = CHUNK_NONE };
	if (is_head || status == 204 || status == 304)
		return chunked || (status == 204 && h->length) ? 0 : status;
	if (chunked == sized)
		return 0;
	out->limit += h->length;
	out->phase = chunked ? CHUNK_SIZE : CHUNK_NONE;
	return status;
}

// Takes one byte of framing. Extensions and trailers are left to Go.
INLINE bool step_chunks(struct framing *f, __u8 c)
{
	__u8 digit = c - '0', letter = (c | 0x20) - 'a';

	f->limit++;
	switch (f->phase) {
	case CHUNK_SIZE:
		if (c == '\r' && f->digits) {
			f->phase = CHUNK_SIZE_LF;
			return true;
		}
		if ((digit > 9 && letter > 5) || f->digits++ == 8 || f->size >> 26)
			return false;
		f->size = f->size << 4 | (digit > 9 ? letter + 10 : digit);
		return true;
	case CHUNK_SIZE_LF:
		f->phase = f->size ? CHUNK_DATA_CR : CHUNK_LAST_CR;
		f->limit += f->size;
		f->size = f->digits = 0;
		return c == '\n';
	case CHUNK_DATA_CR:
	case CHUNK_LAST_CR:
		f->phase++;
		return c == '\r';
	case CHUNK_DATA_LF:
		f->phase = CHUNK_SIZE;
		return c == '\n';
	case CHUNK_LAST_LF:
		f->phase = CHUNK_NONE;
		return c == '\n';
	default:
		return false;
	}
}

struct chunk_walk {
	struct __sk_buff *skb;
	struct packet *packet;
	struct framing *framing;
	long done;
};

static long walk_chunks(__u32 i, struct chunk_walk *w)
{
	struct packet *p = w->packet;
	__u32 offset = w->framing->limit - p->seq;
	__u8 c;

	if (offset >= p->len) {
		w->done = true;
		return 1;
	}
	return bpf_skb_load_bytes(w->skb, p->payload_at + offset, &c, 1) || !step_chunks(w->framing, c);
}

GLOBAL follow_chunks(struct __sk_buff *skb, struct packet *p, struct framing *framing)
{
	struct chunk_walk w = { skb, p, framing };

	if (p && framing)
		bpf_loop(FRAMING_MAX, walk_chunks, &w, 0);
	return w.done;
}

// Advances a framing over the packet. Returns whether all of the payload belongs to the response; if
// not, the framing is spoiled.
INLINE bool follow(struct __sk_buff *skb, struct packet *p, struct framing *framing)
{
	return !after(p->seq, framing->limit) && (!after(p->seq + p->len, framing->limit) || follow_chunks(skb, p, framing));
}
