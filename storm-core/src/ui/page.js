// The live page. Whatever comes from the run enters the document as a text node, never as markup;
// the one exception is the drawing, which the server has escaped.

const HISTORY_MS = 120_000;
const $ = (id) => document.getElementById(id);

let graph, nodes, view;
let history = [];
// Until the operator picks a component, the page follows the bottleneck.
let chosen = 0;
let picked = false;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Leaves what has not changed alone, so that selected text and clicks survive a refresh.
function fill(parent, ...children) {
  const next = element("div", "", ...children).childNodes;
  const same = (child, at) => child.isEqualNode(parent.childNodes[at]);
  if (next.length !== parent.childNodes.length || ![...next].every(same)) parent.replaceChildren(...next);
}

// Numbers as text

const digits = (most) => new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: most }).format;
const [short, rough] = [digits(3), digits(2)];
const whole = new Intl.NumberFormat("en").format;
const rate = (tuples) => `${short(tuples)}/s`;
const percent = (share) => `${Math.round(100 * Math.min(share, 1))}%`;
const plural = (count, what) => `${count} ${what}${count === 1 ? "" : "s"}`;
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

function time(seconds) {
  if (seconds === null) return "–";
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1e-9, "ns"];
  return `${Number((seconds / size).toPrecision(2))} ${unit}`;
}

function instant(millis) {
  const date = new Date(millis);
  return Number.isNaN(date.getTime()) ? whole(millis) : date.toISOString();
}

// Tables and plots

function bar(share, text = percent(share), high = share >= 0.8) {
  const made = element("span", high ? "bar high" : "bar");
  made.style.setProperty("--share", percent(share));
  return element("span", "", text, made);
}

const span = () => Math.max(10_000, history.length ? history.at(-1).time - history[0].time : 0);
const series = (component, which) => history.map((point) => point.components[component][which]);

