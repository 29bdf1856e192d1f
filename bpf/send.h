// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Sends packets on a wire as if its socket had.
#pragma once

#include "wire.h"
#include <linux/if_packet.h>

// A program can only clone the packet that it holds. To send a second one it writes an order in the
// clone's control block, and the program at the hook where the clone arrives carries it out.
enum order {
	ORDER_ACK_PEER,
	ORDER_ACK_SOCKET,
	ORDER_LEARN_LINK,
	// The packet has been shifted, and must not be again if it rises through a stacked interface.
	ORDER_LEAVE_ALONE,
};
enum order_word { CB_ORDER, CB_WIRE, CB_SEQ, CB_ACK, CB_WINDOW };

// Random, and added to an order, since the control block holds leftovers from other layers.
volatile const __u32 order_key;

INLINE bool has_order(struct __sk_buff *skb, enum order order)
{
	if (skb->cb[CB_ORDER] != order_key + order)
		return false;
	skb->cb[CB_ORDER] = 0;
	return true;
}

INLINE __be16 scaled(__u32 window, __u32 scale) { return bpf_htons(MIN(window >> scale, 0xffff)); }

INLINE void set_link(struct packet *p, const __u8 *link)
{
	__builtin_memcpy(__builtin_assume_aligned(&p->frame.eth, 2), __builtin_assume_aligned(link, 2), 2 * ETH_ALEN);
}

// Gives p->is what the socket of a wire would: its window scale and its clock.
INLINE void speak_as(struct packet *p, const struct wire *w, __u32 window)
{
	p->is.offset &= 0xf0;
	p->is.window = scaled(window, w->own_scale);
	if (p->stamped) {
		p->is.options[1] = bpf_htonl(p->now_ms + w->ts_offset);
		p->is.options[2] = w->ts_recent;
	}
	set_link(p, w->link);
}

// Starts a new header in p->is.
INLINE void begin_segment(struct packet *p, bool stamped, __u32 seq, __u32 ack, __u8 flags)
{
	p->is.seq = bpf_htonl(seq);
	p->is.ack = bpf_htonl(ack);
	p->is.offset = stamped ? 8 << 4 : 5 << 4;
	p->is.flags = flags;
	p->is.urgent = 0;
	p->is.options[0] = OPTION_TIMESTAMPS;
	p->stamped = stamped;
}

// The veths on which sending does nothing but pass a packet to the other end, each at its index modulo
// the size. Putting it there at once saves a queue and a software interrupt.
enum { SHORTCUTS = 256 };
MAP(shortcuts, ARRAY, 0, SHORTCUTS, __u32, __u32);

// Sends a packet that has come in. Unless its link addresses are fresh, the stack finds them and egress
// learns them.
INLINE int send_frame(struct __sk_buff *skb, const struct path *to, bool fresh)
{
	__u32 ifindex = to->ifindex, *shortcut = LOOKUP(shortcuts, ifindex % SHORTCUTS);

	if (!fresh) {
		skb->cb[CB_ORDER] = order_key + ORDER_LEARN_LINK;
		return bpf_redirect_neigh(ifindex, NULL, 0, 0);
	}
	if (!shortcut || *shortcut != ifindex)
		return bpf_redirect(ifindex, 0);
	// A veth clears these, which mean something else in another namespace.
	skb->mark = skb->priority = 0;
	return bpf_redirect_peer(ifindex, 0);
}

INLINE int transmit(struct __sk_buff *skb, const struct packet *p, const struct wire *w)
{
	return send_frame(skb, &w->path, p->now_ms - w->link_ms <= LINK_FRESH_MS);
}

// Forwards the packet, which the caller has renumbered.
INLINE int forward(struct __sk_buff *skb, struct packet *p, struct wire *to, __u32 window)
{
	speak_as(p, to, window);
	return readdress(skb, p, &to->path) ? transmit(skb, p, to) : DROP;
}

