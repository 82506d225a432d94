// Elements. Text reaches the page only as text nodes and attribute values, never as markup.

const $ = (id) => document.getElementById(id);

// `html("p.note", {title}, ...children)`. The attributes are optional, and empty children are skipped.
function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const link = (href, ...children) => html("a", { href }, ...children);
const note = (...children) => html("p.note", ...children);
const badge = (state) => html("span.badge", { "data-state": state }, state);

// From an object of names and values. Those without a value are left out.
const facts = (values) =>
  Object.entries(values).map(
    ([name, value]) => value && html("div", html("dt", name), html("dd", value)),
  );

function table(headings, rows) {
  const row = (tag, cells) => html("tr", ...cells.map((cell) => html(tag, cell)));
  const body = html("tbody", ...rows.map((cells) => row("td", cells)));
  return html("div.scroll", html("table", html("thead", row("th", headings)), body));
}

function holdsSelection(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// Gives `place` these children while changing as little as it can, so that a selection, the focus
// and a scroll position stay. Children are matched by `data-id`, or else by tag and order.
function fill(place, ...children) {
  const existing = byIdentity(place);
  const wanted = [...byIdentity(html("div", ...children))].map(([identity, fresh]) =>
    existing.has(identity) ? updated(existing.get(identity), fresh) : fresh,
  );
  const kept = new Set(wanted);
  for (const node of existing.values()) if (!kept.has(node)) node.remove();
  wanted.forEach((node, index) => {
    // Moving a node would end its selection, so the others make way for it.
    if (node.parentNode === place && place.childNodes[index] !== node && holdsSelection(node)) {
      while (place.childNodes[index] !== node) place.childNodes[index].remove();
    }
    if (place.childNodes[index] !== node) place.insertBefore(node, place.childNodes[index] ?? null);
  });
}

function byIdentity(parent) {
  const counts = new Map();
  const identity = (node) => {
    const kind = `${node.nodeName} ${node.dataset?.id ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return `${counts.get(kind)} ${kind}`;
  };
  return new Map([...parent.childNodes].map((node) => [identity(node), node]));
}

function updated(node, fresh) {
  if (node.isEqualNode(fresh)) return node;
  if (node instanceof Text) return Object.assign(node, { data: fresh.data });
  for (const name of node.getAttributeNames())
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  fill(node, ...fresh.childNodes);
  return node;
}

// As `fill`, and hides the place if there is nothing to show.
function fillOrHide(place, ...children) {
  fill(place, ...children);
  place.hidden = !place.firstChild;
}
