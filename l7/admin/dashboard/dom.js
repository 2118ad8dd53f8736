// Text reaches the page only through these functions, as text nodes and attribute values.

export const byId = id => document.getElementById(id);

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(child => child !== false && child !== undefined && child !== null && child !== ''));
  return node;
}

export const html = (tag, attributes, ...children) => furnish(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  furnish(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const chip = (text, tone = text) => html('span', { class: `chip ${tone}` }, text);
export const empty = text => html('p', { class: 'empty' }, text);
export const button = (text, action, subject, look = '') =>
  html('button', { 'data-action': action, 'data-subject': subject, class: look }, text);

// fill changes only what differs, so that focus, a selection and a click under way outlive an update.
export function fill(id, ...children) {
  patchChildren(byId(id), html('div', {}, children));
}

// A node is reused only for the same row or the same control, so that what has the focus never changes its subject.
const identity = node => (node.dataset ? [node.nodeName, node.dataset.key, node.dataset.action, node.dataset.subject].join('\n') : node.nodeName);

function patchChildren(shown, wanted) {
  const spare = Map.groupBy([...shown.childNodes], identity);
  const pairs = [...wanted.childNodes].map(child => [spare.get(identity(child))?.shift(), child]);
  for (const node of [...spare.values()].flat()) node.remove();
  pairs.forEach(([old, child], i) => {
    // Moving a node takes the focus from it, so the others move around it.
    while (old?.contains(document.activeElement) && shown.childNodes[i] !== old) shown.childNodes[i].remove();
    if (shown.childNodes[i] !== (old ?? child)) shown.insertBefore(old ?? child, shown.childNodes[i] ?? null);
    if (old) patch(old, child);
  });
}

function patch(old, child) {
  if (child.nodeType === Node.TEXT_NODE) {
    if (old.data !== child.data) old.data = child.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!child.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of child.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, child);
}

const movedAt = new WeakMap();
const places = () => new Map([...document.querySelectorAll('main button')].map(node => [node, node.getBoundingClientRect().top + window.scrollY]));

// notingMoves runs an update, and remembers which controls it has moved or made.
export function notingMoves(update) {
  const before = places();
  update();
  for (const [node, top] of places()) if (!(Math.abs(top - before.get(node)) < 12)) movedAt.set(node, performance.now());
}

// hasJustMoved says that a finger which is coming down on a control was aimed at something else.
export const hasJustMoved = control => performance.now() - movedAt.get(control) < 400;

// steady keeps rows in their places while a mouse is over them, so that a click meets the row that it was aimed at.
export function steady(id, rows, key) {
  const box = byId(id);
  if (!matchMedia('(hover: hover)').matches || !box.matches(':hover')) return rows;
  const shown = [...box.querySelectorAll('tbody tr')].map(row => row.dataset.key);
  const place = row => (shown.includes(key(row)) ? shown.indexOf(key(row)) : shown.length);
  return rows.toSorted((a, b) => place(a) - place(b));
}

// A column is a title, a class and a function from a row to its cell's content. key names a row.
export function table(columns, rows, key = () => '') {
  return html('table', {},
    html('thead', {}, html('tr', {}, columns.map(([title, look]) => html('th', { class: look, scope: 'col' }, title)))),
    html('tbody', {}, rows.map(row => html('tr', { 'data-key': key(row) }, columns.map(([, look, cell]) => html('td', { class: look }, cell(row)))))));
}

export const more = (shown, total) => total > shown && html('small', {}, `${shown} of ${total.toLocaleString('en')}`);
