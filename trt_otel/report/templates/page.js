// The filter keeps or hides each [data-item]. A [data-group] stays while anything in it does.
// Outside a fold, whatever stands in a group is an item too.
const PARTS = "[data-item], [data-group], main > section > :is(p, dl, .tiles)";
const filter = document.getElementById("filter");
const openedByFilter = new Set();
const marks = window.Highlight && new Highlight();
CSS.highlights?.set("match", marks);
let tree; // Built at the first use of the filter.

function index(element, context) {
  const part = { element, context: `${context} ${element.dataset.context ?? ""}`, texts: [], parts: [] };
  const visit = (node) => {
    if (node.nodeType === Node.TEXT_NODE) part.texts.push(node);
    else if (node.matches?.(PARTS)) part.parts.push(index(node, part.context));
    else node.childNodes.forEach(visit);
  };
  element.childNodes.forEach(visit);
  // The cells of a row have no space between them, and the pieces of "file.py:12" must have none.
  const spaced = (text) => (text.parentElement.closest("td, dt, dd, b")?.lastChild === text ? " " : "");
  part.text = `${part.context} ${part.texts.map((text) => text.data + spaced(text)).join("")}`.toLowerCase();
  return part;
}

function narrow(part, words, insideMatch) {
  const matches = words.every((word) => part.text.includes(word));
  const whole = insideMatch || (matches && !("group" in part.element.dataset));
  const inside = part.parts.map((inner) => narrow(inner, words, whole));
  part.element.hidden = !(whole || matches || inside.includes(true));
  const sought = matches ? words.filter((word) => !part.context.toLowerCase().includes(word)) : [];
  for (const text of sought.length ? part.texts : []) {
    for (const word of sought.filter((word) => text.data.toLowerCase().includes(word))) {
      unfold(text.parentElement, openedByFilter);
      highlight(text, word);
    }
  }
  return !part.element.hidden;
}

function applyFilter() {
  const words = filter.value.toLowerCase().replaceAll("`", "").split(/\s+/).filter(Boolean);
  if (!tree && !words.length) return;
  tree ??= index(document.querySelector("main"), "");
  for (const details of openedByFilter) details.open = false;
  openedByFilter.clear();
  marks?.clear();
  const found = tree.parts.map((part) => narrow(part, words, false));
  const status = document.getElementById("filtered");
  status.hidden = !words.length;
  status.firstChild.textContent = found.includes(true)
    ? `This is only part of the report. It shows what matches the filter "${filter.value.trim()}".`
    : `Nothing in this report matches the filter "${filter.value.trim()}".`;
}

// Shows why an item was kept, in a browser that can.
function highlight(text, word) {
  const start = text.data.toLowerCase().indexOf(word);
  marks?.add(new StaticRange({ startContainer: text, startOffset: start, endContainer: text, endOffset: start + word.length }));
}

function unfold(element, opened) {
  const start = element.closest("summary")?.parentElement.parentElement ?? element;
  for (let details = start.closest("details"); details; details = details.parentElement.closest("details")) {
    if (!details.open) opened?.add(details);
    details.open = true;
  }
}

// The filter is kept in the address, so that Back, a reload and a copied link all keep it.
function remember(method, hash) {
  const address = new URL(location);
  address.hash = hash;
  if (filter.value) address.searchParams.set("filter", filter.value);
  else address.searchParams.delete("filter");
  try {
    history[method](null, "", address);
  } catch {
    // A sandboxed preview has no history.
  }
}

function restore() {
  filter.value = new URL(location).searchParams.get("filter") ?? "";
  applyFilter();
  const target = document.getElementById(location.hash.slice(1));
  if (target) unfold(target);
}

function follow(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const target = document.getElementById(link.hash.slice(1));
  if (target.closest("[hidden]")) {
    filter.value = "";
    applyFilter();
  }
  remember("pushState", link.hash);
  unfold(target);
  target.scrollIntoView();
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

function sortKey(row, column) {
  const key = row.cells[column].dataset.sort ?? row.cells[column].textContent.trim();
  return key !== "" && !isNaN(key) ? Number(key) : key;
}

// A click sorts by a column, a second one turns the order round, and a third brings back our own.
function makeSortable(table) {
  const rows = [...table.tBodies[0].rows];
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    const orders = header.matches(".number") ? ["descending", "ascending"] : ["ascending", "descending"];
    header.addEventListener("click", () => {
      const order = orders[orders.indexOf(header.getAttribute("aria-sort")) + 1];
      for (const each of headers) each.removeAttribute("aria-sort");
      const keyed = rows.map((row) => [sortKey(row, column), row]);
      if (order) {
        header.setAttribute("aria-sort", order);
        const sign = order === "ascending" ? 1 : -1;
        const compare = (a, b) => sign * (a - b || String(a).localeCompare(b, "en", { numeric: true }));
        // An empty key is an unknown value, which comes last in both directions.
        keyed.sort(([a], [b]) => (a === "") - (b === "") || compare(a, b));
      }
      table.tBodies[0].append(...keyed.map(([, row]) => row));
    });
  });
}

function setFilter(text) {
  filter.value = text;
  applyFilter();
  remember("replaceState", location.hash);
}

[...document.querySelectorAll("table")].filter((table) => table.tBodies[0].rows.length > 1).forEach(makeSortable);
filter.addEventListener("input", () => setFilter(filter.value));
document.querySelector("#filtered button").addEventListener("click", () => setFilter(""));
document.addEventListener("click", follow);
addEventListener("popstate", restore);
addEventListener("pageshow", restore);
