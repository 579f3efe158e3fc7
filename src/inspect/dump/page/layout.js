// Turns steps into boxes and edges, and places them in layers from top to bottom.

// A value that travels more layers than this is named in its reader's box, and gets no line.
// Otherwise the activations that a backward pass needs would bury the graph.
const LONGEST_EDGE = 8;
const LETTER = 6.7, LINE = 14, PADDING = 7, BOX_GAP = 22, LAYER_GAP = 46, MARGIN = 24;
const MOST_LETTERS = 40, MOST_OPERATORS = 5, MOST_PORTS = 4;
const LONE_BOXES_ABREAST = 4;
const SWEEPS = 6;

const shortName = (operator) => operator.replace(/^aten::/, "");
const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

/** One box a step, except that the fills of one buffer's borders share a box. */
function makeBoxes(program) {
  const boxes = [];
  const writers = program.buffers.map(() => new Set());
  const fills = new Map();
  program.steps.forEach((step, id) => {
    const uses = step.uses.filter((use) => program.buffers[use.buffer].place !== "scalars");
    const target = uses[0]?.buffer;
    const isFill = uses.every((use) => use.buffer === target && use.writes && !use.isWhole);
    if (isFill && fills.has(target)) {
      fills.get(target).ids.push(id);
      return;
    }
    const box = {
      ids: [id], step, inputs: [], users: [], ports: [], results: new Set(), above: [], below: [],
    };
    if (isFill) fills.set(target, box);
    for (const index of new Set(uses.filter((use) => !use.writes).map((use) => use.buffer))) {
      const buffer = program.buffers[index];
      if (writers[index].size === 0) box.ports.push({ buffer });
      for (const from of writers[index]) {
        const link = { from, to: box, buffer };
        box.inputs.push(link);
        from.users.push(link);
      }
    }
    for (const use of uses.filter((use) => use.writes)) {
      if (use.isWhole) writers[use.buffer].clear();
      writers[use.buffer].add(box);
      const buffer = program.buffers[use.buffer];
      if (["input", "output"].includes(buffer.place)) box.results.add(buffer);
    }
    boxes.push(box);
  });
  return boxes;
}

/** As early as its inputs allow, except that a box which prepares an operand sits by its user. */
function assignLayers(boxes) {
  for (const box of boxes) {
    box.layer = box.inputs.reduce((layer, link) => Math.max(layer, link.from.layer + 1), 0);
  }
  for (const box of [...boxes].reverse()) {
    if (box.users.length === 0) continue;
    box.layer = box.users.reduce((layer, link) => Math.min(layer, link.to.layer - 1), Infinity);
  }
  // Boxes with no edge, such as an optimizer's, come last. One row of them would be too wide.
  const isAlone = (box) => box.inputs.length + box.users.length === 0;
  const depth = boxes.reduce((most, box) => (isAlone(box) ? most : Math.max(most, box.layer)), -1);
  boxes.filter(isAlone).forEach((box, i) => {
    box.layer = depth + 1 + Math.floor(i / LONE_BOXES_ABREAST);
  });
}

/** One edge for each pair of boxes. It passes through a point in every layer between them. */
function makeEdges(boxes, layers) {
  const edges = [];
  for (const to of boxes) {
    const bySource = new Map();
    for (const { from, buffer } of to.inputs) {
      if (to.layer - from.layer <= LONGEST_EDGE) {
        bySource.set(from, [...(bySource.get(from) ?? []), buffer]);
      } else {
        to.ports.unshift({ buffer, from });
      }
    }
    for (const [from, buffers] of bySource) {
      const route = [from];
      for (let layer = from.layer + 1; layer < to.layer; ++layer) {
        route.push({ layer, width: 0, above: [], below: [] });
        layers[layer].items.push(route.at(-1));
      }
      route.push(to);
      route.slice(1).forEach((item, i) => {
        route[i].below.push(item);
        item.above.push(route[i]);
      });
      edges.push({ from, to, route, buffers: buffers.sort((a, b) => b.bytes - a.bytes) });
    }
  }
  return edges;
}

