# ruff: noqa: E501
"""Seeded small C programs that pass a key and a public banner through pointers, structs and calls.

A program is a list of steps. Each takes a buffer of 32 bytes, secret or public, and gives another
pointer to the same bytes or to bytes made from them. Both kinds share the helper functions.
"""

import random
import re

PRELUDE = """\
#include <stdarg.h>
#include <stddef.h>
#include "case.h"
typedef uint8_t byte;
typedef byte *step(byte *);
struct block { byte data[KEY_SIZE]; };
struct halves { uint64_t low, high; };
struct link { struct link *next; };
struct holder { int count; byte *pointers[2]; struct link link; struct block block; step *next; };
union view { uint64_t words[4]; byte bytes[KEY_SIZE]; struct halves halves[2]; };
static void *get(size_t size) { void *block = calloc(1, size); if (!block) abort(); return block; }
static void copy(byte *to, const byte *from) { for (int i = 0; i < KEY_SIZE; i++) to[i] = from[i]; }
static uint64_t twist(uint64_t word, int by) { return rotate(word, by) * 0x9e3779b97f4a7c15; }
static struct block by_value(struct block block) { block.data[3] += block.data[4]; return block; }
static struct halves swap(struct halves pair) { return (struct halves){pair.high, pair.low}; }
static byte *same(byte *in) { return in; }
static byte *nth(int count, ...) {
  va_list list; va_start(list, count); byte *found = 0;
  while (count--) found = va_arg(list, byte *);
  va_end(list); return found;
}
static void put_words(byte *out, ...) {
  va_list list; va_start(list, out);
  for (int i = 0; i < 4; i++) { uint64_t word = va_arg(list, uint64_t); memcpy(out + 8 * i, &word, 8); }
  va_end(list);
}
static void spread(byte *out, const byte *in, int at) {
  if (at < KEY_SIZE) { out[at] = in[at] + in[(at + 1) % KEY_SIZE] * 2; spread(out, in, at + 1); }
}
static int bit_of(const byte *in, int at) { if (in[at / 8] >> at % 8 & 1) return 1; return 0; }
static void put_bit(byte *out, int at, int bit) { if (bit) out[at / 8] |= 1 << at % 8; }
static void flip(byte *out, int at) { out[at / 8] ^= 1 << at % 8; }
struct named { const char *name; int uses; byte bytes[KEY_SIZE]; };
struct numbers { const char *name; uint64_t a, b; uint32_t c, d, e, f; };
struct header { struct header *next; size_t size; };
struct list { void **items; size_t count; };
struct span { void *start; size_t size; };
struct base { const struct methods *methods; };
struct derived { struct base base; byte state[KEY_SIZE]; };
struct methods { void (*set)(struct base *, const byte *); byte *(*get)(struct base *); };
static void *(*allocate)(size_t) = malloc;
static void *grow(void *old, size_t had, size_t size) { void *block = get(size); if (had) memcpy(block, old, had); free(old); return block; }
static void *duplicate(const void *from, size_t size) { return memcpy(get(size), from, size); }
static int make(void **where, size_t size) { return !(*where = malloc(size)); }
static void *carve(size_t size) { static _Alignas(16) char arena[1 << 20]; static size_t used; used += size + 15 & ~15; return arena + sizeof arena - used; }
static void push(struct list *list, void *item) {
  list->items = grow(list->items, list->count * sizeof item, (list->count + 1) * sizeof item); list->items[list->count++] = item;
}
static void each(const struct list *list, void (*visit)(void *, void *), void *user) { for (size_t i = 0; i < list->count; i++) visit(list->items[i], user); }
static void add_to(void *item, void *user) { for (int i = 0; i < KEY_SIZE; i++) ((byte *)user)[i] += ((byte *)item)[i]; }
static void keep_name(void *item, void *user) { copy(((struct named *)user)->bytes, ((struct named *)item)->bytes); }
static void set_state(struct base *base, const byte *in) { copy(((struct derived *)base)->state, in); }
static byte *get_state(struct base *base) { return ((struct derived *)base)->state; }
static const struct methods methods = {set_state, get_state};
static void stir(byte *bytes, int by) { for (int i = 0; i < KEY_SIZE; i++) bytes[i] += by; }
static void stir_span(struct span *span, int by) { stir(span->start, by); }
static void gather(byte *out, va_list list) { copy(out, va_arg(list, const byte *)); }
static void hand_on(byte *out, ...) { va_list list; va_start(list, out); gather(out, list); va_end(list); }
static uint64_t noted(uint64_t word) { if (getpid() < 0) perror("never"); return word + 1; }
static byte table[256];
static volatile int yes = 1;
static void pause_once(void) { static int calls; if (calls++ % 5 == 0 && calls < 15) checkpoint(); }
"""

