// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// The steered lane: a backend is drawn at the SYN, and the connection is translated with no socket. It
// has one entry for each direction. Whenever something is missing, the SYN goes to Go's listener.
#pragma once

#include "report.h"
#include "send.h"
#include "table.h"

struct frontend {
	struct address address;
	__be16 port;
	__u16 pad;
};

struct steered_port {
	__u32 rule;
	// The MTU toward the endpoints. The ends agree on an MSS, so the client's side must have the same.
	__u32 mtu;
};
HASH(frontends, 1 << 12, struct frontend, struct steered_port);

// The path has no local port.
HASH(endpoints, 1 << 14, struct position, struct path);

// Where the packets that arrive with one tuple go.
struct steer {
	struct path to;
	__u32 backend;
	// Seconds on the monotonic clock, so that the next agent reads them alike.
	__u32 seen;
	// The end of the highest segment, and the latest acknowledgement, that went this way.
	__u32 high, acked;
	__u8 from_client;
	// Whether this side has acknowledged the other's SYN, and sent a FIN, and whether the connection is over.
	__u8 answered, fin, closed;
	// When the client sent a SYN into an open connection, or 0.
	__u32 challenged;
	// What is added to the client's timestamps, and taken from their echoes. A backend in TIME_WAIT refuses
	// a SYN whose clock is behind that of the port's last user, so every client is given the kernel's.
	__u32 clock_shift;
};
HASH(steered, 1 << 17, struct tuple, struct steer);

// Source ports lie outside ip_local_port_range: port_count of them from first_port, wrapping from 65535
// to 1024. They are used in turn, so the one that is reused has been closed longest.
volatile const __u32 first_port, port_count;
__u32 port_cursor;
#define PORT_TRIES 16

// The connections whose client has yet to finish the handshake; Go recounts them each second. Past the
// limit SYNs go to Go's listener, where Linux's cookies keep a flood from the ports and the backends.
__s32 half_open;
#define MAX_HALF_OPEN 2048

INLINE __u32 seconds(const struct packet *p) { return p->now_ns / 1000000000; }

// Returns the entry for the other direction. They expire one by one, and a port is soon another's.
INLINE struct steer *partner(const struct tuple *key, const struct steer *s)
{
	struct steer *other = bpf_map_lookup_elem(&steered, &s->to.tuple);

	return other && same_words(key, &other->to.tuple, sizeof(*key)) ? other : NULL;
}

INLINE void forget(const struct tuple *key, const struct steer *s)
{
	if (partner(key, s))
		bpf_map_delete_elem(&steered, &s->to.tuple);
	bpf_map_delete_elem(&steered, key);
}

// Returns the timestamp option's two words, in any layout that aligns them, a SYN's too.
INLINE __be32 *find_timestamps(struct packet *p)
{
#pragma unroll
	for (int i = 0; i < 4; i++)
		if (p->is.options[i] == OPTION_TIMESTAMPS || p->is.options[i] == OPTION_SACK_AND_TIMESTAMPS)
			return i + 2 < p->words ? &p->is.options[i + 1] : NULL;
	return NULL;
}

// Takes a source port, by inserting the entry for the backend's packets.
INLINE bool claim_port(struct tuple *to_backend, const struct steer *back)
{
	for (int i = 0; i < PORT_TRIES; i++) {
		__u32 port = first_port + __sync_fetch_and_add(&port_cursor, 1) % port_count;

		to_backend->local_port = bpf_htons(port > 0xffff ? port - 0x10000 + 1024 : port);
		struct steer *old = bpf_map_lookup_elem(&steered, to_backend);
		if (old && old->closed)
			forget(to_backend, old);
		if (!bpf_map_update_elem(&steered, to_backend, back, BPF_NOEXIST))
			return true;
	}
	return false;
}

// Whether a SYN would reach Go's listener, and not a connection that Go already has.
GLOBAL is_for_listener(struct __sk_buff *skb, struct packet *p)
{
	struct bpf_sock_tuple t = {};
	struct bpf_sock *sk;

	if (!p)
		return false;
	if (p->v6) {
		__builtin_memcpy(&t.ipv6, &p->tuple, sizeof(t.ipv6));
		sk = bpf_skc_lookup_tcp(skb, &t, sizeof(t.ipv6), BPF_F_CURRENT_NETNS, 0);
	} else {
		t.ipv4 = (typeof(t.ipv4)){ p->ip.v4.saddr, p->ip.v4.daddr, p->was.source, p->was.dest };
		sk = bpf_skc_lookup_tcp(skb, &t, sizeof(t.ipv4), BPF_F_CURRENT_NETNS, 0);
	}
	if (!sk)
		return false;
	bool listening = sk->state == BPF_TCP_LISTEN;
	bpf_sk_release(sk);
	return listening;
}

