// A kernel as a card that holds its fusions, and each fusion as a frame that holds its ops.
"use strict";

const LETTER = 6.7, PILL = 18, PADDING = 10, CARD_HEAD = 44, FRAME_HEAD = 18, LONGEST_NAME = 24;

const at = (x, y) => `translate(${x} ${y})`;
const refusalTip = (reason) => reason && `Not fused: ${reason}`;
const tensorTip = (tensor) => [
  tensor.name,
  [tensor.type, tensor.place, bytes(tensor.bytes)].filter(Boolean).join(" · "),
  tensor.maker && `from ${tensor.maker.name}`,
];
const opTip = (op) => [
  `${op.name}  ${op.type}`, op.flops && counted(op.flops, "FLOP"), op.line?.label, op.line?.text,
];

function pillFor(text, subject) {
  const label = shorten(text, LONGEST_NAME);
  return {label, width: Math.max(34, label.length * LETTER + 14), height: PILL, ...subject};
}

function measureFrame(alike, kernel) {
  const [fusion] = alike;
  const tensorPill = (use) => pillFor(isNamed(use.tensor) ? use.tensor.name : use.tensor.type, use);
  const values = fusion.inputs.map(tensorPill);
  const edges = [];
  for (const op of fusion.ops) {
    const to = isComputed(op) ? pillFor(op.name, {op}) : null;
    for (const from of distinct(op.operands.map((number) => values[number]))) {
      if (from) edges.push({from, to});
    }
    values.push(to);
  }
  for (const output of fusion.outputs) {
    const [from, to] = [values[output.value], {...tensorPill(output), isResult: true}];
    if (from) edges.push({from, to});
    values.push(to);
  }
  const pills = values.filter(Boolean);
  const inner = layOut(pills, edges, {gapX: 7, gapY: 11, widest: 460});
  const label = fusion.schedule + (alike.length > 1 ? `, and ${alike.length - 1} alike` : "");
  return {
    kernel, fusion, label, pills, edges, inner,
    width: Math.max(inner.width, label.length * LETTER) + 2 * PADDING,
    height: inner.height + FRAME_HEAD + PADDING,
  };
}

// The fusions of a pack that have the same ops are drawn once.
function framesOf(kernel) {
  const formula = (fusion) => fusion.ops.map((op) => op.name + op.operands).join();
  const groups = groupBy(kernel.fusions, kernel.isChain ? (fusion) => fusion : formula);
  return groups.map((alike) => measureFrame(alike, kernel));
}

// Gives the kernel its size, and its frames with their places in it.
function measureCard(kernel, showsOps) {
  const frames = showsOps ? framesOf(kernel) : [];
  const byFusion = new Map(frames.map((frame) => [frame.fusion, frame]));
  const links = frames.flatMap((to) =>
    distinct(to.fusion.inputs.map(({tensor}) => byFusion.get(tensor.fusion)))
      .filter(Boolean).map((from) => ({from, to})));
  const gapY = links.length ? 2 * PADDING : PADDING;
  const inner = layOut(frames, links, {gapX: PADDING, gapY, widest: 1000});
  const letters = 1.3 * shorten(kernel.name, LONGEST_NAME).length + kernel.kind.length + 2;
  const width = Math.max(inner.width, letters * LETTER, 175) + 2 * PADDING;
  for (const frame of frames) {
    frame.x += (width - inner.width) / 2;
    frame.y += CARD_HEAD;
  }
  const height = Math.max(inner.height, PADDING) + CARD_HEAD + PADDING;
  Object.assign(kernel, {frames, links, width, height});
}

// As many of its kinds of op as fit on a line, the costliest first.
function summaryOf(kernel) {
  const kinds = descending(groupBy(kernel.ops, (op) => op.name), flopsOf);
  const text = kinds.map(([op]) => op.name).join(" ");
  const room = Math.floor((kernel.width - 2 * PADDING) / LETTER);
  return text.length > room ? `${text.slice(0, text.lastIndexOf(" ", room - 2))} …` : text;
}

const wires = (edges, bow) =>
  svg("path", {class: "wires", d: edges.map((edge) => edgePath(edge, bow)).join("")});

const isFound = ({op, tensor}, matcher) => matcher?.(op ? textsOfOp(op) : textsOfTensor(tensor));

function drawPill(pill, matcher) {
  const {op, tensor, label, x, y, width, height} = pill;
  const classes = [
    "pill", op ? "op" : "tensor", op?.flops && "arithmetic", pill.isResult && "result",
    tensor && isNamed(tensor) && "named",
    isFound(pill, matcher) && "found",
  ];
  const tip = () => (op ? opTip(op) : [...tensorTip(tensor), refusalTip(pill.refusal)]);
  return svg("g", {class: classes.filter(Boolean).join(" "), transform: at(x, y), tip},
    svg("rect", {width, height, rx: op ? 4 : height / 2}),
    svg("text", {x: width / 2, y: 12.7}, label));
}

// In the graph's own coordinates, so that a long chain's frames can come and go one by one.
function drawFrame(frame, matcher) {
  const {kernel, fusion, width, height} = frame;
  const transform = at(kernel.x + frame.x, kernel.y + frame.y);
  return svg("g", {class: `frame ${fusion.family}`, transform},
    svg("rect", {width, height, rx: 6}),
    svg("text", {x: 7, y: 13}, frame.label),
    svg("g", {transform: at((width - frame.inner.width) / 2, FRAME_HEAD)},
      wires(frame.edges, 24), frame.pills.map((pill) => drawPill(pill, matcher))));
}

function drawCard(kernel, classes, ...contents) {
  const {x, y, width, height} = kernel;
  return svg("g", {class: `card ${kernel.family} ${classes}`, transform: at(x, y)},
    svg("rect", {width, height, rx: 9}), wires(kernel.links, 120), contents);
}

const drawNearCard = (kernel) => drawCard(kernel, "near",
  svg("text", {class: "name", x: PADDING, y: 19}, shorten(kernel.name, LONGEST_NAME)),
  svg("text", {class: "kind", x: kernel.width - PADDING, y: 19}, kernel.kind),
  svg("text", {class: "cost", x: PADDING, y: 35}, cost(kernel)),
  !kernel.frames.length && svg("text", {class: "summary", x: PADDING, y: 53}, summaryOf(kernel)));

// From afar no op could be read, and leaving them out keeps a large graph quick to draw.
function drawFarCard(kernel) {
  const name = shorten(kernel.name, LONGEST_NAME);
  const size = Math.min(kernel.height / 2.6, (1.4 * kernel.width) / Math.max(name.length, 9));
  const top = Math.min(kernel.height / 2, 3 * size);
  const line = (y, scale, text) =>
    svg("text", {x: kernel.width / 2, y: top + y, "font-size": scale * size}, text);
  const blocks = kernel.frames.map(({x, y, width, height, fusion}) =>
    svg("rect", {class: `block ${fusion.family}`, x, y, width, height, rx: 6}));
  const card = drawCard(kernel, "far", blocks, line(0, 1, name), line(size, 0.66, kernel.kind));
  return fill(card, {tip: () => [kernel.name, kernel.kind, cost(kernel)]}, []);
}
