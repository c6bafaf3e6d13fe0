// 10,000 domains and 8 threads, under a seeded schedule. Each access is compared with a model.
#include <stdatomic.h>

#include "domains.h"

enum { DOMAINS = 10000, POPULAR = 24, THREADS = 8, STEPS = 10000, MOST_BEGUN = 3 };

static const int permissions[] = {PROT_NONE, PROT_READ, READ_WRITE};

static struct model {
  pthread_mutex_t lock;
  struct room room;
  int shared, begun[READ_WRITE + 1];
  char content;
} models[DOMAINS];

static atomic_int seen[READ_WRITE + 1];
static unsigned seed;

struct begun {
  int count;
  struct model *models[MOST_BEGUN];
  int permissions[MOST_BEGUN];
};

// Under mprotect, what any thread has begun is open to all.
static int expected(const struct model *model, const struct begun *own) {
  int allowed = PROT_NONE;
  for (int i = 0; i < own->count; i++)
    allowed = own->models[i] == model ? own->permissions[i] : allowed;
  if (!has_keys())
    allowed = model->begun[READ_WRITE] ? READ_WRITE : model->begun[PROT_READ] ? PROT_READ : 0;
  return allowed | model->shared;
}

static void compare(struct model *model, const struct begun *own) {
  const int allowed = expected(model, own);
  CHECK(access_to(model->room.bytes) == allowed);
  CHECK(!allowed || *model->room.bytes == model->content);
  if (allowed == READ_WRITE)
    *model->room.bytes = ++model->content;
  seen[allowed]++;
}

static void begin(struct model *model, struct begun *own, int wanted) {
  if (keymoat_domain_begin(model->room.domain, wanted)) {
    CHECK(errno == EBUSY && has_keys());
    return;
  }
  model->begun[wanted]++;
  own->models[own->count] = model;
  own->permissions[own->count++] = wanted;
}

static void end(struct model *model, struct begun *own) {
  CHECK(keymoat_domain_end(model->room.domain) == 0);
  model->begun[own->permissions[--own->count]]--;
}

static void replace(struct model *model) {
  const keymoat_domain old = model->room.domain;
  if (model->begun[PROT_READ] || model->begun[READ_WRITE]) {
    FAILS(keymoat_domain_destroy(old), EBUSY);
    return;
  }
  CHECK(keymoat_domain_destroy(old) == 0);
  model->room = new_room();
  model->shared = model->content = 0;
  FAILS(keymoat_domain_begin(old, PROT_READ), EINVAL);
}

static void *run(void *number) {
  unsigned chance = seed * THREADS + (uintptr_t)number;
  struct begun own = {0};
  for (int step = scaled(STEPS); step > 0 || own.count; step--) {
    const int kind = step > 0 ? rand_r(&chance) % 20 : 0, ends = kind < 6 && own.count;
    const int among = rand_r(&chance) % 2 ? POPULAR : DOMAINS;
    struct model *model = ends ? own.models[own.count - 1] : &models[rand_r(&chance) % among];
    pthread_mutex_lock(&model->lock);
    if (ends) {
      end(model, &own);
    } else if (kind < 12 && own.count < MOST_BEGUN) {
      begin(model, &own, permissions[1 + rand_r(&chance) % 2]);
    } else if (kind == 12) {
      model->shared = permissions[rand_r(&chance) % 3];
      CHECK(keymoat_domain_protect(model->room.domain, model->shared) == 0);
    } else if (kind == 13) {
      replace(model);
    }
    compare(model, &own);
    pthread_mutex_unlock(&model->lock);
  }
  return NULL;
}

int main(int argc, char **argv) {
  seed = argc > 1 ? atoi(argv[1]) : 0;
  for (int i = 0; i < DOMAINS; i++)
    models[i] = (struct model){PTHREAD_MUTEX_INITIALIZER, new_room()};
  pthread_t threads[THREADS];
  for (uintptr_t i = 0; i < THREADS; i++)
    CHECK(pthread_create(&threads[i], NULL, run, (void *)i) == 0);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  for (int i = 0; i < DOMAINS; i++)
    compare(&models[i], &(struct begun){0});
  CHECK(seen[PROT_NONE] > 500 && seen[PROT_READ] > 500 && seen[READ_WRITE] > 500);
}
