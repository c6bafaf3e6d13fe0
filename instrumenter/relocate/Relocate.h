// Moves variables to the memory that the plan gives them.
#pragma once

#include "abi/Runtime.h"

namespace keymoat {

/// Gathers the variables of fixed size at the start of `F`, so that a branch may follow them.
llvm::BasicBlock::iterator afterLocals(llvm::Function &F);

void relocateLocals(Marks &M);

/// A `longjmp` abandons frames on the protected stack too.
void restoreStacksAfterJumps(llvm::Function &F);

/// Relocates the secret globals of `M`, and gives it the constructor that the plan needs.
void relocateGlobals(llvm::Module &M, const Plan &P,
                     const llvm::MapVector<llvm::GlobalVariable *, Id> &Secrets);

/// Tells the runtime of an audit build what a buffer is called. `Size` 0 is that of a heap block.
void nameBuffer(llvm::IRBuilder<> &Builder, llvm::Value *Start, llvm::Value *Size,
                llvm::StringRef Name);
/// Names the buffer that `Site` declares or allocates.
void nameBuffer(llvm::Instruction &Site, llvm::StringRef Name);
/// Saves the tops of the thread's stacks in a new variable, and returns that.
llvm::Value *saveStacks(llvm::IRBuilder<> &Builder);
void restoreStacks(llvm::Instruction &Before, llvm::Value *Saved);
/// Replaces `Local` by a block at `Home`, taken where `Builder` stands.
void moveLocal(llvm::IRBuilder<> &Builder, llvm::AllocaInst &Local, llvm::StringRef Home,
               Label Domains = 0);

} // namespace keymoat
