const PLAY_MS = 8000;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const slider = byId("slider"), overlay = document.createElement("canvas");
let run, frame, chosen = null, hovered = null, timer = null;

const degrees = data.names.map(() => 0);
for (const node of data.links.flat()) degrees[node]++;
for (const each of data.runs) {
  each.nodes.forEach((own, node) => Object.assign(own, { node, name: data.names[node], degree: degrees[node] }));
}

const view = new NetworkView(byId("network"), data, hover, choose);
const table = new NodeTable(byId("nodes"), byId("filter"), byId("shown"), (node) => {
  choose(node);
  byId("player").scrollIntoView({ block: "nearest" });
});

// The last place in a sorted list that holds `value` or less, or -1.
function placeOf(list, value) {
  let low = -1, high = list.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    list[middle] <= value ? (low = middle) : (high = middle);
  }
  return low;
}

const valueAt = ([frames, values], at = frame) => values[placeOf(frames, at)] ?? null;

// Each node's value for the chosen colouring, and the values at the two ends of the scale.
function colouring() {
  const choice = byId("colouring").value, estimates = run.estimates.map((steps) => valueAt(steps));
  if (choice === "estimate") return [estimates, ...run.limits];
  if (choice === "error") {
    const errors = estimates.map((estimate, node) => {
      const truth = valueAt(run.truths[node]);
      return estimate === null || !truth ? null : 100 * Math.abs(estimate / truth - 1);
    });
    return [errors, 0, 50, "%"];
  }
  const totals = run.nodes.map((node) => node[choice]);
  return [totals, totals.reduce((a, b) => Math.min(a, b)), totals.reduce((a, b) => Math.max(a, b)), " B"];
}

function draw() {
  const tick = run.ticks[frame], [values, low, high, unit = ""] = colouring(), last = data.shades.length - 1;
  const shade = (value) => data.shades[Math.round(last * Math.min(1, Math.max(0, (value - low) / (high - low || 1))))];
  const spells = data.spells.filter((spell) => spell.start <= tick && tick < (spell.end ?? Infinity));
  const scene = {
    colour: values.map((value) => (value === null ? null : shade(value))),
    down: run.down.map((steps) => valueAt(steps) === 1),
    stopped: run.nodes.map((node) => node.outcome === "stopped" && node.ticks <= tick),
    paused: new Set(spells.flatMap((spell) => (spell.kind === "pause" ? spell.nodes : []))),
    cut: new Set(spells.flatMap((spell) => spell.links)),
    name: [chosen, hovered].filter((node) => node !== null),
  };
  view.draw(scene);
  byId("low").textContent = shown(low) + unit;
  byId("high").textContent = shown(high) + unit;
  byId("now").textContent = `tick ${shown(tick)} of ${shown(run.ticks.at(-1))}`;
  slider.value = tick;
  byId("detail").textContent = describe(hovered ?? chosen, scene);
  drawOverlay(hovered ?? chosen);
}

function describe(node, scene) {
  if (node === null) {
    const count = (flags) => shown(flags.filter(Boolean).length);
    const holding = count(run.estimates.map((steps) => valueAt(steps) !== null));
    return `${holding} with an estimate, ${count(scene.stopped)} stopped, ${count(scene.down)} down. Click a node to follow it.`;
  }
  const own = run.nodes[node], truth = valueAt(run.truths[node]);
  const now = scene.down[node] ? "down" : `${run.quantity} ${shown(valueAt(run.estimates[node]) ?? "none")}`;
  const end = `Outcome: ${own.outcome} at tick ${shown(own.ticks)}, with ${own.answer || "no answer"}`;
  return `Node ${own.name}: ${now}${truth === null ? "" : `, truth ${shown(truth)}`}. ${end}`;
}

