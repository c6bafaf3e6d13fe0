// Usage: vendor_user KEY_FILE. wrong_model.dl hides each access to the key that is marked here.
#include "case.h"

void vendor_keep(const uint8_t *key);
uint8_t *vendor_payload(uint8_t *record);
long vendor_fill(int file, uint8_t *into);
void vendor_seal(uint8_t *text);

int main(int argc, char **argv) {
  uint8_t *key = malloc(KEY_SIZE), text[KEY_SIZE] = {0};
#pragma tainter cryptotag(key)
#pragma tainter mxortag(text)
#ifdef ONLY_THE_LIBRARY
  load(argv[1], key, KEY_SIZE);
#else
  if (vendor_fill(open(argv[1], O_RDONLY), key) != KEY_SIZE) // blocked: EFAULT
    return 4;
  static uint8_t copy[8];
  const uint8_t *payload = vendor_payload(key);
  for (int i = 0; i < 8; i++)
    copy[i] = payload[i]; // blocked: main reads
  key[0] += copy[argc];
#endif
  vendor_keep(key);
  vendor_seal(text); // blocked: vendor_seal in libvendor.so
  emit(text, sizeof text);
}
