// Cuts each access into integers of up to a word, or pairs of words, and hands those to the
// primitives of runtime/coded/accesses.c, with what is known of their address.

#include "Generator.h"
#include "Modules.h"

#include "runtime/layout.h"

#include "llvm/Analysis/CaptureTracking.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/LowerAtomic.h"

using namespace llvm;

namespace keymoat {
namespace {

constexpr uint64_t Word = 8, Pair = 16, LongestInlineCopy = 64;

/// An address, with the constants of runtime/layout.h.
struct Place {
  Value *Address;
  unsigned Offset, Coded, Shares;
};

class Rewriter {
public:
  explicit Rewriter(Function &F) : F(F), Layout(F.getDataLayout()), Builder(F.getContext()) {}

  Error rewrite() {
    alignVariables();
    SmallVector<Instruction *> Accesses;
    for (Instruction &I : instructions(F))
      if (isa<LoadInst, StoreInst, AtomicRMWInst, AtomicCmpXchgInst, MemIntrinsic>(I))
        Accesses.push_back(&I);
    for (Instruction *I : Accesses) {
      Builder.SetInsertPoint(I);
      if (Error Failure = rewrite(*I))
        return Failure;
    }
    // Each splits its block, and so moves only what comes before the next.
    for (CallInst *Call : reverse(ToInline)) {
      InlineFunctionInfo Unused;
      InlineFunction(*Call, Unused, false, nullptr, /*InsertLifetime=*/false);
    }
    return Error::success();
  }

private:
  /// No two share a word. They come first, or a split would leave them behind.
  void alignVariables() {
    for (Instruction &I : make_early_inc_range(instructions(F)))
      if (auto *Variable = dyn_cast<AllocaInst>(&I)) {
        Variable->setAlignment(std::max(Variable->getAlign(), Align(Word)));
        if (Variable->isStaticAlloca())
          Variable->moveBefore(F.getEntryBlock(), F.getEntryBlock().begin());
        if (isPrivate(*Variable))
          Private.insert(Variable);
      }
  }

  static bool isPrivate(const AllocaInst &Variable) {
#if LLVM_VERSION_MAJOR < 21
    return !PointerMayBeCaptured(&Variable, true, true);
#else
    return !PointerMayBeCaptured(&Variable, true);
#endif
  }

  static unsigned codingOf(const Value *Object, unsigned Otherwise) {
    if (const auto *Parameter = dyn_cast<Argument>(Object)) {
      const AttributeSet Known =
          Parameter->getParent()->getAttributes().getParamAttrs(Parameter->getArgNo());
      return Known.hasAttribute(CodedAttribute)   ? CODED_NEAR
             : Known.hasAttribute(PlainAttribute) ? CODED_NEVER
                                                  : Otherwise;
    }
    const auto *Global = dyn_cast<GlobalVariable>(Object);
    if (isa<AllocaInst>(Object) || (Global && Global->hasAttribute(CodedAttribute)))
      return Global ? CODED_GLOBAL : CODED_NEAR;
    return Global && (Global->hasExactDefinition() || Global->isThreadLocal()) ? CODED_NEVER
                                                                               : Otherwise;
  }

  static unsigned plannedCoding(const Instruction &I) {
    const StringRef Certainty = certaintyOf(I);
    return Certainty == "must" ? CODED_MOSTLY : Certainty == "may" ? CODED_MAYBE : CODED_SELDOM;
  }

  Place placeOf(const Instruction &I, Value *Address) {
    if (Address->getType()->getPointerAddressSpace())
      return {Address, ANY_OFFSET, CODED_NEVER, SHARES_NOTHING};
    SmallVector<const Value *> Objects;
    getUnderlyingObjects(Address, Objects, nullptr, /*MaxLookup=*/0);
    const unsigned Planned = plannedCoding(I);
    const auto Codings = map_range(Objects, [&](auto *Each) { return codingOf(Each, Planned); });
    const bool IsPrivate = F.hasFnAttribute(AloneAttribute) ||
                           all_of(Objects, [&](auto *Each) { return Private.contains(Each); });
    const unsigned Shares = IsPrivate                        ? SHARES_NOTHING
                            : I.isVolatile() || I.isAtomic() ? SHARES_ITSELF
                                                             : SHARES_NEIGHBOURS;
    const unsigned Coded = !Objects.empty() && all_equal(Codings) ? *Codings.begin() : CODED_MAYBE;
    // What the source says of a pointer's alignment is often untrue, and x86 does not mind.
    return {Address, Coded >= CODED_NEAR ? offsetInWord(*Address, Layout) : ANY_OFFSET, Coded,
            Shares};
  }

