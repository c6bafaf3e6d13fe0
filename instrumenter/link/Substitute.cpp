// A plugin for lld's link-time optimisation. The second link of a program resolves the same symbols
// as the first, and this pass swaps its bitcode for the rewritten file that $KEYMOAT_BITCODE names.
// Then it optimises that at the user's level. For a unit with a codec it generates the code too.

#include "Modules.h"
#include "Polish.h"
#include "generator/Generator.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/Process.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#include "llvm/Transforms/IPO/LowerTypeTests.h"

#if LLVM_VERSION_MAJOR < 22
#include "llvm/Passes/PassPlugin.h"
#else
#include "llvm/Plugins/PassPlugin.h"
#endif

using namespace llvm;

namespace {

void clear(Module &M) {
  M.dropAllReferences();
  for (GlobalValue *G : to_vector(make_pointer_range(M.global_values()))) {
    G->replaceAllUsesWith(PoisonValue::get(G->getType()));
    G->eraseFromParent();
  }
  while (!M.named_metadata_empty())
    M.eraseNamedMetadata(&*M.named_metadata_begin());
  M.getComdatSymbolTable().clear();
  M.setModuleInlineAsm("");
}

/// The highest level of any source file. Those that were compiled at -O0 stay unoptimised.
OptimizationLevel chooseLevel(Module &M) {
  const OptimizationLevel Levels[] = {OptimizationLevel::O0, OptimizationLevel::O1,
                                      OptimizationLevel::O2, OptimizationLevel::O3};
  uint64_t Highest = 0;
  for (Function &F : M) {
    if (F.isDeclaration() || !F.hasFnAttribute(keymoat::LevelAttribute))
      continue;
    const uint64_t Level = F.getFnAttributeAsParsedInteger(keymoat::LevelAttribute);
    Highest = std::max(Highest, Level);
    if (Level == 0 && !F.hasFnAttribute(Attribute::AlwaysInline) && !F.hasOptSize()) {
      F.addFnAttr(Attribute::OptimizeNone);
      F.addFnAttr(Attribute::NoInline);
    }
  }
  return Levels[std::min<uint64_t>(Highest, std::size(Levels) - 1)];
}

struct Substitute : PassInfoMixin<Substitute> {
  explicit Substitute(PassBuilder &Builder) : Builder(&Builder) {}

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &Analyses) const {
    const char *Path = std::getenv("KEYMOAT_BITCODE");
    auto Rewritten = keymoat::readModule(Path ? Path : "$KEYMOAT_BITCODE", M.getContext());
    if (!Rewritten)
      report_fatal_error(Rewritten.takeError(), /*gen_crash_diag=*/false);
    Analyses.invalidate(M, PreservedAnalyses::none());
    clear(M);
    if (Linker::linkModules(M, std::move(*Rewritten)))
      report_fatal_error("cannot substitute the rewritten bitcode", /*gen_crash_diag=*/false);

    ModulePassManager Passes;
    Passes.addPass(GlobalDCEPass());
    Passes.addPass(Builder->buildPerModuleDefaultPipeline(chooseLevel(M)));
    // The checks of -fsanitize=cfi need the whole program, with the copies that the plan made.
    Passes.addPass(LowerTypeTestsPass(nullptr, nullptr));
    Passes.run(M, Analyses);
    keymoat::gatherEntries(M);
    if (const auto *Codec = cast_or_null<MDString>(M.getModuleFlag(keymoat::CodecFlag))) {
      Analyses.invalidate(M, PreservedAnalyses::none());
      Expected<std::string> Assembly = keymoat::generateAssembly(M, Codec->getString());
      if (!Assembly)
        sys::Process::Exit(keymoat::exitStatus(Assembly.takeError()), /*NoCleanup=*/true);
      clear(M);
      M.setModuleInlineAsm(*Assembly);
    }
    return PreservedAnalyses::none();
  }

  static bool isRequired() { return true; }

  PassBuilder *Builder;
};

void registerPass(PassBuilder &Builder) {
  Builder.registerPeepholeEPCallback([](FunctionPassManager &Passes, OptimizationLevel) {
    Passes.addPass(keymoat::FoldTargetTests());
  });
  Builder.registerOptimizerEarlyEPCallback(
      [](ModulePassManager &Passes, auto...) { Passes.addPass(keymoat::HoistNullTests()); });
  Builder.registerPipelineParsingCallback([&Builder](StringRef Name, ModulePassManager &Passes,
                                                     ArrayRef<PassBuilder::PipelineElement>) {
    if (Name == "keymoat")
      Passes.addPass(Substitute(Builder));
    return Name == "keymoat";
  });
}

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "keymoat", "1", registerPass};
}
