// The length of a secret and the verdict of a comparison are public, and are listed.
#include "case.h"

int main(int argc, char **argv) {
  char password[KEY_SIZE];
#pragma tainter cryptotag(password)
  size_t results[2];                      // expect: public
  results[0] = strlen(password);          // expect: declassified length
  results[1] = strcmp(password, argv[1]); // expect: declassified verdict
  usleep(password[0]);                    // expect: declassified length, no gate reverse
  int bits[1] = {(password[1] & 1) == 1}; // expect: secret
  checkpoint();                           // expect: unmodelled public
}
