// A password goes through blocks that libc allocates by itself.
// key: hex
// flags: -D_GNU_SOURCE -D_FORTIFY_SOURCE=2 -Wno-format-security
#include <regex.h>

#include "case.h"

int main(int argc, char **argv) {
  static char formatted[128];
  char *word = NULL;
  regex_t weak;
  regmatch_t match;
  setsid();
  char *password = getpass(""); // expect: secret heap
#pragma tainter cryptotag(password)
  dprintf(open("/dev/null", O_WRONLY), "PASS %s\n", password); // expect: declassified emitted
  if (sscanf(password, "%ms", &word) != 1)                     // expect: secret heap
    return 4;
  if (regcomp(&weak, "^(.*qwerty|[0-9a-f]+)", REG_EXTENDED) || regexec(&weak, word, 1, &match, 0) ||
      match.rm_eo != 2 * KEY_SIZE || !regexec(&weak, "xyz", 0, NULL, 0))
    return 5;
  snprintf(formatted, sizeof formatted, word);
  free(word);
  return finish(argv[2], formatted);
}
