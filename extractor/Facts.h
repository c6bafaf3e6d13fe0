// The parts of the extractor. Each states what the IR says, and decides nothing.
#pragma once

#include "Numbering.h"
#include "Relations.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/IR/Constants.h"

namespace keymoat {

class Facts : public RelationWriter {
public:
  Numbering Ids;
  llvm::StringMap<Id> SourceFiles;

  /// The number of an operand in the code or initialiser of `Owner`; 0 if it is a literal.
  Id operand(const llvm::Value &V, const llvm::GlobalValue &Owner);

private:
  llvm::DenseMap<std::pair<const llvm::Value *, const llvm::Value *>, Id> Constants;
};

struct ControlFlow {
  explicit ControlFlow(llvm::Function &F) : Dominators(F), PostDominators(F), Loops(Dominators) {}

  llvm::DominatorTree Dominators;
  llvm::PostDominatorTree PostDominators;
  llvm::LoopInfo Loops;
};

/// A size in the range that relations hold.
inline int64_t bounded(uint64_t Size) {
  return static_cast<int64_t>(std::min<uint64_t>(Size, NoBound));
}

/// Whether `T` is a struct, or an array of them.
inline bool holdsStructs(const llvm::Type *T) {
  while (T->isArrayTy())
    T = T->getArrayElementType();
  return T->isStructTy();
}

/// The size of a field. A last one that is an array of at most one element has no bound.
int64_t fieldSize(llvm::StructType &Struct, unsigned Field, const llvm::DataLayout &Layout);

void describeWidth(const llvm::Type &T, Id Number, Facts &Out);
void describeGlobals(const llvm::Module &M, Id Unit, Facts &Out);
llvm::Error describeBody(llvm::Function &F, Id Unit, Facts &Out);
void describeBranches(const ControlFlow &Flow, Facts &Out);
void describeInitialMember(const llvm::GlobalVariable &G, uint64_t Offset, Id Number, Facts &Out);
void describeMembers(const llvm::Module &M, Facts &Out);
void describeSource(const llvm::Module &M, Facts &Out);

} // namespace keymoat
