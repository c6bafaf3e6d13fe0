// Calls from coded code to code that cannot read coded memory. What such a call reads is copied to
// a stage first, and what it writes there is copied back, as `staged_argument` rules describe.

#include "versions.h"

enum { ARGUMENTS = 6 };

// The instrumenter makes one for each function.
struct description {
  const char *name;
  bool takes_secret_values;
  struct argument {
    uint8_t use, measure;
    uint32_t amount;
  } arguments[ARGUMENTS];
};

#define PUBLIC __attribute__((address_space(1)))

// NOLINTBEGIN(performance-no-int-to-ptr): the arguments come as integers, whatever they are.

void SUPPORT(expect_plain)(const char *function, const void *pointer) {
  if (is_coded(pointer))
    __keymoat_refuse_call(function, "it is given masked or encrypted memory, which it cannot read");
}

// A size that was an `int` has been extended by its sign.
static size_t size_of(const PUBLIC struct argument *argument, word self, const word *all) {
  if (argument->measure == MEASURE_BYTES)
    return argument->amount;
  if (argument->measure == MEASURE_TEXT)
    return length_of((const char *)self);
  const word given = all[argument->amount];
  const word size = argument->measure == MEASURE_ITEMS ? given * all[argument->amount + 1] : given;
  return (int64_t)size < 0 ? 0 : size;
}

// For a lock. Only outside code looks at it, so it stays plain once it has been made so.
static void make_plain(char *start, size_t size) {
  admit(start, size);
  for (char *at = start - offset_in_word(start); at < start + size; at += WORD) {
    lock_word(at);
    if (FAR_NONCE(word, at)) {
      AS_IT_LIES(word, at) = get_word(at, false);
      FAR_NONCE(word, at) = 0;
    }
    unlock_word(at);
  }
}

static size_t size_written(const PUBLIC struct argument *argument, const char *part, size_t size,
                           word result, const word *all) {
  size_t written = size;
  if (argument->use == USE_READS || (argument->use == USE_PRINTS && !result))
    written = 0;
  else if (argument->use == USE_PRINTS)
    written = written_length(part, size) + 1;
  else if (argument->use == USE_RECEIVES && argument->measure == MEASURE_ITEMS)
    written = result * all[argument->amount];
  else if (argument->use == USE_RECEIVES)
    written = (int64_t)result < 0 ? 0 : result;
  return written < size ? written : size;
}

struct staging {
  word given[ARGUMENTS], passed[ARGUMENTS];
  size_t sizes[ARGUMENTS];
};

// What a pointer into the stage stands for.
static word unstaged(const struct staging *call, word pointer) {
  for (int i = 0; i < ARGUMENTS; i++)
    if (call->passed[i] != call->given[i] && pointer - call->passed[i] <= call->sizes[i])
      return call->given[i] + (pointer - call->passed[i]);
  return pointer;
}

static bool needs_stage(const PUBLIC struct argument *argument, word self) {
  return self &&
         (argument->use == USE_ENDS ||
          (argument->use >= USE_READS && argument->use != USE_KEEPS && is_coded((void *)self)));
}

static size_t measure(const PUBLIC struct description *function, struct staging *call) {
  size_t total = 0;
  for (int i = 0; i < ARGUMENTS; i++) {
    const PUBLIC struct argument *argument = &function->arguments[i];
    const word self = call->passed[i] = call->given[i];
    if (argument->use == USE_UNKNOWN)
      SUPPORT(expect_plain)(function->name, (void *)self);
    else if (argument->use == USE_KEEPS && is_coded((void *)self))
      make_plain((char *)self, argument->amount);
    else if (needs_stage(argument, self))
      total += part_size(call->sizes[i] = size_of(argument, self, call->given));
  }
  return total;
}

word SUPPORT(call_outside)(word first, word second, word third, word fourth, word fifth, word sixth,
                           void *target, const struct description *description) {
  const PUBLIC struct description *function = (const PUBLIC struct description *)description;
  struct staging call;
  word *given = call.given, *passed = call.passed;
  given[0] = first, given[1] = second, given[2] = third;
  given[3] = fourth, given[4] = fifth, given[5] = sixth;
  const size_t total = measure(function, &call);
  char *stage = total ? __keymoat_stage(total) : NULL, *next = stage;
  for (int i = 0; stage && i < ARGUMENTS; i++) {
    if (!needs_stage(&function->arguments[i], given[i]))
      continue;
    passed[i] = (word)take_part(&next, call.sizes[i]);
    if (function->arguments[i].use <= USE_UPDATES)
      copy_to_stage((char *)passed[i], (void *)given[i], call.sizes[i]);
  }

  word result = __builtin_call_with_static_chain(
      keymoat_cross_out(passed[0], passed[1], passed[2], passed[3], passed[4], passed[5]), target);

  for (int i = 0; stage && i < ARGUMENTS; i++) {
    const PUBLIC struct argument *argument = &function->arguments[i];
    const char *part = (const char *)passed[i];
    if (passed[i] != given[i] && argument->use == USE_ENDS)
      *(word *)given[i] = unstaged(&call, AS_IT_LIES(word, part));
    else if (passed[i] != given[i])
      copy_from_stage((void *)given[i], part,
                      size_written(argument, part, call.sizes[i], result, given));
  }
  result = stage ? unstaged(&call, result) : result;
  if (stage || function->takes_secret_values)
    __keymoat_unstage(stage);
  return result;
}

// Null unless `function` has a coded copy.
void *SUPPORT(copy_of)(char *function) {
  const bool has_one = AS_IT_LIES(loose_word, function - 2 * WORD) == COPY_MARK;
  return has_one ? function + AS_IT_LIES(int32_t, function - WORD) : NULL;
}

// NOLINTEND(performance-no-int-to-ptr)
