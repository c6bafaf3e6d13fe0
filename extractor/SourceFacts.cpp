// Names, lines and struct layouts, from the debug information.

#include "DebugTypes.h"
#include "Facts.h"
#include "Modules.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DebugProgramInstruction.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace keymoat {
namespace {

/// How many pointers lead from a `T` to numbers, if that is where they lead.
std::optional<int64_t> pointersToNumbers(const DIType *T) {
  int64_t Depth = 0;
  for (T = elementType(T); isPointer(T); ++Depth)
    T = elementType(pointee(T));
  return isa_and_nonnull<DIBasicType>(bareType(T).first) ? std::optional(Depth) : std::nullopt;
}

class Describer {
public:
  explicit Describer(Facts &Out) : Out(Out) {}

  void describeType(const DIType &T) {
    const auto [Struct, Name] = asStruct(&T);
    if (Name.empty() || T.getName().empty() || T.getTag() == dwarf::DW_TAG_member ||
        Struct->isForwardDecl())
      return;
    if (!Structs.insert((T.getName() + " " + Name + " " + Twine(Struct->getSizeInBits())).str())
             .second)
      return;
    Out.add(schema::StructName{T.getName(), Name});
    describeFields(*Struct, Name, 0);
  }

  void describeOrigin(const DIFile *File) {
    if (!File || !Origins.insert(File).second)
      return;
    const auto Checksum = File->getChecksum();
    const bool IsKnown = Checksum && Checksum->Kind == DIFile::CSK_MD5;
    Out.add(schema::SourceOrigin{File->getFilename(), File->getDirectory(),
                                 IsKnown ? Checksum->Value : ""});
  }

  void describeVariable(const GlobalVariable &G) {
    SmallVector<DIGlobalVariableExpression *> Entries;
    G.getDebugInfo(Entries);
    if (Entries.empty())
      return describePlace(G, G.getName(), "", 0);
    const DIGlobalVariable &Variable = *Entries.front()->getVariable();
    describeOrigin(Variable.getFile());
    const StringRef Name = Variable.getName().empty() ? "(string)" : Variable.getName();
    describePlace(G, Name, Variable.getFilename(), Variable.getLine());
    describeVariable(Variable, Out.operand(G, G), true);
  }

  void describeFunction(const Function &F) {
    const DISubprogram *Source = F.getSubprogram();
    const StringRef File = Source ? Source->getFilename() : "";
    const unsigned Line = Source ? Source->getLine() : 0;
    describePlace(F, Source ? Source->getName() : F.getName(), File, Line);
    if (F.isDeclarationForLinker())
      return;

    if (Source && Source->getType())
      describeSignature(*Source->getType(), F);

    DenseMap<const Value *, const DILocalVariable *> Holders;
    for (const Instruction &I : instructions(F))
      for (const DbgVariableRecord &Record : filterDbgVars(I.getDbgRecordRange()))
        if (const Value *V = Record.hasArgList() ? nullptr : Record.getVariableLocationOp(0)) {
          Holders.try_emplace(V, Record.getVariable());
          describeVariable(*Record.getVariable(), Out.operand(*V, F), Record.isAddressOfVariable());
        }

    auto Describe = [&](const Value &V, const DILocation *Place) {
      const DILocalVariable *Holder = Holders.lookup(&V);
      const StringRef Name = Holder ? Holder->getName() : "";
      if (Holder && (!Place || isa<AllocaInst>(V)))
        describePlace(V, Name, Holder->getFilename(), Holder->getLine());
      else if (Place && Place->getLine())
        describePlace(V, Name, Place->getFilename(), Place->getLine());
      else
        describePlace(V, Name, File, Line);
    };
    for (const Argument &Parameter : F.args())
      Describe(Parameter, nullptr);
    for (const Instruction &I : instructions(F)) {
      Describe(I, I.getDebugLoc());
      if (const MDNode *Struct = I.getMetadata(StructMetadata))
        Out.add(schema::StructAddress{Out.operand(*I.getOperand(0), F),
                                      cast<MDString>(Struct->getOperand(0))->getString(), 0});
    }
  }

private:
  /// A struct that is passed or returned by value shifts the IR's parameters, and then nothing is
  /// said.
  void describeSignature(const DISubroutineType &Signature, const Function &F) {
    const DITypeRefArray Types = Signature.getTypeArray();
    if (Types.size() != F.arg_size() + 1 + F.isVarArg())
      return;
    if (const std::optional<int64_t> Depth = pointersToNumbers(Types[0]); Depth && *Depth > 0)
      Out.add(schema::PlainData{Out.Ids[F], *Depth - 1});
    for (unsigned At = 0; At < Types.size(); ++At) {
      const DIType *T = Types[At];
      int64_t Depth = 0;
      for (; isPointer(T); ++Depth)
        T = pointee(T);
      const StringRef Name = bareType(T).first ? asStruct(T).second : "void";
      if ((Depth == 1 || Depth == 2) && !Name.empty())
        Out.add(schema::PointerType{Out.Ids[F], static_cast<int64_t>(At) - 1, Name, Depth});
    }
  }

