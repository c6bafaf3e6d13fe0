// Functions, global variables, their initialisers, and constants that hold addresses.

#include "Facts.h"
#include "Modules.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Intrinsics.h"
#include "llvm/IR/Operator.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace keymoat {
namespace {

struct Part {
  int64_t Start = 0;
  int64_t End = NoBound;
  bool Exact = true;
};

/// The part of a variable of type `T` at a byte offset. A pointer to a struct may also be one to
/// its first field, so that gives the outermost part; a scalar's place gives the innermost.
Part partAt(Type *T, uint64_t Offset, bool Innermost, const DataLayout &Layout) {
  Part Found;
  while (Offset != 0 || (Innermost && T->isAggregateType())) {
    auto *Struct = dyn_cast<StructType>(T);
    // Clang gives a literal type to an initialiser whose shape is not its variable's.
    const bool IsRegular = Struct ? !Struct->isLiteral() && !Struct->isOpaque() : holdsStructs(T);
    if (!IsRegular || !T->isSized() || Offset >= Layout.getTypeAllocSize(T))
      return {Found.Start, Found.End, false};
    if (Struct) {
      const StructLayout *Fields = Layout.getStructLayout(Struct);
      const unsigned Field = Fields->getElementContainingOffset(Offset);
      Offset -= Fields->getElementOffset(Field);
      Found.Start = bounded(Found.Start + Fields->getElementOffset(Field));
      Found.End = bounded(Found.Start + fieldSize(*Struct, Field, Layout));
      T = Struct->getElementType(Field);
    } else {
      T = T->getArrayElementType();
      Offset %= Layout.getTypeAllocSize(T);
    }
  }
  return Found;
}

void collectAddresses(const Constant &C, bool Intact, const DataLayout &Layout,
                      SmallVectorImpl<std::pair<const GlobalValue *, Part>> &Found) {
  if (C.getType()->isPointerTy()) {
    APInt Offset(64, 0);
    const Value *Base = C.stripAndAccumulateConstantOffsets(Layout, Offset, true);
    if (const auto *Alias = dyn_cast<GlobalAlias>(Base))
      return collectAddresses(*Alias->getAliasee(), Intact && Offset.isZero(), Layout, Found);
    if (const auto *G = dyn_cast<GlobalValue>(Base)) {
      Found.emplace_back(G, Intact ? partAt(G->getValueType(), Offset.getZExtValue(), false, Layout)
                                   : Part{0, NoBound, false});
      return;
    }
  }
  if (isa<BlockAddress>(C))
    return;
  const auto *Expression = dyn_cast<ConstantExpr>(&C);
  for (const Use &Inner : C.operands())
    collectAddresses(*cast<Constant>(Inner), Intact && (!Expression || Expression->isCast()),
                     Layout, Found);
}

void describeInitializer(const GlobalVariable &G, const Constant &C, uint64_t Offset, Facts &Out) {
  const DataLayout &Layout = G.getDataLayout();
  if (isa<ConstantStruct, ConstantArray>(C)) {
    auto *Struct = dyn_cast<StructType>(C.getType());
    for (const Use &Element : C.operands()) {
      const unsigned Index = Element.getOperandNo();
      const uint64_t Inside = Struct ? Layout.getStructLayout(Struct)->getElementOffset(Index)
                                     : Index * Layout.getTypeAllocSize(Element->getType());
      describeInitializer(G, *cast<Constant>(Element), Offset + Inside, Out);
    }
  } else if (const Id Number = Out.operand(C, G)) {
    const Part Place = partAt(G.getValueType(), Offset, true, Layout);
    Out.add(schema::InitialValue{Out.Ids[G], Place.Start, Place.End, Number});
    describeInitialMember(G, Offset, Number, Out);
  }
}

bool mayUseApx(const Function &F) {
  return F.getFnAttribute("target-features").getValueAsString().contains("+egpr");
}

/// A compiler that is tuned for a CPU with AMX still uses tiles only where the source does.
bool usesAmx(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  const Value *Callee = Call ? Call->getCalledOperand() : nullptr;
  if (const auto *Assembly = dyn_cast_or_null<InlineAsm>(Callee))
    return StringRef(Assembly->getAsmString()).contains("tmm");
  return I.getType()->isX86_AMXTy() || (Callee && Callee->getName().starts_with("llvm.x86.tile"));
}

void describeFunction(const Function &F, Id Unit, Facts &Out) {
  const Id Number = Out.Ids[F];
  const bool IsIntrinsic = F.getIntrinsicID() != Intrinsic::not_intrinsic;
  StringRef Name = IsIntrinsic ? Intrinsic::getBaseName(F.getIntrinsicID())
                               : GlobalValue::dropLLVMManglingEscape(F.getName());
  if (F.hasFnAttribute(BoundAttribute))
    Name = F.getFnAttribute(BoundAttribute).getValueAsString();
  Out.add(schema::Function{Number, Name, static_cast<int64_t>(F.arg_size()), Unit});
  const std::pair<bool, StringRef> Traits[] = {
      {F.isVarArg(), "variadic"},
      {IsIntrinsic, "intrinsic"},
      {IsIntrinsic && F.doesNotAccessMemory(), "pure"},
      {F.hasFnAttribute(Attribute::ReturnsTwice), "returns_twice"},
      {F.hasFnAttribute(Attribute::Naked), "naked"},
      {any_of(F, [](const BasicBlock &B) { return B.hasAddressTaken(); }), "takes_label_addresses"},
      {!F.isDeclarationForLinker() && mayUseApx(F), "may_use_apx"},
      {any_of(instructions(F), usesAmx), "uses_amx"},
  };
  for (const auto &[Holds, Trait] : Traits)
    if (Holds)
      Out.add(schema::FunctionTrait{Number, Trait});
}

void describeVariable(const GlobalVariable &G, Id Unit, Facts &Out) {
  const Id Number = Out.Ids[G];
  Out.add(schema::GlobalVariable{Number, G.getName(), Unit});
  if (holdsStructs(G.getValueType()))
    Out.add(schema::HasFields{Number});
  if (G.isConstant())
    Out.add(schema::GlobalTrait{Number, "constant"});
  if (const auto *Text =
          dyn_cast_or_null<ConstantDataArray>(G.hasInitializer() ? G.getInitializer() : nullptr);
      Text && Text->isCString() && Text->getAsCString().starts_with("/"))
    Out.add(schema::PathText{Number, Text->getAsCString()});
  if (G.isThreadLocal())
    Out.add(schema::GlobalTrait{Number, "thread_local"});
  if (!G.isDeclarationForLinker()) {
    Out.add(schema::GlobalDefinition{
        Number, bounded(G.getDataLayout().getTypeAllocSize(G.getValueType()))});
    if (G.hasSection())
      Out.add(schema::GlobalSection{Number, G.getSection()});
    describeInitializer(G, *G.getInitializer(), 0, Out);
  }
}

} // namespace