  Place after(Place Start, uint64_t Bytes) {
    Start.Address =
        Bytes ? Builder.CreatePtrAdd(Start.Address, Builder.getInt64(Bytes)) : Start.Address;
    Start.Offset = Start.Offset == ANY_OFFSET ? ANY_OFFSET : (Start.Offset + Bytes) % Word;
    return Start;
  }

  CallInst *primitive(StringRef Name, ArrayRef<Value *> Arguments) {
    Function *Callee = &primitiveCalled(F, Name);
    CallInst *Call = Builder.CreateCall(Callee, Arguments);
    Call->setAttributes(Callee->getAttributes().removeFnAttributes(F.getContext()));
    if (Callee->hasFnAttribute(Attribute::AlwaysInline))
      ToInline.push_back(Call);
    return Call;
  }

  CallInst *access(StringRef Name, const Place &At, SmallVector<Value *> Arguments) {
    Arguments.insert(Arguments.begin(), At.Address);
    Arguments.append(
        {Builder.getInt64(At.Offset), Builder.getInt32(At.Coded), Builder.getInt32(At.Shares)});
    return primitive(Name, Arguments);
  }

  Type *typeOfPiece(uint64_t Size) {
    return Size == Pair ? static_cast<Type *>(FixedVectorType::get(Builder.getInt64Ty(), 2))
                        : Builder.getIntNTy(8 * Size);
  }

  Value *loadPiece(const Place &At, uint64_t Size) {
    if (Size == Pair)
      return access("load_pair", At, {});
    return Builder.CreateTrunc(access("load", At, {Builder.getInt64(Size)}), typeOfPiece(Size));
  }

  void storePiece(const Place &At, Value *Piece, uint64_t Size) {
    if (Size == Pair)
      access("store_pair", At, {Piece});
    else
      access("store", At,
             {Builder.CreateZExt(Piece, Builder.getInt64Ty()), Builder.getInt64(Size)});
  }

  /// The offset and size of each.
  static SmallVector<std::pair<uint64_t, uint64_t>> piecesOf(uint64_t Size, uint64_t Largest) {
    SmallVector<std::pair<uint64_t, uint64_t>> Pieces;
    for (uint64_t At = 0; At < Size; At += Pieces.back().second)
      Pieces.emplace_back(At, std::min(Largest, bit_floor(Size - At)));
    return Pieces;
  }

  uint64_t sizeOf(Type *T) const { return Layout.getTypeStoreSize(T); }
  bool goesInPairs(Type *T) const {
    return T->isVectorTy() && Layout.getTypeSizeInBits(T) % (8 * Pair) == 0;
  }

  /// What `T` is a cast away from: words in a vector, or one integer.
  Type *bitsOf(Type *T) {
    if (goesInPairs(T))
      return FixedVectorType::get(Builder.getInt64Ty(), sizeOf(T) / Word);
    return Builder.getIntNTy(Layout.getTypeSizeInBits(T));
  }

  Type *withoutPointers(Type *T) const {
    return T->isPtrOrPtrVectorTy() ? Layout.getIntPtrType(T) : T;
  }

  uint64_t offsetOfElement(Type *T, unsigned Index) const {
    if (auto *Struct = dyn_cast<StructType>(T))
      return Layout.getStructLayout(Struct)->getElementOffset(Index);
    return Index * Layout.getTypeAllocSize(T->getArrayElementType());
  }

  static unsigned elementsOf(Type *T) {
    return T->isStructTy() ? T->getStructNumElements() : T->getArrayNumElements();
  }

