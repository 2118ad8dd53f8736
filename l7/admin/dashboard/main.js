import { get, setToken, stored } from './api.js';
import { changes, inspect, propose, refreshClient, submitChange } from './dialogs.js';
import { button, byId } from './dom.js';
import { Samples } from './history.js';
import { showCharts, showFigures, showNode, showRisk } from './panels.js';
import { showLimits, showRanges, showTop, showWatched } from './tables.js';
import { announce, showVerdict } from './verdict.js';

// The watched list reads the whole counter table, and that of bans may be long, so both are asked for less often.
const interval = 1000, slowInterval = 4000;

const view = { samples: new Samples() };
let order = 'requests', slowReadAt = -Infinity, isStale = true, wake = () => {};

function render() {
  if (isStale) return;
  for (const show of [showVerdict, showNode, showFigures, showTop, showCharts, showWatched, showLimits, showRisk, showRanges]) show(view);
}

async function readAll() {
  const paths = { status: 'status', traffic: 'traffic', top: `top?by=${order}&limit=8`, busiest: 'top?by=requests&limit=200' };
  if (performance.now() - slowReadAt >= slowInterval) {
    slowReadAt = performance.now();
    Object.assign(paths, { watched: 'top?by=score&state=watched,tightened&limit=200', costliest: 'top?by=upstream_time&limit=5', bans: 'bans', allows: 'allows' });
  }
  const { status, traffic, ...lists } = Object.fromEntries(await Promise.all(Object.entries(paths).map(async ([name, path]) => [name, await get(path)])));
  view.samples.add(status, traffic);
  Object.assign(view, lists);
  await refreshClient();
}

async function update() {
  try {
    await readAll();
    isStale = false;
  } catch (error) {
    [isStale, slowReadAt] = [true, -Infinity];
    if (error.status === 401) announce('warn', 'This page needs the admin token', 'The port is called from beyond loopback.', button('Enter the token', 'token', '', 'primary'));
    else announce('bad', 'The proxy does not answer', `The figures below are old. Trying again each second. (${error.message})`);
  }
  document.querySelector('main').classList.toggle('stale', isStale);
  render();
}

// follow has one update under way at a time, so that a slow proxy is not asked faster than it answers.
async function follow() {
  const rested = new Promise(resolve => {
    wake = resolve;
    setTimeout(resolve, document.hidden ? slowInterval : interval);
  });
  try {
    await update();
  } finally {
    rested.then(follow);
  }
}

const darkSystem = matchMedia('(prefers-color-scheme: dark)');
const setTheme = theme => { document.documentElement.dataset.theme = theme || (darkSystem.matches ? 'dark' : 'light'); };

const actions = {
  client: inspect,
  close: (_, control) => control.closest('dialog').close(),
  theme: () => setTheme(stored('localStorage', 'theme', document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark')),
  order(by, control) {
    order = by;
    for (const tab of byId('order').children) tab.setAttribute('aria-pressed', tab === control);
    wake();
  },
};

document.addEventListener('click', event => {
  const control = event.target.closest('[data-action]');
  if (!control) return;
  const { action, subject = '' } = control.dataset;
  if (action in changes) propose(changes[action](subject, view.samples.last?.status.limits ?? {}));
  else actions[action](subject, control);
});
byId('change-form').addEventListener('submit', async event => {
  event.preventDefault();
  await submitChange();
  slowReadAt = -Infinity;
  wake();
});
byId('lookup').addEventListener('submit', event => {
  event.preventDefault();
  inspect(event.target.elements.ip.value.trim());
});
byId('baseline').addEventListener('change', render);
window.addEventListener('resize', render);
darkSystem.addEventListener('change', () => setTheme(stored('localStorage', 'theme')));

// The demo's link carries its token in the fragment, which a browser sends to nobody.
if (location.hash.startsWith('#token=')) {
  setToken(location.hash.slice('#token='.length));
  history.replaceState(null, '', location.pathname);
}
setTheme(stored('localStorage', 'theme'));
follow();
