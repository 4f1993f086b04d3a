// The group's map, a person's and their difference, all at one cursor.

let inViewer = null; // What is on screen: {parts, places, active, panes, end}.

function drawViewer(row, whose) {
  const { kind } = view,
    holders = range(subjects.length).filter((person) => subjects.length > 1 && subjects[person].maps);
  const prepare = async () => {
    const space = await openSpace(),
      open = (person) => openMap(subjects[person].maps[kind][row], space.cells);
    const [group, ...own] = await Promise.all([openMap(data.viewer.group[row][kind]), ...holders.map(open)]);
    return { ...space, group, own };
  };
  whenReady($("#viewer"), prepare, ({ parts, cells, group, own }) => {
    const { places, active } = findCursor(parts, group),
      part = parts[active],
      column = part.columnAt(places[active]);
    const panes = parts.flatMap((each, index) =>
      each.panes(places[index], view.turn).map((pane) => ({ ...pane, index })),
    );
    const person = holders.includes(whose) && hasNetwork(whose, row) ? own[holders.indexOf(whose)] : null;
    inViewer = { parts, places, active, panes, end: group.end };
    drawLayers([group, ...(person ? compared(person, group, cells) : [])], column);
    drawReadings(part, places[active], group);
    drawMontage(parts, places, group);
    const pane = keyPane(panes.filter(({ index }) => index === active));
    $("#people-maps").replaceChildren(
      ...holders.map((other, index) => {
        const link = tile(
          pane,
          own[index],
          `#network-${row + 1}&whose=${other + 1}`,
          subjects[other].name,
          !hasNetwork(other, row),
        );
        link.classList.toggle("warning", Boolean(subjects[other].warning));
        return fill(link, { "aria-current": other === whose }, []);
      }),
    );
    $("#person-name").textContent = person ? called(subjects[whose]) : "";
    $("#no-person").textContent =
      person || whose === GROUP || subjects.length < 2
        ? ""
        : holders.includes(whose)
          ? `${called(subjects[whose])} lacks this network.`
          : `This page does not hold the maps of ${called(subjects[whose])}. Use tlsdl report --subjects.`;
  });
}

function findCursor(parts, group) {
  const cursor = findPeaks(parts, group),
    [index, ...place] = view.at ?? [];
  if (!parts[index]?.holds(place)) return cursor;
  return { places: Object.assign(cursor.places, { [index]: place }), active: index };
}

// The person's map and its difference from the group's, which is first made as coarse: lost detail is no difference.
function compared(person, group, cells) {
  const gain = view.scaled === "yes" && person.end ? group.end / person.end : 1;
  let alike = group.at;
  if (cells) {
    const [sums, counts] = range(2).map(() => new Float64Array(largest(cells) + 1));
    cells.forEach((cell, column) => ((sums[cell] += group.at(column)), counts[cell]++));
    alike = (column) => sums[cells[column]] / counts[cells[column]];
  }
  const at = (column) => gain * person.at(column),
    step = gain * person.step;
  return [
    { at, step },
    { at: (column) => at(column) - alike(column), step: step + group.step },
  ];
}

function drawLayers(maps, column) {
  const { panes, active, end } = inViewer;
  all("#viewer .layer").forEach((layer, index) => {
    const map = maps[index],
      host = layer.querySelector(".panes");
    layer.hidden = !map;
    if (!map) return;
    // The frames stay, or a drag would lose its hold on one.
    if (!host.children.length) host.append(...panes.map((_, position) => paneFrame(position)));
    panes.forEach((pane, position) => {
      const frame = host.children[position],
        [canvas, cursor] = frame.children,
        shown = pane.index === active && pane.cross;
      paint(canvas, pane, map, view.threshold * end, end, 480);
      frame.style.setProperty("--aspect", pane.aspect);
      cursor.hidden = !shown;
      if (shown) cursor.style.cssText = `left: ${100 * pane.cross[0]}%; top: ${100 * pane.cross[1]}%`;
      all("span", frame).forEach((label) => label.remove());
      frame.append(...paneLabels(pane));
    });
    const textContent = column < 0 ? "no data here" : reading(map.at(column), map.step);
    Object.assign(layer.querySelector("output"), { textContent, title: `Exact to ±${number(map.step / 2, 1)}` });
  });
  $("#layers").dataset.panes = panes.length;
}

