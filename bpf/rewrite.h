// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// The packet rewriter, for both families and every lane. A caller edits p->is, then stores it in place,
// sends it down another path, or builds a new packet around it. Each returns false if a helper failed.
#pragma once

#include "checksum.h"

#define TTL 64
#define CHECK_AT __builtin_offsetof(struct segment, check)

INLINE void add_be32(__be32 *field, __u32 delta) { *field = bpf_htonl(bpf_ntohl(*field) + delta); }

INLINE __u32 ip_size(bool v6) { return v6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr); }

// Moves the SACK edges by delta, or blanks them.
GLOBAL edit_sack(struct packet *p, __u32 delta, bool keep)
{
	if (!p)
		return 0;
	for (__u32 i = 0; i < OPTION_WORDS && i < p->words; i++) {
		if (i + 1 < p->sack_at)
			continue;
		if (!keep || p->odd_options)
			p->is.options[i] = OPTION_NOPS;
		else if (i >= p->sack_at)
			add_be32(&p->is.options[i], delta);
	}
	return 0;
}

INLINE bool has_sack(const struct packet *p) { return p->words >= p->sack_at; }

// Sets the sequence numbers. SACK edges move with the acknowledgement.
INLINE void renumber(struct packet *p, __u32 seq, __u32 ack, bool keep_sack)
{
	p->is.seq = bpf_htonl(seq);
	if (p->flags & ACK)
		p->is.ack = bpf_htonl(ack);
	if (has_sack(p))
		edit_sack(p, ack - p->ack, keep_sack);
}

INLINE __u32 header_size(const struct packet *p) { return (p->is.offset >> 4) * 4; }

// Brings the checksum up to date with the edits, once they are stored.
INLINE bool sum_edits(struct __sk_buff *skb, struct packet *p)
{
	return !bpf_l4_csum_replace(skb, p->l4_at + CHECK_AT, 0,
				    sum_change(sum_words(&p->was, sizeof(p->was)), sum_words(&p->is, sizeof(p->is))), 0);
}

// Stores the edited TCP header.
INLINE bool restamp(struct __sk_buff *skb, struct packet *p)
{
	__u64 size = header_size(p);

	BOUND(size, TCP_MIN, sizeof(p->is));
	return !bpf_skb_store_bytes(skb, p->l4_at, &p->is, size, 0) && sum_edits(skb, p);
}

// Fills in an IP header from the local end of a tuple to the remote one.
INLINE void build_ip(union ip *ip, const struct tuple *t, bool v6, __u8 protocol, __u32 l4_size, __be16 id)
{
	if (v6) {
		ip->v6 = (struct ipv6hdr){
			.version = 6,
			.payload_len = l4_size > 0xffff ? 0 : bpf_htons(l4_size),
			.nexthdr = protocol,
			.hop_limit = TTL,
		};
		*(struct address *)&ip->v6.saddr = t->local;
		*(struct address *)&ip->v6.daddr = t->remote;
		return;
	}
	__u32 size = sizeof(ip->v4) + l4_size;
	ip->v4 = (struct iphdr){
		.version = 4,
		.ihl = 5,
		.tot_len = size > 0xffff ? 0 : bpf_htons(size),
		.id = id,
		.frag_off = bpf_htons(0x4000),
		.ttl = TTL,
		.protocol = protocol,
	};
	ip->v4.saddr = t->local.words[3];
	ip->v4.daddr = t->remote.words[3];
	ip->v4.check = ~fold16(sum_words(ip, sizeof(ip->v4)));
}