// Draws an endpoint for a SYN into s.
GLOBAL draw_endpoint(struct __sk_buff *skb, struct packet *p, struct steer *s)
{
	struct control *c = LOOKUP(controls, 0);

	if (!p || !s || !c)
		return false;
	__u32 generation = READ_ONCE(c->generation), mtu = 0;
	struct frontend key = { p->tuple.local, p->tuple.local_port };
	struct steered_port *port = bpf_map_lookup_elem(&frontends, &key);
	struct rule *r = port ? ENTRY(rules, &port->rule) : NULL;
	struct target target = {};

	if (!r || bpf_check_mtu(skb, 0, &mtu, 0, 0) || mtu != port->mtu ||
	    !pick(port->rule, r->total_weight, bpf_get_prandom_u32(), &target) || !target.endpoints)
		return false;
	struct position at = { target.service, bpf_get_prandom_u32() % target.endpoints };
	struct path *endpoint = bpf_map_lookup_elem(&endpoints, &at);
	if (!endpoint)
		return false;
	s->to = *endpoint;
	s->backend = target.id;
	return may_decide(c, generation, p->now_ns);
}

GLOBAL open_steered(struct __sk_buff *skb)
{
	struct packet *p = LOOKUP(packets, INBOUND);

	if (!p)
		return false;
	struct steer out = { .seen = seconds(p), .high = p->seq + 1, .from_client = true };

	if (p->unusual || p->len || READ_ONCE(half_open) >= MAX_HALF_OPEN || !draw_endpoint(skb, p, &out) || !is_for_listener(skb, p))
		return false;
	struct steer back = { .to = { p->tuple, skb->ifindex }, .backend = out.backend, .seen = out.seen };
	__be32 *stamps = find_timestamps(p);
	if (stamps)
		out.clock_shift = back.clock_shift = p->now_ms - bpf_ntohl(stamps[0]);
	struct tally *t = tally_for(out.backend, OUTCOME_STEERED);
	if (!t || !claim_port(&out.to.tuple, &back))
		return false;
	if (bpf_map_update_elem(&steered, &p->tuple, &out, BPF_NOEXIST)) {
		bpf_map_delete_elem(&steered, &out.to.tuple);
	} else {
		t->count++;
		__sync_fetch_and_add(&half_open, 1);
	}
	return true;
}

// A connection is over after a RST at the exact position, or when both FINs are acknowledged.
INLINE bool closes(const struct packet *p, const struct steer *s, const struct steer *other)
{
	if (p->flags & RST)
		return p->seq == s->high || (other->answered ? p->seq == other->acked : p->flags & ACK && p->ack == other->high);
	return s->fin && other->fin && s->acked == other->high && other->acked == s->high;
}

INLINE void track_syn(const struct packet *p, struct steer *s, struct steer *other)
{
	// The backend has forgotten the old connection, and accepts a new one on its tuple.
	if (other->challenged && p->flags & ACK) {
		other->high = p->ack;
		other->challenged = s->answered = other->answered = s->fin = other->fin = false;
	}
	// A backend that answers with cookies may give each SYN another number. The first is kept in the
	// client's acked, and the latest in the backend's high.
	if (!s->from_client && !s->answered)
		other->acked = p->seq + 1;
	if (!s->answered || (!s->from_client && !other->answered))
		s->high = p->seq + 1;
	else if (s->from_client && !s->challenged)
		s->challenged = seconds(p);
}

INLINE void track_ack(const struct packet *p, struct steer *s, struct steer *other)
{
	if (s->answered) {
		if (!between(p->ack, s->acked, s->acked + (1 << 26)))
			return;
	} else if (s->from_client) {
		// Only a client that has received the backend's SYN knows its number.
		if (!other->answered || (p->ack != other->high && p->ack != s->acked))
			return;
		other->high = p->ack;
		__sync_fetch_and_add(&half_open, -1);
	} else if (!(p->flags & SYN)) {
		// A backend's bare ACK before its SYN is from TIME_WAIT. The client's RST ends that, and not this
		// connection, so its next SYN finds the same port free.
		return;
	}
	s->acked = p->ack;
	s->answered = true;
}

