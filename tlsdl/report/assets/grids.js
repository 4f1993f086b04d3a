// Slices of a grid whose axes point right, forward and up, so that the subject's left is on the left.
//
// A part of a space gives panes. A pane has `width` × `height` cells, with the map's `columns` (or -1) and a `ground`
// of greys; an `aspect`, `sides`, a `caption`, a `cross` as shares of its size, and ways to `pick` and `nudge` a place.

const PLAIN_GREY = 70,
  SIDES = [
    ["P", "A"],
    ["L", "R"],
    ["L", "R"],
  ];

class GridPart {
  static async open(stored) {
    const ground = stored.ground && { shape: stored.ground.shape, greys: await inflate(stored.ground) };
    return Object.assign(new GridPart(), stored, { columns: await inflate(stored.columns), ground });
  }

  holds(place) {
    return (
      place.length === 3 &&
      place.every((index, axis) => Number.isInteger(index) && index >= 0 && index < this.shape[axis])
    );
  }

  columnAt([i, j, k]) {
    return this.columns[(i * this.shape[1] + j) * this.shape[2] + k];
  }

  placeOf(position) {
    const [, wide, deep] = this.shape;
    return [Math.floor(position / (wide * deep)), Math.floor(position / deep) % wide, position % deep];
  }

  millimetres(place) {
    return this.toMm?.map((row) => dot(row, [...place, 1]));
  }

  // The voxel nearest to a point in mm.
  nearest(point) {
    const offset = point.map((value, axis) => value - this.toMm[axis][3]),
      steps = range(3).map((axis) => this.toMm.map((row) => row[axis]));
    return range(3).map((axis) => {
      const normal = cross(steps[(axis + 1) % 3], steps[(axis + 2) % 3]);
      return clamp(Math.round(dot(offset, normal) / dot(steps[axis], normal)), 0, this.shape[axis] - 1);
    });
  }

  wording(place) {
    const region = this.regions?.[this.columnAt(place)];
    return (
      region ??
      [this.name, this.noun, this.toFile.map((row) => dot(row, [...place, 1])).join(", ")].filter(Boolean).join(" ")
    );
  }

  panes(place) {
    return this.axes.map((axis) => this.slice(axis, place));
  }

  // Up to twelve axial slices, evenly spread over the data.
  montage(place) {
    if (this.axes.length < 3) return [];
    const depth = this.shape[2];
    this.levels ??= range(depth).filter((k) =>
      range(this.columns.length / depth).some((at) => this.columns[at * depth + k] >= 0),
    );
    const chosen = new Set(
      range(12).map((index) => this.levels[Math.floor(((index + 0.5) * this.levels.length) / 12)]),
    );
    return [...chosen].map((k) => this.slice(2, [place[0], place[1], k]));
  }

  slice(axis, place) {
    const [across, up] = range(3).filter((other) => other !== axis),
      [width, height] = [this.shape[across], this.shape[up]];
    const columns = cut(this.columns, this.shape, axis, place[axis]);
    let ground = { width, height, greys: columns.map((column) => (column < 0 ? 0 : PLAIN_GREY)), sharp: true };
    if (this.ground) {
      const { shape, greys } = this.ground,
        index = Math.floor(((place[axis] + 0.5) * shape[axis]) / this.shape[axis]);
      ground = {
        width: shape[across],
        height: shape[up],
        greys: cut(greys, shape, axis, index).map((grey) => 2 * grey),
      };
    }
    const moved = (x, y) =>
      Object.assign([...place], { [across]: clamp(x, 0, width - 1), [up]: clamp(y, 0, height - 1) });
    const centre = this.shape.map((length, other) => (other === axis ? place[axis] : (length - 1) / 2));
    return {
      width,
      height,
      columns,
      ground,
      aspect: this.extent[across] / this.extent[up],
      sides: this.toMm ? SIDES[axis] : [],
      caption: this.toMm
        ? `${"xyz"[axis]} = ${number(Math.round(this.millimetres(centre)[axis]), 4)}`
        : (this.name ?? ""),
      cross: [(place[across] + 0.5) / width, 1 - (place[up] + 0.5) / height],
      pick: (x, y) => moved(Math.floor(x * width), Math.floor((1 - y) * height)),
      nudge: (right, upward) => moved(place[across] + right, place[up] + upward),
    };
  }
}

const cross = ([a, b, c], [x, y, z]) => [b * z - c * y, c * x - a * z, a * y - b * x];

// One plane of a volume whose last axis varies fastest, row by row from the top.
function cut(volume, shape, axis, index) {
  const strides = [shape[1] * shape[2], shape[2], 1],
    [across, up] = range(3).filter((other) => other !== axis);
  const width = shape[across],
    height = shape[up],
    plane = new Int32Array(width * height);
  for (let y = 0; y < height; y++) {
    const start = index * strides[axis] + (height - 1 - y) * strides[up];
    for (let x = 0; x < width; x++) plane[y * width + x] = volume[start + x * strides[across]];
  }
  return plane;
}
