// Draws the laid-out graph and the panel beside it. The address's fragment names the chosen step.

const program = JSON.parse(document.getElementById("program").textContent);
const graph = layOut(program);
const boxOf = new Map(graph.boxes.flatMap((box) => box.ids.map((id) => [id, box])));
const find = (selector) => document.querySelector(selector);

/** Children are nodes or plain text. Nothing on this page is ever parsed as markup. */
function create(namespace, tag, attributes, children) {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  create(document.body.namespaceURI, tag, attributes, children);
const svg = (tag, attributes, ...children) =>
  create(find("#graph").namespaceURI, tag, attributes, children);

const styleOf = (step) => (step.isRecipe ? "recipe" : step.kind);
const toStep = (id) => ({ href: `#step-${id}` });
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function inUnits(number, base, units) {
  const power = Math.min(Math.floor(Math.log(number || 1) / Math.log(base)), units.length - 1);
  return `${Number((number / base ** power).toPrecision(3))} ${units[power]}`;
}
const inBytes = (bytes) => inUnits(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);
const inFlops = (operations) => inUnits(operations, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP"]);

function drawEdge(edge) {
  const [first, ...rest] = edge.route;
  let path = `M${first.x},${graph.layers[first.layer].y + first.height}`;
  rest.forEach((item, i) => {
    const { y } = graph.layers[item.layer];
    const bend = y - LAYER_GAP / 2;
    path += `V${y - LAYER_GAP}C${edge.route[i].x},${bend} ${item.x},${bend} ${item.x},${y}`;
  });
  const contents = edge.buffers.map((buffer) => `${buffer.name} ${buffer.layout}`).join("\n");
  return edge.element = svg("path", { class: "edge", d: path }, svg("title", {}, contents));
}

function drawLabel({ label }) {
  return label ? svg("text", { class: "label", x: label.x, y: label.y + 4 }, label.text) : [];
}

function drawBox(box) {
  const { width, height, step } = box;
  const lines = box.lines.map(({ text, style = "", from }, i) =>
    svg("a", toStep((from ?? box).ids[0]),
      svg("text", { class: style, x: PADDING, y: PADDING + LINE * (i + 0.8) }, text)));
  const transform = `translate(${box.x - width / 2},${graph.layers[box.layer].y})`;
  return box.element = svg("g", { class: `box ${styleOf(step)}`, transform },
    svg("a", toStep(box.ids[0]), svg("rect", { width, height, rx: 5 })), lines);
}

function drawArena() {
  const blocks = program.buffers
    .filter((buffer) => buffer.offset >= 0 && !program.steps[buffer.first].isRecipe)
    .map(({ name, layout, bytes, offset, first, last }) => svg("a", toStep(first),
      svg("rect", {
        class: styleOf(program.steps[first]), x: first, width: last - first + 1,
        y: 1 - (offset + bytes) / program.arenaBytes, height: bytes / program.arenaBytes,
      }, svg("title", {}, `${name} ${layout}, ${inBytes(bytes)}`))));
  const viewBox = `0 0 ${program.steps.length} 1`;
  return svg("svg", { id: "arena", viewBox, preserveAspectRatio: "none" }, blocks);
}

const section = (title, items) => (items.length > 0 ? [html("h3", {}, title), items] : []);

function describeProgram() {
  const steps = program.steps.map((step, id) => ({ ...step, id }));
  const calls = steps.filter((step) => step.kind === "library");
  const heaviest = steps.filter((step) => step.operations > 0)
    .sort((a, b) => b.operations - a.operations).slice(0, 8);
  const link = (step, note = "") =>
    html("p", {}, html("a", toStep(step.id), `#${step.id} ${step.name}`), note);
  return [
    html("h2", {}, `${counted(program.operators, "operator")} in ${counted(steps.length, "step")}`),
    html("p", {}, `${counted(program.kernels.length, "distinct kernel")} for ${program.isa} on ` +
      `${counted(program.threads, "thread")}, and ${counted(calls.length, "library call")}.`),
    html("small", {}, "A box is a kernel with its operators. An edge gives the axes of a value " +
      "as they lie in memory. ← is a storage or a value from far above, and → a result."),
    section(`Arena: ${inBytes(program.arenaBytes)}, by step and offset`, [drawArena()]),
    section("Most arithmetic", heaviest.map((step) => link(step, ` ${inFlops(step.operations)}`))),
    section("Library calls", calls.map((step) => link(step))),
    section("Stages", program.stages.map((file) => html("p", {}, html("a", { href: file }, file)))),
  ];
}

function describeUses(id, writes) {
  const box = boxOf.get(id);
  return program.steps[id].uses.filter((use) => Boolean(use.writes) === writes).map((use) => {
    const buffer = program.buffers[use.buffer];
    if (buffer.place === "scalars") return [];
    const others = (writes ? box.users : box.inputs).filter((link) => link.buffer === buffer)
      .map((link) => (writes ? link.to : link.from).ids[0]);
    return html("p", {}, `${buffer.name} ${buffer.layout}, ${inBytes(buffer.bytes)}`,
      others.length > 0 ? (writes ? " →" : " ←") : "",
      others.map((other) => [" ", html("a", toStep(other), `#${other}`)]),
      html("small", {}, use.view));
  }).flat();
}

function describeKernel(step) {
  const file = (suffix, title) =>
    html("a", { href: `kernels/${program.kernels[step.kernel]}.${suffix}` }, title);
  return [
    html("p", {}, `${step.extents.join("×") || "One element"}: ${counted(step.tasks, "task")} on ` +
      (step.threads > 1 ? `${step.threads} threads` : "one thread"),
      step.operations > 0 ? `, ${inFlops(step.operations)}` : ""),
    html("p", {}, file("txt", "Loops"), " · ", file("ll", "LLVM IR"), " · ", file("s", "Assembly")),
  ];
}

function describeStep(id) {
  const step = program.steps[id];
  const alike = boxOf.get(id).ids.filter((other) => other !== id);
  return [
    html("h2", {}, `#${id} ${step.name}`),
    step.isRecipe ? html("small", {}, "Runs again only when one of its storages changes.") : [],
    step.kernel >= 0 ? describeKernel(step) : [],
    section("In the same box", alike.map((other) => [html("a", toStep(other), `#${other}`), " "])),
    section("Operators", step.operators.map((name) => html("p", {}, name))),
    section("Reads", describeUses(id, false)),
    section("Writes", describeUses(id, true)),
    section("Formula", [html("pre", {}, step.formula)]),
  ];
}

function reveal(box) {
  const frame = find("main").getBoundingClientRect();
  const { top, bottom, left, right } = box.element.getBoundingClientRect();
  if (top < frame.top || bottom > frame.bottom || left < frame.left || right > frame.right) {
    box.element.scrollIntoView({ block: "center", inline: "center" });
  }
}

function showChoice() {
  const id = Number(location.hash.match(/^#step-(\d+)$/)?.[1]);
  const chosen = boxOf.get(id);
  for (const box of graph.boxes) box.element.classList.toggle("selected", box === chosen);
  for (const { element, from, to } of graph.edges) {
    element.classList.toggle("selected", from === chosen || to === chosen);
  }
  find("aside").replaceChildren(html("div", {}, chosen ? describeStep(id) : describeProgram()));
  if (chosen) reveal(chosen);
}

function search() {
  const wanted = find("#search").value.trim().toLowerCase();
  const wordsOf = ({ step }) => [step.name, step.kind, ...step.operators, ...step.uses.map(
    (use) => `${program.buffers[use.buffer].name} ${program.buffers[use.buffer].layout}`)];
  const matches = graph.boxes.filter((box) => box.element.classList.toggle("match",
    wanted !== "" && wordsOf(box).some((word) => word.toLowerCase().includes(wanted))));
  find("#matches").value = wanted && `${matches.length} found; Enter goes to the next`;
  return matches;
}

function chooseNextMatch() {
  const matches = search();
  const current = matches.findIndex((box) => box.element.classList.contains("selected"));
  if (matches.length === 0) return;
  location.hash = toStep(matches[(current + 1) % matches.length].ids[0]).href;
}

/** What is in the middle of the window stays there. */
function zoom() {
  const main = find("main");
  const down = (main.scrollTop + main.clientHeight / 2) / main.scrollHeight;
  find("#graph").style.width = `${graph.width * find("#zoom").value}px`;
  main.scrollTo((main.scrollWidth - main.clientWidth) / 2,
    down * main.scrollHeight - main.clientHeight / 2);
}

document.title = find("h1 a").textContent = `wick ${program.title}`;
find("#legend").append(...[...new Set(program.steps.map(styleOf))].sort()
  .map((style) => html("span", { class: style }, style)));
find("#graph").setAttribute("viewBox", `${-graph.width / 2} 0 ${graph.width} ${graph.height}`);
find("#graph").append(
  svg("g", {}, graph.edges.map(drawEdge), graph.boxes.map(drawBox), graph.edges.map(drawLabel)));
zoom();
find("main").scrollTop = 0;
showChoice();

addEventListener("hashchange", showChoice);
find("#zoom").addEventListener("input", zoom);
find("#search").addEventListener("input", search);
find("#search").addEventListener("keydown", (event) => {
  if (event.key === "Enter") chooseNextMatch();
});
