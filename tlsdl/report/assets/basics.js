// Elements and numbers. Text only ever enters the page as text nodes.

const $ = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const empty = (text) => html("p", { class: "empty" }, text);

const number = (value, digits = 3) => String(Number(value.toPrecision(digits))).replace("-", "−");
const largest = (values, least = -Infinity) => values.reduce((most, value) => (value > most ? value : most), least);
const smallest = (values, most = Infinity) => values.reduce((least, value) => (value < least ? value : least), most);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const dot = (one, other) => one.reduce((sum, value, axis) => sum + value * other[axis], 0);

// Selects the element's text, so that it can be copied by hand where the browser refuses.
function copyText(element, button) {
  const label = (button.dataset.label ??= button.textContent);
  getSelection().selectAllChildren(element);
  button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (button.textContent = label), 2000);
}

// A part that failed may still show an earlier network, so a failure must be seen.
function showFailure(cause) {
  Object.assign($("#failure"), {
    hidden: false,
    textContent: `Part of this page failed, so do not rely on it: ${cause}`,
  });
}
addEventListener("error", (event) => showFailure(event.message));
addEventListener("unhandledrejection", (event) => showFailure(event.reason));
