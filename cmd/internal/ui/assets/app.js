// Keeps a page live, and adds the keys. Every page works without it.
"use strict";

const root = document.documentElement;
const byId = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// patch makes a node like its fresh copy. It changes only what differs, so that focus, scrolling,
// selections and half-typed filters survive.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeName !== fresh.nodeName) return node.replaceWith(fresh);
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue);
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const old = [...node.childNodes];
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, i) => (i < old.length ? patch(old[i], child) : node.append(child)));
  old.slice(wanted.length).forEach((child) => child.remove());
}

// show takes in a fresh copy of the page. While the cluster does not answer, the content stays, dimmed.
async function show(response) {
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("main")) throw new Error(fresh.body.textContent);
  const link = document.activeElement?.closest("main a[href]");
  const target = link?.getAttribute("href");
  const stale = response.status === 503;
  for (const id of ["top", "problem", stale ? "controllers" : "main"]) {
    if (byId(id) && fresh.getElementById(id)) patch(byId(id), fresh.getElementById(id));
  }
  root.classList.toggle("stale", stale);
  if (link && link.getAttribute("href") !== target) {
    [...document.querySelectorAll("main a")].find((a) => a.getAttribute("href") === target)?.focus({ preventScroll: true });
  }
}

// follow fetches the page again after each change: at most once a second, for at most a fifth of the
// time, and only while it can be seen.
async function follow() {
  for (let rest = 0; ; await pause(rest)) {
    while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    try {
      await fetch("changes?since=" + encodeURIComponent(byId("top").dataset.stamp));
      const start = performance.now();
      await show(await fetch(location.href));
      rest = Math.min(Math.max(1000, 4 * (performance.now() - start)), 5000);
    } catch (error) {
      byId("problem").textContent = error instanceof TypeError ? "quorate ui does not answer. It has stopped, or the tunnel to it has closed." : error.message;
      byId("top").dataset.stamp = "";
      root.classList.add("stale");
      rest = 2000;
    }
  }
}

// submitJobForm sends a job's form without leaving the page.
async function submitJobForm(event) {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  form.querySelector(":popover-open")?.hidePopover();
  byId("refusal").textContent = "";
  try {
    const response = await fetch(form.action, { method: "POST", body: new URLSearchParams({ verb: event.submitter.value }) });
    if (!response.redirected) throw new Error(await response.text());
    await show(response);
    if (event.submitter.disabled) form.querySelector("button:enabled")?.focus();
  } catch (error) {
    byId("refusal").textContent = `Could not ${event.submitter.value} it: ${error.message}`;
  }
}

// moveFocus moves the focus within the map or the timeline: sideways in order, up and down to what is nearest.
function moveFocus(area, key) {
  const links = [...area.querySelectorAll("a")];
  const at = links.indexOf(document.activeElement);
  if (at < 0) return links[0]?.focus();
  const step = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
  if (key === "ArrowRight" || key === "ArrowLeft") return links[at + step]?.focus();
  const from = links[at].getBoundingClientRect();
  let best, least = Infinity;
  for (const link of links) {
    const box = link.getBoundingClientRect();
    const ahead = step * (box.top - from.top);
    const distance = ahead + 3 * Math.abs(box.left - from.left);
    if (ahead > 0.5 && distance < least) [best, least] = [link, distance];
  }
  best?.focus();
}

function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.altKey || event.metaKey) return;
  if (target.matches("input")) return void (key === "Escape" && target.blur());
  const area = target.closest("[data-roam]");
  const bound = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key);
  if (area && key.startsWith("Arrow")) {
    moveFocus(area, key);
  } else if (key === "j" || key === "k") {
    const rows = [...document.querySelectorAll("a.row")];
    rows[Math.max(0, rows.indexOf(target) + (key === "j" ? 1 : -1))]?.focus();
  } else if (bound?.matches("[data-roam]")) {
    bound.querySelector("a")?.focus();
  } else if (bound?.matches("input")) {
    bound.focus();
  } else if (bound) {
    bound.click();
  } else {
    return;
  }
  event.preventDefault();
}

// The title of a cell or a bar shows at once, and for the keyboard too.
const tip = Object.assign(document.createElement("div"), { id: "tip", hidden: true });
function explain(event) {
  const subject = event.target.closest?.("[data-roam] [title]");
  tip.hidden = !subject;
  if (!subject) return;
  tip.textContent = subject.title;
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
}

if (localStorage.theme) root.dataset.theme = localStorage.theme;
document.addEventListener("keydown", press);
document.addEventListener("submit", submitJobForm);
document.addEventListener("focusin", explain);
document.addEventListener("mouseover", explain);
document.addEventListener("click", (event) => event.target.id === "theme" && switchTheme());
document.addEventListener("DOMContentLoaded", () => {
  document.body.append(tip);
  follow();
});