  Value *load(const Place &At, Type *T) {
    if (T->isAggregateType()) {
      Value *Whole = PoisonValue::get(T);
      for (unsigned Index = 0; Index < elementsOf(T); Index++) {
        Type *Element = ExtractValueInst::getIndexedType(T, Index);
        Whole = Builder.CreateInsertValue(
            Whole, load(after(At, offsetOfElement(T, Index)), Element), Index);
      }
      return Whole;
    }
    const bool InPairs = goesInPairs(T);
    Value *Bits = Constant::getNullValue(InPairs ? bitsOf(T) : Builder.getIntNTy(8 * sizeOf(T)));
    for (const auto &[Offset, Size] : piecesOf(sizeOf(T), InPairs ? Pair : Word)) {
      Value *Piece = loadPiece(after(At, Offset), Size);
      if (Size == sizeOf(T))
        Bits = Piece;
      else if (InPairs)
        Bits = Builder.CreateInsertVector(Bits->getType(), Bits, Piece,
                                          Builder.getInt64(Offset / Word));
      else
        Bits = Builder.CreateOr(
            Builder.CreateShl(Builder.CreateZExt(Piece, Bits->getType()), 8 * Offset), Bits);
    }
    Bits = Builder.CreateBitCast(Builder.CreateTrunc(Bits, bitsOf(T)), withoutPointers(T));
    return Builder.CreateBitOrPointerCast(Bits, T);
  }

  void store(const Place &At, Value *Whole) {
    Type *T = Whole->getType();
    if (T->isAggregateType()) {
      for (unsigned Index = 0; Index < elementsOf(T); Index++)
        store(after(At, offsetOfElement(T, Index)), Builder.CreateExtractValue(Whole, Index));
      return;
    }
    const bool InPairs = goesInPairs(T);
    // Bits that are not set must not spoil their neighbours in the word.
    Value *Bits = Builder.CreateBitOrPointerCast(Builder.CreateFreeze(Whole), withoutPointers(T));
    Bits = Builder.CreateBitCast(Bits, bitsOf(T));
    Bits = InPairs ? Bits : Builder.CreateZExt(Bits, Builder.getIntNTy(8 * sizeOf(T)));
    for (const auto &[Offset, Size] : piecesOf(sizeOf(T), InPairs ? Pair : Word)) {
      Value *Piece =
          Size == sizeOf(T) ? Bits
          : InPairs         ? Builder.CreateExtractVector(typeOfPiece(Size), Bits,
                                                          Builder.getInt64(Offset / Word))
                    : Builder.CreateTrunc(Builder.CreateLShr(Bits, 8 * Offset), typeOfPiece(Size));
      storePiece(after(At, Offset), Piece, Size);
    }
  }

  void copyOrFill(MemIntrinsic &Call) {
    const std::optional<uint64_t> Length = inlineLengthOf(Call);
    auto *Fill = dyn_cast<MemSetInst>(&Call);
    Value *Source = Call.getArgOperand(1);
    if (!Length) {
      primitive(
          Fill ? "fill" : "move",
          {Call.getRawDest(), Source, Builder.CreateZExt(Call.getLength(), Builder.getInt64Ty())});
      return;
    }
    const auto Pieces = piecesOf(*Length, Pair);
    SmallVector<Value *> Values; // All are read first, since the two may overlap.
    for (const auto &[Offset, Size] : Pieces)
      Values.push_back(
          Fill ? Builder.CreateBitCast(Builder.CreateVectorSplat(Size, Source), typeOfPiece(Size))
               : loadPiece(after(placeOf(Call, Source), Offset), Size));
    const Place To = placeOf(Call, Call.getRawDest());
    for (const auto &[Piece, V] : zip(Pieces, Values))
      storePiece(after(To, Piece.first), V, Piece.second);
  }

  Value *swap(Value *Address, Value *Expected, Value *Wanted) {
    Type *T = Expected->getType();
    auto AsWord = [&](Value *V) {
      return Builder.CreateZExt(Builder.CreateBitOrPointerCast(V, bitsOf(T)), Builder.getInt64Ty());
    };
    Value *Found =
        primitive("swap", {Address, AsWord(Expected), AsWord(Wanted), Builder.getInt64(sizeOf(T))});
    return Builder.CreateBitOrPointerCast(Builder.CreateTrunc(Found, bitsOf(T)), T);
  }

