// The product page. draw() makes all of it from `state`, so no message outlives its cause, and
// only the server's events say what has become of an order. Text reaches the document only through
// textContent.

const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const state = {
  buyer: sessionStorage.getItem('buyer'),
  sale: null,    // The latest /api/sale…
  down: false,   // …and whether asking for a newer one failed.
  clock: NaN,    // The server's time less performance.now(), which the buyer cannot set.
  mine: null,    // The latest of /api/events, while that stream is up.
  turn: null,    // The latest /api/room. Once admitted, it has the question.
  size: null,
  scene: {},     // {name, armed, busy, notice}: what lasts only as long as the view does.
};

// What the server's state means.

const secondsUntil = (time) => Math.ceil(time - (performance.now() + state.clock) / 1000);
const hasOrder = () => ['queued', 'waiting', 'placed', 'paid'].includes(state.mine?.order?.state);
const canChoose = (size) => size.available > 0 || state.sale.list_open;
const soldOut = () => !state.sale.sizes.some(canChoose);
const chosen = () => state.sale.sizes.find(({id}) => id === state.size);
const mustWait = () => state.sale.list_open && chosen()?.available === 0;
const admitted = () => state.turn?.standing === 'admitted';

function view() {
  if (!state.sale || (state.buyer && !state.mine)) return 'connecting';
  if (!state.buyer) return 'stranger';
  if (hasOrder()) return state.mine.order.state;
  if (soldOut() && !state.scene.busy) return 'sold_out';  // The last pair may be this buyer's.
  return admitted() ? 'choosing' : 'room';
}

// What the page says.

function aboutStock() {
  const {sizes, list_open, holds_remain} = state.sale;
  const noneLeft = sizes.every(({available}) => available === 0);
  if (!noneLeft && chosen()?.available !== 0) return '';
  if (!holds_remain) return 'Sold out.';
  return `${noneLeft ? 'Sold out' : `Size ${state.size} is sold out`} for now. ` +
      (list_open ? 'You can join the waiting list.' : 'Unpaid pairs may come back.');
}

function aboutRoom() {
  const {standing, place} = state.turn ?? {};
  if (standing === 'early') return 'You are in the draw. Places are drawn when the sale opens.';
  return standing === 'waiting' ? `You are number ${place} in the waiting room.` : 'One moment…';
}

function aboutEnded(order) {
  if (!order) return '';
  if (order.was_paid) return 'Your $49 goes back to you.';
  return {
    cancelled: 'You cancelled your order.',
    expired: 'Your hold expired.',
    failed: 'Your order did not go through. You were not charged.',
  }[order.state];
}

function status(name) {
  const {buyer, mine, scene} = state;
  const order = mine?.order;
  const after = (text) => `${aboutEnded(order)} ${text}`.trim();
  if (scene.busy) return ['', scene.busy];
  if (scene.notice) return ['bad', scene.notice];
  return {
    connecting: () => ['', 'Connecting…'],
    stranger: () => ['', aboutStock()],
    room: () => ['', after(aboutRoom())],
    choosing: () => ['', after(aboutStock() || 'Choose your size.')],
    sold_out: () => ['bad', after(aboutStock())],
    queued: () => ['', 'Your order is being stored…'],
    waiting: () => ['', `You are ${order.place ? `number ${order.place} ` : ''}on the waiting ` +
        `list, for size ${order.size}. Keep this page open: a pair that comes back is held for you.`],
    placed: () => ['good', `Size ${order.size} is held for ${buyer}.`],
    paid: () => ['good', `Paid. Size ${order.size} is yours, ${buyer}.`],
  }[name]();
}

const refusals = {
  wrong_answer: 'That is not the answer. Try again.',
  expired: 'That question was too old. Here is another.',
  forged: 'That question was too old. Here is another.',
  blocked: 'This account cannot take part in the sale.',
  not_open: 'The sale was paused. Try again.',
  not_payable: 'Your hold has ended, and you were not charged.',
  sold_out: '',  // The stock says so, for as long as it is true.
};

// Drawing.

// A screen reader announces every write, changed or not.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function clockFace(seconds) {
  return [seconds / 3600, seconds / 60 % 60, seconds % 60]
      .map((part) => String(Math.floor(part)).padStart(2, '0')).join(':');
}

function drawSale(name) {
  const {sizes, opens_at} = state.sale;
  const held = name === 'placed';
  const left = Math.max(0, secondsUntil(held ? state.mine.order.deadline : opens_at));
  const [phase, time] = held || left > 0 ?
      [held ? 'Pay within' : 'Opens in', clockFace(left)] : ['Sale', 'Open now'];
  const total = (field) => sizes.reduce((sum, size) => sum + size[field], 0);
  write($('phase'), phase);
  write($('countdown'), time);
  write($('stock'), state.down ? '–' : `${total('available')} of ${total('stock')}`);

  const labels = $('sizes').children;
  while (labels.length > sizes.length) labels[0].remove();
  while (labels.length < sizes.length) $('sizes').append($('size').content.cloneNode(true));
  sizes.forEach((size, index) => {
    const [radio, title, detail] = labels[index].children;
    Object.assign(radio, {value: size.id, checked: size.id === state.size, disabled: !canChoose(size)});
    write(title, size.id);
    write(detail, size.available > 0 ? `${size.available} left` : 'sold out');
  });
  write($('question'), state.turn?.question ?? '');
  write($('send'), mustWait() ? 'Answer and join the list' : 'Answer and buy');
  $('send').disabled = Boolean(chosen()) && !canChoose(chosen());
}

