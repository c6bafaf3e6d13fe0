// The steps that rewrite one function, in the order in which they run.
#pragma once

#include "Replicate.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IRBuilder.h"

namespace keymoat {

/// What is still to be done to a function's instructions, new ones included.
struct Marks {
  llvm::Function &F;
  bool IsGated;
  int64_t Label = 0;
  llvm::SetVector<llvm::Instruction *> Open{}, Closed{}, Secret{};
  llvm::SmallVector<llvm::BasicBlock *> OpenLoopHeaders{};
  /// To "protected" or "ordinary".
  llvm::MapVector<llvm::AllocaInst *, llvm::StringRef> Homes{};

  bool hasGates() const { return IsGated || !Open.empty() || !OpenLoopHeaders.empty(); }
};

/// Points a call at the right copies and variants, with a branch for each if it is indirect.
void redirectCall(llvm::CallBase &Call, const Step &S, const Numbering &Ids, Marks &M);

/// Makes a root call itself again, with the key open throughout, if a parameter is protected.
llvm::Error guardEntry(llvm::Function &F, const std::set<int64_t> &Positions, int64_t Label);

/// Moves each run of code that is on the other side from its function into a gate.
llvm::Error placeGates(Marks &M);

/// `Gate` is "enter", "leave" or "stay_open". Returns the function that now holds the region.
llvm::Expected<llvm::Function *> outline(llvm::ArrayRef<llvm::BasicBlock *> Region,
                                         llvm::StringRef Gate, int64_t Label);

/// A large frame must not jump over the guard page of the protected stack.
inline void probeStack(llvm::Function &F) { F.addFnAttr("probe-stack", "inline-asm"); }

void relocateLocals(Marks &M);

/// A `longjmp` abandons frames on the protected stack too.
void restoreStacksAfterJumps(llvm::Function &F);

/// `Labels` holds the secret globals of `M`.
void relocateGlobals(llvm::Module &M,
                     const llvm::MapVector<llvm::GlobalVariable *, int64_t> &Labels);

// Calls of runtime/abi.h.

llvm::CallInst *callRuntime(llvm::IRBuilder<> &Builder, const llvm::Twine &Name, llvm::Type *Result,
                            llvm::ArrayRef<llvm::Value *> Arguments);
/// Saves the tops of the thread's stacks in a new variable, and returns that.
llvm::Value *saveStacks(llvm::IRBuilder<> &Builder);
void restoreStacks(llvm::Instruction &Before, llvm::Value *Saved);
/// Replaces `Local` by a block at `Home`, taken where `Builder` stands.
void moveLocal(llvm::IRBuilder<> &Builder, llvm::AllocaInst &Local, llvm::StringRef Home,
               int64_t Label);

} // namespace keymoat
