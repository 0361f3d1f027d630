// Conditional nodes, and the calls that add one to a capture.
#include <cuda.h>

#include <algorithm>
#include <span>

#include "tests/gpusim/core/conditional.h"
#include "tests/gpusim/driver/driver.h"

namespace argand::gpusim {
namespace {

CUresult CallSince124(const char* name, const std::function<void(Driver&)>& body) {
  return Call(name, [&](Driver& driver) {
    if (DriverVersion() < 12040) Violate(CUDA_ERROR_NOT_SUPPORTED, "this call needs CUDA 12.4");
    body(driver);
  });
}

// An executable graph shares the nodes, so they may change only until the capture ends.
CapturedGraph& GrowingGraph(Driver& driver, CUgraph handle, CUcontext context) {
  CapturedGraph& graph = driver.graphs[handle];
  if (!graph.is_capturing) {
    Violate(CUDA_ERROR_NOT_SUPPORTED, "the stand-in extends a graph only during its capture");
  }
  if (context != reinterpret_cast<CUcontext>(&driver.contexts[graph.device])) {
    Violate(CUDA_ERROR_INVALID_CONTEXT, "the context must be that of the graph's other nodes");
  }
  return graph;
}

bool IsZero(std::span<const std::byte> bytes) {
  return std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes);
}

std::set<int> Dependencies(const Graph& graph, std::span<const CUgraphNode> nodes,
                           const CUgraphEdgeData* edges) {
  if (edges != nullptr && !IsZero(std::as_bytes(std::span(edges, nodes.size())))) {
    Violate(CUDA_ERROR_NOT_SUPPORTED, "the stand-in has only plain edges");
  }
  std::set<int> positions;
  for (CUgraphNode node : nodes) {
    const uintptr_t position = reinterpret_cast<uintptr_t>(node) - 1;
    if (position >= graph.size() || !positions.insert(position).second) {
      Violate(CUDA_ERROR_INVALID_VALUE, "a dependency is not in the graph, or is listed twice");
    }
  }
  return positions;
}

void CheckParameters(const CUgraphNodeParams& parameters) {
  const CUDA_CONDITIONAL_NODE_PARAMS& conditional = parameters.conditional;
  if (parameters.type != CU_GRAPH_NODE_TYPE_CONDITIONAL ||
      conditional.type > CU_GRAPH_COND_TYPE_WHILE || conditional.size != 1) {
    Violate(CUDA_ERROR_NOT_SUPPORTED, "CUDA 12.4 has only IF and WHILE nodes, with one body");
  }
  const auto bytes = std::as_bytes(std::span(&parameters, 1));
  if (!IsZero(std::as_bytes(std::span(parameters.reserved0))) ||
      !IsZero(bytes.subspan(offsetof(CUgraphNodeParams, conditional) + sizeof conditional))) {
    Violate(CUDA_ERROR_INVALID_VALUE, "the unused bytes of the parameters must be zero");
  }
}

}  // namespace

extern "C" {

CUresult cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes,
                                   const CUgraphEdgeData** edges, size_t* count) {
  return CallSince124("cuStreamGetCaptureInfo", [&](Driver& driver) {
    Stream& stream = driver.GetStream(handle);
    Output(status) = stream.CaptureStatus();
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    stream.listed_nodes.clear();
    for (const int node : stream.nodes) stream.listed_nodes.push_back(NodeHandle(node));
    if (id != nullptr) *id = reinterpret_cast<uintptr_t>(stream.capture->handle);
    if (graph != nullptr) *graph = stream.capture->handle;
    if (nodes != nullptr) *nodes = stream.listed_nodes.data();
    if (edges != nullptr) *edges = nullptr;
    if (count != nullptr) *count = stream.listed_nodes.size();
  });
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream handle, CUgraphNode* nodes,
                                              const CUgraphEdgeData* edges, size_t count,
                                              unsigned flags) {
  return CallSince124("cuStreamUpdateCaptureDependencies", [&](Driver& driver) {
    Stream& stream = driver.GetStream(handle);
    if (!stream.capture) Violate(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (stream.capture->invalidated) Refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (flags != CU_STREAM_SET_CAPTURE_DEPENDENCIES) {
      Violate(CUDA_ERROR_NOT_SUPPORTED, "the stand-in only replaces dependencies");
    }
    stream.nodes = Dependencies(*stream.capture->target->graph, {nodes, count}, edges);
  });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* condition, CUgraph handle,
                                        CUcontext context, unsigned /*default_value*/,
                                        unsigned flags) {
  return CallSince124("cuGraphConditionalHandleCreate", [&](Driver& driver) {
    CapturedGraph& graph = GrowingGraph(driver, handle, context);
    if (flags != 0) Violate(CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks default values");
    Output(condition) = NewCondition(driver.machine.memory, graph.device);
    graph.spare_handles.insert(*condition);
  });
}

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph handle, const CUgraphNode* nodes,
                           const CUgraphEdgeData* edges, size_t count,
                           CUgraphNodeParams* parameters) {
  return CallSince124("cuGraphAddNode", [&](Driver& driver) {
    CheckParameters(Output(parameters));
    CUDA_CONDITIONAL_NODE_PARAMS& conditional = parameters->conditional;
    CapturedGraph& graph = GrowingGraph(driver, handle, conditional.ctx);
    const std::set<int> predecessors = Dependencies(*graph.graph, {nodes, count}, edges);
    if (graph.spare_handles.erase(conditional.handle) == 0) {
      Violate(CUDA_ERROR_INVALID_VALUE, "the handle is another graph's, or has a node already");
    }
    const auto body = std::make_shared<CapturedGraph>(CapturedGraph{graph.device});
    body->is_body = true;
    conditional.phGraph_out = &graph.bodies.emplace_back(driver.graphs.Add(body));
    Work work = ConditionalWork(driver.machine, graph.device, conditional.handle,
                                conditional.type == CU_GRAPH_COND_TYPE_WHILE, body->graph);
    Output(node) = NodeHandle(graph.graph->Add(std::move(work), predecessors));
  });
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph handle, const CUgraphNode*,
                                     const CUgraphEdgeData*, size_t count,
                                     CUstreamCaptureMode mode) {
  return CallSince124("cuStreamBeginCaptureToGraph", [&](Driver& driver) {
    const CapturedGraph& graph = driver.graphs[handle];
    if (!graph.is_body || graph.is_capturing || graph.graph->size() > 0 || count > 0) {
      Violate(CUDA_ERROR_NOT_SUPPORTED, "the stand-in captures only into an empty body");
    }
    driver.BeginCapture(stream, mode, handle);
  });
}

}  // extern "C"

}  // namespace argand::gpusim
