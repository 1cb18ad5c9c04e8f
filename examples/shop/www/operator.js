// The operator's page. Text reaches the document only through textContent.

const $ = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString('en');

// Each layer, and the counts of what ends there. The last one refuses nothing.
const layers = [
  ['Waiting room', ['kept_waiting', 'not_open', 'closed']],
  ['Challenge and token', ['failed_challenges', 'bad_tokens', 'invalid']],
  ['Repeats and quota', ['duplicate', 'mismatch', 'quota_exceeded']],
  ['Stock, in memory', ['sold_out']],
  ['Guards and limiters', ['blocked', 'throttled']],
  ['Queue', ['busy', 'unavailable', 'in_doubt']],
  ['To the store', ['queued', 'waiting']],
];

function drawFunnel(funnel) {
  const counts = {...funnel.front, ...funnel.outcomes};
  const sum = (names) => names.reduce((total, name) => total + counts[name], 0);
  const all = sum(layers.flatMap(([, names]) => names));
  let reached = all;
  $('funnel').replaceChildren(...layers.map(([title, names], index) => {
    const row = $('layer').content.firstElementChild.cloneNode(true);
    const [name, count, bar, detail] = row.children;
    const reasons = names.filter((reason) => counts[reason] > 0)
        .map((reason) => `${number(counts[reason])} ${reason.replaceAll('_', ' ')}`);
    name.textContent = title;
    count.textContent = number(reached);
    bar.style.width = `${all && 100 * Math.log1p(reached) / Math.log1p(all)}%`;
    detail.textContent =
        `${index === layers.length - 1 ? 'Accepted' : 'Refused'}: ${reasons.join(', ') || 'none'}`;
    reached -= sum(names);
    return row;
  }));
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
  const healthy = audit?.balanced && audit.diagnosis !== 'store_failing';
  $('diagnosis').className = `status ${healthy ? 'good' : 'bad'}`;
  $('diagnosis').textContent = !audit ? 'The audit got no answer.' :
      `${audit.balanced ? 'Balanced' : 'Not balanced'}: ${audit.diagnosis.replace('_', ' ')}`;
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
  if (funnel) drawFunnel(funnel);
});
