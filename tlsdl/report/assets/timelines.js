// Charts against time, which know their runs and frames. A frame's number counts from 0 in its run, as in frames.tsv.

const MOST_FRAMES_AT_ONCE = 700;

const runEdges = (person) => [0, ...person.runs, person.frames];
const runLabel = (person, run) => person.runLabels[run] ?? `Run ${run + 1}`;
const runOf = (person, row) => person.runs.filter((start) => start <= row).length;

function frameWording(person, row) {
  const run = runOf(person, row);
  return `${person.runs.length ? `${runLabel(person, run)}, ` : ""}frame ${row - runEdges(person)[run]}`;
}

// Offers this person's runs in the `menu`, and returns the first row and the end of the chosen one.
function chooseRun(menu, person, usual = person.frames > MOST_FRAMES_AT_ONCE ? 0 : ALL_RUNS) {
  const edges = runEdges(person),
    chosen = view.run ?? usual,
    run = chosen === ALL_RUNS ? chosen : Math.min(chosen, person.runs.length);
  const texts = range(edges.length - 1).map((index) => runLabel(person, index));
  if (menu.dataset.runs !== String(texts)) {
    menu.replaceChildren(new Option("All runs", ALL_RUNS), ...texts.map((text, index) => new Option(text, index)));
    menu.dataset.runs = texts;
  }
  Object.assign(menu, { value: run, hidden: !person.runs.length });
  return run === ALL_RUNS ? [0, person.frames] : edges.slice(run, run + 2);
}

// Seconds run along the foot. Along the top are the frames' numbers, or the runs' labels where there are several.
function timeChart(host, height, person, y, [start, stop], readout, titled = true) {
  const step = person.t_r ?? 1,
    title = titled && person.t_r ? "Time (s)" : undefined;
  const chart = new Chart(host, height, { range: [0, (stop - 1 - start) * step], title, bare: !person.t_r }, y, 26);
  chart.time = (row) => (row - start) * step;
  chart.pooledTime = (point) => chart.time(Math.min(point * person.pool + (person.pool - 1) / 2, person.frames - 1));
  const at = (row) => chart.x(chart.time(row)),
    edges = runEdges(person).filter((row) => row >= start && row <= stop);
  const above = (x, text, anchor = "middle") =>
    chart.add("text", { class: "frames", x, y: 13, "text-anchor": anchor }, text);
  above(chart.left - 12, edges.length > 2 ? "Run" : "Frame", "end");
  if (edges.length > 2) {
    edges.slice(1).forEach((end, run) => {
      if (run)
        chart.add("line", { class: "run", x1: at(edges[run]), x2: at(edges[run]), y1: chart.top, y2: chart.bottom });
      const label = runLabel(person, run),
        room = at(end) - at(edges[run]),
        text = [label, `${run + 1}`].find((each) => 6.5 * each.length < room);
      if (text) above(at(edges[run]) + room / 2, text);
    });
  } else {
    ticks([0, Math.max(stop - 1 - start, 1)], (chart.right - chart.left) / 60, true).forEach((frame) =>
      above(at(start + frame), frame),
    );
  }
  chart.root.onpointerdown = chart.root.onpointermove = (event) => {
    const share = (event.clientX - chart.root.getBoundingClientRect().left - chart.left) / (chart.right - chart.left);
    const row = start + Math.round(clamp(share, 0, 1) * (stop - 1 - start));
    const flag = ["outliers", "censored"].find((kind) =>
      person[kind].spans.some(([from, to]) => row >= from && row < to),
    );
    const verdict = { outliers: ": an outlier", censored: ": censored" }[flag] ?? "";
    readout.textContent = `At ${frameWording(person, row)}${verdict}`;
  };
  readout.textContent = "Point at a chart to read the frame's number.";
  return chart;
}

// Marks outlier and censored frames, and returns their entries for a key.
function markFrames(chart, person) {
  const flags = unpack(person.flags),
    half = (person.pool * (person.t_r ?? 1)) / 2;
  const times = (test) => flags.flatMap((flag, point) => (test(flag) ? chart.pooledTime(point) : []));
  const outliers = times((flag) => flag > 0.75),
    censored = times((flag) => flag > 0.25 && flag <= 0.75);
  chart.bands(
    censored.map((time) => [time - half, time + half]),
    GREY,
    0.45,
  );
  chart.triangles(outliers, ALERT);
  return [
    ...(outliers.length ? [["outlier frame", ALERT, "triangle"]] : []),
    ...(censored.length ? [["censored", "#d1d1d1", "box"]] : []),
  ];
}

// Such as "run-1: 4, 20–22; run-2: 7".
function listFrames(person, { spans, count }) {
  const edges = runEdges(person),
    unlisted = spans.reduce((left, [start, stop]) => left - (stop - start), count);
  const runs = edges.slice(1).flatMap((end, run) => {
    const own = spans
      .map((span) => span.map((row) => clamp(row, edges[run], end) - edges[run]))
      .filter(([start, stop]) => stop > start);
    const words = own.map(([start, stop]) => (stop - start > 1 ? `${start}–${stop - 1}` : start));
    return words.length ? `${person.runs.length ? `${runLabel(person, run)}: ` : ""}${words.join(", ")}` : [];
  });
  return runs.join("; ") + (unlisted ? `, and ${unlisted} more in frames.tsv` : "");
}
