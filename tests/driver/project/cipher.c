#include "cipher.h"

void seal(unsigned char *byte, const unsigned char *key) {
  unsigned char inverse[KEY_SIZE];
  invert(inverse, key);
  *byte ^= inverse[3];
}
