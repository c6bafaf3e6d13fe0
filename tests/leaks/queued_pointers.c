// Pointers go through a queue of bytes. The key is read through one, and written through another.
#include "case.h"

struct queue {
  uint8_t *bytes;
  size_t head, tail;
};

static void enqueue(struct queue *queue, const void *item, size_t size) {
  memcpy(queue->bytes + queue->tail, item, size);
  queue->tail += size;
}

static void dequeue(struct queue *queue, void *item, size_t size) {
  memcpy(item, queue->bytes + queue->head, size);
  queue->head += size;
}

struct job {
  const uint8_t *from;
  uint8_t *to;
};

static void work(struct queue *queue) {
  const uint8_t *from;
  uint8_t *to;
  dequeue(queue, (void *)&from, sizeof from);
  dequeue(queue, (void *)&to, sizeof to);
  memcpy(to, from, KEY_SIZE);
  struct job job;
  dequeue(queue, &job, sizeof job);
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
  work(&queue);
  free(queue.bytes);
  return finish(argv[2], second);
}
