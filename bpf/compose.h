// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Writes a request as the backend gets it, byte for byte as Go would: the lines that are kept, then
// X-Forwarded-For, X-Forwarded-Proto and the filters' lines. A request that does not fit leaves
// m->written above REQUEST_MAX.
#pragma once

#include "request.h"

#define BLOCK 64

INLINE void copy_block(void *to, const void *from, const int size)
{
#pragma unroll
	for (int k = 0; k < size; k += 8)
		WORD(to + k) = WORD(from + k);
}

// Appends len bytes, and overwrites up to size.
INLINE void put_block(struct message *m, struct saved *out, const void *from, __u32 len, const int size)
{
	__u64 at = m->written;

	m->written += len;
	OPAQUE(at);
	if (at <= REQUEST_MAX)
		copy_block(out->bytes + at, from, size);
}

#define PUT(m, out, s)                                                                         \
	({                                                                                     \
		const __u64 words_[] = { WORD_OF(s, 0), WORD_OF(s, 8), WORD_OF(s, 16), WORD_OF(s, 24) }; \
		put_block(m, out, words_, sizeof(s) - 1, sizeof(s) - 1);                       \
	})

// Appends a range of the text.
GLOBAL put_text(struct message *m, struct saved *out, __u32 at, __u32 end)
{
	for (int i = 0; m && out && i <= REQUEST_MAX / BLOCK && at < end; i++, at += BLOCK)
		put_block(m, out, text_at(&m->head.text, at), MIN(end - at, BLOCK), BLOCK);
	return 0;
}

// Makes a held start of a request the start of the text.
GLOBAL recall(struct text *t, const struct saved *held, __u32 len)
{
	for (int at = 0; t && held && at < REQUEST_MAX && at < len; at += BLOCK)
		copy_block(t->bytes + at, held->bytes + at, BLOCK);
	return 0;
}

// Saves the start of the text as it was received.
INLINE void hold_text(struct message *m, struct saved *out, __u32 len)
{
	m->written = 0;
	put_text(m, out, 0, len);
}

#define FORWARDING_KINDS (KIND(FIELD_FORWARDED_FOR) | KIND(FIELD_FORWARDED_PROTO) | KIND(FIELD_FORWARDING))

GLOBAL is_removed(struct text *t, const struct field *f, const struct edit *e)
{
	for (int i = 0; f && e && i < MAX_REMOVALS && i < e->removals; i++)
		if (holds(t, f->at, f->name_len, &e->remove[i], true))
			return true;
	return false;
}

// Appends the head without its last line and without the fields that are dropped.
GLOBAL put_kept(struct message *m, struct saved *out, __u32 dropped_kinds, const struct edit *e)
{
	if (!m)
		return 0;
	struct head *h = &m->head;
	volatile __u32 *from = &m->copied;

	*from = 0;
	for (__u32 i = 0; i < MAX_FIELDS && i < h->count; i++) {
		const struct field *f = &h->fields[i];

		if (KIND(f->kind) & dropped_kinds || (e && is_removed(&h->text, f, e))) {
			put_text(m, out, *from, f->at);
			*from = field_end(f);
		}
	}
	return put_text(m, out, *from, h->end - 2);
}

// Appends the addresses that a trusted peer sent. Returns false if Go must decide what they mean.
GLOBAL put_forwarded_for(struct message *m, struct saved *out)
{
	for (__u32 i = 0; m && out && i < MAX_FIELDS && i < m->head.count; i++) {
		const struct field *f = &m->head.fields[i];

		if (f->kind != FIELD_FORWARDED_FOR)
			continue;
		if (!f->value_len)
			return false;
		put_text(m, out, f->value_at, f->value_at + f->value_len);
		PUT(m, out, ", ");
	}
	return true;
}

GLOBAL put_lines(struct message *m, struct saved *out, const struct edit *e)
{
	for (__u32 at = 0; m && out && e && at < sizeof(e->lines) && at < e->len; at += BLOCK) {
		__u64 from = at;

		OPAQUE(from);
		put_block(m, out, e->lines + (from & (sizeof(e->lines) - BLOCK)), MIN(e->len - at, BLOCK), BLOCK);
	}
	return 0;
}

// Returns an enum reason.
INLINE enum reason compose(struct message *m, struct saved *out, const struct flow *f)
{
	struct head *h = &m->head;
	struct edit *e = NULL;
	__u32 id = m->target.id, dropped_kinds = f->trusted ? KIND(FIELD_FORWARDED_FOR) : FORWARDING_KINDS;

	if (m->target.edited && !(e = ENTRY(edits, &id)))
		return REASON_TABLE_CHANGE;
	m->written = 0;
	if (e || h->kinds & dropped_kinds)
		put_kept(m, out, dropped_kinds, e);
	else
		put_text(m, out, 0, h->end - 2);
	PUT(m, out, "X-Forwarded-For: ");
	if (f->trusted && h->kinds & KIND(FIELD_FORWARDED_FOR) && !put_forwarded_for(m, out))
		return REASON_REQUEST_FIELD;
	put_block(m, out, f->peer, f->peer_len, sizeof(f->peer));
	if (f->trusted && h->kinds & KIND(FIELD_FORWARDED_PROTO))
		PUT(m, out, "\r\n");
	else
		PUT(m, out, "\r\nX-Forwarded-Proto: http\r\n");
	if (e)
		put_lines(m, out, e);
	PUT(m, out, "\r\n");
	if (h->length)
		put_text(m, out, h->end, h->text.len);
	return m->written > REQUEST_MAX ? REASON_REQUEST_SIZE : REASON_NONE;
}
