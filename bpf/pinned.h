// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// What packets do to a flow in WAIT or STREAM. Each is checked against the exchange's ranges before
// anything changes, and one outside them is dropped.
#pragma once

#include "response.h"
#include "take.h"

INLINE int give_up(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct wire *leg,
		   struct wire *from, enum reason reason)
{
	hand_back(f, client, leg, reason);
	pay_legs(skb, p, f, false);
	return pass_up(skb, p, from);
}

INLINE bool is_complete(const struct exchange *x) { return x->framing.phase == CHUNK_NONE && x->high == x->framing.limit; }

// Sends the leg the acknowledgement in the client's packet, and nothing else of it.
GLOBAL forward_ack(struct __sk_buff *skb, struct packet *p, struct wire *leg, const struct bare_ack *a)
{
	if (!p || !leg || !a)
		return DROP;
	if (p->len || p->stamped != leg->timestamps)
		return answer(skb, p, leg, *a);
	p->is.flags = ACK;
	renumber(p, a->seq, a->ack, true);
	return forward(skb, p, leg, a->window);
}

GLOBAL from_waiting_client(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct wire *leg)
{
	if (!p || !f || !client || !leg)
		return DROP;
	__u32 next = client_request_end(f, client);

	if (p->flags & RST)
		return p->seq == next ? give_up(skb, p, f, client, leg, client, REASON_CLIENT_CLOSED) : DROP;
	if (!(p->flags & ACK) || p->ack != snd_next(client) || !between(seq_end(p), rcv_next(client), next + socket_window(client)))
		return DROP;
	if (p->len || p->flags & FIN || p->unusual)
		return give_up(skb, p, f, client, leg, client,
			       p->flags & FIN ? REASON_CLIENT_CLOSED : after(seq_end(p), next) ? REASON_PIPELINING : REASON_RETRANSMISSION);
	// An ACK from before the request was overtaken by it. One from just behind is a keepalive probe.
	if (before(p->seq, next - 1))
		return DROP;
	note_peer(p, client);
	struct bare_ack a = { leg_request_end(f, leg) - (p->seq == next - 1), rcv_next(leg), MIN(client->peer_window, socket_window(leg)) };
	return forward_ack(skb, p, leg, &a);
}

// Returns UNDECIDED if the packet ended the exchange and has more to do.
GLOBAL from_streaming_client(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct wire *leg)
{
	if (!p || !f || !client || !leg)
		return DROP;
	struct exchange *x = &f->exchange;
	__u32 next = client_request_end(f, client), ack = p->ack - stream_shift(leg, client);
	bool acks = p->flags & ACK && between(ack, x->acked, x->high), finishes = acks && ack == x->high && is_complete(x);

	if (p->flags & RST && !between(p->seq, next, next + 1)) // the second follows a FIN
		return DROP;
	if (p->flags & RST && !finishes) {
		abandon(f, client, leg, REASON_CLIENT_CLOSED);
		return pass_up(skb, p, client);
	}
	if (!acks || !between(seq_end(p), rcv_next(client), next + socket_window(client)))
		return DROP;
	if (p->unusual)
		return give_up(skb, p, f, client, leg, client, REASON_UNUSUAL_PACKET);
	if (ack != x->acked)
		f->active_ms = p->now_ms;
	x->acked = ack;
	note_peer(p, client);
	// Only the socket can take more from the client, which would otherwise retransmit until it gave up.
	if (!finishes && !leg->reset && seq_end(p) != p->seq && after(seq_end(p), next))
		return give_up(skb, p, f, client, leg, client, p->len ? REASON_PIPELINING : REASON_CLIENT_CLOSED);
	// A client that repeats its request has had nothing of the response. If its route has moved, only its
	// socket can find the new one.
	if (!finishes && !leg->reset && p->len > 1 && x->acked == rcv_next(leg))
		return give_up(skb, p, f, client, leg, client, REASON_RETRANSMISSION);

	// A keepalive probe, which may hold one byte, stays one.
	struct bare_ack a = { leg_request_end(f, leg) - (p->len <= 1 && p->seq == next - 1), ack, client->peer_window };
	if (finishes) {
		if (!count_exchange(f, client, leg)) {
			owe_leg(p, f);
			return give_up(skb, p, f, client, leg, client, REASON_NO_MEMORY);
		}
		finish(f, client, leg);
		if (p->len || p->flags & (FIN | RST)) {
			owe_leg(p, f);
			return UNDECIDED;
		}
		a.window = socket_window(leg);
	}
	pay_legs(skb, p, f, false);
	return forward_ack(skb, p, leg, &a);
}

