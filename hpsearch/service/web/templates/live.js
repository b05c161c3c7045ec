// A page with `data-live` keeps fetching itself, and patches each `data-part` in place. Nodes that
// stay are never replaced, so focus, scrolling, typed text and a selection all last.
const [FAST, SLOW, PATIENCE] = [1500, 4000, 10000];
const notice = document.getElementById("offline");
const liveOf = (page) => page.querySelector("[data-live]");
const logs = () => [...document.querySelectorAll(".log")];
const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 5;
let [timer, fetching, heard] = [0, null, new Date()];

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

function patch(own, next) {
  if (own.isEqualNode(next)) return;
  if (own.nodeType !== Node.ELEMENT_NODE) return void (isSelected(own) || (own.data = next.data));
  for (const name of own.getAttributeNames()) {
    if (name !== "open" && !next.hasAttribute(name)) own.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (own.getAttribute(name) !== value) own.setAttribute(name, value);
  }
  const kindOf = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
  const spare = new Map();
  for (const node of own.childNodes) spare.set(kindOf(node), [...(spare.get(kindOf(node)) ?? []), node]);
  const pairs = [...next.childNodes].map((node) => [spare.get(kindOf(node))?.shift(), node]);
  const gone = new Set([...spare.values()].flat());
  for (const node of gone) if (!isSelected(node)) node.remove();
  // Moving a node would end a selection or the focus in it, so the others move around it.
  const isFixed = (node) => node.parentNode === own && (isSelected(node) || node.contains(document.activeElement));
  let place = own.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) patch(kept, node);
    while (gone.has(place)) place = place.nextSibling;
    if (kept && (kept === place || isFixed(kept))) place = kept.nextSibling;
    else own.insertBefore(kept ?? node, place);
  }
}

function show(page) {
  const followed = logs().filter(isAtEnd);
  for (const part of page.querySelectorAll("[data-part]")) {
    const own = document.getElementById(part.id);
    // A log stands still while its reader has scrolled back or has selected a part of it.
    const isHeld = logs().includes(own) && (!followed.includes(own) || isSelected(own));
    if (own && !isHeld) patch(own, part);
  }
  for (const log of followed) log.scrollTop = log.scrollHeight;
}

// What is wrong, if anything. A proxy may answer in the server's place, hang, or cut a reply short.
async function trouble(signal) {
  const reply = await fetch(location.href, { signal });
  const text = await reply.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!(page.getElementById("offline") && text.trimEnd().endsWith("</html>"))) {
    return reply.ok ? "The server's answer did not arrive whole." : `The server does not answer (status ${reply.status}).`;
  }
  if (reply.redirected || reply.status === 404) return void location.reload();
  if (!reply.ok || !liveOf(page)) return page.querySelector("[role=alert]")?.textContent ?? "The server has a fault.";
  if (liveOf(page).dataset.live !== liveOf(document).dataset.live) {
    return "This study was deleted, and another has its name. Reload to see that one.";
  }
  show(page);
}

async function refresh() {
  clearTimeout(timer);
  fetching?.abort();
  fetching = null;
  if (!liveOf(document) || document.hidden) return;
  const own = (fetching = new AbortController());
  const alarm = setTimeout(() => own.abort(), PATIENCE);
  const said = await trouble(own.signal).catch(() => "The server does not answer.");
  clearTimeout(alarm);
  if (own !== fetching) return;
  if (said) notice.textContent = `${said} This page is as it was at ${heard.toLocaleTimeString()}, and keeps trying.`;
  else heard = new Date();
  notice.hidden = !said;
  timer = setTimeout(refresh, "slow" in liveOf(document).dataset && !said ? SLOW : FAST);
}

// Sorting, filtering and paging change the address, and leave the reader where they are.
function stay(address) {
  if (address) history.pushState(null, "", address);
  const where = document.getElementById("where");
  if (where) where.value = new URLSearchParams(location.search).get("where") ?? "";
  refresh();
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-stay]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  stay(link.href);
});

const sent = new WeakMap();
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches("[data-stay]")) {
    event.preventDefault();
    return stay(`?${new URLSearchParams(new FormData(form))}`);
  }
  const button = event.submitter ?? form;
  if (Date.now() - sent.get(button) < 1000) return event.preventDefault(); // A double click.
  sent.set(button, Date.now());
  if (form.dataset.wait) form.querySelector("[role=status]").textContent = form.dataset.wait;
});

// Dragging along an axis of the parallel coordinates sets the filter's bounds for that column.
addEventListener("mousedown", (down) => {
  const axis = down.target.closest?.(".axis[data-scale]");
  if (!axis || down.button) return;
  down.preventDefault();
  const [low, high, bottom, top, isLog] = JSON.parse(axis.dataset.scale);
  const [box, column, dragging] = [axis.getBoundingClientRect(), axis.dataset.column, new AbortController()];
  const ends = (event) => [down, event].map((each) => (100 * (each.clientY - box.top)) / box.height).sort((a, b) => a - b);
  const valueAt = (place) => {
    const share = (place - bottom) / (top - bottom);
    const value = isLog ? low * (high / low) ** share : low + share * (high - low);
    const finer = isLog ? 0 : Math.ceil(Math.log10(Math.abs(value) / (high - low)));
    return Number(value.toPrecision(3 + Math.min(Math.max(finer, 0), 12)));
  };
  addEventListener("mousemove", (move) => ends(move).forEach((end, i) => axis.style.setProperty(`--end${i}`, `${end}%`)), dragging);
  addEventListener("mouseup", (up) => {
    dragging.abort();
    const [upper, lower] = ends(up);
    if (lower - upper < 2 || low === high) return;
    const where = document.getElementById("where");
    const others = where.value.split(" and ").filter((term) => term.trim() && !term.startsWith(`${column} `));
    const bounds = [lower < bottom && `${column} >= ${valueAt(lower)}`, upper > top && `${column} <= ${valueAt(upper)}`];
    where.value = [...others, ...bounds.filter(Boolean)].join(" and ");
    where.form.requestSubmit();
  }, dragging);
});

addEventListener("popstate", () => stay());
document.addEventListener("visibilitychange", refresh);
for (const log of logs()) log.scrollTop = log.scrollHeight;
timer = setTimeout(refresh, FAST);
