// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Parses the fields of an HTTP/1.1 head. It accepts a strict subset of what Go does: names of letters,
// digits, "-" and "_"; at most one space before a value and none after; no tab.
#pragma once

#include "text.h"

enum field_kind {
	FIELD_OTHER,
	FIELD_HOST,
	FIELD_LENGTH,
	FIELD_CHUNKED,
	// "Connection: keep-alive", and the Keep-Alive field, which passes only in a response.
	FIELD_KEEP_ALIVE,
	FIELD_KEEP_ALIVE_HINT,
	FIELD_FORWARDED_FOR,
	FIELD_FORWARDED_PROTO,
	FIELD_FORWARDING,
	// Go must remove it, or act on it.
	FIELD_FOR_GO,
};
#define KIND(kind) (1 << (kind))

struct field {
	__u16 at, name_len, value_at, value_len;
	enum field_kind kind;
};

#define MAX_FIELDS 128

struct head {
	struct text text;
	struct field fields[MAX_FIELDS];
	__u32 count;
	// A bit for each kind of field that is present.
	__u32 kinds;
	// Where the body starts, and Content-Length.
	__u32 end, length;
	__u32 host_at, host_len;
};

enum scan { SCAN_BAD = -1, SCAN_SHORT = -2 };

INLINE struct field *field_at(struct head *h, __u64 i)
{
	OPAQUE(i);
	return &h->fields[i & (MAX_FIELDS - 1)];
}

INLINE __u32 field_end(const struct field *f) { return f->value_at + f->value_len + 2; }

// Returns the position of the CRLF that ends a line, or an enum scan.
INLINE int find_line_end(struct text *t, __u32 at)
{
	__u32 end = at + first_control(text_at(t, at));

	if (end == at + SHORT_LINE)
		end = find_control(t, end);
	if (end + 2 > t->len)
		return SCAN_SHORT;
	return STARTS(text_at(t, end), "\r\n", 0) ? end : SCAN_BAD;
}

INLINE enum field_kind classify_extension(const __u8 *name, __u32 len)
{
	if (len >= 12 && STARTS(name, "x-forwarded-", FOLD)) {
		if (EQUALS(name + 12, len - 12, "for", FOLD))
			return FIELD_FORWARDED_FOR;
		return EQUALS(name + 12, len - 12, "proto", FOLD) ? FIELD_FORWARDED_PROTO : FIELD_FORWARDING;
	}
	if (name[1] != '-' && name[1] != '_')
		return FIELD_OTHER;
	if ((len == 9 && STARTS(name + 2, "real", FOLD) && (name[6] == '-' || name[6] == '_') && STARTS(name + 7, "ip", FOLD)) ||
	    (len >= 12 && STARTS(name + 2, "forwarded", FOLD) && (name[11] == '-' || name[11] == '_')))
		return FIELD_FORWARDING;
	return FIELD_OTHER;
}

INLINE enum field_kind classify(struct text *t, const struct field *f)
{
	const __u8 *name = text_at(t, f->at), *value = text_at(t, f->value_at);
	__u32 len = f->name_len;

#define NAMED(s) EQUALS(name, len, s, FOLD)
	switch (name[0] | 0x20) {
	case 'c':
		if (NAMED("connection"))
			return EQUALS(value, f->value_len, "keep-alive", FOLD) ? FIELD_KEEP_ALIVE : FIELD_FOR_GO;
		return NAMED("content-length") ? FIELD_LENGTH : FIELD_OTHER;
	case 'e':
		return NAMED("expect") ? FIELD_FOR_GO : FIELD_OTHER;
	case 'f':
		return NAMED("forwarded") ? FIELD_FORWARDING : FIELD_OTHER;
	case 'h':
		return NAMED("host") ? FIELD_HOST : NAMED("http2-settings") ? FIELD_FOR_GO : FIELD_OTHER;
	case 'k':
		return NAMED("keep-alive") ? FIELD_KEEP_ALIVE_HINT : FIELD_OTHER;
	case 'p':
		return NAMED("proxy-connection") || NAMED("proxy-authenticate") || NAMED("proxy-authorization") ? FIELD_FOR_GO : FIELD_OTHER;
	case 't':
		if (NAMED("transfer-encoding"))
			return EQUALS(value, f->value_len, "chunked", 0) ? FIELD_CHUNKED : FIELD_FOR_GO;
		return NAMED("te") ? FIELD_FOR_GO : FIELD_OTHER;
	case 'u':
		return NAMED("upgrade") ? FIELD_FOR_GO : FIELD_OTHER;
	case 'x':
		return classify_extension(name, len);
	}
#undef NAMED
	return FIELD_OTHER;
}

