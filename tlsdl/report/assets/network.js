// One network's page.

const timings = subjects.filter((subject) => subject.blocks).map((subject) => subject.blocks);
const conditions = [...new Set(timings.flat().map(([condition]) => condition))];
const sharesTask = new Set(timings.map((blocks) => JSON.stringify(blocks))).size === 1;
let chartsShown = null;

// Unless the reader has chosen, the first sound scan that has the network, and whose maps the page holds.
function whoseShown() {
  const merit = subjects.map(({ raw, maps, warning }, person) =>
    raw ? 4 * hasNetwork(person, view.network) + 2 * !!maps + !warning : -1,
  );
  return view.whose ?? merit.indexOf(largest(merit));
}

function drawNetwork() {
  const row = view.network,
    network = networks[row],
    whose = whoseShown();
  $("#network-number").textContent = `#${row + 1}`;
  $("#network-name").textContent = network.name;
  $("#network-system").textContent = network.system;
  $("#network-reason").textContent =
    network.reason && `${network.suggested ? "Suggested" : "Not suggested"} as noise. ${sentence(network.reason)}`;
  $("#network-reason").classList.toggle("warning", network.suggested);
  $("#mark").dataset.mark = row;
  $("#mark").checked = marks().includes(row);
  drawFacts($("#network-facts"), $("#networks"), row);
  all(".for-found").forEach((part) => (part.hidden = !network.people));
  $("#nobody").hidden = Boolean(network.people);
  if (!network.people) return;
  $("#whose").value = whose;
  Object.assign($("#to-subject"), { href: `#subject-${whose + 1}`, hidden: whose === GROUP });
  if (window.DecompressionStream) drawViewer(row, whose);
  else
    $("#viewer").replaceChildren(
      $(`#gallery [data-row="${row}"] .picture`).cloneNode(true),
      empty("This browser is too old for the viewer."),
    );

  const charts = String([row, whose, view.run, $("#course").clientWidth]); // A drag in the viewer changes none of them.
  if (charts === chartsShown) return;
  chartsShown = charts;
  $("#task-meaning").textContent = taskMeaning(network);
  drawCourse(row, whose);
  drawSpectrum(network);
  if (subjects.length > 1) {
    const choose = (person) =>
      subjects[person].raw ? adjust({ whose: person }) : visit({ page: "subject", subject: person });
    drawPeople($("#amplitudes"), unpack(network.amplitudes), data.amplitudeUnit, whose, choose);
    drawPeople($("#similarity"), unpack(network.similarity), "Raw map's r", whose, choose, 1);
  }
}

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

function taskMeaning({ task, condition }) {
  if (task === null) return "";
  const what = condition === data.allConditions ? "all the conditions together" : `the condition “${condition}”`;
  const pooled = subjects.length > 1 ? ", averaged over people" : "";
  const sign = task < 0 ? "negative r means that it falls" : "positive r means that it rises";
  return (
    `Task r is ${number(task, 2)} for ${what}: the correlation of this network's raw time course with the expected ` +
    `response${pooled}. A ${sign} during the task. It describes, and is no test.`
  );
}

function drawSpectrum(network) {
  const bands = data.frequencies,
    [lower, median, upper] = range(3).map((quartile) => unpack(network.spectrum, quartile, bands.length));
  const x = { range: [0, bands.at(-1)], title: `Frequency (${data.frequencyUnit})` };
  const chart = new Chart($("#spectrum"), 160, x, { range: [0, largest(upper)], title: "% of variance" });
  chart.area((band) => bands[band], lower, upper, BLUE);
  chart.line((band) => bands[band], median, BLUE);
}

function drawCourse(row, whose) {
  const host = $("#course"),
    isGroup = whose === GROUP,
    person = subjects[isGroup ? 0 : whose];
  const span = chooseRun($("#run"), isGroup ? { ...person, runLabels: [] } : person),
    cut = (values) => values.slice(...span);
  const course = (packed) => cut(unpack(packed, row, person.frames));
  const lines = isGroup
    ? [["group", course(data.shared), BLUE, 1.5]]
    : [
        ["raw", course(person.raw), GREY, 1],
        ["denoised", course(person.denoised), BLUE, 1.5],
      ];
  const reach = largest(lines.flatMap(([, values]) => values).map(Math.abs), 3),
    none = { spans: [] };
  const timing = isGroup ? { ...person, runLabels: [], outliers: none, censored: none } : person;
  const chart = timeChart(
    host,
    230,
    timing,
    { range: [-reach, reach], title: "Standard deviations" },
    span,
    $("#course-frame"),
  );
  const key = [
    ...(isGroup ? [] : markFrames(chart, person)),
    ...(!isGroup || sharesTask ? markBlocks(chart, person) : []),
  ];
  const regressor = !isGroup && person.regressors.find(([name]) => name === networks[row].condition);
  if (regressor) {
    const values = cut(unpack(regressor[1])),
      height = largest(values.map(Math.abs));
    lines.unshift([regressor[0], values.map((value) => (2 * value) / height), GREEN, 1.2]);
  }
  const at = (index) => chart.time(span[0] + index);
  if (isGroup || hasNetwork(whose, row))
    lines.forEach(([, values, colour, width]) => chart.line(at, values, colour, width));
  else
    chart.add(
      "text",
      { x: host.clientWidth / 2, y: 90, "text-anchor": "middle" },
      `${called(person)} lacks this network.`,
    );
  drawKey($("#course-key"), [...lines.map(([text, , colour]) => [text, colour, "stroke"]), ...key]);
}

// Shades the task's blocks, and returns their entries for a key.
function markBlocks(chart, person) {
  return (person.blocks ?? []).map(([condition, rows]) => {
    const colour = data.colours.conditions[conditions.indexOf(condition) % data.colours.conditions.length];
    const spans = rows.map((span) => span.map(chart.time));
    chart.bands(spans, colour, 0.25);
    if (conditions.length > 1) spans.forEach((span) => chart.caption(span, condition));
    return [condition, `${colour}55`, "box"];
  });
}
