// Keeps the page up to date, and adds shortcuts. Every page also works without it.

const POLL_MS = 2000;
const REFRESH_ANYWAY_MS = 30000; // for times such as "3 minutes ago"
const FOCUSABLE = "a[href], summary, [tabindex]";
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let version = document.body.dataset.version;
let refreshedAt = Date.now();

// Replaces one part of the page, and keeps what the reader has opened and where the focus is.
function replacePart(part, fresh) {
  const opened = new Map([...part.querySelectorAll("details[id]")].map((each) => [each.id, each.open]));
  const focused = [...part.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  part.replaceChildren(...fresh.childNodes);
  for (const each of part.querySelectorAll("details[id]")) each.open = opened.get(each.id) ?? each.open;
  part.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  const answer = await fetch(new URL("../version", import.meta.url));
  if (!answer.ok) throw new Error("refused");
  const isTicking = document.querySelector(".status.running, .status.waiting") && !getSelection().toString();
  if ((await answer.text()) === version && !isTicking && Date.now() - refreshedAt < REFRESH_ANYWAY_MS) return;
  const response = await fetch(location.href);
  if (response.status === 404) return location.reload(); // it has been erased
  if (!response.ok) throw new Error("refused");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  [version, refreshedAt] = [page.body.dataset.version, Date.now()];
  for (const fresh of page.querySelectorAll("[data-live]")) {
    if (served.get(fresh.id) === fresh.innerHTML) continue;
    served.set(fresh.id, fresh.innerHTML);
    replacePart(document.getElementById(fresh.id), fresh);
  }
}

async function follow() {
  const began = Date.now();
  if (!document.hidden) {
    const isConnected = await refresh().then(() => true, () => false);
    const label = document.getElementById("connection");
    label.textContent = isConnected ? "Live" : "Not connected";
    label.classList.toggle("lost", !isConnected);
  }
  setTimeout(follow, Math.max(POLL_MS, 20 * (Date.now() - began))); // a slow page is asked for less often
}
if (version) setTimeout(follow, POLL_MS);

// Empty fields stay out of the address.
for (const form of document.forms) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("a.lead")];
    rows[Math.max(rows.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1), 0)]?.focus();
  }
});
