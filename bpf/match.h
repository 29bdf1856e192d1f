// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Looks a parsed request up in the route maps.
#pragma once

#include "request.h"

#define MAX_DEPTH 32
#define MAX_FALLBACKS 8
#define MAX_PAIRS 64

enum truth { NO, YES, UNSURE };

struct span {
	__u32 at, len;
};

// Copies text into a key that has been cleared. The key's last four bytes stay zero.
INLINE void fill_key(char *to, const int size, const __u8 *from, __u32 len, __u64 folding)
{
	for (int k = 0; k + 8 <= size && k < len; k += 8)
		WORD(to + k) = (WORD(from + k) | folding) & first_bytes((__s64)len - k);
}

INLINE struct node *find_node(struct message *m, __u32 parent, __u32 at, __u32 len)
{
	m->key = (struct node_key){ parent };
	fill_key(m->key.label, sizeof(m->key.label), text_at(&m->head.text, at), len, 0);
	if (parent == m->host.tree && m->host.first.id && WORD(m->key.label) == WORD(m->host.label) &&
	    WORD(m->key.label + 8) == WORD(m->host.label + 8))
		return &m->host.first;
	return ENTRY(paths, &m->key);
}

INLINE struct node *find_root(struct message *m, __u32 tree)
{
	m->key = (struct node_key){ tree, "/" };
	return ENTRY(paths, &m->key);
}

// Returns the tree for the part of the request's host that starts at a position, or -1 if there is no entry.
GLOBAL find_host(__u32 port, __u32 at)
{
	struct message *m = LOOKUP(messages, 0);

	if (!m)
		return 0;
	m->host_key = (struct host_key){ port };
	fill_key(m->host_key.name, sizeof(m->host_key.name), text_at(&m->head.text, at), m->head.host_at + m->name_len - at, FOLD);

	struct host *h = ENTRY(hosts, &m->host_key);
	if (h)
		m->host = *h;
	return h ? h->tree : -1;
}

GLOBAL find_suffix(struct message *m, __u32 port, int otherwise)
{
	if (!m)
		return 0;
	__u32 at = m->head.host_at, end = at + m->name_len;

	for (int i = 0; i < MAX_DEPTH; i++) {
		if ((at = find(&m->head.text, at + 1, end, '.')) >= end)
			return otherwise;
		int tree = find_host(port, at);
		if (tree >= 0)
			return tree;
	}
	return 0;
}

// Returns the first tree to try, or 0.
INLINE __u32 find_tree(struct message *m, __u32 port)
{
	__u32 at = m->head.host_at, end = at + m->name_len;

	if (m->name_len > sizeof(m->host_key.name) / 8 * 8)
		return 0;
	int tree = find_host(port, at);
	if (tree >= 0)
		return tree;
	int any = find_host(port, end);
	return any < 0 ? 0 : m->host.suffixes ? find_suffix(m, port, any) : any;
}

INLINE enum reason arrive(struct message *m, const struct node *n, bool exact)
{
	if (!n) {
		m->fallback = 0;
		return REASON_NO_ROUTE;
	}
	m->list = exact ? n->exact : n->below;
	m->first_of = n->first_of;
	m->fallback = n->fallback;
	m->candidate = n->first;
	return REASON_NONE;
}

// Follows the request's path down a tree, and returns an enum reason.
GLOBAL find_list(__u32 tree)
{
	struct message *m = LOOKUP(messages, 0);
	const struct node *n = NULL;

	if (!m)
		return REASON_NO_MEMORY;
	if (m->host.first.id == tree)
		return arrive(m, &m->host.first, false);
	__u32 at = m->path_at + 1;

	for (int i = 0; i < MAX_DEPTH; i++) {
		__u32 end = find(&m->head.text, at, m->path_end, '/');
		const struct node *child = find_node(m, n ? n->id : tree, at, end - at);

		if (!child)
			return arrive(m, n ?: find_root(m, tree), false);
		if (end == m->path_end || !child->children)
			return arrive(m, child, end == m->path_end);
		n = child;
		at = end + 1;
	}
	return REASON_RULE;
}

INLINE bool is_escape(__u8 c) { return c == '%' || c == '+'; }

