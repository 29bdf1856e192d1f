// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// The ways in which an exchange ends. While it runs the skips stand still, so rcv_next and snd_next of
// both wires are where it began.
#pragma once

#include "report.h"
#include "send.h"

// Where the request ends, on each wire.
INLINE __u32 client_request_end(const struct flow *f, const struct wire *client) { return rcv_next(client) + f->exchange.last_segment; }
INLINE __u32 leg_request_end(const struct flow *f, const struct wire *leg) { return snd_next(leg) + f->exchange.forwarded; }

// Hides the request, and the response up to a number of the leg, from both sockets.
INLINE void settle(struct flow *f, struct wire *client, struct wire *leg, __u32 response_end)
{
	struct exchange *x = &f->exchange;
	__u32 response = response_end - rcv_next(leg);

	add_skip(client, x->last_segment, response);
	add_skip(leg, response, x->delivered ? x->forwarded : 0);
}

INLINE void expect_repeat(struct wire *w, __u32 bytes)
{
	w->snd_ahead = w->snd_high + bytes;
	w->repeating = bytes != 0;
}

// Leaves the exchange to Go, from the last byte that was acknowledged on each side. Go sends the rest
// again, and TCP drops what had already arrived.
GLOBAL hand_back(struct flow *f, struct wire *client, struct wire *leg, enum reason reason)
{
	if (!f || !client || !leg)
		return 0;
	struct exchange *x = &f->exchange;

	expect_repeat(leg, x->delivered ? 0 : x->forwarded);
	expect_repeat(client, x->high - x->acked);
	settle(f, client, leg, x->acked);
	x->unfinished = true;
	// The leg's socket never saw a RST that came behind the whole response, and would wait for ever.
	f->state = f->state == FLOW_STREAM && leg->reset ? FLOW_DEAD : FLOW_USER;
	count_handback(reason);
	wake(client);
	return 0;
}

// Ends an exchange that cannot be finished. Go counts it and resets both sockets.
INLINE void abandon(struct flow *f, struct wire *client, struct wire *leg, enum reason reason)
{
	hand_back(f, client, leg, reason);
	f->state = FLOW_DEAD;
}

// A request acknowledges the previous response, which another leg may have sent. That leg is owed a bare
// ACK, which costs as much as a request. On a busy connection its own next request soon pays the debt, so
// the ACK is delayed while requests and responses keep coming, far below any retransmission timeout.
#define OWE_MS 20

GLOBAL pay_all_legs(struct __sk_buff *skb, struct flow *f)
{
	for (int i = 0; f && i < MAX_LEGS; i++) {
		struct wire *leg = f->owed & 1 << i ? SLOT(wires, f->legs[i].wire) : NULL;

		if (leg)
			also_ack_peer(skb, f->legs[i].wire, leg, (struct bare_ack){ snd_next(leg), rcv_next(leg), socket_window(leg) });
	}
	return 0;
}

// Called for each packet of a lent flow that changes its state, before the packet itself is changed.
INLINE void pay_legs(struct __sk_buff *skb, const struct packet *p, struct flow *f, bool busy)
{
	if (!f->owed || (busy && p->now_ms - f->owed_ms < OWE_MS))
		return;
	pay_all_legs(skb, f);
	f->owed = 0;
}

INLINE void owe_leg(const struct packet *p, struct flow *f)
{
	if (!f->owed)
		f->owed_ms = p->now_ms;
	f->owed |= 1 << f->exchange.leg;
}

// Ends an exchange that is counted, and whose whole response the client has acknowledged.
INLINE void finish(struct flow *f, struct wire *client, struct wire *leg)
{
	settle(f, client, leg, f->exchange.high);
	f->state = f->wanted ? FLOW_USER : FLOW_IDLE;
	if (f->wanted || f->spent)
		wake(client);
}
