// keymoat-bind FILE (wrap NAME | define NAME=OTHER | replace NAME)...
//
// The linker binds some names only after it has compiled the merged bitcode. This rewrites that
// bitcode so that each reference says where it will lead, and still links to the same program.
// `wrap` and `define` are --wrap and --defsym. `replace` is a function of libc that the program may
// define: its calls then go to a declaration, so that the model holds and the body stays apart.

#include "Modules.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/SourceMgr.h"

#include <map>
#include <set>

using namespace llvm;
using namespace keymoat;

static GlobalValue *symbol(Module &M, const Twine &Name) {
  GlobalValue *Found = M.getNamedValue(Name.str());
  return Found && !Found->hasLocalLinkage() ? Found : nullptr;
}

static GlobalValue &declare(const GlobalValue &Like, Module &M, const Twine &Name) {
  if (GlobalValue *Known = M.getNamedValue(Name.str()))
    return *Known;
  if (auto *Type = dyn_cast<FunctionType>(Like.getValueType()))
    return *Function::Create(Type, GlobalValue::ExternalLinkage, Name, M);
  return *cast<GlobalValue>(M.getOrInsertGlobal(Name.str(), Like.getValueType()));
}

static bool isReference(const Use &Each) { return !isa<GlobalAlias, GlobalIFunc>(Each.getUser()); }

static const DICompileUnit *sourceOf(const Value *V) {
  const auto *I = dyn_cast<Instruction>(V);
  const Function *F = I ? I->getFunction() : dyn_cast<Function>(V);
  return F && F->getSubprogram() ? F->getSubprogram()->getUnit() : nullptr;
}

/// As with GNU ld, the source file that defines a function still calls that one.
static void wrap(Module &M, StringRef Name, bool IsReplaced) {
  GlobalValue *Real = symbol(M, Name), *AsReal = symbol(M, "__real_" + Name);
  for (Function &F : M) // The optimiser must add no call, which the analysis would not have seen.
    if (!F.isDeclaration())
      F.addFnAttr(("no-builtin-" + Name).str());
  if (Real && !Real->use_empty())
    Real->replaceUsesWithIf(&declare(*Real, M, "__wrap_" + Name), [&](Use &Each) {
      const DICompileUnit *Home = IsReplaced ? nullptr : sourceOf(Real);
      return isReference(Each) && (!Home || Home != sourceOf(Each.getUser()));
    });
  if (Real && !Real->isDeclarationForLinker() && !IsReplaced) {
    auto *Alias = GlobalAlias::create(Real->getLinkage(), "", Real);
    Alias->setVisibility(Real->getVisibility());
    Alias->takeName(Real);
    Real->setName(Name + ".real");
    Real->setLinkage(GlobalValue::InternalLinkage);
    if (AsReal)
      AsReal->replaceAllUsesWith(Real);
  } else if (auto *F = dyn_cast_or_null<Function>(AsReal)) {
    F->addFnAttr(BoundAttribute, Name);
  }
}

static void define(Module &M, StringRef Name, StringRef Other) {
  if (GlobalValue *Old = symbol(M, Name); Old && !Old->use_empty())
    Old->replaceUsesWithIf(&declare(*Old, M, Other), isReference);
}

/// Both names are the same symbol in the object.
static void replace(Module &M, StringRef Name) {
  if (GlobalValue *Own = symbol(M, Name); Own && !Own->isDeclarationForLinker())
    Own->replaceUsesWithIf(&declare(*Own, M, "\1" + Name), isReference);
}

static Error bind(ArrayRef<char *> Arguments) {
  if (Arguments.size() % 2 != 1)
    return createStringError(
        "usage: keymoat-bind FILE (wrap NAME | define NAME=OTHER | replace NAME)...");
  std::map<StringRef, std::set<StringRef>> Names;
  for (size_t At = 1; At < Arguments.size(); At += 2)
    Names[Arguments[At]].insert(Arguments[At + 1]);

  // Most links need nothing, and reading only the symbols tells.
  skipVerification();
  LLVMContext Context;
  SMDiagnostic Unused;
  const auto Symbols = getLazyIRFileModule(Arguments[0], Unused, Context, true);
  if (Symbols && Names["wrap"].empty() && Names["define"].empty() &&
      none_of(Names["replace"], [&](StringRef Name) {
        return symbol(*Symbols, Name) && !symbol(*Symbols, Name)->isDeclarationForLinker();
      }))
    return Error::success();

  LLVMContext Fresh; // Or the types would be renamed.
  auto M = readModule(Arguments[0], Fresh);
  if (!M)
    return M.takeError();
  for (const StringRef Each : Names["define"])
    define(**M, Each.split('=').first, Each.split('=').second);
  for (const StringRef Name : Names["wrap"])
    wrap(**M, Name, Names["replace"].erase(Name));
  for (const StringRef Name : Names["replace"])
    replace(**M, Name);
  return writeModule(**M, Arguments[0]);
}

int main(int Count, char **Arguments) {
  return exitStatus(bind(ArrayRef(Arguments, Count).drop_front()));
}
