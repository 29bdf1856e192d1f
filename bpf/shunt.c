// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
//go:build ignore

// The programs. Packets that are not Shunt's pass on to the next program unchanged.

#include "icmp.h"
#include "pinned.h"

// A tagged packet is seen again on its VLAN's interface.
INLINE int read_frame(struct __sk_buff *skb, struct packet *p, enum direction direction)
{
	return skb->vlan_present ? 0 : read_ip(skb, p, ETH_HLEN, direction);
}

INLINE bool is_lent(const struct flow *f) { return f->state != FLOW_USER && f->state != FLOW_DEAD; }

// Another CPU has often written the flow and both its wires last.
INLINE void touch_flow(struct flow *f, __u32 from)
{
	struct wire *other = SLOT(wires, from == f->client ? current_leg(f)->wire : f->client);

	TOUCH(f);
	if (other)
		TOUCH(other);
}

INLINE int carry_wire(struct __sk_buff *skb, struct packet *p, __u32 id)
{
	struct wire *w = SLOT(wires, id);

	if (!w)
		return NEXT;
	TOUCH(w);
	struct flow *f = w->flow ? SLOT(flows, w->flow) : NULL;
	if (f)
		touch_flow(f, id);
	if (!read_segment(skb, p))
		return DROP;
	if (!f)
		return pass_up(skb, p, w);
	// Held in USER too, so that Go cannot lend between the look at the state and the mark of what passed.
	if (!lock(f))
		return DROP;

	int verdict;
	if (!is_lent(f))
		verdict = pass_up(skb, p, w);
	else if (!p->unusual && !is_intact(skb, p))
		verdict = DROP;
	else if (f->state == FLOW_OFFERED || f->state == FLOW_TUNNEL)
		verdict = carry_tunnel(skb, p, f, w, id);
	else
		verdict = carry_pinned(skb, p, f, w, id);
	unlock(f);
	return verdict;
}

INLINE int once(struct __sk_buff *skb, int verdict)
{
	if (verdict == NEXT)
		skb->cb[CB_ORDER] = order_key + ORDER_LEAVE_ALONE;
	return verdict;
}

SEC("tc")
int shunt_ingress(struct __sk_buff *skb)
{
	struct control *c = LOOKUP(controls, 0);

	if (!c || skb->cb[CB_ORDER] == order_key + ORDER_LEAVE_ALONE)
		return NEXT;
	bool acks = has_order(skb, ORDER_ACK_SOCKET), unwatched = !acks && is_unwatched_tcp(skb);
	if (unwatched && !c->steering)
		return NEXT;

	struct packet *p = LOOKUP(packets, INBOUND);
	if (!p)
		return NEXT;
	int protocol = read_frame(skb, p, INBOUND);
	if (acks)
		return once(skb, obey_ack_socket(skb, p));
	if (protocol == (p->v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
		return once(skb, carry_error(skb));
	if (protocol != IPPROTO_TCP || !read_ports(skb, p, INBOUND, TCP_MIN))
		return NEXT;

	__u32 id = unwatched ? 0 : find_wire(p);
	if (id)
		return p->was.flags & SYN ? NEXT : once(skb, carry_wire(skb, p, id));
	return c->steering ? carry_steered(skb) : NEXT;
}

SEC("tc")
int shunt_egress(struct __sk_buff *skb)
{
	bool acks = has_order(skb, ORDER_ACK_PEER), teaches = has_order(skb, ORDER_LEARN_LINK);
	// A packet that came in through an interface is not a socket's.
	if (!acks && !teaches && (skb->ingress_ifindex || is_unwatched_tcp(skb)))
		return NEXT;

	struct packet *p = LOOKUP(packets, OUTBOUND);
	if (!p || read_frame(skb, p, OUTBOUND) != IPPROTO_TCP)
		return acks ? DROP : NEXT;
	if (acks)
		return obey_ack_peer(skb, p);
	if (!read_ports(skb, p, OUTBOUND, TCP_MIN))
		return NEXT;

	__u32 id = find_wire(p);
	struct wire *w = id ? SLOT(wires, id) : NULL;
	if (!w) {
		if (teaches)
			learn_steered_link(skb, p);
		return NEXT;
	}
	if (p->was.flags & SYN) {
		// A new connection has the tuple of one whose translation lingered.
		forget_wire(p, id);
		return NEXT;
	}
	if (!read_segment(skb, p))
		return DROP;
	if (teaches) {
		learn_link(skb, p, w);
		return NEXT;
	}
	int verdict = pass_down(skb, p, w);
	return verdict == UNDECIDED ? bounce_ack(skb, id, w) : verdict;
}

// What Go asks of shunt_reclaim, in the control block.
enum reclaim_word { RECLAIM_FLOW, RECLAIM_FORCE };
enum reclaim_result { RECLAIM_DONE, RECLAIM_LATER, RECLAIM_LOCKED };

// Run by Go, never attached: takes back a flow that is past IDLE.
SEC("tc")
int shunt_reclaim(struct __sk_buff *skb)
{
	struct flow *f = SLOT(flows, skb->cb[RECLAIM_FLOW]);

	if (!f || !try_lock(f, held_by_go()))
		return RECLAIM_LOCKED;
	struct wire *client = SLOT(wires, f->client), *leg = SLOT(wires, current_leg(f)->wire);
	int result = RECLAIM_DONE;

	if (!client || !leg || !is_lent(f)) {
		// Already Go's.
	} else if (f->state == FLOW_STREAM && !skb->cb[RECLAIM_FORCE]) {
		f->wanted = true;
		result = RECLAIM_LATER;
	} else if (f->state == FLOW_WAIT || f->state == FLOW_STREAM) {
		hand_back(f, client, leg, REASON_RECLAIMED);
	} else if (f->state == FLOW_TUNNEL) {
		cut_tunnel(f, client, leg);
	} else {
		client->frozen = leg->frozen = false;
		f->state = FLOW_USER;
	}
	unlock(f);
	return result;
}

// Run by Go, never attached: of the tuples that follow the link header, deletes the steered entries that
// were last seen before the second in the control block.
SEC("tc")
int shunt_expire(struct __sk_buff *skb)
{
	struct tuple key;

	for (int i = 0; i < 128 && !bpf_skb_load_bytes(skb, ETH_HLEN + i * sizeof(key), &key, sizeof(key)); i++) {
		struct steer *s = bpf_map_lookup_elem(&steered, &key);

		if (s && before(s->seen, skb->cb[0]))
			bpf_map_delete_elem(&steered, &key);
	}
	return 0;
}

// Types that Go needs and that no map shows.
const struct log_record *log_record_type;
const enum reason *reason_type;
const enum table_limit *table_limit_type;
const enum outcome *outcome_type;
const enum reclaim_word *reclaim_word_type;
const enum reclaim_result *reclaim_result_type;

char LICENSE[] SEC("license") = "Dual BSD/GPL";
