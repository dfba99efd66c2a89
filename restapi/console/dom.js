// Views describe elements with h, and patch makes the page match. Elements that stay are kept, with
// their focus and selection. Text only ever becomes text nodes and attribute values.

const svgTags = new Set(['svg', 'path']);
const drawn = new WeakMap();

// h('td.number', props, ...children). Beside attributes and on* handlers, props may hold: key, which
// names a child among its siblings; vars, for CSS variables; and mounted, called once with the element.
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split('.');
  const className = [...classes, props?.class].filter(Boolean).join(' ');
  return { tag, props: { ...props, class: className || null }, children };
}

export function patch(parent, children) {
  const mounts = [];
  patchChildren(parent, [children], mounts);
  for (const mount of mounts) mount();
}

function patchChildren(parent, children, mounts) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.id, node]));
  // A child that is left out keeps its position, so the children after it keep their nodes when it appears.
  const nodes = children.flat(Infinity).flatMap((child, place) => {
    if (child == null || child === false || child === '') return [];
    const key = child.props?.key;
    const id = `${child.tag ?? 'text'} ${key === undefined ? `at ${place}` : `key ${key}`}`;
    const node = old.get(id);
    old.delete(id);
    return [child.tag ? patchElement(node, id, child, mounts) : patchText(node, id, String(child))];
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchText(node = new Text(), id, text) {
  if (node.data !== text) node.data = text;
  drawn.set(node, { id });
  return node;
}

function patchElement(element, id, { tag, props, children }, mounts) {
  if (!element) {
    element = svgTags.has(tag)
      ? document.createElementNS('http://www.w3.org/2000/svg', tag)
      : document.createElement(tag);
    if (props.mounted) mounts.push(() => props.mounted(element));
  }
  patchChildren(element, children, mounts);
  const before = drawn.get(element)?.props ?? {};
  for (const name in { ...before, ...props }) {
    if (props[name] !== before[name]) setProp(element, name, props[name]);
  }
  drawn.set(element, { id, props });
  return element;
}

function setProp(element, name, value) {
  if (name === 'key' || name === 'mounted') return;
  if (name === 'vars') for (const variable in value) element.style.setProperty(`--${variable}`, value[variable]);
  else if (name.startsWith('on') || name === 'value') element[name] = value ?? null;
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? '' : value);
}
