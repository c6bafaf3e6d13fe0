// The signer calls back code that has a gate of its own, for another domain.
#include <stdio.h>
#include <unistd.h>

static unsigned char session[16];

__attribute__((noinline)) static void report(void) {
#pragma tainter cryptotag(session, session)
  for (int i = 1; i < 16; i++)
    session[i] ^= session[i - 1];
  puts("signing");
}

__attribute__((noinline)) static void progress(void) {
  for (int i = 0; i < getpid() % 3; i++)
    report();
}

static void (*volatile callback)(void) = progress;

__attribute__((noinline)) static void sign(void) {
  unsigned char key[16];
#pragma tainter cryptotag(key, signing)
  read(0, key, sizeof key);
  for (int i = 1; i < 16; i++) {
    key[i] ^= key[i - 1];
    callback();
  }
}

int main(void) { sign(); }
