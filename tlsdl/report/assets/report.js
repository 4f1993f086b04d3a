// The page: its tabs, tables and keys, and what each chart shows.

const $ = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const data = JSON.parse($("#data").textContent);
const { networks, subjects } = data;
const GROUP = -1, ALL_RUNS = -1, MOST_FRAMES_AT_ONCE = 700;
// `whose` is the person whose time course the reader chose; null picks the first sound scan with the network.
// `run` is likewise null until chosen, which shows all runs unless they are too long to read.
const state = { page: "overview", network: 0, subject: 0, whose: null, run: null, kind: "raw" };
const called = (person) => (/^\d+$/.test(person.name) ? `Subject ${person.name}` : person.name);
const empty = (text) => html("p", { class: "empty" }, text);

// Overview

function drawOverview() {
  if ($("#connectivity")) drawConnectivity($("#connectivity"));
  all("#convergence .chart").forEach((host, step) => {
    const history = data.convergence[step].map((value) => value ?? NaN);
    if (history.length < 2) return;
    const log = largest(history) > 30 * smallest(history) && smallest(history) > 0;
    const values = log ? history.map(Math.log10) : history;
    const y = { range: [smallest(values), largest(values)], title: "Criterion" };
    if (log) Object.assign(y, { whole: true, label: (power) => `1e${number(power)}` });
    const chart = new Chart(host, 130, { range: [1, history.length], title: "Iteration", whole: true }, y);
    chart.line((index) => index + 1, values, BLUE);
  });
}

function drawConnectivity(host) {
  const rows = networks.flatMap((network, row) => (network.found ? row : [])), count = rows.length;
  const matrix = rows.map((row) => {
    const values = unpack(data.connectivity, row, networks.length);
    return rows.map((column) => (row === column ? NaN : values[column]));
  });
  const limit = largest(matrix.flat().map(Math.abs), 0.3), stops = data.colours.correlations;
  const axis = () => ({ range: [0, count], bare: true, title: "Network" });
  const chart = new Chart(host, host.clientWidth - 22, axis(), axis());
  const image = chart.heat(matrix.map((row) => row.map((value) => value / limit)), stops);
  rows.forEach((row, place) => {
    if (place % Math.ceil((16 * count) / (chart.right - chart.left))) return;
    chart.add("text", { x: chart.x(place + 0.5), y: chart.bottom + 14, "text-anchor": "middle" }, row + 1);
    chart.add("text", { x: chart.left - 6, y: chart.y(count - place - 0.5) + 4, "text-anchor": "end" }, row + 1);
  });
  const bar = html("i", { style: `background: linear-gradient(90deg, ${stops})` });
  const reading = html("span", {}, "Point at a cell to read it.");
  const scale = html("span", { class: "scale" }, number(-limit, 2), bar, number(limit, 2));
  host.append(html("p", { class: "muted legend" }, scale, reading));
  image.onpointermove = (event) => {
    const box = image.getBoundingClientRect();
    const cell = (share) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
    const down = cell((event.clientY - box.top) / box.height), across = cell((event.clientX - box.left) / box.width);
    const value = matrix[down][across], [one, other] = [down, across].map((place) => networks[rows[place]].name);
    const r = isNaN(value) ? "nobody has both" : `${down > across ? "full" : "partial"} r = ${value.toFixed(2)}`;
    reading.textContent = down === across ? one : `${one} and ${other}: ${r}`;
  };
}

// Charts that networks and subjects share

function timeChart(host, height, person, y, titled = true, [start, stop] = [0, person.frames]) {
  const title = titled ? (person.t_r ? "Time (s)" : "Frame") : undefined, step = person.t_r ?? 1;
  const chart = new Chart(host, height, { range: [start * step, (stop - 1) * step], title }, y);
  chart.time = (frame) => frame * step;
  chart.pooledTime = (point) => Math.min(point * person.pool + (person.pool - 1) / 2, person.frames - 1) * step;
  for (const x of person.runs.filter((row) => row > start && row < stop).map((row) => chart.x(chart.time(row)))) {
    chart.add("line", { class: "run", x1: x, x2: x, y1: chart.top, y2: chart.bottom });
  }
  return chart;
}

// Marks outlier and censored frames, and returns their entries for a key.
function markFrames(chart, person) {
  const flags = unpack(person.flags), half = chart.time(person.pool / 2);
  const times = (test) => flags.flatMap((flag, point) => (test(flag) ? chart.pooledTime(point) : []));
  const outliers = times((flag) => flag > 0.75), censored = times((flag) => flag > 0.25 && flag <= 0.75);
  chart.bands(censored.map((time) => [time - half, time + half]), GREY, 0.45);
  chart.triangles(outliers, ALERT);
  return [
    ...(outliers.length ? [["outlier frame", ALERT, "triangle"]] : []),
    ...(censored.length ? [["censored", "#d1d1d1", "box"]] : []),
  ];
}