function writeLines(box) {
  const { step, ids } = box;
  const atMost = (most, lines, style) => lines.length <= most ? lines :
    [...lines.slice(0, most - 1), { text: `and ${lines.length - most + 1} more`, style }];
  const operators = step.operators.map((name) => ({ text: shortName(name) }));
  const ports = box.ports.map(({ buffer, from }) => ({
    text: `← ${from ? `#${from.ids[0]}` : buffer.name} ${buffer.layout}`, style: "port", from }));
  const results = [...box.results].map(({ name, layout }) => (
    { text: `→ ${name} ${layout}`, style: "port" }));
  const heading = ids.length > 1 ? "borders" :
    `${operators.length > 0 ? step.kind : step.name} ${step.extents.join("×")}`;
  box.lines = [{ text: `#${ids[0]} ${heading}`, style: "heading" },
    ...atMost(MOST_OPERATORS, operators), ...atMost(MOST_PORTS, ports, "port"),
    ...atMost(MOST_PORTS, results, "port")];
  for (const line of box.lines) {
    if (line.text.length > MOST_LETTERS) line.text = line.text.slice(0, MOST_LETTERS - 1) + "…";
  }
  box.width = Math.max(...box.lines.map((line) => line.text.length)) * LETTER + 2 * PADDING;
  box.height = box.lines.length * LINE + 2 * PADDING;
}

/** Moves each item as near to its neighbours as it gets. Items that collide move as one block. */
function align(items, neighboursOf) {
  for (const item of items) {
    const neighbours = neighboursOf(item);
    item.wish = neighbours.length > 0 ? mean(neighbours.map((other) => other.x)) : item.x ?? 0;
  }
  items.sort((a, b) => a.wish - b.wish);
  const blocks = [];
  let end = 0;
  for (const item of items) {
    item.packed = end + item.width / 2;
    end += item.width + BOX_GAP;
    let block = { size: 1, shift: item.wish - item.packed };
    while (blocks.length > 0 && blocks.at(-1).shift > block.shift) {
      const left = blocks.pop();
      const size = left.size + block.size;
      block = { size, shift: (left.shift * left.size + block.shift * block.size) / size };
    }
    blocks.push(block);
  }
  blocks.flatMap(({ size, shift }) => Array(size).fill(shift))
    .forEach((shift, i) => { items[i].x = items[i].packed + shift; });
  // Without this the graph drifts sideways, and a long one ends far from where it began.
  const middle = (items[0].x - items[0].width / 2 + items.at(-1).x + items.at(-1).width / 2) / 2;
  for (const item of items) item.x -= middle;
}

/** Each label goes on the first stretch of its edge, at a height where it covers no other. */
function placeLabels(edges, layers) {
  for (const edge of edges) {
    const [from, next] = edge.route;
    const { labels, y, height } = layers[from.layer];
    const text = edge.buffers[0].layout +
      (edge.buffers.length > 1 ? ` +${edge.buffers.length - 1}` : "");
    if (labels.some((other) => other.from === from && other.text === text)) continue;
    const covers = (a, b) => Math.abs(a.y - b.y) < LINE - 3 &&
      Math.abs(a.x - b.x) < (a.text.length + b.text.length + 1) * LETTER / 2;
    // Pairs of a share of the way down, and the share of the way across that the curve has there.
    const spots = [[0.5, 0.5], [0.22, 0.14], [0.78, 0.86]].map(([down, across]) => (
      { from, text, x: from.x + (next.x - from.x) * across, y: y + height + LAYER_GAP * down }));
    edge.label = spots.find((spot) => !labels.some((other) => covers(spot, other)));
    if (edge.label) labels.push(edge.label);
  }
}

function layOut(program) {
  const boxes = makeBoxes(program);
  assignLayers(boxes);
  const layers = [];
  for (const box of boxes) (layers[box.layer] ??= { items: [], labels: [] }).items.push(box);
  const edges = makeEdges(boxes, layers);
  boxes.forEach(writeLines);

  for (const { items } of layers) align(items, (item) => item.above);
  for (let sweep = 0; sweep < SWEEPS; ++sweep) {
    for (const { items } of sweep % 2 ? layers : [...layers].reverse()) {
      align(items, (item) => [...item.above, ...item.below]);
    }
  }
  let height = MARGIN;
  let reach = 0;
  for (const layer of layers) {
    layer.y = height;
    layer.height = layer.items.reduce((most, item) => Math.max(most, item.height ?? 0), 0);
    height += layer.height + LAYER_GAP;
    for (const item of layer.items) reach = Math.max(reach, item.x + item.width / 2);
  }
  placeLabels(edges, layers);
  return { boxes, edges, layers, width: 2 * (reach + 2 * MARGIN), height };
}
