// A key arrives by `recvmsg`, behind two pointers, in a split struct that lies within another. A
// scope protects the buffer that it is copied to, and leaves that buffer's record ordinary.
// flags: --keymoat-analysis=modular --keymoat-rules=@modular_messages.dl
// flags: --keymoat-tags=@modular_messages.toml
#include <sys/socket.h>

#include "case.h"

struct input {
  uint8_t *next;
  uint8_t bytes[KEY_SIZE];
};

struct channel {
  int socket;
  struct input input;
};

struct message {
  uint8_t *data;
  size_t size;
};

void *recallocarray(void *block, size_t old_count, size_t count, size_t size) {
  return reallocarray(block, count, size);
}

static struct message *receive(struct channel *channel) {
  struct iovec part = {channel->input.bytes, KEY_SIZE};
  struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
  struct message *message = malloc(sizeof *message); // expect: public
  message->size = recvmsg(channel->socket, &header, 0);
  message->data = malloc(KEY_SIZE); // expect: secret scope
  memcpy(message->data, channel->input.bytes, KEY_SIZE);
  message->data = recallocarray(message->data, KEY_SIZE, 4096, 1);
  return message;
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  int ends[2];
  load(argv[1], key, sizeof key);
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || write(ends[0], key, KEY_SIZE) != KEY_SIZE)
    return 4;
  struct channel *channel = calloc(1, sizeof *channel);
  channel->socket = ends[1]; // expect: no crypto
  const struct message *message = receive(channel);
  return message->size != KEY_SIZE ? 5 : finish(argv[2], message->data);
}
