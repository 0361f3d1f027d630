// The graph, which pans and zooms. Only the cards in view, and their edges, are in the document.
"use strict";

class Graph {
  // Below this scale a card's text is too small to read.
  static NEAR = 0.42;

  constructor(select) {
    this.select = select;
    this.element = byId("graph");
    this.wires = svg("g");
    this.cards = svg("g");
    this.world = this.element.appendChild(svg("g", {}, this.wires, this.cards));
    this.drawn = new Map();
    this.listen();
  }

  show(entry) {
    Object.assign(this, {entry, selected: undefined});
    const families = distinct(entry.kernels.flatMap((k) => [k, ...k.fusions]).map((k) => k.family));
    replace(byId("legend"), families.map((family) => html("span", {class: `dot ${family}`}, family)));
    this.arrange();
  }

  arrange() {
    const {kernels, edges} = this.entry;
    for (const kernel of kernels) measureCard(kernel, this.showsOps);
    const room = this.showsOps ? {gapY: 44, widest: 2600} : {gapY: 26, widest: 1400};
    this.size = layOut(kernels, edges, {gapX: 30, ...room});
    this.clear();
    this.fit();
    if (this.selected) return this.reveal(this.selected);
    if (this.view.scale >= Graph.NEAR || !kernels.length) return;
    this.view.scale = 0.8;
    this.centreOn(kernels[0], 0.05);
  }

  mark({selected, matcher, matches}) {
    Object.assign(this, {selected, matcher, matches});
    this.clear();
    this.moveTo({});
  }

  fit() {
    const {clientWidth, clientHeight} = this.element;
    const {width, height} = this.size;
    const scale = Math.min(1.25, (clientWidth - 40) / (width + 1), (clientHeight - 70) / (height + 1));
    this.leastScale = Math.max(1e-4, Math.min(scale, 0.2));
    this.view = {x: 0, y: 0, scale: Math.max(scale, this.leastScale)};
    this.centreOn({x: 0, y: 0, width, height}, 0.5);
  }

  // `level` is the share of the spare height that lies above the box.
  centreOn({x, y, width, height}, level) {
    const {clientWidth, clientHeight} = this.element;
    const {scale} = this.view;
    this.moveTo({
      x: clientWidth / 2 - (x + width / 2) * scale,
      y: Math.max(36, (clientHeight - height * scale) * level) - y * scale,
    });
  }

  reveal(kernel) {
    const fitting = (this.element.clientWidth - 30) / kernel.width;
    this.view.scale = Math.max(Graph.NEAR, Math.min(Math.max(this.view.scale, 0.8), fitting));
    this.centreOn(kernel, 0.5);
  }

  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const {view} = this;
    const scale = Math.max(this.leastScale, Math.min(3, view.scale * factor));
    const ratio = scale / view.scale;
    this.moveTo({scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio});
  }

  pan(dx, dy) {
    this.moveTo({x: this.view.x + dx, y: this.view.y + dy});
  }

  moveTo(view) {
    Object.assign(this.view, view);
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  clear() {
    this.drawn.clear();
    this.wires.replaceChildren();
    this.cards.replaceChildren();
  }

  draw() {
    this.frame = 0;
    const {x, y, scale} = this.view;
    const {clientWidth, clientHeight} = this.element;
    if (this.isNear !== scale >= Graph.NEAR) this.clear();
    this.isNear = scale >= Graph.NEAR;
    const overlaps = (start, size, room) => start < room + 100 && start + size * scale > -100;
    const kernels = this.entry.kernels.filter((kernel) =>
      overlaps(x + kernel.x * scale, kernel.width, clientWidth) &&
      overlaps(y + kernel.y * scale, kernel.height, clientHeight));
    const ends = this.selected ? [...kernels, this.selected] : kernels;
    const edges = new Set(ends.flatMap((kernel) => [...kernel.incoming, ...kernel.outgoing]));
    const wanted = new Set([...kernels, ...edges]);
    for (const [subject, element] of this.drawn) {
      if (wanted.has(subject)) continue;
      element.remove();
      this.drawn.delete(subject);
    }
    for (const subject of wanted) {
      if (this.drawn.has(subject)) continue;
      this.drawn.set(subject, edges.has(subject) ? this.addEdge(subject) : this.addCard(subject));
    }
    this.world.setAttribute("transform", `${at(x, y)} scale(${scale})`);
  }

  addCard(kernel) {
    const card = drawCard(kernel, this.isNear, this.matcher);
    card.classList.toggle("selected", kernel === this.selected);
    card.classList.toggle("unmatched", !this.matches.has(kernel));
    card.kernel = kernel;
    return this.cards.appendChild(card);
  }

  addEdge(edge) {
    const {from, to} = edge;
    const path = svg("path", {
      class: `edge ${to.row - from.row > 3 ? "long" : ""}`,
      d: edgePath(edge, 190),
      tip: () => [
        `${from.name} → ${to.name}`,
        shorten(edge.tensors.map((tensor) => tensor.type).join(" "), 80),
        ...edge.refusals.map((reason) => `Not fused: ${reason}`),
      ],
    });
    path.classList.toggle("selected", from === this.selected || to === this.selected);
    return this.wires.appendChild(path);
  }

  listen() {
    const {element} = this;
    let press = null;
    element.onpointerdown = (event) => {
      if (event.button !== 0) return;
      press = {kernel: event.target.closest(".card")?.kernel, last: event, travelled: 0};
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      if (!press) return;
      const [dx, dy] = [event.clientX - press.last.clientX, event.clientY - press.last.clientY];
      Object.assign(press, {last: event, travelled: press.travelled + Math.hypot(dx, dy)});
      this.pan(dx, dy);
    };
    element.onpointerup = () => {
      if (press?.travelled < 5) this.select(press.kernel, {reveal: !this.isNear});
    };
    element.onlostpointercapture = () => (press = null);
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      if (!event.ctrlKey && !event.metaKey) return this.pan(-event.deltaX * unit, -event.deltaY * unit);
      // A pinch comes as many small steps, and a wheel as a few large ones.
      const step = Math.max(-30, Math.min(30, event.deltaY * unit));
      const {left, top} = element.getBoundingClientRect();
      this.zoom(Math.exp(-step / 100), event.clientX - left, event.clientY - top);
    }, {passive: false});
    showChoices(byId("levels"), ["Ops", "Kernels"], (chosen) => {
      this.showsOps = chosen === 0;
      if (this.entry) this.arrange();
    });
    byId("zoom-in").onclick = () => this.zoom(1.4);
    byId("zoom-out").onclick = () => this.zoom(1 / 1.4);
    byId("zoom-fit").onclick = () => this.fit();
    new ResizeObserver(() => this.moveTo({})).observe(element);
  }
}
