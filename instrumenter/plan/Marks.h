// The plan for one function's instructions, while the steps of the rewrite carry it out.
#pragma once

#include "Replicate.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/Instructions.h"

namespace keymoat {

/// What is still to be done to a function's instructions, new ones included.
struct Marks {
  llvm::Function &F;
  bool IsGated, IsOnEitherSide;
  llvm::SetVector<llvm::Instruction *> Open{}, Closed{}, Secret{}, Optional{};
  llvm::MapVector<llvm::BasicBlock *, Label> OpenLoopHeaders{};
  /// To "protected", "ordinary" or "either".
  llvm::MapVector<llvm::AllocaInst *, llvm::StringRef> Homes{};
  llvm::DenseMap<const llvm::Instruction *, Opening> Gates{};
  /// That of a variable's protected home, or of the slot for any other instruction's result.
  llvm::DenseMap<const llvm::Instruction *, Label> Labels{};

  /// Puts `New` in the gate of `Old`, if that has one.
  void accompany(llvm::Instruction &Old, llvm::Instruction &New) {
    if (Open.contains(&Old)) {
      Open.insert(&New);
      Gates[&New] = {Gates.lookup(&Old).Domains};
    }
  }

  bool hasGates() const {
    return IsGated || IsOnEitherSide || !Open.empty() || !OpenLoopHeaders.empty();
  }
};

} // namespace keymoat
