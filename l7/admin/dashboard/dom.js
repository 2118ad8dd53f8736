// Text reaches the page only through these functions, as text nodes and attribute values.

export const byId = id => document.getElementById(id);

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(child => child !== false && child !== undefined && child !== ''));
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

function patchChildren(shown, wanted) {
  const children = [...wanted.childNodes];
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
  children.forEach((child, i) => {
    const old = shown.childNodes[i];
    if (!old) {
      shown.append(child);
    } else if (old.nodeName !== child.nodeName) {
      old.replaceWith(child);
    } else if (child.nodeType === Node.TEXT_NODE) {
      if (old.data !== child.data) old.data = child.data;
    } else {
      for (const name of old.getAttributeNames()) if (!child.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of child.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patchChildren(old, child);
    }
  });
}

// A column is a title, a class and a function from a row to its cell's content.
export function table(columns, rows) {
  return html('table', {},
    html('thead', {}, html('tr', {}, columns.map(([title, look]) => html('th', { class: look }, title)))),
    html('tbody', {}, rows.map(row => html('tr', {}, columns.map(([, look, cell]) => html('td', { class: look }, cell(row)))))));
}
