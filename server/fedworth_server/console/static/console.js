// Every page works without this. It adds live progress, and a button that copies a new key.
"use strict";

const PAUSE_MILLISECONDS = 1000;

// Only these parts are replaced, so an open dialog stays. The page reloads once the job has ended.
const LIVE_PARTS = ["state", "progress", "refusals"];

async function follow() {
  let answered = false;
  try {
    const answer = await fetch(location.href);
    if (answer.ok) {
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      if (!page.querySelector("[data-live]")) return location.reload();
      for (const id of LIVE_PARTS) {
        const [shown, fresh] = [document.getElementById(id), page.getElementById(id)];
        if (fresh.innerHTML !== shown.innerHTML) shown.replaceChildren(...fresh.childNodes);
      }
      answered = true;
    }
  } catch {
    // The server may be restarting, and the job then resumes.
  }
  document.querySelector("[data-stale]").hidden = answered;
  setTimeout(follow, PAUSE_MILLISECONDS);
}

if (document.querySelector("[data-live]")) setTimeout(follow, PAUSE_MILLISECONDS);

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}
