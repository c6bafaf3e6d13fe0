// System calls whose buffers no rule can describe, and `free`.

#include "versions.h"

#include <arpa/inet.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

// To free a protected block is a brief call. Another allocator may do anything.
void VERSION(free)(void *block) {
  if (in_district(block))
    __keymoat_free(block);
  else if (block)
    __builtin_call_with_static_chain(keymoat_cross_out((word)block, 0, 0, 0, 0, 0),
                                     (void *)__keymoat_free);
}

static size_t size_of_vectors(const struct iovec *vectors, size_t count) {
  size_t total = part_size(count * sizeof *vectors);
  for (size_t i = 0; i < count; i++)
    total += is_coded(vectors[i].iov_base) ? part_size(vectors[i].iov_len) : 0;
  return total;
}

static void *stage_buffer(char **next, void *buffer, size_t size, bool is_read) {
  if (!is_coded(buffer))
    return buffer;
  return copy_to_stage(take_part(next, size), buffer, is_read ? size : 0);
}

static struct iovec *stage_vectors(char **next, const struct iovec *vectors, size_t count,
                                   bool are_read) {
  char *part = take_part(next, count * sizeof *vectors);
  for (size_t i = 0; i < count; i++) {
    RAW struct iovec *copy = (RAW struct iovec *)part + i;
    copy->iov_len = vectors[i].iov_len;
    copy->iov_base = stage_buffer(next, vectors[i].iov_base, vectors[i].iov_len, are_read);
  }
  return (struct iovec *)part;
}

static void take_received(const struct iovec *vectors, const struct iovec *staged, size_t count,
                          ssize_t left) {
  for (size_t i = 0; i < count && left > 0; left -= (ssize_t)vectors[i++].iov_len)
    if (is_coded(vectors[i].iov_base))
      copy_from_stage(vectors[i].iov_base, AS_IT_LIES(struct iovec, staged + i).iov_base,
                      (size_t)left < vectors[i].iov_len ? (size_t)left : vectors[i].iov_len);
}

// An offset of -1 is the file's own.
static ssize_t move_vectors(int file, const struct iovec *vectors, int count, off_t offset,
                            bool are_read) {
  const size_t known = count < 0 || count > UIO_MAXIOV ? 0 : count;
  char *stage = __keymoat_stage(size_of_vectors(vectors, known)), *next = stage;
  const struct iovec *staged = stage_vectors(&next, vectors, known, are_read);
  const ssize_t moved = !are_read      ? readv(file, staged, count)
                        : offset == -1 ? writev(file, staged, count)
                                       : pwritev(file, staged, count, offset);
  take_received(vectors, staged, known, are_read ? 0 : moved);
  __keymoat_unstage(stage);
  return moved;
}

ssize_t VERSION(readv)(int file, const struct iovec *vectors, int count) {
  return move_vectors(file, vectors, count, -1, false);
}
ssize_t VERSION(writev)(int file, const struct iovec *vectors, int count) {
  return move_vectors(file, vectors, count, -1, true);
}
ssize_t VERSION(pwritev)(int file, const struct iovec *vectors, int count, off_t offset) {
  return move_vectors(file, vectors, count, offset == -1 ? -2 : offset, true);
}

static ssize_t move_message(int socket, struct msghdr *message, int flags, bool is_sent) {
  const size_t name_size = message->msg_name ? message->msg_namelen : 0;
  const size_t control_size = message->msg_control ? message->msg_controllen : 0;
  const size_t count = message->msg_iovlen > UIO_MAXIOV ? 0 : message->msg_iovlen;
  char *stage = __keymoat_stage(part_size(sizeof *message) + part_size(name_size) +
                                part_size(control_size) + size_of_vectors(message->msg_iov, count));
  char *next = stage;
  RAW struct msghdr *copy = (RAW struct msghdr *)copy_to_stage(take_part(&next, sizeof *message),
                                                               message, sizeof *message);
  copy->msg_name = stage_buffer(&next, message->msg_name, name_size, true);
  copy->msg_control = stage_buffer(&next, message->msg_control, control_size, true);
  copy->msg_iov = stage_vectors(&next, message->msg_iov, count, is_sent);
  const ssize_t moved = is_sent ? sendmsg(socket, (struct msghdr *)stage, flags)
                                : recvmsg(socket, (struct msghdr *)stage, flags);
  if (!is_sent && moved >= 0) {
    take_received(message->msg_iov, copy->msg_iov, count, moved);
    if (is_coded(message->msg_name))
      copy_from_stage(message->msg_name, copy->msg_name, name_size);
    if (is_coded(message->msg_control))
      copy_from_stage(message->msg_control, copy->msg_control, control_size);
    message->msg_namelen = copy->msg_namelen;
    message->msg_controllen = copy->msg_controllen;
    message->msg_flags = copy->msg_flags;
  }
  __keymoat_unstage(stage);
  return moved;
}