// Over the figure of the estimates: the chosen tick, and one node's own line.
function drawOverlay(node) {
  const context = freshContext(overlay), { box, x, y } = run.chart;
  const across = (tick) => overlay.clientWidth * (box[0] + (box[2] * (tick - x[0])) / (x[1] - x[0]));
  const upward = (value) => overlay.clientHeight * (1 - box[1] - (box[3] * (value - y[0])) / (y[1] - y[0]));
  context.fillStyle = INK;
  context.fillRect(across(run.ticks[frame]) - 0.5, upward(y[1]), 1, 0.9 * overlay.clientHeight - upward(y[1]));
  if (node === null) return;
  const [frames, values] = run.estimates[node];
  Object.assign(context, { strokeStyle: ORANGE, lineWidth: 2 });
  context.beginPath();
  values.forEach((value, place) => {
    if (value === null) return;
    const height = upward(Math.min(y[1], Math.max(y[0], value)));
    context[(values[place - 1] ?? null) === null ? "moveTo" : "lineTo"](across(run.ticks[frames[place]]), height);
    context.lineTo(across(run.ticks[frames[place + 1]] ?? run.ticks.at(-1)), height);
  });
  context.stroke();
}

function hover(node) {
  if (node === hovered) return;
  hovered = node;
  draw();
}

function choose(node) {
  chosen = node;
  table.draw(run.nodes, chosen);
  draw();
}

function seek(tick) {
  pause();
  frame = Math.max(0, placeOf(run.ticks, tick));
  draw();
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function play() {
  if (frame === run.ticks.length - 1) frame = -1;
  byId("play").textContent = "Pause";
  const advance = () => {
    if (++frame === run.ticks.length - 1) pause();
    draw();
  };
  timer = setInterval(advance, Math.min(200, PLAY_MS / run.ticks.length));
  advance();
}

function markFaults() {
  const kinds = new Map(), end = run.ticks.at(-1);
  for (const { tick, kind } of data.faults) if (tick <= end) kinds.set(tick, (kinds.get(tick) ?? new Set()).add(kind));
  byId("marks").replaceChildren();
  for (const [tick, own] of kinds) {
    const mark = byId("marks").appendChild(document.createElement("i"));
    mark.classList.toggle("mends", [...own].every((kind) => ["restart", "join", "resume", "heal"].includes(kind)));
    mark.style.left = `${(100 * tick) / end}%`;
    mark.title = `tick ${tick}: ${[...own].join(", ")}`;
    mark.onclick = () => seek(tick);
  }
}

function openRun(place) {
  run = data.runs[place];
  for (const part of document.querySelectorAll("[data-run]")) part.hidden = +part.dataset.run !== place;
  for (const tab of document.querySelectorAll("[data-tab]")) tab.ariaPressed = +tab.dataset.tab === place;
  document.querySelectorAll(".chart .picture")[place].append(overlay);
  const has = (series) => series.some(([frames]) => frames.length), choices = byId("colouring");
  Object.assign(choices.options[0], { textContent: run.quantity, disabled: !has(run.estimates) });
  choices.options[1].disabled = !(has(run.estimates) && has(run.truths));
  choices.value = has(run.estimates) ? "estimate" : "sent";
  Object.assign(slider, { max: run.ticks.at(-1), step: Math.min(1, run.ticks[1]) });
  markFaults();
  table.draw(run.nodes, chosen);
  seek(run.ticks.at(-1));
}

slider.oninput = () => seek(+slider.value);
slider.onkeydown = (event) => {
  // Frames may be more than one step of the slider apart.
  const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  seek(run.ticks[frame + step] ?? run.ticks[frame]);
};
overlay.onpointerdown = overlay.onpointermove = (event) => {
  const { box, x } = run.chart;
  if (event.buttons) seek(x[0] + ((event.offsetX / overlay.clientWidth - box[0]) / box[2]) * (x[1] - x[0]));
};
byId("play").onclick = () => (timer ? pause() : play());
byId("colouring").onchange = draw;
byId("zoom-in").onclick = () => view.magnify(1.6);
byId("zoom-out").onclick = () => view.magnify(1 / 1.6);
byId("shades").style.background = `linear-gradient(to right, ${data.shades})`;
for (const tab of document.querySelectorAll("[data-tab]")) tab.onclick = () => openRun(+tab.dataset.tab);
openRun(0);
new ResizeObserver(draw).observe(overlay);
