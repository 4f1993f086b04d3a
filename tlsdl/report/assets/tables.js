// Sortable tables, and their rows repeated as facts.

const rowsOf = (table) => all(`#${table} tbody tr`).map((line) => Number(line.dataset.row));
const usualLines = new Map(all(".sortable").map((table) => [table, [...table.tBodies[0].rows]]));
const isNumeric = (table, column) => table.tBodies[0].rows[0].cells[column].hasAttribute("data-value");

// Numbers start from the largest, and text from the first. A third click restores the usual order.
function sortBy(heading) {
  const table = heading.closest("table"),
    column = heading.cellIndex + 1,
    before = view[`${table.id}By`];
  const first = isNumeric(table, column - 1) && column > 1 ? -column : column;
  adjust({ [`${table.id}By`]: before === first ? -first : before === -first ? 0 : first });
}

// Missing values go last either way.
function sortTable(table, by) {
  if (table.dataset.by === String(by)) return;
  table.dataset.by = by;
  const headings = all("th", table),
    column = Math.abs(by) - 1,
    lines = [...usualLines.get(table)];
  headings.forEach((heading) => heading.removeAttribute("aria-sort"));
  if (column in headings) {
    headings[column].setAttribute("aria-sort", by > 0 ? "ascending" : "descending");
    const value = (line) => line.cells[column].dataset.value ?? line.cells[column].textContent.trim();
    const compare = isNumeric(table, column) ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    lines.sort((a, b) => (value(a) === "") - (value(b) === "") || Math.sign(by) * compare(value(a), value(b)));
  }
  table.tBodies[0].append(...lines);
  if (table.id === "networks")
    $("#gallery").append(...rowsOf("networks").flatMap((row) => all(`#gallery > [data-row="${row}"]`)));
}

// Repeats the cells under the headings that have a `data-fact`.
function drawFacts(host, table, row) {
  const { cells } = table.querySelector(`tr[data-row="${row}"]`);
  host.replaceChildren(
    ...all("th[data-fact]", table).map((heading) =>
      html(
        "div",
        {},
        html("dt", {}, heading.textContent),
        html("dd", {}, ...cells[heading.cellIndex].cloneNode(true).childNodes),
      ),
    ),
  );
}
