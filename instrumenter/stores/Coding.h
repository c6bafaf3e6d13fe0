// The first half of a masked or encrypted build, before the optimiser: it sets apart the code that
// can run in a gate. generator/ then rewrites the loads and stores of that.
#pragma once

#include "abi/Runtime.h"

namespace keymoat {

/// Marks each access with what the plan says of it, so that its copies carry that too.
void markAccesses(llvm::Module &M, const Coding &C, const Numbering &Ids);

llvm::Error addCodec(llvm::Module &M, llvm::StringRef Codec);

/// Gives each function that can run in a gate a coded copy, and sends the gates there. A pointer to
/// one of `Entries` leads to its copy too. If the unit `Borrows` the key, its closed code gets
/// copies.
llvm::Error splitOffCodedCopies(llvm::Module &M, const Coding &C, bool Borrows,
                                llvm::ArrayRef<llvm::Function *> Entries);

/// Coded code passes a struct by value as a pointer to a copy. It packs the arguments for `...`
/// into a variable, whose address comes after the others.
llvm::FunctionType *codedType(llvm::FunctionType *Type);
void takeArgumentsAsCoded(llvm::Function &Copy);
void callAsCoded(llvm::CallBase &Call, llvm::Value *Callee, llvm::FunctionType *OwnType);

/// Gives the coded copy of a `keymoat_support_` function of runtime/coded/.
using Support = llvm::function_ref<llvm::Function &(llvm::StringRef)>;

/// Makes `Call` cross over to plain code, with what `How` says of its arguments. If that is null,
/// they are right as they are.
void callPlainly(llvm::CallBase &Call, const OutsideCall *How, bool IsBrief, Support Find);

} // namespace keymoat
