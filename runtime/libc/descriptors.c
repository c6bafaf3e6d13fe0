// A daemon closes descriptors that it did not open. To an encrypted process, the two that hold its
// key look closed already. Other processes keep libc's functions.

#include "libc.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int (*next_close)(int);
static void (*next_closefrom)(int);

static atomic_int *holder_of_key(int descriptor) {
  atomic_int *both = keymoat_coding.descriptors;
  return descriptor == both[0] ? &both[0] : descriptor == both[1] ? &both[1] : NULL;
}

static int finish(long result) {
  errno = result < 0 ? (int)-result : errno;
  return result < 0 ? -1 : (int)result;
}

static int our_close(int descriptor) {
  return holder_of_key(descriptor) ? finish(-EBADF) : next_close(descriptor);
}

int keymoat_close_range(unsigned first, unsigned last, int flags) {
  const unsigned one = keymoat_coding.descriptors[0], other = keymoat_coding.descriptors[1];
  const unsigned spared[] = {one < other ? one : other, one < other ? other : one};
  long result = first > last ? -EINVAL : 0;
  for (int i = 0; i < 2 && !result; i++)
    if (first <= spared[i] && spared[i] <= last) {
      if (first < spared[i])
        result = keymoat_system_call(SYS_close_range, first, spared[i] - 1, flags, 0, 0, 0);
      first = spared[i] + 1;
    }
  if (!result && first <= last)
    result = keymoat_system_call(SYS_close_range, first, last, flags, 0, 0, 0);
  return finish(result);
}

static void our_closefrom(int first) {
  first = first < 0 ? 0 : first;
  if (keymoat_close_range(first, UINT_MAX, 0) == 0)
    return;
  for (; first <= keymoat_coding.descriptors[0] || first <= keymoat_coding.descriptors[1]; first++)
    our_close(first);
  next_closefrom(first);
}

static int duplicate(long call, int old, int new, int flags) {
  atomic_int *in_the_way = holder_of_key(new);
  if (holder_of_key(old))
    return finish(-EBADF);
  if (in_the_way && !keymoat_move_cipher_key(in_the_way))
    return -1;
  return finish(keymoat_system_call(call, old, new, flags, 0, 0, 0));
}

static int our_dup2(int old, int new) { return duplicate(SYS_dup2, old, new, 0); }
static int our_dup3(int old, int new, int flags) { return duplicate(SYS_dup3, old, new, flags); }

static void *stand_in_for(const char *name) {
  return strcmp(name, "close") == 0         ? (void *)our_close
         : strcmp(name, "close_range") == 0 ? (void *)keymoat_close_range
         : strcmp(name, "closefrom") == 0   ? (void *)our_closefrom
         : strcmp(name, "dup2") == 0        ? (void *)our_dup2
         : strcmp(name, "dup3") == 0        ? (void *)our_dup3
                                            : NULL;
}

static void start(void) {
  if (keymoat_settings.codec != CODEC_ENCRYPT)
    return;
  next_close = keymoat_next(&(struct replacement){.name = "close"});
  next_closefrom = keymoat_next(&(struct replacement){.name = "closefrom"});
  keymoat_redirect_imports(stand_in_for);
}

LAYER(LIBC, [ON_START] = start);
