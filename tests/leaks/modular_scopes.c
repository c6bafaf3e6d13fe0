// One reader serves keys and messages, through an allocator of the library's own. Only the call
// that is running tells them apart. The stream is still the caller's to read afterwards.
// flags: --keymoat-analysis=modular --keymoat-rules=@modular_scopes.dl
#include "case.h"

struct buffer {
  uint8_t *data;
};

static int allocations;

static void *library_malloc(size_t size, const char *place) {
  allocations += *place == 'r';
  return malloc(size);
}

static void library_free(void *block) {
  allocations--;
  free(block);
}

static struct buffer read_buffer(FILE *file, size_t size) {
  struct buffer buffer = {library_malloc(size, "reader")}; // expect: secret scope
  if (fread(buffer.data, 1, size, file) != size)           // expect: crypto
    exit(2);
  return buffer;
}

static void read_text(const char *path, struct buffer *text) {
  text->data = read_buffer(fopen(path, "rb"), TEXT_SIZE).data;
}

static void read_key(FILE *file, struct buffer *key, const char *path, struct buffer *text) {
  read_text(path, text);
  key->data = read_buffer(file, KEY_SIZE).data;
}

int main(int argc, char **argv) {
  struct buffer key, text, again;
  FILE *file = fopen(argv[1], "rb");
  read_key(file, &key, argv[2], &text);
  if (fseek(file, 0, SEEK_END) != 0 || fseek(file, KEY_SIZE, SEEK_SET) != 0)
    return 4;
  again = read_buffer(fopen(argv[2], "rb"), TEXT_SIZE);
  checkpoint();
  uint8_t copy[KEY_SIZE], sealed[TEXT_SIZE];
#pragma tainter cryptotag(copy)
#pragma tainter publictag(sealed)
  memcpy(copy, key.data, KEY_SIZE);
  stream_xor(sealed, text.data, TEXT_SIZE, copy);
  library_free(key.data);
  library_free(again.data);
  checkpoint();
  emit(sealed, TEXT_SIZE);
  return getc(file) != EOF || allocations < 1;
}
