// The space, once decoded; and a map painted on one of its panes.

let openedSpace;

// {parts, cells}. Nothing is decoded until a map is first shown.
function openSpace() {
  const { parts, cells } = data.viewer;
  const opening = () =>
    Promise.all([
      cells && inflate(cells),
      ...parts.map((part) => ({ grid: GridPart, mesh: MeshPart })[part.kind].open(part)),
    ]);
  return (openedSpace ??= opening().then(([cells, ...parts]) => ({ parts, cells })));
}

// For each part, the place at which the map is strongest; and which part is strongest.
function findPeaks(parts, map) {
  const peaks = parts.map(({ columns }) => {
    let best = 0,
      size = -1;
    for (let position = 0; position < columns.length; position++) {
      const own = columns[position] < 0 ? -1 : Math.abs(map.at(columns[position]));
      if (own > size) [best, size] = [position, own];
    }
    return { best, size };
  });
  const sizes = peaks.map(({ size }) => size);
  return { places: peaks.map(({ best }, index) => parts[index].placeOf(best)), active: sizes.indexOf(largest(sizes)) };
}

// The one pane in which to compare people: the axial slice, or the side of a mesh on which the place is in sight.
const keyPane = (panes) => panes.findLast((pane) => pane.cross) ?? panes[0];

const LEVELS = 128,
  half = data.colours.maps.length / 2;
const [COLD, WARM] = [data.colours.maps.slice(0, half).reverse(), data.colours.maps.slice(half)].map((stops) =>
  range(LEVELS + 1).map((level) => ramp(stops)((2 * level) / LEVELS - 1)),
);
const scratch = html("canvas");

// Values whose size is below `least` are left out, and those from `end` on have the last colour.
function paint(canvas, pane, map, least, end, longest) {
  const shrink = Math.min(pane.aspect, 1);
  Object.assign(canvas, {
    width: Math.max(longest * shrink, 1),
    height: Math.max((longest * shrink) / pane.aspect, 1),
  });
  const context = canvas.getContext("2d"),
    { ground, columns, light } = pane;
  stretch(context, ground, !ground.sharp, (bytes, cell) => {
    bytes[4 * cell] = bytes[4 * cell + 1] = bytes[4 * cell + 2] = ground.greys[cell];
    bytes[4 * cell + 3] = 255;
  });
  // Voxels keep their edges, so that what is seen is what is read.
  stretch(context, pane, Boolean(light), (bytes, cell) => {
    const value = columns[cell] < 0 ? 0 : map.at(columns[cell]),
      size = Math.abs(value);
    if (!size || size < least) return;
    const colour = (value > 0 ? WARM : COLD)[Math.round(LEVELS * Math.min(size / end, 1))],
      shade = light ? 0.7 + 0.3 * light[cell] : 1;
    for (let channel = 0; channel < 3; channel++) bytes[4 * cell + channel] = shade * colour[channel];
    bytes[4 * cell + 3] = 255;
  });
}

// Draws cells, each set by `colour`, over the whole canvas.
function stretch(context, { width, height }, smoothly, colour) {
  const image = new ImageData(width, height);
  for (let cell = 0; cell < width * height; cell++) colour(image.data, cell);
  Object.assign(scratch, { width, height }).getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = smoothly;
  context.drawImage(scratch, 0, 0, context.canvas.width, context.canvas.height);
}

const paneLabels = ({ sides, caption }) => [
  ...sides.map((side, index) => html("span", { class: ["west", "east"][index] }, side)),
  html("span", { class: "south" }, caption),
];

// A small map on its own scale, as a link.
function tile(pane, map, href, caption, isAbsent) {
  const canvas = html("canvas");
  paint(canvas, pane, map, view.threshold * map.end, map.end, 208);
  const note = isAbsent ? [html("span", { class: "absent" }, "absent")] : [];
  return html(
    "a",
    { href, title: caption },
    html("div", { class: "picture" }, canvas, ...paneLabels(pane), ...note),
    caption,
  );
}

const jobs = new Map();

// Runs `draw` with what `prepare` gives, unless the `host` has been given a newer job in the meantime.
async function whenReady(host, prepare, draw) {
  jobs.set(host, prepare);
  host.setAttribute("aria-busy", true);
  const ready = await prepare();
  if (jobs.get(host) !== prepare) return;
  draw(ready);
  host.setAttribute("aria-busy", false);
}
