import { showAnswers } from './answers.js';
import { get, stored, useToken } from './api.js';
import { changes } from './changes.js';
import { button, byId, hasJustMoved, notingMoves } from './dom.js';
import { holdWhileSaving, noteInput, propose, submitChange, toast } from './form.js';
import { setClock } from './format.js';
import { showGroups, showRules } from './groups.js';
import { Samples } from './history.js';
import { inspect, refreshClient } from './lookup.js';
import { showCharts, showFigures, showNode, showRisk } from './panels.js';
import { showSites } from './sites.js';
import { showLimits, showRanges, showTop, showWatched } from './tables.js';
import { announce, showVerdict } from './verdict.js';

// The watched list reads the whole counter table, and others may be long, so those are asked for less often.
// A reading that takes longer than lateAfter is news in itself.
const interval = 1000, slowInterval = 4000, lateAfter = 1500;

// changed lists the addresses that were banned or allowed from this page.
const view = { samples: new Samples(), changed: [] }, chosen = { order: 'requests', group: 'cohort', last: '1m' };
let slowReadAt = -Infinity, isStale = true, wake = () => {};

function render() {
  if (isStale) return;
  notingMoves(() => {
    for (const show of [showVerdict, showNode, showAnswers, showFigures, showGroups, showRules, showTop, showCharts, showWatched, showLimits, showRisk, showRanges, showSites]) show(view);
  });
}

function markStale(stale) {
  isStale = stale;
  document.querySelector('main').classList.toggle('stale', stale);
}

async function readAll() {
  const status = await get('status'), run = `${status.pid} ${status.started}`, { last } = view.samples;
  // After a pause, as in a hidden tab, the proxy's own history fills the gap.
  const isCurrent = last?.run === run && performance.now() - view.readAt < 20000;
  const paths = {
    history: isCurrent ? 'history?now' : 'history', top: `top?by=${chosen.order}&limit=8`, busiest: 'top?by=requests&limit=200', rules: 'rules',
    ranks: 'top?group=rank&last=10s&people', cohorts: 'top?group=cohort&last=3s&limit=3', groups: `top?group=${chosen.group}&last=${chosen.last}&limit=8`,
  };
  if (performance.now() - slowReadAt >= slowInterval || !isCurrent) {
    slowReadAt = performance.now();
    Object.assign(paths, {
      watched: 'top?by=score&state=watched,tightened&limit=200', costliest: 'top?by=upstream_time&limit=5', bans: 'bans', allows: 'allows', traffic: 'traffic', sites: 'sites',
    });
  }
  const { history: { points }, ...lists } = Object.fromEntries(await Promise.all(Object.entries(paths).map(async ([name, path]) => [name, await get(path)])));
  if (last && last.run !== run) view.restartedAt = Date.parse(status.started) / 1000;
  for (const point of points) view.samples.add(point, run, point === points.at(-1) ? status : undefined);
  setClock(points.at(-1).time);
  Object.assign(view, lists, { status, readAt: performance.now() });
  await refreshClient(status.staller);
}

function announceSilence(cause) {
  markStale(true);
  announce('bad', 'The proxy does not answer', `The figures below are old. Trying again each second. (${cause})`);
}

async function update() {
  const late = setTimeout(announceSilence, lateAfter, 'no reply yet');
  try {
    await readAll();
    markStale(false);
  } catch (error) {
    slowReadAt = -Infinity;
    announceSilence(error.message);
    if (error.status === 401) announce('warn', 'This page needs the admin token', 'The port is called from beyond loopback.', button('Enter the token', 'token', '', 'primary'));
  }
  clearTimeout(late);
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

function readAgain() {
  slowReadAt = -Infinity;
  wake();
}

const darkSystem = matchMedia('(prefers-color-scheme: dark)');
const setTheme = theme => { document.documentElement.dataset.theme = theme || (darkSystem.matches ? 'dark' : 'light'); };

function choose(value, control) {
  chosen[control.dataset.action] = value;
  for (const tab of control.parentElement.children) tab.setAttribute('aria-pressed', tab === control);
  wake();
}

const actions = {
  client: ip => inspect(ip, view.status?.staller),
  close: (_, control) => control.closest('dialog').close(),
  show: id => byId(id).focus(),
  theme: () => setTheme(stored('localStorage', 'theme', document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark')),
  order: choose, group: choose, last: choose,
};

// A link's token is in the fragment, which a browser sends to nobody.
async function takeLinkedToken() {
  if (!location.hash.startsWith('#token=')) return;
  const offered = location.hash.slice('#token='.length);
  history.replaceState(null, '', location.pathname);
  await useToken(offered).catch(error => toast(`The link’s token was not used: ${error.message}`));
  readAgain();
}

let wasAimedElsewhere = false;

document.addEventListener('pointerdown', event => { wasAimedElsewhere = event.pointerType === 'touch' && hasJustMoved(event.target.closest('button')); });
document.addEventListener('click', async event => {
  const control = event.target.closest('[data-action]');
  if (!control) return;
  const { action, subject = '' } = control.dataset;
  if (wasAimedElsewhere && event.pointerType === 'touch') toast('That moved just as you tapped. Please try again.');
  else if (!(action in changes)) actions[action](subject, control);
  else if (view.status || action === 'token') propose(await changes[action](subject, view));
});
byId('change').addEventListener('cancel', holdWhileSaving);
byId('change-form').addEventListener('input', noteInput);
byId('change-form').addEventListener('submit', async event => {
  event.preventDefault();
  const sent = await submitChange();
  if (sent?.ip) view.changed = [...view.changed.slice(-20), sent.ip.trim()];
  readAgain();
});
byId('lookup').addEventListener('submit', event => {
  event.preventDefault();
  actions.client(event.target.elements.ip.value.trim());
});
byId('baseline').addEventListener('change', render);
window.addEventListener('resize', render);
window.addEventListener('hashchange', takeLinkedToken);
darkSystem.addEventListener('change', () => setTheme(stored('localStorage', 'theme')));

setTheme(stored('localStorage', 'theme'));
takeLinkedToken().then(follow);
