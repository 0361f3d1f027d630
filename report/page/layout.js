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
  if (!neighbours.length) return box.above.length || box.below.length ? box.centre : 0;
  const weight = (other) => 1 / (other.rank - box.rank) ** 2;
  return sum(neighbours, (other) => weight(other) * other.centre) / (1.1 * sum(neighbours, weight));
}

// Boxes that would overlap become a block, which lies at the mean of their wishes.
function spread(row, gap) {
  const blocks = [];
  for (const box of row.sort((a, b) => a.centre - b.centre)) {
    let block = {boxes: [box], left: box.centre - box.width / 2, width: box.width + gap};
    while (blocks.length && blocks.at(-1).left + blocks.at(-1).width > block.left) {
      const {boxes, left, width} = blocks.pop();
      const both = width + block.width;
      const mean = (left * width + (block.left - width) * block.width) / both;
      block = {boxes: boxes.concat(block.boxes), left: mean, width: both};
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
    for (const box of row) {
      Object.assign(box, {x: margin + box.centre - box.width / 2, y, row: number, column: 0});
    }
    y += most(row, (box) => box.height) + gapY;
  });
  return sizeOf(boxes);
}

const sizeOf = (boxes) => ({
  width: most(boxes, (box) => box.x + box.width),
  height: most(boxes, (box) => box.y + box.height),
});

// Breaks a tall layout into columns, as on a newspaper's page, so that the whole fills a screen.
function fold(boxes, {gutter, shortest}) {
  const rows = groupBy(boxes, (box) => box.row).sort((a, b) => a[0].row - b[0].row);
  const {width, height} = sizeOf(boxes);
  const room = Math.max(shortest, Math.sqrt(height * (0.8 * width + gutter) / 1.3));
  const columns = [];
  for (const row of rows) {
    if (!columns.length || row[0].y - columns.at(-1)[0].y > room) columns.push([]);
    columns.at(-1).push(...row);
  }
  let edge = 0;
  columns.forEach((members, column) => {
    const [left, top] = [width - most(members, (box) => width - box.x), members[0].y];
    for (const box of members) Object.assign(box, {x: box.x - left + edge, y: box.y - top, column});
    edge = sizeOf(members).width + gutter;
  });
  return sizeOf(boxes);
}

// From the foot of one box to the head of another. One that skips rows bows out around them,
// and one to another column goes from side to side.
function edgePath({from, to}, bow) {
  if (from.column !== to.column) {
    const [x0, y0, x1, y1] = [from.x + from.width, from.y + from.height - 20, to.x, to.y + 20];
    return `M${x0} ${y0}C${x0 + bow} ${y0} ${x1 - bow} ${y1} ${x1} ${y1}`;
  }
  const middle = (box) => box.x + box.width / 2;
  const toward = (box, other) => {
    const reach = 0.35 * box.width;
    return middle(box) + Math.max(-reach, Math.min(reach, (middle(other) - middle(box)) / 4));
  };
  const [x0, y0, x1, y1] = [toward(from, to), from.y + from.height, toward(to, from), to.y];
  const skipped = to.row - from.row - 1;
  const out = Math.sign(from.centre + to.centre || 1) * bow * Math.sqrt(Math.min(skipped, 6));
  const down = skipped ? Math.min((y1 - y0) / 3, bow) : (y1 - y0) / 2;
  return `M${x0} ${y0}C${x0 + out} ${y0 + down} ${x1 + out} ${y1 - down} ${x1} ${y1}`;
}
