// Keeps a page live. Every page works without this.

/** Replaces the parts of the page that have changed, unless the visitor is using them. */
function update(fresh) {
  document.title = fresh.title;
  for (const old of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(old.id);
    // A part with a value in data-live holds forms, and changes only with that value.
    if (!next || (old.dataset.live && old.dataset.live === next.dataset.live)) continue;
    if ("keepOrder" in old.dataset) {
      addAndDim(old, next);
      continue;
    }
    for (const { id } of old.querySelectorAll("details[id][open]")) fresh.getElementById(id)?.setAttribute("open", "");
    const selected = getSelection();
    if (old.isEqualNode(next) || (!selected.isCollapsed && old.contains(selected.anchorNode) && !ended(fresh))) continue;
    const focusable = (part) => [...part.querySelectorAll("a, summary, button, [tabindex]")];
    const focus = focusable(old).indexOf(document.activeElement);
    const scrolls = [...old.querySelectorAll("pre")].map((pre) => [pre.scrollLeft, pre.scrollTop]);
    old.replaceWith(next);
    for (const [i, pre] of next.querySelectorAll("pre").entries()) pre.scrollTo(...(scrolls[i] ?? [0, 0]));
    focusable(next)[focus]?.focus({ preventScroll: true });
  }
}

/** Moves nothing, so that a tap on Yes never lands on another question. */
function addAndDim(old, next) {
  const cards = (list) => new Map([...list.querySelectorAll(".question")].map((card) => [card.id, card]));
  const [shown, open] = [cards(old), cards(next)];
  for (const [id, card] of shown) card.classList.toggle("over", !open.has(id));
  for (const [id, card] of open) {
    if (shown.has(id)) continue;
    old.querySelector("#none")?.remove();
    old.insertBefore(card, old.querySelector(".pager"));
  }
}

const ended = (page) => page.querySelector("[data-ended]") !== null;

async function poll(address) {
  for (let pause = document.querySelector("#timeline") ? 1000 : 3000; !ended(document); ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    const response = await fetch(address).catch(() => null);
    const html = response?.ok && (await response.text().catch(() => ""));
    document.querySelector("#stale").hidden = Boolean(html);
    if (html) update(new DOMParser().parseFromString(html, "text/html"));
    // A page that is slow to make is asked for less often.
    pause = Math.max(pause * 0.5, document.querySelector("#timeline") ? 1000 : 3000, 5 * (performance.now() - began));
  }
}

const shownCharacters = 1_000_000;

function follow(section) {
  const chunks = section.querySelector(".chunks");
  const source = new EventSource(`${section.dataset.follow}?after=${section.dataset.after}`);
  const on = (name, handle) =>
    source.addEventListener(name, (event) => {
      section.dataset.after = event.lastEventId;
      handle(JSON.parse(event.data));
    });
  let shown = 0;
  on("chunk", ({ stream, step, data }) => {
    let part = chunks.lastElementChild;
    if (part?.dataset.stream !== stream || part.dataset.step !== (step ?? "")) {
      part = chunks.appendChild(Object.assign(document.createElement("p"), { dir: "auto" }));
      Object.assign(part.dataset, { stream, step: step ?? "" });
    }
    const text = typeof data === "string" ? data : `${JSON.stringify(data)}\n`;
    part.append(text);
    section.hidden = false;
    shown += text.length;
    if (shown > shownCharacters) {
      source.close();
      chunks.after("Download the stream to read on.");
    }
  });
  on("reset", ({ step }) => {
    for (const part of [...chunks.children]) if (part.dataset.step === step) part.remove();
  });
  on("end", () => source.close());
  source.onerror = () => {
    // The browser resumes a broken stream by itself, but gives up at an error status.
    if (source.readyState === EventSource.CLOSED) setTimeout(follow, 5000, section);
  };
}

const stream = document.querySelector("[data-follow]");
if (stream) follow(stream);
if (document.querySelector("[data-live]")) poll(document.querySelector("main").dataset.address ?? location.href);
addEventListener("keydown", ({ key }) => {
  if (key === "Escape") for (const menu of document.querySelectorAll(".menu[open]")) menu.open = false;
});
