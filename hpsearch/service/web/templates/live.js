// While a page says that it is live, each part that has changed is replaced. Focus, ticks and
// scrolling are kept, so the page can be used meanwhile.
const served = new Map();
const parts = (page) => page.querySelectorAll("[data-part]");
for (const part of parts(document)) served.set(part.id, part.innerHTML);
const log = () => document.getElementById("log");
if (log()) log().scrollTop = log().scrollHeight;

function renew(part, html) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  const ticked = [...part.querySelectorAll(":checked")].map((box) => box.id);
  const [across, down] = [part.scrollLeft, part.scrollTop];
  const wasAtEnd = part.scrollHeight - down - part.clientHeight < 5;
  part.innerHTML = html;
  served.set(part.id, html);
  part.scrollTo(across, wasAtEnd ? part.scrollHeight : down);
  for (const box of ticked.map((id) => document.getElementById(id))) if (box) box.checked = true;
  if (focused) document.getElementById(focused)?.focus();
}

async function refresh() {
  if (!document.querySelector("[data-live]")) return;
  const reply = document.hidden ? undefined : await fetch(location.href).catch(() => null);
  document.getElementById("offline").hidden = reply !== null;
  if (reply?.redirected || reply?.status === 404) return location.reload();
  if (reply?.ok) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    for (const part of parts(page)) {
      const own = document.getElementById(part.id);
      if (own && served.get(part.id) !== part.innerHTML) renew(own, part.innerHTML);
    }
  }
  setTimeout(refresh, 1500);
}
setTimeout(refresh, 1000);

for (const form of document.querySelectorAll("form[data-wait]")) {
  form.addEventListener("submit", () => (form.querySelector("[role=status]").textContent = form.dataset.wait));
}
