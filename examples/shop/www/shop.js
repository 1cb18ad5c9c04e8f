// The product page. Text reaches the document only through textContent.

const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let sale = null;       // The latest /api/sale.
let clockOffset;       // The server's time less performance.now(), which the buyer cannot set.
let restUntil = 0;     // The button is off until then.
let challenge = null;
// {buyer, key, sent, payWithin, state}. It is saved first, so a lost reply or a reload repeats the
// same order instead of making another.
let order = JSON.parse(sessionStorage.getItem('order'));

const refusals = {
  quota_exceeded: 'You already have a pair. It is one each.',
  not_open: 'The sale is not open yet.',
  blocked: 'This account cannot take part in the sale.',
  wrong_answer: 'That is not the answer. Try again.',
  expired: 'That took too long. Please start again.',
  not_payable: 'Your hold has ended, and you were not charged.',
  down: 'The shop did not answer. It is safe to try again: you cannot buy or pay twice.',
};

const states = {
  queued: () => ['', 'Queued. Your order is being stored…'],
  placed: () => ['good', `A pair is held for ${order.buyer}. ` +
      `Pay within ${Math.round(order.payWithin)} seconds of ordering.`],
  paid: () => ['good', `Paid. The pair is yours, ${order.buyer}.`],
  cancelled: () => ['', 'Cancelled. The pair is back on sale.'],
  expired: () => ['bad', 'Your hold expired, and the pair went back on sale.'],
  failed: () => ['bad', 'Your order could not be stored. You were not charged.'],
  refund_due: () => ['bad', 'Your payment came too late, and will be refunded.'],
};

// Never throws, and never takes more than four seconds.
async function call(method, path, body) {
  const headers = {};
  if (order && !['/api/sale', '/api/time'].includes(path)) {
    // A header holds bytes, so this sends the name as UTF-8.
    headers['X-Buyer'] = String.fromCharCode(...new TextEncoder().encode(order.buyer));
    headers['Idempotency-Key'] = order.key;
  }
  try {
    const response = await fetch(path, {
      method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(4000)});
    return {ok: response.ok, ...await response.json()};
  } catch {
    return {ok: false, result: 'down'};
  }
}

function say(tone, text) {
  $('status').className = `status ${tone}`;
  $('status').textContent = text;
}

function refuse(reply) {
  const wait = Math.ceil(reply.retry_after_ms / 1000);
  if (reply.result === 'sold_out') {
    say('bad', reply.holds_remain ? 'Sold out for now. Unpaid pairs may come back.' : 'Sold out.');
  } else if (reply.result === 'throttled') {
    restUntil = performance.now() + reply.retry_after_ms;
    say('bad', `Too many tries. Wait ${wait} s.`);
  } else {
    say('bad', refusals[reply.result] ?? 'The shop could not do that just now. Please try again.');
  }
}

function save(changes) {
  order = {...order, ...changes};
  sessionStorage.setItem('order', JSON.stringify(order));
}

function enter(state) {
  save({state});
  say(...states[state]());
  draw();
}

function draw() {
  const now = performance.now();
  const left = Math.ceil(sale?.opens_at - (now + clockOffset) / 1000);  // NaN until both are known.
  const rest = Math.ceil((restUntil - now) / 1000);
  if (!Number.isNaN(left)) {
    $('phase').textContent = left <= 0 ? 'Sale' : 'Opens in';
    $('countdown').textContent = left <= 0 ? 'Open now' :
        [left / 3600, left / 60 % 60, left % 60]
            .map((part) => String(Math.floor(part)).padStart(2, '0')).join(':');
    $('stock').textContent = `${sale.available} of ${sale.stock}`;
  }
  $('buy').disabled = !(left <= 0) || rest > 0;
  $('buy').textContent = rest > 0 ? `Wait ${rest} s` : left > 0 ? 'Not open yet' : 'Buy now';
  $('start').hidden = challenge !== null || ['queued', 'placed', 'paid'].includes(order?.state);
  $('challenge').hidden = challenge === null;
  $('checkout').hidden = order?.state !== 'placed';
}

$('start').onsubmit = async (event) => {
  event.preventDefault();
  restUntil = performance.now() + 5000;
  const buyer = $('buyer').value.trim();
  if (order?.buyer !== buyer || order.state) {  // An order that has ended keeps its key for good.
    save({buyer, key: crypto.getRandomValues(new Uint32Array(4)).join('-'), state: null});
  }
  say('', '');
  draw();
  const reply = await call('POST', '/api/challenge');
  if (!reply.ok) return refuse(reply);
  challenge = {ticket: reply.ticket, ripe: sleep(reply.think_time * 1000)};
  $('question').textContent = reply.question;
  $('answer').value = '';
  draw();
  $('answer').focus();
};

$('challenge').onsubmit = async (event) => {
  event.preventDefault();
  $('send').disabled = true;
  await challenge.ripe;
  let reply = await call('POST', '/api/token', {ticket: challenge.ticket, answer: $('answer').value});
  if (reply.ok) {
    save({sent: true, payWithin: sale.pay_within});
    reply = await call('POST', `/api/buy/${reply.token}`);
    // Only a refusal settles that there is no order. Otherwise pollOrder looks for one.
    save({sent: ['down', 'in_doubt'].includes(reply.result)});
  }
  $('send').disabled = false;
  if (reply.result !== 'wrong_answer') challenge = null;
  if (reply.ok) enter(reply.state); else refuse(reply);
  draw();
  $(challenge ? 'answer' : 'status').focus();
};

for (const action of ['pay', 'cancel']) {
  $(action).onclick = async () => {
    $('pay').disabled = $('cancel').disabled = true;
    const reply = await call('POST', `/api/order/${action}`);
    $('pay').disabled = $('cancel').disabled = false;
    if (reply.ok) enter(reply.state); else refuse(reply);
    $('status').focus();
  };
}

async function pollSale() {
  if (clockOffset === undefined) {
    const sent = performance.now();
    const {ok, now} = await call('GET', '/api/time');
    if (ok) clockOffset = now * 1000 - (sent + performance.now()) / 2;
  }
  const reply = await call('GET', '/api/sale');
  if (reply.ok) sale = reply;
  return reply.ok;
}

let queuedPolls = 0;

async function pollOrder() {
  const asked = order;
  if (!(asked?.state ? ['queued', 'placed'].includes(asked.state) : asked?.sent)) return true;
  const reply = await call('GET', '/api/order');
  if (order !== asked) return true;  // A click has brought newer news.
  if (reply.result === 'no_such_order') {
    if (order.state) enter('failed'); else save({sent: false});
    return true;
  }
  if (reply.ok && reply.state !== order.state) enter(reply.state);
  queuedPolls = reply.state === 'queued' ? queuedPolls + 1 : 0;
  if (queuedPolls === 10) say('', 'Still queued: the shop is slow, but your place is kept.');
  return reply.ok;
}

if (order) $('buyer').value = order.buyer;
if (order?.state) enter(order.state);
setInterval(draw, 100);
for (;;) {
  const up = (await Promise.all([pollSale(), pollOrder()])).every(Boolean);
  const outage = up ? '' : 'The shop is not answering. This page keeps trying.';
  // A screen reader announces every change of an alert.
  if ($('outage').textContent !== outage) $('outage').textContent = outage;
  await sleep(750 + Math.random() * 500);  // Uneven, so that a crowd does not poll in step.
}
