// The numbers by which facts and plans name the IR. The same modules always get the same numbers.
#pragma once

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

namespace keymoat {

using Id = int64_t;

class Numbering {
public:
  void add(llvm::Module &M) {
    for (llvm::GlobalValue &G : M.global_values())
      add(G);
    for (llvm::Function &F : M) {
      for (llvm::Argument &A : F.args())
        add(A);
      for (llvm::Instruction &I : instructions(F))
        add(I);
    }
  }

  /// A number for something that only the facts name. Add every module first.
  Id fresh() {
    Values.push_back(nullptr);
    return static_cast<Id>(Values.size()) - 1;
  }

  Id operator[](const llvm::Value &V) const { return Ids.lookup(&V); }

  template <typename Kind> Kind *find(Id Number) const {
    const bool Known = Number > 0 && static_cast<size_t>(Number) < Values.size();
    return Known ? llvm::dyn_cast_or_null<Kind>(Values[Number]) : nullptr;
  }

private:
  void add(llvm::Value &V) {
    Ids[&V] = fresh();
    Values.back() = &V;
  }

  llvm::DenseMap<const llvm::Value *, Id> Ids;
  std::vector<llvm::Value *> Values{nullptr};
};

} // namespace keymoat