// New buttons ignore the first moments, or the second half of a double click would press them.
function enterScene(name) {
  const scene = state.scene = {name};
  if (state.buyer) $('status').focus({preventScroll: true});  // What had the focus is going.
  setTimeout(() => {
    scene.armed = true;
    draw();
  }, 700);
}

function draw() {
  const name = view();
  const sceneName = `${name} ${state.mine?.next_key}`;
  if (state.scene.name !== sceneName) enterScene(sceneName);
  if (state.sale) drawSale(name);
  const [tone, text] = status(name);
  $('status').className = `status ${tone}`;
  write($('status'), text);
  write($('outage'), state.down ? 'The shop is not answering. This page keeps trying.' : '');
  for (const part of $('controls').children) part.hidden = part.dataset.view !== name;
  $('controls').disabled = Boolean(state.scene.busy) || !(state.scene.armed || name === 'stranger');
  $('sign_out').hidden = !state.buyer;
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

// Runs the steps of a click. Their calls are safe to repeat, so `ask` repeats each until it is
// answered or the view moves on. After a success the page stays busy until an event confirms it.
async function act(busy, steps) {
  const scene = Object.assign(state.scene, {busy, notice: ''});
  draw();
  const reply = await steps(async (path, options) => {
    while (scene === state.scene) {
      const answer = await post(path, options);
      if (!answer.retry_after_ms) return answer;
      scene.busy = answer.result === 'throttled' ?
          'Too many tries. This one goes through shortly…' : 'No answer yet. Trying again…';
      await sleep(answer.retry_after_ms);
    }
    return {ok: false};
  });
  if (reply.ok || scene !== state.scene) return;
  Object.assign(scene, {busy: '', notice: refusals[reply.result] ?? 'The shop could not do that.'});
  draw();
  $(reply.result === 'wrong_answer' ? 'answer' : 'status').focus();
  $('status').scrollIntoView({block: 'nearest'});
}

// Returns how long to stay away.
async function visitRoom() {
  const turn = await post('/api/room', {body: {ticket: sessionStorage.getItem('ticket') ?? ''}});
  if (turn.ok) {
    if (turn.ticket) sessionStorage.setItem('ticket', turn.ticket);
    state.turn = {...turn, ripe: sleep(turn.think_time * 1000)};
    $('answer').value = '';
  }
  return Math.min(turn.retry_after_ms ?? 100, 3_600_000);
}

async function buy(ask) {
  const {turn, size, mine} = state;
  const way = mustWait() ? 'wait' : 'buy';
  await turn.ripe;
  const pass = await ask('/api/token', {body: {challenge: turn.challenge, answer: $('answer').value}});
  const reply = pass.ok ? await ask(`/api/${way}/${size}/${pass.token}`, {key: mine.next_key}) : pass;
  if (['expired', 'forged'].includes(reply.result)) await visitRoom();
  if (reply.result === 'sold_out') chosen().available = 0;  // Newer than the cached stock.
  return reply;
}

$('start').onsubmit = (event) => {
  event.preventDefault();
  state.buyer = $('buyer').value.trim();
  sessionStorage.setItem('buyer', state.buyer);
  draw();
};
$('sign_out').onclick = () => sessionStorage.clear();
$('challenge').oninput = ({target}) => {
  if (target.name === 'size') state.size = target.value;
  state.scene.notice = '';
  draw();
};
$('challenge').onsubmit = (event) => {
  event.preventDefault();
  act('Checking your answer…', buy);
};
for (const [button, action, busy] of [['pay', 'pay', 'Paying…'], ['cancel', 'cancel', 'Cancelling…'],
                                      ['leave', 'cancel', 'Leaving…'], ['refund', 'refund', 'Returning…']]) {
  $(button).onclick = () => act(busy, (ask) => ask(`/api/order/${action}`, {key: state.mine.order.key}));
}

// Keeping the state fresh. Each of these returns the time until its next turn.

const aboutASecond = () => 750 + Math.random() * 500;  // Uneven, so that a crowd is not in step.

async function pollSale() {
  if (Number.isNaN(state.clock)) {
    const sent = performance.now();
    const {now} = await call('/api/time');
    state.clock = now * 1000 - (sent + performance.now()) / 2;
  }
  const sale = await call('/api/sale');
  state.down = !sale.ok || Number.isNaN(state.clock);
  if (!state.down) state.sale = sale;
  return aboutASecond();
}

function waitInRoom() {
  return state.buyer && state.sale && !soldOut() && !hasOrder() && !admitted() ? visitRoom() : 100;
}

// EventSource cannot send X-Buyer, so this reads the stream itself. A hidden tab lets go of it,
// since a browser has only six connections to a site.
async function followOrders() {
  if (!state.buyer || document.hidden) return 100;
  const link = new AbortController();
  let silence = setTimeout(() => link.abort(), 5000);
  try {
    const response = await fetch('/api/events', {headers: asBuyer(), signal: link.signal});
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let text = ''; !document.hidden;) {
      const {done, value} = await reader.read();
      if (done) break;
      clearTimeout(silence);
      silence = setTimeout(() => link.abort(), 5000);
      const events = (text + value).split('\n\n');
      text = events.pop();
      const data = events.findLast((event) => event.startsWith('data: '));
      if (data) state.mine = JSON.parse(data.slice('data: '.length));
      if (hasOrder()) state.turn = null;  // The next order needs a question of its own.
      draw();
    }
  } catch {
    // However it ends, what it said is no longer confirmed.
  }
  link.abort();
  state.mine = null;
  return aboutASecond();
}

async function repeat(step) {
  setTimeout(repeat, await step(), step);
}

[pollSale, waitInRoom, followOrders].forEach(repeat);
setInterval(draw, 100);
