// keymoat-compile CLANG -cc1 ARGUMENT...
// keymoat-compile CLANG ARGUMENT...
//
// Runs Clang's front end on a C file, and writes unoptimised bitcode that is ready for analysis,
// in an envelope if an object was asked for. Any other job of `-cc1` goes to Clang as it is.
//
// The second form has the arguments of Clang's driver. Starting a process on LLVM's libraries costs
// as much as compiling a small file, so this plans the job too. If that is not one compilation of
// C, or draws any remark, it does nothing and ends with status 100.

#include "Envelope.h"
#include "Modules.h"

#include "clang/Driver/Compilation.h"
#include "clang/Driver/Driver.h"
#include "clang/Frontend/CompilerInstance.h"
#include "clang/Frontend/TextDiagnosticBuffer.h"
#include "clang/FrontendTool/Utils.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <unistd.h>

using namespace llvm;
using namespace keymoat;

namespace {

using Words = ArrayRef<const char *>;
constexpr int Declined = 100;

bool has(Words Job, StringRef Flag) { return is_contained(Job, Flag); }

StringRef lastValueOf(Words Job, StringRef Flag) {
  for (size_t At = Job.size(); At-- > 1;)
    if (Job[At - 1] == Flag)
      return Job[At];
  return "";
}

bool compilesC(Words Job) {
  return has(Job, "-cc1") && (has(Job, "-emit-obj") || has(Job, "-emit-llvm-bc")) &&
         is_contained({"c", "cpp-output", "ir"}, lastValueOf(Job, "-x"));
}

bool readsIR(Words Job) { return lastValueOf(Job, "-x") == "ir"; }

/// These are passes of Clang's own pipeline, which keymoat puts off until after the link.
Error refuseInstrumentation(Words Job) {
  const Regex Refused("^(-fsanitize=(.*[^a-z])?(address|hwaddress|thread|memory|dataflow|fuzzer)"
                      "([^a-z]|$)|-fsanitize-cfi-cross-dso$|-fprofile-instrument=|"
                      "-coverage-data-file=)");
  for (const StringRef Word : Job)
    if ((Word.starts_with("-fs") || Word.starts_with("-fp") || Word.starts_with("-co")) &&
        Refused.match(Word))
      return createStringError("keymoat: error: keymoat-cc cannot instrument for " + Word);
  return Error::success();
}

/// An engine whose diagnostics wait in `Remarks`.
struct Diagnostics {
  clang::TextDiagnosticBuffer Remarks;
#if LLVM_VERSION_MAJOR < 21
  clang::DiagnosticOptions *Options = new clang::DiagnosticOptions; // The engine owns them.
#else
  clang::DiagnosticOptions Options;
#endif
  clang::DiagnosticsEngine Engine{new clang::DiagnosticIDs, Options, &Remarks, false};
};

/// False if Clang has reported an error.
bool runFrontEnd(clang::CompilerInstance &Clang, Words Job, SmallString<0> &Bitcode) {
  Diagnostics Early;
  const bool IsValid =
      clang::CompilerInvocation::CreateFromArgs(Clang.getInvocation(), Job, Early.Engine);
#if LLVM_VERSION_MAJOR >= 22
  Clang.createVirtualFileSystem(vfs::getRealFileSystem(), &Early.Remarks);
#endif
#if LLVM_VERSION_MAJOR == 20 || LLVM_VERSION_MAJOR == 21
  Clang.createDiagnostics(*vfs::getRealFileSystem());
#else
  Clang.createDiagnostics();
#endif
  Early.Remarks.FlushDiagnostics(Clang.getDiagnostics());
  Clang.setOutputStream(std::make_unique<raw_svector_ostream>(Bitcode));
  return IsValid && (readsIR(Job) || clang::ExecuteCompilerInvocation(&Clang));
}

Error finish(const clang::CompilerInstance &Clang, StringRef Bitcode, Words Job, bool KeepsDebug) {
  const StringRef Source = Clang.getFrontendOpts().Inputs.front().getFile();
  if (!readsIR(Job))
    skipVerification();
  static auto &Context = *new LLVMContext; // Never freed, like all of Clang's.
  auto Parsed = readsIR(Job) ? readModule(Source, Context)
                             : readModule(MemoryBufferRef(Bitcode, Source), Context);
  if (!Parsed)
    return Parsed.takeError();
  Module &M = *Parsed->release();
  if (Error Failure = prepare(M, Clang.getCodeGenOpts().OptimizationLevel, KeepsDebug))
    return Failure;
  const bool WantsObject = has(Job, "-emit-obj") || has(Job, "-flto-unit");
  return (WantsObject ? writeEnvelope : writeModule)(M, lastValueOf(Job, "-o"));
}

int compile(Words Job) {
  if (Error Failure = refuseInstrumentation(Job))
    return exitStatus(std::move(Failure));
  auto Starts = [](StringRef Prefix) {
    return [Prefix](StringRef Word) { return Word.starts_with(Prefix); };
  };
  const bool KeepsDebug = any_of(Job, Starts("-debug-info-kind="));
  SmallVector<const char *> Changed(Job.drop_front());
  erase_if(Changed, [&](StringRef Word) { return Word == "-emit-obj" || Starts("-flto")(Word); });
  Changed.append({"-emit-llvm-bc", "-disable-llvm-passes", "-disable-O0-optnone",
                  "-debug-info-kind=constructor"});
  if (!KeepsDebug)
    Changed.push_back("-dwarf-version=5");

  static auto &Clang = *new clang::CompilerInstance;
  static SmallString<0> Bitcode;
  return !runFrontEnd(Clang, Changed, Bitcode) ||
         exitStatus(finish(Clang, Bitcode, Job, KeepsDebug));
}

/// An older object must not pass for the result of a compilation that fails.
int compileOrRemove(Words Job) {
  const int Status = compile(Job);
  if (const StringRef Output = lastValueOf(Job, "-o"); Status && sys::fs::is_regular_file(Output))
    std::ignore = sys::fs::remove(Output);
  return Status;
}

int planAndCompile(Words Command) {
  // The driver finds its headers from where it lies, and a wrapper such as ccache hides that.
  SmallString<256> Clang;
  const ErrorOr<std::string> Found = sys::findProgramByName(Command[0]);
  if (!Found || sys::fs::real_path(*Found, Clang) ||
      !sys::path::filename(Clang).starts_with("clang"))
    return Declined;
  Diagnostics Planning;
  clang::driver::Driver Driver(Clang, sys::getDefaultTargetTriple(), Planning.Engine);
  const std::unique_ptr<clang::driver::Compilation> Plan(Driver.BuildCompilation(Command));
  if (!Plan || Planning.Remarks.getNumErrors() || Planning.Remarks.getNumWarnings())
    return Declined;
  if (Plan->getJobs().empty()) // The driver has answered a question.
    return 0;
  const Words Job = Plan->getJobs().begin()->getArguments();
  return Plan->getJobs().size() == 1 && compilesC(Job) ? compileOrRemove(Job) : Declined;
}

} // namespace

int main(int Count, char **Arguments) {
  const InitLLVM Crashes(Count, Arguments);
  const Words Command = Words(Arguments, Count).drop_front();
  if (Command.size() < 2)
    return exitStatus(createStringError("usage: keymoat-compile CLANG [-cc1] ARGUMENT..."));
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmParser();
  if (StringRef(Command[1]) != "-cc1")
    return planAndCompile(Command);
  if (compilesC(Command.drop_front()))
    return compileOrRemove(Command.drop_front());
  execvp(Command[0], Arguments + 1);
  return exitStatus(createStringError(Twine(Command[0]) + ": error: " + strerror(errno)));
}
