#pragma once

enum { KEY_SIZE = 8 };

void seal(unsigned char *byte, const unsigned char *key);
void invert(unsigned char *to, const unsigned char *from);