function plot(values, top = Math.max(0, ...values)) {
  const x = (at) => 100 - (100 * (history.at(-1).time - history[at].time)) / span();
  const points = values.flatMap((value, at) => (value === null ? [] : [[x(at), 100 - (100 * value) / (top || 1)]]));
  const area = points.length ? [[points[0][0], 100], ...points, [points.at(-1)[0], 100]] : [];
  return shape(
    "svg",
    { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    shape("polygon", { class: "area", points: area.join(" ") }),
    shape("polyline", { class: "curve", points: points.join(" ") }),
  );
}

function figure(title, values, format, top = Math.max(0, ...values)) {
  const ends = (tag, className, ...texts) => element(tag, className, ...texts.map((text) => element("span", "", text)));
  const caption = ends("figcaption", "", element("b", "", title), top ? `0 to ${format(top)}` : "");
  return element("figure", "", caption, plot(values, top), ends("div", "axis", `${time(span() / 1000)} ago`, "now"));
}

// Each column is a heading, its explanation, and what makes a cell from a row and its index.
const LOAD = [
  ["Busy", "Share of the time spent working; for a component, by its busiest executor", (row) => bar(row.busy)],
  ["Blocked", "Share of the time spent waiting for receivers", (row) => bar(row.blocked, undefined, false)],
  ["Queue", "How full the executor's queue is", (row) => bar(row.queue, undefined, false)],
  ["Latency p50", "A bolt's time per input, or a spout's from emit to ack", (row) => time(row.latency[0])],
  ["p99", "The 99th percentile of that", (row) => time(row.latency[1])],
];
const COUNTS = [
  ["Executed", "Inputs handled", (row) => whole(row.executed)],
  ["Emitted", "Tuples emitted", (row) => whole(row.emitted)],
  ["Acked", "Inputs or tracked tuples that succeeded", (row) => whole(row.acked)],
  ["Failed", "Those that failed", (row) => element("span", sum(row.failed) ? "bad" : "", whole(sum(row.failed)))],
  ["Pending", "Tracked tuples out, or inputs held", (row) => whole(row.pending)],
];

function table(into, columns, rows) {
  if (!into.tHead) {
    const headings = columns.map(([text, title]) => Object.assign(element("th", "", text), { title }));
    into.append(element("thead", "", element("tr", "", ...headings)), element("tbody", ""));
  }
  const body = into.tBodies[0];
  while (body.rows.length > rows.length) body.deleteRow(-1);
  rows.forEach((row, index) => {
    const line = body.rows[index] ?? body.insertRow();
    columns.forEach(([, , cell], at) => fill(line.cells[at] ?? line.insertCell(), cell(row, index)));
  });
  return body.rows;
}

function skew(row) {
  return row.skew ? element("span", row.skew[1] >= 1.5 ? "warn" : "", `${row.skew[1].toFixed(1)}×`) : "–";
}

// The parts of the page

function showStatus(status) {
  Object.assign($("status"), { textContent: status, className: status });
  $("activate").hidden = status !== "inactive";
  $("deactivate").hidden = status !== "active";
  $("stop").hidden = ["stopping", "finished", "failed", "unreachable"].includes(status);
  document.querySelector("main").classList.toggle("stale", status === "unreachable");
}

function showSummary(slow) {
  const facts = [`up ${time(view.uptime)}`, plural(graph.components.length, "component")];
  if (view.checkpoint_age !== null) facts.push(`checkpoint age ${time(view.checkpoint_age)}`);
  if (view.rollbacks) facts.push(plural(view.rollbacks, "rollback"));
  fill($("facts"), facts.join(" · "));
  $("bottleneck").classList.toggle("found", slow >= 0);
  const none = view.young ? ["Measuring…", ""] : ["No bottleneck.", "No thread has been busy for 80% of the last few seconds."];
  const [headline, reason] = slow >= 0 ? [`${view.bottleneck.component} is the bottleneck.`, view.bottleneck.reason] : none;
  fill($("bottleneck"), element("b", "", headline), " ", reason);
}

function showComponents(slow) {
  const rows = table($("components"), [
    ["Component", "", (_, index) => graph.components[index].name],
    ["Executors", "", (row) => row.executors],
    ["Rate", "Tuples executed a second, or for a spout emitted", (row) => rate(row.rate)],
    ["", "The rate's history", (_, index) => plot(series(index, 0))],
    ...LOAD,
    ["Skew", "The busiest task's tuples, as a multiple of the mean", skew],
    ...COUNTS,
  ], view.components);

  view.components.forEach((row, index) => {
    const { start, end } = graph.components[index].tasks;
    const [node, line] = [nodes[index], rows[index]];
    fill(node.querySelector(".counts"), `${plural(row.executors, "executor")}, ${plural(end - start, "task")}`);
    const [doing, share] = row.blocked > Math.max(row.busy, 0.1) ? ["blocked", row.blocked] : ["busy", row.busy];
    fill(node.querySelector(".load"), index === slow ? `bottleneck ${percent(row.busy)}` : `${doing} ${percent(share)}`);
    for (const part of [node, line]) {
      part.classList.toggle("slow", index === slow);
      part.classList.toggle("chosen", index === chosen);
      part.tabIndex = 0;
      part.onclick = () => pick(index);
      part.onkeydown = (event) => event.key === "Enter" && pick(index);
    }
  });
  $("graph").querySelectorAll(".rate").forEach((label, edge) => fill(label, rate(view.edges[edge])));
  $("graph").querySelectorAll(".wire").forEach((wire, edge) => wire.classList.toggle("still", !view.edges[edge]));
}

function showDetail() {
  const [component, row] = [graph.components[chosen], view.components[chosen]];
  const about = [component.spout ? "spout" : "bolt", component.type_name, plural(view.tasks.length, "task")];
  if (!component.movable) about.push("not Send, so it cannot move");
  if ($("chosen").textContent !== component.name) {
    $("executors").value = row.executors;
    fill($("answer"));
  }
  fill($("chosen"), component.name);
  fill($("about"), about.join(" · "));
  fill(
    $("plots"),
    figure(component.spout ? "Emitted" : "Executed", series(chosen, 0), rate),
    figure("Busy", series(chosen, 1), percent, 1),
    figure("Latency p99", series(chosen, 2), time),
  );

  const each = (named, format) => Object.entries(named).map(([name, value]) => [name, format(value)]);
  const failures = each(row.failed, whole).filter(([, count]) => count !== "0");
  const figures = [
    ["Capacity, 10 minutes", row.capacity.toFixed(2)],
    ...(row.watermark === null ? [] : [["Watermark", instant(row.watermark)]]),
    ...(row.source_lag === null ? [] : [["Source lag", whole(row.source_lag)]]),
    ...failures.map(([cause, count]) => [`Failed: ${cause.replace("_", " ")}`, count]),
    ...each(row.counters, whole),
    ...each(row.gauges, whole),
    ...each(row.histograms, ([p50, p99]) => (p50 === null ? "–" : `p50 ${rough(p50)}, p99 ${rough(p99)}`)),
  ];
  const term = ([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value));
  fill($("figures"), ...figures.map(term));

  const tasks = view.tasks.map(([id, executor, task]) => ({ id, executor, ...task }));
  table($("tasks"), [
    ["Task", "", (task) => task.id],
    ["Executor", "", (task) => task.executor],
    ["Rate", "Tuples a second, and the task's share of the component's", (task) => {
      const share = task.rate / (row.rate || 1);
      return bar(share, rate(task.rate), share * tasks.length >= 1.5);
    }],
    ...LOAD,
    ...COUNTS,
  ], tasks);
}

function showErrors() {
  const line = ({ time, failure }) => [
    element("span", "quiet", new Date(time).toLocaleTimeString()),
    element("span", "bad", `${failure.component}, task ${failure.task}: ${failure.kind.toLowerCase()}`),
    element("code", "", failure.message),
  ];
  fill($("errors"), ...view.errors.map((error) => element("li", "", ...line(error))));
}

// Scrolls the graph and the table, but not the page, to a component.
function reveal(index) {
  for (const part of [nodes[index], $("components").tBodies[0].rows[index]]) {
    const pane = part.closest("#graph, .scroll");
    const [box, frame] = [part.getBoundingClientRect(), pane.getBoundingClientRect()];
    const off = (start, end) => {
      const hidden = box[start] < frame[start] || box[end] > frame[end];
      return hidden ? (box[start] + box[end] - frame[start] - frame[end]) / 2 : 0;
    };
    pane.scrollBy(pane === $("graph") ? off("left", "right") : 0, off("top", "bottom"));
  }
}

// Talking to the run

class Refusal extends Error {}

async function ask(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { headers, ...options });
  $("sign-in").hidden = response.status !== 401;
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

// Shows the drawing at a size that can be read, scrolling if need be, or else all of it at once.
function zoom(whole) {
  const [pane, svg] = [$("graph"), $("graph").firstChild];
  const { width, height } = svg.viewBox.baseVal;
  const fit = Math.min((pane.offsetWidth - 20) / width, 1.35);
  const all = Math.min(fit, Math.min(0.75 * innerHeight, 880) / height);
  const legible = Math.max(Math.min(fit, 0.9), all, 0.75);
  svg.style.width = `${width * (whole ? all : legible)}px`;
  Object.assign($("zoom"), { hidden: all >= legible, textContent: whole ? "Zoom in" : "Show all" });
  $("zoom").onclick = () => zoom(!whole);
  onresize = () => zoom(whole);
}

function mount(drawing) {
  const svg = new DOMParser().parseFromString(drawing, "image/svg+xml").documentElement;
  $("graph").replaceChildren(svg);
  nodes = svg.querySelectorAll(".node");
  document.title = $("name").textContent = graph.name;
  document.querySelector("main").hidden = false;
  zoom(false);
}

async function update() {
  let drawing;
  if (!graph) {
    [graph, drawing, history] = [await (await ask("graph")).json(), await (await ask("drawing")).text(), []];
    if (chosen >= graph.components.length) chosen = 0;
  }
  const asked = chosen;
  view = await (await ask(`live?component=${asked}&after=${history.at(-1)?.time ?? 0}`)).json();
  if (drawing) mount(drawing);
  history.push(...view.history);
  history = history.filter((point) => point.time > history.at(-1).time - HISTORY_MS);
  const slow = graph.components.findIndex((component) => component.name === view.bottleneck?.component);
  if (!picked && slow >= 0) chosen = slow;
  showStatus(view.status);
  showSummary(slow);
  showComponents(slow);
  showErrors();
  if (asked === chosen) return showDetail();
  reveal(chosen);
  return update();
}

function notify(text) {
  Object.assign($("notice"), { textContent: text, hidden: !text });
}

// Updates run one after another, so an old answer never replaces a newer one.
let updating = Promise.resolve();
function refresh() {
  updating = updating.then(update).then(() => notify(""), (error) => {
    // What answers next may be another run.
    graph = undefined;
    const unasked = !$("sign-in").hidden && !sessionStorage.getItem("token");
    if (error instanceof Refusal) return notify(unasked ? "" : error.message);
    showStatus("unreachable");
    notify("No answer: the run has ended or cannot be reached. These are its last figures.");
  });
  return updating;
}

function pick(index) {
  [chosen, picked] = [index, true];
  refresh().then(() => $("detail").scrollIntoView({ block: "nearest", behavior: "smooth" }));
}

const send = (verb) => ask(verb, { method: "POST" }).then(refresh, (error) => notify(error.message));
$("activate").onclick = () => send("activate");
$("deactivate").onclick = () => send("deactivate");
$("stop").onclick = () => $("confirm").showModal();
$("keep").onclick = () => $("confirm").close();
$("really-stop").onclick = () => {
  $("confirm").close();
  send("stop");
};
$("executors").onfocus = () => (picked = true);

$("rebalance").onsubmit = async (event) => {
  event.preventDefault();
  const answer = (className, textContent) => Object.assign($("answer"), { className, textContent });
  const body = JSON.stringify({ component: $("chosen").textContent, executors: $("executors").valueAsNumber });
  picked = true;
  answer("quiet", "Draining what is in flight…");
  try {
    answer("quiet", await (await ask("rebalance", { method: "POST", body })).text());
  } catch (error) {
    answer("bad", error.message);
  }
  refresh();
};

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  refresh();
};

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
