// Lays a directed acyclic graph out from the top down. It serves kernels, fusions and ops alike.
"use strict";

// Each box goes one below its lowest source, and one without sources just above its first reader.
function rankBoxes(boxes) {
  for (const box of boxes) box.rank = most(box.above, (source) => source.rank + 1);
  for (const box of boxes) {
    if (box.above.length || !box.below.length) continue;
    box.rank = box.below.reduce((rank, reader) => Math.min(rank, reader.rank - 1), Infinity);
  }
  return groupBy(boxes, (box) => box.rank).sort((a, b) => a[0].rank - b[0].rank);
}

function wrap(boxes, gap, widest) {
  const rows = [[]];
  let width = 0;
  for (const box of boxes) {
    if (width && width + box.width > widest) {
      rows.push([]);
      width = 0;
    }
    rows.at(-1).push(box);
    width += box.width + gap;
  }
  return rows;
}

// Near neighbours count for more, and a slight pull to the middle keeps a long graph from drifting.
function wishedCentre(box, neighbours) {
  const weight = (other) => 1 / (other.rank - box.rank) ** 2;
  const total = sum(neighbours, weight);
  return total ? sum(neighbours, (other) => weight(other) * other.centre) / (1.1 * total) : box.centre;
}

// Boxes that would overlap become a block, which lies at the mean of their wishes.
function spread(row, gap) {
  const blocks = [];
  for (const box of row.sort((a, b) => a.centre - b.centre)) {
    let block = {boxes: [box], left: box.centre - box.width / 2, width: box.width + gap};
    while (blocks.length && blocks.at(-1).left + blocks.at(-1).width > block.left) {
      const {boxes, left, width} = blocks.pop();
      const both = boxes.concat(block.boxes);
      const mean = (left * boxes.length + (block.left - width) * block.boxes.length) / both.length;
      block = {boxes: both, left: mean, width: width + block.width};
    }
    blocks.push(block);
  }
  for (let {boxes, left} of blocks) {
    for (const box of boxes) {
      box.centre = left + box.width / 2;
      left += box.width + gap;
    }
  }
}

// Sets `x`, `y` and `row` of the boxes, which have sizes and come after their sources.
// Returns the size of it all.
function layOut(boxes, edges, {gapX, gapY, widest}) {
  for (const box of boxes) Object.assign(box, {above: [], below: [], centre: 0});
  for (const {from, to} of edges) {
    from.below.push(to);
    to.above.push(from);
  }
  const rows = rankBoxes(boxes).flatMap((rank) => wrap(rank, gapX, widest));
  for (const side of ["above", "below", "above", "below"]) {
    for (const row of side === "above" ? rows : [...rows].reverse()) {
      for (const box of row) box.centre = wishedCentre(box, box[side]);
      spread(row, gapX);
    }
  }
  const margin = most(boxes, (box) => box.width / 2 - box.centre);
  let y = 0;
  rows.forEach((row, number) => {
    for (const box of row) Object.assign(box, {x: margin + box.centre - box.width / 2, y, row: number});
    y += most(row, (box) => box.height) + gapY;
  });
  return {width: most(boxes, (box) => box.x + box.width), height: Math.max(0, y - gapY)};
}

// From the foot of one box to the head of another. One that skips rows bows out around them.
function edgePath({from, to}, bow) {
  const middle = (box) => box.x + box.width / 2;
  const toward = (box, other) =>
    middle(box) + Math.max(-0.35, Math.min(0.35, (middle(other) - middle(box)) / 4 / box.width)) * box.width;
  const [x0, y0, x1, y1] = [toward(from, to), from.y + from.height, toward(to, from), to.y];
  const skipped = to.row - from.row - 1;
  const out = Math.sign(from.centre + to.centre || 1) * bow * Math.sqrt(Math.min(skipped, 6));
  const down = skipped ? Math.min((y1 - y0) / 3, bow) : (y1 - y0) / 2;
  return `M${x0} ${y0}C${x0 + out} ${y0 + down} ${x1 + out} ${y1 - down} ${x1} ${y1}`;
}
