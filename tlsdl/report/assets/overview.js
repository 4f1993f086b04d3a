// The charts on the first tab.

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
  const rows = found,
    count = rows.length;
  const matrix = rows.map((row) => {
    const values = unpack(data.connectivity, row, networks.length);
    return rows.map((column) => (row === column ? NaN : values[column]));
  });
  const limit = largest(matrix.flat().map(Math.abs), 0.3),
    stops = data.colours.correlations;
  const axis = () => ({ range: [0, count], bare: true, title: "Network" });
  const chart = new Chart(host, host.clientWidth - 22, axis(), axis());
  const image = chart.heat(
    matrix.map((row) => row.map((value) => value / limit)),
    stops,
  );
  rows.forEach((row, place) => {
    if (place % Math.ceil((9 * count) / (chart.right - chart.left))) return;
    chart.add(
      "text",
      { class: "tick", transform: `translate(${chart.x(place + 0.5) + 3} ${chart.bottom + 3}) rotate(-90)` },
      row + 1,
    );
    chart.add("text", { class: "tick", x: chart.left - 4, y: chart.y(count - place - 0.5) + 3 }, row + 1);
  });
  drawSystemBoxes(chart, rows);
  const bar = html("i", { style: `background: linear-gradient(90deg, ${stops})` });
  const reading = html("span", {}, "Point at a cell to read it.");
  const scale = html("span", { class: "scale" }, number(-limit, 2), bar, number(limit, 2));
  host.append(html("p", { class: "muted legend" }, scale, reading));
  image.onpointerdown = image.onpointermove = (event) => {
    const box = image.getBoundingClientRect();
    const cell = (share) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
    const down = cell((event.clientY - box.top) / box.height),
      across = cell((event.clientX - box.left) / box.width);
    const value = matrix[down][across],
      [one, other] = [down, across].map((place) => fullName(rows[place]));
    const r = isNaN(value) ? "nobody has both" : `${down > across ? "full" : "partial"} r = ${value.toFixed(2)}`;
    reading.textContent = down === across ? one : `${one} and ${other}: ${r}`;
  };
}

// Frames each system's block on the diagonal, and names it where there is room.
function drawSystemBoxes(chart, rows) {
  const systems = rows.map((row) => networks[row].group);
  for (const system of new Set(systems.filter(Boolean))) {
    const start = systems.indexOf(system),
      stop = systems.findIndex((other, place) => place > start && other !== system);
    const x = chart.x(start),
      y = chart.y(rows.length - start),
      width = chart.x(stop < 0 ? rows.length : stop) - x;
    const height = (width * (chart.bottom - chart.top)) / (chart.right - chart.left);
    chart.add("rect", { class: "system", x, y, width, height });
    const [at, anchor] = x < (chart.left + chart.right) / 2 ? [x + width + 3, "start"] : [x - 3, "end"];
    if (height >= 11) chart.add("text", { class: "halo", x: at, y: y + height / 2 + 4, "text-anchor": anchor }, system);
  }
}
