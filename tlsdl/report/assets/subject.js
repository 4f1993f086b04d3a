// One person's page.

function drawSubject() {
  const index = view.subject,
    person = subjects[index];
  $("#subject-name").textContent = called(person);
  drawFacts($("#subject-facts"), $("#subjects"), index);
  Object.assign($("#subject-warning"), { textContent: person.warning, hidden: !person.warning });
  all("#subjects tbody tr").forEach((line) => line.setAttribute("aria-current", Number(line.dataset.row) === index));
  const line = $('#subjects [aria-current="true"]'),
    pane = line.closest(".scroll");
  pane.scrollTop = Math.min(Math.max(pane.scrollTop, line.offsetTop + 40 - pane.clientHeight), line.offsetTop - 40);
  const choose = (subject) => visit({ subject });
  if ($("#explained")) drawPeople($("#explained"), data.explained, "% of variance", index, choose);
  if ($("#noise-match")) drawPeople($("#noise-match"), data.noiseMatch, "r with the others", index, choose, 1);
  drawFrames(person);
  drawOwnMaps(index);
}

function drawFrames(person) {
  const span = chooseRun($("#subject-run"), person, ALL_RUNS),
    readout = $("#subject-frame");
  const trace = (host, packed, title, colour, least, titled) => {
    const values = unpack(packed),
      y = { range: [0, largest(values, least)], title };
    const chart = timeChart(host, titled ? 162 : 146, person, y, span, readout, titled);
    const pooled = person.pool > 1 ? [[`each point is the largest of ${person.pool} frames`, BLUE, "stroke"]] : [];
    drawKey($("#frames-key"), [...markFrames(chart, person), ...pooled]);
    const isShown = (point) => chart.pooledTime(point) >= 0 && chart.pooledTime(point) <= chart.time(span[1] - 1);
    chart.line(
      chart.pooledTime,
      values.map((value, point) => (isShown(point) ? value : NaN)),
      colour,
      1.2,
    );
  };
  all("#motion, #carpet").forEach((host) => host.replaceChildren());
  trace($("#dvars"), person.dvars, "DVARS (voxel SDs)", BLUE, 0, !person.motion && !person.raw);
  if (person.motion) trace($("#motion"), person.motion, "Head motion (mm)", GREEN, 0.5, !person.raw);
  if (person.raw && found.length) {
    const chart = timeChart(
      $("#carpet"),
      186,
      person,
      { range: [0, 1], bare: true, title: "Raw time courses" },
      span,
      readout,
    );
    chart.heat(
      found.map((row) =>
        unpack(person.raw, row, person.frames)
          .slice(...span)
          .map((value) => value / 4),
      ),
      data.colours.correlations,
    );
    chart.add("text", { x: chart.left - 6, y: chart.top + 9, "text-anchor": "end" }, found[0] + 1);
    chart.add("text", { x: chart.left - 6, y: chart.bottom, "text-anchor": "end" }, found.at(-1) + 1);
  }
  const facts = [
    [person.runs.length ? "Runs" : "Run", person.runLabels.join(", ")],
    ["Outlier frames", listFrames(person, person.outliers)],
    ["Censored frames", listFrames(person, person.censored)],
    ["Largest DVARS", person.worst === null ? "" : frameWording(person, person.worst)],
  ];
  $("#flagged").replaceChildren(
    ...facts.flatMap(([name, text]) => (text ? [html("dt", {}, name), html("dd", {}, text)] : [])),
  );
}

// Each is cut at the group's peak, so that every person is seen in the same places.
function drawOwnMaps(index) {
  const host = $("#own-maps"),
    { maps } = subjects[index],
    { kind } = view;
  if (!maps || !window.DecompressionStream) {
    jobs.delete(host);
    host.setAttribute("aria-busy", false);
    return host.replaceChildren(
      empty("This page does not show this person's maps. tlsdl report --subjects chooses whose it holds."),
    );
  }
  const prepare = async () => {
    const { parts, cells } = await openSpace();
    const tilePane = async (row) => {
      const { places, active } = findPeaks(parts, await openMap(data.viewer.group[row].raw));
      return keyPane(parts[active].panes(places[active], null));
    };
    return Promise.all(
      found.map((row) => Promise.all([(networks[row].pane ??= tilePane(row)), openMap(maps[kind][row], cells)])),
    );
  };
  whenReady(host, prepare, (ready) =>
    host.replaceChildren(
      ...found.map((row, place) =>
        tile(...ready[place], `#network-${row + 1}&whose=${index + 1}`, networks[row].name, !hasNetwork(index, row)),
      ),
    ),
  );
}

function revealSubject() {
  const { top } = $("#subject-details").getBoundingClientRect();
  if (top < $("header").offsetHeight || top > innerHeight / 2) scrollBy(0, top - $("header").offsetHeight - 8);
}
