// Tabs, links and keys.

let overviewScroll = 0;

function draw() {
  all("main").forEach((main) => (main.hidden = main.dataset.page !== view.page));
  for (const link of all("nav a")) {
    link.setAttribute("aria-current", link.dataset.page === view.page);
    link.href = addressOf({ ...view, page: link.dataset.page });
  }
  all("[data-kind]").forEach((button) => button.setAttribute("aria-pressed", button.dataset.kind === view.kind));
  all(".sortable").forEach((table) => sortTable(table, view[`${table.id}By`]));
  ({ overview: drawOverview, network: drawNetwork, subject: drawSubject })[view.page]?.();
}

function arrive(next) {
  const before = view;
  if (before.page === "overview") overviewScroll = scrollY;
  view = next;
  draw();
  if (view.page !== before.page) scrollTo(0, view.page === "overview" ? overviewScroll : 0);
  if (view.page === "subject" && (before.page === "subject" || view.subject !== before.subject)) revealSubject();
}

const neighbour = (rows, current, by) => rows.at((rows.indexOf(current) + by) % rows.length);
const stepped = (by) => ({ [view.page]: neighbour(rowsOf(`${view.page}s`), view[view.page], by) });

// Whether the focus is on something for which this key has a meaning of its own.
function isTaken({ target, key }) {
  if (target.matches?.("select, textarea, input:not([type=checkbox], [type=range])")) return true;
  const pane = target.closest?.(".scroll");
  return key.startsWith("Arrow") && (target.matches?.("[type=range], .pane") || pane?.scrollWidth > pane?.clientWidth);
}

function onKey(event) {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key],
    { page } = view;
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.altKey || event.ctrlKey || event.metaKey || isTaken(event)) return;
  if (event.key.toLowerCase() === "n" && !event.repeat) {
    const row =
      page === "network"
        ? view.network
        : page === "overview" && event.target.closest?.("#gallery > *, #networks tr")?.dataset.row;
    if (networks[row]) (event.preventDefault(), toggleMark(Number(row)));
  }
  if (!by || page === "methods") return;
  event.preventDefault();
  if (page === "overview") return visit({ page: "network", network: rowsOf("networks")[0] });
  const people = all("#whose option").map((option) => whoseIn(option));
  (event.repeat ? preview : adjust)(
    event.shiftKey && page === "network" ? { whose: neighbour(people, whoseShown(), by) } : stepped(by),
  );
}

// A link names only what it changes, and the rest of the view stays.
function onClick(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.target.closest("label")) return;
  const link =
    event.target.closest('a[href^="#"]') ?? event.target.closest("[data-opens] tbody tr")?.querySelector("a");
  if (!link) return;
  event.preventDefault();
  visit(readAddress(link.hash));
  if (link.dataset.shows) $(link.dataset.shows).scrollIntoView({ block: "center" });
  else if (view.page === "subject" && !link.closest("nav")) revealSubject();
}

const whoseIn = ({ value }) => (value === GROUP ? GROUP : Number(value));

$("#whose").append(...subjects.flatMap((subject, person) => (subject.raw ? new Option(called(subject), person) : [])));
if (data.shared) $("#whose").prepend(new Option("Group", GROUP));
$("#whose").onchange = ({ target }) => adjust({ whose: whoseIn(target) });
all("#run, #subject-run").forEach(
  (menu) => (menu.onchange = () => adjust({ run: menu.value === ALL_RUNS ? ALL_RUNS : Number(menu.value) })),
);
all("[data-step]").forEach((button) => (button.onclick = () => adjust(stepped(Number(button.dataset.step)))));
all("[data-kind]").forEach((button) => (button.onclick = () => adjust({ kind: button.dataset.kind })));
all(".sortable th").forEach((heading) => (heading.onclick = () => sortBy(heading)));
$("#copy").onclick = ({ target }) => copyText($("#methods-text"), target);
addEventListener("click", onClick);
addEventListener("keydown", onKey);
addEventListener(
  "keyup",
  ({ key }) => key.startsWith("Arrow") && location.hash && location.hash !== addressOf(view) && adjust(),
);
addEventListener("hashchange", () => arrive({ ...USUAL_VIEW, ...readAddress(location.hash) }));
addEventListener("resize", draw);
listenToMarks();
listenToViewer();
drawMarks();
arrive({ ...USUAL_VIEW, ...readAddress(location.hash) });
