// A verdict that only steers, or becomes a status or a length, makes nothing secret.
#include "case.h"

#include <stdio.h>

struct session {
  int state, failures;
  char reply[16];
};

static int verify(const uint8_t *expected, const char *given) {
  uint8_t difference = 0;
  for (int i = 0; i < KEY_SIZE; i++)
    difference |= expected[i] ^ given[i];
  if (difference) // expect: declassified verdict
    return -1;
  return 0;
}

static size_t length_of(const uint8_t *text) {
  size_t length = 0;
  while (text[length])
    length++;
  return length;
}

static void greet(struct session *session, const char *name) {
  for (int i = 0; i < 8; i++)
    session->reply[i] = name[i];
}

// The loop's count does not depend on a check that ends the program or the function.
static int deal(const uint8_t *key) {
  int cards[4] = {0}; // expect: public
  unsigned seed = 1;
  for (int i = 0; i < 8; i++) {
    if (key[i] == 1)
      abort();
    if (key[i] == 2)
      return -1;
    seed = seed * 5 + 1;
  }
  cards[seed % 4] = (int)seed;
  return cards[0];
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  struct session session = {0};             // expect: public
  char *stars = malloc(length_of(key) + 1); // expect: public
  memset(stars, '*', length_of(key));
  stars[length_of(key)] = 0;
  while (getchar() != EOF) {
    session.state = verify(key, argv[1]);
    if (session.state < 0) {
      session.failures++;
      continue;
    }
    greet(&session, stars);
  }
  free(stars);
  return session.state + deal(key);
}
