// An encrypted process closes no page, and has one key. So that a gate still reads only its own
// domains, each load whose address a bug could steer asks first.

#include "Generator.h"

#include "runtime/layout.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace keymoat {
namespace {

/// Reads at constant offsets from `Base`, of which all or none happen. They span at most two pages.
struct Reads {
  Instruction *First;
  Value *Base;
  int64_t Start, End;

  bool absorb(const Reads &Other) {
    const int64_t Low = std::min(Start, Other.Start), High = std::max(End, Other.End);
    if (High - Low > 1 << PAGE_SHIFT)
      return false;
    Start = Low, End = High;
    return true;
  }
};

/// Where, and how much. A long copy asks for itself.
std::pair<Value *, uint64_t> bytesReadBy(Instruction &I) {
  if (auto *Copy = dyn_cast<MemTransferInst>(&I))
    return {Copy->getRawSource(), inlineLengthOf(*Copy).value_or(0)};
  if (!isa<LoadInst, AtomicRMWInst, AtomicCmpXchgInst>(I))
    return {};
  Type *T = isa<LoadInst>(I) ? I.getType() : I.getOperand(1)->getType();
  return {I.getOperand(0), I.getDataLayout().getTypeStoreSize(T)};
}

std::optional<Reads> steerableRead(Instruction &I) {
  const auto [Address, Size] = bytesReadBy(I);
  if (!Size || Address->getType()->getPointerAddressSpace())
    return std::nullopt;
  APInt Offset(64, 0);
  Value *Base = Address->stripAndAccumulateConstantOffsets(I.getDataLayout(), Offset, true);
  if (isa<AllocaInst, GlobalValue>(Base))
    return std::nullopt;
  if (Base->getType() != Address->getType() || !Offset.isSignedIntN(32))
    Base = Address, Offset = 0;
  return Reads{&I, Base, Offset.getSExtValue(), Offset.getSExtValue() + int64_t(Size)};
}

} // namespace

void admitReads(Function &F) {
  std::vector<Reads> All;
  for (BasicBlock &Block : F) {
    DenseMap<Value *, size_t> Latest;
    for (Instruction &I : Block) {
      if (const std::optional<Reads> Read = steerableRead(I)) {
        const auto Known = Latest.find(Read->Base);
        if (Known == Latest.end() || !All[Known->second].absorb(*Read)) {
          Latest[Read->Base] = All.size();
          All.push_back(*Read);
        }
      } else if (isa<CallInst>(I) && !isa<IntrinsicInst>(I)) {
        Latest.clear();
      }
    }
  }
  for (const Reads &Each : reverse(All)) {
    IRBuilder<> Builder(Each.First);
    InlineFunctionInfo Unused;
    InlineFunction(
        *Builder.CreateCall(&primitiveCalled(F, "admit"),
                            {Builder.CreatePtrAdd(Each.Base, Builder.getInt64(Each.Start)),
                             Builder.getInt64(Each.End - Each.Start)}),
        Unused, false, nullptr, /*InsertLifetime=*/false);
  }
}

} // namespace keymoat