// Sends the client a packet of the response, or a bare ACK.
INLINE int forward_response(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct wire *leg)
{
	struct exchange *x = &f->exchange;
	__u32 end = p->seq + p->len;

	if (p->len && after(end, x->high)) {
		x->sent += end - x->high;
		x->high = end;
		x->elapsed_ns = p->now_ns - x->started_ns;
		f->active_ms = p->now_ms;
	}
	note_peer(p, leg);
	pay_legs(skb, p, f, p->len && is_complete(x));
	p->is.flags &= ACK | PSH;
	renumber(p, (after(p->seq, x->high) ? x->high : p->seq) + stream_shift(leg, client),
		 x->delivered ? client_request_end(f, client) : rcv_next(client), false);
	return forward(skb, p, client, socket_window(client));
}

// Returns why a leg's packet cannot be sent to the client as it is.
INLINE enum reason unforwardable(struct __sk_buff *skb, const struct packet *p, const struct wire *client)
{
	if (p->unusual || p->odd_options || p->flags & URG || p->stamped != client->timestamps)
		return REASON_UNUSUAL_PACKET;
	return segment_size(skb, p) > client->mss ? REASON_PATH_MTU : REASON_NONE;
}

// Moves the flow to STREAM if the packet starts a response that the kernel can follow. Returns an enum
// reason.
INLINE enum reason accept_head(struct __sk_buff *skb, struct packet *p, struct flow *f)
{
	struct exchange *x = &f->exchange;
	int status = p->seq == x->high && x->delivered ? parse_response(skb, p, x->is_head, &x->framing) : 0;

	if (!status)
		return REASON_RESPONSE_HEAD;
	if (!follow(skb, p, &x->framing))
		return REASON_RESPONSE_FRAMING;
	x->status = status;
	f->state = FLOW_STREAM;
	return REASON_NONE;
}

GLOBAL from_waiting_leg(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct wire *leg)
{
	if (!p || !f || !client || !leg)
		return DROP;
	__u32 start = rcv_next(leg), request_end = leg_request_end(f, leg);
	bool acks = p->flags & ACK && between(p->ack, snd_next(leg), request_end);

	if (after(p->seq, start + socket_window(leg)))
		return DROP;
	// The socket answers a retransmission of an earlier response, which the client must never see.
	if (p->len && !after(seq_end(p), start))
		return pass_up(skb, p, leg);
	if (p->flags & RST ? before(p->seq, start) : !acks || before(seq_end(p), start - 1))
		return DROP;
	f->exchange.delivered |= acks && p->ack == request_end;
	f->exchange.unseen = !f->exchange.delivered && (p->flags & (FIN | RST)) == FIN && p->seq == start && !p->len && p->ack == snd_next(leg);

	enum reason reason = p->flags & (FIN | RST) ? REASON_BACKEND_CLOSED : unforwardable(skb, p, client);
	if (!reason && p->len)
		reason = accept_head(skb, p, f);
	return reason ? give_up(skb, p, f, client, leg, leg, reason) : forward_response(skb, p, f, client, leg);
}

