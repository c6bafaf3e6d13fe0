// Secret globals share pages of their own, which a constructor protects where they lie. Their
// addresses stay constants, and no other mapping of the file shows their initial values. A guard
// page on each side stops a linear over-read from their neighbours, even inside a gate.
//
// The members of a linker set stay side by side, and its bounds move with them.

#include "Modules.h"
#include "Relocate.h"

#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace keymoat {
namespace {

constexpr uint64_t Page = 4096;

/// The section of `G`, if the program refers to the bounds of that.
StringRef setOf(const GlobalVariable &G) {
  const bool HasBound = any_of(ArrayRef{"__start_", "__stop_"}, [&](const char *Prefix) {
    return G.getParent()->getNamedValue((Prefix + G.getSection()).str());
  });
  return HasBound ? G.getSection() : "";
}

/// An empty member stays, so that the runtime can see whether an object of another compiler has
/// any.
void moveBounds(IRBuilder<> &Builder, StringRef Set, Constant *Start, Constant *Stop) {
  Module &M = *Builder.GetInsertBlock()->getModule();
  Type *Nothing = ArrayType::get(Builder.getInt8Ty(), 0);
  auto *Left = new GlobalVariable(M, Nothing, false, GlobalValue::InternalLinkage,
                                  Constant::getNullValue(Nothing), "keymoat.set");
  Left->setSection(Set);
  Left->setAlignment(Align(1));
  appendToUsed(M, Left);
  Constant *OldStart = M.getOrInsertGlobal(("__start_" + Set).str(), Nothing);
  Constant *OldStop = M.getOrInsertGlobal(("__stop_" + Set).str(), Nothing);
  OldStart->replaceAllUsesWith(Start);
  OldStop->replaceAllUsesWith(Stop);
  callRuntime(Builder, "__keymoat_check_set", Builder.getVoidTy(),
              {OldStart, OldStop, Builder.CreateGlobalString(Set)});
}

GlobalVariable *gather(IRBuilder<> &Builder, ArrayRef<GlobalVariable *> Secrets, StringRef Set) {
  Module &M = *Builder.GetInsertBlock()->getModule();
  const DataLayout &Layout = M.getDataLayout();
  Type *Byte = Type::getInt8Ty(M.getContext());
  SmallVector<Constant *> Parts;
  SmallVector<uint64_t> Offsets;
  uint64_t Size = 0;
  Align Widest(Page);
  auto PadTo = [&](Align Boundary) {
    Parts.push_back(
        Constant::getNullValue(ArrayType::get(Byte, offsetToAlignment(Size, Boundary))));
    Size = alignTo(Size, Boundary);
    Widest = std::max(Widest, Boundary);
  };
  auto AddGuard = [&] {
    PadTo(Align(Page));
    Parts.push_back(Constant::getNullValue(ArrayType::get(Byte, Page)));
    Size += Page;
  };
  AddGuard();
  for (GlobalVariable *Secret : Secrets) {
    PadTo(Layout.getPreferredAlign(Secret));
    Offsets.push_back(Size);
    Parts.push_back(Secret->getInitializer());
    Size += Layout.getTypeAllocSize(Secret->getValueType());
  }
  const uint64_t End = Size;
  AddGuard();

  Constant *Content = ConstantStruct::getAnon(Parts, /*Packed=*/true);
  auto *Pages = new GlobalVariable(M, Content->getType(), /*isConstant=*/false,
                                   GlobalValue::InternalLinkage, Content, "keymoat.globals");
  Pages->setAlignment(Widest);
  Pages->setExternallyInitialized(true); // Or the optimiser could copy a key into the code.
  auto At = [&](uint64_t Offset) {
    return ConstantExpr::getInBoundsGetElementPtr(Byte, Pages, Builder.getInt64(Offset));
  };
  if (!Set.empty())
    moveBounds(Builder, Set, At(Offsets.front()), At(End));
  for (const auto [Secret, Offset] : zip(Secrets, Offsets)) {
    Pages->copyMetadata(Secret, Offset);
    auto *Alias = GlobalAlias::create(Secret->getValueType(), 0,
                                      Secret->hasCommonLinkage() ? GlobalValue::WeakAnyLinkage
                                                                 : Secret->getLinkage(),
                                      "", At(Offset), &M);
    Alias->setVisibility(Secret->getVisibility());
    Alias->setDSOLocal(Secret->isDSOLocal());
    Alias->takeName(Secret);
    Secret->replaceAllUsesWith(Alias);
    Secret->eraseFromParent();
  }
  return Pages;
}

/// The variable gives way to a thread-local pointer, to a block that the runtime makes on first
/// use.
void relocateThreadLocal(GlobalVariable &Secret, Label Domains) {
  Module &M = *Secret.getParent();
  IRBuilder<> Builder(M.getContext());
  Constant *Null = ConstantPointerNull::get(Builder.getPtrTy());
  auto *Slot = new GlobalVariable(M, Null->getType(), false, GlobalValue::InternalLinkage, Null,
                                  Secret.getName() + ".slot", nullptr, Secret.getThreadLocalMode());
  Constant *Initial = Secret.getInitializer()->isNullValue() ? Null : &Secret;
  Constant *Variable = &Secret;
  convertUsersOfConstantsToInstructions(Variable);
  for (Use &Access : make_early_inc_range(Secret.uses())) {
    auto *User = dyn_cast<Instruction>(Access.getUser());
    if (!User)
      continue;
    auto *Phi = dyn_cast<PHINode>(User);
    Builder.SetInsertPoint(Phi ? Phi->getIncomingBlock(Access)->getTerminator() : User);
    Value *Block =
        callRuntime(Builder, "__keymoat_thread_variable", Builder.getPtrTy(),
                    {Builder.CreateThreadLocalAddress(Slot),
                     Builder.getInt64(M.getDataLayout().getTypeAllocSize(Secret.getValueType())),
                     Builder.getInt64(M.getDataLayout().getPreferredAlign(&Secret).value()),
                     Initial, labelOf(Builder, Domains)});
    auto *Address = dyn_cast<IntrinsicInst>(User);
    if (Address && Address->getIntrinsicID() == Intrinsic::threadlocal_address) {
      Address->replaceAllUsesWith(Block);
      Address->eraseFromParent();
    } else {
      Access.set(Block);
    }
  }
  Secret.setThreadLocal(false); // What is left of it is the initial value.
}

} // namespace

