// The product page. draw() builds all of it from `state`, and only the server's events say what has
// become of an order. Text reaches the document only through textContent, so it is never markup.

import {answerIsWrong, canChoose, chosen, circumstances, currentTurn, hasOrder, mustWait,
        now, orderState, secondsUntil, soldOut, state, view} from './state.js';
import {clicks, reasons, status} from './words.js';

const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Drawing.

// A screen reader announces every write, changed or not.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function clockFace(until) {
  const seconds = Math.max(0, secondsUntil(until));
  return [seconds / 3600, seconds / 60 % 60, seconds % 60]
      .map((part) => String(Math.floor(part)).padStart(2, '0')).join(':');
}

// Returns the label and the text of the tile with the countdown.
function timeTile() {
  const {opens_at, closed, paused} = state.sale;
  if (orderState() === 'placed') return ['Pay within', clockFace(state.mine.order.deadline)];
  if (closed) return ['Sale', 'Ended'];
  if (secondsUntil(opens_at) > 0) return ['Opens in', clockFace(opens_at)];
  return ['Sale', paused ? 'Paused' : 'Open now'];
}

function drawSale() {
  const {sizes} = state.sale;
  const [phase, time] = timeTile();
  const total = (field) => sizes.reduce((sum, size) => sum + size[field], 0);
  write($('phase'), phase);
  write($('countdown'), time);
  write($('stock'), state.down ? '–' : `${total('available')} of ${total('stock')}`);

  const labels = $('sizes').children;
  while (labels.length > sizes.length) labels[0].remove();
  while (labels.length < sizes.length) $('sizes').append($('size').content.cloneNode(true));
  sizes.forEach((size, index) => {
    const [radio, title, detail] = labels[index].children;
    Object.assign(radio, {value: size.id, checked: size === chosen(), disabled: !canChoose(size)});
    write(title, size.id);
    write(detail, size.available > 0 ? `${size.available} left` : 'sold out');
  });
  write($('question'), state.turn?.question ?? '');
  write($('send'), mustWait() ? 'Answer and join the list' : 'Answer and buy');
  // Sending the same wrong answer again, as a double click does, would use up another try.
  $('send').disabled = answerIsWrong() || (Boolean(chosen()) && !canChoose(chosen()));
}

// New buttons ignore clicks at first, or the second half of a double click would press them. They
// are not disabled, because the Tab key would then skip them.
function enterScene(name) {
  const scene = state.scene = {name, armed: !state.buyer};
  if (state.buyer) $('status').focus({preventScroll: true});  // What had the focus is being hidden.
  setTimeout(() => {
    scene.armed = true;
    draw();
  }, 700);
}

function draw() {
  const name = view();
  const sceneName = `${name} ${state.mine?.next_key}`;
  if (state.scene.name !== sceneName) enterScene(sceneName);
  if (state.sale) drawSale();
  const [tone, text] = status(name);
  $('status').className = `status ${tone}`;
  write($('status'), text);
  write($('outage'), state.down ? 'The shop is not answering. This page keeps trying.' : '');
  for (const part of $('controls').children) part.hidden = part.dataset.view !== name;
  $('controls').disabled = Boolean(state.click);
  for (const button of $('controls').querySelectorAll('button')) button.ariaDisabled = !state.scene.armed;
  $('sign_out').hidden = !state.buyer;
  // The title is all that a buyer sees of a hidden tab.
  const due = name === 'placed' && secondsUntil(state.mine.order.deadline) > 0;
  write(document.querySelector('title'), due ? 'Pay now: your pair is held' : 'Ember Runner · flash sale');
}

// Asking the server.

// A header holds bytes, so this sends the name as UTF-8.
const asBuyer = () => ({'X-Buyer': String.fromCharCode(...new TextEncoder().encode(state.buyer))});

// Never throws, and never takes more than four seconds.
async function call(path, options) {
  try {
    const response = await fetch(path, {...options, signal: AbortSignal.timeout(4000)});
    return {ok: response.ok, ...await response.json()};
  } catch {
    return {ok: false, retry_after_ms: 1000};
  }
}

const post = (path, {key = '', body} = {}) => call(
    path, {method: 'POST', headers: {...asBuyer(), 'Idempotency-Key': key}, body: JSON.stringify(body)});

// Posts until there is a verdict or the click is over. Every call of the API is safe to repeat.
async function insist(click, path, options) {
  while (click === state.click) {
    const reply = await post(path, options);
    if (!reply.retry_after_ms || reply.result === 'not_open') return reply;
    click.busy = reply.result === 'throttled' ?
        'Too many tries. This one goes through shortly…' : 'No answer yet. Trying again…';
    await sleep(reply.retry_after_ms);
  }
  return {ok: false};
}

// Carries out a click. It lasts until the server refuses it or hear() sees the order change, so it
// survives an outage and a hidden tab.
async function act(name, steps) {
  const click = {...clicks[name]};
  Object.assign(state, {click, notice: ''});
  draw();
  const {ok, result} = await steps(click);
  if (ok || click !== state.click) return;
  state.click = null;
  if (result !== 'wrong_answer') state.notice = `${click.failed} ${reasons[result] ?? ''}`.trim();
  draw();
  $(result === 'wrong_answer' ? 'answer' : 'status').focus();
  $('status').scrollIntoView({block: 'nearest'});
}

