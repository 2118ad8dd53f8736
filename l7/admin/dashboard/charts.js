import { byId, empty, fill, html, svg } from './dom.js';
import { count, size, span, sum } from './format.js';

function frame(id) {
  const box = byId(id), width = Math.max(200, box.clientWidth), height = box.classList.contains('tall') ? 280 : 150;
  return { width, height, left: 54, right: width - 8, top: 8, bottom: height - 18 };
}

const label = (x, y, anchor, text) => svg('text', { x, y, 'text-anchor': anchor }, text);
const rule = (f, y, text) => [svg('line', { class: 'grid', x1: f.left, x2: f.right, y1: y, y2: y }), label(f.left - 6, y + 4, 'end', text)];
const picture = (f, name, ...parts) => svg('svg', { width: f.width, height: f.height, role: 'img', 'aria-label': name }, parts);
const legend = items => html('ul', { class: 'legend' },
  items.map(({ name, color, text }) => html('li', { class: `c${color}` }, html('i', {}), name, text && html('b', {}, text))));

// ceiling is a round number, with a round half, that is no less than x.
function ceiling(x) {
  const least = Math.max(x, 2), unit = 10 ** Math.floor(Math.log10(least));
  return unit * [1, 2, 4, 6, 8, 10].find(step => step * unit >= least);
}

// A series has a name, a color and a value for each sample; null is a gap.
export function timeChart(id, samples, series, { stacked = false, format = count } = {}) {
  const f = frame(id), end = samples.at(-1)?.time ?? 0, shown = Math.max(10, end - (samples[0]?.time ?? 0));
  let floor = samples.map(() => 0);
  const layers = series.map(s => {
    const values = samples.map(s.value), lower = floor;
    const upper = stacked ? values.map((value, i) => value + lower[i]) : values;
    if (stacked) floor = upper;
    return { name: s.name, color: s.color, lower, upper, text: values.length > 0 && format(values.at(-1)) };
  });
  const most = ceiling(Math.max(0, ...layers.flatMap(layer => layer.upper)));
  const y = value => f.bottom - (f.bottom - f.top) * value / most;
  const point = (value, i) => `${(f.right - (f.right - f.left) * (end - samples[i].time) / shown).toFixed(1)} ${y(value).toFixed(1)}`;
  const area = layer => `M${[...layer.upper.map(point), ...layer.lower.map(point).toReversed()].join('L')}Z`;
  const curve = ({ upper }) => upper.map((value, i) => (value === null ? '' : `${(upper[i - 1] ?? null) === null ? 'M' : 'L'}${point(value, i)}h0`)).join('');
  fill(id, picture(f, layers.map(layer => `${layer.name} ${layer.text}`).join(', '),
    [0, most / 2, most].map(value => rule(f, y(value), format(value))),
    label(f.left, f.height - 3, 'start', `${span(shown)} ago`), label(f.right, f.height - 3, 'end', 'now'),
    samples.length > 0 && layers.map(layer => svg('path', { class: `${stacked ? 'area' : 'curve'} c${layer.color}`, d: stacked ? area(layer) : curve(layer) })),
  ), legend(layers));
}

// Index i of counts holds the sizes above 2^(i-1), up to 2^i.
export function sizeHistogram(id, counts, baseline) {
  if (sum(counts) === 0) return fill(id, empty('No request has had a body yet.'));
  const f = frame(id), first = Math.min(6, counts.findIndex(n => n > 0)), last = Math.max(16, counts.findLastIndex(n => n > 0));
  const most = ceiling(Math.max(...counts)), step = (f.right - f.left) / (last - first + 1), labelEvery = Math.ceil(56 / step);
  const y = value => f.bottom - (f.bottom - f.top) * value / most;
  const bars = counts.slice(first, last + 1).map((n, place) => {
    const x = f.left + place * step, bound = 2 ** (first + place), height = n > 0 ? Math.max(1, f.bottom - y(n)) : 0;
    return [
      svg('rect', { class: `area c${baseline && bound / 2 >= baseline.size ? 2 : 4}`, x: x + 1, width: step - 2, y: f.bottom - height, height },
        svg('title', {}, `${n} up to ${size(bound)}`)),
      place % labelEvery === 0 && x + step < f.right - 16 && label(x + step, f.height - 3, 'middle', size(bound)),
    ];
  });
  return fill(id, picture(f, 'Requests by body size', [0, most / 2, most].map(value => rule(f, y(value), count(value))), bars),
    legend([{ name: 'requests', color: 4, text: count(sum(counts)) }, ...baseline ? [{ name: `over ${size(baseline.size)}`, color: 2 }] : []]));
}

const stateColors = { normal: 0, watched: 2, tightened: 1, banned: 3 };

// Both axes are logarithmic. Clients without bodies lie on the floor.
export function clientPlot(id, clients, baseline) {
  const f = frame(id), between = (value, low, high) => Math.min(1, Math.max(0, Math.log(value / low) / Math.log(high / low)));
  const power = (base, least) => base ** Math.ceil(Math.log(least) / Math.log(base));
  const slowest = Math.min(0.1, (baseline?.rate ?? 1) / 2), smallest = Math.min(16, (baseline?.size ?? 64) / 4);
  const fastest = 2 * Math.max(5, 2 * (baseline?.rate ?? 0), ...clients.map(c => c.requests));
  const largest = power(2, 4 * Math.max(1024, baseline?.size ?? 0, ...clients.map(c => c.body_size)));
  const x = rate => f.left + (f.right - f.left) * between(rate, slowest, fastest);
  const y = bytes => f.bottom - (f.bottom - f.top) * between(bytes, smallest, largest);
  const decades = Array.from({ length: Math.floor(Math.log10(fastest / 1.5)) + 2 }, (_, i) => 10 ** (i - 1));
  const middle = power(2, Math.sqrt(smallest * largest));
  fill(id, picture(f, 'Clients by body size and request rate',
    rule(f, f.bottom, 'no body'), [middle, largest].map(bytes => rule(f, y(bytes), size(bytes))),
    decades.map(rate => label(x(rate), f.height - 3, 'middle', `${count(rate)}/s`)),
    baseline && [
      svg('rect', { class: 'zone', x: x(baseline.rate), y: f.top, width: f.right - x(baseline.rate), height: y(baseline.size) - f.top }),
      svg('path', { class: 'baseline', d: `M${f.left} ${y(baseline.size)}H${f.right}M${x(baseline.rate)} ${f.top}V${f.bottom}` }),
    ],
    clients.map(c => svg('circle', {
      class: `dot c${stateColors[c.state] ?? 6}`, cx: x(c.requests), cy: y(c.body_size), r: c.state === 'normal' ? 4 : 5.5,
      'data-action': 'client', 'data-subject': c.ip,
    }, svg('title', {}, `${c.ip}: ${count(c.requests)}/s, ${size(c.body_size)}`))),
  ), legend(Object.entries(stateColors).map(([name, color]) => ({ name, color }))),
  html('small', {}, baseline ? `Shaded: over both baselines, ${size(baseline.size)} and ${Number(baseline.rate.toPrecision(3))}/s.` : 'The joint rule is off.'));
}