// A point for each person who has a value, from the lowest to the highest.
function drawPeople(host, values, title, current, choose, ceiling = 1.08 * largest(values, 0)) {
  const order = values.flatMap((value, person) => (isNaN(value) ? [] : person)).sort((a, b) => values[a] - values[b]);
  const missing = values.length - order.length, note = missing ? `; ${missing} without this network` : "";
  const x = { range: [-0.5, order.length - 0.5], bare: true, title: `People, from lowest to highest${note}` };
  const chart = new Chart(host, 160, x, { range: [smallest(values, 0), ceiling], title });
  const size = order.length > 80 ? 2.5 : 4;
  order.forEach((person, place) => {
    const { name, warning } = subjects[person], [cx, cy] = [chart.x(place), chart.y(values[person])];
    const tip = svg("title", {}, `${name}: ${number(values[person], 2)}\n${warning}`.trim());
    const shape = warning ? { d: `M${cx} ${cy - 6}l6 6l-6 6l-6-6z`, fill: ALERT } : { cx, cy, r: size, fill: BLUE };
    chart.add(warning ? "path" : "circle", { class: "person", ...shape }, tip).onclick = () => choose(person);
  });
  if (order.includes(current)) {
    const [cx, cy] = [chart.x(order.indexOf(current)), chart.y(values[current])];
    chart.add("circle", { cx, cy, r: 8, fill: "none", stroke: "black" });
  }
}

function tile(person, row, href, caption) {
  const { size, across } = data.tile, subject = subjects[person], network = networks[row];
  const canvas = html("canvas", { width: size, height: size });
  subject.images ??= {};
  const sheet = (subject.images[state.kind] ??= html("img", { src: subject.sheets[state.kind] }));
  const corner = [-(row % across) * size, -Math.floor(row / across) * size];
  sheet.decode().then(() => canvas.getContext("2d").drawImage(sheet, ...corner));
  const marks = (network.sides ?? []).map((side, right) => html("span", { style: `${right ? "right" : "left"}: 3px` }, side));
  if (state.page === "subject") marks.push(html("span", { class: "view" }, network.view));
  if (isNaN(unpack(network.amplitudes, person, 1)[0])) marks.push(html("span", { class: "absent" }, "absent"));
  return html("a", { href, title: caption }, html("div", { class: "picture" }, canvas, ...marks), caption);
}

// Repeats a table's row beside the title.
function drawFacts(host, table, row, skipped) {
  const headings = all("th", table), cells = [...table.querySelector(`tr[data-row="${row}"]`).cells];
  const fact = (cell, column) =>
    html("div", {}, html("dt", {}, headings[column].textContent), html("dd", {}, ...cell.cloneNode(true).childNodes));
  host.replaceChildren(...cells.map(fact).slice(skipped));
}

// One network

function drawNetwork() {
  const row = state.network, network = networks[row], amplitudes = unpack(network.amplitudes);
  const place = order("network").indexOf(row) + 1;
  $("#network-name").replaceChildren(network.name, " ", html("em", {}, `${place} of ${networks.length}`));
  drawFacts($("#network-facts"), $("#networks"), row, 2);
  all(".for-found, #maps + .legend").forEach((part) => (part.hidden = !network.found));
  if (!network.found) return $("#maps").replaceChildren(empty("Nobody has this network: the data did not fill its row."));
  const more = $(`#axial-${row}`).content.cloneNode(true);
  $("#map-scale").replaceChildren(more.querySelector(".scale"));
  $("#maps").replaceChildren($(`#gallery [data-row="${row}"] .picture`).cloneNode(true), more);

  const merit = subjects.map(({ raw, warning }, person) => (raw ? 2 * !isNaN(amplitudes[person]) + !warning : -1));
  const whose = state.whose ?? merit.indexOf(largest(merit));
  $("#whose").value = whose;
  drawCourse(row, whose, whose === GROUP || !isNaN(amplitudes[whose]));

  const bands = data.frequencies, [lower, median, upper] = [0, 1, 2].map((q) => unpack(network.spectrum, q, bands.length));
  const x = { range: [0, bands.at(-1)], title: `Frequency (${data.frequencyUnit})` };
  const chart = new Chart($("#spectrum"), 160, x, { range: [0, largest(upper)], title: "% of variance" });
  chart.area((band) => bands[band], lower, upper, BLUE);
  chart.line((band) => bands[band], median, BLUE);

  if (subjects.length > 1) {
    const choose = (person) => (subjects[person].raw ? update({ whose: person }) : open("subject", person));
    drawPeople($("#amplitudes"), amplitudes, data.amplitudeUnit, whose, choose);
    drawPeople($("#similarity"), unpack(network.similarity), "Raw map's r", whose, choose, 1);
  }
  $("#tile-view").textContent = network.view;
  $("#people-maps").replaceChildren(...subjects.flatMap((subject, person) => {
    if (!subject.sheets) return [];
    const link = tile(person, row, `#subject-${person + 1}`, subject.name);
    link.classList.toggle("warning", Boolean(subject.warning));
    return link;
  }));
}

