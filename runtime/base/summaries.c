// A program is hardened for what its libraries' summaries say. With any other build of a library,
// its secrets could land in ordinary memory, so it does not start.
//
// pipelines/keymoat/formats/summaries.py writes the notes that this reads, but for that of a unit's
// codec, which is in coded/crossings.inc.

#include "base.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OFFER = 0x4B4D0001, EXPECTATION = 0x4B4D0002, SEAL = 0x4B4D0006, DIGEST_SIZE = 8 };
static const char OWNER[] = "keymoat";

// Both kinds of note start with the digest of a library's name.
struct search {
  uint32_t kind;
  const char *inside; // If not null, only the unit that has this address is searched.
  bool (*settles)(struct search *search, const char *content, size_t size);
  const char *wanted;
  bool has_met_one;
};

static size_t padded(size_t size) { return (size + 3) & -(size_t)4; }

static const char *start_of(const struct dl_phdr_info *unit, const Elf64_Phdr *segment) {
  return (const char *)(unit->dlpi_addr + segment->p_vaddr); // NOLINT(performance-no-int-to-ptr)
}

static bool has_address(const struct dl_phdr_info *unit, const char *address) {
  for (const Elf64_Phdr *each = unit->dlpi_phdr; each < unit->dlpi_phdr + unit->dlpi_phnum; each++)
    if (each->p_type == PT_LOAD && lies_in(address, start_of(unit, each), each->p_memsz))
      return true;
  return false;
}

static bool search_segment(struct search *search, const char *at, const char *end) {
  while (end - at >= (ptrdiff_t)sizeof(Elf64_Nhdr)) {
    const Elf64_Nhdr *note = (const void *)at;
    const char *owner = at + sizeof *note, *content = owner + padded(note->n_namesz);
    at = content + padded(note->n_descsz);
    if (at <= end && note->n_type == search->kind && note->n_namesz == sizeof OWNER &&
        memcmp(owner, OWNER, sizeof OWNER) == 0 && note->n_descsz >= DIGEST_SIZE &&
        search->settles(search, content, note->n_descsz))
      return true;
  }
  return false;
}

static int search_unit(struct dl_phdr_info *unit, size_t size, void *data) {
  (void)size;
  struct search *search = data;
  if (search->inside && !has_address(unit, search->inside))
    return false;
  for (const Elf64_Phdr *each = unit->dlpi_phdr; each < unit->dlpi_phdr + unit->dlpi_phnum; each++)
    if (each->p_type == PT_NOTE && each->p_align == 4 &&
        search_segment(search, start_of(unit, each), start_of(unit, each) + each->p_memsz))
      return true;
  return false;
}

static int compare_digests(const void *one, const void *other) {
  return memcmp(one, other, DIGEST_SIZE);
}

static bool is_of_library(struct search *search, const char *offer, size_t size) {
  (void)size;
  return compare_digests(offer, search->wanted) == 0;
}

static bool has_function(struct search *search, const char *offer, size_t size) {
  return is_of_library(search, offer, size) &&
         bsearch(search->wanted + DIGEST_SIZE, offer + DIGEST_SIZE, size / DIGEST_SIZE - 1,
                 DIGEST_SIZE, compare_digests);
}

static bool refuse_if_unmet(struct search *search, const char *expectation, size_t size) {
  (void)size;
  search->has_met_one = true;
  if (dl_iterate_phdr(search_unit, &(struct search){OFFER, NULL, has_function, expectation, false}))
    return false;
  const char *library = expectation + 2 * DIGEST_SIZE, *function = strchr(library, '\0') + 1;
  if (!dl_iterate_phdr(search_unit,
                       &(struct search){OFFER, NULL, is_of_library, expectation, false}))
    keymoat_say("error: ", library,
                " is not hardened, and this program was linked with one that is", NULL);
  else
    keymoat_say("error: ", library, " has another summary of '", function,
                "' than this program was hardened for; link the program again", NULL);
  _exit(EXIT_FAILURE);
}

bool keymoat_check_summaries(const char *inside) {
  struct search search = {EXPECTATION, inside, refuse_if_unmet, NULL, false};
  dl_iterate_phdr(search_unit, &search);
  return search.has_met_one;
}

static bool take_content(struct search *search, const char *content, size_t size) {
  (void)size;
  search->wanted = content;
  return true;
}

uint8_t keymoat_codec_of(const char *inside) {
  struct search search = {CODEC_NOTE, inside, take_content, NULL, false};
  return dl_iterate_phdr(search_unit, &search) ? *search.wanted : CODEC_NONE;
}

bool keymoat_asks_for_seals(const char *inside) {
  return dl_iterate_phdr(search_unit, &(struct search){SEAL, inside, take_content, NULL, false});
}
