// Takes the calls that calls.S has gathered through a gate.

#include "runtime.h"

struct call {
  uint64_t arguments[6];
  uintptr_t callee; // With the label.
  uint64_t result;  // Until the call returns, the bits of it that count.
};
static_assert(sizeof(struct call) % STACK_ALIGNMENT == 0, "the reverse gate runs calls below one");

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

// The call is on the protected stack, which closed code cannot read.
HOT uint64_t keymoat_leave_for(const struct call *call) {
  struct call *copy = __keymoat_ordinary_local(sizeof *copy, STACK_ALIGNMENT);
  atomic_signal_fence(memory_order_seq_cst);
  *copy = *call;
  __keymoat_leave(make_call, copy);
  const uint64_t result = copy->result;
  atomic_signal_fence(memory_order_seq_cst);
  keymoat_thread.stacks->tops.ordinary_top = (char *)(copy + 1);
  return result;
}
