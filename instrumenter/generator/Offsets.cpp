// Where in its word an address lies. LLVM's own analysis loses that at a pointer that steps through
// a loop, which is where a test costs most.

#include "Generator.h"

#include "runtime/layout.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/Support/KnownBits.h"

using namespace llvm;

namespace keymoat {
namespace {

constexpr unsigned WordBits = 3, Word = 1 << WordBits;

bool movesByWords(const GEPOperator &Step, const DataLayout &Layout) {
  for (auto Part = gep_type_begin(Step); Part != gep_type_end(Step); ++Part) {
    const Value *Index = Part.getOperand();
    if (StructType *Struct = Part.getStructTypeOrNull()) {
      const unsigned Field = cast<ConstantInt>(Index)->getZExtValue();
      if (Layout.getStructLayout(Struct)->getElementOffset(Field) % Word)
        return false;
    } else if (computeKnownBits(Index, Layout).countMinTrailingZeros() +
                   countr_zero(Part.getSequentialElementStride(Layout).getFixedValue()) <
               WordBits) {
      return false;
    }
  }
  return true;
}

bool startsWord(const Value &Address, const DataLayout &Layout) {
  SmallSetVector<const Value *, 8> Web;
  Web.insert(&Address);
  for (size_t At = 0; At < Web.size(); At++) {
    const Value *Each = Web[At];
    const auto *Step = dyn_cast<GEPOperator>(Each);
    if (const auto *Join = dyn_cast<PHINode>(Each))
      Web.insert(Join->value_op_begin(), Join->value_op_end());
    else if (const auto *Choice = dyn_cast<SelectInst>(Each))
      Web.insert(std::next(Choice->value_op_begin()), Choice->value_op_end());
    else if (Step && movesByWords(*Step, Layout))
      Web.insert(Step->getPointerOperand());
    else if (computeKnownBits(Each, Layout).countMinTrailingZeros() < WordBits)
      return false;
  }
  return true;
}

} // namespace

unsigned offsetInWord(const Value &Address, const DataLayout &Layout) {
  const KnownBits Low = computeKnownBits(&Address, Layout).trunc(WordBits);
  if (Low.isConstant())
    return Low.getConstant().getZExtValue();
  APInt Offset(64, 0);
  const Value &Base = *Address.stripAndAccumulateConstantOffsets(Layout, Offset, true);
  return startsWord(Base, Layout) ? Offset.getZExtValue() % Word : ANY_OFFSET;
}

} // namespace keymoat
