// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// A wire is one of the agent's TCP connections. The kernel moves bytes on it that its socket never sees,
// so the two count differently:
//
//	number on the wire = number in the socket + bytes skipped in that direction
//
// Every packet of the socket is shifted by the skips, for as long as the socket has packets.
#pragma once

#include "rewrite.h"

// A request and its response often pass on different CPUs, so what an exchange writes has a cache line
// to itself.
struct wire {
	struct path path;
	__u8 link[2 * ETH_ALEN];
	__u32 link_ms;

	// Set by Go: the flow that last borrowed the wire, and what Go had read and written then.
	__u32 flow, read, written;
	// The largest payload that reaches the peer.
	__u16 mss;
	__u8 own_scale, peer_scale;
	__u8 timestamps, sack, dialed;

	// Whether tc has seen the socket send on this tuple, and receive after that.
	__u8 learned, heard;
	// Which way a FIN has passed, and whether either end has reset.
	__u8 fin_in, fin_out, reset;
	// The socket's packets are dropped, since a tunnel has left it behind.
	__u8 muted;
	// The socket has not yet shown that it has sent again what the kernel sent, up to snd_ahead.
	__u8 repeating;
	// The window stays where it is, so that a tunnel's sockets run dry.
	__u8 frozen;

	// In the socket's numbers: the first byte of each stream, the highest passed up or sent, the highest
	// that the peer has acknowledged to the socket, and the end of the socket's window.
	__u32 rcv_base, snd_base, rcv_high, snd_high, snd_acked, snd_ahead, rcv_edge;
	// The socket's timestamp clock less the kernel's.
	__u32 ts_offset;

	// Bytes skipped inward, in the low half, and outward: one word, so that they change together.
	__u64 skip CACHE_LINE;
	// The socket's bytes before this have arrived, and a skip may have moved them: it must not resend them.
	__u32 snd_floor;
	// Requests that the kernel may still send on this leg.
	__u32 quota;
	// The peer's latest window and timestamp, and when it last sent payload.
	__u32 peer_window;
	__be32 ts_recent;
	__u32 heard_ms;
};

SLOTS(wires, 128, struct wire);
HASH(tuples, 128 * PAGE_SLOTS, struct tuple, __u32);

// What Go knows of the wires, by remote port XOR local port. It spares most packets the hash map.
struct port_index {
	// Whether there is any. A packet that belongs to none is passed on without being read properly.
	__u32 bits[(1 << 16) / 32];
	// One of them, or 0. No tuple has another wire in tuples than the one that is here.
	__u32 wires[1 << 16];
};
MAP(port_indexes, ARRAY, BPF_F_MMAPABLE, 1, __u32, struct port_index);

INLINE __u64 port_key(__be16 a, __be16 b)
{
	__u64 key = a ^ b;

	OPAQUE(key);
	return key & 0xffff;
}

INLINE bool is_unwatched_tcp(struct __sk_buff *skb)
{
	const void *data = (void *)(long)skb->data + ETH_HLEN, *end = (void *)(long)skb->data_end;
	const struct iphdr *v4 = data;
	const struct ipv6hdr *v6 = data;
	const struct port_index *index = LOOKUP(port_indexes, 0);
	const __be16 *ports;

	if (skb->protocol == bpf_htons(ETH_P_IP) && (void *)(v4 + 1) <= end && v4->ihl == 5 && v4->protocol == IPPROTO_TCP)
		ports = (void *)(v4 + 1);
	else if (skb->protocol == bpf_htons(ETH_P_IPV6) && (void *)(v6 + 1) <= end && v6->nexthdr == IPPROTO_TCP)
		ports = (void *)(v6 + 1);
	else
		return false;
	if (!index || (void *)(ports + 2) > end)
		return false;

	__u64 key = port_key(ports[0], ports[1]);
	return !(index->bits[key / 32] >> key % 32 & 1);
}

// Returns the id of the packet's wire, or 0.
INLINE __u32 find_wire(const struct packet *p)
{
	const struct port_index *index = LOOKUP(port_indexes, 0);
	__u32 likely = index ? READ_ONCE(index->wires[port_key(p->tuple.remote_port, p->tuple.local_port)]) : 0;
	const struct wire *w = likely ? SLOT(wires, likely) : NULL;

	if (w) {
		TOUCH(w);
		if (same_words(&w->path.tuple, &p->tuple, sizeof(p->tuple)))
			return likely;
	}
	__u32 *id = bpf_map_lookup_elem(&tuples, &p->tuple);
	return id ? *id : 0;
}

INLINE void forget_wire(const struct packet *p, __u32 id)
{
	struct port_index *index = LOOKUP(port_indexes, 0);

	if (index)
		__sync_val_compare_and_swap(&index->wires[port_key(p->tuple.remote_port, p->tuple.local_port)], id, 0);
	bpf_map_delete_elem(&tuples, &p->tuple);
}

