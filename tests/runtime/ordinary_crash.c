// A fault that is none of keymoat's business passes in silence.
// status: 139
// plain status: 139
#include "misuse.h"

int main(void) { return new_key() && *forge(NULL); }
