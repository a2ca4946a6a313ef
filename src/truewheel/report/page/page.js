"use strict";
// Names come from the wheel, so they only ever go into the page through append(), which makes text nodes.
const { report, labels } = JSON.parse(document.getElementById("data").textContent);
const labelOf = new Map(Object.entries(labels));
const libraries = report.libraries.map((library) => ({ ...library, label: labelOf.get(library.name) }));
const byLocation = new Map(libraries.map((library) => [library.location, library]));
const $ = (id) => document.getElementById(id);
const COLUMN = 205, NODE_WIDTH = 178, ROW = 23, GOLDEN_ANGLE = 137.5;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function size(bytes) {
  const [unit, scale] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, scale]) => bytes >= scale) ?? ["B", 1];
  return `${(bytes / scale).toFixed(scale > 1 ? 1 : 0)} ${unit}`;
}

function button(library, className, text = library.label) {
  const made = element("button", className, text);
  made.onclick = () => select(library);
  return made;
}

function joined(items, separator) {
  return items.flatMap((item, index) => (index ? [separator, item] : [item]));
}

const links = (list, separator) => joined(list.map((library) => button(library, "link")), separator);

// Returns the libraries in the tree's order. Each gets its users, a parent, a column, a row and a hue.
function arrange() {
  for (const library of libraries) Object.assign(library, { users: [], children: [], views: [] });
  const queue = report.roots.map((root) => Object.assign(byLocation.get(root), { depth: 0, hue: 215 }));
  let colours = 0;
  for (const library of queue) {
    library.targets = [...new Set(library.needs.map((need) => byLocation.get(need.location)).filter(Boolean))];
    for (const target of library.targets) {
      target.users.push(library);
      if (target.depth !== undefined) continue;
      const hue = library.depth < 2 ? (++colours * GOLDEN_ANGLE) % 360 : library.hue;
      library.children.push(Object.assign(target, { parent: library, depth: library.depth + 1, hue }));
      queue.push(target);
    }
  }
  const ordered = [], stack = queue.filter((library) => !library.parent).reverse();
  for (let row = 0; stack.length; ) {
    const library = stack.pop();
    library.row = library.children.length ? row : row++;
    ordered.push(library);
    stack.push(...[...library.children].sort((a, b) => a.saving.size - b.saving.size));
  }
  return ordered;
}

function addView(parent, library, view, style) {
  Object.assign(view.style, style);
  view.style.setProperty("--hue", library.hue);
  view.title = `${library.name}, ${size(library.compressed_size)}`;
  view.setAttribute("aria-label", view.title);
  view.tabIndex = -1;
  library.views.push(view);
  parent.append(view);
}

// Each group is one tab stop, and the arrow keys move inside it.
function navigable(group, order, sideways) {
  group.onkeydown = (event) => {
    const at = order.indexOf(selected);
    const [left, right] = sideways ? [selected.parent, selected.children.length ? order[at + 1] : null] : [order[at - 1], order[at + 1]];
    const next = { ArrowUp: order[at - 1], ArrowDown: order[at + 1], ArrowLeft: left, ArrowRight: right, Home: order[0], End: order.at(-1) }[event.key];
    if (!next) return;
    event.preventDefault();
    select(next);
    next.views.find((view) => group.contains(view)).focus();
  };
}

// Splitting by weight along the longer side keeps the tiles close to square.
function tile(items, x, y, width, height) {
  if (items.length === 1) {
    const [{ library, label, bytes }] = items;
    const style = { left: `${x / 10}%`, top: `${y / 3.4}%`, width: `${width / 10}%`, height: `${height / 3.4}%` };
    const text = width > 48 && height > 38 ? `${label}\n${size(bytes)}` : "";
    if (library) return addView($("treemap"), library, button(library, "tile", text), style);
    const rest = element("div", "tile", text);
    rest.style.cssText = "--hue: 0; --saturation: 0%";
    Object.assign(rest.style, style);
    return $("treemap").append(rest);
  }
  const total = items.reduce((sum, item) => sum + item.bytes, 0);
  let count = 1, part = items[0].bytes;
  while (count < items.length - 1 && part + items[count].bytes / 2 < total / 2) part += items[count++].bytes;
  const share = part / total, [first, second] = [items.slice(0, count), items.slice(count)];
  if (width > height * 1.6) {
    tile(first, x, y, width * share, height);
    tile(second, x + width * share, y, width * (1 - share), height);
  } else {
    tile(first, x, y, width, height * share);
    tile(second, x, y + height * share, width, height * (1 - share));
  }
}

function drawTreemap(ordered) {
  const items = ordered.map((library) => ({ library, label: library.label, bytes: library.compressed_size || 1 }));
  for (const share of report.shares) {
    if (!/libraries|extensions|programs/.test(share.what)) items.push({ label: share.what, bytes: share.compressed || 1 });
  }
  items.sort((a, b) => b.bytes - a.bytes);
  tile(items, 0, 0, 1000, 340);
  navigable($("treemap"), items.map((item) => item.library).filter(Boolean), false);
  return items.reduce((sum, item) => sum + item.bytes, 0);
}

