#include <unistd.h>

int main(void) {
  unsigned char master[16], nonce[16], session[16];
#pragma tainter cryptotag(master, long_term)
#pragma tainter cryptotag(session, per_connection)
  if (read(0, master, 16) != 16 || read(0, nonce, 16) != 16)
    return 1;
  for (int i = 0; i < 16; i++)
    session[i] = master[i] * master[15 - i] + nonce[i] * master[i / 2];
  return write(1, session, 1) != 1;
}