void relocateGlobals(Module &M, const Plan &P, const MapVector<GlobalVariable *, Id> &Secrets) {
  // Those that start as zeros go apart, so that they take no room in the file.
  std::map<std::tuple<Label, StringRef, bool>, SmallVector<GlobalVariable *>> Groups;
  SmallVector<std::pair<GlobalVariable *, StringRef>> Names;
  for (const auto &[G, Number] : Secrets) {
    const Label Domains = P.Globals.at(Number);
    if (G->isThreadLocal())
      relocateThreadLocal(*G, Domains);
    const StringRef Set = setOf(*G);
    Groups[{Domains, Set, Set.empty() && G->getInitializer()->isNullValue()}].push_back(G);
    if (const auto Name = P.GlobalNames.find(Number); Name != P.GlobalNames.end())
      Names.emplace_back(G, Name->second);
  }
  if (Groups.empty() && P.Starts.empty() && P.Domains.empty())
    return;

  IRBuilder<> Builder(M.getContext());
  Function *Constructor = Function::Create(FunctionType::get(Builder.getVoidTy(), false),
                                           GlobalValue::InternalLinkage, "keymoat.start", M);
  Builder.SetInsertPoint(BasicBlock::Create(M.getContext(), "", Constructor));
  const bool HasCodec = !P.Stores.Codec.empty();
  addLabels(Builder, P);
  for (const auto &[Hook, Text] : P.Starts)
    callRuntime(Builder, Hook, Builder.getVoidTy(), Builder.CreateGlobalString(Text));
  if (HasCodec)
    callRuntime(Builder, "__keymoat_use_copier", Builder.getVoidTy(),
                M.getFunction("keymoat_support_transfer"));
  for (const auto &[G, Name] : Names)
    nameBuffer(Builder, G, Builder.getInt64(M.getDataLayout().getTypeAllocSize(G->getValueType())),
               Name);
  for (const auto &[Key, Group] : Groups) {
    GlobalVariable *Pages = gather(Builder, Group, std::get<StringRef>(Key));
    const uint64_t Size = M.getDataLayout().getTypeAllocSize(Pages->getValueType());
    callRuntime(Builder, "__keymoat_protect_globals", Builder.getVoidTy(),
                {Pages, Builder.getInt64(Size), labelOf(Builder, std::get<Label>(Key))});
    if (!HasCodec)
      continue;
    Pages->addAttribute(CodedAttribute);
    if (!std::get<bool>(Key))
      callRuntime(
          Builder, "__keymoat_encode", Builder.getVoidTy(),
          {Builder.CreatePtrAdd(Pages, Builder.getInt64(Page)), Builder.getInt64(Size - 2 * Page)});
  }
  Builder.CreateRetVoid();
  appendToGlobalCtors(M, Constructor, /*Priority=*/0);
}

} // namespace keymoat
