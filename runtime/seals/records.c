// A record for each sealable page, and a *slot* for the ciphertext of each that has been used. Both
// are ordinary memory.

#include "state.h"

enum { CHUNK_SLOTS = 256, CHUNKS = 1 << 17 };
// The tables are small, since a process may have limited its addresses.
enum { TABLE_PAGES = 1 << 13, BRANCH_TABLES = ((size_t)1 << LEAF_SHIFT) / PAGE / TABLE_PAGES };

typedef struct record *_Atomic table;

static table *_Atomic branches[LEAVES] LARGE;
static struct sealed_page *chunks[CHUNKS] LARGE;
static uint32_t last_slot, first_free;

static void *new_table(size_t size) { return keymoat_map_unlocked(NULL, size, READ_WRITE); }

static size_t place_in_table(const void *address) {
  return (uintptr_t)address / PAGE % TABLE_PAGES;
}

static table *place_of_table(const void *address) {
  const size_t number = (uintptr_t)address >> LEAF_SHIFT;
  table *branch = number < LEAVES ? branches[number] : NULL;
  return branch ? &branch[(uintptr_t)address / PAGE / TABLE_PAGES % BRANCH_TABLES] : NULL;
}

static struct record *table_of(const void *address) {
  return place_of_table(address) ? *place_of_table(address) : NULL;
}

struct record *keymoat_record_of(const void *address) {
  struct record *all = table_of(address);
  return all && all[place_in_table(address)].is_sealable ? &all[place_in_table(address)] : NULL;
}

struct record *keymoat_place_of_record(const void *address) {
  if (!place_of_table(address))
    branches[(uintptr_t)address >> LEAF_SHIFT] = (table *)new_table(BRANCH_TABLES * sizeof(table));
  if (!table_of(address))
    *place_of_table(address) = new_table(TABLE_PAGES * sizeof(struct record));
  return &table_of(address)[place_in_table(address)];
}

char *keymoat_next_sealable(char *page, char *end) {
  while (page < end && !keymoat_record_of(page))
    page += table_of(page) ? PAGE : (TABLE_PAGES - place_in_table(page)) * PAGE;
  return page < end ? page : end;
}

struct sealed_page *keymoat_slot_at(uint32_t number) {
  return &chunks[number / CHUNK_SLOTS][number % CHUNK_SLOTS];
}

// A free slot has the number of the next in place of its tag.
uint32_t keymoat_take_slot(void) {
  const uint32_t number = first_free ? first_free : ++last_slot;
  if (number / CHUNK_SLOTS == CHUNKS)
    STOP_SEALED("a process can seal at most 128 GiB");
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
