// Takes the calls that calls.S has gathered through a gate.

#include "gates.h"

struct call {
  uint64_t arguments[6];
  uintptr_t callee; // With the label.
  uint64_t result;  // Until the call returns, the bits of it that count.
};

static keymoat_label label_of(const struct call *call) {
  return label_with(number_of(call->callee));
}

HOT static uint32_t make_call(void *block) {
  struct call *call = block;
  const uint64_t *each = call->arguments;
  uint64_t (*callee)(uint64_t, ...) = // NOLINTNEXTLINE(performance-no-int-to-ptr)
      (uint64_t (*)(uint64_t, ...))(call->callee ^ label_of(call));
  call->result &= callee(each[0], each[1], each[2], each[3], each[4], each[5]);
  return 0;
}

HOT uint64_t keymoat_enter_for(struct call *call) {
  __keymoat_enter(make_call, call, label_of(call));
  return call->result;
}

uint64_t keymoat_stay_open_for(struct call *call) {
  __keymoat_stay_open(make_call, call, label_of(call));
  return call->result;
}

KEYMOAT_QUESTION void keymoat_let_close_quietly(void) { keymoat_let_close(); }
