// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// An ICMP error quotes a packet as it was on the wire. It must reach whoever really sent that packet,
// quoting it as they sent it, or a narrow path would stall a connection for good.
#pragma once

#include "exchange.h"
#include "steered.h"
#include "tunnel.h"

struct icmp {
	__u8 type, code;
	__u16 check;
	__be32 detail;
};

// The part of a TCP header that every error quotes: the ports and the sequence number.
#define QUOTED 8
#define MIN_MSS 256

INLINE bool is_error(const struct icmp *e, bool v6) { return v6 ? e->type < 128 : e->type == 3 || e->type == 11 || e->type == 12; }

// Returns the MTU that an error reports, or 0.
INLINE __u32 reported_mtu(const struct icmp *e, bool v6)
{
	if (v6)
		return e->type == 2 ? bpf_ntohl(e->detail) : 0;
	return e->type == 3 && e->code == 4 ? bpf_ntohl(e->detail) & 0xffff : 0;
}

// Replaces the packet with the same error for a path's peer, about its segment at seq.
GLOBAL relay_error(struct __sk_buff *skb, struct packet *p, const struct icmp *error, const struct path *to, __u32 seq)
{
	if (!p || !error || !to)
		return DROP;
	struct {
		struct icmp icmp;
		union ip ip;
	} *out = (void *)p->block;
	struct path path = *to;
	__u32 protocol = p->v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP, quote_at = sizeof(out->icmp) + ip_size(p->v6), size = quote_at + QUOTED;
	__u32 at = ETH_HLEN + ip_size(p->v6);

	reverse(p, &path.tuple);
	set_ports(p, &p->reverse);
	p->is.seq = bpf_htonl(seq);
	__builtin_memset(out, 0, sizeof(*out));
	out->icmp = (struct icmp){ error->type, error->code, 0, error->detail };
	build_ip(&out->ip, &p->reverse.tuple, p->v6, IPPROTO_TCP, p->end - p->l4_at, 0);
	out->icmp.check = ~fold16(sum_words(out, sizeof(*out)) + sum_words(&p->is, QUOTED) + (p->v6 ? sum_pseudo(&path.tuple, protocol, size) : 0));
	if (bpf_skb_load_bytes(skb, 0, &p->frame.eth, ETH_HLEN) || bpf_skb_change_tail(skb, at + sizeof(*out), 0) ||
	    bpf_skb_store_bytes(skb, at, out, sizeof(*out), 0) || bpf_skb_change_tail(skb, at + size, 0) ||
	    bpf_skb_store_bytes(skb, at + quote_at, &p->is, QUOTED, 0) || !store_headers(skb, p, &path, protocol, size))
		return DROP;
	return bpf_redirect_neigh(path.ifindex, NULL, 0, 0);
}

// Handles an error about a lent flow, whose lock the caller holds. Returns UNDECIDED if the socket is to
// get it.
GLOBAL error_on_flow(struct __sk_buff *skb, struct packet *p, const struct icmp *error, struct flow *f, __u32 id)
{
	if (!p || !error || !f)
		return DROP;
	struct wire *client = SLOT(wires, f->client), *leg = SLOT(wires, current_leg(f)->wire);
	bool on_client = id == f->client;

	if (!client || !leg || (!on_client && id != current_leg(f)->wire))
		return UNDECIDED;
	struct wire *on = on_client ? client : leg, *sender = on_client ? leg : client;
	__u32 seq = p->seq - stream_shift(sender, on), mtu = reported_mtu(error, p->v6);

	if (f->state == FLOW_TUNNEL)
		return relay_error(skb, p, error, &sender->path, seq);
	// An exchange goes to Go, whose socket cuts segments to fit. Later legs are dialled with the new MSS.
	if (mtu && (on_client ? f->state == FLOW_STREAM && between(seq, f->exchange.acked, f->exchange.high) :
				f->state == FLOW_WAIT && p->seq == snd_next(leg))) {
		__s32 mss = mtu - ip_size(p->v6) - TCP_MIN - (on->timestamps ? TIMESTAMPS_SIZE : 0);

		on->mss = MIN(on->mss, mss < MIN_MSS ? MIN_MSS : mss);
		hand_back(f, client, leg, REASON_PATH_MTU);
	}
	return UNDECIDED;
}

GLOBAL carry_error(struct __sk_buff *skb)
{
	struct packet *p = LOOKUP(packets, INBOUND);
	struct icmp error;

	if (!p || p->unusual)
		return NEXT;
	__u32 at = p->l4_at;
	if (bpf_skb_load_bytes(skb, at, &error, sizeof(error)) || !is_error(&error, p->v6) ||
	    read_ip(skb, p, at + sizeof(error), OUTBOUND) != IPPROTO_TCP || !read_ports(skb, p, OUTBOUND, QUOTED))
		return NEXT;
	p->seq = bpf_ntohl(p->was.seq);

	__u32 id = find_wire(p);
	if (!id) {
		struct steer *s = bpf_map_lookup_elem(&steered, &p->tuple);

		return s ? relay_error(skb, p, &error, &s->to, p->seq) : NEXT;
	}
	struct wire *w = SLOT(wires, id);
	struct flow *f = w ? SLOT(flows, w->flow) : NULL;
	if (!f)
		return NEXT;
	if (!lock(f))
		return DROP;
	int verdict = error_on_flow(skb, p, &error, f, id);
	unlock(f);
	if (verdict != UNDECIDED)
		return verdict;

	__be32 seq = bpf_htonl(p->seq - out_skip(w));
	if (bpf_skb_store_bytes(skb, p->l4_at + __builtin_offsetof(struct segment, seq), &seq, sizeof(seq), 0) ||
	    bpf_l4_csum_replace(skb, at + __builtin_offsetof(struct icmp, check), p->was.seq, seq, sizeof(seq)))
		return DROP;
	return NEXT;
}