INLINE void track_steered(const struct packet *p, struct steer *s, struct steer *other)
{
	__u32 end = seq_end(p);

	if (s->closed)
		return;
	s->seen = seconds(p);
	if (p->flags & SYN) {
		track_syn(p, s, other);
	} else if (!(p->flags & RST) && between(end, s->high + 1, s->high + (1 << 26)) && end != p->seq) {
		count_stream(s->backend, OUTCOME_STEERED, s->from_client, end - s->high - (p->flags & FIN));
		s->high = end;
		s->fin = p->flags & FIN;
	}
	if ((p->flags & (ACK | RST)) == ACK)
		track_ack(p, s, other);
	if (closes(p, s, other))
		s->closed = other->closed = true;
}

// Whether a SYN may take an entry's tuple. Anybody can send one, so an open connection gives way only if
// its backend has not answered an earlier one.
INLINE bool gives_way(const struct packet *p, struct steer *s, const struct steer *other)
{
	if (s->challenged && !before(other->seen, s->challenged) && after(seconds(p), s->challenged + 1))
		s->challenged = 0;
	return s->from_client && (s->closed || (s->challenged && after(seconds(p), s->challenged + 1)));
}

// Recent link addresses, by remote address. Asking the routing and neighbour tables for every packet would
// cost as much as all the rest.
struct next_hop {
	struct address remote;
	__u32 ifindex, link_ms;
	__u8 link[2 * ETH_ALEN];
};
MAP(next_hops, PERCPU_ARRAY, 0, 256, __u32, struct next_hop);

INLINE struct next_hop *next_hop_slot(const struct address *a) { return LOOKUP(next_hops, (a->words[1] ^ a->words[3]) * 0x9e3779b1 >> 24); }

INLINE void learn_steered_link(struct __sk_buff *skb, struct packet *p)
{
	struct next_hop *hop = next_hop_slot(&p->tuple.remote);

	read_clock(p);
	if (!hop)
		return;
	*hop = (struct next_hop){ p->tuple.remote, skb->ifindex, p->now_ms };
	bpf_skb_load_bytes(skb, 0, hop->link, sizeof(hop->link));
}

// Sends the packet down the path in p->reverse.
GLOBAL send_steered(struct __sk_buff *skb, struct packet *p)
{
	const struct path *to = p ? &p->reverse : NULL;
	struct next_hop *hop = to ? next_hop_slot(&to->tuple.remote) : NULL;

	if (!hop)
		return DROP;
	bool known = hop->ifindex == to->ifindex && same_words(&hop->remote, &to->tuple.remote, sizeof(hop->remote));
	set_link(p, hop->link);
	return readdress(skb, p, to) ? send_frame(skb, to, known && p->now_ms - hop->link_ms <= LINK_FRESH_MS) : DROP;
}

GLOBAL carry_steered(struct __sk_buff *skb)
{
	struct packet *p = LOOKUP(packets, INBOUND);

	if (!p)
		return NEXT;
	struct steer *s = bpf_map_lookup_elem(&steered, &p->tuple);
	bool opens = (p->was.flags & (SYN | ACK | RST | FIN)) == SYN;

	if ((!s && !opens) || !read_segment(skb, p))
		return NEXT;
	struct steer *other = s ? partner(&p->tuple, s) : NULL;
	if (!other || (opens && gives_way(p, s, other))) {
		if (s)
			forget(&p->tuple, s);
		if (!opens || !open_steered(skb) || !(s = bpf_map_lookup_elem(&steered, &p->tuple)) || !(other = partner(&p->tuple, s)))
			return NEXT;
	}
	track_steered(p, s, other);
	__be32 *stamps = find_timestamps(p);
	if (stamps && s->from_client)
		add_be32(&stamps[0], s->clock_shift);
	else if (stamps && stamps[1])
		add_be32(&stamps[1], -s->clock_shift);
	// Go may delete the entry, and its memory be reused, at any time.
	p->reverse = s->to;
	return send_steered(skb, p);
}
