// The side panel: all about the selected kernel, or else about the whole entry point.
"use strict";

const kernelLink = (kernel, select) =>
  html("button", {class: `link dot ${kernel.family}`, onclick: () => select(kernel)}, kernel.name);

// Each figure is a label, a text, and the exact number if the text rounds it.
const figures = (all) => all.map(([label, text, exact]) =>
  html("div", exact === undefined ? {} : {title: count(exact)},
    html("dt", {}, label), html("dd", {}, text)));

function section(title, items, render, limit = 6) {
  const rows = capped(items, limit, (some) => some.map(render));
  return items.length > 0 && html("section", {}, html("h2", {}, title), rows);
}

function noteRow(location, text) {
  const place = location.split("/").pop();
  return html("p", {title: location}, `${place && `${place}: `}${text}`);
}

function loopRow({location, trips, rolled, remark}) {
  const length = trips ? ` of ${counted(trips, "trip")}` : "";
  return noteRow(location, `a loop${length} ${rolled ? "" : "is not rolled: "}${remark}`);
}

const derivativeRow = ({location, remark}) => noteRow(location, remark);
const splitRow = ({location, routine}) => noteRow(location, `${routine} cannot be captured`);

// The odd parts of the split are the tokens: comments, strings, values or registers, ops, labels.
const TOKENS = /(\/\/.*|# .*|".*?"|%[\w#.]+|argand\.\w+|^\t[\w.@!]+|^[\w.$]+:)/m;
const TOKEN_CLASSES = {"/": "comment", "#": "comment", '"': "string", "%": "value"};

function code(title, text) {
  const highlight = (lines) => (lines.length > 2000 ? lines.join("\n") :
    lines.join("\n").split(TOKENS).map((part, number) =>
      number % 2 ? html("span", {class: TOKEN_CLASSES[part[0]] ?? "keyword"}, part) : part));
  const lines = text.split("\n");
  return text && html("section", {},
    html("h2", {}, title, html("small", {}, counted(lines.length, "line"))),
    html("pre", {tabindex: 0}, capped(lines, 120, (some) => html("div", {}, highlight(some)))));
}

class Details {
  constructor(select, search) {
    Object.assign(this, {select, search, element: byId("details")});
  }

  show(entry) {
    this.entry = entry;
    this.subject = null;
  }

  mark({selected}) {
    if (this.subject === (selected ?? this.entry)) return;
    this.subject = selected ?? this.entry;
    replace(this.element, selected ? this.ofKernel(selected) : this.ofEntry(this.entry));
    this.element.scrollTop = 0;
  }

  heading(title, ...buttons) {
    const widen = () => document.body.classList.toggle("wide");
    return html("div", {class: "bar heading"}, title, html("nav", {class: "choices"},
      html("button", {title: "Widen or narrow this panel", onclick: widen}, "↔"), buttons));
  }

  ofEntry(entry) {
    const named = entry.tensors.filter((t) => isNamed(t) && !(t.place === "state" && t.maker));
    const placed = (place) => named.filter((tensor) => tensor.place === place);
    const tensorRow = (tensor) => this.tensorRow(tensor, tensor.maker ?? tensor.last);
    return [
      this.heading(html("h1", {}, entry.name)),
      html("p", {}, "Select a kernel in the graph, the list or the arena."),
      section("Source lines", linesOf(entry.ops), (line) => this.lineRow(line)),
      section("On many cores", entry.scaling, (remark) => noteRow("", remark)),
      section("Derivatives", entry.derivatives, derivativeRow),
      section("Loops", entry.loops, loopRow),
      section(`Split into ${counted(entry.graphs, "CUDA Graph")}`, entry.graphSplits, splitRow),
      this.tally("Why fusions stay apart", entry.kernels.flatMap((kernel) => kernel.refusals)),
      section("Largest temporaries", descending(entry.temporaries, (t) => t.bytes), tensorRow, 5),
      section("Inputs", placed("input"), tensorRow),
      section("Outputs", placed("output"), tensorRow),
      section("State", descending(placed("state"), (t) => t.bytes), tensorRow),
    ];
  }

  ofKernel(kernel) {
    const neighbours = [
      ...descending(kernel.incoming, (edge) => edge.from.number), ...kernel.outgoing];
    const place = `Launch ${count(kernel.number + 1)} of ${count(this.entry.kernels.length)}`;
    const assembly = kernel.listings.map((number) => program.listings[number]).join("\n\n");
    const language = program.target === "cuda" ? "PTX" : "Assembly";
    return [
      this.heading(html("h1", {class: `dot ${kernel.family}`}, kernel.name),
        html("button", {title: "Back to the overview (Esc)", onclick: () => this.select()}, "✕")),
      html("p", {}, [place, kernel.kind, kernel.size].filter(Boolean).join(" · ")),
      html("dl", {class: "figures"}, figures([
        ["Bytes", count(kernel.bytes)],
        ["Written", count(kernel.writtenBytes)],
        ["FLOPs", count(kernel.flops)],
        ["Per byte", (kernel.flops / (kernel.bytes || 1)).toFixed(2)],
      ])),
      section("Source lines", linesOf(kernel.ops), (line) => this.lineRow(line)),
      section("Not fused with", neighbours, (edge) => this.neighbourRow(edge, kernel)),
      this.tally("Why its fusions stay apart", kernel.innerRefusals),
      section("Reads", kernel.reads, (tensor) => this.tensorRow(tensor, tensor.maker)),
      section("Writes", kernel.writes, (tensor) => this.tensorRow(tensor, tensor.last)),
      code("IR", kernel.fusions.map((fusion) => fusion.ir).join("\n")),
      code(kernel.work === "FusedGemm" ? "PTX, if cuBLASLt declines" : language, assembly),
    ];
  }

  tally(title, reasons) {
    const groups = descending(groupBy(reasons, (reason) => reason), (same) => same.length);
    return section(title, groups, (same) =>
      html("button", {class: "item", onclick: () => this.search(same[0])},
        html("span", {class: "prose"}, same[0]), html("small", {}, `× ${count(same.length)}`)));
  }

  lineRow({line, ops, flops}) {
    return html("button", {class: "item", title: line.path, onclick: () => this.search(line.path)},
      html("b", {}, line.label),
      html("small", {}, `${counted(ops, "op")} · ${flopCount(flops)}`),
      line.text && html("code", {}, line.text));
  }

  neighbourRow(edge, kernel) {
    const [other, verb] = edge.to === kernel ? [edge.from, "gives"] : [edge.to, "takes"];
    const reasons = edge.refusals.join("; ") || "the IR that was compiled holds no reason";
    const passed = sum(edge.tensors, (tensor) => tensor.bytes);
    return html("button", {class: "item", onclick: () => this.select(other)},
      html("b", {class: `dot ${other.family}`}, other.name),
      html("small", {}, `${verb} ${bytes(passed)}`),
      edge.tensors.length > 0 && html("span", {class: "prose below"}, reasons));
  }

  tensorRow(tensor, kernel) {
    return html("button", {class: "item", onclick: () => kernel && this.select(kernel)},
      html("span", {}, html("b", {}, tensor.name), " ", tensor.type),
      html("small", {}, `${tensor.place} · ${bytes(tensor.bytes)}`));
  }
}
