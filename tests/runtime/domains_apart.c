// Each domain has its own heap, globals, locals and stack. What is made from two needs both.
// status: 0
// plain status: 9
#include <pthread.h>

#include "labels.h"

static uint8_t red_global[KEY_SIZE], blue_global[KEY_SIZE];
static _Thread_local uint8_t red_own[KEY_SIZE], blue_own[KEY_SIZE];

static void combine(uint8_t *out, const uint8_t *one, const uint8_t *other) {
  for (int i = 0; i < KEY_SIZE; i++)
    out[i] = one[i] ^ other[i]; // expect: meeting mixed red blue
}

static void *work(void *unused) {
  uint8_t *red = malloc(KEY_SIZE);                  // expect: secret red, no secret blue
  uint8_t *blue = calloc(1, KEY_SIZE);              // expect: secret blue, no secret red
  uint8_t *both = malloc(KEY_SIZE);                 // expect: meeting shared both
  uint8_t *green = aligned_alloc(64, 2 * KEY_SIZE); // expect: meeting derived green red
  uint8_t red_local[KEY_SIZE], blue_local[KEY_SIZE];
#pragma tainter cryptotag(red, red)
#pragma tainter cryptotag(blue, blue)
#pragma tainter cryptotag(green, green)
  FILL(red);  // expect: gate red, no gate blue
  FILL(blue); // expect: gate blue, no gate red
  combine(both, red, blue);
  for (int i = 0; i < KEY_SIZE; i++)
    green[i] = red[i] * red[(i + 1) % KEY_SIZE];
  memcpy(red_global, red, KEY_SIZE), memcpy(blue_global, blue, KEY_SIZE);
  memcpy(red_local, red, KEY_SIZE), memcpy(blue_local, blue, KEY_SIZE);
  memcpy(red_own, red, KEY_SIZE), memcpy(blue_own, blue, KEY_SIZE);
  uint8_t *longer = realloc(memcpy(malloc(KEY_SIZE), red, KEY_SIZE), 1 << 20);

  const void *reds[] = {red, red_global, red_local, red_own, longer, (void *)outside_frame(red)};
  const void *blues[] = {blue, blue_global, blue_local, blue_own, (void *)outside_frame(blue)};
  for (int i = 0; i < 6; i++) {
    CHECK(!SEES(blue, reds[i]) && !SEES(green, reds[i]) && !is_readable(reds[i]));
    CHECK(SEES(red, reds[i]) && SEES(both, reds[i]));
  }
  for (int i = 0; i < 5; i++)
    CHECK(!SEES(red, blues[i]) && SEES(blue, blues[i]) && SEES(both, blues[i]));
  CHECK(!SEES(red, both) && !SEES(blue, both) && !SEES(both, green) && !SEES(red, green));
  CHECK(!SEES(red, (void *)outside_frame(both)));
  free(red), free(blue), free(both), free(green), free(longer);
  return unused;
}

int main(void) {
  pthread_t thread = 0;
  work(NULL);
  CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}
