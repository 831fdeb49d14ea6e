// Prints, as JSON, the op registry of a loaded Paddle 3 and its table of legacy names.
// Python has no query for most of this: optional and no-buffer operands, views, side effects.
// Every string written is an identifier or a C++ type name, so none needs escaping.

#include <fstream>
#include <string>

#include "paddle/fluid/ir_adaptor/translator/op_compat_info.h"
#include "paddle/fluid/pir/dialect/operator/interface/decomp.h"
#include "paddle/fluid/pir/dialect/operator/interface/decomp_vjp.h"
#include "paddle/fluid/pir/dialect/operator/interface/op_yaml_info.h"
#include "paddle/fluid/pir/dialect/operator/interface/vjp.h"
#include "paddle/fluid/pir/dialect/operator/trait/custom_vjp.h"
#include "paddle/fluid/pir/dialect/operator/trait/forward_only.h"
#include "paddle/pir/include/core/ir_context.h"
#include "paddle/pir/include/core/op_trait.h"

namespace {

namespace dialect = paddle::dialect;

std::string Json(bool flag) { return flag ? "true" : "false"; }

std::string Json(const std::string& text) { return '"' + text + '"'; }

template <typename Value>
std::string Field(const std::string& key, const Value& value) {
  return Json(key) + ":" + Json(value);
}

template <typename Items, typename Format>
std::string Join(const Items& items, Format format) {
  std::string joined;
  for (const auto& item : items) joined += (joined.empty() ? "" : ",") + format(item);
  return joined;
}

template <typename Pairs>
std::string NamePairs(const Pairs& pairs) {
  return "{" + Join(pairs, [](const auto& pair) { return Field(pair.first, pair.second); }) + "}";
}

std::string Input(const dialect::OpInputInfo& input) {
  return "{" + Field("name", input.name) + "," + Field("type", input.type_name) + "," +
         Field("optional", input.optional) + "," + Field("no_need_buffer", input.no_need_buffer) + "," +
         Field("is_attribute", input.is_mutable_attribute) + "," +
         Field("takes_gradient", input.with_grad_semantic) + "}";
}

std::string Output(const dialect::OpOutputInfo& output) {
  return "{" + Field("name", output.name) + "," + Field("type", output.type_name) + "," +
         Field("intermediate", output.intermediate) + "}";
}

std::string Signature(const std::string& op_type, pir::OpInfo info) {
  auto* described = info.GetInterfaceImpl<dialect::OpYamlInfoInterface>();
  if (described == nullptr) return "null";
  const auto [inputs, attributes, outputs, runtime, api_name] = described->get_op_info_(op_type);
  return "{\"inputs\":[" + Join(inputs, Input) + "],\"outputs\":[" + Join(outputs, Output) +
         "],\"attributes\":[" + Join(attributes, [](const auto& each) { return Json(each.name); }) +
         "],\"inplace\":" + NamePairs(runtime.inplace) + ",\"view\":" + NamePairs(runtime.view) + "," +
         Field("kernel", runtime.kernel_func) + "}";
}

std::string Op(const std::string& op_type, pir::OpInfo info) {
  return "{" + Field("has_vjp", info.HasInterface<dialect::VjpInterface>()) + "," +
         Field("forward_only", info.HasTrait<dialect::ForwardOnlyTrait>()) + "," +
         Field("side_effect", info.HasTrait<pir::SideEffectTrait>()) + "," +
         Field("decomposes", info.HasInterface<dialect::DecompInterface>()) + "," +
         Field("decomposed_vjp", info.HasInterface<dialect::DecompVjpInterface>() ||
                                     info.HasTrait<dialect::CustomVjpTrait>()) +
         ",\"signature\":" + Signature(op_type, info) + "}";
}

}  // namespace

extern "C" void write_registry(const char* path) {
  const auto& ops = pir::IrContext::Instance()->registered_op_info_map();
  const auto& legacy = paddle::translator::OpNameNormalizer::instance();
  const auto op = [](const auto& entry) { return Json(entry.first) + ":" + Op(entry.first, entry.second); };
  const auto arguments = [](const auto& entry) { return Json(entry.first) + ":" + NamePairs(entry.second); };
  const auto tensor_slots = [](const auto& entry) {
    const auto slots = [](const auto& attribute) {
      const auto name = [](const std::string& slot) { return Json(slot); };
      return Json(attribute.first) + ":[" + Join(attribute.second, name) + "]";
    };
    return Json(entry.first) + ":{" + Join(entry.second, slots) + "}";
  };
  std::ofstream(path) << "{\"ops\":{" << Join(ops, op)
                      << "},\"renamed_ops\":" << NamePairs(legacy.GetOpNameMappings())
                      << ",\"legacy_arguments\":{" << Join(legacy.GetOpArgNameMappings(), arguments)
                      << "},\"legacy_tensor_slots\":{" << Join(legacy.GetOpMutableAttributeInfos(), tensor_slots)
                      << "}}";
}
