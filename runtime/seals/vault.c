// The *vault*: the frames, and a *core* with the prekey, the key and a stack to use them on. It is
// `memfd_secret` memory if the kernel has that, and it has a protection key of its own. Without
// keys it stays inaccessible, and each errand maps what it needs at a random address.

#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// The window may be exceeded by pinned pages. Their frames are mapped so many at a time.
enum { SPARE_FRAMES = 2048, MORE_FRAMES = 64 };

struct core {
  __m128i prekey[PREKEY_BLOCKS];
  struct page_key key;
  _Alignas(STACK_ALIGNMENT) bool has_key;
  _Alignas(STACK_ALIGNMENT) char stack[PAGE - sizeof(struct page_key) - STACK_ALIGNMENT];
};
static_assert(sizeof(struct core) % PAGE == 0, "the core fills its pages");

static char *core, *childs_core, *frames;
static unsigned mapped_frames;
static uint64_t nonce_count;
static atomic_bool lacked_descriptor; // For the latest part of the vault.

// NOLINTBEGIN(performance-no-int-to-ptr): the kernel gives addresses as integers.

void keymoat_stop_sealed(const char *line, size_t size) {
  OWN_CALL(SYS_write, STDERR_FILENO, line, size);
  OWN_CALL(SYS_exit_group, 1);
  __builtin_unreachable();
}

void keymoat_lack_locked_memory(void) {
  if (lacked_descriptor)
    STOP_SEALED("sealing needs a free file descriptor for a moment; raise the limit (ulimit -n)");
  STOP_SEALED("sealing needs more locked memory; raise the limit (ulimit -l)");
}

static char *mapped(long result) {
  if (result == -EAGAIN)
    keymoat_lack_locked_memory();
  if (result < 0)
    STOP_SEALED("sealing cannot map memory; vm.max_map_count or ulimit -v may be too low");
  return (char *)result;
}

// A mapping that has been unlocked stays so as it grows.
char *keymoat_map_unlocked(char *place, size_t size, int permissions) {
  const bool is_fixed = place;
  if (!keymoat_locks_future)
    return mapped(
        OWN_CALL(SYS_mmap, place, size, permissions, ANONYMOUS | is_fixed * MAP_FIXED, -1));
  char *first = mapped(OWN_CALL(SYS_mmap, NULL, PAGE, permissions, ANONYMOUS, -1));
  OWN_CALL(SYS_munlock, first, PAGE);
  return mapped(
      OWN_CALL(SYS_mremap, first, PAGE, size, MREMAP_MAYMOVE | is_fixed * MREMAP_FIXED, place));
}

static char *reserve(size_t size) { return keymoat_map_unlocked(NULL, size, PROT_NONE); }
void keymoat_blank_out(char *start, size_t size) { keymoat_map_unlocked(start, size, PROT_NONE); }

// Shared memory can be mapped a second time, and with no descriptor. It starts inaccessible.
static bool map_secret(char *place, size_t size) {
  const long file = OWN_CALL(SYS_memfd_secret, O_CLOEXEC);
  if ((lacked_descriptor = file == -EMFILE || file == -ENFILE))
    return false;
  if (file >= 0 && OWN_CALL(SYS_ftruncate, file, size))
    STOP_SEALED("sealing cannot make its memory; raise the limit on a file's size (ulimit -f)");
  const int flags = MAP_SHARED | MAP_FIXED | (file < 0 ? MAP_ANONYMOUS : 0);
  const bool is_mapped =
      OWN_CALL(SYS_mmap, place, size, PROT_NONE, flags, file < 0 ? -1 : file) > 0;
  if (file >= 0)
    OWN_CALL(SYS_close, file);
  return is_mapped && OWN_CALL(SYS_madvise, place, size, MADV_DONTDUMP) == 0 &&
         (file >= 0 || OWN_CALL(SYS_mlock2, place, size, MLOCK_ONFAULT) == 0);
}

static void put_behind(int key, char *start, size_t size) {
  mapped(OWN_CALL(key < 0 ? SYS_mprotect : SYS_pkey_mprotect, start, size, READ_WRITE, key));
}

static void keep_from_children(char *start, size_t size) {
  OWN_CALL(SYS_madvise, start, size, MADV_DONTFORK);
}

// At the limit of locked memory, the first touch of a page would be a SIGBUS. This fails instead.
static bool can_fill(char *start, size_t size) {
  for (char *page = start; page < start + size; page += PAGE)
    if (OWN_CALL(SYS_rt_sigprocmask, SIG_BLOCK, NULL, page, sizeof(uint64_t)))
      return false;
  return true;
}

char *keymoat_new_signal_stack(char *place, int key) {
  const size_t size = keymoat_settings.signal_stack_size;
  place = place ? place : reserve(PAGE + size) + PAGE;
  if (!map_secret(place, size))
    keymoat_lack_locked_memory();
  keep_from_children(place, size);
  put_behind(-1, place, size);
  if (!can_fill(place, size))
    keymoat_lack_locked_memory();
  if (key >= 0)
    put_behind(key, place, size);
  return place;
}

// Only registers have the result, so another thread cannot find it.
static inline char *reserve_at_random(size_t size) {
  enum { BITS = 44 };
  const uintptr_t wish = (uintptr_t)1 << BITS | (random_word() >> (64 - BITS) & -PAGE);
  return mapped(OWN_CALL(SYS_mmap, wish, size, PROT_NONE, ANONYMOUS, -1));
}

static inline void show(char *hidden, size_t size, char *view) {
  mapped(OWN_CALL(SYS_mremap, hidden, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, view));
  put_behind(-1, view, size);
}

