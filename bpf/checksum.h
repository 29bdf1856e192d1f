// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Internet checksums. With offload the field holds only the pseudo-header's sum, so changes go through
// bpf_l4_csum_replace in two parts, and the kernel ignores the part that does not apply.
#pragma once

#include "packet.h"

INLINE __u32 fold32(__u64 sum)
{
	sum = (sum & 0xffffffff) + (sum >> 32);
	return sum + (sum >> 32);
}

INLINE __u16 fold16(__u64 wide)
{
	__u32 sum = fold32(wide);

	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}

INLINE __u64 sum_words(const void *start, const int size)
{
	const alias32_t *words = start;
	__u64 sum = 0;

#pragma unroll
	for (int i = 0; i < size / 4; i++)
		sum += words[i];
	return sum;
}

INLINE __u32 sum_change(__u64 was, __u64 is) { return fold32(is + (__u32)~fold32(was)); }

INLINE __u64 sum_addresses(const struct tuple *t) { return sum_words(t, 2 * sizeof(struct address)); }

INLINE __u32 sum_pseudo(const struct tuple *t, __u32 protocol, __u32 size)
{
	return fold32(sum_addresses(t) + bpf_htonl(protocol) + bpf_htonl(size));
}

// Sums a range of the frame, of at most 16 KiB.
GLOBAL sum_frame(struct __sk_buff *skb, struct packet *p, __u32 at, __u32 end)
{
	__u64 sum = 0;

	if (!p)
		return 0;
	for (int i = 0; i < 32 && at < end; i++, at += sizeof(p->block)) {
		__u64 size = end - at, last;

		BOUND(size, 1, sizeof(p->block));
		last = (size - 1) >> 3;
		p->block[last] = 0;
		bpf_skb_load_bytes(skb, at, p->block, size);
		sum += (__u32)bpf_csum_diff(NULL, 0, (void *)p->block, (last + 1) << 3, 0);
	}
	return fold16(sum);
}

// Whether a segment is as its sender made it. The kernel must not act on damaged bytes, and gives a
// request a new checksum. Most packets were checked by the NIC, or never crossed a cable.
INLINE bool is_intact(struct __sk_buff *skb, struct packet *p)
{
	__u32 pseudo = sum_pseudo(&p->tuple, IPPROTO_TCP, p->end - p->l4_at);

	return p->was.check == fold16(pseudo) || skb->gso_size || bpf_csum_level(skb, BPF_CSUM_LEVEL_QUERY) >= 0 ||
	       fold16((__u64)pseudo + (__u16)sum_frame(skb, p, p->l4_at, p->end)) == 0xffff;
}
