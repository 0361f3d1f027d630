// A kernel as a card that holds its fusions, and each fusion as a frame that holds its ops.
"use strict";

const LETTER = 6.7, PILL = 18, PADDING = 10, CARD_HEAD = 44, FRAME_HEAD = 18;

const at = (x, y) => `translate(${x} ${y})`;
const tensorTip = (tensor) => [
  `${tensor.name}  ${tensor.type}`,
  `${tensor.place}, ${bytes(tensor.bytes)}${tensor.maker ? `, from ${tensor.maker.name}` : ""}`,
];
const opTip = (op) => [
  `${op.name}  ${op.type}`, op.flops && counted(op.flops, "FLOP"), op.line?.label, op.line?.text,
];

function pillFor(text, subject) {
  const label = shorten(text, 24);
  return {label, width: Math.max(34, label.length * LETTER + 14), height: PILL, ...subject};
}

function measureFrame(alike) {
  const [fusion] = alike;
  const tensorPill = ({tensor}) => pillFor(isNamed(tensor) ? tensor.name : tensor.type, {tensor});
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
  const label = fusion.schedule + (alike.length > 1 ? ` × ${alike.length}` : "");
  return {
    fusion, label, pills, edges, inner,
    width: Math.max(inner.width, label.length * LETTER) + 2 * PADDING,
    height: inner.height + FRAME_HEAD + PADDING,
  };
}

// The fusions of a pack that have the same ops are drawn once.
function measureContents(kernel) {
  const formula = (fusion) => fusion.ops.map((op) => op.name + op.operands).join();
  const frames = groupBy(kernel.fusions, kernel.isChain ? (f) => f : formula).map(measureFrame);
  const links = frames.flatMap((to) =>
    distinct(to.fusion.inputs.map(({tensor}) => tensor.fusion))
      .map((maker) => ({from: frames.find((frame) => frame.fusion === maker), to}))
      .filter(({from}) => from));
  const inner = layOut(frames, links, {gapX: PADDING, gapY: links.length ? 18 : PADDING, widest: 900});
  return {frames, links, ...inner};
}

// Gives the kernel its size, and the `contents` to draw if its ops are shown.
function measureCard(kernel, showsOps) {
  kernel.contents = showsOps && measureContents(kernel);
  const {width, height} = kernel.contents || {width: 0, height: 10};
  const heading = (shorten(kernel.name, 24).length * 1.3 + kernel.kind.length + 2) * LETTER;
  kernel.width = Math.max(width, heading, 175) + 2 * PADDING;
  kernel.height = height + CARD_HEAD + PADDING;
}

// As many of its kinds of op as fit on a line, the costliest first.
function summaryOf(kernel) {
  const kinds = descending(groupBy(kernel.ops, (op) => op.name), (ops) => sum(ops, (op) => op.flops));
  const text = kinds.map(([op]) => op.name).join(" ");
  const room = Math.floor((kernel.width - 2 * PADDING) / LETTER);
  return text.length > room ? `${text.slice(0, text.lastIndexOf(" ", room - 2))} …` : text;
}

function drawPill(pill, matcher) {
  const {op, tensor, label, x, y, width, height} = pill;
  const classes = [
    "pill", op ? "op" : "tensor", op?.flops && "arithmetic", pill.isResult && "result",
    tensor && isNamed(tensor) && "named",
    matcher?.(op ? textsOfOp(op) : textsOfTensor(tensor)) && "found",
  ];
  const tip = () => (op ? opTip(op) : tensorTip(tensor));
  return svg("g", {class: classes.filter(Boolean).join(" "), transform: at(x, y), tip},
    svg("rect", {width, height, rx: op ? 4 : height / 2}),
    svg("text", {x: width / 2, y: 12.7}, label));
}

function drawFrame(frame, matcher) {
  const {width, height} = frame;
  return svg("g", {class: `frame ${frame.fusion.family}`, transform: at(frame.x, frame.y)},
    svg("rect", {width, height, rx: 6}),
    svg("text", {x: 7, y: 13}, frame.label),
    svg("g", {transform: at((width - frame.inner.width) / 2, FRAME_HEAD)},
      svg("path", {class: "wires", d: frame.edges.map((edge) => edgePath(edge, 24)).join("")}),
      frame.pills.map((pill) => drawPill(pill, matcher))));
}

// From afar a card shows only its name and its kind, which keeps a large graph quick to draw.
function drawCard(kernel, isNear, matcher) {
  const {width, height, contents} = kernel;
  const name = shorten(kernel.name, 24);
  const card = svg("g", {class: `card ${kernel.family}`, transform: at(kernel.x, kernel.y)},
    svg("rect", {width, height, rx: 9}));
  if (!isNear) {
    const size = Math.min(64, height / 2.6, (1.5 * width) / Math.max(name.length, 9));
    const line = (y, scale, text) => svg("text", {x: width / 2, y, "font-size": scale * size}, text);
    card.classList.add("far");
    return fill(card, {tip: () => [kernel.name, kernel.kind, cost(kernel)]},
      [line(height / 2, 1, name), line(height / 2 + size, 0.66, kernel.kind)]);
  }
  return fill(card, {}, [
    svg("text", {class: "name", x: PADDING, y: 19}, name),
    svg("text", {class: "kind", x: width - PADDING, y: 19}, kernel.kind),
    svg("text", {class: "cost", x: PADDING, y: 35}, cost(kernel)),
    contents
      ? svg("g", {transform: at((width - contents.width) / 2, CARD_HEAD)},
        svg("path", {class: "wires", d: contents.links.map((link) => edgePath(link, 120)).join("")}),
        contents.frames.map((frame) => drawFrame(frame, matcher)))
      : svg("text", {class: "summary", x: PADDING, y: 53}, summaryOf(kernel)),
  ]);
}