  Value *areSame(Value *One, Value *Other) {
    Type *Bits = bitsOf(One->getType());
    return Builder.CreateICmpEQ(Builder.CreateBitOrPointerCast(One, Bits),
                                Builder.CreateBitOrPointerCast(Other, Bits));
  }

  /// A swap that is repeated until nothing has come between.
  Value *update(AtomicRMWInst &Update, const Place &At) {
    Value *First = load(At, Update.getType());
    BasicBlock *Before = Update.getParent(), *Loop = SplitBlock(Before, &Update);
    BasicBlock *Rest = SplitBlock(Loop, &Update);
    Loop->getTerminator()->eraseFromParent();
    Builder.SetInsertPoint(Loop);
    PHINode *Old = Builder.CreatePHI(Update.getType(), 2);
    Value *Found =
        swap(At.Address, Old,
             buildAtomicRMWValue(Update.getOperation(), Builder, Old, Update.getValOperand()));
    Builder.CreateCondBr(areSame(Found, Old), Rest, Loop);
    Old->addIncoming(First, Before);
    Old->addIncoming(Found, Loop);
    return Old;
  }

  Error rewrite(Instruction &I) {
    Value *Result = nullptr;
    auto *Store = dyn_cast<StoreInst>(&I);
    if (auto *Call = dyn_cast<MemIntrinsic>(&I)) {
      copyOrFill(*Call);
      I.eraseFromParent();
      return Error::success();
    }
    const Place At = placeOf(I, I.getOperand(Store != nullptr));
    if (At.Coded == CODED_NEVER) {
      // The back end may join two loads that are not volatile, and forget what they were of.
      if (auto *Load = dyn_cast<LoadInst>(&I))
        Load->setVolatile(true);
      return Error::success();
    }
    Type *T = isa<LoadInst>(I) ? I.getType() : I.getOperand(Store == nullptr)->getType();
    if (I.isAtomic() && sizeOf(T) > Word)
      return errorAt(I, "an atomic of more than 8 bytes cannot be masked or encrypted");
    if (isa<LoadInst>(I)) {
      Result = load(At, T);
    } else if (Store) {
      store(At, Store->getValueOperand());
      if (Store->getOrdering() == AtomicOrdering::SequentiallyConsistent)
        Builder.CreateFence(Store->getOrdering(), Store->getSyncScopeID());
    } else if (auto *Update = dyn_cast<AtomicRMWInst>(&I)) {
      Result = update(*Update, At);
    } else {
      Value *Found = swap(At.Address, I.getOperand(1), I.getOperand(2));
      Result = Builder.CreateInsertValue(PoisonValue::get(I.getType()), Found, 0);
      Result = Builder.CreateInsertValue(Result, areSame(Found, I.getOperand(1)), 1);
    }
    if (Result)
      I.replaceAllUsesWith(Result);
    I.eraseFromParent();
    return Error::success();
  }

  Function &F;
  const DataLayout &Layout;
  IRBuilder<> Builder;
  SmallPtrSet<const Value *, 8> Private;
  SmallVector<CallInst *> ToInline;
};

} // namespace

Function &primitiveCalled(Function &Caller, StringRef Name) {
  return *Caller.getParent()->getFunction((PrimitivePrefix + Name + CodedSuffix).str());
}

std::optional<uint64_t> inlineLengthOf(const MemIntrinsic &Call) {
  const auto *Length = dyn_cast<ConstantInt>(Call.getLength());
  if (!Length || Length->getZExtValue() > LongestInlineCopy)
    return std::nullopt;
  return Length->getZExtValue();
}

StringRef certaintyOf(const Instruction &I) {
  const MDNode *Mark = I.getMetadata(AccessMetadata);
  return Mark ? cast<MDString>(Mark->getOperand(0))->getString() : "may";
}

Error rewriteAccesses(Function &F) { return Rewriter(F).rewrite(); }

} // namespace keymoat
