// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Reads IPv4, IPv6 and TCP headers into one form.
#pragma once

#include "common.h"
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

// An IPv4 address is mapped into IPv6, which leaves its checksum as it is.
struct address {
	union {
		__u8 bytes[16];
		__be32 words[4];
	};
};

struct tuple {
	struct address remote, local;
	__be16 remote_port, local_port;
};

enum tcp_flag { FIN = 1, SYN = 2, RST = 4, PSH = 8, ACK = 16, URG = 32 };

#define OPTION_WORDS 10
#define TIMESTAMPS_SIZE 12
#define OPTION_NOPS 0x01010101
#define OPTION_TIMESTAMPS bpf_htonl(0x0101080a)
#define OPTION_SACK_AND_TIMESTAMPS bpf_htonl(0x0402080a)
#define OPTION_SACK(words) bpf_htonl(0x01010500 | (4 * (words) - 2))

struct segment {
	__be16 source, dest;
	__be32 seq, ack;
	__u8 offset, flags;
	__be16 window;
	__u16 check;
	__be16 urgent;
	__be32 options[OPTION_WORDS];
};
#define TCP_MIN 20

union ip {
	struct iphdr v4;
	struct ipv6hdr v6;
};

// Where a packet is sent.
struct path {
	struct tuple tuple;
	__u32 ifindex;
};

struct packet {
	__u64 now_ns;
	__u32 now_ms;
	struct tuple tuple;
	union ip ip;
	// The TCP header as it stands in the packet, and as it is to become.
	struct segment was, is;
	__u32 seq, ack, len;
	// Offsets in the frame. The packet may end before the frame does.
	__u32 l4_at, payload_at, end;
	__u8 flags, v6, stamped;
	// IP options, an extension header or a fragment: translated for the socket, and never forwarded.
	__u8 unusual;
	// The index of the first SACK edge in the options, and the number of option words.
	__u8 sack_at, words;
	// A layout of options that no common stack uses. It is blanked, since it may hide SACK edges.
	__u8 odd_options;

	// Room to build in.
	struct path reverse;
	struct {
		__u8 pad[2];
		struct ethhdr eth;
		union ip ip;
		// The TCP header follows the IP header at once, so with IPv4 it starts earlier.
		struct segment room;
	} frame;
	__u64 block[64];
};

// Ingress may send a packet, and so run egress on the same CPU before it has finished.
enum direction { INBOUND, OUTBOUND };
MAP(packets, PERCPU_ARRAY, 0, 2, __u32, struct packet);

// Copies a fixed number of words from the frame. Headers nearly always lie in its linear part, where
// that needs no call. Nothing is written that way, since every packet would then be copied first.
INLINE bool load(struct __sk_buff *skb, __u64 at, void *to, const int size)
{
	OPAQUE(at);
	if (at < 256) {
		const void *from = (void *)(long)skb->data + at;

		if (from + size <= (void *)(long)skb->data_end) {
#pragma unroll
			for (int k = 0; k < size; k += 4)
				*(alias32_t *)(to + k) = *(alias32_t *)(from + k);
			return true;
		}
	}
	return !bpf_skb_load_bytes(skb, at, to, size);
}

INLINE bool is_v4(const struct address *a)
{
	return !(a->words[0] | a->words[1]) && a->words[2] == bpf_htonl(0xffff);
}

INLINE void map_v4(struct address *a, __be32 v4)
{
	*a = (struct address){ .words = { 0, 0, bpf_htonl(0xffff), v4 } };
}

INLINE int read_ipv4(struct __sk_buff *skb, struct packet *p, __u32 at, struct address *from, struct address *to)
{
	struct iphdr *ip = &p->ip.v4;

	if (!load(skb, at, ip, sizeof(*ip)) || ip->version != 4 || ip->ihl < 5 || ip->frag_off & bpf_htons(0x1fff))
		return 0;
	map_v4(from, ip->saddr);
	map_v4(to, ip->daddr);
	p->unusual = ip->ihl != 5 || ip->frag_off & bpf_htons(0x2000);
	p->l4_at = at + ip->ihl * 4;
	p->end = ip->tot_len ? at + bpf_ntohs(ip->tot_len) : skb->len; // zero in a GSO packet above 64 KiB
	return ip->protocol;
}

