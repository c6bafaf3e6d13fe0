// One body serves all callers, so it opens the domain that it is given, and no other.
// flags: --keymoat-analysis=modular --keymoat-rules=@domains_modular.dl
// status: 0
// plain status: 9
#include "labels.h"

struct job {
  uint8_t *data;
  uintptr_t address;
};

static int sees(uint8_t *key, uintptr_t address) { // expect: gate widened red, gate widened blue
  for (int i = 0; i < KEY_SIZE; i++)
    key[i] += key[(i + 1) % KEY_SIZE];
  return outside_can_read(key, address);
}

static int job_sees(const struct job *job) { return outside_can_read(job->data, job->address); }

// Its gate has green. It gets wider for the one call that needs more.
static int green_job_sees(const struct job *job) {
  uint8_t green[KEY_SIZE];
#pragma tainter cryptotag(green, green)
  for (int i = 0; i < KEY_SIZE; i++)
    green[i] = i;
  const int inside = outside_can_read(job->data, job->address);
  return inside + 2 * outside_can_read(green, job->address);
}

static uint8_t *get(void) { return malloc(KEY_SIZE); }
static uintptr_t get_red(void) { return (uintptr_t)forge(get()); }
static uintptr_t get_blue(void) { return (uintptr_t)forge(get()); }

int main(void) {
  uint8_t *red = malloc(KEY_SIZE), *blue = malloc(KEY_SIZE);
#pragma tainter cryptotag(red, red)
#pragma tainter cryptotag(blue, blue)
  FILL(red), FILL(blue);
  const uintptr_t at_red = (uintptr_t)forge(red), at_blue = (uintptr_t)forge(blue);
  CHECK(!sees(red, at_blue) && !sees(blue, at_red) && sees(red, at_red) && sees(blue, at_blue));
  CHECK(job_sees(&(struct job){red, at_red}) && !job_sees(&(struct job){blue, at_red}));
  CHECK(green_job_sees(&(struct job){red, at_red}) == 1);
  CHECK(green_job_sees(&(struct job){blue, at_red}) == 0);
  CHECK(sees(red, get_red()) && !sees(red, get_blue()) && sees(blue, get_blue()));
}
