// What the programs in tests/runtime/domains share.
#pragma once

#include <errno.h>
#include <keymoat_domains.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include "misuse.h"

enum { READ_WRITE = PROT_READ | PROT_WRITE };

#define FAILS(call, error) CHECK((call) == -1 && errno == (error))

static _Thread_local sigjmp_buf after_fault;

static void on_fault(int number) { siglongjmp(after_fault, 1); }

__attribute__((constructor)) static void catch_faults(void) { signal(SIGSEGV, on_fault); }

// What this thread can really do at `byte`: PROT_NONE, PROT_READ or READ_WRITE.
static inline int access_to(void *byte) {
  volatile int found = PROT_NONE;
  if (sigsetjmp(after_fault, 1) == 0) {
    const char value = *(volatile char *)byte;
    found = PROT_READ;
    *(volatile char *)byte = value;
    found = READ_WRITE;
  }
  return found;
}

static inline int has_keys(void) { return *getenv("KEYMOAT_BACKEND") == 'p'; }

struct room {
  keymoat_domain domain;
  char *bytes;
};

static inline struct room new_room(void) {
  const keymoat_domain domain = keymoat_domain_create();
  char *bytes = keymoat_domain_malloc(domain, 64);
  CHECK(domain && bytes);
  return (struct room){domain, bytes};
}

static inline void visit(struct room room) {
  CHECK(keymoat_domain_begin(room.domain, READ_WRITE) == 0);
  CHECK(access_to(room.bytes) == READ_WRITE && keymoat_domain_end(room.domain) == 0);
}

static inline void in_a_thread(void *(*function)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, argument) == 0 && pthread_join(thread, NULL) == 0);
}