// How long link addresses are used before the neighbour table is asked again.
#define LINK_FRESH_MS 1000

INLINE __u32 in_skip(const struct wire *w) { return w->skip; }
INLINE __u32 out_skip(const struct wire *w) { return w->skip >> 32; }

INLINE void add_skip(struct wire *w, __u32 in, __u32 out)
{
	if (out)
		WRITE_ONCE(w->snd_floor, w->snd_high);
	WRITE_ONCE(w->skip, (__u64)(out_skip(w) + out) << 32 | (in_skip(w) + in));
}

// Where the streams stand on the wire while Go is not using them.
INLINE __u32 rcv_next(const struct wire *w) { return w->rcv_base + w->read + in_skip(w); }
INLINE __u32 snd_next(const struct wire *w) { return w->snd_base + w->written + out_skip(w); }

// What to add to a number of the stream from one wire, to get its number on the other.
INLINE __u32 stream_shift(const struct wire *from, const struct wire *to) { return snd_next(to) - rcv_next(from); }

// What a peer may send when its next bytes could go to the socket.
INLINE __u32 socket_window(const struct wire *w)
{
	__s32 room = w->rcv_edge - w->rcv_high;

	return room > 0 ? room : 0;
}

// Whether Go has read all that was passed up, and the socket has sent exactly what Go wrote.
INLINE bool in_step(const struct wire *w)
{
	return w->learned && !w->reset && !w->fin_in && w->rcv_high == w->rcv_base + w->read &&
	       w->snd_high == w->snd_base + w->written;
}

// Whether the peer may have more than the socket has sent.
INLINE bool is_behind(const struct wire *w) { return w->repeating && before(w->snd_high, w->snd_ahead); }

// Raises a mark that several CPUs write. Zero stands for one that is not set.
INLINE void raise(__u32 *mark, __u32 to)
{
	__u32 seen = READ_ONCE(*mark);

	for (int i = 0; i < 3 && (!seen || after(to, seen)); i++) {
		__u32 found = __sync_val_compare_and_swap(mark, seen, to);

		if (found == seen)
			break;
		seen = found;
	}
}

INLINE __u32 offered_window(const struct packet *p, const struct wire *from)
{
	return bpf_ntohs(p->was.window) << from->peer_scale;
}

INLINE void note_peer(const struct packet *p, struct wire *from)
{
	from->peer_window = offered_window(p, from);
	if (p->len)
		from->heard_ms = p->now_ms;
	if (p->stamped)
		from->ts_recent = p->was.options[1];
}

// Gives a packet from the peer to the socket.
GLOBAL pass_up(struct __sk_buff *skb, struct packet *p, struct wire *w)
{
	if (!p || !w)
		return DROP;
	__u64 skip = READ_ONCE(w->skip);
	__u32 seq = p->seq - (__u32)skip, ack = p->ack - (skip >> 32), end = seq_end(p) - (__u32)skip;
	bool acceptable = !w->learned || (!after(seq, w->rcv_edge) && !before(end, w->rcv_high - (1 << 30)));

	if (acceptable && end != seq) {
		w->fin_in |= p->flags & FIN && (!w->learned || !before(end, w->rcv_high));
		raise(&w->rcv_high, end);
	}
	if (p->flags & RST && seq == w->rcv_high)
		w->reset = true;
	if (w->learned && acceptable && p->flags & ACK) {
		// The socket would discard a segment that acknowledges what it has yet to repeat.
		if (is_behind(w) && between(ack, w->snd_high, w->snd_ahead))
			ack = w->snd_high;
		if (between(ack, w->snd_acked, w->snd_high)) {
			w->snd_acked = ack;
			w->heard = true;
			note_peer(p, w);
		}
	}
	if (!skip && ack == p->ack)
		return NEXT;
	renumber(p, seq, ack, ack + (__u32)(skip >> 32) == p->ack);
	return restamp(skb, p) ? NEXT : DROP;
}

// Returns the socket that has just sent a packet, if the packet still has the socket's numbers.
INLINE struct bpf_tcp_sock *sender(struct __sk_buff *skb, const struct packet *p)
{
	struct bpf_sock *sk = skb->sk;
	struct bpf_tcp_sock *tcp;

	if (!sk || !(sk = bpf_sk_fullsock(sk)) || !(tcp = bpf_tcp_sock(sk)))
		return NULL;
	return p->flags & ACK && p->ack == tcp->rcv_nxt && between(p->seq, tcp->snd_una - 1, tcp->snd_nxt) ? tcp : NULL;
}

