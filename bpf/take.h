// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// What a client's packet does to an IDLE flow.
#pragma once

#include "compose.h"
#include "draw.h"
#include "exchange.h"
#include "send.h"

// Room for the forwarding headers, when judging whether a request is worth waiting for.
#define ADDED_GUESS 96

// lane.SafeIdle.
volatile const __u32 safe_idle_ms;

// Whether the text holds the request's body too.
INLINE bool is_whole(const struct head *h) { return h->end + h->length == h->text.len; }

// Whether a leg can carry an exchange with this client.
INLINE bool fits(const struct wire *leg, const struct wire *client)
{
	return in_step(leg) && leg->heard && leg->snd_acked == leg->snd_high && leg->timestamps == client->timestamps &&
	       leg->sack == client->sack;
}

// Sets the exchange's leg, and returns an enum reason.
GLOBAL choose_leg(struct flow *f, const struct wire *client, __u32 service)
{
	int reason = REASON_NO_LEG;

	for (int i = 0; f && client && i < MAX_LEGS; i++) {
		struct wire *leg;

		if (f->legs[i].service != service || f->spent & 1 << i || !(leg = SLOT(wires, f->legs[i].wire)))
			continue;
		if (!leg->quota) {
			reason = REASON_LEG_QUOTA;
			continue;
		}
		f->exchange.leg = i;
		return fits(leg, client) ? REASON_NONE : REASON_LEG_UNFIT;
	}
	return reason;
}

INLINE struct saved *saved_request(struct flow *f, __u32 id)
{
	static const struct saved blank;
	struct saved *s = LOOKUP(requests, id);

	if (s)
		return s;
	f->saved = true;
	bpf_map_update_elem(&requests, &id, &blank, BPF_ANY);
	return LOOKUP(requests, id);
}

// Parses and matches the request that the packet starts or continues. Returns an enum reason.
GLOBAL read_request(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client)
{
	struct message *m = LOOKUP(messages, 0);

	if (!p || !f || !client || !m)
		return REASON_NO_MEMORY;
	if (p->unusual || p->odd_options || p->stamped != client->timestamps || (p->flags & ~PSH) != ACK)
		return p->flags & FIN ? REASON_CLIENT_CLOSED : REASON_UNUSUAL_PACKET;
	if (!in_step(client) || p->seq != rcv_next(client) || p->ack != snd_next(client) || client->repeating)
		return REASON_OUT_OF_STEP;
	if (f->held + p->len > REQUEST_MAX)
		return REASON_REQUEST_SIZE;
	if (f->held)
		recall(&m->head.text, LOOKUP(requests, client->flow), f->held);
	if (!load_text(skb, &m->head.text, f->held, p->payload_at, p->len))
		return REASON_NO_MEMORY;

	int reason = parse_request(m);
	if (reason)
		return reason;
	__u32 size = m->head.end + m->head.length;
	if (size < m->head.text.len)
		return REASON_PIPELINING;
	if (size > m->head.text.len && size + ADDED_GUESS > MIN(client->mss, REQUEST_MAX))
		return REASON_REQUEST_SIZE;
	return match_request(m, f->port);
}

// Finds the request a leg, and writes it into the saved copy. Returns an enum reason.
INLINE enum reason prepare(struct flow *f, struct wire *client, struct message *m, struct saved *copy, __u32 now_ms)
{
	if (!m->target.service)
		return REASON_BACKEND;

	int reason = choose_leg(f, client, m->target.service);
	struct wire *leg = SLOT(wires, current_leg(f)->wire);
	if (reason || !leg)
		return reason ?: REASON_NO_LEG;
	if ((m->method == METHOD_POST || m->method == METHOD_PATCH) && after(now_ms, leg->heard_ms + safe_idle_ms))
		return REASON_LEG_IDLE;
	reason = compose(m, copy, f);
	if (!reason && m->written > MIN(leg->mss, leg->peer_window))
		reason = REASON_REQUEST_SIZE;
	if (reason)
		hold_text(m, copy, f->held);
	return reason;
}