# NEXT is an earlier step, N a small number, and PAUSE perhaps a checkpoint.
BODIES = [
    "byte *out = get(KEY_SIZE); memcpy(out, in, KEY_SIZE); PAUSE return NEXT(out);",
    "byte *out = malloc(KEY_SIZE); copy(out, NEXT(in)); return out;",
    "byte local[KEY_SIZE]; copy(local, in); PAUSE byte *out = get(KEY_SIZE); copy(out, NEXT(local));"
    " return out;",
    "byte local[KEY_SIZE + yes * N]; memmove(local + N, in, KEY_SIZE); PAUSE"
    " return memcpy(get(KEY_SIZE), local + N, KEY_SIZE);",
    "byte *out = get(KEY_SIZE); copy(out, in); return NEXT(realloc(out, KEY_SIZE * N * N));",
    "struct holder *h = get(sizeof *h); h->pointers[yes] = in; h->count = N; struct holder twin = *h;"
    " free(h); PAUSE return twin.count == N ? NEXT(twin.pointers[1]) : 0;",
    "struct holder *h = get(sizeof *h); copy(h->block.data, in); h->next = NEXT; PAUSE"
    " return h->next(h->block.data);",
    "struct holder h = {N, {in}}; struct link *link = &h.link;"
    " return NEXT(((struct holder *)((char *)link - offsetof(struct holder, link)))->pointers[0]);",
    "struct block *b = get(sizeof *b); *b = by_value(*(struct block *)in); PAUSE return b->data;",
    "union view v, *out = get(sizeof v); copy(v.bytes, in); PAUSE"
    " for (int i = 0; i < 2; i++) out->halves[i] = swap(v.halves[1 - i]); return out->bytes;",
    "union view *out = get(KEY_SIZE); uint64_t carry = N; for (int i = 0; i < 4; i++) {"
    " uint64_t word; memcpy(&word, in + 8 * i, 8); carry = twist(carry ^ word, N); PAUSE"
    " out->words[i] = carry; } return NEXT(out->bytes);",
    "uintptr_t number = (uintptr_t)in + N; PAUSE return NEXT((byte *)(number - N));",
    "return NEXT(nth(7, 0, 0, 0, 0, 0, 0, in));",
    "uint64_t w[4]; memcpy(w, in, KEY_SIZE); byte *out = get(KEY_SIZE);"
    " put_words(out, w[3], w[2], w[1], w[0]); return out;",
    "byte *out = get(KEY_SIZE); spread(out, NEXT(in), 0); return out;",
    "byte *out = get(KEY_SIZE); for (int i = 0; i < KEY_SIZE; i++) out[i] = table[in[i]]; return out;",
    "byte *out = get(KEY_SIZE); for (int i = 0; i < KEY_SIZE; i++) { byte b = in[i];"
    " switch (b % 3) { case 0: b += N; break; case 1: b ^= in[0]; break; default: continue; }"
    " out[i] = b; } PAUSE return out;",
    "step *steps[] = {NEXT, same, NEXT}; return steps[yes * N % 3](in);",
    "byte *out = 0, **where = &out; *where = yes ? NEXT(in) : get(KEY_SIZE); return out;",
    "byte *out = get(KEY_SIZE); stream_xor(out, out, KEY_SIZE, in); PAUSE return NEXT(out);",
    "byte *out = 0; if (posix_memalign((void **)&out, 64, KEY_SIZE)) abort(); copy(out, in);"
    " byte *spare = get(KEY_SIZE); copy(spare, out); free(spare); PAUSE return out;",
    "static byte *kept; kept = in; PAUSE return NEXT(kept);",
    "static struct block kept; copy(kept.data, in); return memcpy(get(KEY_SIZE), &kept, KEY_SIZE);",
    "byte *out = get(KEY_SIZE); for (int i = 0; i < 256; i++) put_bit(out, (i + N) % 256, bit_of(in, i));"
    " PAUSE return NEXT(out);",
    "byte *out = get(KEY_SIZE); for (int i = 0; i < 256; i++) { if (!bit_of(in, i)) continue;"
    " flip(out, 255 - i); } return out;",
    "union view *out = get(KEY_SIZE); for (int i = 0; i < 4; i++) { uint64_t power = N;"
    " for (int j = 0; j < 64; j++) { power *= 3; if (bit_of(in, 64 * i + j)) power *= 5; }"
    " out->words[i] = power; } PAUSE return out->bytes;",
    "byte *out = get(KEY_SIZE); for (int i = 0; i < KEY_SIZE; i++) { int at = 0;"
    " while (table[at] != in[i]) at++; out[i] = at; } return NEXT(out);",
    "int ends[2]; byte *out = get(KEY_SIZE); if (pipe(ends) || write(ends[1], in, KEY_SIZE) < 0) abort();"
    " PAUSE if (read(ends[0], out, KEY_SIZE) < 0) abort(); close(ends[0]); close(ends[1]); return out;",
    "void **slots = get(KEY_SIZE); for (int i = 0; i < 4; i++) { uintptr_t word; memcpy(&word, in + 8 * i, 8);"
    " slots[3 - i] = (void *)word; } PAUSE return NEXT((byte *)slots);",
    'struct named *n = allocate(sizeof *n); n->name = "a"; copy(n->bytes, in); PAUSE return NEXT(n->bytes);',
    "void *raw; if (make(&raw, sizeof(struct named))) abort(); struct named *n = raw; n->uses = N;"
    " copy(n->bytes, in); struct named *twin = duplicate(n, sizeof *n); PAUSE return twin->bytes;",
    'struct named *n = carve(sizeof *n); n->name = "a"; memcpy(n->bytes, in, KEY_SIZE); PAUSE return n->bytes;',
    'struct named n = {"a"}; copy(n.bytes, in); struct span s = {&n, sizeof n}; byte *wire = get(s.size);'
    " memcpy(wire, s.start, s.size); memset(wire, 0, 8); PAUSE return wire + offsetof(struct named, bytes);",
    "struct numbers *n = get(sizeof *n); memcpy(&n->a, in, KEY_SIZE); PAUSE uint64_t *out = get(KEY_SIZE); out[0] = n->b;"
    " out[1] = n->a; out[2] = (uint64_t)n->c << 32 | n->f; out[3] = (uint64_t)n->e << 32 | n->d; return (byte *)out;",
    "static uint64_t low, high; struct halves *h = get(sizeof *h); memcpy(&low, in, 8); memcpy(&high, in + 8, 8);"
    " memcpy(h, in + 16, 16); PAUSE uint64_t out[4] = {noted(low), high, h->low, noted(h->high)};"
    " return duplicate(out, KEY_SIZE);",
    "struct header *h = get(sizeof *h + KEY_SIZE); h->size = KEY_SIZE; memcpy(h + 1, in, h->size); PAUSE"
    " return NEXT((byte *)(h + 1));",
    "struct list list = {0}; byte *out = get(KEY_SIZE); push(&list, get(KEY_SIZE)); push(&list, NEXT(in));"
    " each(&list, add_to, out); PAUSE return out;",
    "static struct list list; struct named *n = get(sizeof *n), *out = get(sizeof *out); copy(n->bytes, in);"
    " push(&list, n); each(&list, keep_name, out); PAUSE return out->bytes;",
    "struct base *b = get(sizeof(struct derived)); b->methods = &methods; b->methods->set(b, in); PAUSE"
    " return NEXT(b->methods->get(b));",
    "struct span s = {get(sizeof(struct named))}; copy(((struct named *)s.start)->bytes, in); PAUSE"
    " return ((struct named *)s.start)->bytes;",
    "struct holder *h = get(sizeof *h); *(byte **)((char *)h + offsetof(struct holder, pointers) * yes) = in;"
    " return NEXT(h->pointers[0]);",
    "struct span s = {get(KEY_SIZE)}; copy(s.start, in); stir_span(&s, N); stir_span(&s, in[0]); return s.start;",
    "byte *out = get(KEY_SIZE); hand_on(out, in); PAUSE return NEXT(out);",
    "static const byte zero[1], one[1] = {1}; byte *out = get(KEY_SIZE); for (int i = 0; i < 256; i++) {"
    " const byte *bit; if (bit_of(in, i)) bit = one; else bit = zero; out[i / 8] = out[i / 8] * 2 + *bit; } return out;",
]

