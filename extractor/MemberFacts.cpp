// Which field of which struct an address or an initial value belongs to.

#include "DebugTypes.h"
#include "Facts.h"
#include "Modules.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;

namespace keymoat {
namespace {

struct Member {
  std::string Struct;
  uint64_t Offset = 0;
};

std::string namelessStruct(uint64_t Size) { return ("(" + Twine(Size) + " bytes)").str(); }

bool hasPointers(const Type *T) { return T->isPointerTy() || any_of(T->subtypes(), hasPointers); }

StringRef formOf(const Type &T) {
  if (T.isPointerTy())
    return "pointer";
  if (T.isArrayTy())
    return "array";
  return T.isStructTy() ? "struct" : "scalar";
}

/// The innermost field at `Offset` in a variable. The second result is where its struct starts.
std::optional<std::pair<Member, uint64_t>> memberAt(const GlobalVariable &G, uint64_t Offset) {
  SmallVector<DIGlobalVariableExpression *> Entries;
  G.getDebugInfo(Entries);
  const DIType *T = Entries.empty() ? nullptr : Entries.front()->getVariable()->getType();
  std::optional<std::pair<Member, uint64_t>> Found;
  for (uint64_t Inside = Offset; T;) {
    const auto [Struct, Name] = asStruct(elementType(T));
    if (!Struct || Struct->getSizeInBits() < 8 || Struct->getTag() == dwarf::DW_TAG_union_type)
      break;
    const uint64_t Size = Struct->getSizeInBits() / 8;
    Inside %= Size;
    if (!Name.empty() || !Found)
      Found = {{Name.empty() ? namelessStruct(Size) : Name.str(), 0}, Offset - Inside};
    const DIDerivedType *Last = nullptr;
    for (const DINode *Element : Struct->getElements())
      if (const auto *Field = dyn_cast<DIDerivedType>(Element))
        Last = Field->getOffsetInBits() / 8 <= Inside ? Field : Last;
    const uint64_t Start = Last ? Last->getOffsetInBits() / 8 : 0;
    Found->first.Offset += Start;
    Inside -= Start;
    T = Last;
  }
  return Found;
}

std::optional<Member> memberOf(const GetElementPtrInst &Step) {
  auto *Struct = dyn_cast<StructType>(Step.getSourceElementType());
  const MDNode *Named = Step.getMetadata(StructMetadata);
  if (!Struct || !Named || Step.getNumIndices() < 2)
    return std::nullopt;
  const StructLayout *Fields = Step.getDataLayout().getStructLayout(Struct);
  const uint64_t Offset = Fields->getElementOffset(
      cast<Constant>(Step.getOperand(2))->getUniqueInteger().getZExtValue());
  const StringRef Name = cast<MDString>(Named->getOperand(0))->getString();
  if (Name != "anon")
    return Member{Name.str(), Offset};
  for (const auto *Outer = &Step; (Outer = dyn_cast<GetElementPtrInst>(Outer->getOperand(0)));)
    if (const std::optional<Member> Around = memberOf(*Outer))
      return Member{Around->Struct, Around->Offset + Offset};
  return Member{namelessStruct(Fields->getSizeInBytes()), Offset};
}

/// Constant folding leaves no struct type on an access to a global.
void describeConstantAccess(const Instruction &Access, Facts &Out) {
  const Value *Address = getLoadStorePointerOperand(&Access);
  APInt Offset(64, 0);
  const auto *G = dyn_cast_or_null<GlobalVariable>(
      isa_and_nonnull<Constant>(Address)
          ? Address->stripAndAccumulateConstantOffsets(Access.getDataLayout(), Offset, true)
          : nullptr);
  const Type *Accessed =
      isa<StoreInst>(Access) ? Access.getOperand(0)->getType() : Access.getType();
  if (const auto Found = G ? memberAt(*G, Offset.getZExtValue()) : std::nullopt;
      Found && Accessed->isPointerTy())
    Out.add(schema::Member{Out.operand(*Address, *Access.getFunction()), Found->first.Struct,
                           bounded(Found->first.Offset), "pointer"});
}

} // namespace

void describeInitialMember(const GlobalVariable &G, uint64_t Offset, Id Number, Facts &Out) {
  const auto Found = memberAt(G, Offset);
  if (!Found)
    return;
  const auto *Key = dyn_cast_or_null<ConstantInt>(ConstantFoldLoadFromConst(
      const_cast<Constant *>(G.getInitializer()), // NOLINT(*-const-cast): it is only read.
      Type::getInt32Ty(G.getContext()), APInt(64, Found->second), G.getDataLayout()));
  const bool IsSmall = Key && Key->getValue().ult(NoBound);
  Out.add(schema::InitialMember{Out.Ids[G], Found->first.Struct, bounded(Found->first.Offset),
                                IsSmall ? bounded(Key->getZExtValue()) : -1, Number});
}

void describeMembers(const Module &M, Facts &Out) {
  StringSet<> WithPointers;
  for (const Function &F : M)
    for (const Instruction &I : instructions(F)) {
      describeConstantAccess(I, Out);
      const auto *Step = dyn_cast<GetElementPtrInst>(&I);
      const std::optional<Member> Found = Step ? memberOf(*Step) : std::nullopt;
      if (!Found)
        continue;
      Out.add(schema::Member{Out.Ids[I], Found->Struct, bounded(Found->Offset),
                             formOf(*Step->getResultElementType())});
      if (hasPointers(Step->getSourceElementType()) && WithPointers.insert(Found->Struct).second)
        Out.add(schema::HasPointers{Found->Struct});
    }
}

} // namespace keymoat
