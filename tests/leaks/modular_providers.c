// Providers: tables of numbered functions, contexts behind `void *`, and a key in a parameter list.
// flags: --keymoat-analysis=modular --keymoat-rules=@modular_providers.dl
// flags: --keymoat-tags=@modular_providers.toml
#include "case.h"

enum { NEW = 1, SET, RUN };
typedef struct {
  int number;
  void (*function)(void);
} entry;
typedef struct {
  const char *name;
  void *data;
} parameter;

struct cipher {
  char name[8];
  uint8_t key[KEY_SIZE];
};

static void *cipher_new(void) {
  struct cipher *cipher = calloc(1, sizeof *cipher); // expect: secret heap
  strcpy(cipher->name, "speck");
  return cipher;
}

static void cipher_set(void *context, const parameter *list) {
  struct cipher *cipher = context;
  memcpy(cipher->key, list->data, KEY_SIZE); // expect: crypto
}

static void cipher_run(void *context, uint8_t *text) {
  stream_xor(text, text, TEXT_SIZE, ((struct cipher *)context)->key);
}

static __attribute__((noinline)) const char *cipher_name(void *context) {
  return ((struct cipher *)context)->name;
}

static void *sum_new(void) { return calloc(1, 16); } // expect: public

static void sum_run(void *context, uint8_t *text) {
  *(uint8_t *)context += text[0]; // expect: no crypto
}

static const entry cipher_table[] = {{NEW, (void (*)(void))cipher_new},
                                     {SET, (void (*)(void))cipher_set},
                                     {RUN, (void (*)(void))cipher_run},
                                     {0}};
static const entry sum_table[] = {
    {NEW, (void (*)(void))sum_new}, {RUN, (void (*)(void))sum_run}, {0}};
static const entry *ciphers[] = {cipher_table}, *sums[] = {sum_table};

static void (*function_of(const entry *each))(void) { return each->function; }

// A pointer that has been through text is one that the analysis cannot follow.
static int read_as_outside_code(const char *name) {
  char address[32];
  snprintf(address, sizeof address, "%lu", (unsigned long)name);
  return *(char *)strtoul(address, NULL, 10) == 's';
}

static void use_cipher(const parameter *list, uint8_t *text) {
  void *context = NULL;
  for (const entry *each = ciphers[0]; each->number; each++)
    switch (each->number) {
    case NEW:
      context = ((void *(*)(void))function_of(each))();
      break;
    case SET:
      ((void (*)(void *, const parameter *))function_of(each))(context, list);
      if (!read_as_outside_code(cipher_name(context)))
        exit(4);
      checkpoint();
      break;
    default:
      ((void (*)(void *, uint8_t *))function_of(each))(context, text);
    }
}

static void use_sum(uint8_t *text) {
  void *context = ((void *(*)(void))function_of(sums[0]))();
  ((void (*)(void *, uint8_t *))function_of(sums[0] + 1))(context, text);
  free(context);
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[TEXT_SIZE];
#pragma tainter cryptotag(key)
#pragma tainter mxortag(text)
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  use_sum(text);
  use_cipher(&(parameter){"key", key}, text);
  checkpoint();
  emit(text, sizeof text);
}