static const struct page_key *key_in(struct core *own) {
  if (!own->has_key)
    keymoat_derive_key(&own->key, own->prekey);
  own->has_key = true;
  return &own->key;
}

// `frame` is a core if the errand is for the prekey.
static bool run_errand(void *view, char *frame, const void *block) {
  const struct errand *errand = block;
  struct core *own = view;
  bool is_done = true;
  switch (errand->kind) {
  case SEAL:
  case SEAL_AND_WIPE:
    // The random part tells the copies of a virtual machine apart.
    errand->sealed->nonce = (__m128i){(long long)++nonce_count, (long long)random_word()};
    keymoat_encrypt_page(key_in(own), errand->sealed, frame ? (void *)frame : errand->outside,
                         errand->number);
    break;
  case UNSEAL:
    is_done = keymoat_decrypt_page(key_in(own), errand->sealed, (__m128i *)frame, errand->number);
    break;
  case READ:
    copy_bytes(errand->outside, frame + errand->number, errand->size);
    break;
  case WRITE:
    copy_bytes(frame + errand->number, errand->outside, errand->size);
    break;
  case COPY_PREKEY:
    if (!can_fill(frame, sizeof *own))
      return false;
    copy_bytes(frame, own->prekey, sizeof own->prekey);
    break;
  case PROBE:
    if (!can_fill(frame, PAGE))
      return false;
    break;
  default:
    break;
  }
  if (!is_done || errand->kind == SEAL_AND_WIPE || errand->kind == WIPE || errand->kind == PROBE)
    wipe_bytes(frame, PAGE);
  return is_done;
}

static bool fill_core(void *view) {
  struct core *own = view;
  return can_fill(view, sizeof *own) &&
         OWN_CALL(SYS_getrandom, own->prekey, sizeof own->prekey) == sizeof own->prekey;
}

// These two cannot run on the core's stack.
static inline bool visit(struct core *own, char *other, const struct errand *errand) {
  if (!errand)
    return fill_core(own);
  if (errand->kind != FORGET_KEY)
    return keymoat_call_in_vault(own, other, errand, run_errand, own + 1);
  wipe_bytes(&own->key, sizeof *own - sizeof own->prekey);
  return true;
}

static bool enter(char *other, size_t size, const struct errand *errand) {
  if (keymoat_settings.vault_bits) {
    keymoat_open_vault();
    const bool is_done = visit((struct core *)core, other, errand);
    keymoat_close_vault();
    return is_done;
  }
  char *view = reserve_at_random(sizeof(struct core) + size);
  show(core, sizeof(struct core), view);
  if (other)
    show(other, size, view + sizeof(struct core));
  const bool is_done =
      visit((struct core *)view, other ? view + sizeof(struct core) : NULL, errand);
  OWN_CALL(SYS_munmap, view, sizeof(struct core) + size);
  return is_done;
}

// NOLINTEND(performance-no-int-to-ptr)

char *keymoat_frame_at(unsigned frame) { return frames + (size_t)(frame - 1) * PAGE; }

bool keymoat_in_vault(const struct errand *errand) { return enter(errand->frame, PAGE, errand); }

void keymoat_unseal(char *frame, struct sealed_page *sealed, uint32_t number) {
  if (!keymoat_in_vault(&(struct errand){UNSEAL, frame, sealed, .number = number}))
    STOP_SEALED("a sealed page has been damaged");
}

bool keymoat_map_frames(char *place, size_t size) {
  if (!map_secret(place, size)) {
    keymoat_blank_out(place, size);
    return false;
  }
  if (keymoat_settings.vault_bits)
    put_behind(keymoat_settings.vault_key, place, size);
  return true;
}

static unsigned most_frames(void) { return keymoat_settings.window_frames + SPARE_FRAMES; }

bool keymoat_add_frame(unsigned frame) {
  const unsigned more = mapped_frames ? MORE_FRAMES : keymoat_settings.window_frames;
  if (frame > mapped_frames) {
    if (mapped_frames + more > most_frames() ||
        !keymoat_map_frames(keymoat_frame_at(frame), more * PAGE))
      return false;
    keep_from_children(keymoat_frame_at(frame), more * PAGE);
    mapped_frames += more;
  }
  return keymoat_in_vault(&(struct errand){PROBE, .frame = keymoat_frame_at(frame)});
}

// Processes that share a key count from different places.
static void start_afresh(void) {
  keep_from_children(core, sizeof(struct core));
  keymoat_introduce_process();
  mapped_frames = 0;
  nonce_count = random_word();
}

void keymoat_make_vault(void) {
  const uint64_t mask = keymoat_set_mask(UINT64_MAX); // Or `getrandom` might give only a part.
  frames = reserve((size_t)most_frames() * PAGE);
  core = reserve(sizeof(struct core));
  if (!keymoat_map_frames(core, sizeof(struct core)))
    keymoat_lack_locked_memory();
  start_afresh();
  if (!enter(NULL, 0, NULL))
    keymoat_lack_locked_memory();
  keymoat_set_mask(mask);
}

void keymoat_copy_vault(void) {
  childs_core = reserve(sizeof(struct core));
  if (keymoat_map_frames(childs_core, sizeof(struct core)) &&
      enter(childs_core, sizeof(struct core), &(struct errand){.kind = COPY_PREKEY}))
    return;
  OWN_CALL(SYS_munmap, childs_core, sizeof(struct core));
  childs_core = NULL;
}

void keymoat_part_vaults(bool is_child) {
  if (!is_child) {
    if (childs_core)
      OWN_CALL(SYS_munmap, childs_core, sizeof(struct core));
    return;
  }
  if (!childs_core)
    keymoat_lack_locked_memory();
  keymoat_blank_out(frames, (size_t)most_frames() * PAGE);
  core = childs_core;
  start_afresh();
}
