// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
// Reads text eight bytes at a time. A test on a word sets the top bit of each byte that passes.
#pragma once

#include "common.h"

#define TEXT_MAX 8192
#define KEPT_MAX 2048

struct text {
	// Followed by a zero word, which ends every scan. The slack is for the verifier, which cannot relate
	// an offset to a length.
	__u8 bytes[TEXT_MAX + KEPT_MAX];
	__u32 len;
};

// A short string from the route maps, padded with zeros.
struct literal {
	char text[64];
	__u32 len;
};

typedef __u64 __attribute__((may_alias)) word_t;

#define EACH(byte) (0x0101010101010101ULL * (byte))
#define WORD(p) (*(word_t *)(p))
// Lower-cases letters, and keeps digits, "-" and ".".
#define FOLD EACH(0x20)

// Up to eight characters of a string constant as a word, starting at an offset.
#define CHAR_OF(s, i) ((__u64)((i) < sizeof(s) ? (s)[(i) < sizeof(s) ? (i) : 0] : 0) << 8 * ((i) % 8))
#define WORD_OF(s, i) (CHAR_OF(s, i) | CHAR_OF(s, i + 1) | CHAR_OF(s, i + 2) | CHAR_OF(s, i + 3) | \
		       CHAR_OF(s, i + 4) | CHAR_OF(s, i + 5) | CHAR_OF(s, i + 6) | CHAR_OF(s, i + 7))

INLINE __u8 *text_at(struct text *t, __u64 at)
{
	OPAQUE(at);
	return t->bytes + (at & (TEXT_MAX - 1));
}

// A mask of a word's first n bytes.
INLINE __u64 first_bytes(__s64 n) { return n >= 8 ? ~0ULL : n <= 0 ? 0 : (1ULL << 8 * n) - 1; }

// Whether p starts with a constant of at most 24 characters, after each byte is ORed with fold.
#define PART_DIFFERS(p, s, fold, i) ((((WORD((p) + i)) | (fold)) & first_bytes((__s64)sizeof(s) - 1 - i)) ^ WORD_OF(s, i))
#define STARTS(p, s, fold) (!(PART_DIFFERS(p, s, fold, 0) | PART_DIFFERS(p, s, fold, 8) | PART_DIFFERS(p, s, fold, 16)))
#define EQUALS(p, len, s, fold) ((len) == sizeof(s) - 1 && STARTS(p, s, fold))

INLINE __u64 in_range(__u64 x, __u8 low, __u8 high)
{
	__u64 ascii = x & EACH(0x7f);

	return (ascii + EACH(0x80 - low)) & ~(ascii + EACH(0x7f - high)) & ~x & EACH(0x80);
}

INLINE __u64 equal_to(__u64 x, __u8 c) { return in_range(x, c, c); }
INLINE __u64 failing(__u64 passed) { return passed ^ EACH(0x80); }
INLINE __u64 alphanumeric(__u64 x) { return in_range(x | FOLD, 'a', 'z') | in_range(x, '0', '9'); }

// Adding 1 wraps DEL to zero, which makes the control characters one range.
INLINE __u64 control_bytes(__u64 x) { return ~((((x & EACH(0x7f)) + EACH(1)) & EACH(0x7f)) + EACH(0x5f)) & ~x & EACH(0x80); }

// The index of the first byte that passed, or 8.
INLINE __u32 first_passed(__u64 passed) { return (((passed - 1) & ~passed) >> 7 & EACH(1)) * EACH(1) >> 56; }

#define SHORT_LINE 64

// Returns the index of the first control character, or SHORT_LINE.
INLINE __u32 first_control(const __u8 *p)
{
	__u64 found = 0;
	int k;

#pragma unroll
	for (k = 0; k < SHORT_LINE; k += 8)
		if ((found = control_bytes(WORD(p + k))))
			break;
	return found ? k + first_passed(found) : SHORT_LINE;
}

// Returns the position of the next control character.
GLOBAL find_control(struct text *t, __u32 at)
{
	for (int i = 0; t && i < TEXT_MAX / SHORT_LINE; i++, at += SHORT_LINE) {
		__u32 index = first_control(text_at(t, at));

		if (index < SHORT_LINE)
			return at + index;
	}
	return TEXT_MAX;
}

// Returns the position of a character in a range of at most 2 KiB, or the range's end.
GLOBAL find(struct text *t, __u32 at, __u32 end, __u32 c)
{
	for (int i = 0; t && i < 256 && at < end; i++, at += 8) {
		__u64 found = equal_to(WORD(text_at(t, at)), c);

		if (found)
			return MIN(at + first_passed(found), end);
	}
	return end;
}

GLOBAL starts_with(struct text *t, __u32 at, const struct literal *l, bool fold)
{
	if (!t || !l)
		return false;
	const __u8 *p = text_at(t, at);
	__u64 folding = fold ? FOLD : 0;

	for (int k = 0; k < sizeof(l->text) && k < l->len; k += 8)
		if (((WORD(p + k) | folding) ^ (WORD(l->text + k) | folding)) & first_bytes((__s64)l->len - k))
			return false;
	return true;
}

// Whether a range holds a literal, in any case if fold is set.
INLINE bool holds(struct text *t, __u32 at, __u32 len, const struct literal *l, bool fold)
{
	return len == l->len && starts_with(t, at, l, fold);
}

// Returns the value of one to ten digits if it is below 2^30, and else -1.
GLOBAL read_number(struct text *t, __u32 at, __u32 len)
{
	__u64 value = 0;

	if (!t || len < 1 || len > 10)
		return -1;
	const __u8 *p = text_at(t, at);
	for (int i = 0; i < 10 && i < len; i++) {
		__u8 digit = p[i] - '0';

		if (digit > 9)
			return -1;
		value = value * 10 + digit;
	}
	return value >> 30 ? -1 : value;
}

// Appends part of the frame to the first `kept` bytes of the text.
INLINE bool load_text(struct __sk_buff *skb, struct text *t, __u32 kept, __u32 at, __u32 len)
{
	__u64 size = len, start = kept;

	if (!len || kept > KEPT_MAX || kept + len >= TEXT_MAX)
		return false;
	BOUND(start, 0, KEPT_MAX);
	BOUND(size, 1, TEXT_MAX);
	if (bpf_skb_load_bytes(skb, at, t->bytes + start, size))
		return false;
	t->len = kept + len;
	WORD(text_at(t, t->len)) = 0;
	return true;
}