// Replaces the packet with the saved request.
GLOBAL send_request(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct saved *copy)
{
	if (!p || !f || !client || !copy)
		return DROP;
	struct wire *leg = SLOT(wires, current_leg(f)->wire);
	struct exchange *x = &f->exchange;
	__u64 size = x->forwarded;

	if (!leg)
		return DROP;
	leg->quota--;
	x->acked = x->high = rcv_next(leg);
	begin_segment(p, leg->timestamps, snd_next(leg), rcv_next(leg), ACK | PSH);
	speak_as(p, leg, MIN(client->peer_window, socket_window(leg)));
	if (reshape(skb, p, &leg->path, size)) {
		BOUND(size, 1, REQUEST_MAX);
		if (!bpf_skb_store_bytes(skb, p->payload_at, copy->bytes, size, 0) && seal(skb, p, &leg->path))
			return transmit(skb, p, leg);
	}
	hand_back(f, client, leg, REASON_NO_MEMORY);
	return DROP;
}

// Decides what the kernel does with the packet, and returns an enum reason. With none, the request is
// either incomplete or ready in the saved copy.
INLINE int decide(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct message *m, struct saved **saved)
{
	struct control *c = LOOKUP(controls, 0);

	if (!c)
		return REASON_NO_MEMORY;
	__u32 generation = READ_ONCE(c->generation);
	int reason = read_request(skb, p, f, client);
	bool whole = is_whole(&m->head);
	struct saved *copy = *saved = reason ? NULL : saved_request(f, client->flow);

	if (!copy)
		return !may_decide(c, generation, p->now_ns) ? REASON_TABLE_CHANGE : reason ?: REASON_NO_MEMORY;
	if (whole && !(reason = draw(m))) {
		f->drawn = m->target.id;
		f->drawn_generation = generation;
		reason = prepare(f, client, m, copy, p->now_ms);
	}
	if (may_decide(c, generation, p->now_ns))
		return reason;
	if (!reason)
		hold_text(m, copy, f->held);
	f->drawn = 0;
	return REASON_TABLE_CHANGE;
}

// Keeps the start of a request whose body follows. It is acknowledged at once, since the client may
// send no more until then.
INLINE int hold(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct message *m, struct saved *copy)
{
	f->held = m->head.text.len;
	hold_text(m, copy, f->held);
	add_skip(client, p->len, 0);
	return answer(skb, p, client, (struct bare_ack){ snd_next(client), rcv_next(client), socket_window(client) });
}

INLINE void begin_exchange(struct packet *p, struct flow *f, struct message *m)
{
	f->exchange = (struct exchange){
		.started_ns = p->now_ns,
		.backend = m->target.id,
		.received = m->head.text.len,
		.forwarded = m->written,
		.last_segment = p->len,
		.leg = f->exchange.leg,
		.is_head = m->method == METHOD_HEAD,
	};
	f->held = f->drawn = 0;
	f->taken++;
	f->state = FLOW_WAIT;
}

GLOBAL from_idle_client(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client)
{
	struct message *m = LOOKUP(messages, 0);

	if (!p || !f || !client || !m)
		return DROP;
	__u32 next = rcv_next(client);
	bool is_new = f->state == FLOW_IDLE && seq_end(p) != p->seq && !(p->flags & RST) && after(seq_end(p), next) &&
		      !after(p->seq, next + socket_window(client));
	struct saved *copy = NULL;
	int reason = is_new ? decide(skb, p, f, client, m, &copy) : REASON_NONE;
	bool taken = is_new && !reason, whole = is_whole(&m->head);

	if (taken && whole)
		f->owed &= ~(1 << f->exchange.leg);
	pay_legs(skb, p, f, taken && whole && p->now_ns - f->exchange.started_ns < OWE_MS * 1000000);
	if (reason) {
		f->state = FLOW_USER;
		if (p->len)
			count_handback(reason);
	}
	if (!taken)
		return pass_up(skb, p, client);
	f->active_ms = p->now_ms;
	note_peer(p, client);
	also_ack_socket(skb, f->client, client);
	if (!whole)
		return hold(skb, p, f, client, m, copy);
	begin_exchange(p, f, m);
	return send_request(skb, p, f, client, copy);
}
