// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Parses a request whose path and host need no normalising. Any other is left to Go.
#pragma once

#include "head.h"
#include "report.h"
#include "table.h"

// One CPU's room to work on a message.
struct message {
	struct head head;
	enum method method;
	// The query lies between path_end + 1 and target_end.
	__u32 path_at, path_end, target_end;
	// The length of the host without its port, or 0 for an IPv6 address.
	__u32 name_len;
	struct host_key host_key;
	// The latest entry that was found.
	struct host host;
	struct node_key key;
	// Where the path led, and the candidate that is being tried or has won.
	__u32 list, first_of, fallback;
	struct candidate candidate;
	struct target target;
	// Bytes written of the forwarded request, and how far the text has been copied into it.
	__u32 written, copied;
};
MAP(messages, PERCPU_ARRAY, 0, 1, __u32, struct message);

INLINE bool read_method(struct message *m)
{
	const __u8 *p = m->head.text.bytes;

#define METHOD(name)                             \
	if (STARTS(p, #name " /", 0)) {          \
		m->method = METHOD_##name;       \
		m->path_at = sizeof(#name);      \
		return true;                     \
	}
	METHOD(GET) METHOD(POST) METHOD(PUT) METHOD(HEAD) METHOD(DELETE) METHOD(PATCH) METHOD(OPTIONS)
#undef METHOD
	return false;
}

// Sets m->path_end, and returns whether the target is visible ASCII without a fragment, and its path
// already normal.
GLOBAL scan_target(struct message *m)
{
	if (!m)
		return false;
	__u32 at = m->path_at, end = m->path_end = m->target_end;

	for (int i = 0; i < REQUEST_MAX / 8; i++) {
		if (at >= end)
			return true;
		const __u8 *p = text_at(&m->head.text, at);
		__u64 x = WORD(p), stop = failing(in_range(x, '!', '~')) | equal_to(x, '#');

		if (READ_ONCE(m->path_end) == end)
			stop |= equal_to(x, '?') | equal_to(x, '%') | equal_to(x, '\\') | equal_to(x, ';') |
				(equal_to(x, '/') & in_range(WORD(p + 1), '.', '/'));
		at += first_passed(stop);
		if (!stop || at >= end)
			continue;
		if (*text_at(&m->head.text, at) != '?')
			return false;
		m->path_end = at;
	}
	return false;
}

// Returns how many bytes of a name or, with brackets set, of an IPv6 address stand at a position.
GLOBAL measure_host(struct text *t, __u32 at, bool brackets)
{
	for (int k = 0; t && k < 256; k += 8) {
		__u64 x = WORD(text_at(t, at + k)), other;

		if (brackets)
			other = failing(in_range(x, '0', ':') | in_range(x | FOLD, 'a', 'f'));
		else
			other = failing(alphanumeric(x) | in_range(x, '-', '.'));
		if (other)
			return k + first_passed(other);
	}
	return 0;
}

INLINE bool read_host(struct message *m)
{
	struct text *t = &m->head.text;
	__u32 at = m->head.host_at, end = at + m->head.host_len;
	bool brackets = *text_at(t, at) == '[';
	__u32 len = measure_host(t, at + brackets, brackets);

	at += brackets + len;
	if (!len || *text_at(t, at - 1) == '.' || (brackets && *text_at(t, at++) != ']'))
		return false;
	m->name_len = brackets ? 0 : len;
	return at == end || (*text_at(t, at) == ':' && end - at <= 6 && read_number(t, at + 1, end - at - 1) >= 0);
}

// Parses the head in m's text, and returns an enum reason.
INLINE enum reason parse_request(struct message *m)
{
	struct head *h = &m->head;
	struct text *t = &h->text;
	int line_end = find_line_end(t, 0);

	if (line_end == SCAN_SHORT)
		return REASON_REQUEST_SIZE;
	if (!read_method(m) || line_end < (int)m->path_at + 10 || !STARTS(text_at(t, line_end - 9), " HTTP/1.1", 0))
		return REASON_REQUEST_LINE;
	m->target_end = line_end - 9;
	if (!scan_target(m))
		return REASON_REQUEST_LINE;

	int scanned = scan_fields(h, line_end + 2);
	if (scanned == SCAN_SHORT)
		return REASON_REQUEST_SIZE;
	if (scanned || h->kinds & (KIND(FIELD_FOR_GO) | KIND(FIELD_CHUNKED) | KIND(FIELD_KEEP_ALIVE_HINT)) ||
	    !(h->kinds & KIND(FIELD_HOST)) || !read_host(m))
		return REASON_REQUEST_FIELD;
	return REASON_NONE;
}
