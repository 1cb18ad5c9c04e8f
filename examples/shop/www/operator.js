// The operator's page. Text reaches the document only through textContent.

const $ = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString('en');

// The checks that an attempt to buy meets, in order. Each has the server's counts that end there,
// with the words for them. The last row refuses nothing.
const layers = [
  ['Question and token', {failed_challenges: 'Failed the question', bad_tokens: 'Bad token', invalid: 'Malformed'}],
  ['Repeats and one pair each', {duplicate: 'Repeated', mismatch: 'Changed', quota_exceeded: 'Had a pair already'}],
  ['Stock and hours', {sold_out: 'Sold out', not_open: 'Not open', closed: 'Closed'}],
  ['Blocklist and rate limit', {blocked: 'Blocked', throttled: 'Too fast'}],
  ['Capacity', {busy: 'Shop too busy', unavailable: 'Outage', in_doubt: 'Result unknown'}],
  ['Accepted', {queued: 'Ordered', waiting: 'Joined the waiting list'}],
];

// The tone and the words for each diagnosis of the audit.
const diagnoses = {
  settled: ['good', 'Every pair is accounted for.'],
  backlog: ['good', 'Every pair is accounted for. Some orders are still being saved.'],
  store_failing: ['bad', 'The database is not saving orders. They are kept, and will be tried again.'],
  drift: ['bad', 'Some pairs are kept off sale, because the warehouse does not have them.'],
  lost_orders: ['bad', 'The database has lost orders, so the sale has stopped.'],
  inconsistent: ['bad', 'The stock in the database does not match its orders.'],
};

function drawFunnel(funnel) {
  const counts = {...funnel.front, ...funnel.outcomes};
  const sum = (words) => Object.keys(words).reduce((total, name) => total + counts[name], 0);
  const all = layers.reduce((total, [, words]) => total + sum(words), 0);
  let reached = all;
  $('funnel').replaceChildren(...layers.map(([title, words], index) => {
    const row = $('layer').content.firstElementChild.cloneNode(true);
    const [name, count, bar, detail] = row.children;
    const reasons = Object.keys(words).filter((reason) => counts[reason] > 0)
        .map((reason) => `${words[reason]}: ${number(counts[reason])}`);
    name.textContent = title;
    count.textContent = number(reached);
    bar.style.width = `${all && 100 * Math.log1p(reached) / Math.log1p(all)}%`;
    detail.textContent = reasons.join(' · ') || (index === layers.length - 1 ? 'None yet' : 'None stopped here');
    reached -= sum(words);
    return row;
  }));
}

function drawCounts(funnel) {
  for (const [id, count] of Object.entries(funnel.visitors)) $(id).textContent = number(count);
  $('uncounted').textContent = funnel.visitors.arrived < funnel.visitors_limit ? '' : 'Later arrivals are not counted.';
  const listed = $('refunds').rows.length;
  $('more_refunds').textContent = listed < 20 || funnel.refunds_due <= listed ? '' :
      `These are the oldest ${listed}. The command line's "refunds" command lists them all.`;
  for (const id of ['backlog', 'store_writes', 'store_errors', 'waiting', 'refunds_due']) {
    $(id).textContent = number(funnel[id]);
  }
  $('oldest').textContent = `${funnel.oldest_queued.toFixed(1)} s`;
  $('last_error').textContent = funnel.last_error;
}

function drawAudit(audit) {
  for (const id of ['stock', 'available', 'queued', 'placed', 'paid', 'missing']) {
    $(id).textContent = audit ? number(audit[id]) : '–';
  }
  const [tone, text] = diagnoses[audit?.diagnosis] ?? ['bad', 'The pairs cannot be counted right now.'];
  $('diagnosis').className = `status ${tone}`;
  $('diagnosis').textContent = text;
}

function drawRefunds(refunds) {
  $('owed').hidden = !refunds?.length;
  // Drawing the same rows again would take away the operator's selection.
  if ($('owed').dataset.shown === JSON.stringify(refunds)) return;
  $('owed').dataset.shown = JSON.stringify(refunds);
  $('refunds').replaceChildren();
  for (const {order, payment, since} of refunds ?? []) {
    const row = $('refunds').insertRow();
    for (const text of [order, payment, new Date(since * 1000).toLocaleTimeString()]) {
      row.insertCell().textContent = text;
    }
  }
}

// Calls `draw` about once a second, with null when there is no answer.
async function watch(path, draw) {
  draw(await fetch(path, {signal: AbortSignal.timeout(4000)})
      .then((response) => response.ok ? response.json() : null).catch(() => null));
  setTimeout(watch, 1000, path, draw);
}

watch('/operator/audit', drawAudit);
watch('/operator/refunds', drawRefunds);
watch('/operator/funnel', (funnel) => {
  const outage = funnel ? '' : 'The shop is not answering. These figures are stale.';
  if ($('outage').textContent !== outage) $('outage').textContent = outage;
  if (!funnel) return;
  drawFunnel(funnel);
  drawCounts(funnel);
});
