// Pointers go through a queue of bytes. The key is read through one, and written through another.
#include "case.h"

struct queue {
  uint8_t *bytes;
  size_t tail;
};

static void enqueue(struct queue *queue, const void *item, size_t size) {
  memcpy(queue->bytes + queue->tail, item, size);
  queue->tail += size;
}

static const uint8_t *take(const uint8_t *bytes, void *item, size_t size) {
  memcpy(item, bytes, size);
  return bytes + size;
}

struct job {
  const uint8_t *from;
  uint8_t *to;
};

static void work(const uint8_t *bytes) {
  const uint8_t *from;
  uint8_t *to;
  bytes = take(bytes, (void *)&from, sizeof from);
  bytes = take(bytes, (void *)&to, sizeof to);
  memcpy(to, from, KEY_SIZE);
  struct job job;
  take(bytes, &job, sizeof job);
  memcpy(job.to, job.from, KEY_SIZE);
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  uint8_t first[KEY_SIZE];  // expect: secret
  uint8_t second[KEY_SIZE]; // expect: secret
  load(argv[1], key, sizeof key);
  struct queue queue = {malloc(64)};
  const uint8_t *from = key, *to = first;
  enqueue(&queue, (void *)&from, sizeof from);
  enqueue(&queue, (void *)&to, sizeof to);
  enqueue(&queue, &(struct job){first, second}, sizeof(struct job));
  static uint8_t between[64], last[64];
  memcpy(between, queue.bytes, queue.tail);
  memcpy(last, between, queue.tail);
  work(last);
  free(queue.bytes);
  return finish(argv[2], second);
}
