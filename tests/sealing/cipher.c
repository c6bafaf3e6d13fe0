// Reads a prekey, a nonce and a page, and writes that page sealed as slot 7. It fails unless the
// page comes back, and unless a wrong bit anywhere is noticed.
#include "seals/cipher.c" // NOLINT(bugprone-suspicious-include)

#include <stdio.h>
#include <string.h>

int main(void) {
  static struct {
    __m128i prekey[PREKEY_BLOCKS], nonce, page[PAGE_BLOCKS];
  } given;
  static struct sealed_page sealed;
  static __m128i back[PAGE_BLOCKS];
  struct page_key key;
  if (fread(&given, sizeof given, 1, stdin) != 1)
    return 1;
  keymoat_derive_key(&key, given.prekey);
  sealed.nonce = given.nonce;
  keymoat_encrypt_page(&key, &sealed, given.page, 7);
  for (size_t at = 0; at < sizeof sealed; at++) {
    const int is_unused = at - sizeof sealed.text - 12 < 4;
    ((char *)&sealed)[at] ^= 1 << at % 8;
    if (keymoat_decrypt_page(&key, &sealed, back, 7) != is_unused)
      return 1;
    ((char *)&sealed)[at] ^= 1 << at % 8;
  }
  return keymoat_decrypt_page(&key, &sealed, back, 8) ||
         !keymoat_decrypt_page(&key, &sealed, back, 7) ||
         memcmp((char *)back, (char *)given.page, sizeof back) != 0 ||
         fwrite(&sealed, sizeof sealed, 1, stdout) != 1;
}
