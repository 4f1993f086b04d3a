// A mesh from two opposite sides, drawn with a depth buffer so that it needs no WebGL. grids.js says what a pane is.

const MESH_WIDTH = 400,
  MESH_HEIGHT = 290,
  DEGREE = Math.PI / 180;
const MESH_SIDES = { Left: ["lateral", "medial"], Right: ["medial", "lateral"] };

class MeshPart {
  static async open(stored) {
    const [points, faces, columns] = await Promise.all([stored.points, stored.faces, stored.columns].map(inflate));
    const thirds = (values) =>
      range(3).map((third) => values.subarray((third * values.length) / 3, ((third + 1) * values.length) / 3));
    const part = { name: stored.name, step: stored.points.step, points: thirds(points), faces: thirds(faces), columns };
    part.flatAxis = part.points.findIndex((values) =>
      part.faces[0].every((vertex) => values[vertex] === values[part.faces[0][0]]),
    );
    return Object.assign(new MeshPart(), part);
  }

  holds(place) {
    return place.length === 1 && place[0] in this.columns;
  }

  columnAt([vertex]) {
    return this.columns[vertex];
  }

  placeOf(vertex) {
    return [vertex];
  }

  wording([vertex]) {
    const point = this.points.map((values) => number(Math.round(values[vertex] * this.step), 4));
    return `${this.name} vertex ${vertex}, at ${point.join(", ")} on this mesh`;
  }

  montage() {
    return [];
  }

  panes([vertex], turn) {
    if (this.drawn?.turn !== String(turn)) this.drawn = { turn: String(turn), sights: this.sights(turn) };
    return this.drawn.sights.map(({ x, y, depth, nearest, vertices, ...pane }) => {
      const pixel = Math.round(y[vertex]) * MESH_WIDTH + Math.round(x[vertex]),
        isInSight = depth[vertex] > nearest[pixel] - 6;
      const pick = (across, down) => {
        const seen = vertices[Math.floor(down * MESH_HEIGHT) * MESH_WIDTH + Math.floor(across * MESH_WIDTH)];
        return seen >= 0 ? [seen] : null;
      };
      const place = [(x[vertex] + 0.5) / MESH_WIDTH, (y[vertex] + 0.5) / MESH_HEIGHT],
        [from, down] = isInSight ? place : [0.5, 0.5];
      const nudge = (right, up) => pick(from + 0.02 * right, down - 0.02 * up);
      return { ...pane, pick, nudge, cross: isInSight ? place : null, turns: this.flatAxis < 0 };
    });
  }

  sights(turn) {
    if (this.flatAxis >= 0) {
      const axes = [...range(3).filter((axis) => axis !== this.flatAxis), this.flatAxis];
      return [
        {
          ...this.render(axes.map((axis) => range(3).map((other) => Number(other === axis)))),
          sides: [],
          caption: this.name,
        },
      ];
    }
    const [yaw, pitch] = turn ?? [0, 0],
      words = MESH_SIDES[this.name] ?? ["from left", "from right"];
    return [-90, 90].map((start, side) => {
      const [around, above] = [(start + yaw) * DEGREE, (pitch ?? 0) * DEGREE];
      const toViewer = [Math.cos(above) * Math.sin(around), Math.cos(above) * Math.cos(around), Math.sin(above)];
      const right = [-Math.cos(around), Math.sin(around), 0];
      const sides = turn
          ? []
          : [
              ["A", "P"],
              ["P", "A"],
            ][side],
        caption = turn ? this.name : `${this.name} ${words[side]}`;
      return { ...this.render([right, cross(toViewer, right), toViewer]), sides, caption };
    });
  }

  // `axes` are the directions of the picture's right, its top, and the viewer.
  render(axes) {
    const [px, py, pz] = this.points;
    const [x, y, depth] = axes.map(([a, b, c]) =>
      Float32Array.from(px, (value, at) => a * value + b * py[at] + c * pz[at]),
    );
    const [[left, right], [bottom, top]] = [x, y].map((values) => [smallest(values), largest(values)]);
    const scale = Math.min((MESH_WIDTH - 16) / (right - left), (MESH_HEIGHT - 44) / (top - bottom));
    for (let at = 0; at < x.length; at++) {
      x[at] = MESH_WIDTH / 2 + (x[at] - (left + right) / 2) * scale;
      y[at] = MESH_HEIGHT / 2 - 6 - (y[at] - (bottom + top) / 2) * scale;
      depth[at] *= scale;
    }
    const { vertices, nearest, light } = rasterise(this.faces, x, y, depth);
    const columns = vertices.map((vertex) => (vertex < 0 ? -1 : this.columns[vertex]));
    const greys = light.map((share, pixel) =>
      vertices[pixel] < 0 ? 0 : (45 + 125 * share) * (columns[pixel] < 0 ? 0.45 : 1),
    );
    const size = { width: MESH_WIDTH, height: MESH_HEIGHT };
    return {
      ...size,
      aspect: MESH_WIDTH / MESH_HEIGHT,
      columns,
      light,
      ground: { ...size, greys },
      x,
      y,
      depth,
      nearest,
      vertices,
    };
  }
}

// For each pixel: the closest corner of the triangle in sight (or -1), its depth, and how squarely it faces the viewer.
function rasterise([first, second, third], x, y, depth) {
  const size = MESH_WIDTH * MESH_HEIGHT,
    vertices = new Int32Array(size).fill(-1);
  const nearest = new Float32Array(size).fill(-Infinity),
    light = new Float32Array(size);
  for (let face = 0; face < first.length; face++) {
    const a = first[face],
      b = second[face],
      c = third[face];
    const bx = x[b] - x[a],
      by = y[b] - y[a],
      bz = depth[b] - depth[a],
      cx = x[c] - x[a],
      cy = y[c] - y[a],
      cz = depth[c] - depth[a];
    const area = bx * cy - by * cx,
      facing = Math.abs(area) / Math.sqrt(area ** 2 + (by * cz - bz * cy) ** 2 + (bz * cx - bx * cz) ** 2);
    for (let row = Math.ceil(Math.min(y[a], y[b], y[c])); row <= Math.max(y[a], y[b], y[c]); row++) {
      for (let column = Math.ceil(Math.min(x[a], x[b], x[c])); column <= Math.max(x[a], x[b], x[c]); column++) {
        const dx = column - x[a],
          dy = row - y[a],
          ofB = (dx * cy - dy * cx) / area,
          ofC = (dy * bx - dx * by) / area;
        const ofA = 1 - ofB - ofC,
          pixel = row * MESH_WIDTH + column,
          z = depth[a] + ofB * bz + ofC * cz;
        if (!(Math.min(ofA, ofB, ofC) > -1e-4 && z > nearest[pixel])) continue;
        nearest[pixel] = z;
        light[pixel] = facing;
        vertices[pixel] = ofA > ofB && ofA > ofC ? a : ofB > ofC ? b : c;
      }
    }
  }
  return { vertices, nearest, light };
}
