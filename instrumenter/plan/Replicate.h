// One copy of a function for each distinct plan: the CryptoMPK paper's Algorithm 1.
#pragma once

#include "Plan.h"

#include "llvm/IR/ValueHandle.h"

namespace keymoat {

/// A copy of a function, and the steps to carry out on its own instructions.
struct Replica {
  llvm::Function *Body;
  const Activation *Plan;
  std::vector<std::pair<llvm::WeakVH, const Step *>> Steps;
};

/// Sets the `Copy` of every activation, and writes the `clones` relation. One copy that starts
/// closed is the original itself, so a function's address stays what it was.
std::vector<Replica> replicate(Plan &P, const Numbering &Ids, RelationWriter &Audit);

} // namespace keymoat