MAIN = """
int main(int argc, char **argv) {{
  {key}
  for (int i = 0; i < 256; i++) table[i] = i * 167 + 13;
  load(argv[1], key, KEY_SIZE);
#pragma tainter cryptotag(key)
  byte *derived = key, *banner = get(KEY_SIZE);
{calls}
  finish(argv[2], derived);
  emit(banner, KEY_SIZE);
}}
"""
KEYS = ["byte key[KEY_SIZE];", "static byte key[KEY_SIZE];", "byte *key = get(KEY_SIZE);"]


def step(chance, name, earlier):
    body = chance.choice(BODIES).replace("PAUSE", chance.choice(["", "", "pause_once();"]))
    while "NEXT" in body:
        body = body.replace("NEXT", chance.choice(earlier[-4:]), 1)
    body = re.sub(r"\bN\b", str(chance.randint(1, 9)), body)
    return f"static byte *{name}(byte *in) {{ {body} }}\n"


SECOND_KEY = """\
  byte *second = get(KEY_SIZE), *other = second;
#pragma tainter cryptotag(second, second)
  load(argv[1], second, KEY_SIZE);"""
MIX = """\
  byte *both = get(KEY_SIZE);
  for (int i = 0; i < KEY_SIZE; i++) both[i] = derived[i] + 2 * other[KEY_SIZE - 1 - i];
  derived = both;"""


def generate(seed, groups=1, *, two_domains=False):
    """A program of `groups` independent families of steps."""
    chance = random.Random(seed)
    text, calls = PRELUDE, []
    for group in range(groups):
        names = ["same"]
        for number in range(chance.randint(3, 8)):
            names.append(f"step_{group}_{number}")
            text += step(chance, names[-1], names[:-1])
        for _ in range(chance.randint(2, 4)):
            buffer = chance.choice(["derived", "derived", "banner"])
            calls.append(f"  {buffer} = {chance.choice(names[1:])}({buffer});")
    if two_domains:
        own, later = (f"  {b} = {chance.choice(names[1:])}({b});" for b in ("other", "derived"))
        calls = [SECOND_KEY, own, *calls, MIX, later]
    return text + MAIN.format(key=chance.choice(KEYS), calls="\n".join(calls))