// Returns the position of the next character in a query that ends a name or a value, or is an escape.
GLOBAL find_in_query(struct text *t, __u32 at, __u32 end, bool in_name)
{
	for (int i = 0; t && i < REQUEST_MAX / 8 && at < end; i++, at += 8) {
		__u64 x = WORD(text_at(t, at)), found = in_range(x, '%', '&') | equal_to(x, '+') | (in_name ? equal_to(x, '=') : 0);

		if (found)
			return MIN(at + first_passed(found), end);
	}
	return end;
}

// Finds the first value of a query parameter, up to its first escape.
GLOBAL find_param(struct message *m, const struct literal *name, struct span *value)
{
	if (!m || !name || !value)
		return UNSURE;
	struct text *t = &m->head.text;
	__u32 at = m->path_end + 1;

	for (int i = 0; i < MAX_PAIRS; i++) {
		if (at >= m->target_end)
			return NO;
		__u32 stop = find_in_query(t, at, m->target_end, true);

		if (is_escape(*text_at(t, stop)))
			return UNSURE;
		if (holds(t, at, stop - at, name, false)) {
			value->at = stop + (*text_at(t, stop) == '=');
			value->len = find_in_query(t, value->at, m->target_end, false) - value->at;
			return YES;
		}
		at = find(t, stop, m->target_end, '&') + 1;
	}
	return UNSURE;
}

// Finds the value of a header. Go joins repeated ones.
INLINE enum truth find_header(struct head *h, const struct literal *name, struct span *value)
{
	__u32 i = next_field(h, name, 0);

	if (i >= h->count)
		return NO;
	*value = (struct span){ field_at(h, i)->value_at, field_at(h, i)->value_len };
	return next_field(h, name, i + 1) < h->count ? UNSURE : YES;
}

GLOBAL test_condition(struct message *m, __u32 match, __u32 index)
{
	struct position key = { match, index };
	struct condition *c = ENTRY(conditions, &key);
	struct span value = {};
	int found;

	if (!m || !c)
		return UNSURE;
	struct text *t = &m->head.text;
	if (c->test == TEST_PATH_STARTS)
		return m->path_end - m->path_at >= c->value.len && starts_with(t, m->path_at, &c->value, false);
	if (c->test == TEST_HEADER_IS || c->test == TEST_HEADER_PRESENT)
		found = find_header(&m->head, &c->name, &value);
	else
		found = find_param(m, &c->name, &value);
	if (found != YES || c->test == TEST_HEADER_PRESENT || c->test == TEST_QUERY_PRESENT)
		return found;
	if (c->test == TEST_QUERY_IS && is_escape(*text_at(t, value.at + value.len)))
		return UNSURE;
	return holds(t, value.at, value.len, &c->value, false);
}

GLOBAL test_conditions(struct message *m)
{
	int result = YES;

	if (!m)
		return UNSURE;
	for (__u32 i = 0; i < MAX_CONDITIONS && i < m->candidate.conditions; i++) {
		int truth = test_condition(m, m->candidate.match, i);

		if (truth == NO)
			return NO;
		if (truth != YES)
			result = UNSURE;
	}
	return result;
}

// Sets m->candidate to the first in m->list that holds, and returns an enum reason.
GLOBAL search_list(struct message *m)
{
	for (__u32 i = 0; m && i < MAX_CANDIDATES; i++) {
		struct candidate *c = &m->candidate;

		if (i || !m->first_of || m->first_of != m->list) {
			struct position key = { m->list, i };
			const struct candidate *next = ENTRY(candidates, &key);

			if (!next)
				return REASON_NO_ROUTE;
			*c = *next;
		}
		int truth = c->method != METHOD_ANY && c->method != m->method ? NO : c->conditions ? test_conditions(m) : YES;
		if (truth != NO)
			return !c->rule ? REASON_RULE : truth == YES ? REASON_NONE : REASON_AMBIGUOUS_MATCH;
	}
	return REASON_RULE;
}

// Sets m->candidate, and returns an enum reason.
INLINE int match_request(struct message *m, __u32 port)
{
	__u32 tree = find_tree(m, port);

	for (int i = 0; i < MAX_FALLBACKS && tree; i++) {
		int reason = find_list(tree) ?: search_list(m);

		if (reason != REASON_NO_ROUTE)
			return reason;
		tree = m->fallback;
	}
	return REASON_NO_ROUTE;
}
