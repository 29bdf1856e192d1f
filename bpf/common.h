// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
#pragma once

#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define INLINE static __always_inline

// The verifier checks a global function once, whoever calls it, which is what lets Linux 6.1 accept
// nested loops. In return it knows nothing of the arguments, so pointers are tested and indexes masked,
// and one that needs part of a CPU's scratch space as a map key looks that space up for itself.
// Calls may go eight deep, and are dear where returns are guarded against speculation, so only loops and
// rare paths are global.
#define GLOBAL __attribute__((noinline)) int

// Hides what the compiler knows of a value, so that it keeps a check that the verifier needs.
#define OPAQUE(x) asm volatile("" : "+r"(x))
// Forces a 64-bit value into a range, in the very register that is then used. Linux 6.1 does not carry a
// check over to copies of a value.
#define BOUND(x, low, high) \
	asm volatile("if %0 >= %1 goto +1; %0 = %1; if %0 <= %2 goto +1; %0 = %2" : "+r"(x) : "i"(low), "i"(high))
#define READ_ONCE(x) (*(volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))
#define CACHE_LINE __attribute__((aligned(64)))
// BPF cannot prefetch, but reads that stand together wait for memory together.
#define TOUCH(p)                                          \
	_Pragma("unroll") for (int k_ = 0; k_ < sizeof(*(p)); k_ += 64) \
		(void)READ_ONCE(((__u8 *)(p))[k_])
#define MIN(a, b) ((a) < (b) ? (a) : (b))

typedef __u32 __attribute__((may_alias)) alias32_t;

#define MAP(name, kind, flags, entries, key_type, value_type) \
	struct {                                              \
		__uint(type, BPF_MAP_TYPE_##kind);            \
		__uint(map_flags, flags);                     \
		__uint(max_entries, entries);                 \
		__type(key, key_type);                        \
		__type(value, value_type);                    \
	} name SEC(".maps")

// Never LRU: an entry that vanished would corrupt a connection, while a full map only means less speed.
#define HASH(name, entries, key_type, value_type) MAP(name, HASH, BPF_F_NO_PREALLOC, entries, key_type, value_type)

#define LOOKUP(map, id)                            \
	({                                         \
		__u32 key_ = (id);                 \
		bpf_map_lookup_elem(&(map), &key_); \
	})

// An array that Go maps into its memory, and grows by a page of slots at a time. Slot 0 is never used.
#define PAGE_SLOTS 1024
#define SLOTS(name, pages, value_type)                             \
	struct {                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);          \
		__uint(max_entries, pages);                        \
		__type(key, __u32);                                \
		__array(values, struct {                           \
			__uint(type, BPF_MAP_TYPE_ARRAY);          \
			__uint(map_flags, BPF_F_MMAPABLE);         \
			__uint(max_entries, PAGE_SLOTS);           \
			__uint(key_size, sizeof(__u32));           \
			__uint(value_size, sizeof(value_type));    \
		});                                                \
	} name SEC(".maps");                                       \
	const value_type *name##_type

#define SLOT(map, id)                                        \
	({                                                   \
		__u32 id_ = (id);                            \
		void *page_ = LOOKUP(map, id_ / PAGE_SLOTS); \
		page_ ? LOOKUP(*(char *)page_, id_ % PAGE_SLOTS) : NULL; \
	})

// The first three mean the same to tcx and to clsact.
enum verdict { NEXT = -1, DROP = 2, REDIRECT = 7, UNDECIDED = 100 };

INLINE bool same_words(const void *a, const void *b, const int size)
{
	const __u32 __attribute__((may_alias)) *x = a, *y = b;
	__u32 differs = 0;

#pragma unroll
	for (int i = 0; i < size / 4; i++)
		differs |= x[i] ^ y[i];
	return !differs;
}

// Sequence numbers wrap.
INLINE bool before(__u32 a, __u32 b) { return (__s32)(a - b) < 0; }
INLINE bool after(__u32 a, __u32 b) { return before(b, a); }
INLINE bool between(__u32 x, __u32 low, __u32 high) { return x - low <= high - low; }

// What the agent tells every program.
struct control {
	// The kernel starts nothing new after this time, on the monotonic clock.
	__u64 alive_until_ns;
	// Odd while the agent rewrites the route maps; Go decides meanwhile.
	__u32 generation;
	// Whether the steered map may hold anything.
	__u32 steering;
	// Set by the kernel when an event did not fit in its ring.
	__u32 events_lost;
	__u32 logs_lost;
};
MAP(controls, ARRAY, BPF_F_MMAPABLE, 1, __u32, struct control);

INLINE bool may_decide(const struct control *c, __u32 generation, __u64 now_ns)
{
	return !(generation & 1) && generation == READ_ONCE(c->generation) && now_ns < c->alive_until_ns;
}
