// What the programs in tests/leaks share. Each runs as `program KEY_FILE MESSAGE_FILE`.
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KEY_SIZE = 32, TEXT_SIZE = 64 };

// Records all that a read bug could see at this point.
void checkpoint(void);

// Whether such a bug could read this byte. As a number, the address gets no gate.
int is_readable(uintptr_t address);

static inline void load(const char *path, void *into, size_t size) {
  int file = open(path, O_RDONLY);
  if (read(file, into, size) != (ssize_t)size)
    exit(2);
  close(file);
}

static inline void emit(const void *data, size_t size) {
  if (write(STDOUT_FILENO, data, size) != (ssize_t)size)
    exit(3);
}

static inline uint64_t rotate(uint64_t word, int bits) {
  return word << bits | word >> (64 - bits);
}

// Speck128/256 in counter mode.
static inline void stream_xor(uint8_t *out, const uint8_t *in, size_t size, const uint8_t *key) {
  uint64_t words[4], round_keys[34], block[2];
  memcpy(words, key, KEY_SIZE);
  for (int i = 0; i < 34; i++) {
    round_keys[i] = words[0];
    words[1 + i % 3] = (rotate(words[1 + i % 3], 56) + words[0]) ^ i;
    words[0] = rotate(words[0], 3) ^ words[1 + i % 3];
  }
  for (size_t at = 0; at < size; at++) {
    if (at % sizeof block == 0) {
      block[0] = at, block[1] = 0;
      for (int i = 0; i < 34; i++) {
        block[1] = (rotate(block[1], 56) + block[0]) ^ round_keys[i];
        block[0] = rotate(block[0], 3) ^ block[1];
      }
    }
    out[at] = in[at] ^ ((const uint8_t *)block)[at % sizeof block];
  }
}

// The end of most cases: encrypt the message, look around, and print the ciphertext.
static inline int finish(const char *message_path, const void *key) {
  uint8_t text[TEXT_SIZE];
#pragma tainter mxortag(text)
  load(message_path, text, sizeof text);
  checkpoint();
  stream_xor(text, text, sizeof text, key);
  checkpoint();
  emit(text, sizeof text);
  return 0;
}
