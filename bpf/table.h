// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// The route maps, which only Go writes. Go has done the ranking; the kernel follows ids:
//
//	port ─hosts─▶ tree ─paths─▶ list ─candidates, conditions─▶ rule ─backends─▶ service
//
// No id is 0. Among many routes every lookup misses the processor's caches, so a host repeats its first node,
// a node its first candidate, and a candidate its rule and first backends. Many requests then need only hosts.
#pragma once

#include "text.h"

// A hash map has buckets for all that it could hold. So these start small, and programs reach them
// through an outer map, in which Go puts a larger one when it must.
#define TABLE(name, key_type, value_type)                 \
	HASH(name, 256, key_type, value_type);            \
	struct {                                          \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); \
		__uint(max_entries, 1);                   \
		__type(key, __u32);                       \
		__array(values, typeof(name));            \
	} name##_now SEC(".maps") = { .values = { &name } }

#define ENTRY(name, key)                                          \
	({                                                        \
		void *table_ = LOOKUP(name##_now, 0);             \
		table_ ? bpf_map_lookup_elem(table_, key) : NULL; \
	})

struct position {
	__u32 list, index;
};

enum __attribute__((packed)) method { METHOD_ANY, METHOD_GET, METHOD_HEAD, METHOD_POST, METHOD_PUT, METHOD_PATCH, METHOD_DELETE, METHOD_OPTIONS };
enum __attribute__((packed)) cohort { COHORT_NONE, COHORT_HEADER, COHORT_COOKIE };

enum table_limit { MAX_CANDIDATES = 64, MAX_CONDITIONS = 33, MAX_BACKENDS = 16, MAX_REMOVALS = 8, NEAR_BACKENDS = 2 };

struct target {
	// The key in tallies and edits.
	__u32 id;
	// Which legs may be used, and for steering a list in endpoints. It changes with the endpoints, and is
	// 0 if the requests need Go.
	__u32 service;
	__u16 endpoints, edited;
};

struct candidate {
	// The rule that wins if all holds, or 0 if Go must judge.
	__u32 rule;
	// A list in conditions, and its length.
	__u32 match;
	__u8 conditions;
	enum method method;

	enum cohort cohort;
	__u32 total_weight, weights[NEAR_BACKENDS];
	struct target targets[NEAR_BACKENDS];
};
TABLE(candidates, struct position, struct candidate);

// paths holds trees of segments. A tree's id is the parent of its first segments, and of its root, whose
// label is "/" and which is left out if it leads nowhere. A long label is cut to fit, and Go gives it a node
// that leads to Go.
struct node_key {
	__u32 parent;
	char label[60];
};

struct node {
	__u32 id, children;
	// What applies if the path ends here, and if it goes on but no child does.
	__u32 exact, below;
	// The tree to try when nothing in this one matches.
	__u32 fallback;
	// The list whose first candidate this is, or 0.
	__u32 first_of;
	struct candidate first;
};
TABLE(paths, struct node_key, struct node);

// A hostname, a suffix with its dot, or nothing for any. A request with a longer one goes to Go.
struct host_key {
	__u32 port;
	char name[124];
};

struct host {
	__u32 tree;
	// In the entry for any host: whether the port has suffixes.
	__u32 suffixes;
	// The root's first child, or the root if it has none. The id is 0 if the label would fill its field.
	char label[16];
	struct node first;
};
TABLE(hosts, struct host_key, struct host);

enum test { TEST_HEADER_IS, TEST_HEADER_PRESENT, TEST_QUERY_IS, TEST_QUERY_PRESENT, TEST_PATH_STARTS };

struct condition {
	enum test test;
	struct literal name, value;
};
TABLE(conditions, struct position, struct condition);

struct rule {
	// For people: "namespace/route rule", cut to fit.
	char name[64];
	__u32 total_weight;
	enum cohort cohort;
	struct literal cohort_name;
};
TABLE(rules, __u32, struct rule);

struct backend {
	char name[48];
	__u32 weight;
	struct target target;
};
TABLE(backends, struct position, struct backend);

// The request header filters of a rule and a backend, as one change.
struct edit {
	struct literal remove[MAX_REMOVALS];
	__u32 removals, len;
	char lines[512];
};
TABLE(edits, __u32, struct edit);

// Where a point falls among weights.
INLINE __u32 weight_at(__u32 point, __u32 total_weight) { return (__u64)point * total_weight >> 32; }

// Finds the backend under a point of the rule's weights, as route.Rule.Pick does.
GLOBAL pick(__u32 rule, __u32 total_weight, __u32 point, struct target *out)
{
	__u32 at = weight_at(point, total_weight);

	for (__u32 i = 0; out && i < MAX_BACKENDS; i++) {
		struct position key = { rule, i };
		struct backend *b = ENTRY(backends, &key);

		if (!b)
			break;
		if (at < b->weight) {
			*out = b->target;
			return true;
		}
		at -= b->weight;
	}
	return false;
}
