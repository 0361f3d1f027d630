#include "codegen/program/formulas.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Path.h"

#include "ir/diagnostics.h"

namespace argand::codegen {
namespace {

std::string NameOf(mlir::Operation* op) {
  const llvm::StringRef keyword =
      llvm::TypeSwitch<mlir::Operation*, llvm::StringRef>(op)
          .Case([](ir::CompareOp compare) { return stringifyEnum(compare.getComparison()); })
          .Case<ir::ReduceOp, ir::ScatterOp>([](auto x) { return stringifyEnum(x.getReduction()); })
          .Case([](ir::FftOp fft) { return stringifyEnum(fft.getTransform()); })
          .Case([](ir::PhiloxOp philox) { return philox.getUpper() ? "upper" : ""; })
          .Default(llvm::StringRef());
  return (op->getName().stripDialect() + (keyword.empty() ? "" : " ") + keyword).str();
}

void AddAttributes(mlir::Operation* op, schema::OpT& described) {
  if (auto constant = dyn_cast<ir::ConstantOp>(op)) {
    const Array element = ir::SplatElement(constant.getValue());
    const C128 value = element.at(0);
    if (IsInexact(element.dtype())) {
      described.value = std::make_unique<schema::Complex>(value.real(), value.imag());
    } else {
      described.attributes = {element.dtype() == DType::kI64 ? element.values<int64_t>()[0]
                                                             : static_cast<int64_t>(value.real())};
    }
    return;
  }
  described.attributes = IntegersOf(op, /*with_keywords=*/false);
}

// Only good enough to tell which of a kernel's lines matter most.
double CostOf(mlir::Operation* op) {
  if (op->hasTrait<ir::View>()) return 0;
  int64_t points = ir::SizeOf(op->getResult(0));
  for (mlir::Value operand : op->getOperands()) points = std::max(points, ir::SizeOf(operand));
  constexpr double kTermsInASum = 64;
  const bool sums = isa<ir::MatmulOp, ir::ConvolutionOp, ir::FftOp, ir::AttentionOp>(op) ||
                    op->hasTrait<ir::Solver>();
  return sums ? points * kTermsInASum : points;
}

// Where a value's numbers were computed, as against merely rearranged.
mlir::Location LocationOf(mlir::Value value) {
  auto fusion = value.getDefiningOp<ir::FusionOp>();
  if (!fusion) return value.getLoc();
  const unsigned number = cast<mlir::OpResult>(value).getResultNumber();
  return ir::BeforeReshapes(fusion.getBody()->getTerminator()->getOperand(number)).getLoc();
}

}  // namespace

void Formulas::Describe(const plan::Sections& sections, const Placement& placement,
                        schema::EntryT& entry, schema::NodeT& node) {
  for (ir::FusionOp fusion : sections) {
    auto& section = *node.sections.emplace_back(std::make_unique<schema::SectionT>());
    llvm::SmallVector<mlir::Value> inputs;
    section.formula = FormulaOf(fusion, inputs);
    for (mlir::Value input : inputs) section.inputs.push_back(TensorOf(input, placement, entry));
    for (mlir::Value result : fusion.getOutputs()) {
      section.results.push_back(TensorOf(result, placement, entry));
    }
  }
}

uint32_t Formulas::TextOf(llvm::StringRef text) {
  const auto [known, is_new] = texts_.try_emplace(text, program_.texts.size());
  if (is_new) program_.texts.emplace_back(text);
  return known->second;
}

// Without its folder, so that an artifact's bytes do not depend on where the sources lie.
uint32_t Formulas::LineOf(mlir::Location location) {
  const auto [known, is_new] = lines_.try_emplace(location);
  if (is_new) known->second = TextOf(llvm::sys::path::filename(ir::SourceLine(location)));
  return known->second;
}

uint32_t Formulas::TypeOf(mlir::Value value) {
  const auto [known, is_new] = types_.try_emplace(value.getType(), program_.types.size());
  if (is_new) program_.types.push_back(DescribeType(value));
  return known->second;
}

uint32_t Formulas::TensorOf(mlir::Value value, const Placement& placement, schema::EntryT& entry) {
  const auto [known, is_new] = tensors_.try_emplace(plan::Outside(value), entry.tensors.size());
  if (is_new) {
    auto& tensor = *entry.tensors.emplace_back(std::make_unique<schema::TensorT>());
    tensor.type = TypeOf(value);
    tensor.line = LineOf(LocationOf(value));
    if (!plan::StaysInChain(value)) {
      tensor.place = std::make_unique<schema::Operand>(placement.OperandFor(value, false));
    }
  }
  return known->second;
}

uint32_t Formulas::FormulaOf(ir::FusionOp fusion, llvm::SmallVectorImpl<mlir::Value>& inputs) {
  auto formula = std::make_unique<schema::FormulaT>();
  llvm::DenseMap<mlir::Value, uint32_t> positions;
  const auto add = [&](mlir::Value value, llvm::StringRef name, uint32_t line) -> schema::OpT& {
    positions[value] = formula->ops.size();
    auto& op = *formula->ops.emplace_back(std::make_unique<schema::OpT>());
    op.name = TextOf(name);
    op.type = TypeOf(value);
    op.line = line;
    return op;
  };
  const auto add_argument = [&](mlir::Value value, mlir::Value input) {
    add(value, "argument", TextOf("")).attributes = {std::ssize(inputs)};
    inputs.push_back(input);
  };
  for (auto [argument, input] : llvm::zip(fusion.getBody()->getArguments(), fusion.getInputs())) {
    add_argument(argument, input);
  }
  for (mlir::Operation& op : fusion.getBody()->without_terminator()) {
    auto constant = dyn_cast<ir::ConstantOp>(op);
    if (constant && !constant.getValue().isSplat()) {
      add_argument(constant, constant);
      continue;
    }
    for (mlir::Value result : op.getResults()) {
      schema::OpT& described = add(result, NameOf(&op), LineOf(op.getLoc()));
      for (mlir::Value operand : op.getOperands()) described.operands.push_back(positions[operand]);
      AddAttributes(&op, described);
    }
  }
  for (mlir::Value result : fusion.getBody()->getTerminator()->getOperands()) {
    formula->results.push_back(positions[result]);
  }

  flatbuffers::FlatBufferBuilder bytes;
  bytes.Finish(schema::Formula::Pack(bytes, formula.get()));
  const auto [known, is_new] = formulas_.try_emplace(
      llvm::toStringRef({bytes.GetBufferPointer(), bytes.GetSize()}), program_.formulas.size());
  if (is_new) program_.formulas.push_back(std::move(formula));
  return known->second;
}

std::vector<uint32_t> Formulas::LinesOf(const plan::Sections& sections) {
  llvm::MapVector<uint32_t, double> costs;
  for (ir::FusionOp fusion : sections) {
    costs.try_emplace(LineOf(fusion.getLoc()));
    for (mlir::Operation& op : fusion.getBody()->without_terminator()) {
      // Equal constants are merged, so theirs may be any line.
      if (op.getNumOperands() > 0) costs[LineOf(op.getLoc())] += CostOf(&op);
    }
  }
  costs.erase(TextOf(""));
  std::vector<uint32_t> lines(costs.keys().begin(), costs.keys().end());
  std::ranges::sort(lines, {}, [&](uint32_t line) { return std::pair(-costs[line], line); });
  return lines;
}

}  // namespace argand::codegen
