// For programs with several domains.
#pragma once

#include "misuse.h"
#include "outside.h"

// Whether the code that works on `key` can read `other`.
#define SEES(key, other) outside_can_read(key, (uintptr_t)forge(other))

#define FILL(key) CHECK(getrandom(key, KEY_SIZE, 0) == KEY_SIZE)
