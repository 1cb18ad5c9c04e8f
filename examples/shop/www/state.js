// Everything that the product page knows, and which view follows from it.

export const state = {
  buyer: sessionStorage.getItem('buyer'),
  sale: null,        // The latest reply from /api/sale.
  down: false,       // Whether asking for a newer one failed.
  clock: {},         // How far the server's clock is `ahead` of this device's; see setClock().
  mine: null,        // The latest event from /api/events.
  linked: false,     // False before the first event, and from a break in the stream until the next.
  lastLive: null,    // The last state in which this page saw a live order.
  turn: null,        // The latest reply from /api/room. Once the buyer is let in, it has the question.
  size: null,        // The id of the size that the buyer has picked.
  returning: false,  // Whether the page is asking "Return the pair?".
  click: null,       // The entry of `clicks` that is under way.
  notice: '',        // Why the last click did not go through.
  scene: {},         // The `name` of what is on screen, and whether its buttons are `armed` yet.
};

// What the state means.

export const now = () => Date.now() + state.clock.ahead;
export const secondsUntil = (time) => Math.ceil(time - now() / 1000);
export const orderState = () => state.mine?.order?.state;
export const hasOrder = () => ['queued', 'waiting', 'placed', 'paid'].includes(orderState());
export const canChoose = (size) => size.available > 0 || state.sale.list_open;
export const soldOut = () => !state.sale.sizes.some(canChoose);
export const noneLeft = () => state.sale.sizes.every(({available}) => available === 0);
export const sizeNamed = (name) => state.sale.sizes.find(({id}) => id === name);
export const chosen = () => state.sale.sizes.length === 1 ? state.sale.sizes[0] : sizeNamed(state.size);
export const mustWait = () => state.sale.list_open && (noneLeft() || chosen()?.available === 0);
export const answerIsWrong = () => document.getElementById('answer').value === state.turn?.wrongAnswer;

// A turn in the waiting room is out of date once the sale sells out, restocks or moves its opening.
export const circumstances = () => `${soldOut()} ${state.sale.opens_at}`;
export const currentTurn = () => state.turn?.circumstances === circumstances() ? state.turn : null;

export function view() {
  if (!state.sale || (state.buyer && !state.linked)) return 'connecting';
  if (hasOrder()) return state.returning ? 'returning' : orderState();
  if (state.click) return 'choosing';  // Even if it is sold out: the last pair may be this buyer's.
  if (state.sale.closed) return 'closed';
  if (!state.buyer) return 'stranger';
  if (state.sale.paused) return 'paused';
  if (soldOut()) return 'sold_out';
  return currentTurn()?.standing === 'admitted' ? 'choosing' : 'room';
}
