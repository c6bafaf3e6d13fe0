// The code generator of a masked or encrypted unit. It runs in lld, once the optimiser has.
#pragma once

#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Pass.h"
#include "llvm/Support/Error.h"

namespace keymoat {

/// On a variant: a parameter leads to ordinary memory, or the process has only one thread.
constexpr llvm::StringLiteral PlainAttribute = "keymoat-plain", AloneAttribute = "keymoat-alone";

/// A `keymoat_primitive_` function of runtime/coded/, in the module of `Caller`.
llvm::Function &primitiveCalled(llvm::Function &Caller, llvm::StringRef Name);

/// The plan's word on an access. The optimiser drops that from one that it has changed.
llvm::StringRef certaintyOf(const llvm::Instruction &I);

/// `Address` modulo 8, or else ANY_OFFSET.
unsigned offsetInWord(const llvm::Value &Address, const llvm::DataLayout &Layout);

void mergeAccesses(llvm::Function &F);
void makeVariants(llvm::Function &F);

/// Does without what the compiler would use memory for behind the rewriter's back.
llvm::Error prepare(llvm::Function &F);
/// The same for the parameters that come on the stack. It hides their origin, so it comes last.
void pinParameters(llvm::Function &F);

/// Null if the call is left to a loop of the runtime's.
std::optional<uint64_t> inlineLengthOf(const llvm::MemIntrinsic &Call);

/// For `encrypt`: makes a coded function stop before it reads a domain that its gate lacks.
void admitReads(llvm::Function &F);

/// Sends the loads and stores of a coded function through the codec.
llvm::Error rewriteAccesses(llvm::Function &F);

/// The passes over machine code, in their order. The last sends the frame's slots through the
/// codec.
llvm::Pass *reserveRegisters(bool Encrypts);
llvm::Pass *widenSlots();
llvm::Pass *rewriteFrames(bool Encrypts, std::string &Problems);

llvm::Expected<std::string> generateAssembly(llvm::Module &M, llvm::StringRef Codec);

} // namespace keymoat
