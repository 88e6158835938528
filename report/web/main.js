// Reads the page's data, and draws everything again whenever the view changes.
import {drawAnswers} from './answers.js';
import {App} from './app.js';
import {drawCaption, drawNotes, drawTitle} from './captions.js';
import {byId, hideTip} from './dom.js';
import {drawFindings} from './findings.js';
import {drawFlame} from './flame.js';
import {drawGraph} from './graph.js';
import {keepCurrent} from './live.js';
import {Model} from './model.js';
import {drawSource} from './source.js';
import {Timeline} from './timeline.js';
import {currentView, drawToolbar} from './toolbar.js';
import {drawTree} from './tree.js';
import {drawTrend} from './trend.js';

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const pid = new URLSearchParams(location.search).get('pid');
const app = new App(new Model(JSON.parse((document.getElementById(`data-${pid}`) ?? byId('data')).textContent ?? '')), draw);
const timeline = new Timeline(app);
const followers = [drawAnswers(app), drawToolbar(app)];

function draw() {
  const focused = document.activeElement?.id, host = byId('view'), wasInView = host.contains(document.activeElement);
  document.documentElement.dataset.theme = app.state.theme || (prefersDark.matches ? 'dark' : 'light');
  hideTip();
  drawNotes(app);
  for (const follow of followers) follow();
  const drawView = {flame: drawFlame, tree: drawTree, graph: drawGraph, trend: drawTrend}[currentView(app)];
  const isEmpty = currentView(app) !== 'trend' && !app.selection.values.some(Boolean);
  if (isEmpty) host.replaceChildren();
  drawCaption(app, isEmpty ? `No stack ${app.selection.isChange ? 'changed' : 'has any'}.` : drawView(app, host));
  drawSource(app);
  timeline.draw();
  const heir = wasInView && (host.querySelector('[tabindex="0"]') ?? host.querySelector('button') ?? byId(`tab-${currentView(app)}`));
  const target = (focused && document.getElementById(focused)) || heir;
  if (target instanceof HTMLElement || target instanceof SVGElement) target.focus({preventScroll: true});
}

byId('family').hidden = !pid;
drawTitle(app.model);
drawFindings(app);
draw();
addEventListener('resize', draw);
prefersDark.addEventListener('change', draw);
if (app.model.data.is_served) {
  keepCurrent(app, () => timeline.anchor !== undefined, (colours) => {
    timeline.bands = timeline.chooseBands(colours);
    drawTitle(app.model);
    drawFindings(app);
    drawAnswers(app);
  });
}
performance.mark('drawn');
