// The graph, which pans and zooms. Only what is in view is in the document.
"use strict";

const isLong = ({from, to}) => to.row - from.row > 3;

class Graph {
  // Below this scale a card's text is too small to read.
  static NEAR = 0.42;

  constructor(select) {
    this.select = select;
    this.element = byId("graph");
    this.layers = {edges: svg("g"), cards: svg("g"), frames: svg("g")};
    this.world = this.element.appendChild(svg("g", {}, Object.values(this.layers)));
    this.listen();
  }

  show(entry) {
    Object.assign(this, {entry, selected: undefined});
    const parts = entry.kernels.flatMap((kernel) => [kernel, ...kernel.fusions]);
    replace(byId("legend"), distinct(parts.map((part) => part.family)).map((family) =>
      html("span", {class: `dot ${family}`}, family)));
    this.arrange();
  }

  arrange() {
    const {kernels, edges} = this.entry;
    for (const kernel of kernels) measureCard(kernel, this.showsOps);
    const room = this.showsOps ? {gapY: 44, widest: 2600} : {gapY: 26, widest: 1400};
    layOut(kernels, edges, {gapX: 30, ...room});
    this.size = fold(kernels, {gutter: 220, shortest: this.showsOps ? 5000 : 1600});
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
    const scale = Math.min(1.25, (clientWidth - 40) / width, (clientHeight - 80) / height);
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
    // A card may be many screens tall, and what was searched for may lie anywhere in it.
    const found = (frame) => frame.pills.find((pill) => isFound(pill, this.matcher));
    const frame = kernel.frames.find(found);
    const depth = frame ? frame.y + found(frame).y : 0;
    const isBelow = depth * this.view.scale > this.element.clientHeight / 2;
    this.centreOn(isBelow ? {...kernel, y: kernel.y + depth, height: PILL} : kernel, 0.5);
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
    this.request ||= requestAnimationFrame(() => this.draw());
  }

  clear() {
    for (const layer of Object.values(this.layers)) layer.replaceChildren();
  }

  draw() {
    this.request = 0;
    const {x, y, scale} = this.view;
    const {clientWidth, clientHeight} = this.element;
    if (this.isNear !== scale >= Graph.NEAR) this.clear();
    this.isNear = scale >= Graph.NEAR;
    const overlaps = (start, size, room) => start < room + 100 && start + size * scale > -100;
    const isInView = (box, within = {x: 0, y: 0}) =>
      overlaps(x + (within.x + box.x) * scale, box.width, clientWidth) &&
      overlaps(y + (within.y + box.y) * scale, box.height, clientHeight);
    const kernels = this.entry.kernels.filter((kernel) => isInView(kernel));
    const frames = this.isNear ? kernels.flatMap((kernel) => kernel.frames) : [];
    const ends = this.selected ? [...kernels, this.selected] : kernels;
    const cardFor = this.isNear ? drawNearCard : drawFarCard;
    // From afar the long edges between columns would hide everything else.
    const edges = ends.flatMap((kernel) => [...kernel.incoming, ...kernel.outgoing]).filter(
      (edge) => this.isNear || this.isSelected(edge) || !isLong(edge) ||
        edge.from.column === edge.to.column);
    this.keep("edges", edges, (edge) => this.drawEdge(edge));
    this.keep("cards", kernels, (kernel) => this.partOf(kernel, cardFor(kernel)));
    this.keep("frames", frames.filter((frame) => isInView(frame, frame.kernel)),
      (frame) => this.partOf(frame.kernel, drawFrame(frame, this.matcher)));
    this.world.setAttribute("transform", `${at(x, y)} scale(${scale})`);
  }

  // Leaves the layer with an element for each subject, and draws only those that it lacks.
  keep(layer, subjects, draw) {
    const missing = new Set(subjects);
    for (const element of [...this.layers[layer].children]) {
      if (!missing.delete(element.subject)) element.remove();
    }
    for (const subject of missing) this.layers[layer].appendChild(draw(subject)).subject = subject;
  }

  partOf(kernel, element) {
    element.classList.toggle("selected", kernel === this.selected);
    element.classList.toggle("unmatched", !this.matches.has(kernel));
    return Object.assign(element, {kernel});
  }

  isSelected({from, to}) {
    return from === this.selected || to === this.selected;
  }

  drawEdge(edge) {
    const {from, to} = edge;
    const path = svg("path", {
      class: `edge ${isLong(edge) ? "long" : ""}`,
      d: edgePath(edge, 190),
      tip: () => [
        `${from.name} → ${to.name}`,
        shorten(edge.tensors.map((tensor) => tensor.type).join(" "), 80),
        ...edge.refusals.map(refusalTip),
      ],
    });
    path.classList.toggle("selected", this.isSelected(edge));
    return path;
  }

  listen() {
    const {element} = this;
    let press = null;
    element.onpointerdown = (event) => {
      if (event.button !== 0) return;
      press = {kernel: event.target.closest(".card, .frame")?.kernel, last: event, travelled: 0};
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
      const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
      if (!event.ctrlKey && !event.metaKey) return this.pan(-dx, -dy);
      // A pinch comes as many small steps, and a wheel as a few large ones.
      const step = Math.max(-30, Math.min(30, dy));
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
    let width = null;
    new ResizeObserver(() => {
      this.pan((element.clientWidth - (width ?? element.clientWidth)) / 2, 0);
      width = element.clientWidth;
    }).observe(element);
  }
}