INLINE int read_ipv6(struct __sk_buff *skb, struct packet *p, __u32 at, struct address *from, struct address *to)
{
	struct ipv6hdr *ip = &p->ip.v6;

	if (!load(skb, at, ip, sizeof(*ip)) || ip->version != 6)
		return 0;
	*from = *(struct address *)&ip->saddr;
	*to = *(struct address *)&ip->daddr;
	if (is_v4(from) || is_v4(to))
		return 0;
	p->unusual = false;
	p->l4_at = at + sizeof(*ip);
	p->end = ip->payload_len ? p->l4_at + bpf_ntohs(ip->payload_len) : skb->len;

	__u8 next = ip->nexthdr;
	for (int i = 0; i < 6; i++) {
		struct {
			__u8 next, size;
			__be16 fragment;
		} extension;

		if (next != IPPROTO_HOPOPTS && next != IPPROTO_ROUTING && next != IPPROTO_DSTOPTS && next != IPPROTO_FRAGMENT)
			break;
		if (bpf_skb_load_bytes(skb, p->l4_at, &extension, sizeof(extension)) ||
		    (next == IPPROTO_FRAGMENT && extension.fragment & bpf_htons(0xfff8)))
			return 0;
		p->unusual = true;
		p->l4_at += 8 + extension.size * 8;
		next = extension.next;
	}
	return next;
}

// Reads the IP header at an offset, and returns its protocol or 0.
INLINE int read_ip(struct __sk_buff *skb, struct packet *p, __u32 at, enum direction direction)
{
	struct address *from = &p->tuple.remote, *to = &p->tuple.local;
	if (direction == OUTBOUND) {
		from = &p->tuple.local;
		to = &p->tuple.remote;
	}
	p->v6 = skb->protocol == bpf_htons(ETH_P_IPV6);
	if (p->v6)
		return read_ipv6(skb, p, at, from, to);
	return skb->protocol == bpf_htons(ETH_P_IP) ? read_ipv4(skb, p, at, from, to) : 0;
}

// Completes the tuple, which is all that most packets need.
INLINE bool read_ports(struct __sk_buff *skb, struct packet *p, enum direction direction, const int size)
{
	if (!load(skb, p->l4_at, &p->was, size))
		return false;
	p->tuple.remote_port = direction == INBOUND ? p->was.source : p->was.dest;
	p->tuple.local_port = direction == INBOUND ? p->was.dest : p->was.source;
	return true;
}

INLINE void read_clock(struct packet *p)
{
	p->now_ns = bpf_ktime_get_ns();
	p->now_ms = p->now_ns / 1000000;
}

// Reads the rest of a TCP header. Returns false if it is malformed.
INLINE bool read_segment(struct __sk_buff *skb, struct packet *p)
{
	__u64 size = (p->was.offset >> 4) * 4;

	p->payload_at = p->l4_at + size;
	size -= TCP_MIN;
	if (size > sizeof(p->was.options) || p->payload_at > p->end || p->end > skb->len)
		return false;
	__builtin_memset(p->was.options, 0, sizeof(p->was.options));
	p->words = size / 4;
	if (size == TIMESTAMPS_SIZE) {
		if (!load(skb, p->l4_at + TCP_MIN, p->was.options, TIMESTAMPS_SIZE))
			return false;
	} else if (size) {
		BOUND(size, 4, sizeof(p->was.options));
		if (bpf_skb_load_bytes(skb, p->l4_at + TCP_MIN, p->was.options, size))
			return false;
	}
	p->is = p->was;
	p->seq = bpf_ntohl(p->was.seq);
	p->ack = bpf_ntohl(p->was.ack);
	p->len = p->end - p->payload_at;
	p->flags = p->was.flags;
	p->stamped = p->words >= 3 && p->was.options[0] == OPTION_TIMESTAMPS;

	__u32 first = p->stamped ? 3 : 0, rest = p->words - first;
	p->sack_at = first + 1;
	p->odd_options = rest && (!(rest & 1) || (p->stamped ? p->was.options[3] : p->was.options[0]) != OPTION_SACK(rest));
	read_clock(p);
	return true;
}

// The sequence number that follows the segment.
INLINE __u32 seq_end(const struct packet *p) { return p->seq + p->len + (p->flags & FIN); }

// The size of the segments that the packet is, or will be cut into.
INLINE __u32 segment_size(struct __sk_buff *skb, const struct packet *p) { return skb->gso_size ?: p->len; }
