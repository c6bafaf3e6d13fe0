// The state of a masked or encrypted process, and the runtime's own copies of coded memory.

#include "gates.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/single_threaded.h>

_Thread_local struct keymoat_coder __keymoat_coder;
static struct keymoat_word_lock locks[WORD_LOCKS] LARGE;

static uint32_t transfer_plainly(void *block) {
  const struct keymoat_transfer *wish = block;
  if (wish->from)
    memmove(wish->to, wish->from, wish->size);
  else
    memset(wish->to, wish->fill, wish->size);
  return 0;
}

HOT_DATA static keymoat_body *_Atomic copier = transfer_plainly;

void __keymoat_use_copier(keymoat_body *body) {
  __keymoat_start();
  copier = body;
  keymoat_transfer((struct keymoat_transfer){0}); // The first use of the key fixes its check.
}

void keymoat_transfer(struct keymoat_transfer wish) {
  __keymoat_enter(copier, &wish, __keymoat_widen(keymoat_label_at(wish.to), wish.from));
}

void __keymoat_encode(void *start, size_t size) {
  if (keymoat_settings.codec)
    keymoat_copy_in(start, start, size);
}

void __keymoat_take_signals(void) {}
int __keymoat_is_plain_in_gate(void) { return keymoat_in_gate(); }

void __keymoat_refuse_call(const char *function, const char *cause) {
  keymoat_say("cannot call ", function, ": ", cause, NULL);
  abort();
}

void __keymoat_block_read(void *address, void *code) {
  keymoat_report_access("blocked a read", NULL, address, code);
  keymoat_set_mask(UINT64_MAX);
  __asm__ volatile("hlt"); // A SIGSEGV, as in the other modes.
  __builtin_unreachable();
}

void __keymoat_lose_key(void) {
  keymoat_refuse("the key that encrypts this process's secrets is lost: ",
                 "its descriptors have been closed or moved, or `lseek` is forbidden");
}

// A counter that starts with its top bit set never comes to the nonce 0.
static void seed_nonces(void) {
  for (int i = 0; i < 4; i++)
    __asm__ volatile("1: rdrand %0; jnc 1b" : "=r"(__keymoat_coder.state[i]));
  __keymoat_coder.state[0] = __keymoat_coder.state[0] >> 2 | (uint64_t)1 << 63;
}

void keymoat_attach_coder(void) {
  keymoat_reach_nonces();
  seed_nonces();
}

// No word may be half written in the child of a fork.
static void lock_words(void) {
  for (int i = 0; i < WORD_LOCKS && !__libc_single_threaded; i++)
    while (atomic_fetch_or(&locks[i].turn, 1) & 1)
      __builtin_ia32_pause();
}

static void unlock_words(void) {
  for (int i = 0; i < WORD_LOCKS && !__libc_single_threaded; i++)
    locks[i].turn += locks[i].turn & 1;
}

static void in_child(void) {
  for (int i = 0; i < WORD_LOCKS; i++)
    locks[i].turn = 0;
  seed_nonces();
}

// Without a handler, these end the process and leave no frame. They need not wait.
static uint64_t ways_to_stop(void) {
  return signal_bit(SIGINT) | signal_bit(SIGTERM) | signal_bit(SIGHUP) | signal_bit(SIGALRM);
}

void keymoat_start_coding(void) {
  keymoat_coding.locks = locks;
  if (keymoat_settings.codec == CODEC_ENCRYPT) {
    keymoat_coding.blocked = ~ways_to_stop();
    keymoat_make_cipher_key(keymoat_coding.descriptors);
    keymoat_forbid_core_files();
  }
  if ((errno = pthread_atfork(lock_words, unlock_words, in_child)))
    keymoat_die("cannot watch for forks");
}
