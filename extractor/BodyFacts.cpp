// The instructions of a function.

#include "Facts.h"
#include "Modules.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstVisitor.h"

using namespace llvm;

namespace keymoat {
namespace {

int64_t clamped(int64_t Number) { return std::clamp(Number, -NoBound, NoBound); }

/// Each visit says whether the instruction is one that Clang emits for C.
class Describer : public InstVisitor<Describer, bool> {
public:
  Describer(Function &F, Id Unit, Facts &Out)
      : F(F), Layout(F.getDataLayout()), Unit(Unit), Out(Out) {}

  bool visitInstruction(Instruction &I) {
    describeOperands(I, I.operands());
    return isa<BinaryOperator, UnaryOperator, CastInst, CmpInst, PHINode, SelectInst, FreezeInst,
               ExtractValueInst, InsertValueInst, ExtractElementInst, InsertElementInst,
               ShuffleVectorInst, BranchInst, SwitchInst, IndirectBrInst, ReturnInst,
               UnreachableInst, FenceInst, LandingPadInst, ResumeInst>(I);
  }

  bool visitAllocaInst(AllocaInst &I) {
    const std::optional<TypeSize> Size = I.getAllocationSize(Layout);
    Out.add(schema::StackAllocation{Out.Ids[I], Size ? bounded(*Size) : NoBound});
    if (holdsStructs(I.getAllocatedType()))
      Out.add(schema::HasFields{Out.Ids[I]});
    return describeOperands(I, I.operands());
  }

  bool visitLoadInst(LoadInst &I) { return access(I, *I.getPointerOperand(), true, nullptr); }

  bool visitStoreInst(StoreInst &I) {
    return access(I, *I.getPointerOperand(), false, I.getValueOperand());
  }

  bool visitAtomicRMWInst(AtomicRMWInst &I) {
    return access(I, *I.getPointerOperand(), true, I.getValOperand());
  }

  bool visitAtomicCmpXchgInst(AtomicCmpXchgInst &I) {
    return access(I, *I.getPointerOperand(), true, I.getNewValOperand());
  }

  bool visitGetElementPtrInst(GetElementPtrInst &I) {
    describeSteps(I);
    return describeOperands(I, I.operands());
  }

  bool visitCallBase(CallBase &I) {
    if (isTag(I))
      return describeTag(I);
    const Id Call = Out.Ids[I];
    Out.add(schema::Call{Call, I.arg_size()});
    Value *Callee = I.getCalledOperand()->stripPointerCastsAndAliases();
    if (const auto *Assembly = dyn_cast<InlineAsm>(Callee))
      Out.add(schema::DirectCall{Call, describeAssembly(*Assembly)});
    else if (!goesThroughPointer(I))
      Out.add(schema::DirectCall{Call, Out.Ids[*Callee]});
    else
      Out.add(schema::IndirectCall{Call, id(*Callee)});
    for (const Use &Argument : I.args()) {
      if (I.isByValArgument(Argument.getOperandNo()))
        Out.add(schema::ByValueArgument{Call, Argument.getOperandNo()});
      if (goesThroughPointer(I) && Argument->getType()->isPointerTy() && !id(*Argument))
        Out.add(schema::NullArgument{Call, Argument.getOperandNo()});
    }
    return describeOperands(I, I.args());
  }

private:
  Id id(const Value &V) { return Out.operand(V, F); }

  bool describeOperands(Instruction &I, iterator_range<Use *> Operands) {
    for (const Use &Operand : Operands) {
      if (const Id Number = id(*Operand)) {
        Out.add(schema::Operand{Out.Ids[I], Operand.getOperandNo(), Number});
      } else if (isa<CallBase, PHINode>(I) && !isa<UndefValue>(Operand)) {
        const auto *Integer = dyn_cast<ConstantInt>(Operand);
        const bool IsSmall = Integer && Integer->getValue().ult(NoBound);
        Out.add(schema::LiteralOperand{Out.Ids[I], Operand.getOperandNo(),
                                       IsSmall ? bounded(Integer->getZExtValue()) : -1});
      }
    }
    return true;
  }

  bool access(Instruction &I, const Value &Address, bool Loads, const Value *Stored) {
    const int64_t Size = bounded(Layout.getTypeStoreSize((Stored ? Stored : &I)->getType()));
    if (Loads)
      Out.add(schema::Load{Out.Ids[I], id(Address), Size});
    if (Stored)
      Out.add(schema::Store{Out.Ids[I], id(Address), Size});
    if (Stored && id(*Stored))
      Out.add(schema::StoredValue{Out.Ids[I], id(*Stored)});
    return describeOperands(I, I.operands());
  }

  void describeSteps(GetElementPtrInst &I) {
    schema::FieldStep Field{Out.Ids[I], 0, 0, 0};
    for (auto Step = gep_type_begin(I); Step != gep_type_end(I); ++Step) {
      const auto *Index = dyn_cast<ConstantInt>(Step.getOperand());
      if (StructType *Struct = Step.getStructTypeOrNull()) {
        const unsigned Position =
            cast<Constant>(Step.getOperand())->getUniqueInteger().getZExtValue();
        const uint64_t Offset = Layout.getStructLayout(Struct)->getElementOffset(Position);
        Field.offset = bounded(Field.offset + Offset);
        Field.size = fieldSize(*Struct, Position, Layout);
        Field.whole = std::max(Field.whole, bounded(Layout.getTypeAllocSize(Struct)));
      } else if (!Index || !Index->isZero()) {
        Type *Element = Step.getIndexedType();
        const int64_t Stride = bounded(Layout.getTypeAllocSize(Element));
        const int64_t Count = Index ? clamped(Index->getSExtValue()) : 0;
        if (!holdsStructs(Element))
          Out.add(schema::ScalarStep{Out.Ids[I], clamped(Count * Stride)});
        else if (Index && Step == gep_type_begin(I))
          Out.add(schema::StructStep{Out.Ids[I], Count, Stride});
      }
    }
    if (Field.size)
      Out.add(Field);
  }

