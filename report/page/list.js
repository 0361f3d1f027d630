// The kernels that match the search, in the order of their launches or by their cost.
"use strict";

class List {
  static ORDERS = {Order: (k) => -k.number, Bytes: (k) => k.bytes, FLOPs: (k) => k.flops};

  constructor(select) {
    this.select = select;
    this.rows = new Map();
    this.matches = new Set();
    showChoices(byId("orders"), Object.keys(List.ORDERS), (chosen) => {
      this.order = Object.values(List.ORDERS)[chosen];
      this.arrange();
    });
  }

  show({kernels}) {
    const [mostBytes, mostFlops] = [most(kernels, (k) => k.bytes), most(kernels, (k) => k.flops)];
    const meter = (text, part, whole) =>
      html("span", {class: "meter", style: `--share: ${percent(part, whole)}`}, text);
    this.rows = new Map(kernels.map((kernel) => [kernel,
      html("button", {class: `row ${kernel.family}`, onclick: () => this.select(kernel)},
        html("b", {class: "dot"}, kernel.name),
        html("small", {}, kernel.kind),
        meter(bytes(kernel.bytes), kernel.bytes, mostBytes),
        meter(flopCount(kernel.flops), kernel.flops, mostFlops))]));
  }

  mark({selected, matches}) {
    if (matches !== this.matches) {
      this.matches = matches;
      this.arrange();
    }
    this.rows.get(this.selected)?.removeAttribute("aria-current");
    this.selected = selected;
    this.rows.get(selected)?.setAttribute("aria-current", true);
    this.rows.get(selected)?.scrollIntoView({block: "nearest"});
  }

  arrange() {
    this.shown = descending(this.matches, this.order);
    replace(byId("list"), this.shown.map((kernel) => this.rows.get(kernel)));
    byId("list").scrollTop = 0;
    const [shown, all] = [this.shown.length, this.rows.size];
    replace(byId("count"), shown === all ? counted(all, "kernel") : `${shown} of ${all}`);
  }

  // Selects the next kernel that is shown, or with -1 the one before.
  advance(direction) {
    const position = this.shown.indexOf(this.selected);
    const next = position < 0 ? Math.min(direction, 0) : (position + direction) % this.shown.length;
    if (this.shown.length) this.select(this.shown.at(next));
  }
}
