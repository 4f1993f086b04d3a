// What Python put into the page, and how to undo encoding.py.

const [content, labels] = ["#content", "#labels"].map((id) => JSON.parse($(id).textContent));
const data = { ...content, ...labels };
const [networks, subjects] = ["networks", "subjects"].map((list) =>
  content[list].map((entry, index) => ({ ...entry, ...labels[list][index] })),
);
const found = data.order.filter((row) => networks[row].people);

const called = (person) => (/^\d+$/.test(person.name) ? `Subject ${person.name}` : person.name);
const fullName = (row) => [networks[row].name, networks[row].system].filter(Boolean).join(": ");
const hasNetwork = (person, row) => !isNaN(unpack(networks[row].amplitudes, person, 1)[0]);

function fromBase64(text) {
  const letters = atob(text),
    bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  return bytes;
}

// Rows of `length` values from a `packed` array; by default all of it.
function unpack(packed, row = 0, length = Infinity) {
  packed.decoded ??= new Int8Array(fromBase64(packed.bytes).buffer);
  const bytes = packed.decoded.subarray(row && row * length, (row + 1) * length);
  return Array.from(bytes, (steps) => (steps === -128 ? NaN : steps * packed.step));
}

async function inflate({ bytes: text, planes }) {
  const stream = new Blob([fromBase64(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const values = new Int32Array(bytes.length / planes);
  for (let index = 0, value = 0; index < values.length; index++) {
    let folded = 0;
    for (let plane = 0; plane < planes; plane++) folded |= bytes[plane * values.length + index] << (8 * plane);
    values[index] = value += (folded >>> 1) ^ -(folded & 1);
  }
  return values;
}

const MOST_KEPT_MAPS = 64,
  keptMaps = new Map();

// A stored map as {at(column), step, end}. With `cells`, it holds one value for each of those.
async function openMap(stored, cells) {
  if (!stored) return { at: () => 0, step: 0, end: 0 };
  if (!keptMaps.has(stored)) keptMaps.set(stored, inflate(stored));
  const steps = keptMaps.get(stored);
  if (keptMaps.size > MOST_KEPT_MAPS) keptMaps.delete(keptMaps.keys().next().value);
  const values = await steps,
    { step, end } = stored;
  return { at: cells ? (column) => values[cells[column]] * step : (column) => values[column] * step, step, end };
}