  Id describeAssembly(const InlineAsm &Assembly) {
    const Id Number = Out.Ids.fresh();
    int64_t Position = 0;
    for (const InlineAsm::ConstraintInfo &Constraint : Assembly.ParseConstraints()) {
      if (Constraint.Type == InlineAsm::isOutput && Constraint.isIndirect)
        Out.add(schema::AssemblyOutput{Number, Position});
      // An empty template is only a barrier to the optimiser.
      if (is_contained(Constraint.Codes, "{memory}") && !Assembly.getAsmString().empty())
        Out.add(schema::FunctionTrait{Number, "clobbers_memory"});
      Position += Constraint.hasArg();
    }
    Out.add(schema::Function{Number, "(inline assembly)", Position, Unit});
    Out.add(schema::FunctionTrait{Number, "assembly"});
    if (isBarrier(Assembly))
      Out.add(schema::FunctionTrait{Number, "barrier"});
    return Number;
  }

  bool describeTag(CallBase &I) {
    StringRef Text[TagAddressOperand];
    if (I.arg_size() != TagAddressOperand + 2)
      return false;
    for (unsigned At = 0; At < TagAddressOperand; ++At)
      if (!getConstantStringInfo(I.getArgOperand(At), Text[At]))
        return false;
    const auto *Size = dyn_cast<ConstantInt>(I.getArgOperand(TagAddressOperand + 1));
    Out.add(schema::PragmaTag{Out.Ids[I], Text[0], Text[1], Text[2],
                              id(*I.getArgOperand(TagAddressOperand)),
                              Size && !Size->isZero() ? bounded(Size->getZExtValue()) : NoBound});
    return true;
  }

  Function &F;
  const DataLayout &Layout;
  Id Unit;
  Facts &Out;
};

void describeDominance(Function &F, const ControlFlow &Flow, Facts &Out) {
  const auto &[Dominators, PostDominators, Loops] = Flow;
  Dominators.updateDFSNumbers();
  PostDominators.updateDFSNumbers();
  for (const BasicBlock &Block : F) {
    const DomTreeNode *Nodes[] = {Dominators.getNode(&Block), PostDominators.getNode(&Block)};
    for (const Instruction &I : Block)
      if (isa<CallBase>(I) || I.mayReadOrWriteMemory() ||
          (&I == &Block.front() && Loops.isLoopHeader(&Block)))
        for (const int64_t Tree : {0, 1})
          if (const DomTreeNode *Node = Nodes[Tree])
            Out.add(schema::Dominance{Out.Ids[I], Tree, Node->getDFSNumIn(), Node->getDFSNumOut()});
  }
}

void describeCase(Instruction &Call, const DominatorTree &Dominators, Facts &Out) {
  for (const DomTreeNode *Node = Dominators.getNode(Call.getParent()); Node;
       Node = Node->getIDom()) {
    BasicBlock *Before = Node->getBlock()->getSinglePredecessor();
    if (auto *Switch = Before ? dyn_cast<SwitchInst>(Before->getTerminator()) : nullptr) {
      const ConstantInt *Case = Switch->findCaseDest(Node->getBlock());
      if (Case && Case->getValue().ult(NoBound))
        Out.add(schema::UnderCase{Out.Ids[Call], bounded(Case->getZExtValue())});
      return;
    }
  }
}

} // namespace

Error describeBody(Function &F, Id Unit, Facts &Out) {
  if (F.isDeclarationForLinker())
    return Error::success();
  const Id Owner = Out.Ids[F];
  Out.add(schema::FunctionBody{Owner, F.getInstructionCount()});
  for (const Argument &Parameter : F.args()) {
    Out.add(schema::Parameter{Owner, Parameter.getArgNo(), Out.Ids[Parameter]});
    describeWidth(*Parameter.getType(), Out.Ids[Parameter], Out);
  }

  const ControlFlow Flow(F);
  const LoopInfo &Loops = Flow.Loops;
  auto LoopId = [&](const Loop *L) { return L ? Out.Ids[L->getHeader()->front()] : 0; };
  for (const Loop *L : Loops.getLoopsInPreorder())
    Out.add(schema::LoopParent{LoopId(L), LoopId(L->getParentLoop())});
  describeDominance(F, Flow, Out);
  describeBranches(Flow, Out);

  Describer Details(F, Unit, Out);
  for (Instruction &I : instructions(F)) {
    const Id Number = Out.Ids[I];
    if (!Details.visit(I))
      return errorAt(I,
                     Twine("keymoat does not know this '") + I.getOpcodeName() + "' instruction");
    Out.add(schema::Instruction{Number, Owner, I.getOpcodeName(),
                                LoopId(Loops.getLoopFor(I.getParent()))});
    describeWidth(*I.getType(), Number, Out);
    if (isa<CallBase>(I) && I.getType()->isPointerTy())
      describeCase(I, Flow.Dominators, Out);
    if (I.isTerminator())
      Out.add(schema::InstructionTrait{Number, "terminator"});
    if (isa<PHINode>(I) && Loops.isLoopHeader(I.getParent()))
      Out.add(schema::InstructionTrait{Number, "loop_header"});
  }
  return Error::success();
}

} // namespace keymoat
