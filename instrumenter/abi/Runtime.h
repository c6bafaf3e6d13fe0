// Emits calls of runtime/abi.h.
#pragma once

#include "plan/Marks.h"

#include "llvm/IR/IRBuilder.h"

namespace keymoat {

llvm::CallInst *callRuntime(llvm::IRBuilder<> &Builder, const llvm::Twine &Name, llvm::Type *Result,
                            llvm::ArrayRef<llvm::Value *> Arguments);
/// A stub of the linker's would add a jump to each call, and one more line of code to fetch.
void callRuntimeDirectly(llvm::Module &M);
llvm::Value *loadFromRuntime(llvm::IRBuilder<> &Builder, llvm::StringRef Variable, unsigned Offset);
/// Unless this holds, `Pointer` leads to no memory of the runtime's.
llvm::Value *liesInSpan(llvm::IRBuilder<> &Builder, llvm::Value *Pointer);
/// Whether the runtime's `Test` holds for any of `Values`.
llvm::Value *holdsForAny(llvm::IRBuilder<> &Builder, llvm::StringRef Test,
                         llvm::ArrayRef<llvm::Value *> Values);
/// Whether any of `Pointers` leads to protected memory that no gate has opened.
llvm::Value *anyIsClosed(llvm::IRBuilder<> &Builder, llvm::ArrayRef<llvm::Value *> Pointers);

/// The process's label for `Domains`, widened by those of the memory at `Witnesses`.
llvm::Value *labelOf(llvm::IRBuilder<> &Builder, Label Domains,
                     llvm::ArrayRef<llvm::Value *> Witnesses = {});
/// Makes what the runtime allocates during `Call` belong to `Domains`.
void allocateIn(llvm::CallBase &Call, Label Domains, Marks &M);
/// Asks the runtime for the labels that the plan and the builder's module use.
void addLabels(llvm::IRBuilder<> &Builder, const Plan &P);

} // namespace keymoat
