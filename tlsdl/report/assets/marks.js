// Which components are noise. The browser keeps the marks, and hands them over as a file and as commands.

const rowsWhere = (flag) => range(networks.length).filter((row) => networks[row][flag]);
const savedMarks = rowsWhere("noise"),
  suggestedMarks = rowsWhere("suggested");
const STORAGE_KEY = `tlsdl marks ${data.marks.result}`;
let ownMarks = recallMarks(); // Null until the reader has changed or used them.

const marks = () => ownMarks ?? (savedMarks.length ? savedMarks : suggestedMarks);

// Marks that were made before the result's own last changed are out of date.
function recallMarks() {
  try {
    const { rows, saved } = JSON.parse(localStorage.getItem(STORAGE_KEY));
    return String(saved) === String(savedMarks) ? rows.filter((row) => row in networks) : null;
  } catch {
    return null;
  }
}

function setMarks(rows) {
  ownMarks = [...rows].sort((a, b) => a - b);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ rows: ownMarks, saved: savedMarks }));
  } catch {
    $("#marks-unkept").hidden = false;
  }
  drawMarks();
}

const toggleMark = (row) =>
  setMarks(marks().includes(row) ? marks().filter((other) => other !== row) : [...marks(), row]);

function drawMarks() {
  const rows = marks(),
    numbers = rows.map((row) => row + 1);
  for (const box of all("input[data-mark]")) {
    box.checked = rows.includes(Number(box.dataset.mark));
    box.closest("[data-row]")?.classList.toggle("noise", box.checked);
    box.closest("td")?.setAttribute("data-value", Number(box.checked));
  }
  const origin = ownMarks
    ? ""
    : savedMarks.length
      ? ", as saved in the result"
      : rows.length
        ? ", as the scores suggest"
        : "";
  $("#marks-count").textContent = `${rows.length || "None"} marked${origin}${rows.length ? ":" : "."}`;
  $("#marks-list").replaceChildren(
    ...rows.flatMap((row) => [html("a", { href: `#network-${row + 1}`, title: fullName(row) }, row + 1), " "]),
  );
  const file = `${JSON.stringify({ ...data.marks, noise: numbers })}\n`;
  $("#marks-file").href = `data:application/json,${encodeURIComponent(file)}`;
  // --fit stops a command if its folder now holds another fit, whose numbers would mean other components.
  const folder = quoted($("#folder").value),
    choice = `--fit ${data.marks.result} --noise ${numbers.join(",") || "none"}`;
  $("#denoise-command").textContent = `tlsdl denoise ${folder} -o denoised ${choice}`;
  $("#label-command").textContent = `tlsdl label ${folder} ${choice}`;
  drawNoiseSentence(ownMarks ?? savedMarks); // A suggestion that nobody has taken up is no method.
}

function drawNoiseSentence(rows) {
  const name = (row) => `${row + 1}${/^component \d+$/.test(networks[row].name) ? "" : ` (${networks[row].name})`}`;
  $("#methods-noise").textContent = rows.length
    ? data.noiseSentence.replace("{names}", () => rows.map(name).join(", "))
    : "";
  $("#methods-unsaved").hidden = String(rows) === String(savedMarks);
}

function quoted(path) {
  if (/^[\w./:][\w./:-]*$/.test(path)) return path;
  return /^[A-Za-z]:/.test(path) ? `"${path}"` : `'${path.replaceAll("'", "'\\''")}'`;
}

// A page that was written into its result finds that by its own address, which stays true when the folder moves.
function resultFolder() {
  if (!data.folder.beside || location.protocol !== "file:") return data.folder.path || "RESULT";
  const bytes = unescape(location.pathname)
    .replace(/\/[^/]*$/, "")
    .replace(/^\/(?=[A-Za-z]:)/, "");
  return new TextDecoder().decode(Uint8Array.from(bytes, (letter) => letter.charCodeAt(0)));
}

function listenToMarks() {
  $("#folder").value = resultFolder();
  $("#folder").oninput = drawMarks;
  all("input[data-mark]").forEach((box) => (box.onchange = () => toggleMark(Number(box.dataset.mark))));
  $("#marks-suggested").onclick = () => setMarks(suggestedMarks);
  $("#marks-none").onclick = () => setMarks([]);
  $("#marks-file").onclick = () => setMarks(marks());
  for (const button of all("[data-copies]")) {
    button.onclick = () => {
      setMarks(marks());
      copyText($(button.dataset.copies), button);
    };
  }
  addEventListener("storage", () => {
    ownMarks = recallMarks();
    drawMarks();
  });
}
