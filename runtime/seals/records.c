// A record for each sealable page, and a *slot* for the ciphertext of each that has been used. Both
// are ordinary memory.

#include "state.h"

enum { LEAF_PAGES = ((size_t)1 << LEAF_SHIFT) / PAGE, CHUNK_SLOTS = 256, CHUNKS = 1 << 18 };

static struct record *_Atomic leaves[LEAVES] LARGE;
static struct sealed_page *chunks[CHUNKS] LARGE;
static uint32_t last_slot, first_free;

static void *new_table(size_t size) { return keymoat_map_unlocked(NULL, size, READ_WRITE); }

static struct record *leaf_of(const void *address) {
  const size_t number = (uintptr_t)address >> LEAF_SHIFT;
  return number < LEAVES ? leaves[number] : NULL;
}

static size_t place_in_leaf(const void *address) { return (uint32_t)(uintptr_t)address / PAGE; }

struct record *keymoat_record_of(const void *address) {
  struct record *leaf = leaf_of(address);
  return leaf && leaf[place_in_leaf(address)].is_sealable ? &leaf[place_in_leaf(address)] : NULL;
}

struct record *keymoat_place_of_record(const void *address) {
  if (!leaf_of(address))
    leaves[(uintptr_t)address >> LEAF_SHIFT] = new_table(LEAF_PAGES * sizeof(struct record));
  return &leaf_of(address)[place_in_leaf(address)];
}

char *keymoat_next_sealable(char *page, char *end) {
  while (page < end && !keymoat_record_of(page))
    page += leaf_of(page) ? PAGE : (LEAF_PAGES - place_in_leaf(page)) * PAGE;
  return page < end ? page : end;
}

struct sealed_page *keymoat_slot_at(uint32_t number) {
  return &chunks[number / CHUNK_SLOTS][number % CHUNK_SLOTS];
}

// A free slot has the number of the next in place of its tag.
uint32_t keymoat_take_slot(void) {
  const uint32_t number = first_free ? first_free : ++last_slot;
  if (number / CHUNK_SLOTS == CHUNKS)
    STOP_SEALED("a process can seal at most 256 GiB");
  if (!chunks[number / CHUNK_SLOTS])
    chunks[number / CHUNK_SLOTS] = new_table(CHUNK_SLOTS * sizeof(struct sealed_page));
  if (first_free)
    first_free = keymoat_slot_at(number)->tag[0];
  return number;
}

// What is left could still be decrypted, so it goes.
void keymoat_free_slot(uint32_t number) {
  if (!number)
    return;
  *keymoat_slot_at(number) = (struct sealed_page){.tag = {first_free}};
  first_free = number;
}
