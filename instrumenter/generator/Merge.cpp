// Ciphers read and write words byte by byte, and leave it to the back end to join those accesses.
// That comes too late here, and each store of a byte would cost a load and a store of its whole
// word.

#include "Generator.h"
#include "Modules.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/IR/IRBuilder.h"

#include <map>

using namespace llvm;

namespace keymoat {
namespace {

/// Narrow loads with no store between them, or stores with no other access: by base, then by
/// offset.
using Run = MapVector<Value *, std::map<int64_t, Instruction *>>;

int64_t sizeOf(Instruction &Access) { return getLoadStoreType(&Access)->getIntegerBitWidth() / 8; }

bool isNarrow(Instruction &I) {
  Type *T = isa<LoadInst, StoreInst>(I) ? getLoadStoreType(&I) : nullptr;
  return T && !I.isVolatile() && !I.isAtomic() &&
         (T->isIntegerTy(8) || T->isIntegerTy(16) || T->isIntegerTy(32));
}

/// `Parts` lie side by side. A load goes where the first of them was, and a store where the last
/// was.
void join(Value *Base, int64_t Start, ArrayRef<Instruction *> Parts, int64_t Size) {
  auto ComesBefore = [](Instruction *One, Instruction *Other) { return One->comesBefore(Other); };
  const bool Loads = isa<LoadInst>(Parts[0]);
  IRBuilder<> Builder(Loads ? *min_element(Parts, ComesBefore) : *max_element(Parts, ComesBefore));
  Type *Whole = Builder.getIntNTy(8 * Size);
  Value *Address = Builder.CreatePtrAdd(Base, Builder.getInt64(Start));
  Value *Bits = Loads ? static_cast<Value *>(Builder.CreateAlignedLoad(Whole, Address, Align(1)))
                      : Constant::getNullValue(Whole);
  int64_t Shift = 0;
  for (Instruction *Part : Parts) {
    if (Loads)
      Part->replaceAllUsesWith(
          Builder.CreateTrunc(Builder.CreateLShr(Bits, Shift), Part->getType()));
    else
      Bits = Builder.CreateOr(
          Builder.CreateShl(Builder.CreateZExt(Builder.CreateFreeze(Part->getOperand(0)), Whole),
                            Shift),
          Bits);
    Shift += 8 * sizeOf(*Part);
  }
  Instruction *Joined =
      Loads ? cast<Instruction>(Bits) : Builder.CreateAlignedStore(Bits, Address, Align(1));
  Joined->setMetadata(AccessMetadata, Parts[0]->getMetadata(AccessMetadata));
  for (Instruction *Part : Parts)
    Part->eraseFromParent();
}

/// What is joined is aligned if its base is.
void finish(Run &Found) {
  for (auto &[Base, Accesses] : Found)
    for (const int64_t Size : {8, 4})
      for (auto First = Accesses.begin(); First != Accesses.end();) {
        SmallVector<Instruction *> Parts;
        const int64_t Start = First->first;
        int64_t End = Start;
        auto Next = First;
        for (; Next != Accesses.end() && Next->first == End && End < Start + Size; ++Next)
          End += sizeOf(*Parts.emplace_back(Next->second));
        if (Start % Size || End != Start + Size || Parts.size() < 2) {
          ++First;
          continue;
        }
        join(Base, Start, Parts, Size);
        First = Accesses.erase(First, Next);
      }
  Found.clear();
}

} // namespace

void mergeAccesses(Function &F) {
  for (BasicBlock &Block : F) {
    Run Loads, Stores;
    for (Instruction *I : to_vector(make_pointer_range(Block))) {
      if (!I->mayReadOrWriteMemory())
        continue;
      APInt Offset(64, 0);
      Value *Base = isNarrow(*I) ? getLoadStorePointerOperand(I)->stripAndAccumulateConstantOffsets(
                                       F.getDataLayout(), Offset, true)
                                 : nullptr;
      const bool IsStore = I->mayWriteToMemory();
      const int64_t At = Offset.getSExtValue();
      // A store may pass another only if they are known to be apart.
      auto Overlaps = [&](const auto &Each) {
        return Each.first < At + sizeOf(*I) && At < Each.first + sizeOf(*Each.second);
      };
      if (!IsStore || !Base || !Stores.count(Base) || any_of(Stores[Base], Overlaps))
        finish(Stores);
      if (IsStore)
        finish(Loads);
      if (Base && Base->getType() == getLoadStorePointerOperand(I)->getType())
        (IsStore ? Stores : Loads)[Base].try_emplace(At, I);
    }
    finish(Loads);
    finish(Stores);
  }
}

} // namespace keymoat
