// Random bytes are secret where they hide a key, and nowhere else.
#include <sys/random.h>
#include <sys/syscall.h>

#include "case.h"

static uint64_t key[4];

static void draw(void *into, size_t size) { getrandom(into, size, 0); }

static void sign(const uint64_t *nonce) {
  uint64_t signature[4];
#pragma tainter publictag(signature)
  for (int i = 0; i < 4; i++)
    signature[i] = nonce[i] + 12345 * key[i];
  emit(signature, sizeof signature);
}

static void by_each_source(void) {
  uint64_t drawn[4];     // expect: secret random
  uint64_t called[4];    // expect: secret random
  uint64_t from_file[4]; // expect: secret random
  uint64_t streamed[4];  // expect: secret random
  uint64_t words[4];     // expect: secret
  uint64_t copy[4];      // expect: secret derived
  uint64_t other[4];     // expect: public
  draw(drawn, sizeof drawn);
  syscall(SYS_getrandom, called, sizeof called, 0);
  read(open("/dev/urandom", O_RDONLY), from_file, sizeof from_file);
  FILE *device = fopen("/dev/random", "r"); // expect: secret stream
  fread(streamed, 1, sizeof streamed, device);
  for (int i = 0; i < 4; i++)
    words[i] = arc4random();
  read(open("/dev/zero", O_RDONLY), other, sizeof other);
  memcpy(copy, drawn, sizeof copy);
  sign(drawn), sign(called), sign(from_file), sign(streamed), sign(words), sign(other);
}

static void *make(size_t size) {
  return malloc(size); // expect: secret random
}

struct signer {
  const char *name;
  uint64_t nonce[4], *next;
};

static void in_other_homes(void) {
  uint64_t *block = make(32);
  struct signer *signer = calloc(1, sizeof *signer); // expect: secret
  signer->next = calloc(4, 8);                       // expect: secret
  draw(block, 32);
  draw(signer->nonce, 32);
  draw(signer->next, 32);
  sign(block), sign(signer->nonce), sign(signer->next);
}

static void with_what_is_public(void) {
  uint64_t written[4];   // expect: public
  uint64_t packed[4];    // expect: public
  uint64_t tagged[4];    // expect: public
  uint64_t unrelated[4]; // expect: public
  uint8_t packet[64];    // expect: public
#pragma tainter publictag(tagged)
  draw(written, sizeof written);
  draw(packed, sizeof packed);
  draw(tagged, sizeof tagged);
  draw(unrelated, sizeof unrelated);
  emit(written, sizeof written);
  memcpy(packet, packed, sizeof packed);
  emit(packet, sizeof packet);
  sign(written), sign(packed), sign(tagged);
}

static void with_what_is_only_partly_written(void) {
  uint64_t halves[8]; // expect: secret random
  uint64_t reused[4]; // expect: secret random
  draw(halves, sizeof halves);
  emit(halves, 32);
  sign(halves + 4);
  draw(reused, sizeof reused);
  emit(reused, sizeof reused);
  draw(reused, sizeof reused);
  sign(reused);
}

int main(int argc, char **argv) {
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  by_each_source();
  in_other_homes();
  with_what_is_public();
  with_what_is_only_partly_written();
}