INLINE int reset_by_streaming_leg(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct wire *leg)
{
	struct exchange *x = &f->exchange;

	if (p->seq != x->acked && !between(p->seq, x->high, x->high + 1))
		// As TCP does, ask a peer that may be genuine to repeat its RST at the exact position.
		return answer(skb, p, leg, (struct bare_ack){ leg_request_end(f, leg), x->acked, client->peer_window });
	f->spent |= 1 << x->leg;
	leg->reset = true;
	// A response that has been forwarded whole may yet arrive whole. Go gives it a little time.
	if (is_complete(x))
		wake(client);
	else
		abandon(f, client, leg, REASON_BACKEND_CLOSED);
	return DROP;
}

// Extends the framing over a packet that reaches beyond it. Returns false, and changes nothing, if the
// packet is not all the response's.
GLOBAL extend(struct __sk_buff *skb, struct packet *p, struct exchange *x)
{
	if (!p || !x)
		return false;
	struct framing next = x->framing;

	if (!follow(skb, p, &next))
		return false;
	x->framing = next;
	return true;
}

GLOBAL from_streaming_leg(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct wire *leg)
{
	if (!p || !f || !client || !leg)
		return DROP;
	struct exchange *x = &f->exchange;
	// A zero-window probe stands one byte back.
	__u32 oldest = x->high - MIN(x->sent, 1 << 30) - !p->len, end = p->seq + p->len;

	if (!between(p->seq, oldest, x->high + client->peer_window + socket_window(leg)))
		return DROP;
	if (p->flags & RST)
		return before(p->seq, x->acked) ? DROP : reset_by_streaming_leg(skb, p, f, client, leg);
	if (!(p->flags & ACK) || p->ack != leg_request_end(f, leg))
		return DROP;

	enum reason reason = unforwardable(skb, p, client);
	if (!reason && p->flags & FIN && (x->framing.phase != CHUNK_NONE || end != x->framing.limit))
		reason = REASON_BACKEND_CLOSED;
	if (!reason && p->len && after(end, x->framing.limit) && !extend(skb, p, x))
		reason = REASON_RESPONSE_FRAMING;
	if (reason)
		return give_up(skb, p, f, client, leg, leg, reason);
	if (p->flags & FIN) {
		f->spent |= 1 << x->leg;
		if (!p->len)
			return DROP;
	}
	return forward_response(skb, p, f, client, leg);
}

// Anything but an ACK on a leg that is not in use retires it.
INLINE int from_idle_leg(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *client, struct wire *leg, __u32 index)
{
	int verdict = pass_up(skb, p, leg);

	if (leg->learned && !in_step(leg) && !(f->spent & 1 << index)) {
		f->spent |= 1 << index;
		if (f->state == FLOW_IDLE)
			wake(client);
	}
	return verdict;
}

// Handles a packet of a flow in IDLE, WAIT or STREAM, whose lock the caller holds.
INLINE int carry_pinned(struct __sk_buff *skb, struct packet *p, struct flow *f, struct wire *from, __u32 id)
{
	__u32 leg_id = current_leg(f)->wire;
	struct wire *client = SLOT(wires, f->client), *leg = SLOT(wires, leg_id);

	if (!client)
		return DROP;
	if (id == f->client) {
		if (f->state == FLOW_IDLE)
			return from_idle_client(skb, p, f, client);
		if (f->state == FLOW_WAIT)
			return from_waiting_client(skb, p, f, client, leg);
		int verdict = from_streaming_client(skb, p, f, client, leg);
		return verdict == UNDECIDED ? from_idle_client(skb, p, f, client) : verdict;
	}
	if (id == leg_id && f->state == FLOW_WAIT)
		return from_waiting_leg(skb, p, f, client, leg);
	if (id == leg_id && f->state == FLOW_STREAM)
		return from_streaming_leg(skb, p, f, client, leg);

	__u32 index = find_leg(f, id);
	return index < MAX_LEGS ? from_idle_leg(skb, p, f, client, from, index) : pass_up(skb, p, from);
}