// Offers this person's runs, and returns the first frame and the end of the chosen one.
function chooseRun(person) {
  const edges = [0, ...person.runs, person.frames], menu = $("#run");
  const run = Math.min(state.run ?? (person.frames > MOST_FRAMES_AT_ONCE ? 0 : ALL_RUNS), person.runs.length);
  const options = edges.slice(1).map((_, index) => new Option(`Run ${index + 1} of ${edges.length - 1}`, index));
  menu.replaceChildren(new Option("All runs", ALL_RUNS), ...options);
  Object.assign(menu, { value: run, hidden: !person.runs.length });
  return run === ALL_RUNS ? [0, person.frames] : edges.slice(run, run + 2);
}

function drawCourse(row, whose, present) {
  const host = $("#course"), person = subjects[Math.max(whose, 0)], key = [];
  const span = chooseRun(person), cut = (values) => values.slice(...span);
  const course = (packed) => cut(unpack(packed, row, person.frames));
  const lines = whose === GROUP
    ? [["group", course(data.shared), BLUE, 1.5]]
    : [["raw", course(person.raw), GREY, 1], ["denoised", course(person.denoised), BLUE, 1.5]];
  const reach = largest(lines.flatMap(([, values]) => values).map(Math.abs), 3);
  const chart = timeChart(host, host.clientHeight, person, { range: [-reach, reach], title: "Standard deviations" }, true, span);
  const showsTask = whose !== GROUP || sharesTask;
  for (const [condition, spans] of showsTask ? person.blocks ?? [] : []) {
    const colour = data.colours.conditions[conditions.indexOf(condition) % data.colours.conditions.length];
    chart.bands(spans.map((span) => span.map(chart.time)), colour, 0.25);
    if (conditions.length > 1) spans.forEach((span) => chart.caption(span.map(chart.time), condition));
    key.push([condition, `${colour}55`, "box"]);
  }
  const regressor = whose !== GROUP && person.regressors.find(([name]) => name === networks[row].condition);
  if (regressor) {
    const values = cut(unpack(regressor[1])), height = largest(values.map(Math.abs));
    lines.unshift([regressor[0], values.map((value) => (2 * value) / height), GREEN, 1.2]);
  }
  if (whose !== GROUP) key.unshift(...markFrames(chart, person));
  const at = (index) => chart.time(span[0] + index);
  if (present) lines.forEach(([, values, colour, width]) => chart.line(at, values, colour, width));
  else chart.add("text", { x: host.clientWidth / 2, y: host.clientHeight / 3, "text-anchor": "middle" }, `${called(person)} lacks this network.`);
  drawKey($("#course-key"), [...lines.map(([text, , colour]) => [text, colour, "stroke"]), ...key]);
}

// One subject

function drawSubject() {
  const index = state.subject, person = subjects[index];
  $("#subject-name").textContent = called(person);
  drawFacts($("#subject-facts"), $("#subjects"), index, 1);
  Object.assign($("#subject-warning"), { textContent: person.warning, hidden: !person.warning });
  all("#subjects tbody tr").forEach((line) => line.setAttribute("aria-current", Number(line.dataset.row) === index));
  const line = $('#subjects [aria-current="true"]'), pane = line.closest(".scroll");
  pane.scrollTop = Math.min(Math.max(pane.scrollTop, line.offsetTop + 40 - pane.clientHeight), line.offsetTop - 40);
  const choose = (other) => open("subject", other);
  if ($("#explained")) drawPeople($("#explained"), data.explained, "% of variance", index, choose);
  if ($("#noise-match")) drawPeople($("#noise-match"), data.noiseMatch, "r with the others", index, choose, 1);

  const trace = (host, packed, title, colour, least, titled) => {
    const values = unpack(packed), chart = timeChart(host, titled ? 146 : 130, person, { range: [0, largest(values, least)], title }, titled);
    const pooled = person.pool > 1 ? [[`each point is the largest of ${person.pool} frames`, BLUE, "stroke"]] : [];
    drawKey($("#frames-key"), [...markFrames(chart, person), ...pooled]);
    chart.line(chart.pooledTime, values, colour, 1.2);
  };
  all("#motion, #carpet").forEach((host) => host.replaceChildren());
  trace($("#dvars"), person.dvars, "DVARS (voxel SDs)", BLUE, 0, !person.motion && !person.raw);
  if (person.motion) trace($("#motion"), person.motion, "Head motion (mm)", GREEN, 0.5, !person.raw);
  const found = networks.flatMap((network, row) => (network.found ? row : []));
  if (person.raw && found.length) {
    const chart = timeChart($("#carpet"), 170, person, { range: [0, 1], bare: true, title: "Raw time courses" });
    const rows = found.map((row) => unpack(person.raw, row, person.frames).map((value) => value / 4));
    chart.heat(rows, data.colours.correlations);
    chart.add("text", { x: chart.left - 6, y: chart.top + 9, "text-anchor": "end" }, found[0] + 1);
    chart.add("text", { x: chart.left - 6, y: chart.bottom, "text-anchor": "end" }, found.at(-1) + 1);
  }
  $("#own-maps").replaceChildren(...(person.sheets
    ? found.map((row) => tile(index, row, `#network-${row + 1}`, networks[row].name))
    : [empty("To keep this file small, it does not hold this person's maps. tlsdl.plotting.plot_map draws them.")]));
}

