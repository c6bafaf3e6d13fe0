// The calls for which the compiler would copy memory by itself, out of the rewriter's sight.

#include "Coding.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace keymoat {
namespace {

constexpr Align Word = Align::Constant<8>(), Widest = Align::Constant<64>();

AllocaInst *newVariable(Function &F, uint64_t Size, Align Alignment) {
  return new AllocaInst(ArrayType::get(Type::getInt8Ty(F.getContext()), Size), 0, nullptr,
                        Alignment, "", F.getEntryBlock().begin());
}

uint64_t sizeOf(const CallBase &Call, unsigned At) {
  Type *Whole = Call.getParamByValType(At);
  return Call.getDataLayout().getTypeAllocSize(Whole ? Whole : Call.getArgOperand(At)->getType());
}

Align alignmentOf(const CallBase &Call, unsigned At) {
  const Align Own = Call.isByValArgument(At)
                        ? Call.getParamAlign(At).valueOrOne()
                        : Call.getDataLayout().getABITypeAlign(Call.getArgOperand(At)->getType());
  return std::max(Own, Word);
}

Value *place(IRBuilder<> &Builder, CallBase &Call, unsigned At, Value *Address) {
  Value *Argument = Call.getArgOperand(At);
  if (Call.isByValArgument(At))
    Builder.CreateMemCpy(Address, Word, Argument, {}, sizeOf(Call, At));
  else if (Argument->getType()->isIntegerTy() && sizeOf(Call, At) < Word.value())
    Builder.CreateStore(Builder.CreateZExt(Argument, Builder.getInt64Ty()), Address);
  else
    Builder.CreateStore(Argument, Address);
  return Address;
}

/// As the System V ABI lays out the arguments that find no register.
Value *pack(IRBuilder<> &Builder, CallBase &Call, unsigned First) {
  SmallVector<uint64_t> Offsets;
  uint64_t Size = 0;
  Align Alignment(16);
  for (unsigned At = First; At < Call.arg_size(); At++) {
    Offsets.push_back(alignTo(Size, alignmentOf(Call, At)));
    Size = Offsets.back() + sizeOf(Call, At);
    Alignment = std::min(std::max(Alignment, alignmentOf(Call, At)), Widest);
  }
  Value *Packed = newVariable(*Call.getFunction(), alignTo(Size, Word), Alignment);
  for (const auto &[Index, Offset] : enumerate(Offsets))
    place(Builder, Call, First + Index, Builder.CreatePtrAdd(Packed, Builder.getInt64(Offset)));
  return Packed;
}

/// Such a list has used up its registers already.
void startList(IRBuilder<> &Builder, Value *List, Value *Packed) {
  constexpr uint64_t AllIntegers = 48, AllVectors = 176;
  Builder.CreateStore(Builder.getInt64(AllIntegers | AllVectors << 32), List);
  Builder.CreateStore(Packed, Builder.CreatePtrAdd(List, Builder.getInt64(8)));
  Builder.CreateStore(Builder.getInt64(0), Builder.CreatePtrAdd(List, Builder.getInt64(16)));
}

} // namespace

FunctionType *codedType(FunctionType *Type) {
  SmallVector<llvm::Type *> Parameters(Type->params());
  if (Type->isVarArg())
    Parameters.push_back(PointerType::getUnqual(Type->getContext()));
  return FunctionType::get(Type->getReturnType(), Parameters, false);
}

void takeArgumentsAsCoded(Function &Copy) {
  constexpr uint64_t ListSize = 24;
  for (Argument &Each : Copy.args())
    Each.removeAttr(Attribute::ByVal);
  for (Instruction &I : make_early_inc_range(instructions(Copy))) {
    IRBuilder<> Builder(&I);
    if (auto *Start = dyn_cast<VAStartInst>(&I))
      startList(Builder, Start->getArgList(), Copy.getArg(Copy.arg_size() - 1));
    else if (auto *Twin = dyn_cast<VACopyInst>(&I))
      Builder.CreateMemCpy(Twin->getDest(), Word, Twin->getSrc(), Word, ListSize);
    else if (!isa<VAEndInst>(I))
      continue;
    I.eraseFromParent();
  }
}

void callAsCoded(CallBase &Call, Value *Callee, FunctionType *OwnType) {
  IRBuilder<> Builder(&Call);
  const unsigned Fixed =
      OwnType->isVarArg() ? std::min(OwnType->getNumParams(), Call.arg_size()) : Call.arg_size();
  SmallVector<Value *> Arguments;
  SmallVector<AttributeSet> Traits;
  for (unsigned At = 0; At < Fixed; At++) {
    Arguments.push_back(Call.getArgOperand(At));
    if (Call.isByValArgument(At))
      Arguments[At] =
          place(Builder, Call, At,
                newVariable(*Call.getFunction(), sizeOf(Call, At), alignmentOf(Call, At)));
    Traits.push_back(Call.getAttributes().getParamAttrs(At).removeAttribute(Call.getContext(),
                                                                            Attribute::ByVal));
  }
  if (OwnType->isVarArg())
    Arguments.push_back(pack(Builder, Call, Fixed));
  const auto Types = to_vector(map_range(Arguments, [](Value *V) { return V->getType(); }));
  CallInst *Coded =
      Builder.CreateCall(FunctionType::get(Call.getType(), Types, false), Callee, Arguments);
  const AttributeList Old = Call.getAttributes();
  Coded->setAttributes(
      AttributeList::get(Call.getContext(), Old.getFnAttrs(), Old.getRetAttrs(), Traits));
  Coded->removeFnAttr(Attribute::Memory);
  const auto *Known = dyn_cast<Function>(Callee);
  Coded->setCallingConv(Known ? Known->getCallingConv() : Call.getCallingConv());
  Call.replaceAllUsesWith(Coded);
  Call.eraseFromParent();
}

} // namespace keymoat