// No more digits than the stored steps support.
const reading = (value, step) =>
  value ? number(value, clamp(Math.ceil(Math.log10(Math.abs(value) / step)), 2, 4)) : "0";

function drawReadings(part, place, { end, step }) {
  const point = part.millimetres?.(place);
  $("#place").textContent = part.wording(place);
  $("#point").closest("label").hidden = !point;
  $("#point").value = point?.map((value) => Number(value.toFixed(1))).join(", ") ?? "";
  $("#threshold").value = view.threshold;
  $("#least").value = Number((view.threshold * end).toPrecision(3));
  $("#scaled").checked = view.scaled === "yes";
  $("#unturn").hidden = !view.turn;
  const cut = 50 * Math.min(view.threshold, 1),
    hidden = `linear-gradient(90deg, transparent ${50 - cut}%, #666 0 ${50 + cut}%, transparent 0)`;
  const bar = html("i", { style: `background: ${hidden}, linear-gradient(90deg, ${data.colours.maps})` });
  $("#map-scale").replaceChildren(number(-end), bar, number(end));
  $("#map-step").textContent = number(step, 1);
}

function drawMontage(parts, places, group) {
  const panes = parts.flatMap((part, index) => part.montage(places[index]).map((pane) => ({ ...pane, index })));
  $("#montage").replaceChildren(
    ...panes.map((pane) => {
      const canvas = html("canvas"),
        frame = html("div", { class: "picture" }, canvas, ...paneLabels(pane));
      paint(canvas, pane, group, view.threshold * group.end, group.end, 200);
      frame.onclick = (event) => adjust({ at: [pane.index, ...pane.pick(...pointerIn(frame, event))] });
      return frame;
    }),
  );
}

function pointerIn(frame, event) {
  const box = frame.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height].map((share) =>
    clamp(share, 0, 0.9999),
  );
}

// A drag moves the cursor on a slice, and turns a mesh.
function paneFrame(position) {
  const label = "Map. The arrow keys move the cursor.";
  const frame = html(
    "div",
    { class: "picture pane", tabindex: 0, role: "application", "aria-label": label },
    html("canvas"),
    html("b"),
  );
  const pane = () => inViewer.panes[position],
    to = (place) => (place ? { at: [pane().index, ...place] } : {});
  const picked = (event) => to(pane().pick(...pointerIn(frame, event)));
  let start = null;
  frame.onmousedown = (event) => event.preventDefault(); // No focus, so that the arrows still step through networks.
  frame.onpointerdown = (event) => {
    if (event.button) return;
    document.activeElement.blur();
    start = { x: event.clientX, y: event.clientY, turn: view.turn ?? [0, 0], moved: false };
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => {
    if (!start) return;
    const [right, down] = [event.clientX - start.x, event.clientY - start.y].map(Math.round);
    if (!(start.moved ||= Math.hypot(right, down) > 3)) return;
    preview(
      pane().turns ? { turn: [(start.turn[0] + right) % 360, clamp(start.turn[1] + down, -90, 90)] } : picked(event),
    );
  };
  frame.onpointerup = frame.onpointercancel = (event) => {
    if (start) adjust(event.type === "pointercancel" || (start.moved && pane().turns) ? {} : picked(event));
    start = null;
  };
  frame.onkeydown = (event) => {
    const by = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[event.key];
    if (!by || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    preview(to(pane().nudge(...by)));
  };
  return frame;
}

function listenToViewer() {
  $("#threshold").oninput = ({ target }) => preview({ threshold: Number(target.value) });
  $("#threshold").onchange = () => adjust();
  $("#least").onchange = ({ target }) =>
    adjust({ threshold: Number((Math.abs(target.value) / inViewer.end || 0).toPrecision(6)) });
  $("#scaled").onchange = ({ target }) => adjust({ scaled: target.checked ? "yes" : "no" });
  $("#to-peak").onclick = () => adjust({ at: null });
  $("#unturn").onclick = () => adjust({ turn: null });
  $("#point").onchange = ({ target }) => {
    const point = target.value
        .replaceAll("−", "-")
        .match(/-?\d*\.?\d+/g)
        ?.map(Number),
      { parts, active } = inViewer;
    adjust(point?.length === 3 ? { at: [active, ...parts[active].nearest(point)] } : {});
  };
}
