// Usage: caller PASSWORD_FILE SETTING. An ordinary program that hashes a password, and wipes it.
#include <crypt.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static struct crypt_data scratch;
  char key[64] = "";
  if (argc != 3 || read(open(argv[1], O_RDONLY), key, sizeof key - 1) <= 0)
    return 1;
  const char *hash = crypt_rn(key, argv[2], &scratch, sizeof scratch);
  explicit_bzero(key, sizeof key);
  return !hash || write(STDOUT_FILENO, hash, strlen(hash)) <= 0;
}
