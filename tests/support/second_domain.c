// Linked into a program, this gives it a second domain, so that the program's own has a label.
#include <unistd.h>

static volatile char other_key[32];
#pragma tainter cryptotag(other_key, second)

__attribute__((constructor)) static void use_other_key(void) { other_key[1] = (char)getuid(); }