ssize_t VERSION(sendmsg)(int socket, struct msghdr *message, int flags) {
  return move_message(socket, message, flags, true);
}
ssize_t VERSION(recvmsg)(int socket, struct msghdr *message, int flags) {
  return move_message(socket, message, flags, false);
}

int VERSION(inet_pton)(int family, const char *text, void *address) {
  const size_t length = length_of(text);
  const size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
  char *stage = __keymoat_stage(part_size(size) + part_size(length));
  const int result = inet_pton(family, copy_to_stage(stage + part_size(size), text, length), stage);
  copy_from_stage(address, stage, result > 0 ? size : 0);
  __keymoat_unstage(stage);
  return result;
}

// A list that ends with a null pointer, or is one.
static size_t size_of_texts(char *const *texts) {
  size_t total = part_size(WORD);
  for (; texts && *texts; texts++)
    total += 2 * WORD + part_size(length_of(*texts));
  return total;
}

static char *stage_text(char **next, const char *text) {
  const size_t length = length_of(text);
  return copy_to_stage(take_part(next, length), text, length);
}

static char **stage_texts(char **next, char *const *texts) {
  size_t count = 0;
  while (texts && texts[count])
    count++;
  char **list = (char **)take_part(next, (count + 1) * WORD);
  for (size_t i = 0; i < count; i++)
    AS_IT_LIES(word, list + i) = (word)stage_text(next, texts[i]);
  return list;
}

enum start { EXECUTE, SEARCH_AND_EXECUTE, SPAWN, SEARCH_AND_SPAWN };

static int start(enum start how, pid_t *child, const char *path, const void *actions,
                 const void *attributes, char *const *arguments, char *const *variables) {
  char *stage = __keymoat_stage(part_size(sizeof *child) + part_size(length_of(path)) +
                                size_of_texts(arguments) + size_of_texts(variables));
  char *next = stage + part_size(sizeof *child);
  path = stage_text(&next, path);
  arguments = stage_texts(&next, arguments), variables = stage_texts(&next, variables);
  const int result =
      how == EXECUTE              ? execve(path, arguments, variables)
      : how == SEARCH_AND_EXECUTE ? execvpe(path, arguments, variables)
      : how == SPAWN
          ? posix_spawn((pid_t *)stage, path, actions, attributes, arguments, variables)
          : posix_spawnp((pid_t *)stage, path, actions, attributes, arguments, variables);
  if (child && !result)
    *child = AS_IT_LIES(pid_t, stage);
  __keymoat_unstage(stage);
  return result;
}

int VERSION(execve)(const char *path, char *const *arguments, char *const *variables) {
  return start(EXECUTE, NULL, path, NULL, NULL, arguments, variables);
}
int VERSION(execv)(const char *path, char *const *arguments) {
  return VERSION(execve)(path, arguments, environ);
}
int VERSION(execvp)(const char *path, char *const *arguments) {
  return start(SEARCH_AND_EXECUTE, NULL, path, NULL, NULL, arguments, environ);
}
int VERSION(posix_spawn)(pid_t *child, const char *path, const void *actions,
                         const void *attributes, char *const *arguments, char *const *variables) {
  return start(SPAWN, child, path, actions, attributes, arguments, variables);
}
int VERSION(posix_spawnp)(pid_t *child, const char *path, const void *actions,
                          const void *attributes, char *const *arguments, char *const *variables) {
  return start(SEARCH_AND_SPAWN, child, path, actions, attributes, arguments, variables);
}

// Like libc's, this takes five arguments whether or not they were given. So it cannot tell which
// are pointers, and the link refuses a protected one for any other call than these.
long VERSION(syscall)(long number, ...) {
  va_list more;
  va_start(more, number);
  void *given[5];
  for (int i = 0; i < 5; i++)
    given[i] = va_arg(more, void *);
  va_end(more);
  const bool has_file = number == SYS_read || number == SYS_pread64 || number == SYS_write;
  char *buffer = given[has_file], *stage = NULL;
  const size_t size = (size_t)given[has_file + 1];
  if ((has_file || number == SYS_getrandom) && is_coded(buffer)) {
    stage = __keymoat_stage(size);
    given[has_file] = copy_to_stage(stage, buffer, number == SYS_write ? size : 0);
  }
  const long result = syscall(number, given[0], given[1], given[2], given[3], given[4]);
  if (stage && number != SYS_write && result > 0)
    copy_from_stage(buffer, stage, result);
  __keymoat_unstage(stage);
  return result;
}
