// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Counts what the kernel carried and what it left to Go.
#pragma once

#include "flow.h"

// Why a request or a response went to Go. The names are the labels of shunt_handbacks_total.
enum reason {
	REASON_NONE,
	REASON_OUT_OF_STEP,
	REASON_UNUSUAL_PACKET,
	REASON_TABLE_CHANGE,
	REASON_REQUEST_SIZE,
	REASON_REQUEST_LINE,
	REASON_REQUEST_FIELD,
	REASON_PIPELINING,
	REASON_NO_ROUTE,
	REASON_RULE,
	REASON_AMBIGUOUS_MATCH,
	REASON_BACKEND,
	REASON_NO_LEG,
	REASON_LEG_QUOTA,
	REASON_LEG_IDLE,
	REASON_LEG_UNFIT,
	REASON_NO_MEMORY,
	REASON_RETRANSMISSION,
	REASON_CLIENT_CLOSED,
	REASON_BACKEND_CLOSED,
	REASON_RESPONSE_HEAD,
	REASON_RESPONSE_FRAMING,
	REASON_PATH_MTU,
	REASON_RECLAIMED,
	REASON_COUNT,
};
MAP(handbacks, PERCPU_ARRAY, 0, REASON_COUNT, __u32, __u64);

INLINE void count_handback(enum reason reason)
{
	__u64 *count = LOOKUP(handbacks, reason);

	if (count)
		++*count;
}

// Connections that are not read as HTTP are counted under these, in place of a status.
enum outcome { OUTCOME_STEERED = 1, OUTCOME_TUNNEL };

struct tally_key {
	__u32 backend, status;
};

enum { LATENCY_BUCKETS = 13 };
// The first bucket's bound. Each is four times the one before.
volatile const __u64 first_bound_ns;

struct tally {
	__u64 count, elapsed_ns, received, sent;
	__u64 latency[LATENCY_BUCKETS];
};
MAP(tallies, PERCPU_HASH, BPF_F_NO_PREALLOC, 1 << 17, struct tally_key, struct tally);

INLINE struct tally *tally_for(__u32 backend, __u32 status)
{
	static const struct tally zero;
	struct tally_key key = { backend, status };
	struct tally *t = bpf_map_lookup_elem(&tallies, &key);

	if (t)
		return t;
	bpf_map_update_elem(&tallies, &key, &zero, BPF_NOEXIST);
	return bpf_map_lookup_elem(&tallies, &key);
}

INLINE void count_stream(__u32 backend, enum outcome outcome, bool from_client, __u32 bytes)
{
	struct tally *t = bytes ? tally_for(backend, outcome) : NULL;

	if (t && from_client)
		t->received += bytes;
	else if (t)
		t->sent += bytes;
}

enum { REQUEST_MAX = 1920 };

// The request in flight, as forwarded, or the held start of the next, as received. With its hash
// element it fills 2 KiB.
struct saved {
	__u8 bytes[REQUEST_MAX + 64];
};
HASH(requests, FLOW_PAGES * PAGE_SLOTS, __u32, struct saved);

struct log_record {
	struct exchange exchange;
	struct tuple client, leg;
	// Followed by exchange.forwarded bytes of the request.
};

volatile const bool logging;

// Go sets the size.
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} access_log SEC(".maps");

struct log_entry {
	struct log_record record;
	struct saved request;
};
MAP(log_entries, PERCPU_ARRAY, 0, 1, __u32, struct log_entry);

INLINE void log_exchange(const struct flow *f, const struct wire *client, const struct wire *leg)
{
	struct log_entry *e = LOOKUP(log_entries, 0);
	struct saved *request = LOOKUP(requests, client->flow);
	struct control *c = LOOKUP(controls, 0);
	__u64 size = f->exchange.forwarded;

	if (!e || !request || !c)
		return;
	e->record.exchange = f->exchange;
	e->record.client = client->path.tuple;
	e->record.leg = leg->path.tuple;
	for (int i = 0; i < REQUEST_MAX / 8 && i * 8 < size; i++)
		((__u64 *)&e->request)[i] = ((__u64 *)request)[i];
	BOUND(size, 0, REQUEST_MAX);
	if (bpf_ringbuf_output(&access_log, e, sizeof(e->record) + size, 0))
		__sync_fetch_and_add(&c->logs_lost, 1);
}

// Returns false if there is no room to count it.
INLINE bool count_exchange(const struct flow *f, const struct wire *client, const struct wire *leg)
{
	const struct exchange *x = &f->exchange;
	struct tally *t = tally_for(x->backend, x->status);
	int bucket = 0;

	if (!t)
		return false;
	if (logging)
		log_exchange(f, client, leg);
	while (bucket < LATENCY_BUCKETS - 1 && x->elapsed_ns > first_bound_ns << 2 * bucket)
		bucket++;
	t->latency[bucket]++;
	t->count++;
	t->elapsed_ns += x->elapsed_ns;
	t->received += x->received;
	t->sent += x->sent;
	return true;
}