  Id fileNumber(StringRef Path) {
    const auto [File, IsNew] = Out.SourceFiles.try_emplace(Path, Out.SourceFiles.size());
    if (IsNew) {
      Out.add(schema::SourceFile{File->second, Path});
      Out.add(schema::BaseName{File->second, sys::path::filename(Path)});
    }
    return File->second;
  }

  void describePlace(const Value &V, StringRef Name, StringRef Path, unsigned Line) {
    Out.add(schema::SourceLine{Out.Ids[V], fileNumber(Path), Line});
    if (!Name.empty())
      Out.add(schema::SourceName{Out.Ids[V], Name});
  }

  void describeVariable(const DIVariable &Variable, Id Number, bool IsAddress) {
    if (Variable.getName().empty())
      return;
    const auto *Scope = dyn_cast_or_null<DILocalScope>(Variable.getScope());
    const auto *Local = dyn_cast<DILocalVariable>(&Variable);
    Out.add(schema::SourceVariable{Scope ? Scope->getSubprogram()->getName() : "",
                                   Variable.getName(),
                                   Local && Local->isParameter() ? "parameter" : "variable", Number,
                                   IsAddress ? "address" : "value", isPointer(Variable.getType())});
    if (const std::optional<int64_t> Depth = pointersToNumbers(Variable.getType());
        Depth && Number && (IsAddress || *Depth > 0))
      Out.add(schema::PlainData{Number, *Depth - !IsAddress});
    if (IsAddress)
      describeStructsIn(Variable.getType(), Number, 0);
    else if (Number && isPointer(Variable.getType()))
      if (const StringRef Name = asStruct(pointee(Variable.getType())).second; !Name.empty())
        Out.add(schema::DeclaredPointee{Number, Name});
  }

  /// Constant folding leaves no struct type on some accesses to a variable, so its own type tells.
  void describeStructsIn(const DIType *T, Id Address, int64_t Offset) {
    const auto [Struct, Name] = asStruct(elementType(T));
    if (!Struct)
      return;
    if (!Name.empty())
      Out.add(schema::StructAddress{Address, Name, Offset});
    for (const DINode *Element : Struct->getElements())
      if (const auto *Field = dyn_cast<DIDerivedType>(Element))
        describeStructsIn(Field, Address, bounded(Offset + Field->getOffsetInBits() / 8));
  }

  void describeFields(const DICompositeType &Struct, StringRef Name, int64_t Base,
                      const std::string &Path = "") {
    for (const DINode *Element : Struct.getElements()) {
      const auto *Field = dyn_cast<DIDerivedType>(Element);
      if (!Field)
        continue;
      const int64_t Offset = bounded(Base + Field->getOffsetInBits() / 8);
      const int64_t Size = bounded(divideCeil(Field->getSizeInBits(), 8));
      const std::string Whole = Path + Field->getName().str();
      if (Whole != Path)
        Out.add(schema::StructField{Name, Whole, Offset, Size ? Size : NoBound, isPointer(Field)});
      if (const std::optional<int64_t> Depth = pointersToNumbers(Field))
        Out.add(schema::PlainField{Name, Offset, *Depth});
      const auto [Inner, InnerName] = asStruct(elementType(Field));
      if (!InnerName.empty())
        Out.add(schema::Embeds{Name, InnerName});
      else if (Inner)
        describeFields(*Inner, Name, Offset, Whole == Path ? Path : Whole + ".");
    }
  }

  Facts &Out;
  StringSet<> Structs;
  DenseSet<const DIFile *> Origins;
};

} // namespace

void describeSource(const Module &M, Facts &Out) {
  Describer Source(Out);
  DebugInfoFinder Finder;
  Finder.processModule(M);
  for (const DIType *T : Finder.types())
    Source.describeType(*T);
  for (const DIScope *Scope : Finder.scopes())
    Source.describeOrigin(Scope->getFile());
  for (const DISubprogram *Each : Finder.subprograms())
    Source.describeOrigin(Each->getFile());
  for (const GlobalVariable &G : M.globals())
    Source.describeVariable(G);
  for (const Function &F : M)
    Source.describeFunction(F);
}

} // namespace keymoat