Id Facts::operand(const Value &V, const GlobalValue &Owner) {
  const auto *C = dyn_cast<Constant>(&V);
  if (!C)
    return Ids[V];
  if (isa<ConstantData>(C))
    return 0;
  auto [Known, IsNew] = Constants.try_emplace({C, &Owner}, 0);
  if (!IsNew)
    return Known->second;
  SmallVector<std::pair<const GlobalValue *, Part>> Addresses;
  collectAddresses(*C, true, Owner.getDataLayout(), Addresses);
  if (Addresses.empty())
    return 0;
  const Id Number = Known->second = Ids.fresh();
  add(schema::ConstantOwner{Number, Ids[Owner]});
  describeWidth(*C->getType(), Number, *this);
  for (const auto &[Target, Place] : Addresses)
    add(schema::ConstantAddress{Number, Ids[*Target], Place.Start, Place.End, Place.Exact});
  return Number;
}

int64_t fieldSize(StructType &Struct, unsigned Field, const DataLayout &Layout) {
  Type *T = Struct.getElementType(Field);
  const bool IsLast = Field + 1 == Struct.getNumElements();
  if (T->isArrayTy() && T->getArrayNumElements() <= (IsLast ? 1U : 0U))
    return NoBound;
  return std::max<int64_t>(bounded(Layout.getTypeAllocSize(T)), 1);
}

void describeWidth(const Type &T, Id Number, Facts &Out) {
  if (T.isPointerTy())
    Out.add(schema::ValueWidth{Number, "pointer"});
  else if (T.isAggregateType() || T.isVectorTy() ||
           (T.isIntegerTy() && T.getIntegerBitWidth() >= 64))
    Out.add(schema::ValueWidth{Number, "wide"});
}

void describeGlobals(const Module &M, Id Unit, Facts &Out) {
  for (const Function &F : M)
    describeFunction(F, Unit, Out);
  for (const GlobalVariable &G : M.globals())
    describeVariable(G, Unit, Out);
  for (const GlobalIFunc &G : M.ifuncs())
    Out.add(schema::IndirectFunction{Out.Ids[G], Out.Ids[*G.getResolverFunction()]});
  for (const GlobalValue &G : M.global_values())
    if (!G.hasLocalLinkage() && !G.isDeclarationForLinker())
      if (const GlobalValue *Target = isa<GlobalAlias>(G) ? G.getAliaseeObject() : &G)
        Out.add(schema::Exported{Out.Ids[*Target], G.getName()});
  // The default version of a symbol is what a caller gets by the plain name.
  static const Regex DefaultVersion(R"(\.symver +([^, ]+) *, *([^@ ]+)@@)");
  for (const StringRef Line : split(M.getModuleInlineAsm(), '\n')) {
    SmallVector<StringRef> Names;
    const GlobalValue *G = DefaultVersion.match(Line, &Names) ? M.getNamedValue(Names[1]) : nullptr;
    if (G && !G->isDeclarationForLinker() && G->getAliaseeObject())
      Out.add(schema::Exported{Out.Ids[*G->getAliaseeObject()], Names[2]});
  }
}

} // namespace keymoat