function edge(from, to, className) {
  const [x1, y1, x2, y2] = [from.depth * COLUMN + NODE_WIDTH, from.row * ROW + 10, to.depth * COLUMN, to.row * ROW + 10];
  const path = document.createElementNS($("edges").namespaceURI, "path");
  path.setAttribute("d", to.parent === from ? `M${x1} ${y1}h13V${y2}H${x2}` : `M${x1} ${y1}C${x1 + 60} ${y1} ${x2 - 60} ${y2} ${x2} ${y2}`);
  path.setAttribute("class", className);
  return path;
}

function drawGraph(ordered) {
  const tagSetters = new Set(report.reasons.map((reason) => reason.chain.at(-1)));
  for (const library of ordered) {
    const style = { left: `${library.depth * COLUMN}px`, top: `${library.row * ROW}px`, width: `${NODE_WIDTH}px` };
    addView($("graph"), library, button(library, "node", (tagSetters.has(library.name) ? "▲ " : "") + library.label), style);
  }
  const most = (key) => ordered.reduce((largest, library) => Math.max(largest, library[key]), 0);
  Object.assign($("graph").style, { width: `${most("depth") * COLUMN + NODE_WIDTH}px`, height: `${(most("row") + 1) * ROW}px` });
  navigable($("graph"), ordered, true);
}

let selected = null;

function select(library) {
  selected = library;
  for (const other of ordered) {
    for (const view of other.views) {
      view.classList.toggle("selected", other === library);
      view.tabIndex = other === library ? 0 : -1;
    }
  }
  $("edges").replaceChildren(
    ...ordered.filter((other) => other.parent).map((other) => edge(other.parent, other, "")),
    ...library.targets.map((target) => edge(library, target, "needs")),
    ...library.users.map((user) => edge(user, library, "users")),
  );
  const chain = [];
  for (let step = library; step; step = step.parent) chain.unshift(step);
  const others = library.saving.files - 1;
  const outside = library.needs.filter((need) => !byLocation.has(need.location)).map((need) => `${need.name} (${need.kind})`);
  const part = (title, children) => (children.length ? [element("h3", "", title), element("p", "", ...children)] : []);
  const hadFocus = $("details").contains(document.activeElement);
  $("details").replaceChildren(
    element("h2", "", library.label),
    element("p", "dim", library.location),
    ...part("Why is this here?", library.parent ? links(chain, " → ") : ["It is an entry point: nothing here loads it first."]),
    ...part("How much would the wheel shrink without it?", [
      element("span", "figure", size(library.saving.compressed)),
      `\nThis file${others ? ` and ${others} more that only it brings in` : ""}; ${size(library.saving.size)} once installed.`,
    ]),
    ...part("Owner", library.owner ? [`${library.owner}, ${library.license ?? "licence not stated"}`] : []),
    ...part("Needed by", links(library.users, " ")),
    ...part("Needs", links(library.targets, " ")),
    ...part("Needs from outside the wheel", outside.length ? [outside.join(", ")] : []),
  );
  if (hadFocus) $("details").querySelector("button")?.focus();
}

function drawLists(total) {
  document.title = report.path.split(/[\\/]/).at(-1);
  $("title").append(document.title);
  const claims = report.claimed_tags.length ? `Claims ${report.claimed_tags.join(", ")}. ` : "";
  const pending = libraries.some((library) => !library.in_wheel) ? " once repaired" : "";
  $("summary").append(claims, "Earns ", element("b", "", report.tags.join(", ") || "no tag yet"), `. ${libraries.length} binaries, about ${size(total)}${pending}.`);
  for (const reason of report.reasons.slice(0, 3)) {
    $("reasons").append(element("li", "dim", `▲ ${reason.chain.map((name) => labelOf.get(name) ?? name).join(" → ")} needs `, element("b", "", reason.needs)));
  }
  for (const finding of report.findings) {
    const label = element("b", finding.severity, `${finding.severity}: `);
    $("findings").append(element("li", "", label, `${finding.file}: ${finding.message}`, element("p", "dim", finding.hint)));
  }
  if (!report.findings.length) $("findings").append(element("li", "dim", "None."));
  const owners = new Map();
  for (const library of libraries.filter((library) => library.owner || !report.roots.includes(library.location))) {
    owners.set(library.owner ?? "unknown", [...(owners.get(library.owner ?? "unknown") ?? []), library]);
  }
  for (const [owner, owned] of [...owners].sort(([a], [b]) => a.localeCompare(b))) {
    const cells = [[owner], [owned[0].license ?? (owned[0].owner ? "see its text" : "unknown")], links(owned, " ")];
    $("licences").append(element("tr", "", ...cells.map((cell) => element("td", "", ...cell))));
  }
}

$("search").oninput = () => {
  const matches = new Set(ordered.filter((library) => library.name.toLowerCase().includes($("search").value.toLowerCase())));
  for (const library of ordered) library.views.forEach((view) => view.classList.toggle("faded", !matches.has(library)));
  if (matches.size && $("search").value) select([...matches][0]);
};
document.onkeydown = (event) => {
  if (event.key === "/" && event.target !== $("search")) {
    event.preventDefault();
    $("search").focus();
  }
};

const ordered = arrange();
drawLists(drawTreemap(ordered));
drawGraph(ordered);
// To start with, the library whose absence would save the most.
const costliest = [...ordered].sort((a, b) => (b.depth > 1) - (a.depth > 1) || b.saving.compressed - a.saving.compressed)[0];
if (costliest) select(costliest);
