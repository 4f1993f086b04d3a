// Small SVG charts.

const BLUE = "var(--blue)",
  ALERT = "var(--alert)",
  GREEN = "var(--green)",
  GREY = "var(--grey)";

function ticks([low, high], count, whole) {
  const rough = (high - low) / Math.max(count, 1),
    power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(power * [1, 2, 5, 10].find((times) => times * power >= rough), whole ? 1 : 0);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}

class Chart {
  // `x` and `y` are {range, title, whole, label, bare}: `whole` keeps ticks to integers, and `bare` draws none.
  // `top` is the margin above the plot.
  constructor(host, height, x, y, top = 10) {
    const width = Math.max(host.clientWidth, 120);
    height = Math.max(height, 120);
    Object.assign(this, { left: 54, right: width - 12, top, bottom: height - (x.title ? 34 : 18) });
    const scale = ({ range }, from, to) => {
      if (!(range[1] > range[0])) range[1] = range[0] + 1;
      return (value) => from + ((to - from) * (value - range[0])) / (range[1] - range[0]);
    };
    this.x = scale(x, this.left, this.right);
    this.y = scale(y, this.bottom, this.top);
    this.root = svg("svg", { width, height, role: "img", "aria-label": `${y.title} against ${x.title ?? "time"}` });
    host.replaceChildren(this.root);
    for (const tick of y.bare ? [] : ticks(y.range, (this.bottom - this.top) / 24, y.whole)) {
      this.add("line", { class: "grid", x1: this.left, x2: this.right, y1: this.y(tick), y2: this.y(tick) });
      this.add("text", { x: this.left - 6, y: this.y(tick) + 4, "text-anchor": "end" }, (y.label ?? number)(tick));
    }
    for (const tick of x.bare ? [] : ticks(x.range, width / 70, x.whole)) {
      this.add("text", { x: this.x(tick), y: this.bottom + 14, "text-anchor": "middle" }, number(tick, 6));
    }
    this.add("text", { x: (this.left + this.right) / 2, y: height - 4, "text-anchor": "middle" }, x.title ?? "");
    const turned = `translate(10 ${(this.top + this.bottom) / 2}) rotate(-90)`;
    this.add("text", { transform: turned, "text-anchor": "middle" }, y.title);
  }

  add(tag, attributes, ...children) {
    return this.root.appendChild(svg(tag, attributes, ...children));
  }

  point(x, y) {
    return `${this.x(x).toFixed(1)} ${this.y(y).toFixed(1)}`;
  }

  // `at` gives the x of each index. The line breaks where a value is missing.
  line(at, values, stroke, width = 1.4) {
    const steps = values.map((value, index) =>
      Number.isFinite(value) ? (Number.isFinite(values[index - 1]) ? "L" : "M") + this.point(at(index), value) : "",
    );
    return this.add("path", { class: "line", d: steps.join(""), stroke, "stroke-width": width });
  }

  area(at, lower, upper, fill) {
    const edge = (values) => values.flatMap((value, index) => (isNaN(value) ? [] : this.point(at(index), value)));
    this.add("polygon", { points: [...edge(lower), ...edge(upper).reverse()].join(" "), fill, opacity: 0.2 });
  }

  bands(spans, fill, opacity) {
    const box = ([start, stop]) => {
      if (this.x(stop) < this.left || this.x(start) > this.right) return "";
      const left = Math.max(this.x(start), this.left),
        wide = Math.max(Math.min(this.x(stop), this.right) - left, 1);
      return `M${left} ${this.top}h${wide}V${this.bottom}h${-wide}z`;
    };
    this.add("path", { d: spans.map(box).join(""), fill, opacity });
  }

  // Names a band at its foot, if there is room.
  caption(span, text) {
    const [left, right] = span.map(this.x);
    if (left < this.left || left > this.right || Math.min(right, this.right) - left < 5 * text.length) return;
    this.add(
      "text",
      { x: (left + Math.min(right, this.right)) / 2, y: this.bottom - 4, "text-anchor": "middle" },
      text,
    );
  }

  triangles(places, fill) {
    const shown = places.map(this.x).filter((x) => x >= this.left && x <= this.right + 0.5);
    this.add("path", { class: "outliers", d: shown.map((x) => `M${x - 4} ${this.top - 6}h8l-4 8z`).join(""), fill });
  }

  // A heat map of rows of values from -1 to 1, over the whole plot.
  heat(rows, stops) {
    // The browser must average columns that outnumber its pixels, and would then blur the rows too.
    const crowded = rows[0].length > this.right - this.left;
    if (crowded) rows = rows.flatMap((row) => Array(Math.ceil(120 / rows.length)).fill(row));
    const canvas = html("canvas", { width: rows[0].length, height: rows.length }),
      context = canvas.getContext("2d");
    const pixels = context.createImageData(canvas.width, canvas.height),
      colour = ramp(stops);
    rows.flat().forEach((value, index) => pixels.data.set([...colour(value), 255], 4 * index));
    context.putImageData(pixels, 0, 0);
    const box = { x: this.left, y: this.top, width: this.right - this.left, height: this.bottom - this.top };
    const style = crowded ? "" : "image-rendering: pixelated";
    return this.add("image", { ...box, style, href: canvas.toDataURL(), preserveAspectRatio: "none" });
  }
}

// The RGB of a value from -1 to 1 among evenly spaced hexadecimal colours, and grey for NaN.
function ramp(stops) {
  const colours = stops.map((stop) => [1, 3, 5].map((at) => parseInt(stop.slice(at, at + 2), 16)));
  return (value) => {
    if (isNaN(value)) return [204, 204, 204];
    const place = ((Math.min(Math.max(value, -1), 1) + 1) / 2) * (colours.length - 1);
    const below = colours[Math.floor(place)],
      above = colours[Math.ceil(place)];
    return below.map((channel, index) => channel + (above[index] - channel) * (place % 1));
  };
}

// Entries are [text, colour, shape], the shape being stroke, triangle or box.
function drawKey(host, entries) {
  const swatch = (colour, shape) => html("i", { class: shape, style: `background: ${colour}` });
  host.replaceChildren(...entries.map(([text, colour, shape]) => html("span", {}, swatch(colour, shape), text)));
}

// A point for each person who has a value, from the lowest to the highest.
function drawPeople(host, values, title, current, choose, ceiling = 1.08 * largest(values, 0)) {
  const order = values.flatMap((value, person) => (isNaN(value) ? [] : person)).sort((a, b) => values[a] - values[b]);
  const missing = values.length - order.length,
    note = missing ? `; ${missing} without this network` : "";
  const x = { range: [-0.5, order.length - 0.5], bare: true, title: `People, from lowest to highest${note}` };
  const chart = new Chart(host, 160, x, { range: [smallest(values, 0), ceiling], title });
  const size = order.length > 80 ? 2.5 : 4;
  order.forEach((person, place) => {
    const { name, warning } = subjects[person],
      [cx, cy] = [chart.x(place), chart.y(values[person])];
    const tip = svg("title", {}, `${name}: ${number(values[person], 2)}\n${warning}`.trim());
    const shape = warning ? { d: `M${cx} ${cy - 6}l6 6l-6 6l-6-6z`, fill: ALERT } : { cx, cy, r: size, fill: BLUE };
    chart.add(warning ? "path" : "circle", { class: "person", ...shape }, tip).onclick = () => choose(person);
  });
  if (order.includes(current)) {
    const [cx, cy] = [chart.x(order.indexOf(current)), chart.y(values[current])];
    chart.add("circle", { cx, cy, r: 8, fill: "none", stroke: "black" });
  }
}
