// Under random use, a protected stream in memory gives what libc's own gives.
// status: 0
// plain status: 9
// flags: -D_GNU_SOURCE
#include "misuse.h"

enum { ROOM = 700, MOST = 300 };

static uint8_t data[MOST], secret_data[MOST];
static unsigned seed = 1;

// libc's own stream forgets how far it has written if it is moved back.
static void compare_growing(void) {
  char *text = NULL, *secret_text = NULL;
  size_t size = 0, secret_size = 0;
  FILE *own = open_memstream(&text, &size), *ours = open_memstream(&secret_text, &secret_size);
  for (int step = rand_r(&seed) % 8; step > 0; step--) {
    const int length = rand_r(&seed) % MOST;
    if (rand_r(&seed) % 4 == 0)
      CHECK(fseek(own, length - 20, SEEK_SET) == fseek(ours, length - 20, SEEK_SET));
    CHECK(fwrite(data, 1, length, own) == fwrite(secret_data, 1, length, ours));
    CHECK(fflush(own) == fflush(ours) && ftell(own) == ftell(ours) && size == secret_size);
    CHECK(memcmp(text, secret_text, size) == 0);
  }
  CHECK(fclose(own) == fclose(ours) && size == secret_size);
  CHECK(memcmp(text, secret_text, size + 1) == 0 && !is_readable(secret_text));
  free(text), free(secret_text);
}

static void compare_fixed(void) {
  static uint8_t read_back[ROOM], secret_back[ROOM];
  char zeros[ROOM] = {0};
  FILE *own = fmemopen(zeros, ROOM, "w+"), *ours = fmemopen(NULL, ROOM, "w+");
  for (int step = 0; step < 8; step++) {
    const int length = rand_r(&seed) % MOST, place = rand_r(&seed) % (ROOM - MOST);
    CHECK(fseek(own, place, SEEK_SET) == fseek(ours, place, SEEK_SET));
    if (rand_r(&seed) % 2) {
      CHECK(fwrite(data, 1, length, own) == fwrite(secret_data, 1, length, ours));
    } else {
      const size_t got = fread(read_back, 1, length, own);
      CHECK(fread(secret_back, 1, length, ours) == got && !memcmp(read_back, secret_back, got));
    }
    CHECK(fseek(own, 0, SEEK_END) == fseek(ours, 0, SEEK_END) && ftell(own) == ftell(ours));
  }
  CHECK(fseek(own, ROOM + 1, SEEK_SET) == -1 && fseek(ours, ROOM + 1, SEEK_SET) == -1);
  fclose(own), fclose(ours);
}

int main(void) {
#pragma tainter cryptotag(secret_data)
  for (int i = 0; i < MOST; i++)
    data[i] = 1 + i % 251, secret_data[i] = 1 + i % 251;
  for (int round = scaled(300); round > 0; round--)
    compare_growing(), compare_fixed();
}
