// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Chooses a backend for a request that has matched a rule.
#pragma once

#include "match.h"

// The constants of route.CohortPoint.
volatile const __u64 cohort_basis, cohort_prime, cohort_spread;

#define COHORT_VALUE_MAX 256

GLOBAL cohort_point(struct text *t, __u32 at, __u32 len)
{
	__u64 hash = cohort_basis;

	for (__u32 i = 0; t && i < COHORT_VALUE_MAX && i < len; i++)
		hash = (hash ^ *text_at(t, at + i)) * cohort_prime;
	return (hash ^ hash >> 32) * cohort_spread >> 32;
}

// Narrows a Cookie header's value to that of the first cookie with a name.
GLOBAL find_cookie(struct text *t, const struct literal *name, struct span *value)
{
	if (!t || !name || !value)
		return UNSURE;
	__u32 at = value->at, limit = at + value->len;

	for (int i = 0; i < 2 * MAX_PAIRS; i++) {
		if (at >= limit)
			return NO;
		if (*text_at(t, at) == ' ') {
			at++;
			continue;
		}
		__u32 end = find(t, at, limit, ';'), equals = find(t, at, end, '=');

		if (equals < end && holds(t, at, equals - at, name, false)) {
			*value = (struct span){ equals + 1, end - equals - 1 };
			return YES;
		}
		at = end + 1;
	}
	return UNSURE;
}

// Sets a point from the request's cohort, if it has one. Returns an enum reason.
GLOBAL place_in_cohort(struct message *m, __u32 *point)
{
	static struct literal cookie = { "cookie", 6 }; // not const: a global function may write through any pointer

	if (!m || !point)
		return REASON_NO_MEMORY;
	__u32 id = m->candidate.rule;
	struct rule *r = ENTRY(rules, &id);
	struct span value = {};

	if (!r)
		return REASON_TABLE_CHANGE;
	int found = find_header(&m->head, r->cohort == COHORT_HEADER ? &r->cohort_name : &cookie, &value);
	if (found == YES && r->cohort == COHORT_COOKIE)
		found = find_cookie(&m->head.text, &r->cohort_name, &value);
	if (found == UNSURE || (found == YES && value.len > COHORT_VALUE_MAX))
		return REASON_AMBIGUOUS_MATCH;
	if (found == YES && value.len)
		*point = cohort_point(&m->head.text, value.at, value.len);
	return REASON_NONE;
}

// Sets m->target, and returns an enum reason.
INLINE enum reason draw(struct message *m)
{
	const struct candidate *c = &m->candidate;
	__u32 point = bpf_get_prandom_u32();
	int reason = c->cohort == COHORT_NONE ? REASON_NONE : place_in_cohort(m, &point);
	__u32 at = weight_at(point, c->total_weight);

	if (reason)
		return reason;
	if (at >= c->weights[0] + c->weights[1])
		return pick(c->rule, c->total_weight, point, &m->target) ? REASON_NONE : REASON_TABLE_CHANGE;
	m->target = at < c->weights[0] ? c->targets[0] : c->targets[1];
	return REASON_NONE;
}
