// Stream capture and graphs.
#include <cuda.h>

#include <algorithm>

#include "tests/gpusim/driver/driver.h"

namespace argand::gpusim {
namespace {

bool IsJoined(const Capture& capture, const Stream& member) {
  return std::ranges::all_of(member.nodes, [&](int last) {
    return std::ranges::any_of(capture.origin->nodes,
                               [&](int end) { return capture.graph.Reaches(last, end); });
  });
}

// Takes every stream out of the capture, whether or not it yields a graph.
Graph Finish(Capture& capture) {
  const bool joined = std::ranges::all_of(
      capture.members, [&](const Stream* member) { return IsJoined(capture, *member); });
  for (Stream* member : capture.members) {
    member->capture = nullptr;
    member->nodes.clear();
  }
  capture.ended = true;
  if (capture.invalidated || capture.is_doomed) Refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (!joined) {
    Violate(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a forked stream's work was never joined");
  }
  return std::move(capture.graph);
}

}  // namespace

extern "C" {

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  return Call("cuStreamBeginCapture", [&](Driver& driver) {
    Stream& stream = driver.GetStream(handle);
    if (&stream == &driver.GetStream(nullptr)) {
      Violate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
    }
    if (stream.capture) Violate(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    if (mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) {
      Violate(CUDA_ERROR_INVALID_VALUE, "the capture mode must be THREAD_LOCAL");
    }
    const bool is_doomed = driver.interrupted_captures < NumberIn("GPUSIM_INTERRUPT").value_or(0);
    driver.interrupted_captures = is_doomed ? driver.interrupted_captures + 1 : 0;
    stream.capture = std::make_shared<Capture>(
        Capture{stream.device, &stream, std::this_thread::get_id(), {&stream}, {}, is_doomed});
    ++driver.machine.counters.captures;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return Call("cuStreamEndCapture", [&](Driver& driver) {
    Output(graph) = nullptr;
    const Stream& stream = driver.GetStream(handle);
    const std::shared_ptr<Capture> capture = stream.capture;
    if (!capture) Violate(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (capture->origin != &stream) {
      Violate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "another stream began the capture");
    }
    if (capture->thread != std::this_thread::get_id()) {
      Violate(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    }
    *graph = driver.graphs.Add(std::make_shared<CapturedGraph>(
        CapturedGraph{stream.device, std::make_shared<Graph>(Finish(*capture))}));
  });
}

// The mode matters only beside a capture in GLOBAL mode, which the stand-in refuses.
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return Call("cuThreadExchangeStreamCaptureMode", [&](Driver&) { std::swap(Output(mode), own); });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return Call("cuStreamIsCapturing", [&](Driver& driver) {
    const Capture* capture = driver.GetStream(stream).capture.get();
    Output(status) = capture == nullptr     ? CU_STREAM_CAPTURE_STATUS_NONE
                     : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                            : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return Call("cuGraphGetNodes", [&](Driver& driver) {
    const size_t size = driver.graphs[graph].graph->size();
    const size_t room = nodes == nullptr ? 0 : Output(count);
    for (size_t i = 0; i < room; ++i)
      nodes[i] = reinterpret_cast<CUgraphNode>(i < size ? i + 1 : 0);
    Output(count) = nodes == nullptr ? size : std::min(size, room);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Call("cuGraphDestroy", [&](Driver& driver) { driver.graphs.Remove(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph handle, unsigned long long flags) {
  return Call("cuGraphInstantiateWithFlags", [&](Driver& driver) {
    const CapturedGraph& graph = driver.graphs[handle];
    driver.CheckDevice("graph", graph.device, driver.CurrentContext().device);
    driver.MayWaitForDevice();
    if (flags != 0) Violate(CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks the flags ", flags);
    Output(exec) = driver.execs.Add(std::make_shared<GraphExec>(GraphExec{graph}));
    driver.machine.counters.graph_nodes = graph.graph->size();
    driver.last_graph = graph.graph->Describe();
  });
}

CUresult cuGraphUpload(CUgraphExec exec, CUstream stream) {
  return Call("cuGraphUpload", [&](Driver& driver) {
    driver.CheckDevice("graph", driver.execs[exec].device, driver.GetStream(stream).device);
    driver.ForbidInCapture();
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream target) {
  return Call("cuGraphLaunch", [&](Driver& driver) {
    Stream& stream = driver.GetStream(target);
    GraphExec& exec = driver.execs[handle];
    driver.CheckDevice("graph", exec.device, stream.device);
    if (stream.capture) {
      Violate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph's launch cannot be captured");
    }
    // Launches of one executable graph never overlap.
    stream.clock.Join(exec.last_launch);
    const auto replay = std::make_shared<Replay>(driver.machine, exec.graph);
    driver.Enqueue(stream, {.name = "a graph",
                            .run = [replay] { return replay->Finish(); },
                            .advance = [replay] { return replay->Advance(); },
                            .communicators = exec.graph->communicators()});
    exec.last_launch = stream.clock;
    ++driver.machine.counters.graph_launches;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return Call("cuGraphExecDestroy", [&](Driver& driver) { driver.execs.Remove(exec); });
}

}  // extern "C"

}  // namespace argand::gpusim