// Returns the length of the name at a position, up to 64.
INLINE __u32 measure_name(struct text *t, __u32 at)
{
	const __u8 *p = text_at(t, at);

	for (int k = 0; k < 64; k += 8) {
		__u64 x = WORD(p + k), other = failing(alphanumeric(x) | equal_to(x, '-') | equal_to(x, '_'));

		if (other)
			return k + first_passed(other);
	}
	return 64;
}

// Parses one field line. Returns where the next starts, or an enum scan.
INLINE int scan_field(struct head *h, __u32 at)
{
	struct text *t = &h->text;
	struct field *f = field_at(h, h->count++);
	__u32 colon = at + measure_name(t, at);
	int end = find_line_end(t, at);

	if (end < 0)
		return end;
	const __u8 *p = text_at(t, colon);
	if (colon == at || p[0] != ':')
		return SCAN_BAD;
	f->at = at;
	f->name_len = colon - at;
	f->value_at = colon + 1 + (p[1] == ' ');
	f->value_len = end - f->value_at;
	if (f->value_len && (*text_at(t, f->value_at) == ' ' || *text_at(t, end - 1) == ' '))
		return SCAN_BAD;

	__u32 kind = classify(t, f);
	f->kind = kind;
	if (h->kinds & KIND(kind) & (KIND(FIELD_HOST) | KIND(FIELD_LENGTH) | KIND(FIELD_CHUNKED) | KIND(FIELD_KEEP_ALIVE)))
		return SCAN_BAD;
	h->kinds |= KIND(kind);
	if (kind == FIELD_HOST) {
		h->host_at = f->value_at;
		h->host_len = f->value_len;
	} else if (kind == FIELD_LENGTH) {
		int length = read_number(t, f->value_at, f->value_len);

		if (length < 0)
			return SCAN_BAD;
		h->length = length;
	}
	return end + 2;
}

#define FIELDS_PER_CALL 8

// Parses a few lines. Returns 0 after the empty one, and else as scan_field does.
GLOBAL scan_lines(struct head *h, int at)
{
	for (int i = 0; h && i < FIELDS_PER_CALL && at > 0; i++) {
		if (STARTS(text_at(&h->text, at), "\r\n", 0)) {
			h->end = at + 2;
			return 0;
		}
		at = scan_field(h, at);
	}
	return at;
}

// Parses the fields that follow the first line. Returns 0 or an enum scan.
INLINE int scan_fields(struct head *h, int at)
{
	h->count = h->kinds = h->length = 0;
	for (int i = 0; i < MAX_FIELDS / FIELDS_PER_CALL && at > 0; i++)
		at = scan_lines(h, at);
	return at > 0 ? SCAN_BAD : at;
}

// Returns the index of the first field with a name, from an index on, or MAX_FIELDS.
GLOBAL next_field(struct head *h, const struct literal *name, __u32 i)
{
	for (int n = 0; h && name && n < MAX_FIELDS && i < h->count; n++, i++) {
		const struct field *f = field_at(h, i);

		if (holds(&h->text, f->at, f->name_len, name, true))
			return i;
	}
	return MAX_FIELDS;
}
