// What the optimiser does for hardened code, beyond its usual passes. Plain code is left as it is.
#pragma once

#include "llvm/IR/PassManager.h"

namespace keymoat {

/// Once inlining shows where a call through a pointer goes, the tests of that pointer are settled.
struct FoldTargetTests : llvm::PassInfoMixin<FoldTargetTests> {
  static llvm::PreservedAnalyses run(llvm::Function &F, llvm::FunctionAnalysisManager &);
};

/// Where the code behind a gate returns at once for a null pointer, that test goes before the gate.
struct HoistNullTests : llvm::PassInfoMixin<HoistNullTests> {
  static llvm::PreservedAnalyses run(llvm::Module &M, llvm::ModuleAnalysisManager &);
};

/// Puts each entry just before its gated copy, so that a call fetches fewer lines and pages.
void gatherEntries(llvm::Module &M);

} // namespace keymoat