struct bare_ack {
	__u32 seq, ack, window;
};

// Turns the packet into a bare ACK for a wire's peer.
GLOBAL become_ack(struct __sk_buff *skb, struct packet *p, struct wire *to, const struct bare_ack *a)
{
	if (!p || !to || !a)
		return false;
	begin_segment(p, to->timestamps, a->seq, a->ack, ACK);
	speak_as(p, to, a->window);
	return reshape(skb, p, &to->path, 0) && seal(skb, p, &to->path);
}

// Sends a bare ACK in place of the packet.
INLINE int answer(struct __sk_buff *skb, struct packet *p, struct wire *to, struct bare_ack a)
{
	return become_ack(skb, p, to, &a) ? transmit(skb, p, to) : DROP;
}

INLINE void give_order(struct __sk_buff *skb, enum order order, __u32 wire, struct bare_ack a)
{
	skb->cb[CB_ORDER] = order_key + order;
	skb->cb[CB_WIRE] = wire;
	skb->cb[CB_SEQ] = a.seq;
	skb->cb[CB_ACK] = a.ack;
	skb->cb[CB_WINDOW] = a.window;
}

INLINE void clone_with(struct __sk_buff *skb, enum order order, __u32 wire, struct bare_ack a, __u32 ifindex)
{
	give_order(skb, order, wire, a);
	bpf_clone_redirect(skb, ifindex, order == ORDER_ACK_SOCKET ? BPF_F_INGRESS : 0);
	skb->cb[CB_ORDER] = 0;
}

// Sends a bare ACK as well as the packet.
INLINE void also_ack_peer(struct __sk_buff *skb, __u32 id, const struct wire *to, struct bare_ack a)
{
	clone_with(skb, ORDER_ACK_PEER, id, a, to->path.ifindex);
}

// The socket will not get this packet, which acknowledges all that it has sent: tell it so, or it would
// retransmit.
INLINE void also_ack_socket(struct __sk_buff *skb, __u32 id, const struct wire *w)
{
	if (w->snd_acked != w->snd_high)
		clone_with(skb, ORDER_ACK_SOCKET, id, (struct bare_ack){ w->rcv_high, w->snd_high, w->peer_window }, skb->ifindex);
}

// The socket has missed that ACK, and is retransmitting: turn its packet into the ACK.
INLINE int bounce_ack(struct __sk_buff *skb, __u32 id, const struct wire *w)
{
	give_order(skb, ORDER_ACK_SOCKET, id, (struct bare_ack){ w->rcv_high, w->snd_floor, w->peer_window });
	return bpf_redirect(skb->ifindex, BPF_F_INGRESS);
}

INLINE int obey_ack_peer(struct __sk_buff *skb, struct packet *p)
{
	struct wire *w = SLOT(wires, skb->cb[CB_WIRE]);
	struct bare_ack a = { skb->cb[CB_SEQ], skb->cb[CB_ACK], skb->cb[CB_WINDOW] };

	read_clock(p);
	return become_ack(skb, p, w, &a) ? NEXT : DROP;
}

INLINE int obey_ack_socket(struct __sk_buff *skb, struct packet *p)
{
	struct wire *w = SLOT(wires, skb->cb[CB_WIRE]);

	if (!w)
		return DROP;
	// Newer packets may have overtaken this one, so it bears no timestamp that could look stale.
	begin_segment(p, false, skb->cb[CB_SEQ], skb->cb[CB_ACK], ACK);
	p->is.window = scaled(skb->cb[CB_WINDOW], w->peer_scale);
	reverse(p, &w->path.tuple);
	if (bpf_skb_load_bytes(skb, 0, &p->frame.eth, ETH_HLEN) || !reshape(skb, p, &p->reverse, 0) || !seal(skb, p, &p->reverse))
		return DROP;
	bpf_skb_change_type(skb, PACKET_HOST);
	raise(&w->snd_acked, bpf_ntohl(p->is.ack));
	return NEXT;
}