async function buy(click) {
  const {turn, mine} = state;
  const [way, size, answer] = [mustWait() ? 'wait' : 'buy', chosen().id, $('answer').value];
  await turn.ripe;  // The server refuses an answer that comes too quickly.
  const pass = await insist(click, '/api/token', {body: {challenge: turn.challenge, answer}});
  const reply = pass.ok ? await insist(click, `/api/${way}/${size}/${pass.token}`, {key: mine.next_key}) : pass;
  if (reply.ok) click.busy = 'Confirming your order…';
  if (reply.result === 'wrong_answer') turn.wrongAnswer = answer;
  if (['expired', 'forged'].includes(reply.result)) state.turn = null;
  if (reply.result === 'sold_out') await readSale();  // It says why, as when the list has filled.
  return reply;
}

$('controls').addEventListener('click', (event) => {
  if (event.target.ariaDisabled !== 'true') return;
  event.preventDefault();
  event.stopPropagation();
}, {capture: true});

$('start').onsubmit = (event) => {
  event.preventDefault();
  state.buyer = $('buyer').value.trim();
  sessionStorage.setItem('buyer', state.buyer);
  draw();
};
$('sign_out').onclick = () => sessionStorage.clear();
$('challenge').oninput = ({target}) => {
  if (target.name === 'size') state.size = target.value;
  state.notice = '';
  draw();
};
$('challenge').onsubmit = (event) => {
  event.preventDefault();
  act('buy', buy);
};
for (const [button, returning] of [['return', true], ['keep', false]]) {
  $(button).onclick = () => {
    state.returning = returning;
    draw();
  };
}
for (const [button, path] of [['pay', 'pay'], ['cancel', 'cancel'], ['leave', 'cancel'], ['refund', 'refund']]) {
  $(button).onclick = () => act(button, (click) => insist(click, `/api/order/${path}`, {key: state.mine.order.key}));
}

// Keeping the state fresh.

// Date.now() counts the time that a device sleeps, which performance.now() may not. When the two
// drift apart, the device has slept or its clock was set, so this asks the server again.
async function setClock() {
  const drift = Date.now() - performance.now();
  if (Math.abs(drift - state.clock.drift) < 1000) return true;
  const sent = Date.now();
  const time = await call('/api/time');
  if (time.ok) state.clock = {drift, ahead: time.now * 1000 - (sent + Date.now()) / 2};
  return time.ok;
}

async function readSale() {
  const sale = await setClock() && await call('/api/sale');
  state.down = !sale.ok;
  if (sale.ok) state.sale = sale;
}

// Takes in an event about the buyer's order.
function hear(event) {
  const changed = event.next_key !== state.mine?.next_key || event.order?.state !== orderState();
  Object.assign(state, {mine: event, linked: true});
  if (!changed) return;
  // Forgetting the turn gives the next order a question of its own.
  if (hasOrder()) Object.assign(state, {turn: null, lastLive: orderState()});
  if (hasOrder() || orderState() === 'cancelled') state.notice = '';
  if (state.click && !state.click.worked()) state.notice = state.click.failed;
  Object.assign(state, {click: null, returning: false});
  draw();
}

// Each of the next three functions returns how many milliseconds to wait before it runs again.

const aboutASecond = () => 750 + Math.random() * 500;  // Uneven, so that a crowd is not in step.

async function pollSale() {
  await readSale();
  return aboutASecond();
}

// Visits the waiting room when its last reply said to. While the sale is sold out, one visit is
// enough to keep the buyer's place and to be counted.
async function waitInRoom() {
  if (state.click || !['room', 'choosing', 'sold_out'].includes(view())) return 100;
  if (currentTurn() && (soldOut() || now() < currentTurn().until)) return 100;
  const asked = circumstances();
  const turn = await post('/api/room', {body: {ticket: sessionStorage.getItem('ticket') ?? ''}});
  if (!turn.ok) return aboutASecond();
  if (turn.ticket) sessionStorage.setItem('ticket', turn.ticket);
  state.turn = {...turn, circumstances: asked, until: now() + turn.retry_after_ms, ripe: sleep(turn.think_time * 1000)};
  $('answer').value = '';
  return 100;
}

// A browser has only six connections to a site, so a hidden tab keeps its stream only while it
// waits for news.
const needsEvents = () => !document.hidden || state.click || ['queued', 'waiting'].includes(orderState());

// EventSource cannot send X-Buyer, so this reads the stream itself.
async function followOrders() {
  if (!state.buyer || !needsEvents()) return 100;
  const link = new AbortController();
  let silence = setTimeout(() => link.abort(), 5000);
  try {
    const response = await fetch('/api/events', {headers: asBuyer(), signal: link.signal});
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let text = ''; needsEvents();) {
      const {done, value} = await reader.read();
      if (done) throw new Error('the stream has ended');
      clearTimeout(silence);
      silence = setTimeout(() => link.abort(), 5000);
      const events = (text + value).split('\n\n');
      text = events.pop();
      const data = events.findLast((event) => event.startsWith('data: '));
      if (data) hear(JSON.parse(data.slice('data: '.length)));
    }
  } catch {
    state.linked = false;
  }
  link.abort();
  return aboutASecond();
}

async function repeat(step) {
  setTimeout(repeat, await step(), step);
}

[pollSale, waitInRoom, followOrders].forEach(repeat);
setInterval(draw, 100);