// Finding one's way

const order = (page) => all(`#${page}s tbody tr`).map((line) => Number(line.dataset.row));
const open = (page, row) => (location.hash = `${page}-${row + 1}`);

function update(changes = {}) {
  Object.assign(state, changes);
  all("main").forEach((main) => (main.hidden = main.dataset.page !== state.page));
  all("nav a").forEach((link) => link.setAttribute("aria-current", link.dataset.page === state.page));
  all("[data-kind]").forEach((button) => button.setAttribute("aria-pressed", button.dataset.kind === state.kind));
  ({ overview: drawOverview, network: drawNetwork, subject: drawSubject })[state.page]?.();
}

function follow() {
  const [, page = "overview", position] = location.hash.match(/^#(network|subject|methods)(?:-(\d+))?$/) ?? [];
  const turned = page !== state.page;
  if (position && order(page).includes(position - 1)) state[page] = position - 1;
  if (turned) scrolls[state.page] = scrollY;
  update({ page });
  if (turned) scrollTo(0, page === "overview" ? scrolls.overview : 0);
}

const neighbour = (rows, current, by) => rows.at((rows.indexOf(current) + by) % rows.length);

function step(by) {
  const { page } = state;
  if (page === "overview") return open("network", order("network")[0]);
  if (page === "methods") return;
  update({ [page]: neighbour(order(page), state[page], by) });
  location.replace(`#${page}-${state[page] + 1}`);
}

// Missing values go last either way. Numbers start from the largest, and text from the first.
function sortBy(heading) {
  const table = heading.closest("table"), lines = [...table.tBodies[0].rows], column = heading.cellIndex;
  const numeric = lines[0].cells[column].hasAttribute("data-value"), before = heading.getAttribute("aria-sort");
  const sign = (before ? before === "ascending" : numeric && column > 0) ? -1 : 1;
  all("th", table).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const value = (line) => (numeric ? line.cells[column].dataset.value : line.cells[column].textContent);
  const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  lines.sort((a, b) => (value(a) === "") - (value(b) === "") || sign * compare(value(a), value(b)));
  table.tBodies[0].append(...lines);
  if (table.id === "networks") $("#gallery").append(...order("network").flatMap((row) => all(`#gallery [data-row="${row}"]`)));
}

const scrolls = { overview: 0 };
const timings = subjects.filter((subject) => subject.blocks).map((subject) => subject.blocks);
const conditions = [...new Set(timings.flat().map(([condition]) => condition))];
const sharesTask = new Set(timings.map((blocks) => JSON.stringify(blocks))).size === 1;

$("#whose").append(...subjects.flatMap((subject, person) => (subject.raw ? new Option(called(subject), person) : [])));
if (data.shared) $("#whose").prepend(new Option("Group", GROUP));
$("#whose").onchange = ({ target }) => update({ whose: Number(target.value) });
$("#run").onchange = ({ target }) => update({ run: Number(target.value) });
all("[data-step]").forEach((button) => (button.onclick = () => step(Number(button.dataset.step))));
all("[data-kind]").forEach((button) => (button.onclick = () => update({ kind: button.dataset.kind })));
all(".sortable th").forEach((heading) => (heading.onclick = () => sortBy(heading)));
all("[data-opens] tbody tr").forEach((line) => {
  line.onclick = () => open(line.closest("table").dataset.opens, Number(line.dataset.row));
});
$("#copy").onclick = ({ target }) => {
  getSelection().selectAllChildren($("#methods-text"));
  target.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
};
addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!by || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (!event.shiftKey || state.page !== "network") return step(by);
  const people = all("#whose option").map((option) => Number(option.value));
  update({ whose: neighbour(people, Number($("#whose").value), by) });
});
addEventListener("hashchange", follow);
addEventListener("resize", () => update());
follow();
