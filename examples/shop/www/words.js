// What the product page says to the buyer.

import {answerIsWrong, chosen, currentTurn, hasOrder, noneLeft, orderState, sizeNamed, state} from './state.js';

function aboutStock() {
  const {list_open, list_full, holds_remain} = state.sale;
  if (!noneLeft() && chosen()?.available !== 0) return '';
  if (!holds_remain) return 'Sold out.';
  const what = noneLeft() ? 'Sold out' : `Size ${chosen().id} is sold out`;
  if (list_full) return `${what}. The waiting list is full.`;
  if (chosen()?.all_paid && !list_open) return `${what}.`;
  if (chosen()?.all_paid) return `${what}. You can join the waiting list, but only a return can free a pair.`;
  return `${what} for now. ${list_open ? 'You can join the waiting list.' : 'Unpaid pairs may come back.'}`;
}

function aboutRoom() {
  const {standing, place} = currentTurn() ?? {};
  if (standing === 'waiting') return `You are number ${place} in the waiting room.`;
  if (standing !== 'early') return 'One moment…';
  return 'Not open yet. Keep this page open: everyone who is here at the opening joins the line in random order.';
}

function aboutWaiting({place, size}) {
  const hope = sizeNamed(size)?.all_paid ?
      'Every pair in this size is paid for, so only a return can free one.' :
      'A pair that is not paid for in time is held for the next in line.';
  return `You are ${place ? `number ${place} ` : ''}on the waiting list for size ${size}. ${hope} ` +
      'Keep this page open.';
}

function aboutEnded(order) {
  if (!order || hasOrder()) return '';
  if (order.was_paid) return 'Your $49 goes back to you.';
  if (order.state === 'expired') return 'Your hold expired.';
  if (state.lastLive === 'waiting') return 'You are no longer on the waiting list.';
  if (order.state === 'failed') return 'Your order failed. You were not charged.';
  return state.lastLive ? 'Your order is cancelled.' : '';
}

// Returns the tone and the text of the status line.
export function status(name) {
  const {buyer, click, notice} = state;
  const order = state.mine?.order;
  if (click) return ['', click.busy];
  if (name === 'connecting') return ['', 'Connecting…'];
  if (name === 'choosing' && answerIsWrong()) return ['bad', 'That is not the answer. Try again.'];
  const [tone, text] = {
    stranger: () => ['', aboutStock()],
    closed: () => ['', 'The sale has ended.'],
    paused: () => ['', 'The sale is paused. Keep this page open.'],
    room: () => ['', aboutRoom()],
    choosing: () => ['', aboutStock() || (chosen() ? 'Answer the question to buy.' : 'Choose your size.')],
    sold_out: () => ['bad', aboutStock()],
    queued: () => ['', 'Confirming your order…'],
    waiting: () => ['', aboutWaiting(order)],
    placed: () => ['good', `Size ${order.size} is held for ${buyer}.`],
    paid: () => ['good', `Paid. Size ${order.size} is yours, ${buyer}.`],
    returning: () => ['', `Return size ${order.size}? You get $49 back, and the pair goes to someone else.`],
  }[name]();
  return [notice ? 'bad' : tone, [notice, aboutEnded(order), text].filter(Boolean).join(' ')];
}

// For each click: what to say meanwhile, how to tell that it worked, and what to say if it did not.
export const clicks = {
  buy: {busy: 'Checking your answer…', worked: hasOrder, failed: 'Your order did not go through.'},
  pay: {busy: 'Paying…', worked: () => orderState() === 'paid', failed: 'Your payment did not go through.'},
  cancel: {busy: 'Cancelling…', worked: () => !hasOrder(), failed: 'Your order was not cancelled.'},
  leave: {busy: 'Leaving…', worked: () => !hasOrder(), failed: 'You did not leave the list.'},
  refund: {busy: 'Returning…', worked: () => !hasOrder(), failed: 'The pair was not returned.'},
};

export const reasons = {
  expired: 'The question was too old, so here is another.',
  forged: 'The question was too old, so here is another.',
  blocked: 'This account cannot take part in the sale.',
  not_open: 'That size was not on sale yet.',
  closed: 'That size is no longer on sale.',
  not_payable: 'You were not charged.',
};