// Stores the link header in p->frame, an IP header for a path and, for TCP, p->is. It changes family if
// need be.
INLINE bool store_headers(struct __sk_buff *skb, struct packet *p, const struct path *to, __u32 protocol, __u32 l4_size)
{
	bool v6 = !is_v4(&to->tuple.local);

	p->frame.eth.h_proto = v6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
	if (v6 != p->v6 && bpf_skb_change_proto(skb, p->frame.eth.h_proto, 0))
		return false;
	build_ip(&p->frame.ip, &to->tuple, v6, protocol, l4_size, p->v6 ? 0 : p->ip.v4.id);
	p->l4_at = ETH_HLEN + ip_size(v6);
	*(struct segment *)((void *)&p->frame.ip + ip_size(v6)) = p->is;

	__u64 size = p->l4_at + (protocol == IPPROTO_TCP ? header_size(p) : 0);
	BOUND(size, ETH_HLEN, sizeof(p->frame) - sizeof(p->frame.pad));
	return !bpf_skb_store_bytes(skb, 0, &p->frame.eth, size, 0);
}

INLINE void set_ports(struct packet *p, const struct path *to)
{
	p->is.source = to->tuple.local_port;
	p->is.dest = to->tuple.remote_port;
}

// Readdresses the packet, and keeps its payload.
INLINE bool readdress(struct __sk_buff *skb, struct packet *p, const struct path *to)
{
	if (p->unusual)
		return false;
	__u32 addresses = sum_change(sum_addresses(&p->tuple), sum_addresses(&to->tuple));

	set_ports(p, to);
	if (!store_headers(skb, p, to, IPPROTO_TCP, p->end - p->l4_at) || !sum_edits(skb, p) ||
	    bpf_l4_csum_replace(skb, p->l4_at + CHECK_AT, 0, addresses, BPF_F_PSEUDO_HDR))
		return false;
	// The sum that some NICs attach to a frame: the helper assumes that an IPv4 header absorbs the change.
	if (p->v6 && p->l4_at == ETH_HLEN + sizeof(struct ipv6hdr))
		bpf_csum_update(skb, fold32((__u64)addresses + sum_change(sum_words(&p->ip, 8), sum_words(&p->frame.ip, 8))));
	return true;
}

// Makes the packet a segment with the header p->is and room for a payload, which the caller stores at
// p->payload_at before it calls seal.
INLINE bool reshape(struct __sk_buff *skb, struct packet *p, const struct path *to, __u32 payload)
{
	if (p->unusual)
		return false;
	__u32 header = header_size(p), size = p->l4_at + header + payload;

	set_ports(p, to);
	p->is.check = 0;
	// Only a change of size voids the sum that some NICs attach to a frame.
	if (size == skb->len)
		bpf_skb_change_tail(skb, size + 1, 0);
	if (bpf_skb_change_tail(skb, size, 0) || !store_headers(skb, p, to, IPPROTO_TCP, header + payload))
		return false;
	p->payload_at = p->l4_at + header;
	p->end = p->payload_at + payload;
	return true;
}

// Gives a reshaped packet its checksum.
INLINE bool seal(struct __sk_buff *skb, struct packet *p, const struct path *to)
{
	__u32 at = p->l4_at + CHECK_AT;
	__u16 check[2] __attribute__((aligned(4))) = {};

	// A first change of 1 tells whether the field takes the payload's sum, which offload makes needless.
	if (bpf_l4_csum_replace(skb, at, 0, 1, 0) || !load(skb, at, check, sizeof(check)))
		return false;
	if (check[0] && bpf_l4_csum_replace(skb, at, 0, (__u16)sum_frame(skb, p, p->l4_at, p->end), 0))
		return false;
	return !bpf_l4_csum_replace(skb, at, 0, sum_pseudo(&to->tuple, IPPROTO_TCP, p->end - p->l4_at), BPF_F_PSEUDO_HDR);
}

// Points p->reverse from the remote end of a tuple to the local one.
INLINE void reverse(struct packet *p, const struct tuple *t)
{
	p->reverse.tuple.local = t->remote;
	p->reverse.tuple.remote = t->local;
	p->reverse.tuple.local_port = t->remote_port;
	p->reverse.tuple.remote_port = t->local_port;
}
