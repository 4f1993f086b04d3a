// The view, which the address holds whole: #network-3&whose=2&threshold=0.4. It counts from 1, and the view from 0.

const PAGES = ["overview", "network", "subject", "methods"],
  GROUP = "group",
  ALL_RUNS = "all";

const counted = (isValid, word) => ({
  read: (text) => (text === word ? word : /^\d+$/.test(text) && isValid(text - 1) ? text - 1 : undefined),
  write: (value) => (value === word ? word : value + 1),
});
const oneOf = (...words) => ({ read: (text) => (words.includes(text) ? text : undefined), write: String });
const numbers = {
  read: (text) => (text.split(",").every((part) => part && isFinite(part)) ? text.split(",").map(Number) : undefined),
  write: String,
};
const share = { read: (text) => (text && text >= 0 && isFinite(text) ? Number(text) : undefined), write: String };
const signed = { read: (text) => (/^-?\d+$/.test(text) ? Number(text) : undefined), write: String };

// Each part of the view, with its usual value. Null leaves the choice to whatever draws it.
const PARTS = {
  network: { usual: data.order[0], ...counted((row) => row in networks) },
  subject: { usual: 0, ...counted((person) => person in subjects) },
  whose: { usual: null, ...counted((person) => subjects[person]?.raw, data.shared && GROUP) }, // On a network's page.
  run: { usual: null, ...counted((run) => run >= 0, ALL_RUNS) },
  kind: { usual: "raw", ...oneOf("raw", "denoised") },
  at: { usual: null, ...numbers }, // The viewer's cursor: a part of the space, and a place in it.
  turn: { usual: null, ...numbers }, // Of the meshes, in degrees.
  threshold: { usual: 0.3, ...share }, // As a share of the group map's scale.
  scaled: { usual: "no", ...oneOf("no", "yes") },
  // For each table, the column that it is sorted by, from 1 and negative if descending.
  ...Object.fromEntries(["networks", "subjects", "priors"].map((table) => [`${table}By`, { usual: 0, ...signed }])),
};
const USUAL_VIEW = {
  page: "overview",
  ...Object.fromEntries(Object.entries(PARTS).map(([name, part]) => [name, part.usual])),
};
let view = USUAL_VIEW;

// Only the parts that the address names, and names validly.
function readAddress(hash) {
  const [head, ...pairs] = hash.slice(1).split("&"),
    [page, position] = head.split("-");
  const entries = [[page, position], ...pairs.map((pair) => pair.split("="))]
    .filter(([name, text]) => Object.hasOwn(PARTS, name) && text !== undefined)
    .map(([name, text]) => [name, PARTS[name].read(text)])
    .filter(([, value]) => value !== undefined);
  return { page: PAGES.includes(page) ? page : "overview", ...Object.fromEntries(entries) };
}

function addressOf(shown) {
  const { page } = shown,
    head = page in PARTS ? `${page}-${PARTS[page].write(shown[page])}` : page;
  const unusual = Object.entries(PARTS).filter(([name, part]) => name !== page && shown[name] !== part.usual);
  return [`#${head}`, ...unusual.map(([name, part]) => `${name}=${part.write(shown[name])}`)].join("&");
}

// Another network has its peak elsewhere, so the cursor starts afresh.
const changed = (changes) => ({
  ...view,
  ...((changes.network ?? view.network) !== view.network && { at: null }),
  ...changes,
});

// For the course of a drag or a held key, since Safari refuses many changes of address. `adjust` must follow.
function preview(changes) {
  view = changed(changes);
  draw();
}

// A change that Back passes over.
function adjust(changes = {}) {
  preview(changes);
  history.replaceState(null, "", addressOf(view));
}

// A change that Back undoes.
function visit(changes) {
  const next = changed(changes);
  if (addressOf(next) !== addressOf(view)) history.pushState(null, "", addressOf(next));
  arrive(next);
}
