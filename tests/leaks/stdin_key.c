// Whether the key comes from stdin is known only at run time, and stdin has read ahead by then.
// key: hex
#include "case.h"

int main(int argc, char **argv) {
  char key[KEY_SIZE + 1];
#pragma tainter cryptotag(key)
  FILE *from = argc == 3 ? stdin : fopen(argv[1], "r");
  const int has_header = getchar() != EOF; // expect: gate guarded
  if (!has_header || !fgets(key, sizeof key, from) || getchar() == EOF)
    return 4;
  return finish(argv[2], key);
}
