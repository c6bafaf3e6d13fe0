// The key comes back from a temporary file, from a file by its name, and from a stream over a pipe.
#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  uint8_t rewound[KEY_SIZE];  // expect: secret
  uint8_t reopened[KEY_SIZE]; // expect: secret
  uint8_t streamed[KEY_SIZE]; // expect: secret
  uint8_t in_place[KEY_SIZE]; // expect: secret
  load(argv[1], key, sizeof key);

  FILE *temporary = tmpfile();
  if (!temporary || !fwrite(key, KEY_SIZE, 1, temporary) || fseek(temporary, 0, SEEK_SET) ||
      !fread(rewound, KEY_SIZE, 1, temporary))
    return 1;

  char name[] = "copy-XXXXXX";
  const int named = mkstemp(name);
  if (named < 0 || write(named, rewound, KEY_SIZE) != KEY_SIZE ||
      pread(named, in_place, KEY_SIZE, 0) != KEY_SIZE)
    return 1;
  const int again = open(name, O_RDONLY);
  if (again < 0 || read(again, reopened, KEY_SIZE) != KEY_SIZE || unlink(name))
    return 1;
  // The name is random, and would be taken for a leak.
  explicit_bzero(name, sizeof name);

  int ends[2];
  if (pipe(ends))
    return 1;
  FILE *in = fdopen(ends[0], "r"), *out = fdopen(ends[1], "w");
  if (!in || !out || !fwrite(reopened, KEY_SIZE, 1, out) || fflush(out))
    return 1;
  for (int i = 0; i < KEY_SIZE; i++)
    streamed[i] = getc(in);
  return memcmp(streamed, in_place, KEY_SIZE) != 0 || finish(argv[2], streamed);
}
