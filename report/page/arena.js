// The arena over time: each temporary is a box from the launch that writes it to its last reader.
"use strict";

function liveBytes(entry) {
  const changes = new Array(entry.kernels.length + 1).fill(0);
  for (const tensor of entry.temporaries) {
    // A collective works in place, and its operand has those bytes counted already.
    const isInPlace = tensor.fusion?.inputs.some((input) => input.tensor.offset === tensor.offset);
    changes[tensor.maker.number + (isInPlace ? 1 : 0)] += tensor.bytes;
    changes[tensor.last.number + 1] -= tensor.bytes;
  }
  let live = 0;
  return entry.kernels.map((kernel) => (live += changes[kernel.number]));
}

class Arena {
  // The drawing's own units, since an arena's bytes are beyond the precision of SVG.
  static HEIGHT = 1000;

  constructor(select) {
    this.select = select;
    this.element = byId("arena");
  }

  show(entry) {
    const {kernels, temporaries, arenaBytes} = entry;
    const height = (size) => (Arena.HEIGHT * size) / (arenaBytes || 1);
    const live = liveBytes(entry);
    const columns = kernels.map((kernel) => svg("rect", {
      class: "launch", x: kernel.number, width: 1, height: Arena.HEIGHT,
      tip: () => [kernel.name, `${bytes(live[kernel.number])} live`],
      onclick: () => this.select(kernel),
    }));
    this.boxes = new Map(temporaries.map((tensor) => [tensor, svg("rect", {
      class: `temporary ${tensor.maker.family} ${tensor.bytes > arenaBytes / 50 ? "thick" : ""}`,
      x: tensor.maker.number, width: tensor.last.number + 1 - tensor.maker.number,
      y: Arena.HEIGHT - height(tensor.offset + tensor.bytes), height: height(tensor.bytes),
      tip: () => [...tensorTip(tensor), `until ${tensor.last.name}, at ${count(tensor.offset)}`],
      onclick: () => this.select(tensor.maker),
    })]));
    const steps = live.map((size) => `V${Arena.HEIGHT - height(size)}h1`).join("");
    this.cursor = svg("rect", {class: "cursor", height: Arena.HEIGHT});
    this.element.setAttribute("viewBox", `0 0 ${kernels.length || 1} ${Arena.HEIGHT}`);
    replace(this.element, columns, [...this.boxes.values()],
      svg("path", {class: "live", d: `M0 ${Arena.HEIGHT}${steps}`}), this.cursor);

    const ticks = (labels) => labels.map((label) => html("span", {}, label));
    replace(byId("offsets"), ticks([arenaBytes, arenaBytes / 2, 0].map(bytes)));
    replace(byId("launches"), ticks(["first launch", `launch ${count(kernels.length)}`]));
    const peak = most(live, (size) => size);
    const fullest = kernels[live.indexOf(peak)];
    replace(byId("peak"), peak
      ? [`Live bytes (the line) peak at ${bytes(peak)} in `, kernelLink(fullest, this.select)]
      : "No temporaries");
  }

  mark({selected}) {
    const used = new Set(selected ? [...selected.reads, ...selected.writes] : []);
    for (const [tensor, box] of this.boxes) box.classList.toggle("used", used.has(tensor));
    this.element.classList.toggle("focused", Boolean(selected));
    fill(this.cursor, {x: selected?.number ?? 0, width: selected ? 1 : 0}, []);
  }
}