// Takes the socket's numbers from the first packet that it sends while tc is watching.
INLINE void learn(struct __sk_buff *skb, struct packet *p, struct wire *w)
{
	struct bpf_tcp_sock *tcp = sender(skb, p);

	if (!tcp || p->stamped != w->timestamps || p->odd_options || p->unusual)
		return;
	w->rcv_base = tcp->rcv_nxt - tcp->bytes_received;
	w->snd_base = tcp->snd_una - tcp->bytes_acked + w->dialed; // a dialling socket counts its SYN
	w->snd_acked = w->snd_floor = tcp->snd_una;
	w->snd_high = tcp->snd_nxt;
	w->rcv_edge = p->ack;
	w->ts_offset = bpf_ntohl(p->was.options[1]) - p->now_ms;
	w->path.ifindex = skb->ifindex;
	WRITE_ONCE(w->learned, true);
}

INLINE void learn_link(struct __sk_buff *skb, struct packet *p, struct wire *w)
{
	bpf_skb_load_bytes(skb, 0, w->link, sizeof(w->link));
	w->link_ms = p->now_ms;
}

// What the socket acknowledges it has received, even if that was before tc watched it.
INLINE void note_socket_ack(struct packet *p, struct wire *w)
{
	__u32 edge = p->ack + (bpf_ntohs(p->was.window) << w->own_scale);

	raise(&w->rcv_high, p->ack);
	if (has_sack(p) && !p->odd_options)
		raise(&w->rcv_high, bpf_ntohl(p->stamped ? p->was.options[5] : p->was.options[2]));
	if (!w->frozen || before(edge, w->rcv_edge))
		w->rcv_edge = edge;
	else
		p->is.window = bpf_htons(after(w->rcv_edge, p->ack) ? (w->rcv_edge - p->ack) >> w->own_scale : 0);
}

// A segment that is dropped after tc, as by a full queue, counts for the socket as never sent. It would then
// discard every ACK up to the mark that the segment left, so while it repeats, its own word counts.
INLINE void follow_repeat(struct __sk_buff *skb, const struct packet *p, struct wire *w)
{
	const struct bpf_tcp_sock *tcp = sender(skb, p);

	if (!tcp)
		return;
	__u32 sent = tcp->snd_nxt, high = after(seq_end(p), sent) ? seq_end(p) : sent;

	if (after(w->snd_acked, high))
		w->snd_acked = high;
	WRITE_ONCE(w->snd_high, high);
	w->repeating = before(sent, w->snd_ahead);
}

// Puts a packet from the socket on the wire. Returns UNDECIDED for a retransmission from below the floor.
GLOBAL pass_down(struct __sk_buff *skb, struct packet *p, struct wire *w)
{
	if (!p || !w)
		return DROP;
	if (!w->learned)
		learn(skb, p, w);
	// On another interface a packet is either passing a lower device, shifted already, or its route has moved.
	__u32 ifindex = skb->ifindex;
	bool moved = ifindex != w->path.ifindex;
	if (!w->learned || (moved && !sender(skb, p)))
		return NEXT;
	// A bare RST is the answer to a peer that has outlived the socket.
	if (w->muted && p->flags != RST)
		return DROP;
	if (moved || p->now_ms - w->link_ms > LINK_FRESH_MS / 2) {
		w->path.ifindex = ifindex;
		learn_link(skb, p, w);
	}

	__u64 skip = READ_ONCE(w->skip);
	__u32 seq = p->seq;

	if (p->len && before(seq, READ_ONCE(w->snd_floor)))
		return UNDECIDED;
	if (w->snd_high - w->snd_floor > 1 << 30)
		w->snd_floor = w->snd_high - (1 << 30);
	if (p->flags & RST) {
		// The peer would ignore a RST from behind what the kernel has sent it.
		if (is_behind(w) && seq == w->snd_high && p->flags & ACK)
			seq = w->snd_ahead;
		w->reset = true;
	} else {
		raise(&w->snd_high, seq_end(p));
		w->fin_out |= p->flags & FIN;
		if (w->repeating)
			follow_repeat(skb, p, w);
		note_socket_ack(p, w);
	}
	if (p->stamped) {
		// The peer drops a segment whose timestamp runs backwards, so the later of the two clocks wins.
		__s32 ahead = bpf_ntohl(p->was.options[1]) - p->now_ms - w->ts_offset;

		if (ahead > 0)
			w->ts_offset += ahead;
		else if (skip)
			add_be32(&p->is.options[1], -ahead);
		// The socket has missed the peer's timestamps, and an old echo would look like a long round trip.
		if (skip && p->flags & ACK && after(bpf_ntohl(w->ts_recent), bpf_ntohl(p->was.options[2])))
			p->is.options[2] = w->ts_recent;
	}
	if (!skip && seq == p->seq && p->is.window == p->was.window)
		return NEXT;
	renumber(p, seq + (skip >> 32), p->ack + (__u32)skip, true);
	return restamp(skb, p) ? NEXT : DROP;
}
